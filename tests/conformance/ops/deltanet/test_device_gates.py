"""COMPACT's expansion and TABLE's lookups against the recorded results of upstream's C."""

import numpy as np
import pytest

from tilewire.families import gdnc
from tilewire.families.gdnc import later
from tilewire.formats import tilize
from tilewire.staging import Image, Program, gate_tables, gates
from tilewire_conformance.device import Device, Kernel, Kind
from tilewire_conformance.models import Models, edit_uploads, open_device
from tilewire_conformance.models.inputs import checked_options
from tilewire_conformance.ops.deltanet import table_gates


@pytest.fixture(scope="module")
def data(golden):
    return lambda name: dict(np.load(golden / "gdn_gate" / f"{name}.npz"))


def test_the_expansion_of_every_recorded_head(data):
    heads = data("compact")
    for n, (first_row, rows) in enumerate(zip(heads["first_row"], heads["rows"], strict=True)):
        block = np.r_[heads["scale"][n], [0] * 15, heads["run"][n]].astype("<u4").tobytes()
        runs, tiles = gates.expand_compact(block, chunk_rows=int(rows), first_row=int(first_row))
        assert runs.view("u4").reshape(-1).tolist() == heads["gate_runs"][n].tolist(), n
        assert tilize(tiles.view("u4")).reshape(-1).tolist() == heads["decay_tile"][n].tolist(), n


def test_the_expansions_multiply(data):
    pairs = data("compact")
    product = gates._multiply_as_reader(pairs["mul_a"].view("f4"), pairs["mul_b"].view("f4"))
    np.testing.assert_array_equal(product.view("u4"), pairs["mul_out"])


@pytest.mark.parametrize("case", ["decay", "beta", "constant", "step", "bump", "window"])
def test_building_a_table(data, case):
    built = data("table_build")
    table = gate_tables.table_of(built[f"{case}_values"].view("f4"))
    np.testing.assert_array_equal(table, built[f"{case}_table"])


def looking_up(recorded, address, look_up):
    """What `look_up(job)` gives on the recorded memory, or None if it refuses."""
    image, found = Image(), []
    for number, place in enumerate(recorded["bank_xy"].tolist()):
        at = tuple(place) if isinstance(place, list) else (place & 0xFFFF, place >> 16)
        bank = image.upload_bytes("bank", recorded[f"bank{number}"], at=at, address=0)
        if number == 0:
            fields = {"constant_x": bank.x, "constant_y": bank.y, "gate_address": address}
    block = later.delta(chunk_rows=1, v_heads=1, k_heads=1, state_tiles=1, table=1, **fields)
    core = image.load(Program("gdnc", {later.FAMILY: gdnc.Build(1, 2, 1)}))
    image.enqueue(core, later.FAMILY, block, strict=False)
    Device(lambda _: Kernel(lambda job: found.append(look_up(job)))).run(image).finish()
    return found[0] if found else None


def test_every_recorded_lookup_of_a_chunk(data):
    recorded = data("table_lookup")
    for n, (address, first, count, band, row, rows) in enumerate(
        recorded["chunk_request"].tolist()
    ):
        request = first + np.arange(count), range(row, row + rows), band
        found = looking_up(recorded, address, lambda job, r=request: table_gates.for_chunk(job, *r))
        assert (found is not None) == recorded["chunk_accepted"][n]
        if found is not None:
            expected = recorded["chunk_out"][n, :count]
            assert found.tolist() == [*expected[0, :16], *expected[:, 16:].reshape(-1)]


def test_every_recorded_lookup_of_rows(data):
    recorded = data("table_lookup")
    for n, request in enumerate(recorded["decode_request"].tolist()):
        address, first, count, row, rows, stride, v_heads = request
        heads = first + np.arange(count)
        asked = heads, range(row, row + rows)
        found = looking_up(recorded, address, lambda job, r=asked: table_gates.for_rows(job, *r))
        assert (found is not None) == recorded["decode_accepted"][n]
        if found is not None:
            places = np.arange(rows)[:, None] * (stride // 4) + heads
            expected = recorded["decode_out"][n][np.stack([places, places + v_heads])]
            np.testing.assert_array_equal(found, expected)


def staged(family):
    model = Models()[family]
    case, image = model.case(f"{family}-delta/tables"), Image()
    op = case.adapted(model.op(case.op), "fp32")
    op.stage(image, case.arrays(), checked_options(op, case.options))
    return image


def test_a_nan_is_named_as_it_is_looked_up():
    image = staged("gdnc")
    edit_uploads(image, "alpha", lambda alpha: np.where(np.eye(*alpha.shape), np.nan, alpha))
    findings = open_device().run(image).findings
    assert {finding.kind for finding in findings} == {"wrong-gate"}
    assert "alpha of head 0 is NaN" in findings[0].message


@pytest.mark.parametrize("family", ["gdnc", "gdn"])
def test_the_judge_names_a_wrong_copy_of_the_beta_table(family):
    image = staged(family)
    assert open_device(oracles=True).run(image).findings == []
    edit_uploads(image, "beta table#2", lambda raw: np.r_[raw[:64], raw[68:], raw[-4:]])
    findings = open_device(oracles=True).run(image).findings
    assert {(f.kind, f.field) for f in findings} == {(Kind.WRONG_OPERAND, "beta table")}
