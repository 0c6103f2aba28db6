"""Where the operands of an eltwise block lie."""

from tilewire.families.eltwise.blocks import Block
from tilewire.families.eltwise.build import Build
from tilewire.layout import Span, known, operand


@operand("a", "read")
def a_span(b: Block, build: Build) -> Span:
    return Span(b.a_x, b.a_y, b.a_address, b.tile_count * known(build.a_tile_bytes))


@operand("b", "read")
def b_span(b: Block, build: Build) -> Span:
    return Span(b.b_x, b.b_y, b.b_address, b.tile_count * known(build.b_tile_bytes), b.reads_b)


@operand("output", "write")
def output_span(b: Block, build: Build) -> Span:
    size_bytes = b.tile_count * known(build.output_tile_bytes)
    return Span(b.output_x, b.output_y, b.output_address, size_bytes)


OPERANDS = (a_span, b_span, output_span)
