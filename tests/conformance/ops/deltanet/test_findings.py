"""Mistakes that a card lets through, and the incidents that upstream records."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conformance.ops.deltanet.rig import Conv, Delta
from tilewire import CannotCheckError, InputError
from tilewire.families import gdn, gdnc
from tilewire.staging import BANKS, Program
from tilewire.staging.deltanet import DeltaLayer, Plan, Programs, Slice, Step
from tilewire_conformance.device.job import Job

DECODE = Plan(decode=True)
BOTH = pytest.mark.parametrize(("family", "plan"), [(gdnc.FAMILY, Plan()), (gdn.FAMILY, DECODE)])


def poke(rig, row, column, value):
    address = rig.source.address_of((0, row, column))
    rig.image.write_bytes(rig.source, np.float32([value]), offset=address - rig.source.address)
    return address


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
@pytest.mark.parametrize("make", [Conv, Delta])
@pytest.mark.parametrize(
    ("value", "kind"),
    [(np.nan, "non-finite-tail"), (np.inf, "non-finite-tail"), (1, "unowned-tail")],
)
def test_a_tail_row(make, value, kind, precision):
    rig = make(7)
    address = poke(rig, 20, 113, value)
    (finding,) = rig.stage().run(precision).device.findings
    place = (finding.kind, finding.descriptor, finding.field, finding.address)
    assert place == (kind, 0, "input_address", address)
    assert "row 20" in finding.message


def test_a_non_finite_tail_does_reach_the_live_rows():
    rig = Conv(7)
    poke(rig, 20, 3, np.nan)
    assert np.isnan(rig.stage().run().y[:, 3]).all()


def test_rows_that_a_later_descriptor_owns_are_no_finding():
    assert (
        Delta(20).stage([Step(0, 16), Step(16, 4, slices=(Slice(0, 1), Slice(1, 3)))]).run().found
        == []
    )
    assert Delta(7).stage([Step(0, 5), Step(5, 2, decode=True)]).run().found == []
    assert Conv(7).stage([Step(0, 5), Step(5, 2, decode=True)]).run().found == []


@pytest.mark.parametrize(
    "steps",
    [
        [Step(0, 16)],
        [Step(0, 16), Step(16, 3)],
        [Step(0, 16), Step(16, 4, slices=(Slice(0, 3),))],
        [Step(0, 15), Step(16, 4)],
        [Step(0, 16), Step(0, 16), Step(16, 4)],
    ],
    ids=["no-second", "short-second", "one-head-left", "gap", "owned-only-in-the-next-pass"],
)
def test_rows_that_none_owns_are_one(steps):
    assert Delta(20).stage(steps).run().found == ["unowned-tail"]


def test_sub_chunks_out_of_order():
    rig = Delta().stage([Step(16, 16), Step(0, 16)]).run()
    finding = rig.device.findings[0]
    assert (finding.kind, finding.descriptor, finding.field) == ("sub-chunk-order", 1, "first_row")
    assert Delta().stage([Step(0, 32), Step(16, 16)]).run().found == ["sub-chunk-order"]


def test_a_strip_may_be_used_again_and_cut_another_way():
    halves, thirds = Plan(sub_chunks=True, slices=2), Plan(sub_chunks=True, slices=3)
    assert Delta().stage(halves).stage(halves).stage(thirds).stage().run().found == []


@pytest.mark.parametrize("make", [Conv, Delta])
@pytest.mark.parametrize("decode", [False, True])
def test_overlapping_slices_even_if_each_is_awaited(make, decode):
    steps = [Step(0, 4, decode, slices=(own,)) for own in (Slice(0, 2), Slice(0, 4))]
    rig = make(4).stage(steps).run()
    assert rig.found == ["overlapping-slices"]
    assert "0..1 have already run these rows, in descriptor 0" in rig.device.findings[0].message


@pytest.mark.parametrize("make", [Conv, Delta])
def test_state_read_with_no_serialize_or_await(make):
    assert make(64).stage().run().found == make(64, serialize=False).stage().run().found == []
    (finding,) = make(64).stage().edit(gdnc.FAMILY, serialize=0).run().device.findings
    assert (finding.kind, finding.descriptor, finding.field) == (
        "unordered-read",
        1,
        "state_address",
    )


def test_a_first_row_that_wraps_writes_outside_its_buffer():
    rig = Delta().stage().edit(gdnc.FAMILY, first_row=0xFFFFFFF0)
    raw = rig.image.steps[rig.sends()[0]].block
    assert gdnc.accepts_many(raw).all()
    rig.run()
    assert rig.device.traces[0].outcome == "completed"
    assert {"rows-do-not-wrap", "outside-allocation"} <= set(rig.found)
    stray = rig.device.findings[rig.found.index("outside-allocation")]
    assert (stray.field, stray.address) == ("output_address", rig.out.address - 2048)


@BOTH
class TestIncidents:
    def test_input_and_output_in_different_banks(self, family, plan):
        rig = Conv(4)
        elsewhere = rig.image.allocate("far", rig.out.shape, "fp32", at=BANKS[3], zero=True)
        with pytest.raises(InputError, match="one word for the bank of both"):
            rig.layer.stage(rig.source, out=elsewhere, plan=plan)
        rig.stage(plan).edit(family, output_address=elsewhere.address).run()
        assert set(rig.found) == {"wrong-bank"}
        assert not elsewhere.read(rig.device).any()

    def test_one_bf16_operand_among_fp32_ones(self, family, plan):
        rig = Conv(4)
        narrow = rig.image.upload("narrow", rig.data["x"], "bf16")
        rig.stage(plan).edit(family, input_address=narrow.address).run()
        assert "wrong-format" in rig.found

    def test_a_window_sized_by_elements(self, family, plan):
        rig = Conv(4)
        small = rig.image.upload_bytes("small", rig.data["window"], at=rig.layer.state.endpoint)
        rig.stage(plan).edit(family, state_address=small.address).run()
        stray = rig.device.findings[rig.found.index("outside-allocation")]
        assert stray.field == "state_address"
        assert "outside small" in stray.message

    def test_pages_that_are_no_multiple_of_the_span(self, family, plan):
        rig = Delta(1, size=96).stage(plan)
        for core, program in rig.image.programs.items():
            rig.image.programs[core] = Program(program.kind, {family: "ornith"})
        assert rig.run().found == ["delta-fits-buffers"]

    def test_the_grid_is_checked_after_the_buffers_are_reset(self, family, plan, monkeypatch):
        programs = Programs(conv_taps=4, state_tiles=4)
        rig = Conv(4, programs=programs)
        rule = DeltaLayer(rig.image, v_heads=1, k_heads=1, head_size=128, programs=programs)
        qkv = rig.image.upload("qkv", np.ones((1, 384)), "fp32")
        rule.stage(qkv, [[0.5]], [[0.5]], plan=plan)
        assert rig.stage(plan).run().found == []
        monkeypatch.setattr(Job, "reset_buffers", lambda job: None)
        assert rig.run().found == ["page-grid"]


def test_an_18_column_slice():
    rig = Conv(1, 32 * 20, programs=Programs(4, 4)).stage(DECODE)
    assert rig.edit(gdn.FAMILY, col_count_low=18).run().found == ["slice-is-granular"]


def test_a_missing_extension_block():
    rig = Delta(2).stage(Plan(decode=True, decode_rows=2))
    (number,) = rig.sends()
    step = rig.image.steps[number]
    rig.image.steps[number] = step._replace(block=step.block[:64])
    assert "extension word 0" in [finding.field for finding in rig.run().device.findings]


@pytest.mark.parametrize("make", [Conv, Delta])
@BOTH
@settings(max_examples=40)
@given(data=st.data())
def test_no_block_ends_in_a_traceback(make, family, plan, data):
    rig = make(3, programs=Programs(4, 1)).stage(plan)
    slots = family.variant_of(family.decode(rig.image.steps[rig.sends()[0]].block)).slots
    fields = {}
    for name in data.draw(st.lists(st.sampled_from(list(slots)[1:]), min_size=1, max_size=4)):
        most = slots[name].maximum
        edges = st.sampled_from([most, max(most - 15, 0), max(most - 31, 0), most // 2 + 1])
        fields[name] = data.draw(st.integers(0, min(most, 32)) | edges)

    def change(block):
        block = block._replace(**fields)
        return block._replace(tile_count=family.derive["tile_count"](block))

    try:
        rig.edit(family, change).run()
    except CannotCheckError as error:
        assert "budget" in str(error) or "not modelled" in str(error)
    else:
        assert rig.found or all(trace.outcome == "completed" for trace in rig.device.traces)
