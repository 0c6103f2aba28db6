"""The router build's writer, which turns C's logits into a routing slot and a strip of scales."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.families.matmul import experts
from tilewire.formats.faces import tilize
from tilewire.formats.words import Words, round_to_even
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.matmul import routing
from tilewire_conformance.ops.rows import write_rows

Logits = NDArray[np.float32]
"""C, as [32 Mt, 32 Nt]."""


def _rows_and_first_band(job: Job) -> tuple[int, int]:
    """The two halves of a4. A row count of 0 asks for the union of all rows' experts."""
    return divmod(job.descriptor.a4, 1 << 16)


def refuse_rows(job: Job) -> None:
    """Make the writer's checks of a descriptor that routes each row."""
    block, build = job.block, job.build
    if not block.moe_route_rows:
        return
    rows, first_band = _rows_and_first_band(job)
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
    # Decode offers row 0 of every tile to one selection.
    offers = [
        (column, float(logits[TILE_ROWS * band, column]))
        for band, tile in np.transpose(order).tolist()
        for column in range(TILE_ROWS * tile, min(TILE_ROWS * (tile + 1), build.candidates))
    ]
    chosen = _route(job, offers)
    words = np.zeros((2, experts.MOST_CHOSEN), "<u4")
    for rank, expert_and_weight in enumerate(chosen):
        words[:, rank] = expert_and_weight
    slot.write(words)
    shared_logit = logits[-TILE_ROWS, build.shared_column] if _has_shared(job, logits) else 0
    weights = [*(weight for _, weight in chosen), *_shared_weights([float(shared_logit)])]
    runs = [build.expert_tiles] * len(chosen) + [build.shared_tiles]
    job.spend(size_bytes=sum(runs) * 2 * TILE_ROWS)
    scales = _to_bf16(weights).repeat(runs)
    if scales.size:
        write_rows(strip, 0, np.arange(scales.size), scales.repeat(TILE_ROWS))


def _route(job: Job, offers: Sequence[tuple[int, float]]) -> list[tuple[int, int]]:
    return routing.route(offers, min(job.build.top_k, experts.MOST_CHOSEN), job.build.router_red)


def _has_shared(job: Job, logits: Logits) -> bool:
    """Whether a column of C counts as the shared expert's logit."""
    return bool(job.build.candidates <= job.build.shared_column < logits.shape[1])


def _shared_weights(logits: Sequence[float]) -> Words:
    return routing.words_of([routing.sigmoid(logit) for logit in logits])


def _to_bf16(words: ArrayLike) -> NDArray[np.uint16]:
    """Ties go to even, unlike the packer's, and a NaN is rounded like a number."""
    return round_to_even(np.asarray(words, np.uint32), 16).astype("<u2")


def _route_each_row(job: Job, logits: Logits, slot: Port, strip: Port) -> None:
    """List each row's experts in turn if a4 counts the rows, and otherwise their union."""
    build = job.build
    rows, first_band = _rows_and_first_band(job)
    routed = logits[: rows or None, : build.candidates].tolist()
    choices = [_route(job, list(enumerate(row))) for row in routed]
    wanted = min(build.top_k, experts.MOST_CHOSEN)
    if not _has_shared(job, logits) or min(map(len, choices)) < wanted:
        job.not_modelled("publishing stale scratch, for want of candidates or of a shared logit,")
    picks = [(row, *choice) for row, chosen in enumerate(choices) for choice in chosen]
    listed = [expert for _, expert, _ in picks]
    if not rows:
        if max(listed, default=0) >= experts.LIST_ENTRIES:
            message = f"a row chose expert {max(listed)}, and a union drops those above 255"
            job.report(Kind.RULE, message, field="candidates", rule="union-holds-expert")
        listed = sorted({expert for expert in listed if expert < experts.LIST_ENTRIES})
    weights = np.zeros((len(listed), len(logits)), np.uint32)
    for number, (row, expert, weight) in enumerate(picks):
        if expert in listed:
            weights[number if rows else listed.index(expert), row] = weight
    words = np.zeros(experts.LIST_BYTES // 4, "<u4")
    words[: len(listed)], words[experts.LIST_ENTRIES] = listed, len(listed)
    slot.write(words)
    for band in range(job.block.tile_rows):
        own = slice(band * TILE_ROWS, (band + 1) * TILE_ROWS)
        shared = _shared_weights(logits[own, build.shared_column].tolist())
        shared_tile = experts.SHARED_SCALE_TILE + (first_band + band) * build.expert_tiles
        _write_runs(job, strip, band * experts.BAND_SCALE_TILES, weights[:, own])
        _write_runs(job, strip, shared_tile, shared[None])


def _write_runs(job: Job, strip: Port, first_tile: int, weights: Words) -> None:
    """For each [32] of weights, write one expert's worth of tiles whose rows they fill."""
    scales = _to_bf16(weights).repeat(job.build.expert_tiles, axis=0)
    tiles = tilize(scales[..., None].repeat(TILE_ROWS, axis=-1)).view(np.uint8)
    strip.write_tiles(first_tile + np.arange(len(scales)), tiles, TileFormat.BF16)
