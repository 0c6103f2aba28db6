"""Stage the fused matmuls, which take one descriptor for each tile row and core.

They go to the build `rtriad_bfp8_swiglu`. Descriptor word a1 holds the address of the up weights or
of the residual, and a2 holds its x and y. These stagers also take bf16 weights, for which Foundry
ships no fused program. A SwiGLU descriptor also writes the copies of C that the core's replica
table lists, but these stagers write no such table.
"""

from tilewire.errors import InputError
from tilewire.families import matmul
from tilewire.families.eltwise import ROW0_ROWS
from tilewire.families.queue import pack_xy
from tilewire.staging.buffer import Buffer
from tilewire.staging.image import Image
from tilewire.staging.matmul import (
    check_factors,
    check_placement,
    choose_blocking,
    column_slices,
    plain_build,
    slice_block,
)
from tilewire.staging.program import Program
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat

_STAGE_PAGES = 2


def swiglu(
    image: Image,
    a: Buffer,
    gate: Buffer,
    up: Buffer,
    *,
    out: Buffer | None = None,
    cores: int = 1,
    column_block: int | None = None,
    depth: int | None = None,
    row0: bool = False,
) -> Buffer:
    """Enqueue and await SiLU(a gate) times (a up), element by element, and return it.

    Args:
        image: Where it all goes.
        a: [M, K], bf16.
        gate: [K, N], made `column_major`. Upstream's one fused program reads Bfp8_b.
        up: Of the same shape, order and format.
        out: [M, N], bf16. By default a new tensor beside `a`.
        cores: How many share the columns.
        column_block: NB, the tile columns of the output that a core computes in one pass.
        depth: K tiles in one fetch.
        row0: Multiply only the top faces. With at most four rows, SiLU touches only those.
    """
    if (up.shape, up.tile_format, up.column_major) != (gate.shape, gate.tile_format, True):
        raise InputError(f"matmul: {up.name} must be N-major, and like {gate.name} in all else")
    return _stage(image, a, gate, up, out, cores, column_block, depth, row0=row0, is_swiglu=True)


def add_residual(
    image: Image,
    a: Buffer,
    b: Buffer,
    residual: Buffer,
    *,
    out: Buffer | None = None,
    cores: int = 1,
    column_block: int | None = None,
    depth: int | None = None,
    row0: bool = False,
) -> Buffer:
    """Enqueue and await residual + a b, and return it. The keywords are those of `swiglu`."""
    _check_like_product(residual, check_factors(a, b))
    return _stage(
        image, a, b, residual, out, cores, column_block, depth, row0=row0, is_swiglu=False
    )


def _check_like_product(buffer: Buffer, shape: tuple[int, int]) -> None:
    if (buffer.shape, buffer.tile_format, buffer.column_major) != (shape, TileFormat.BF16, False):
        raise InputError(f"matmul: {buffer.name} must be row-major bf16 of shape {shape}")


def _stage(
    image: Image,
    a: Buffer,
    b: Buffer,
    up_or_residual: Buffer,
    out: Buffer | None,
    cores: int,
    column_block: int | None,
    depth: int | None,
    *,
    row0: bool,
    is_swiglu: bool,
) -> Buffer:
    rows, columns = check_factors(a, b)
    if not b.column_major or b.tile_format not in (TileFormat.BFP8, TileFormat.BF16):
        raise InputError(f"matmul: a fused mode needs {b.name} N-major, in Bfp8_b or bf16")
    if row0 and rows > FACE_ROWS:
        raise InputError(f"matmul: row0 multiplies only {FACE_ROWS} rows, and a has {rows}")
    out = out or image.allocate("c", (rows, columns), TileFormat.BF16, at=a.endpoint)
    _check_like_product(out, (rows, columns))
    (bands, tile_inner), tile_cols = a.tile_grid, b.tile_grid[1]
    slices = column_slices(tile_cols, cores)
    blocking = choose_blocking(
        1, tile_inner, len(slices[0]), row_block=1, column_block=column_block, depth=depth
    )
    pages = 2 * blocking.columns
    build = plain_build(b, out, blocking, matmul.DstSync.FULL, None)._replace(
        fused=True, panel_pages=pages, residual_pages=pages
    )
    check_placement(build, b, out, more_pages=_STAGE_PAGES + 2 * pages)
    loaded = image.cores_for(Program("matmul", {matmul.FAMILY: build}), len(slices))
    if is_swiglu:
        mode = {"swiglu": 1, "silu_row0": int(row0 and rows <= ROW0_ROWS)}
    else:
        mode = {"residual_add": 1}
    for band in range(bands):
        a_band = a.view((TILE_ROWS, TILE_ROWS * tile_inner), first_tile=band * tile_inner)
        out_band = out.view((TILE_ROWS, columns), first_tile=band * tile_cols)
        for core, tile_columns in zip(loaded, slices, strict=True):
            block = slice_block(a_band, b, out_band, tile_columns, blocking)._replace(
                pipelined=1, row0=int(row0), **mode
            )
            # The up weights are sliced as B is, and the residual as C is.
            offset = block.b_address - b.address if is_swiglu else block.c_address - out.address
            address, xy = (
                up_or_residual.address + offset,
                pack_xy(up_or_residual.x, up_or_residual.y),
            )
            image.enqueue(core, matmul.FAMILY, block, a1=address, a2=xy)
    image.wait()
    return out
