"""Hand-written vectors for the fused modes: their roundings, fault bits, replicas and buffers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewire.families import vector
from tilewire.families.queue import ErrorCode, pack_xy
from tilewire.staging import BANKS, Buffer, Image
from tilewire_conformance.models.scenario import Expected, Scenario, ended
from tilewire_conformance.ops.matmul import sparse_products as sparse
from tilewire_conformance.ops.matmul.sparse_products import WIDTH, Operands, Tiles
from tilewire_conformance.ops.replicas import RECORD_WORDS

Values = dict[str, Any]

_BUILD = "rtriad_bfp8_swiglu"
_SATURATING = 32
"""SiLU of this, or of more, is its argument to well within bf16's precision."""


def _extra(buffer: Buffer) -> dict[str, int]:
    """The descriptor's words for the up weights or the residual."""
    return {"a1": buffer.address, "a2": pack_xy(*buffer.endpoint)}


def _prepare(
    image: Image, mode: str, inner: int = 1, columns: int = 1, **where: Any
) -> tuple[Operands, dict[str, int], Tiles]:
    """The operands of a `plain`, `swiglu` or `residual_add` descriptor, its values, and its C."""
    a = np.ones((1, inner))
    b = sparse.numbers(inner, columns, WIDTH) * (_SATURATING if mode == "swiglu" else 1)
    operands = sparse.with_a_and_c(image, a, sparse.upload_b(image, b), columns)
    if mode == "plain":
        return operands, {}, sparse.times(a, b)
    if mode == "swiglu":
        up = sparse.numbers(inner, columns, WIDTH, seed=2)
        extra = sparse.upload_b(image, up, at=BANKS[2], **where)
        c = sparse.times(a, b) * sparse.times(a, up)
    else:
        residual = sparse.numbers(1, columns, WIDTH, seed=2)
        extra = image.upload("residual", sparse.spread(residual), "bf16", at=BANKS[2], **where)
        c = sparse.times(a, b) + residual
    return operands, {mode: 1, **_extra(extra)}, c


def _harmless(
    name: str, mode: str, shape: tuple[int, int], *, a_pages: int = 24, **fields: int
) -> Scenario:
    """A fault bit where it changes nothing."""

    def stage(image: Image) -> list[Expected]:
        operands, values, c = _prepare(image, mode, *shape)
        operands.send(image, sparse.load(image, _BUILD, a_pages=a_pages), **values, **fields)
        image.wait()
        return sparse.holding(operands.c, c)

    return Scenario(name, stage, ["no-fault-injection"])


def _one_tile(
    image: Image, *, a: Sequence[float], b: Any, extra: Any, c: Any, **fields: int
) -> list[Expected]:
    """A descriptor with given numbers: a row of A, and for each of them a row of B."""
    weights = sparse.upload_b(image, np.reshape(b, (-1, 1, WIDTH)))
    operands = sparse.with_a_and_c(image, np.array([a]), weights, 1)
    tile_format = "bfp8" if "swiglu" in fields else "bf16"
    further = image.upload("extra", sparse.spread([[extra]]), tile_format, at=BANKS[2])
    operands.send(image, sparse.load(image, _BUILD), **_extra(further), **fields)
    image.wait()
    return sparse.holding(operands.c, c)


