"""The notes that `decode` adds to one of Foundry's blocks."""

from tilewire.catalog import Catalog
from tilewire.explain.block import Explanation
from tilewire.families import descriptor, reduce
from tilewire.families.opcodes import NORM_ROLE_MAGIC
from tilewire.foundry.programs import describe_opcode


def remarks(found: Explanation, catalog: Catalog, program: str | None) -> list[str]:
    """What a descriptor's opcode means, or that a reduce block is really a norm-role block."""
    if found.family is descriptor.FAMILY:
        return describe_opcode(found.words[0], catalog, program)
    if found.family is reduce.FAMILY and found.words[0] == NORM_ROLE_MAGIC:
        return ["Word 0 marks a norm-role block, which shares this opcode; decode it as norm-role."]
    return []
