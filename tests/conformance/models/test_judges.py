"""Oracles from bytes: right images hold, and wrong operands and kernels are named."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.conformance.device.bench import Bench, only
from tilewire import CannotCheckError
from tilewire.families import gdn
from tilewire.staging import Image, save_image
from tilewire.staging.image import Write
from tilewire_conformance.device import DeviceError, Kernel
from tilewire_conformance.models import Models, edit_blocks, edit_uploads, open_device
from tilewire_conformance.models.inputs import checked_arrays, checked_options
from tilewire_conformance.ops.deltanet.cases import FAST_DECAY, conv_data, delta_data
from tilewire_conformance.ops.matmul.cases import MODEL as MATMUL

MODELS = Models()
JUDGED = [model for model in MODELS if model.judge]
RNG = np.random.default_rng


def staged(op, arrays, **options):
    op, image = MODELS.op(op), Image()
    op.stage(image, checked_arrays(op, arrays), checked_options(op, options))
    return image


def judged(image, models=MODELS, **settings):
    return open_device(models=models, oracles=True, **settings).run(image)


def with_model(model):
    models = Models()
    models.own[model.name] = model
    return models


def plain_cases(model):
    cases = [case for case in model.cases if not case.real and not case.overrides]
    return [next(case for case in cases if case.op == op.name) for op in model.ops]


@pytest.mark.parametrize("model", JUDGED, ids=lambda model: model.name)
def test_the_image_of_each_small_case_holds(model):
    cases = [case for case in model.cases if case.tiny and not case.overrides]
    # That one has heads with a positive A, which the kernel computes and the judge reports.
    cases = [case for case in cases if case.id != "gdn-gate/tiny-recorded-rare"]
    for number, case in enumerate([*plain_cases(model), *cases]):
        image = staged(case.op, case.arrays(), **case.options)
        device = judged(image, precision=case.precisions[number % len(case.precisions)])
        computed = [v for v in device.verdicts if v.summary != "pull computes nothing"]
        assert computed
        assert {verdict.status for verdict in computed} <= {"holds", "warning"}, case.id
        assert device.verdicts and not device.findings, case.id


@pytest.mark.parametrize(
    "model", [model for model in JUDGED if model.name != "pull"], ids=lambda model: model.name
)  # a PULL only passes work on
def test_a_kernel_that_damages_its_output_is_named(model):
    def run(job):
        model.kernel.run(job)
        for access in job.trace.accesses:
            for start, end in access.runs if access.is_write else ():
                bank = job.banks[access.endpoint]
                bank.write(start, bank.read(start, end - start) ^ 0x10)

    models = with_model(replace(model, kernel=model.kernel._replace(run=run)))
    for case in plain_cases(model):
        device = judged(staged(case.op, case.arrays(), **case.options), models)
        trace = next(trace for trace in device.traces if trace.name == model.name)
        found = next(f for f in trace.verdict.findings if f.kind == "wrong-result")
        written = [run for a in trace.accesses if a.endpoint == found.endpoint for run in a.runs]
        assert any(start <= found.address < end for start, end in written), case.id


def setting(index, value):
    def edit(values):
        values[index] = value(values[index]) if callable(value) else value
        return values

    return edit


def in_floats(index, value):
    return lambda raw: setting(index, value)(raw.view("<f4"))


def conv():
    return staged("gdnc-conv", conv_data(40, 64, 4)(RNG(0)))


def delta(decay=(0.9, 0.999), **options):
    arrays = delta_data(32, 2, 1, 32, decay=decay)(RNG(0))
    return staged("gdnc-delta", arrays, **{"sub_chunks": False, "compact": False, **options})


def norm(function="rms-norm", **options):
    arrays = {"x": RNG(0).normal(size=(3, 100)), "gamma": RNG(1).normal(size=100)}
    return staged("reduce", arrays, function=function, **options)


def attention(queries, **options):
    q, k, v = (RNG(n).normal(size=(rows, 1, 32)) for n, rows in enumerate((queries, 40, 40)))
    return staged("attention", {"q": q, "k": k, "v": v}, block_tiles=2, **options)


def rope():
    return staged("rope", {"x": RNG(0).normal(size=(4, 1, 64))})


def halved(value):
    return value / 2


@pytest.mark.parametrize(
    ("make", "buffer", "edit", "words"),
    [
        (conv, "weights", setting((11, 1, 2), 0), "tap 1 from the window (tile 11 of constants)"),
        (conv, "weights", setting((2, 5, 0), 9), "weights of tap 1"),
        (delta, "constants", setting((1, 4, 4), 1), "twice the identity (tile 1 "),
        (delta, "constants", setting((2, 0, 1), 1), "below the diagonal (tile 2 "),
        (delta, "constants", setting((3, 7, 0), halved), "1/sqrt(32), (tile 3 "),
        (delta, "constants", setting((5, 9, 2), halved), "decay tile of head 1"),
        (delta, "constants", setting((5, 9, 8), halved), "in row 9, column 8"),
        (delta, "constants", setting(4, np.transpose), "decay tile of head 0"),
        (lambda: delta(FAST_DECAY), "constants", setting((4, 16, 14), halved), "row 16, column 14"),
        (delta, "gates", in_floats(160 + 5, halved), "run P of head 1"),
        (delta, "gates", in_floats(32 + 31, halved), "run PS of head 0"),
        (delta, "gates", in_floats(96 + 3, np.nan), "run F of head 0"),
        (delta, "gates", in_floats(128 + 20, 1), "run G of head 0"),
        (lambda: delta(sub_chunks=True), "gates#2", in_floats(64 + 3, 0.5), "run B of head 0"),
        (lambda: delta(compact=True), "compact gates", in_floats(0, 1), "the scale is 1,"),
        (norm, "reduce-constants", setting(np.s_[:, :32], 1 / 128), "over 100 columns"),
        (norm, "reduce-constants", setting(np.s_[1:, 64:], 0), "gamma, which repeats"),
        (norm, "reduce-constants", setting(np.s_[:, 33:64], 0), "epsilon"),
        (lambda: norm("l2-norm"), "reduce-constants", setting(np.s_[:, :32], 0.5), "of l2-norm"),
        (lambda: attention(1), "attention-constants", setting(1, 1), "1/sqrt(32)"),
        (lambda: attention(1), "attention-constants", setting((10, 0, 8), 0), "8 live columns"),
        (lambda: attention(1), "attention-constants", setting(2, -10), "dead tiles"),
        (lambda: attention(8), "attention-constants", setting(41, np.transpose), "causal mask"),
        (lambda: attention(2), "attention-masks", setting((1, 0, 7), 0), "queries' positions"),
        (rope, "rope-table", setting(np.s_[:, 64:96], np.negative), "-sin and sin"),
        (rope, "rope-table", setting(2, 0), "in row 2"),
    ],
)
def test_a_wrong_operand_is_named_with_its_address(make, buffer, edit, words):
    image, right = make(), make()
    edit_uploads(image, buffer, edit)
    device = judged(image)
    found = next(finding for finding in device.findings if finding.kind == "wrong-operand")
    assert words in found.message
    writes = [
        pair for pair in zip(image.steps, right.steps, strict=True) if isinstance(pair[0], Write)
    ]
    ((wrong, good),) = (pair for pair in writes if not np.array_equal(pair[0].data, pair[1].data))
    element = slice(found.address - wrong.address, found.address - wrong.address + 4)
    assert found.endpoint == wrong.endpoint and (wrong.data[element] != good.data[element]).any()


def test_a_wrong_scale_in_a_block_is_named():
    image = staged("gdn-delta", delta_data(1, 1, 1, 32)(RNG(0)))
    edit_blocks(image, gdn.FAMILY, lambda b, sent: (b._replace(scale_bits=0x3F800000), sent))
    device = judged(image)
    assert only(device, "wrong-operand").address == device.traces[0].descriptor.a0 + 4 * 12


def test_gates_built_from_logarithms_are_right_too():
    decay = delta_data(32, 2, 1, 32)(RNG(0))["decay"].T
    sums = np.cumsum(np.log(decay), axis=1, dtype=np.float32)
    image, tiles = delta(), np.tril(np.exp(sums[:, :, None] - sums[:, None, :]))
    edit_uploads(image, "constants", setting(np.s_[4:], tiles))
    assert judged(image).check().verdicts[0].status == "holds"


def test_a_sub_chunk_must_keep_the_rows_before_it():
    model = MODELS["gdnc"]
    (fault,) = (fault for fault in model.faults if fault.name == "whole-y")
    with fault.patched():
        device = judged(delta(sub_chunks=True))
    assert only(device, "wrong-result").descriptor == 1


@pytest.mark.parametrize(
    ("judge", "why"), [(None, "matmul has no judge"), (lambda run: None, "bytes of c that")]
)
def test_what_no_judge_compares_is_not_judged(judge, why):
    device = judged(Bench.make().send().image, with_model(replace(MATMUL, judge=judge)))
    assert [verdict.status for verdict in device.verdicts] == ["unchecked"]
    with pytest.raises(CannotCheckError, match=why):
        device.check()


def test_an_output_that_the_judge_does_not_know_is_not_judged():
    def run(job):
        MATMUL.kernel.run(job)
        job.local("routing", 0x30000).write(bytes(16))

    device = judged(Bench.make().send().image, with_model(replace(MATMUL, kernel=Kernel(run))))
    assert "bytes of routing that its judge leaves out" in device.verdicts[0].summary


def test_a_stash_is_judged_too():
    bench = Bench.make().send(pipelined=1, words={"a1": 1 << 31 | 0x3000})
    assert judged(bench.image).verdicts[0].status == "holds"


def test_a_kernel_that_writes_nothing_fails():
    models = with_model(replace(MATMUL, kernel=Kernel(lambda job: None)))
    with pytest.raises(DeviceError, match=r"wrong-result.* c\[row \d+, column \d+\]"):
        judged(Bench.make().send().image, models).check()


def test_mathematics_with_no_finite_answer_is_no_plain_pass():
    bench = Bench.make()
    edit_uploads(bench.image, "a", setting((0, 0), np.nan))
    assert judged(bench.send().image).verdicts[0].status == "warning"
    edit_uploads(bench.image, "a", setting(np.s_[:, 0], np.nan))
    assert judged(bench.image).verdicts[0].status == "unchecked"


def test_replay_judges_only_when_asked(tilewire, tmp_path):
    image, path = conv(), tmp_path / "conv.twi"
    edit_uploads(image, "weights", setting(8, 0))
    save_image(image, path)
    assert tilewire("replay", path).exit_code == 0
    result = tilewire("replay", path, "--oracles", "--format", "json")
    report = json.loads(result.stdout)
    assert result.exit_code == 1 and [v["status"] for v in report["oracles"]] == ["fails"] * 2
    assert report["findings"][0]["kind"] == "wrong-operand"


def test_replay_exits_2_for_a_descriptor_that_it_cannot_judge(tilewire, tmp_path):
    bench = Bench.make().send()
    bench.image.programs[bench.core] = replace(bench.image.programs[bench.core], dst_format="bf16")
    save_image(bench.image, tmp_path / "p.twi")
    result = tilewire("replay", tmp_path / "p.twi", "--oracles", "--no-trace")
    assert result.exit_code == 2 and "descriptor 0 of core (1, 2): not judged" in result.stdout


def test_an_image_of_the_first_release_holds(tilewire, root):
    result = tilewire("replay", root / "tests/protocol/staging/image-v1.twi", "--oracles")
    assert result.exit_code == 0 and "oracles: 1 hold, 0 fail, 0 not judged" in result.stdout


@pytest.mark.parametrize(
    ("case", "fault", "field"),
    [
        ("decode", 4, "experts"),
        ("decode", 2, "weights"),
        ("concatenated", 4, "list"),
        ("union", 2, "scales"),
    ],
)
def test_a_router_that_reverses_or_does_not_normalise_is_named(case, fault, field):
    case = MATMUL.case(f"moe/{case}")
    image = staged("moe", case.arrays(), **case.options)
    assert judged(image).check().verdicts[0].status == "holds"
    for core, program in image.programs.items():
        builds = {
            f: b._replace(router_red=fault) if f.name == "matmul" else b
            for f, b in program.builds.items()
        }
        image.programs[core] = replace(program, builds=builds)
    assert judged(image).findings[0].field == field


@pytest.mark.parametrize(
    ("zeros", "status"),
    [([99], "unchecked"), ([5, 98, 99], "unchecked"), ([5], "holds"), ([97, 98, 99], "fails")],
)
def test_a_norm_whose_last_columns_may_be_pruned_is_not_judged(zeros, status):
    x, gamma = np.random.default_rng(0).normal(size=(2, 100)), np.ones(100)
    x[:, zeros] = gamma[zeros] = 0
    image = staged("reduce", {"x": x, "gamma": gamma}, function="rms-norm")
    assert [verdict.status for verdict in judged(image).verdicts] == [status]


@pytest.mark.parametrize(("dt_word", "found"), [(64, []), (32, ["wrong-operand"])])
def test_gate_constants_in_the_older_layout_are_named(dt_word, found):
    ones = np.ones((2, 4))
    image = staged("gdn-gate", {"alpha": ones, "beta": ones, "a": -ones[0], "dt": ones[0]})
    (upload,) = (s for s in image.steps if isinstance(s, Write) and s.data.size == 512)
    words = upload.data.view("<f4").copy()
    words[64:], words[dt_word : dt_word + 4] = 0, 1
    image.steps[[s is upload for s in image.steps].index(True)] = upload._replace(
        data=words.view(np.uint8)
    )
    assert [finding.kind for finding in judged(image).findings] == found