def _high_address(image: Image) -> list[Expected]:
    """All of a1 is the residual's address, so its bit 31 does not ask for a stash."""
    core = sparse.load(image, _BUILD)
    kept = sparse.untouched(image, image.allocate_bytes("stash", 2048, at=core, address=0x100000))
    operands, values, c = _prepare(image, "residual_add", address=1 << 31 | 0x100000 // 16)
    operands.send(image, core, **values)
    image.wait()
    return [kept, *sparse.holding(operands.c, c)]


def _low_address(image: Image) -> list[Expected]:
    """Nor does a small a1 withhold fetches: here it is 64, and so is the number of fetches."""
    a, b = np.eye(1, 64), np.zeros((64, 1, WIDTH))
    b[0], residual = 1, sparse.numbers(1, 1, WIDTH)
    held = image.upload("residual", sparse.spread(residual), "bf16", at=BANKS[2], address=64)
    operands = sparse.with_a_and_c(image, a, sparse.upload_b(image, b), 1)
    operands.send(image, sparse.load(image, _BUILD), residual_add=1, **_extra(held))
    image.wait()
    return sparse.holding(operands.c, residual + 1)


def _replicas(
    image: Image,
    *,
    mode: str = "swiglu",
    counts: Sequence[int] = (2,),
    copied: int = 0,
    build: str = _BUILD,
    magic: int = vector.REPLICA_MAGIC,
) -> list[Expected]:
    """A table whose records all claim C, with these destination counts. `copied` places get C."""
    core = sparse.load(image, build)
    operands, values, c = _prepare(image, mode if build == _BUILD else "plain")
    most = max(min(count, vector.MAX_REPLICAS - 1) for count in counts)
    copies = [image.allocate("copy", (32, 32), "bf16", at=BANKS[3]) for _ in range(most)]
    kept = [sparse.untouched(image, copy) for copy in copies]
    places = [word for held in (operands.c, *copies) for word in (held.x, held.y, held.address)]
    records = np.zeros((len(counts), RECORD_WORDS), np.uint32)
    records[:, 0], records[:, 1 : 1 + len(places)] = counts, places
    table = np.array([magic, len(counts), *records.ravel()], "<u4")
    image.upload_bytes("replicas", table, at=core, address=vector.REPLICA_TABLE)
    operands.send(image, core, **(values if build == _BUILD else {mode: 1}))
    image.wait()
    written = (operands.c, *copies[:copied])
    return [*(each for held in written for each in sparse.holding(held, c)), *kept[copied:]]


def _then_depth_two(image: Image, *, mode: str, is_refused: bool) -> list[Expected]:
    """SwiGLU fetches twice for one tile of K, so it alone leaves the buffers at an even page."""
    core = sparse.load(image, _BUILD)
    operands, values, c = _prepare(image, mode)
    operands.send(image, core, **values)
    _prepare(image, "plain", 2)[0].send(image, core, depth=2)
    image.wait()
    ending = ended(core, completed=1) if is_refused else ended(core, ErrorCode.NONE, completed=2)
    return [*sparse.holding(operands.c, c), *ending]


def _buffer_too_small(image: Image, *, mode: str, **pages: int) -> list[Expected]:
    """The panel must hold 2 NB pages at a time, and the residual's buffer NB."""
    core = sparse.load(image, _BUILD, **pages)
    operands, values, _ = _prepare(image, mode)
    operands.send(image, core, column_block=2, **values)
    image.wait()
    return ended(core)


# SiLU(1) is 0.73106, which the stage rounds to 187/256. Nine times either lies near a tie of bf16.
_ONE_AND_NINE: Values = {"a": [1], "b": [1, 1, 0, 0], "extra": [9, -9, 9, 9], "swiglu": 1}
_SIGNS = np.array([1, -1, 0, 0])
# The products are 257 and 259, which the panel rounds to 258 and 260.
_TWO_TERMS: Values = {
    "a": [256, 1],
    "b": [1, 1, 0, 0, 1, 3, 0, 0],
    "extra": [-256] * 4,
    "residual_add": 1,
}
_FAULT = ["no-fault-injection"]
SCENARIOS = (
    Scenario("swiglu-rounds-its-stage", partial(_one_tile, **_ONE_AND_NINE, c=6.5625 * _SIGNS)),
    Scenario(
        "swiglu-without-its-stage",
        partial(_one_tile, **_ONE_AND_NINE, c=6.59375 * _SIGNS, red_no_stage=1),
        _FAULT,
    ),
    Scenario("residual-rounds-its-panel", partial(_one_tile, **_TWO_TERMS, c=[2, 4, -256, -256])),
    Scenario(
        "residual-skipped",
        partial(_one_tile, **_TWO_TERMS, c=[258, 260, 0, 0], red_skip_residual=1),
        _FAULT,
    ),
    _harmless("reuse-of-a-whole-row", "swiglu", (2, 1), a_pages=2, red_a_reuse=1),
    _harmless("reuse-in-one-pass", "residual_add", (1, 2), column_block=2, red_a_reuse=1),
    _harmless("short-row0-without-row0", "residual_add", (1, 2), red_row0_short=1),
    Scenario("residual-at-a-high-address", _high_address),
    Scenario("residual-at-a-low-address", _low_address),
    Scenario("replicas-of-two", partial(_replicas, copied=1)),
    Scenario("replicas-of-eight", partial(_replicas, counts=(1, 9, 0, 0, 0, 0, 0, 8), copied=7)),
    Scenario("replicas-skip-bad-counts", partial(_replicas, counts=(1, 9, 2), copied=1)),
    Scenario("replicas-in-nine-records", partial(_replicas, counts=(2,) * 9)),
    Scenario("replicas-without-the-magic", partial(_replicas, magic=vector.REPLICA_MAGIC + 1)),
    Scenario("no-replicas-of-a-residual", partial(_replicas, mode="residual_add")),
    Scenario("no-replicas-of-a-plain-product", partial(_replicas, mode="plain")),
    Scenario(
        "swiglu-bit-on-another-build", partial(_replicas, build="rtriad_bfp8"), ["fusion-is-built"]
    ),
    Scenario("swiglu-stays-on-the-grid", partial(_then_depth_two, mode="swiglu", is_refused=False)),
    Scenario(
        "residual-leaves-the-grid",
        partial(_then_depth_two, mode="residual_add", is_refused=True),
        ["refused"],
    ),
    Scenario(
        "panel-too-small", partial(_buffer_too_small, mode="swiglu", panel_pages=6), ["refused"]
    ),
    Scenario(
        "residual-buffer-too-small",
        partial(_buffer_too_small, mode="residual_add", residual_pages=3),
        ["refused"],
    ),
)
