"""The gdnc family's ops, cases and seeded faults."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewire.families import gdnc
from tilewire.families.gdnc import later
from tilewire.families.gdnc.addresses import ConstantTile, GateRun, Stream
from tilewire.families.gdnc.blocks import TILE_BYTES
from tilewire.staging import Image, gates
from tilewire.staging.image import Enqueue, Write
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.faults import Fault, edit_uploads
from tilewire_conformance.models.model import (
    Arrays,
    Case,
    Choose,
    Model,
    Option,
    Options,
)
from tilewire_conformance.ops.deltanet import cases as deltanet
from tilewire_conformance.ops.deltanet import strips
from tilewire_conformance.ops.deltanet.cases import FAST_DECAY, conv_data, delta_data
from tilewire_conformance.ops.deltanet.device_gates import BY_GATE_OP, BY_TABLES
from tilewire_conformance.ops.gdnc import compute, kernel
from tilewire_conformance.ops.gdnc.judge import judge
from tilewire_conformance.ops.gdnc.scenarios import SCENARIOS
from tilewire_conformance.ops.gdnc.tiny_cases import tiny_cases

_COMMON = (
    deltanet.CHUNK_ROWS,
    deltanet.SLICES,
    Option("serialize", bool, False, "Chain the descriptors with SERIALIZE, not by waiting."),
)
_DELTA_OPTIONS = (
    *_COMMON,
    Option("sub_chunks", bool, None, "Run 16 rows at a time. By default, if the keys correlate."),
    Option("compact", bool, False, "Send bare decays and betas, for the device to expand."),
    deltanet.STATE_ROUND,
)


def _draw_cuts(choose: Choose) -> dict[str, Any]:
    return {
        "chunk_rows": 32 - choose(0, 31),
        "slices": choose(1, 4),
        "serialize": parts.flip(choose),
    }


def _draw_conv(choose: Choose) -> tuple[Arrays, Options]:
    return deltanet.draw_conv(choose, positions=70), _draw_cuts(choose) | {
        "conv_depth": choose(1, 2)
    }


def _draw_delta(choose: Choose) -> tuple[Arrays, Options]:
    flags = {name: parts.flip(choose) for name in ("sub_chunks", "compact", "state_round")}
    return deltanet.draw_delta(choose, positions=70), _draw_cuts(choose) | flags


_OPS = (
    deltanet.conv_op(
        "gdnc",
        "A causal depthwise convolution and SiLU, in chunks",
        (*_COMMON, deltanet.CONV_DEPTH),
        _draw_conv,
    ),
    deltanet.delta_op("gdnc", "The gated delta rule, in chunks", _DELTA_OPTIONS, _draw_delta),
)

_SHIPPED = {"sub_chunks": True, "compact": True, "serialize": True}
_CONV, _DELTA = "gdnc-conv", "gdnc-delta"
_CASES = (
    Case("tiny", _CONV, conv_data(5, 32, 2), tiny=True),
    Case("ragged", _CONV, conv_data(103, 64, 4, window=False)),
    Case("short-tail", _CONV, conv_data(66, 96, 5), {"serialize": True}),
    Case("column-slices", _CONV, conv_data(45, 320, 8), {"slices": 3, "conv_depth": 2}),
    Case("ornith", _CONV, conv_data(66, 8192, 4), {"slices": 4, "serialize": True}, **parts.REAL),
    Case("tiny", _DELTA, delta_data(5, 1, 1, 32), tiny=True),
    Case("ragged", _DELTA, delta_data(103, 4, 2, 64, state=False)),
    Case("fast-decay", _DELTA, delta_data(45, 2, 2, 32, decay=FAST_DECAY)),
    Case("sub-chunks", _DELTA, delta_data(52, 4, 2, 32), {"sub_chunks": True, "serialize": True}),
    Case("head-slices", _DELTA, delta_data(40, 6, 2, 96), {"slices": 4, "compact": True}),
    Case("state-round", _DELTA, delta_data(40, 2, 1, 32), {"state_round": True}),
    Case("gate-op", _DELTA, delta_data(52, 4, 2, 32), {"sub_chunks": True}, **BY_GATE_OP),
    Case(
        "tables", _DELTA, delta_data(52, 6, 2, 32), {"sub_chunks": True, "slices": 2}, **BY_TABLES
    ),
    Case("widest-head", _DELTA, delta_data(33, 1, 1, 256)),
    Case("ornith", _DELTA, delta_data(52, 32, 16, 128), _SHIPPED | {"slices": 2}, **parts.REAL),
)


def _edit_in_place(pattern: str, edit: Callable[[Any], None]) -> Callable[[Image], None]:
    """A fault that changes uploads in place."""

    def edited(values: Any) -> Any:
        edit(values)
        return values

    return lambda image: edit_uploads(image, pattern, edited)


def _set_elements(pattern: str, index: Any, value: Any) -> Callable[[Image], None]:
    return _edit_in_place(pattern, lambda values: values.__setitem__(index, value))


def _swap_sub_chunks(image: Image) -> None:
    first, second = [n for n, step in enumerate(image.steps) if isinstance(step, Enqueue)][:2]
    # Both go where the second was, after the gates of both are written.
    image.steps.insert(second, image.steps.pop(first))


def _leave_stale_row(image: Image) -> None:
    x = image.buffers["x"]
    first_send = next(n for n, step in enumerate(image.steps) if isinstance(step, Enqueue))
    image.steps.insert(first_send, Write(x.endpoint, x.end - 4, np.ones(1, "<f4").view(np.uint8)))


def _swap_constants(tiles: Any) -> None:
    tiles[:2] = tiles[1::-1].copy()


def _set_betas(value: float, rows: slice, *, only_later: bool = False) -> tuple[Any, str, Any]:
    def gate_runs(original: Any, *gates: Any, first_row: int) -> Any:
        runs = original(*gates, first_row=first_row)
        if first_row or not only_later:
            runs[..., GateRun.B, rows] = value
        return runs

    return gates, "gate_runs", gate_runs


@np.errstate(all="ignore")
def _ratio_to_end(original: Any, *gates: Any, first_row: int) -> Any:
    runs = original(*gates, first_row=first_row)
    runs[..., GateRun.F, :] = runs[..., GateRun.G, :] / runs[..., GateRun.P, :]
    return runs


def _write_prefix(_original: Any, job: Any, tiles: Any, pages: Any, offset: int) -> None:
    faces = -(-(job.block.first_row + job.block.chunk_rows) // FACE_ROWS)
    job.operand("output").write_pieces(tiles * TILE_BYTES, pages[..., : faces * TILE_BYTES // 2])


def _without_first_head(write: Any, job: Any, tiles: Any, pages: Any, offset: int) -> None:
    write(job, tiles, pages * (tiles > 0)[..., None], offset)


def blocked_heads(original: Any, block: Any) -> Any:
    """In place of `head_tiles`: value head h reads key head h // (v_heads / k_heads)."""
    tiles = original(block)
    moved = tiles.heads // (block.v_heads // block.k_heads) - tiles.heads % block.k_heads
    streams = tiles.streams.copy()
    streams[: Stream.V] += moved[:, None] * block.state_tiles
    return tiles._replace(streams=streams)


