"""Hand-written vectors for the plain matmul: ignored bits, the word a1, and the buffers' grids."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tilewire.families.matmul.experts import MAILBOX_REASON
from tilewire.families.queue import ErrorCode
from tilewire.formats import pack_tiles
from tilewire.staging import BANKS, Endpoint, Image
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models.scenario import Expected, Scenario, ended, words_at
from tilewire_conformance.ops.high_addresses import allocate_high
from tilewire_conformance.ops.matmul import sparse_products as sparse

_STASH = 1 << 31
_STASH_ADDRESS = 0x100010


def _product(
    image: Image,
    core: Endpoint,
    shape: tuple[int, int, int] = (1, 2, 1),
    *,
    row: int = 0,
    n_major: bool = True,
    **values: int,
) -> list[Expected]:
    """Send a product of shape (Mt, Kt, Nt), and expect C = A B."""
    rows, inner, columns = shape
    a, b = sparse.numbers(rows, inner, seed=1), sparse.numbers(inner, columns, sparse.WIDTH)
    weights = sparse.upload_b(image, b, column_major=n_major)
    operands = sparse.with_a_and_c(image, a, weights, columns, row=row)
    operands.send(image, core, **values)
    return sparse.holding(operands.c, sparse.times(a, b), row=row)


def _plain(name: str, *findings: str, build: Mapping[str, Any] = {}, **values: Any) -> Scenario:
    """A descriptor that must give the plain product, whatever else it asks for."""

    def stage(image: Image) -> list[Expected]:
        expected = _product(image, sparse.load(image, "rtriad_bfp8", **build), **values)
        image.wait()
        return expected

    return Scenario(name, stage, findings)


def _no_write(image: Image) -> list[Expected]:
    core, b = sparse.load(image, "rtriad_bfp8"), sparse.numbers(1, 1, sparse.WIDTH)
    operands = sparse.with_a_and_c(image, sparse.numbers(1, 1), sparse.upload_b(image, b), 1)
    kept = sparse.untouched(image, operands.c)
    operands.send(image, core, probe_no_write=1)
    image.wait()
    return [kept, *ended(core, ErrorCode.NONE, completed=1)]


def _stash(image: Image, *, pipelined: int) -> list[Expected]:
    """Only the pipelined reader copies B to L1, and bits 24 to 29 of a1 mean nothing."""
    core = sparse.load(image, "rtriad_bfp8")
    stash = image.allocate_bytes("stash", 2 * 1088, at=core, address=_STASH_ADDRESS)
    kept = sparse.untouched(image, stash)
    a1 = _STASH | 0x3F << 24 | _STASH_ADDRESS // 16
    expected = _product(image, core, a1=a1, pipelined=pipelined)
    image.wait()
    if not pipelined:
        return [*expected, kept]
    b = image.buffers["b"]
    return [*expected, Expected(stash.part(0, 96), b.pack(image.uploaded(b))[:96])]


def _withheld(image: Image, *, a1: int) -> list[Expected]:
    """After a good descriptor, one whose reader withholds fetches ends with no error."""
    core = sparse.load(image, "rtriad_bfp8")
    expected = _product(image, core, depth=2)
    _product(image, core, (1, 6, 1), depth=2, a1=a1)
    image.wait()
    return [*expected, *ended(core, ErrorCode.NONE, completed=1)]


def _rows_overlap(image: Image) -> list[Expected]:
    """With a pitch of 1 the tile that is written last stays, which shows the order of writing."""
    rows, columns, step = 4, 5, 2
    a, b = np.arange(1.0, rows + 1)[:, None], sparse.numbers(1, columns, sparse.WIDTH)
    operands = sparse.with_a_and_c(image, a, sparse.upload_b(image, b), columns)
    operands.send(image, sparse.load(image, "rtriad_bfp8"), row_block=step, column_block=step, a2=1)
    image.wait()
    c, memory = sparse.times(a, b), np.zeros((rows + columns - 1, sparse.WIDTH))
    for first_row in range(0, rows, step):
        for first_column in range(0, columns, step):
            for row in range(first_row, first_row + step):
                for column in range(first_column, min(first_column + step, columns)):
                    memory[row + column] = c[row, column]
    return sparse.holding(operands.c, memory)


def _many_weights(image: Image, *, inner: int, columns: int) -> list[Expected]:
    """B has as many tiles as a real layer's, and is zero but for the last. All lies high."""
    allocate_high(image)
    last, shape = sparse.numbers(1, 1, sparse.WIDTH), (inner * TILE_ROWS, columns * TILE_ROWS)
    b = image.allocate("b", shape, "bfp8", at=BANKS[1], column_major=True, zero=True)
    tile = pack_tiles(sparse.spread(last), "bfp8").ravel()
    image.write_bytes(b, tile, offset=b.size_bytes - tile.size)
    a = image.upload("a", sparse.spread(3 * np.eye(inner)[-1:, :, None]), "bf16", at=BANKS[7])
    c = image.allocate("c", (1, shape[1]), "bf16", at=BANKS[2])
    sparse.Operands(a, b, c).send(image, sparse.load(image, "rtriad_bfp8"))
    image.wait()
    return sparse.holding(c.view((1, TILE_ROWS), first_tile=columns - 1), 3 * last)


