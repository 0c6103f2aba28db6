"""Arrays to stored bytes and back: tiles, face order, bf16 and the block floats."""

from tilewire.formats.faces import tilize, untilize
from tilewire.formats.tiles import pack_tiles, quantize, unpack_tiles
from tilewire.tiles import TileFormat

__all__ = ["TileFormat", "pack_tiles", "quantize", "tilize", "unpack_tiles", "untilize"]
