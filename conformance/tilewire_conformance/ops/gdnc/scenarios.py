"""Hand-written vectors for gdnc: the scale and band of TABLE, and the lookups it refuses."""

from functools import partial

import numpy as np

from tilewire.families.gdnc import later
from tilewire.families.gdnc.tables import LookupWord, TableWord
from tilewire.staging import Endpoint, Image, Program
from tilewire.staging.deltanet import Programs
from tilewire.staging.gates import constant_tiles
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded
from tilewire_conformance.ops.deltanet.constant_tables import (
    MALFORMED_LOOKUPS,
    upload_constant_tables,
)


def _table_delta(image: Image, **lookup: int) -> later.Delta:
    """Stage zeros for a DELTA of one position and one head, and return its block."""
    qkv = image.allocate("qkv", (3, TILE_ROWS, TILE_ROWS), "fp32", zero=True)
    y, state = (
        image.allocate(name, (TILE_ROWS, TILE_ROWS), "fp32", zero=True) for name in ("y", "state")
    )
    gates = upload_constant_tables(image, 1, **lookup)
    constants = image.allocate(
        "constants", (5, TILE_ROWS, TILE_ROWS), "fp32", at=gates.endpoint, zero=True
    )
    return later.delta(
        chunk_rows=1,
        state_tiles=1,
        v_heads=1,
        k_heads=1,
        table=1,
        activation_x=qkv.x,
        activation_y=qkv.y,
        input_address=qkv.address,
        output_address=y.address,
        constant_x=gates.x,
        constant_y=gates.y,
        constant_address=constants.address,
        gate_address=gates.address,
        state_x=state.x,
        state_y=state.y,
        state_address=state.address,
    )


def _send(image: Image, block: later.Delta) -> Endpoint:
    core = image.load(Program("gdnc", {later.FAMILY: Programs(state_tiles=1).build(later.FAMILY)}))
    image.enqueue(core, later.FAMILY, block)
    image.wait()
    return core


def _refuses(lookup: dict[str, int], image: Image) -> list[Expected]:
    block = _table_delta(image, **lookup)
    untouched = guarded(image, image.buffers["y"].part(0, 16))
    return [*ended(_send(image, block)), untouched]


def _scale_and_band(image: Image) -> list[Expected]:
    """The scale is 6, and q reads one word of the state, which is 1 before it decays.

    Only band 1023 has a negative alpha, for which the table gives a decay of 1/4.
    """
    block, buffers, scale = _table_delta(image), image.buffers, np.array([6], "<f4")
    for name in ("qkv", "state"):
        image.write_bytes(buffers[name], np.ones(1, "<f4"))
    image.write(buffers["constants"].view((4, TILE_ROWS, TILE_ROWS)), constant_tiles(6))
    image.write_bytes(buffers["gate lookup"], scale, offset=4 * LookupWord.SCALE)
    alpha = np.zeros((1024, 1, 1), np.float32)
    alpha[-1] = -1
    bands = image.upload("alpha", alpha, "bf16", at=buffers["projections"].endpoint)
    for word, value in (
        (LookupWord.ALPHA + 1, bands.address),
        (LookupWord.BETA + 1, bands.address),
        (LookupWord.BAND_BYTES, bands.size_bytes // len(alpha)),
    ):
        image.write_bytes(buffers["gate lookup"], np.array([value], "<u4"), offset=4 * word)
    if_negative = 4 * (TableWord.CONSTANTS + 3)
    image.write_bytes(buffers["decay tables"], np.array([0.25], "<f4"), offset=if_negative)
    _send(image, block._replace(band=len(alpha) - 1))
    return [Expected(buffers["y"].view((1, 1)), scale[None] / 4)]


SCENARIOS = (
    Scenario("table-scale-and-band", _scale_and_band),
    *(
        Scenario(name, partial(_refuses, lookup), ["refused"])
        for name, lookup in {**MALFORMED_LOOKUPS, "table-with-no-slots": {"slot_bytes": 0}}.items()
    ),
)
