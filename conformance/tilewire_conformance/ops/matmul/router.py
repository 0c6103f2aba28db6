"""The router build's writer, which turns C's logits into a routing slot and a strip of scales."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tilewire.families.matmul import experts
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.matmul import routing

Logits = NDArray[np.uint32]
"""C's words, as [32 Mt, 32 Nt]."""

_TILE_BYTES = TileFormat.BF16.size_bytes
# The row of each element of a tile, in face order.
_ROW_OF = np.arange(TILE_ROWS).reshape(2, 1, FACE_ROWS, 1).repeat(2, 1).repeat(FACE_ROWS, 3).ravel()


def refuse_rows(job: Job) -> None:
    """Make the writer's checks of a descriptor that routes each row."""
    block, build = job.block, job.build
    if not block.moe_route_rows:
        return
    rows, first_band = divmod(job.descriptor.a4, 1 << 16)
    limits = {
        "tile_rows": (block.tile_rows, 1 if rows else experts.MOST_BANDS),
        "row_block x column_block": (block.pass_rows * block.pass_columns, 1),
        "the launch's expert_tiles": (build.expert_tiles, experts.MOST_EXPERT_TILES),
        "a4's first band plus tile_rows": (first_band + block.tile_rows, experts.SHARED_BANDS),
        "a4's row count": (rows, TILE_ROWS),
        "a4's row count times top_k": (rows * build.top_k % 2**32, experts.LIST_ENTRIES),
    }
    for what, (value, most) in limits.items():
        if value > most:
            cause = f"{what} is {value}, and routing each row allows {most}"
            job.refuse(cause, field="moe_route_rows", by_writer=True)


def publish(job: Job, logits: Logits, order: tuple[NDArray[np.int64], NDArray[np.int64]]) -> None:
    """Write the slot and the scales. `order` has the row and column of each tile as it leaves."""
    build = job.build
    slot = job.port("slot", build.slot_x, build.slot_y, build.slot_address)
    strip = job.port("scales", build.scale_x, build.scale_y, build.scale_address)
    if job.block.moe_route_rows:
        _route_each_row(job, logits, slot, strip)
        return
    offers = [
        (column, int(logits[TILE_ROWS * band, column]))
        for band, tile in np.transpose(order).tolist()
        for column in range(TILE_ROWS * tile, min(TILE_ROWS * (tile + 1), build.candidates))
    ]
    chosen = _route(job, offers)
    words = np.zeros((2, experts.MOST_CHOSEN), "<u4")
    words[:, : len(chosen)] = np.reshape(chosen, (-1, 2)).T
    slot.write(words)
    shared = _shared_scales(job, logits[-TILE_ROWS:][:1]) or [routing.to_bf16(routing.HALF)]
    runs = [build.expert_tiles] * len(chosen) + [build.shared_tiles]
    job.spend(size_bytes=sum(runs) * 2 * TILE_ROWS)
    scales = np.repeat([routing.to_bf16(weight) for _, weight in chosen] + shared, runs)
    offsets = np.arange(scales.size)[:, None] * _TILE_BYTES + [0, _TILE_BYTES // 4]
    face_rows = scales.astype("<u2").repeat(TILE_ROWS).view(np.uint8).reshape(-1, 2, 2 * FACE_ROWS)
    strip.write_pieces(offsets, face_rows, tile_format=TileFormat.BF16)


def _route(job: Job, offers: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    return routing.route(offers, min(job.build.top_k, experts.MOST_CHOSEN), job.build.router_red)


def _shared_scales(job: Job, logits: Logits) -> list[int]:
    """For each row the shared expert's scale, or nothing if no column counts as its logit."""
    column = job.build.shared_column
    if not job.build.candidates <= column < logits.shape[1]:
        return []
    return [routing.to_bf16(routing.sigmoid(logit)) for logit in logits[:, column].tolist()]


def _route_each_row(job: Job, logits: Logits, slot: Port, strip: Port) -> None:
    build, bands = job.build, job.block.tile_rows
    rows, first_band = divmod(job.descriptor.a4, 1 << 16)
    routed = logits[: rows or None, : build.candidates].tolist()
    choices = [_route(job, list(enumerate(row))) for row in routed]
    shared = _shared_scales(job, logits)
    if not shared or min(map(len, choices)) < min(build.top_k, experts.MOST_CHOSEN):
        job.not_modelled("publishing stale scratch, for want of candidates or of a shared logit,")
    picks = [(row, *choice) for row, chosen in enumerate(choices) for choice in chosen]
    listed = [expert for _, expert, _ in picks]
    if not rows:
        if max(listed, default=0) >= experts.LIST_ENTRIES:
            message = f"a row chose expert {max(listed)}, and a union drops those above 255"
            job.report(Kind.RULE, message, field="candidates", rule="union-holds-expert")
        listed = sorted({expert for expert in listed if expert < experts.LIST_ENTRIES})
    scales = np.zeros((len(listed), len(logits)), "<u2")
    for number, (row, expert, weight) in enumerate(picks):
        if rows or expert in listed:
            scales[number if rows else listed.index(expert), row] = routing.to_bf16(weight)
    words = np.zeros(experts.LIST_BYTES // 4, "<u4")
    words[: len(listed)], words[experts.LIST_ENTRIES] = listed, len(listed)
    slot.write(words)
    for band in range(bands):
        own = slice(band * TILE_ROWS, (band + 1) * TILE_ROWS)
        shared_tile = experts.SHARED_SCALE_TILE + (first_band + band) * build.expert_tiles
        _write_runs(job, strip, band * experts.BAND_SCALE_TILES, scales[:, own])
        _write_runs(job, strip, shared_tile, np.array([shared[own]], "<u2"))


def _write_runs(job: Job, strip: Port, first_tile: int, scales: NDArray[np.uint16]) -> None:
    """For each [32] of scales, one expert's worth of tiles whose rows they fill."""
    tiles = scales[:, _ROW_OF].repeat(job.build.expert_tiles, axis=0)
    data = np.ascontiguousarray(tiles).view(np.uint8)
    strip.write_tiles(first_tile + np.arange(len(tiles)), data, TileFormat.BF16)
