"""Hand-written vectors for gdn: the limits of TABLE, and which rows and windows CONV reads."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import gdn
from tilewire.families.gdnc.tables import MAX_DECODE_HEADS, MAX_HEADS, MAX_STRIPES
from tilewire.staging import BANKS, Buffer, Image, Program
from tilewire.staging.deltanet import ConvLayer, Plan, Programs, upload_strips
from tilewire.staging.image import Enqueue
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.faults import edit_uploads
from tilewire_conformance.models.scenario import Expected, Scenario, ended, words_at
from tilewire_conformance.ops.deltanet.constant_tables import (
    MALFORMED_LOOKUPS,
    stripe_decay,
    upload_constant_tables,
)


def _send_table_delta(
    image: Image, heads: range, *, row: int = 0, rounds: int = 0, **lookup: int
) -> tuple[tuple[int, int], Buffer]:
    """Send a DELTA whose q, k and v are zeros, so that it only decays the state of its heads.

    Returns the core and the last head's first word of state, which starts as 1.
    """
    v_heads = heads.stop
    qkv = image.allocate("qkv", (2 + v_heads, TILE_ROWS, TILE_ROWS), "fp32", zero=True)
    y = image.allocate("y", (v_heads, TILE_ROWS, TILE_ROWS), "fp32")
    state = image.allocate("state", y.shape or (), "fp32", zero=True)
    word = state.part(state.address_of((heads[-1], 0, 0)) - state.address, 4)
    image.write_bytes(word, np.ones(1, "<f4"))
    gates = upload_constant_tables(image, v_heads, **lookup)
    block = gdn.delta(
        state_tiles=1,
        v_heads=v_heads,
        k_heads=1,
        head_first=heads.start,
        head_count=len(heads),
        row=row,
        table=1,
        state_round=rounds,
        decay_swap=rounds,
        activation_x=qkv.x,
        activation_y=qkv.y,
        input_address=qkv.address,
        output_address=y.address,
        constant_x=gates.x,
        constant_y=gates.y,
        gate_address=gates.address,
        state_x=state.x,
        state_y=state.y,
        state_address=state.address,
    )
    core = image.load(Program("gdn", {gdn.FAMILY: Programs(state_tiles=1).build(gdn.FAMILY)}))
    image.enqueue(core, gdn.FAMILY, block, strict=False)
    image.wait()
    return core, word


def _looks_up(heads: range, image: Image, *, stripes: int, **settings: int) -> list[Expected]:
    _, word = _send_table_delta(image, heads, stripes=stripes, **settings)
    return [Expected(word, np.array([stripe_decay(heads[-1] % stripes)], "<f4"))]


def _table_with_roundings(image: Image) -> list[Expected]:
    """DECAY_SWAP rounds a decay from a table too, and STATE_ROUND biases the stored word."""

    def odd_decay(table: NDArray[np.uint8]) -> NDArray[np.float32]:
        words = table.view("<f4")
        return np.where(words == stripe_decay(0), np.float32(1 - 2.75 / 2048), words)

    _, word = _send_table_delta(image, range(1), rounds=1)
    edit_uploads(image, "decay tables", odd_decay)
    return [Expected(word, np.array([1 - 2 / 2048], "<f4").view("<u4") + 0x1000)]


def _refuses(heads: range, lookup: dict[str, int], image: Image) -> list[Expected]:
    core, word = _send_table_delta(image, heads, **lookup)
    return [*ended(core), Expected(word, np.ones(1, "<f4"))]


def _windows(
    image: Image, x: Sequence[Any], taps: int, plan: Plan, *, x_format: str = "fp32"
) -> ConvLayer:
    """Stage CONV on one channel. Its window starts as 100, 101 and so on, and is kept each row."""
    window = 100 + np.arange(taps - 1)[:, None]
    layer = ConvLayer(image, np.zeros((1, taps)), window=window, state_at=BANKS[6])
    strips = upload_strips(image, "x", np.array(x, np.float32)[:, None], tile_format=x_format)
    layer.stage(strips, positions=len(x), plan=plan, keep_states=True)
    return layer


def _holding(window: Buffer, samples: Sequence[float]) -> list[Expected]:
    """Expect the very words of these samples in channel 0 of a window, oldest first."""
    words = np.array(samples, "<f4").view("<u4").tolist()
    return [
        words_at(f"plane {plane}", window.endpoint, window.address_of((plane, 0, 0)), [word])
        for plane, word in enumerate(words)
    ]


def _first_row_repeated(image: Image) -> list[Expected]:
    layer = _windows(image, [1, 2, 3], 4, Plan(decode=True, decode_rows=3))
    parts.with_fields(gdn.FAMILY, red_rows_row0=1)(image)
    return _holding(layer.kept[-1], [1, 1, 1])


def _batch_in_place(image: Image) -> list[Expected]:
    """A batch reads the window once, so every row may write the next window over it."""
    _windows(image, [1, 2], 4, Plan(decode=True, decode_rows=2, batch=True))
    window = image.buffers["window"]
    for number, step in enumerate(image.steps):
        if isinstance(step, Enqueue):
            words = step.block[: gdn.FAMILY.size_bytes]
            targets = np.pad(np.full(2, window.address, "<u4"), (0, 14))
            image.steps[number] = step._replace(block=words + targets.tobytes())
    return _holding(window, [102, 1, 2])


def _bf16_zeros(image: Image) -> list[Expected]:
    """The reader widens -0 and a denormal to +0, and keeps the least normal number."""
    x = [-0.0, -(2.0**-127), 2.0**-126]
    layer = _windows(image, x, 4, Plan(decode=True, decode_rows=3), x_format="bf16")
    return _holding(layer.kept[-1], [0, 0, 2.0**-126])


_LAST_HEADS = range(MAX_HEADS - MAX_DECODE_HEADS, MAX_HEADS)
SCENARIOS = (
    Scenario("red-rows-row0", _first_row_repeated, ["no-deliberate-fault"]),
    Scenario("batch-in-place", _batch_in_place),
    Scenario("bf16-zeros", _bf16_zeros),
    Scenario("table-at-its-limits", partial(_looks_up, _LAST_HEADS, stripes=MAX_STRIPES, row=31)),
    Scenario("table-with-no-slots", partial(_looks_up, range(1), stripes=1, slot_bytes=0)),
    Scenario("table-with-roundings", _table_with_roundings),
    Scenario("table-of-57-heads", partial(_refuses, range(MAX_DECODE_HEADS + 1), {}), ["refused"]),
    Scenario("table-of-head-64", partial(_refuses, range(63, MAX_HEADS + 1), {}), ["refused"]),
    *(
        Scenario(name, partial(_refuses, range(1), lookup), ["refused"])
        for name, lookup in MALFORMED_LOOKUPS.items()
    ),
)
