"""Stage C = A B: choose a blocking, place the buffers and cut the columns over cores."""

from itertools import pairwise
from typing import NamedTuple

from tilewire.errors import InputError
from tilewire.families import matmul
from tilewire.families.matmul.addresses import A_TILE_BYTES
from tilewire.families.matmul.build import FULL_DST_TILES, HALF_DST_TILES
from tilewire.families.streaming import fit
from tilewire.staging.allocator import place_circular_buffers
from tilewire.staging.buffer import Buffer
from tilewire.staging.image import Image
from tilewire.staging.operands import format_of, require_within
from tilewire.staging.program import Program
from tilewire.tiles import FACE_ROWS, TileFormat

_USUAL_DEPTH = 8
_CHUNKS_IN_FLIGHT = 2
_OUTPUT_PAGES = 2


class Blocking(NamedTuple):
    """How a core walks a product: MB x NB tiles of C in a pass, `depth` K tiles in a fetch."""

    rows: int
    columns: int
    depth: int


def default_depth(tile_inner: int) -> int:
    """The K tiles in one fetch, as upstream's hosts choose: the largest divisor of Kt up to 8."""
    return fit(tile_inner, _USUAL_DEPTH)


def choose_blocking(
    tile_rows: int,
    tile_inner: int,
    tile_cols: int,
    *,
    dst_tiles: int = FULL_DST_TILES,
    row_block: int | None = None,
    column_block: int | None = None,
    depth: int | None = None,
) -> Blocking:
    """Fill in what is not given: the pass that reads the fewest tiles, and a depth up to 8."""

    def tiles_read(block: tuple[int, int]) -> int:
        return tile_rows * -(-tile_cols // block[1]) + -(-tile_rows // block[0]) * tile_cols

    given = {"row_block": row_block, "column_block": column_block, "depth": depth}
    for name, value in given.items():
        if value is not None:
            require_within("matmul", name, value, 1)
    sizes = range(1, dst_tiles + 1)
    heights, widths = [row_block] if row_block else sizes, [column_block] if column_block else sizes
    passes = [(rows, columns) for rows in heights for columns in widths]
    legal = [block for block in passes if block[0] * block[1] <= dst_tiles]
    if not legal:
        raise InputError(
            f"matmul: row_block {passes[0][0]} x column_block {passes[0][1]} exceeds the "
            f"{dst_tiles} tiles of DST"
        )
    return Blocking(*min(legal, key=tiles_read), depth or default_depth(tile_inner))


def column_slices(tile_cols: int, cores: int) -> list[range]:
    """Each core's tile columns. With fewer columns than cores, one core takes them all."""
    require_within("matmul", "cores", cores, 1)
    if tile_cols < cores:
        return [range(tile_cols)]
    width, wider = divmod(tile_cols, cores)
    firsts = [core * width + min(core, wider) for core in range(cores + 1)]
    return [range(first, end) for first, end in pairwise(firsts)]


def stage(
    image: Image,
    a: Buffer,
    b: Buffer,
    *,
    out: Buffer | None = None,
    cores: int = 1,
    row_block: int | None = None,
    column_block: int | None = None,
    depth: int | None = None,
    dst_sync: matmul.DstSync = matmul.DstSync.FULL,
    fidelity: int = 4,
    a_reuse: bool = False,
    row0: bool = False,
) -> Buffer:
    """Enqueue and await the product of two tensors that are in the image, and return C.

    Args:
        image: Where it all goes.
        a: [M, K], bf16.
        b: [K, N], in bf16, Bfp8_b or Bfp4_b. It is N-major if it was made `column_major`.
        out: [M, N], bf16 or fp32. By default a new bf16 tensor beside A.
        cores: How many share the columns. More than one needs an N-major B.
        row_block: MB, the tile rows of C that a core computes in one pass.
        column_block: NB, the tile columns of that pass.
        depth: K tiles in one fetch.
        dst_sync: The sync mode of the program, which limits MB x NB.
        fidelity: The multiplier phases of the program.
        a_reuse: Fetch each row of A once. Needs an N-major B, MB of 1 and a depth below Kt.
            A row of one tile is fetched for every pass all the same.
        row0: Multiply only the top faces. Needs an N-major B and at most 16 rows.
    """
    rows, columns = check_factors(a, b)
    _check_modes(b, rows, cores, row_block, a_reuse=a_reuse, row0=row0)
    out = out or image.allocate("c", (rows, columns), TileFormat.BF16, at=a.endpoint)
    (tile_rows, tile_inner), tile_cols = a.tile_grid, b.tile_grid[1]
    if out.tile_grid != (tile_rows, tile_cols) or out.column_major:
        raise InputError(f"matmul: {out.name} must be row-major of shape {(rows, columns)}")
    slices = column_slices(tile_cols, cores)
    blocking = choose_blocking(
        tile_rows,
        tile_inner,
        len(slices[0]),
        dst_tiles=FULL_DST_TILES if dst_sync == matmul.DstSync.FULL else HALF_DST_TILES,
        row_block=1 if a_reuse or row0 else row_block,
        column_block=column_block,
        depth=depth,
    )
    if a_reuse and blocking.depth == tile_inner > 1:
        blocking = _with_two_chunks(blocking, is_given=depth is not None)
    reused_pages = tile_inner if a_reuse and tile_inner > 1 else None
    build = plain_build(b, out, blocking, dst_sync, reused_pages)
    program = Program("matmul", {matmul.FAMILY: build}, fidelity=fidelity)
    pitch = tile_cols if len(slices) > 1 and tile_rows > 1 else 0
    check_placement(build, b, out)
    loaded = image.cores_for(program, len(slices), pool="a-reuse" if a_reuse else None)
    for core, tile_columns in zip(loaded, slices, strict=True):
        block = slice_block(a, b, out, tile_columns, blocking)._replace(
            pipelined=int(a_reuse or row0), a_reuse=int(a_reuse), row0=int(row0)
        )
        image.enqueue(core, matmul.FAMILY, block, a2=pitch)
    image.wait()
    return out


def _with_two_chunks(blocking: Blocking, *, is_given: bool) -> Blocking:
    """Lower the depth so that a reused row of A holds the two fetches that the reader needs."""
    if is_given:
        raise InputError(
            f"matmul: A reuse needs two fetches or more along K, and depth {blocking.depth} is all "
            "of it; use a smaller divisor"
        )
    return blocking._replace(depth=fit(blocking.depth, blocking.depth - 1))


def check_factors(a: Buffer, b: Buffer) -> tuple[int, int]:
    """Check that A and B can be multiplied, and return the shape of the product."""
    if not (a.shape and b.shape and len(a.shape) == len(b.shape) == 2 and a.shape[1] == b.shape[0]):
        raise InputError(f"matmul: a must be [M, K] and b [K, N], got {a.shape} and {b.shape}")
    if a.tile_format != TileFormat.BF16 or a.column_major:
        raise InputError(f"matmul: {a.name} must be row-major bf16, as every program's A is")
    return a.shape[0], b.shape[1]


def _check_modes(
    b: Buffer, rows: int, cores: int, row_block: int | None, *, a_reuse: bool, row0: bool
) -> None:
    if not b.column_major and (cores > 1 or a_reuse or row0):
        raise InputError("matmul: several cores, A reuse and row0 each need B in N-major order")
    if (a_reuse or row0) and row_block not in (None, 1):
        raise InputError(f"matmul: A reuse and row0 need a row block of 1, got {row_block}")
    if row0 and rows > FACE_ROWS:
        raise InputError(f"matmul: row0 multiplies only {FACE_ROWS} rows, and a has {rows}")


def _tile_bytes(buffer: Buffer) -> int:
    return format_of(buffer).size_bytes


def plain_build(
    b: Buffer, out: Buffer, blocking: Blocking, dst_sync: matmul.DstSync, reused_pages: int | None
) -> matmul.Build:
    """A build whose circular buffers hold two fetches each. With `reused_pages`, A's has those."""
    mixed = b.tile_format == TileFormat.BFP4
    chunks = _CHUNKS_IN_FLIGHT * blocking.depth
    build: matmul.Build = matmul.BUILDS["rtriad"]._replace(
        dst_sync=dst_sync,
        weights=TileFormat.BFP8 if mixed else b.tile_format,
        output=out.tile_format,
        mixed_weights=mixed,
        a_pages=reused_pages or chunks * blocking.rows,
        b_pages=chunks * blocking.columns,
    )
    return build


def check_placement(build: matmul.Build, b: Buffer, out: Buffer, *, more_pages: int = 0) -> None:
    """Refuse a build whose circular buffers do not fit L1. `more_pages` are added to C's."""
    place_circular_buffers(
        {
            "a": (build.a_pages or 0) * A_TILE_BYTES,
            "b": (build.b_pages or 0) * (build.weight_tile_bytes or _tile_bytes(b)),
            "c": (_OUTPUT_PAGES + more_pages) * _tile_bytes(out),
        }
    )


def slice_block(
    a: Buffer, b: Buffer, out: Buffer, tile_columns: range, blocking: Blocking
) -> matmul.Block:
    """The block for some tile columns of the product."""
    tile_rows, tile_inner = a.tile_grid
    return matmul.block(
        tile_rows=tile_rows,
        tile_inner=tile_inner,
        tile_cols=len(tile_columns),
        a_x=a.x,
        a_y=a.y,
        a_address=a.address,
        b_x=b.x,
        b_y=b.y,
        b_address=b.address + tile_columns.start * tile_inner * _tile_bytes(b),
        c_x=out.x,
        c_y=out.y,
        c_address=out.address + tile_columns.start * _tile_bytes(out),
        depth=blocking.depth,
        n_major=int(b.column_major),
        weight_bfp4=int(b.tile_format == TileFormat.BFP4),
        row_block=blocking.rows,
        column_block=blocking.columns,
    )
