"""Helpers for the families that stream tiles through a circular buffer, `depth` at a time."""

from tilewire.errors import InputError
from tilewire.layout import formula
from tilewire.tiles import TileFormat

BF16_BYTES = TileFormat.BF16.size_bytes


def fit(tiles: int, prefetch: int) -> int:
    """The depth that a host sends: the largest divisor of `tiles` that is at most `prefetch`."""
    if prefetch < 0:
        raise InputError(f"prefetch must be at least 0, got {prefetch}")
    candidates = range(min(tiles, prefetch), 1, -1)
    return next((depth for depth in candidates if tiles % depth == 0), 1)


@formula
def run_depth(depth: int, tiles: int) -> int:
    """The depth that the device uses: the one sent if it divides the run, and otherwise 1."""
    return depth if depth and tiles % depth == 0 else 1


def tile_bytes(tile_format: TileFormat | None) -> int | None:
    """The size of a tile in a build's format, if that is known."""
    return None if tile_format is None else TileFormat(tile_format).size_bytes


def double_buffered(span: int | None) -> int | None:
    """The pages of a buffer that holds two spans, if the span is known."""
    return None if span is None else 2 * span
