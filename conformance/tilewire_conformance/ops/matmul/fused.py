"""What the fused build does with a product: SwiGLU, or the addition of a residual."""

from collections.abc import Callable

import numpy as np

from tilewire.families.eltwise import Function
from tilewire.formats.faces import pad_to_tiles
from tilewire.tiles import TileFormat
from tilewire_conformance.device.arithmetic import Array
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.memory import on_noc_packed
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.eltwise.compute import eltwise
from tilewire_conformance.ops.matmul import reader


def push_panels(job: Job) -> None:
    """Advance the panel, which holds packed products, and the residual's buffer; or refuse."""
    block, pages = job.block, job.build.panel_pages
    passes, span = reader.pass_counts(block)[1], 2 * block.pass_columns
    # The reader tests its own copy of the panel's position, and that stays at the first page.
    job.push("panel", pages=pages, span=span, count=0)
    position = job.state.positions.get("compute's panel", 0)
    if position % span:
        message = (
            f"an earlier column_block left the panel at page {position}, off the grid of {span}; "
            "the reader cannot see that, and a card would complete with a wrong C"
        )
        job.report(Kind.RULE, message, field="column_block", rule="page-grid")
    job.state.positions["compute's panel"] = (position + span * passes) % pages
    if not block.swiglu:
        job.push("residual", pages=job.build.residual_pages, span=block.pass_columns, count=passes)


def finish(job: Job, product: Array, times_a: Callable[[Port], Array]) -> Array:
    """C, before it is rounded for storing. `times_a` multiplies A by the weights behind a port."""
    block, unit, descriptor = job.block, job.unit, job.descriptor
    extra = job.port("a1", *on_noc_packed(descriptor.a2), descriptor.a1)
    panel = _on_panel(job, product)
    if not block.swiglu:
        residual = extra.load(np.arange(block.tile_cols)[None], TileFormat.BF16)
        if block.red_skip_residual:
            return unit.copy(panel)
        return eltwise(unit, Function.ADD, residual, panel)
    up = _on_panel(job, times_a(extra))
    if block.red_no_stage:
        return unit.multiply_add(unit.silu(unit.copy(panel)), unit.copy(up), 0)
    return eltwise(unit, Function.SILU_MUL, panel, up, row0=bool(block.silu_row0))


def uses_stale_pages(job: Job) -> bool:
    """Whether a fault bit makes compute take pages that this descriptor may not have filled."""
    block = job.block
    has_later_pass = block.swiglu or block.tile_cols > block.pass_columns
    holds_a = job.build.a_pages == block.tile_inner
    return bool(
        block.red_no_wait
        or (block.red_row0_short and block.is_half_height)
        or (block.red_a_reuse and has_later_pass and not holds_a)
    )


def _on_panel(job: Job, product: Array) -> Array:
    """A product as the panel holds it: whole tiles of bf16."""
    return job.unit.store(pad_to_tiles(product), TileFormat.BF16)