_RAGGED, _CHUNKS, _SUB = f"{_CONV}/ragged", f"{_DELTA}/ragged", f"{_DELTA}/sub-chunks"
_BANDS = slice(-8, None)  # of the four taps of the ragged case
# fmt: off
_FAULTS = (
    Fault("band-swap", "Each tap's two band tiles change places", _RAGGED,
          patch=(gates, "band_tiles", lambda f, taps: f(taps)[np.arange(2 * taps) ^ 1])),
    Fault("band-zero", "The band tiles are zeros", _RAGGED,
          upload=_set_elements("weights", _BANDS, 0)),
    Fault("weight-zero", "The weight planes are zeros", _RAGGED,
          upload=_set_elements("weights", slice(_BANDS.start), 0)),
    Fault("tap-reverse", "The first tap meets the newest sample", _RAGGED,
          patch=(compute, "banded_sum", lambda f, *a: f(*a[:3], a[3][::-1], a[4]))),
    Fault("no-window", "The window is left out of the sum", _RAGGED,
          patch=(compute, "banded_sum", lambda f, u, x, win, *rest: f(u, x, 0 * win, *rest))),
    Fault("window-wipe", "The window is cleared after each chunk", _RAGGED,
          patch=(strips, "store_rows", lambda f, port, tiles, row, v: f(port, tiles, row, 0 * v))),
    Fault("roll-first", "The window is taken from the chunk's first rows", _RAGGED,
          patch=(kernel, "roll_rows", lambda _, block: np.arange(block.conv_taps - 1))),
    Fault("newton-none", "The first guess stands for the inverse", _CHUNKS,
          patch=(compute, "newton_inverse", lambda f, *a: f(*a[:3], doublings=0))),
    Fault("newton-two", "The inverse gets two doublings", f"{_DELTA}/tiny-correlated-keys",
          patch=(compute, "newton_inverse", lambda f, *a: f(*a[:3], doublings=2))),
    Fault("newton-three", "The inverse gets three doublings", f"{_DELTA}/tiny-chained-keys",
          patch=(compute, "newton_inverse", lambda f, *a: f(*a[:3], doublings=3))),
    Fault("state-round-ignored", "STATE_ROUND does nothing", f"{_DELTA}/tiny-state-round",
          patch=(compute, "delta", lambda f, *a, state_round: f(*a))),
    Fault("small-head-zero", "The first head's y is zeros, beside a head 100 times its size",
          f"{_DELTA}/tiny-unequal-heads", patch=(kernel, "write_y", _without_first_head),
          precision="tensix"),
    Fault("strict-incl", "The diagonal stays in the matrix that is inverted", _CHUNKS,
          upload=_set_elements("constants*", ConstantTile.STRICT, np.tri(TILE_ROWS))),
    Fault("strict-full", "The mask below the diagonal is all ones", _CHUNKS,
          upload=_set_elements("constants*", ConstantTile.STRICT, 1)),
    Fault("causal-strict", "A row's output misses its own write", _CHUNKS,
          patch=(compute, "causal_scores", lambda f, *a: np.tril(f(*a), -1))),
    Fault("state-wipe", "Each chunk starts from a state of zeros", _CHUNKS,
          patch=(compute, "delta", lambda f, *a, **k: f(*a[:4], 0 * a[4], *a[5:], **k))),
    Fault("decay-identity", "The decay tiles are identities", _CHUNKS,
          upload=_set_elements("constants*", slice(len(ConstantTile), None), np.eye(TILE_ROWS))),
    Fault("const-swap", "I and 2I change places", _CHUNKS,
          upload=_edit_in_place("constants*", _swap_constants)),
    Fault("beta-zero", "Every beta is 0", _CHUNKS, patch=_set_betas(0, slice(None))),
    Fault("blocked-heads", "Value heads share key heads in blocks, not interleaved", _CHUNKS,
          patch=(strips, "head_tiles", blocked_heads)),
    Fault("ratio-of-products", "F is P[last] / P[t], which is 0/0 for small decays",
          f"{_DELTA}/fast-decay", patch=(gates, "gate_runs", _ratio_to_end)),
    Fault("beta-live", "The rows above a sub-chunk keep a beta", _SUB,
          patch=_set_betas(0.5, slice(FACE_ROWS), only_later=True)),
    Fault("whole-y", "A sub-chunk writes the whole tile", _SUB,
          patch=(kernel, "write_y", lambda f, job, tiles, pages, _: f(job, tiles, pages, 0))),
    Fault("prefix-write", "A sub-chunk writes from row 0 to its own last face", _SUB,
          patch=(kernel, "write_y", _write_prefix)),
    Fault("sub-chunks-swapped", "Rows 16-31 run before rows 0-15", _SUB, upload=_swap_sub_chunks),
    Fault("no-serialize", "Queued descriptors do not wait for the state", _SUB,
          upload=parts.with_fields(gdnc.FAMILY, serialize=0)),
    Fault("overlapping-slices", "The second head slice starts one head early",
          f"{_DELTA}/head-slices",
          upload=parts.with_fields(gdnc.FAMILY,
                                   head_first=lambda b: 0 if b.head_first == 1 else b.head_first)),
    Fault("band-0", "Every band looks up the first one's gates", f"{_DELTA}/tables",
          upload=parts.with_fields(later.FAMILY, band=0)),
    Fault("stale-tail", "The host leaves old rows after a ragged chunk", _RAGGED,
          upload=_leave_stale_row),
)
# fmt: on

MODEL = Model(
    gdnc.FAMILY,
    kernel.KERNEL,
    ops=_OPS,
    cases=[*_CASES, *tiny_cases(*_OPS)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)
