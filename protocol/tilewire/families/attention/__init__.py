"""Attention over one KV head (opcode 0x11): decode, several rows, prefill, and split in parts."""

from tilewire.families.attention import addresses
from tilewire.families.attention.blocks import MAX_PARTIALS, Block
from tilewire.families.attention.build import BUILDS, Build
from tilewire.families.attention.rules import RULES
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.transcribed import flag_names, transcribed, value_names
from tilewire.layout import Family, Rules
from tilewire.tiles import FACE_ROWS, TILE_ROWS

__all__ = [
    "BUILDS",
    "FAMILY",
    "Block",
    "Build",
    "accepts_many",
    "addresses",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

_PLAIN = flag_names(Block, kAttnFlagChunk="chunk", kAttnFlagRows="rows")
_SPLIT = flag_names(Block, kAttnFlagPartial="partial", kAttnFlagMerge="merge")
_CONSTANTS = value_names("kAttnConst", addresses.ConstantTile)
_HEADER = transcribed(
    "resident_attention_protocol.h",
    "kAttn",
    kAttnWords=BLOCK_BYTES // 4,
    **_PLAIN,
    **_SPLIT,
    kAttnFlagsKnown=sum(_PLAIN.values()),
    kAttnFlagsKnownSplit=sum((_PLAIN | _SPLIT).values()),
    kAttnPartialStatTiles=addresses.STATISTIC_TILES,
    kAttnMaxPartials=MAX_PARTIALS,
    **{f"{name}Tile": tile for name, tile in _CONSTANTS.items()},
    kAttnConstTiles=addresses.CONSTANT_TILES,
    kAttnTileRows=TILE_ROWS,
    kAttnFaceRows=FACE_ROWS,
)

FAMILY = Family(
    "attention",
    Block,
    summary="Attention over one KV head",
    opcode=Opcode.ATTENTION,
    rules=Rules(RULES, placement_rules(addresses.OPERANDS, in_place=[("q", "output")])),
    operands=addresses.OPERANDS,
    build=Build,
    builds=BUILDS,
    headers=[_HEADER],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
