"""Hand-written vectors for the expert build: each way to pick experts, and each refusal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewire.families.matmul.experts import LIST_BYTES, LIST_ENTRIES, MAILBOX_REASON, ListRun
from tilewire.families.queue import ErrorCode
from tilewire.formats import pack_tiles
from tilewire.formats.bfp import fold_bfp6
from tilewire.staging import BANKS, Endpoint, Image
from tilewire.staging.moe import upload_experts
from tilewire.staging.operands import pointing
from tilewire.tiles import TileFormat
from tilewire_conformance.models.scenario import Expected, Scenario, ended, words_at
from tilewire_conformance.ops.matmul import sparse_products as sparse
from tilewire_conformance.ops.matmul.sparse_products import Operands, Tiles

_COUNT = 3
_EXPERTS = sparse.numbers(_COUNT, 2, 2, sparse.WIDTH)
"""Three experts of 2 x 2 tiles."""
_ABSENT = np.zeros_like(_EXPERTS[0])
_LENGTH = LIST_ENTRIES
"""The word of the slot that holds a list's length."""
_STRIDE = 4 * 832
_SCRATCH = 0x48000
SlotWords = Mapping[int, int]
"""The words of the routing slot that are not zero."""


def _launch(
    image: Image, slot: SlotWords, shape: Sequence[int], build: Mapping[str, Any], *, has_data: bool
) -> tuple[Endpoint, Operands, Any]:
    """The core, the operands of a product of shape (Mt, Kt, Nt), and its A."""
    words = np.zeros(LIST_BYTES // 4, "<u4")
    words[list(slot)] = list(slot.values())
    held = image.upload_bytes("slot", words, at=BANKS[3])
    arguments = {"slot_x": held.x, "slot_y": held.y, "slot_address": held.address}
    arguments |= {"expert_stride": _STRIDE, "expert_count": _COUNT, "scratch_address": _SCRATCH}
    core = sparse.load(image, "rtriad_bfp6", **{**arguments, **build})
    stack = upload_experts(image, "experts", sparse.spread(_EXPERTS * has_data), at=BANKS[1])
    a = sparse.numbers(*shape[:2], seed=1) * has_data
    return core, sparse.with_a_and_c(image, a, stack, shape[2]), a


def _picks(
    name: str, slot: SlotWords, b: Tiles, *, build: Mapping[str, Any] = {}, **values: int
) -> Scenario:
    """A descriptor that must multiply by `b`. It leaves alone where a1 would put a stash."""

    def stage(image: Image) -> list[Expected]:
        core, operands, a = _launch(image, slot, (1, *b.shape[:2]), build, has_data=True)
        expected = sparse.holding(operands.c, sparse.times(a, b))
        expected.append(words_at("mailbox", core, MAILBOX_REASON, [0] * 4))
        if values.get("a1", 0) >> 16 & 0xFF == 1:
            address = 16 * (values["a1"] & 0xFFFFFF)
            stash = image.allocate_bytes("stash", 64, at=core, address=address)
            expected.append(sparse.untouched(image, stash))
        operands.send(image, core, **values)
        image.wait()
        return expected

    return Scenario(f"experts-{name}", stage)


def _two_tokens(image: Image) -> list[Expected]:
    """The same descriptors follow the slot to other experts of a real stack: 256 of 64 x 16 tiles.

    Each token has an indirect descriptor, and one that starts at the last column of a list entry.
    Only the first and the last column of the chosen experts hold anything.
    """
    inner, width, count = 64, 16, 256
    column_bytes = inner * TileFormat.BFP6.size_bytes
    stride = width * column_bytes
    stack = image.allocate_bytes("experts", count * stride, at=BANKS[1])
    slot = image.allocate_bytes("slot", LIST_BYTES, at=BANKS[3], zero=True)
    arguments = {"expert_stride": stride, "expert_count": count, "scratch_address": _SCRATCH}
    core = sparse.load(
        image, "rtriad_bfp6", a_pages=32, b_pages=32, **arguments, **pointing("slot", slot)
    )
    a, expected = 3 * np.eye(inner)[-1:], []
    held_a = image.upload("a", sparse.spread(a[..., None]), TileFormat.BF16)
    last_column = ListRun(first_column=width - 1, width=width).a1
    for expert in (255, 130):
        image.write_bytes(slot, np.array([expert], "<u4"))
        image.write_bytes(slot, np.array([1], "<u4"), offset=4 * _LENGTH)
        for column, values in ((0, {"moe_indirect": 1}), (width - 1, {"a1": last_column})):
            b = np.zeros((inner, 1, sparse.WIDTH))
            b[-1] = sparse.numbers(1, sparse.WIDTH, seed=expert + column)
            tiles = fold_bfp6(pack_tiles(sparse.spread(b), TileFormat.BFP6))
            image.write_bytes(stack, tiles, offset=expert * stride + column * column_bytes)
            c = image.allocate("c", (1, 1), TileFormat.BF16, at=BANKS[6])
            Operands(held_a, stack, c).send(image, core, n_major=1, depth=16, **values)
            expected += sparse.holding(c, sparse.times(a, b))
        image.wait()
    return expected


def _refuses(
    name: str,
    error: int,
    reason: Sequence[int],
    *,
    slot: Mapping[int, int] = {},
    build: Mapping[str, Any] = {},
    before: Mapping[str, int] = {},
    **values: int,
) -> Scenario:
    """A descriptor that leaves an error, and a reason with two values in the mailbox, or none.

    `before` has the values of a descriptor that runs first, and moves the circular buffers.
    """

    def stage(image: Image) -> list[Expected]:
        core, operands, _ = _launch(image, slot, (3, 4, 3), build, has_data=False)
        kept = [sparse.untouched(image, operands.c)] if "probe_no_write" in values else []
        if before:
            operands.send(image, core, **{"tile_inner": 1, "tile_rows": 1, **before})
        operands.send(image, core, **{"tile_rows": 1, "tile_inner": 2, "tile_cols": 2, **values})
        image.wait()
        mailbox = words_at("mailbox", core, MAILBOX_REASON, [*reason, 1] if reason else [0] * 4)
        return [*ended(core, error, completed=int(bool(before))), mailbox, *kept]

    # A rule of the device's refuses before any hazard is looked for, but the slot does not.
    hazards = ["no-timing-probe"] if "probe_no_write" in values else []
    return Scenario(f"experts-{name}", stage, ["refused", *hazards])


_BAD, _INDEX = ErrorCode.BAD_PARAMETERS, ErrorCode.MOE_EXPERT_INDEX
_ROOMY = {"a_pages": 72, "b_pages": 72}
# Entries that a descriptor does not use hold 3, which is no expert.
_PICKING = (
    _picks("direct", {0: 3}, _EXPERTS[0], build={"expert_count": 0}, moe_rank=1, moe_k_experts=1),
    _picks("one-chunk", {}, _EXPERTS[0, :, :1], build={"a_pages": 2, "b_pages": 2}, depth=2),
    _picks("rank-17", {1: 3, 16: 3, 17: 2, 18: 3}, _EXPERTS[2], moe_indirect=1, moe_rank=17),
    _picks("rank-127", {126: 3, 127: 2, 128: 3}, _EXPERTS[2], moe_indirect=1, moe_rank=127),
    _picks(
        "ranks-along-k",
        {14: 3, 15: 2, 16: 0, 17: 1, 18: 3},
        np.vstack(list(_EXPERTS[[2, 0, 1]])),
        depth=2,
        moe_indirect=1,
        moe_rank=15,
        moe_k_experts=1,
    ),
    _picks(
        "list-past-its-end",
        {0: 3, 1: 2, 2: 1, 3: 3, _LENGTH: 3},
        np.hstack([_EXPERTS[2, :, 1:], _EXPERTS[1], _ABSENT[:, :1]]),
        a1=ListRun(first_entry=1, first_column=1, width=2).a1,
    ),
    _picks(
        "list-before-its-end",
        {0: 3, 1: 1, 2: 2, 3: 3, _LENGTH: 4},
        np.hstack([_EXPERTS[1, :, :1], _EXPERTS[2, :, :1]]),
        a1=ListRun(first_column=1, width=1).a1,
        build={"scratch_address": _SCRATCH + 32},
    ),
    _picks(
        "full-list-along-k",
        {253: 3, 254: 1, 255: 2, _LENGTH: 256},
        np.vstack(list(_EXPERTS[[1, 2]])),
        a1=ListRun(first_entry=254).a1,
        depth=2,
        moe_k_experts=1,
    ),
)
_ONE_FETCH = {"tile_cols": 1}
_LIST = ListRun(width=2).a1
_INDIRECT: dict[str, Any] = {"moe_indirect": 1, "depth": 2, "column_block": 3}
_SEVENTEEN: dict[str, Any] = {"tile_inner": 17, "moe_indirect": 1, "moe_k_experts": 1}
_DEEP: dict[str, Any] = {"tile_inner": 6, "depth": 6, "column_block": 3, "build": _ROOMY}
_REFUSING = (
    _refuses("no-tiles", _BAD, (1, 2, 3), tile_rows=2, tile_inner=0, tile_cols=3),
    _refuses("pass-of-six", _BAD, (2, 2, 3), row_block=2, column_block=3),
    _refuses("pass-of-twelve", _BAD, (2, 3, 4), row_block=3, column_block=4),
    _refuses("a-too-small", _BAD, (3, 0, 6), build={"a_pages": 0}, depth=2, row_block=3),
    _refuses("b-uneven", _BAD, (4, 0, 2), build={"b_pages": 9}, depth=2, column_block=3),
    _refuses("both-uneven", _BAD, (3, 0, 2), build={"a_pages": 3, "b_pages": 3}, depth=2),
    # Two passes down, two across and three fetches in each leave both buffers at page 24.
    _refuses(
        "a-off-its-grid",
        _BAD,
        (3, 24 * 2048, 16),
        build={"a_pages": 80, "b_pages": 80},
        before={"tile_rows": 3, "tile_inner": 3, "row_block": 2, "column_block": 2},
        tile_inner=8,
        depth=8,
        row_block=2,
    ),
    _refuses("b-off-its-grid", _BAD, (4, 2048, 1), before=_ONE_FETCH, column_block=3),
    _refuses("grid-before-role", _BAD, (3, 2048, 2), before=_ONE_FETCH, depth=2, cooperative=1),
    _refuses("wrong-role", ErrorCode.COOP_ROLE_MISMATCH, (), cooperative=1),
    _refuses("not-pipelined", _BAD, (6, 0x100001, _LIST), pipelined=0, moe_indirect=1, a1=_LIST),
    _refuses("a1-is-no-list", _BAD, (6, 0x101, 5), a1=5),
    _refuses("none-launched", _INDEX, (9, 1, 1), build={"expert_count": 0}, a1=_LIST),
    _refuses("odd-stride", _INDEX, (9, 6, 3), build={"expert_stride": _STRIDE + 32}, **_INDIRECT),
    _refuses("no-scratch", _INDEX, (9, 1, 1), build={"scratch_address": 0}, a1=_LIST),
    _refuses("odd-scratch", _INDEX, (9, 6, 3), build={"scratch_address": 32}, **_INDIRECT),
    _refuses("seventeen-along-k", _INDEX, (9, 1, 1), build={"a_pages": 1}, **_SEVENTEEN),
    _refuses("list-too-long", _INDEX, (9, 1, 1), slot={_LENGTH: 257}, a1=_LIST),
    _refuses("no-such-expert", _INDEX, (9, 6, 3), slot={0: _COUNT}, **_INDIRECT),
    _refuses("drain-without-writes", _INDEX, (9, 6, 3), slot={0: 9}, probe_no_write=1, **_INDIRECT),
    _refuses("blocked-list", _BAD, (7, 4, 2), a1=_LIST, depth=2, column_block=2),
    _refuses("deep-fetch", _BAD, (7, 18, 3), **_DEEP),
    _refuses("slot-before-blocking", _INDEX, (9, 18, 3), slot={0: 9}, moe_indirect=1, **_DEEP),
    _refuses(
        "no-read-skips-the-slot",
        _BAD,
        (7, 18, 3),
        slot={0: 9},
        moe_indirect=1,
        probe_no_read=1,
        **_DEEP,
    ),
)
SCENARIOS = (*_PICKING, Scenario("experts-two-tokens", _two_tokens), *_REFUSING)
