"""The recipe, on a clock that the kernels under test advance themselves."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tilewire.errors import InputError
from tilewire_conformance import tune_gemm as tg

SHAPE = tg.GemmScale(4, 3, 2, batch=2)
SAMPLE = Path(__file__).with_name("tuning-v1.json")


def config(*sizes, scope=tg.TimingScope.COMPUTE_ONLY):
    candidates = [tg.GemmCandidate(mc, 4, 4, 1, 1, timing_scope=scope) for mc in sizes]
    return tg.GemmTuningConfig(7, [SHAPE], candidates, 4096, 3, 4)


def size(name):
    return int(name.split("x")[0])


class Bench:
    """A kernel whose set-up takes 100 s, and whose nth product takes `cost(mc, n, warm)`."""

    def __init__(self, cost, wrong=lambda mc, shape: False):
        self.now, self.cost, self.wrong, self.calls = 0.0, cost, wrong, Counter()

    def kernel(self, shape, a, b, candidate):
        self.now += 100
        used = []

        def compute():
            self.calls[candidate.mc] += 1
            self.now += self.cost(candidate.mc, self.calls[candidate.mc], bool(used))
            used.append(True)
            c = tg.gemm_reference(shape, a, b)
            c[-1] += 1e-15 * self.wrong(candidate.mc, shape)
            return c

        return compute

    def tune(self, config, **options):
        return tg.tune(config, kernel=self.kernel, clock=lambda: self.now, **options).shapes[0]


@pytest.mark.parametrize(
    ("scope", "seconds"),
    [
        (tg.TimingScope.COMPUTE_ONLY, 5),
        (tg.TimingScope.END_TO_END, 105),
        (tg.TimingScope.AMORTIZED(4), (100 + 5 + 1 + 1 + 1) / 4),
        (tg.TimingScope.STEADY_STATE, 1),
    ],
)
def test_a_timing_covers_what_its_scope_says(scope, seconds):
    bench = Bench(lambda mc, call, warm: 1 if warm else 5)
    assert bench.tune(config(2, scope=scope)).best.primary == seconds


def test_a_lucky_exploration_does_not_win():
    # The first six calls are three boundary shapes and three exploration samples.
    tuned = Bench(lambda mc, call, warm: 5 if mc == 3 else 1 if call <= 6 else 9).tune(config(2, 3))
    assert [(size(s.candidate_id), s.primary) for s in tuned.explored] == [(2, 1), (3, 5)]
    assert [(size(s.candidate_id), s.primary) for s in tuned.confirmed] == [(3, 5), (2, 9)]
    assert size(tuned.best.candidate_id) == 3


def test_a_noisy_finalist_gets_more_samples():
    bench = Bench(lambda mc, call, warm: 5 + (call % 2 if mc == 2 else 0) * 3)
    bench.tune(config(2, 3))
    assert bench.calls[2] - bench.calls[3] == 3 * 4 - 4


def test_a_tie_goes_to_the_smaller_workspace_and_the_front_is_confirmed():
    costs = {1: 300, 2: 101, 3: 200, 4: 100}
    steps = []
    tuned = Bench(lambda mc, call, warm: costs[mc]).tune(
        config(*costs), policy=tg.TuningPolicy(finalists=1), advance=steps.append
    )
    assert size(tuned.best.candidate_id) == 2
    assert [size(score.candidate_id) for score in tuned.pareto] == [4, 2, 1]
    assert sum(steps) == pytest.approx(1)


def test_invalid_and_wrong_candidates_never_win_however_fast():
    def wrong(mc, shape):
        return {1: shape.m == 3, 2: shape.m == 5, 3: shape.k == 3}.get(mc, False)

    bench = Bench(lambda mc, call, warm: mc, wrong)
    tuned = bench.tune(config(1, 2, 3, 4, 999))
    assert sorted(map(size, tuned.incorrect)) == [1, 2, 3]
    assert "over the limit of 4096" in next(iter(tuned.filtered.values()))
    assert 999 not in bench.calls
    assert size(tuned.best.candidate_id) == 4
    assert bench.tune(config(1)).best is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shapes": []}, "no shapes"),
        ({"shapes": [tg.GemmScale(1, 0, 1)]}, r"shapes\[0\].n is 0"),
        ({"confirmation_samples": 0}, "confirmation_samples is 0"),
        ({"max_workspace_bytes": 1}, "none of the 1 candidates is valid"),
    ],
)
def test_a_run_that_could_show_nothing_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        tg.tune(replace(config(2), **change))


def test_a_configuration_of_numpy_integers_is_tuned_and_saved(tmp_path):
    given = replace(config(2), seed=np.uint64(7), shapes=[tg.GemmScale(*np.int64([4, 3, 2, 2]))])
    tg.save_tuning(tg.tune(given), tmp_path / "t.json")
    assert tg.load_tuning(tmp_path / "t.json").config == config(2)


def test_the_version_1_sample_opens_and_serves_only_its_own_environment():
    tuning = tg.load_tuning(SAMPLE)
    assert tuning.winner(SHAPE, environment=tuning.environment).mc == 4
    with pytest.raises(InputError, match="cpu was 'Example CPU'"):
        tuning.winner(SHAPE)
    with pytest.raises(InputError, match="no winner"):
        tuning.winner(replace(SHAPE, m=9), environment=tuning.environment)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d.update(version=2), "has version 2"),
        (lambda d: d.pop("format"), "not a tilewire-gemm-tuning file"),
        (lambda d: d.update(shapes=[]), "one result for each shape"),
        (lambda d: d["shapes"][0].update(best=None), "does not follow"),
        (lambda d: d["environment"].pop("cpu"), "environment: 'cpu' is missing"),
    ],
)
def test_a_damaged_or_newer_result_is_refused(tmp_path, edit, message):
    document = json.loads(SAMPLE.read_text())
    edit(document)
    (tmp_path / "t.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=message):
        tg.load_tuning(tmp_path / "t.json")


def test_the_command_reuses_only_the_same_request_in_the_same_environment(tilewire, tmp_path):
    saved = tmp_path / "tuned.json"

    def run(*more, sizes=(2, 4)):
        arguments = "tune", "gemm", "--config", "-", "-o", saved, "--format", "json", *more
        result = tilewire(*arguments, input=tg.config_json(config(*sizes)))
        assert result.exit_code == 0
        assert json.loads(result.stdout) == json.loads(saved.read_text())
        return result.stderr

    assert "saved" in run()
    assert "reusing" in run()
    assert "reusing" not in run("--fresh")
    tuning = tg.load_tuning(saved)
    tg.save_tuning(replace(tuning, environment=replace(tuning.environment, cpu="Z80")), saved)
    assert "not reused: cpu was 'Z80'" in run()
    assert "the configuration differs" in run(sizes=(2, 3))
    assert "tie margin" in run("--tie", "9", sizes=(2, 3))


def test_the_command_tunes_the_default_grid(tilewire, tmp_path):
    options = "--max-workspace 65536 --explore 1 --confirm 1 --scope amortized_2 --layouts rcr"
    result = tilewire("tune", "gemm", "1x3x2", *options.split(), "-o", tmp_path / "t.json")
    assert result.exit_code == 0
    assert "297 filtered, 0 incorrect, 189 explored" in result.stdout
    shape = tg.GemmScale(1, 3, 2, reuse_count=2, layout_b=tg.column_major())
    winner = tg.load_tuning(tmp_path / "t.json").winner(shape)
    assert winner.timing_scope == tg.TimingScope.AMORTIZED(2)
    assert f"winner: {tg.candidate_id(winner)}" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give a shape"),
        ("4x4", "three positive integers"),
        ("4x4x4 --tie nan", "must be finite"),
        ("--config x.json --seed 3", "--seed cannot go with it"),
        ("4x4x4", "replace it with --fresh"),
    ],
)
def test_bad_input_leaves_the_output_alone(tilewire, tmp_path, arguments, message):
    notes = tmp_path / "notes.json"
    notes.write_text('{"mine": 1}')
    result = tilewire("tune", "gemm", *arguments.split(), "-o", notes)
    assert (result.exit_code, notes.read_text()) == (2, '{"mine": 1}')
    assert message in result.stderr
