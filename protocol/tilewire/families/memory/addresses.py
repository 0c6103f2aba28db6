"""Where a memory block's rows come from and go to. Offsets are in bytes."""

from tilewire.families.memory.blocks import MAX_BANKS, Block, Format
from tilewire.families.memory.build import Build
from tilewire.layout import Span, formula, known, operand
from tilewire.layout.operands import Operand
from tilewire.tiles import TILE_ROWS, TileFormat


@formula
def row_bytes(b: Block, tile_bytes: int) -> int:
    """The size of a table's row, without what pads it to the stride."""
    return b.group_tiles * (tile_bytes // TILE_ROWS)


@formula
def source_offset(b: Block, group: int, row: int) -> int:
    """Where a table's row starts. For a tiled source, row 0 gives the group's first tile."""
    return group * b.source_group_stride + row * b.source_row_stride


@formula
def destination_tile_bytes(b: Block, tile_bytes: int) -> int:
    """The size of a destination tile, under a program whose own tiles have `tile_bytes`."""
    if b.format == Format.BFP8:
        return TileFormat.BFP8.size_bytes
    return TileFormat.BFP4.size_bytes if b.format == Format.BFP4 else tile_bytes


@formula
def band_bytes(b: Block, tile_bytes: int) -> int:
    """The size of one group's tiles for 32 rows of the destination."""
    return b.group_tiles * destination_tile_bytes(b, tile_bytes)


@formula
def destination_offset(b: Block, tile_bytes: int, group: int) -> int:
    """Where a group's band of destination tiles starts."""
    band = b.destination_row // TILE_ROWS * band_bytes(b, tile_bytes)
    return group % b.groups_in_bank * b.destination_group_stride + band


@formula
def bank_coordinate(b: Block, word: int, bank: int) -> int:
    """A bank's x or y, out of the destination's coordinate word."""
    return word >> 8 * bank & 0xFF if b.banked else word


@formula
def source_bytes(b: Block, tile_bytes: int) -> int:
    """The size of the source: each group's band of tiles, or each group's whole table."""
    last_group = max(b.groups, 1) - 1
    if b.source_tiled:
        return source_offset(b, last_group, 0) + b.group_tiles * tile_bytes
    return source_offset(b, last_group, max(b.source_row_limit, 1) - 1) + row_bytes(b, tile_bytes)


@formula
def bank_bytes(b: Block) -> int:
    """The size of the destination behind one endpoint."""
    return min(b.groups_in_bank, b.groups) * b.destination_group_stride


@formula
def uses_bank(b: Block, bank: int) -> bool:
    """Whether any group goes to a bank."""
    return bank == 0 or (b.banked == 1 and 0 < bank * b.bank_groups < b.groups)


@operand("source", "read")
def _source(b: Block, build: Build) -> Span:
    return Span(b.source_x, b.source_y, b.source_address, source_bytes(b, known(build.tile_bytes)))


def _bank(number: int) -> Operand:
    @operand(f"bank{number}" if number else "destination", "update")
    def bank(b: Block) -> Span:
        return Span(
            bank_coordinate(b, b.destination_x, number),
            bank_coordinate(b, b.destination_y, number),
            b.destination_address,
            bank_bytes(b),
            uses_bank(b, number),
        )

    return bank


OPERANDS = (_source, *map(_bank, range(MAX_BANKS)))
"""The source, and the destination in each bank. The first bank is called `destination`."""
SHARED_WITH_FIRST_BANK = tuple(
    f"{bank.name}-{what}" for bank in OPERANDS[2:] for what in ("aligned", "in-bank")
)
"""Placement rules that would only repeat the first bank's, as all have one address and size."""
