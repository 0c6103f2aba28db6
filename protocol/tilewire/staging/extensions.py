"""Stage the extension families, whose operands are plain bytes that the block already describes."""

from itertools import pairwise
from typing import Any

from tilewire.errors import InputError
from tilewire.extensions import block_scaled, gemm
from tilewire.layout import Family
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer
from tilewire.staging.image import Image
from tilewire.staging.operands import require_within
from tilewire.staging.program import Program


def _point_at_buffers(
    image: Image, family: Family[Any], block: Any, inputs: dict[str, Buffer], out: Buffer | None
) -> tuple[Any, Buffer]:
    """Point the block at its buffers, after checking their sizes. Returns the block and C."""
    sizes = {region.name: region.size_bytes or 0 for region in family.regions(block)}
    out = out or image.allocate_bytes("c", sizes["c"], at=BANKS[-1])
    for name, buffer in {**inputs, "c": out}.items():
        if buffer.size_bytes != sizes[name]:
            raise InputError(
                f"{family.name}: {buffer.name} has {buffer.size_bytes} bytes, "
                f"and the block's {name} has {sizes[name]}"
            )
        place = {f"{name}_x": buffer.x, f"{name}_y": buffer.y, f"{name}_address": buffer.address}
        block = block._replace(**place)
    return block, out


def stage_gemm(
    image: Image, block: gemm.Block, a: Buffer, b: Buffer, *, out: Buffer | None = None
) -> Buffer:
    """Enqueue and await a product of float64 buffers, and return C."""
    block, out = _point_at_buffers(image, gemm.FAMILY, block, {"a": a, "b": b}, out)
    (core,) = image.cores_for(Program("gemm", {gemm.FAMILY: None}))
    image.enqueue(core, gemm.FAMILY, block)
    image.wait()
    return out


def stage_block_scaled(
    image: Image,
    block: block_scaled.Block,
    a: Buffer,
    b_pre: Buffer,
    sfa: Buffer,
    sfb: Buffer,
    *,
    out: Buffer | None = None,
    cores: int = 1,
) -> Buffer:
    """Enqueue and await an MX product, with up to `cores` sharing its grid, and return C."""
    require_within("block-scaled", "cores", cores, 1)
    family = block_scaled.FAMILY
    block, out = _point_at_buffers(
        image, family, block, {"a": a, "b": b_pre, "sfa": sfa, "sfb": sfb}, out
    )
    total = block.grid_workgroups
    count = max(1, min(cores, total))
    shares = pairwise(total * index // count for index in range(count + 1))
    loaded = image.cores_for(Program("block-scaled", {family: None}), count)
    for core, (first, end) in zip(loaded, shares, strict=True):
        share = block._replace(
            first_workgroup=first, workgroup_count=0 if end == total else end - first
        )
        image.enqueue(core, family, share)
    image.wait()
    return out
