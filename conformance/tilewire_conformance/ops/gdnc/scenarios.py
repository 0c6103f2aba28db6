"""Hand-written vectors for gdnc: the lookup blocks that TABLE refuses."""

from functools import partial

from tilewire.families.gdnc import later
from tilewire.staging import Image, Program
from tilewire.staging.deltanet import Programs
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded
from tilewire_conformance.ops.deltanet.constant_tables import (
    MALFORMED_LOOKUPS,
    upload_constant_tables,
)


def _refuses(lookup: dict[str, int], image: Image) -> list[Expected]:
    qkv = image.allocate("qkv", (3, TILE_ROWS, TILE_ROWS), "fp32", zero=True)
    y, state = (
        image.allocate(name, (TILE_ROWS, TILE_ROWS), "fp32", zero=True) for name in ("y", "state")
    )
    gates = upload_constant_tables(image, 1, **lookup)
    constants = image.allocate(
        "constants", (5, TILE_ROWS, TILE_ROWS), "fp32", at=gates.endpoint, zero=True
    )
    untouched = guarded(image, y.part(0, 16))
    block = later.delta(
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
    core = image.load(Program("gdnc", {later.FAMILY: Programs(state_tiles=1).build(later.FAMILY)}))
    image.enqueue(core, later.FAMILY, block)
    image.wait()
    return [*ended(core), untouched]


SCENARIOS = tuple(
    Scenario(name, partial(_refuses, lookup), ["refused"])
    for name, lookup in {**MALFORMED_LOOKUPS, "table-with-no-slots": {"slot_bytes": 0}}.items()
)
