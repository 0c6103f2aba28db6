"""The judges report gates that no negative A can give, and say what they take on trust."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tilewire.staging import BANKS, Image, gate_tables, gdn_gate, save_image
from tilewire.staging.deltanet import DeltaLayer, Plan
from tilewire_conformance.models import open_device
from tilewire_conformance.ops.deltanet.cases import delta_data

ALPHA = gate_tables.bf16_values()
DATA = delta_data(3, 2, 1, 32)(np.random.default_rng(0))
PLANS = pytest.mark.parametrize("plan", [Plan(), Plan(decode=True)], ids=["gdnc", "gdn"])


@np.errstate(all="ignore")
def in_fp32(a=-1.5, dt=0.25, *, naive=False):
    """A decay table as a C host computes it, rounding to fp32 at every step."""
    z = ALPHA + np.float32(dt)
    curve = np.log(1 + np.exp(z)) if naive else np.log1p(np.exp(z))
    return np.exp(np.float32(a) * np.where(z > 20, z, curve))


def staged(stage, **options):
    image = Image()
    layer = DeltaLayer(image, v_heads=2, k_heads=1, head_size=32, **options)
    stage(layer, image.upload("qkv", np.hstack([DATA[n].reshape(3, -1) for n in "qkv"]), "fp32"))
    return image


def projected(upload_source, plan=None):
    def stage(layer, qkv):
        alpha, beta = (layer.image.upload(n, DATA["beta"], "bf16") for n in ("alpha", "beta"))
        layer.stage_projected(qkv, alpha, beta, upload_source(layer.image), plan=plan)

    return staged(stage)


@np.errstate(all="ignore")
def with_tables(second_head, plan=None):
    tables, sigmoid = [in_fp32(), second_head], 1 / (1 + np.exp(-ALPHA.astype(float)))
    return projected(
        lambda i: gate_tables.upload_tables(i, tables, sigmoid, banks=BANKS[4:6]), plan
    )


def judged(image):
    return open_device(oracles=True).run(image)


def float_at(device, finding):
    return device.read(finding.endpoint, finding.address, 4).view("<f4")[0]


@settings(max_examples=15)
@given(st.floats(-9, 6), st.floats(-20, 20), st.booleans())
@example(5.5, 0.0, True)
@example(5.992282380237256, -10.271381427746915, True)
def test_a_hosts_own_fp32_tables_hold(log_rate, dt, naive):
    device = judged(with_tables(in_fp32(-np.exp(log_rate), dt, naive=naive)))
    assert [verdict.status for verdict in device.verdicts] == ["holds"]


def test_the_recorded_table_and_one_that_never_decays_hold(golden):
    recorded = np.load(golden / "gdn_gate/table_build.npz")["decay_values"].view("f4")
    for table in (recorded, np.ones_like(ALPHA)):
        assert [verdict.status for verdict in judged(with_tables(table)).verdicts] == ["holds"]


with np.errstate(all="ignore"):
    WRONG_TABLES = {
        "A of the wrong sign": (in_fp32(a=1.5), "must be from 0 to 1"),
        "the logarithm": (np.log(in_fp32()), "must be from 0 to 1"),
        "no softplus": (np.exp(-1.5 * np.maximum(ALPHA + 0.25, 0)), "is not exp"),
        "the complement": (1 - in_fp32(), "is not exp"),
        "dt outside softplus": (in_fp32(dt=0) * np.exp(-1.5 * 0.25), "is not exp"),
        "signs exchanged": (np.roll(in_fp32(), 0x8000), "is not exp"),
        "one code early": (np.roll(in_fp32(), -1), "is not exp"),
        "rounded to bf16": ((in_fp32().view("u4") + 0x8000 >> 16 << 16).view("f4"), "is not exp"),
        "zeros": (np.zeros_like(ALPHA), "is not exp"),
    }


@pytest.mark.parametrize("name", WRONG_TABLES)
def test_a_wrong_decay_table_is_named(name):
    table, words = WRONG_TABLES[name]
    (finding,) = [f for f in judged(with_tables(table)).findings if f.kind == "wrong-operand"]
    assert (finding.field, finding.endpoint) == ("decay table", BANKS[5])
    assert "head 1's" in finding.message and words in finding.message


@PLANS
@pytest.mark.parametrize("code", [0x3F00, 0xC000, 0x4190])
def test_one_damaged_entry_is_found_at_its_address(plan, code):
    table = in_fp32()
    table[code] *= 0.95
    device = judged(with_tables(table, plan))
    assert {(f.kind, float_at(device, f)) for f in device.findings} == {
        ("wrong-operand", table[code])
    }


@PLANS
def test_a_positive_a_is_named(plan):
    device = judged(projected(lambda i: gdn_gate.upload_constants(i, [-1, 0.5], [0, 0]), plan))
    finding = device.findings[0]
    assert (finding.kind, float_at(device, finding)) == ("wrong-operand", 0.5)
    assert "A of head 1" in finding.message


@pytest.mark.parametrize("wrong", [-0.1, 1.1])
@pytest.mark.parametrize(
    ("plan", "compact"),
    [(Plan(), False), (Plan(), True), (Plan(decode=True, decode_rows=3), False)],
)
def test_a_hosts_decay_outside_0_to_1_is_named(plan, compact, wrong):
    decay = np.ones((3, 2), np.float32)
    decay[2, 1] = wrong
    image = staged(lambda layer, x: layer.stage(x, decay, DATA["beta"], plan=plan), compact=compact)
    device = judged(image)
    (finding,) = device.findings
    assert (finding.kind, float_at(device, finding)) == ("wrong-operand", decay[2, 1])
    assert "head 1 in the descriptor's row 2" in finding.message


def test_replay_says_once_what_it_takes_on_trust(tilewire, tmp_path):
    save_image(with_tables(in_fp32(), Plan(decode=True)), tmp_path / "tables.twi")
    result = tilewire("replay", tmp_path / "tables.twi", "--oracles", "--no-trace")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-2:] == [
        "oracles: 3 hold, 0 fail, 0 not judged",
        "taken on trust: that the A and dt built into each decay table are those of its head",
    ]
