"""Softmax and the norms along rows (opcode 0x0B), as one or two passes and a chain."""

from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.reduce import addresses
from tilewire.families.reduce.blocks import PROGRAMS, Block, ConstantTile, Map, Pool, Source, Verb
from tilewire.families.reduce.build import BUILDS, Build
from tilewire.families.reduce.rules import RULES
from tilewire.families.transcribed import flag_names, transcribed, value_names
from tilewire.families.vector import vector_header
from tilewire.layout import Family, Rules

__all__ = [
    "BUILDS",
    "FAMILY",
    "PROGRAMS",
    "Block",
    "Build",
    "ConstantTile",
    "Map",
    "Pool",
    "Source",
    "Verb",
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

_CHAIN = flag_names(
    Block,
    kRedChainCenter="center",
    kRedChainGamma="gamma",
    kRedChainScale="scale",
    kRedChainBeta="beta",
)
_HEADER = transcribed(
    "resident_reduce_protocol.h",
    "kRed",
    **value_names("kRedPool", Pool),
    **value_names("kRedMap", Map),
    **value_names("kRedVerb", Verb),
    **value_names("kRedSource", Source),
    **{f"{name}Tile": tile for name, tile in value_names("kRedConst", ConstantTile).items()},
    **_CHAIN,
    kRedChainAll=sum(_CHAIN.values()),
)

FAMILY = Family(
    "reduce",
    Block,
    summary="Softmax or a norm along rows",
    opcode=Opcode.REDUCE,
    rules=Rules(RULES, placement_rules(addresses.OPERANDS, in_place=[("input", "output")])),
    operands=addresses.OPERANDS,
    build=Build,
    builds=BUILDS,
    headers=[_HEADER, vector_header(Block)],
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
