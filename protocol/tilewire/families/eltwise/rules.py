"""What must hold for an eltwise block."""

from tilewire.families.eltwise.addresses import a_span, b_span, output_span
from tilewire.families.eltwise.blocks import Block, Function
from tilewire.families.eltwise.build import Build
from tilewire.families.placement import holds_spans
from tilewire.families.queue import ARENA_BYTES, DRAM_BANK_BYTES
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Rules

RULES = Rules()


@RULES.device("Set tile_count.")
def has_tiles(b: Block) -> bool:
    """There is at least one tile."""
    return b.tile_count != 0


@RULES.device("Use the depth that the buffers were placed for.")
def depth_fits_buffers(b: Block, build: Build) -> bool:
    """The depth divides the pages of the input buffers."""
    return holds_spans(build.input_pages, b.fetch_depth)


@RULES.host("Use 1 to 6: SILU, SIGMOID, ADD, MUL, SUB or SILU_MUL.")
def function_is_known(b: Block) -> bool:
    """The function is one of the six. The device would complete and write zeros."""
    return Function.SILU <= b.function <= Function.SILU_MUL


@RULES.host("Lower depth.")
def fetch_fits_arena(b: Block) -> bool:
    """One fetch of both inputs fits L1. No placement holds more."""
    return b.fetch_depth <= ARENA_BYTES // (2 * BF16_BYTES)


@RULES.hazard("Check tile_count: no format makes it fit.")
def tiles_fit_a_bank(b: Block) -> bool:
    """The run fits a DRAM bank in its smallest format."""
    return b.tile_count <= DRAM_BANK_BYTES // BF16_BYTES


@RULES.hazard("Give the output a range of its own.")
def widening_is_not_in_place(b: Block, build: Build) -> bool:
    """An output with larger tiles does not replace an input, whose unread tiles it would cover."""
    output = output_span.span(b, build)
    for source in (a_span.span(b, build), b_span.span(b, build)):
        if source.used and source[:3] == output[:3] and source.size_bytes < output.size_bytes:
            return False
    return True


@RULES.hazard("Clear the probe_no_ flags.")
def no_timing_probe(b: Block) -> bool:
    """No probe leaves out a stage. Each completes without computing the output."""
    return b.probe_no_read | b.probe_no_write | b.probe_no_compute == 0
