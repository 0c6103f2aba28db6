"""The block that the embedding and kv-append families share. One program serves both."""

from collections.abc import Callable, Mapping

from tilewire.families.memory.addresses import OPERANDS, SHARED_WITH_FIRST_BANK
from tilewire.families.memory.blocks import MAX_BANKS, Block, Format
from tilewire.families.memory.build import BUILDS, Build
from tilewire.families.placement import placement_rules
from tilewire.families.queue import BLOCK_BYTES, DRAM_ALIGNMENT
from tilewire.families.transcribed import transcribed
from tilewire.layout import Family, Rules
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat

_HEADERS = (
    transcribed(
        "resident_memory_protocol.h",
        "kMem",
        kMemWords=BLOCK_BYTES // 4,
        kMemMaxBanks=MAX_BANKS,
        kMemMaxRows=TILE_ROWS,
        kMemDramReadAlignment=DRAM_ALIGNMENT,
        kMemTileRows=TILE_ROWS,
        kMemFaceRows=FACE_ROWS,
    ),
    transcribed(
        "ft_kv_block_float.h",
        "kKv",
        kKvFormatBf16=Format.SAME,
        kKvFormatBfp8=Format.BFP8,
        kKvFormatBfp4=Format.BFP4,
        kKvBfRowValues=FACE_ROWS,
        kKvBfBf16TileBytes=TileFormat.BF16.size_bytes,
        kKvBfBfp8TileBytes=TileFormat.BFP8.size_bytes,
        kKvBfBfp4TileBytes=TileFormat.BFP4.size_bytes,
    ),
)


def memory_family(
    name: str, summary: str, opcode: int, rules: Rules, derive: Mapping[str, Callable[[Block], int]]
) -> Family[Block]:
    """One of the two families, from its rules."""
    # Here the device or the host checks the source's alignment, so it is no hazard.
    placement = placement_rules(OPERANDS).without("source-aligned", *SHARED_WITH_FIRST_BANK)
    return Family(
        name,
        Block,
        summary=summary,
        opcode=opcode,
        rules=Rules(rules, placement),
        operands=OPERANDS,
        derive=derive,
        build=Build,
        builds=BUILDS,
        headers=_HEADERS,
    )
