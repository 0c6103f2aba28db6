"""Gather rows of a table into tiles (opcode 0x0C). The token ids lie in the core's L1."""

from tilewire.families.memory import addresses, memory_family, rules
from tilewire.families.memory.blocks import Block
from tilewire.families.memory.build import BUILDS, Build
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import holds_spans
from tilewire.layout import Rules, formula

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

_buffer = Rules()


@_buffer.device("Load the program for this embedding width.")
def row_fits_buffer(b: Block, build: Build) -> bool:
    """The row's tiles divide the pages of the embedding's buffer."""
    return b.group_tiles == 0 or holds_spans(build.embedding_pages, b.group_tiles)


@formula
def _unless_tiled(b: Block) -> int:
    return b.source_tiled ^ 1


FAMILY = memory_family(
    "embedding",
    "Gather rows of a table",
    Opcode.EMBEDDING,
    Rules(rules.READER, _buffer, rules.WRITER, rules.OTHERS),
    derive={"gather": _unless_tiled},
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
