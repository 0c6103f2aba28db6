"""The gate op against the recorded results of upstream's C, and against plain mathematics."""

import numpy as np
import pytest

from tilewire.families import gdn_gate
from tilewire.families.gdn_gate import older
from tilewire.layout import Level
from tilewire.staging import Image, Program
from tilewire_conformance.models import open_device, run_op
from tilewire_conformance.ops.gdn_gate import compute
from tilewire_conformance.ops.gdn_gate.tiny_cases import RECORDED

CODES = np.arange(1 << 16, dtype=np.uint32) << 16
OP_CASES = [
    "ornith",
    "whole",
    "wide",
    "max",
    "one",
    "red",
    "flat",
    "flat_slice",
    "flat_max",
    "flat_red",
]


@pytest.fixture(scope="module")
def data(golden):
    return lambda name: np.load(golden / "gdn_gate" / f"{name}.npz")


def test_every_recorded_decay(data):
    rows = data("decay")
    alpha = rows["alpha"].astype(np.uint32) << 16
    np.testing.assert_array_equal(compute.decay(alpha, rows["dt"], rows["a"]), rows["decay"])


def test_every_bf16_code(data):
    sweeps = data("sweeps")
    np.testing.assert_array_equal(compute.beta(CODES), sweeps["beta"])
    found = compute.decay(CODES, sweeps["dt"][:, None], sweeps["a"][:, None])
    np.testing.assert_array_equal(found, sweeps["decay"])


def test_the_device_rules_are_the_kernels_verdicts(data):
    rows = data("refusals")
    accepted = gdn_gate.accepts_many(rows["words"], levels=[Level.DEVICE])
    np.testing.assert_array_equal(accepted, rows["reader_accepts"] & rows["writer_accepts"])
    assert 0 < accepted.sum() < len(accepted)


def executed(block, contents, family=gdn_gate.FAMILY):
    image = Image()
    for name, content in contents.items():
        x, y, address = (getattr(block, f"{name}_{part}") for part in ("x", "y", "address"))
        image.upload_bytes(name, content, at=(x, y), address=address)
    core = image.load(Program("gdn-gate", {family: "gdngate"}))
    image.enqueue(core, family, block, strict=False)
    image.wait()
    device = open_device().run(image)
    return device, image.buffers["output"].read_bytes(device).view("<u4")


@pytest.mark.parametrize("case", OP_CASES)
def test_whole_descriptors(data, case):
    words, alpha, beta, constants, out = (
        data("op")[f"{case}_{part}"] for part in ("words", "alpha", "beta", "constants", "out")
    )
    unwritten = np.full_like(out, 0xA5A5A5A5)
    contents = {"alpha": alpha, "beta": beta, "constant": constants, "output": unwritten}
    _, found = executed(gdn_gate.FAMILY.from_words(words.tolist()), contents)
    np.testing.assert_array_equal(found, out.reshape(-1))


def test_the_older_kernel_has_dt_at_word_32():
    places = {"alpha_x": 1, "beta_x": 2, "constant_x": 3, "output_x": 4}
    block = gdn_gate.flat(rows=1, head_count=1, v_heads=1, row_stride=16, **places)
    constants = np.zeros(128, "<f4")
    constants[[0, 32]] = -1, 1
    zeros = bytes(2048)
    contents = {"alpha": zeros, "beta": zeros, "constant": constants, "output": zeros}
    for family, decay in ((gdn_gate.FAMILY, 0.5), (older.AT_C12C377, 1 / (1 + np.e))):
        assert executed(block, contents, family)[1].view("<f4")[0] == pytest.approx(decay)


@pytest.mark.parametrize(
    ("alpha", "a", "decay", "cause"),
    [(2.0**-33, -1, 1, "nearer to 0"), (-100, -(2.0**37), 0, "2**37")],
)
def test_upstreams_two_faults_are_kept_and_named(alpha, a, decay, cause):
    arrays = {"alpha": [[alpha]], "beta": [[0.0]], "a": [float(a)], "dt": [0.0]}
    result = run_op("gdn-gate", arrays)
    assert result.outputs["decay"].item() == decay
    assert [(f.kind, cause in f.message) for f in result.findings] == [("wrong-gate", True)]


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"head_first": 0xFFFFFFFF}, "slice-does-not-wrap"),
        ({"rows": 3, "row_stride": 1 << 31}, "rows-do-not-wrap"),
        ({"rows": 32}, "output-fits-page"),
    ],
)
def test_what_the_device_lets_through_is_a_hazard(changes, rule):
    places = {"alpha_x": 1, "beta_x": 2, "constant_x": 3, "output_x": 4}
    block = gdn_gate.flat(rows=1, head_count=4, v_heads=4, row_stride=64, **places)
    found = gdn_gate.problems(block._replace(**changes), build="page_heads=4")
    assert rule in [problem.name for problem in found]
    assert {problem.level for problem in found} == {Level.HAZARD}


def test_the_published_recordings_are_golden_data(data):
    rows, sweeps, ours = data("decay"), dict(data("sweeps")), np.load(RECORDED)
    columns = rows["alpha"].astype("u4") << 16, rows["dt"], rows["a"], rows["decay"]
    known = set(zip(*(column.tolist() for column in columns), strict=True))
    swept = {(dt, a): n for n, (dt, a) in enumerate(zip(sweeps["dt"], sweeps["a"], strict=True))}
    for name in ("gates", "rare", "special"):
        keys = [f"{name}/{key}" for key in ("alpha", "dt", "a", "beta")]
        keys += [f"{name}-out/{key}" for key in ("decay", "beta")]
        for alpha, dt, a, b, decay, beta in np.broadcast(*(ours[key].view("u4") for key in keys)):
            assert beta == sweeps["beta"][b >> 16]
            if (alpha, dt, a, decay) not in known:
                assert decay == sweeps["decay"][swept[dt, a], alpha >> 16]
