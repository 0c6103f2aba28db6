"""What must hold for a kv-append block."""

from tilewire.families.memory import rules
from tilewire.families.memory.blocks import Block
from tilewire.families.memory.build import Build
from tilewire.families.placement import holds_spans
from tilewire.layout import Rules

_buffer = Rules()


@_buffer.device("Load the program for this head width.")
def row_fits_buffer(b: Block, build: Build) -> bool:
    """A head's tiles divide the pages of the KV append's buffer."""
    return b.group_tiles == 0 or holds_spans(build.kv_pages, b.group_tiles)


RULES = Rules(rules.READER, _buffer, rules.WRITER, rules.OTHERS)
