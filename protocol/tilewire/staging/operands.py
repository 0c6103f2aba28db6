"""Point a block's fields at a buffer, and check the operands and settings of a stager."""

from collections.abc import Collection, Sequence

from tilewire.errors import InputError
from tilewire.staging.buffer import Buffer
from tilewire.staging.image import Image
from tilewire.tiles import TILE_ROWS, TileFormat

BF16_ONLY = (TileFormat.BF16,)
FLOAT_FORMATS = (TileFormat.BF16, TileFormat.FP32)


def pointing(field: str, buffer: Buffer, *, first_tile: int = 0) -> dict[str, int]:
    """The fields `<field>_x`, `_y` and `_address` for a buffer, or for one of its tiles."""
    offset = first_tile * format_of(buffer).size_bytes if first_tile else 0
    return {
        f"{field}_x": buffer.x,
        f"{field}_y": buffer.y,
        f"{field}_address": buffer.address + offset,
    }


def format_of(buffer: Buffer) -> TileFormat:
    """The format of a buffer of tiles."""
    if buffer.tile_format is None:
        raise InputError(f"{buffer.name} holds plain bytes, not tiles")
    return buffer.tile_format


def matrix_shape(op: str, buffer: Buffer, formats: Collection[TileFormat]) -> tuple[int, int]:
    """The shape of an activation, which must be a row-major matrix in one of these formats."""
    if not buffer.shape or len(buffer.shape) != 2 or buffer.column_major:
        raise InputError(f"{op}: {buffer.name} must be a row-major matrix, got {buffer.shape}")
    if buffer.tile_format not in formats:
        wanted = " or ".join(formats)
        raise InputError(f"{op}: {buffer.name} must be {wanted}, got {buffer.tile_format}")
    return buffer.shape[0], buffer.shape[1]


def output_like(
    op: str,
    image: Image,
    model: Buffer,
    out: Buffer | None,
    *,
    formats: Sequence[TileFormat] = (),
    zero: bool = False,
) -> Buffer:
    """Return an output with the shape of `model`, in one of `formats` (by default, its format).

    That is `out` once it has been checked, or else a new tensor in the bank of `model`.
    """
    formats = formats or [format_of(model)]
    shape = matrix_shape(op, model, tuple(TileFormat))
    if out is None:
        return image.allocate(op, shape, formats[0], at=model.endpoint, zero=zero)
    if matrix_shape(op, out, formats) != shape:
        raise InputError(f"{op}: {out.name} must have shape {shape}, got {out.shape}")
    return out


def whole_tiles(op: str, name: str, size: int, *, multiple: int = TILE_ROWS) -> int:
    """Convert `size` from elements to tiles. It must be a positive multiple of `multiple`."""
    if size < 1 or size % multiple:
        raise InputError(f"{op}: {name} must be a positive multiple of {multiple}, got {size}")
    return size // TILE_ROWS


def require_within(op: str, name: str, value: int, low: int, high: int | None = None) -> None:
    """Refuse a setting that is out of range."""
    if value < low or (high is not None and value > high):
        wanted = f"at least {low}" if high is None else f"{low}..{high}"
        raise InputError(f"{op}: {name} must be {wanted}, got {value}")