def _long_sum_in_a_wide_c(image: Image) -> list[Expected]:
    """Kt and C's pitch are both 544, as in a real layer. A is zero but for its last tiles."""
    tiles = 544
    a, b = np.zeros((2, tiles)), np.zeros((tiles, 1, sparse.WIDTH))
    a[:, -1], b[-1] = (2, 3), sparse.numbers(1, sparse.WIDTH)
    operands = sparse.with_a_and_c(image, a, sparse.upload_b(image, b), tiles)
    operands.send(image, sparse.load(image, "rtriad_bfp8"), tile_cols=1, depth=4, a2=tiles)
    image.wait()
    starts = (operands.c.view((1, TILE_ROWS), first_tile=row * tiles) for row in range(len(a)))
    rows = zip(starts, sparse.times(a, b), strict=True)
    return [each for start, row in rows for each in sparse.holding(start, row)]


def _weights_alternate(image: Image) -> list[Expected]:
    """One core of the mixed-weight build takes each format after the other."""
    core, expected = sparse.load(image, "rtriad_mixw"), []
    for seed, weights in enumerate(("bfp8", "bfp4", "bfp8")):
        a, b = sparse.numbers(1, 2, seed=seed), sparse.numbers(2, 1, sparse.WIDTH, seed=seed)
        operands = sparse.with_a_and_c(image, a, sparse.upload_b(image, b, weights), 1)
        operands.send(image, core, weight_bfp4=int(weights == "bfp4"))
        expected += sparse.holding(operands.c, sparse.times(a, b))
    image.wait()
    return expected


def _off_the_grid(image: Image) -> list[Expected]:
    """One fetch of depth 1 leaves both buffers at page 1, where no fetch of depth 2 may start."""
    core = sparse.load(image, "rtriad_bfp8")
    expected = _product(image, core, (1, 1, 1))
    _product(image, core, depth=2)
    image.wait()
    no_reason = words_at("mailbox", core, MAILBOX_REASON, [0] * 4)  # only the expert build has one
    return [*expected, *ended(core, completed=1), no_reason]


_ONE_CHUNK = {"a_pages": 2, "b_pages": 2}
_FAULT_BITS: dict[str, Any] = dict.fromkeys(
    ("red_no_wait", "red_row0_short", "red_a_reuse", "probe_no_read"), 1
)
SCENARIOS = (
    _plain("bfp4-bit-on-another-build", "bfp4-needs-mixed-build", weight_bfp4=1),
    _plain("bfp8-on-the-mixed-build", build={"mixed_weights": True}),
    _plain("two-bands-on-the-fused-build", build={"fused": True}, shape=(2, 1, 1)),
    _plain("route-rows-on-another-build", "router-is-built", moe_route_rows=1, a4=0xFFFFFFFF),
    _plain(
        "faults-need-the-pipelined-reader",
        "no-fault-injection",
        "no-timing-probe",
        pipelined=0,
        **_FAULT_BITS,
    ),
    _plain("full-height-under-row0", shape=(1, 2, 2), row=17, n_major=False, row0=1, full_height=1),
    _plain("a1-above-the-fetches", shape=(1, 6, 1), depth=2, a1=4, row=17, row0=1, full_height=1),
    _plain("one-fetch-in-one-chunk", build=_ONE_CHUNK, depth=2),
    _plain("two-fetches-in-one-chunk", build=_ONE_CHUNK, shape=(1, 4, 1), depth=2, pipelined=0),
    _plain("eight-columns-a-pass", shape=(1, 2, 13), column_block=8, writer_flush=1),
    _plain("four-rows-a-pass", shape=(7, 2, 3), row_block=4, column_block=2),
    _plain("a-reuse-in-each-row", build={"a_pages": 2}, shape=(2, 2, 2), a_reuse=1),
    Scenario("long-sum-in-a-wide-c", _long_sum_in_a_wide_c),
    Scenario("weights-alternate", _weights_alternate),
    Scenario("no-write", _no_write, ["no-timing-probe"]),
    Scenario("stash-with-unused-bits", partial(_stash, pipelined=1)),
    Scenario("stash-needs-the-pipelined-reader", partial(_stash, pipelined=0)),
    *(
        Scenario(
            f"{a1}-withheld", partial(_withheld, a1=a1), ["incomplete", "reader-is-not-starved"]
        )
        for a1 in (1, 3)
    ),
    Scenario("many-weights", partial(_many_weights, inner=64, columns=64)),
    Scenario("many-columns", partial(_many_weights, inner=1, columns=485)),
    Scenario("rows-overlap", _rows_overlap, ["pitch-covers-row"]),
    Scenario("off-the-grid", _off_the_grid, ["refused"]),
)
