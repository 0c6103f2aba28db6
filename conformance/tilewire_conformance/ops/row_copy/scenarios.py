"""Hand-written vectors for ROWCOPY: a source that is not aligned, and copies within a strip."""

import numpy as np

from tilewire.families import row_copy
from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.models.scenario import Expected, Scenario, guarded
from tilewire_conformance.ops.high_addresses import allocate_high


def _unaligned_source(image: Image) -> list[Expected]:
    """The source's address is rounded down to a multiple of 32. The tile before is kept."""
    values = np.arange(1.0, 33)[None]
    source = image.upload("source", values, "bf16", at=BANKS[1])
    strip = image.allocate("destination", (1, 64), "bf16", at=BANKS[4], zero=True)
    kept, out = guarded(image, strip.part(0, 32)), strip.view((1, 32), first_tile=1)
    block = puller.row_copy_block(source, 0, out, 0)._replace(source_address=source.address + 18)
    image.enqueue(image.load(puller.PROGRAM), row_copy.FAMILY, block, strict=False)
    image.wait()
    return [kept, Expected(out, values)]


def _within_a_strip(image: Image) -> list[Expected]:
    """Row 3 goes to row 2, which shares its 64 bytes of DRAM, and then row 1 goes to row 3."""
    allocate_high(image)
    values = np.arange(4.0 * 33).reshape(4, 33)
    strip = image.upload("strip", values, "bf16", at=BANKS[1])
    puller.stage_row_copy(image, strip, 3, strip, 2)
    puller.stage_row_copy(image, strip, 1, strip, 3)
    return [Expected(strip, values[[0, 1, 3, 1]])]


SCENARIOS = (
    Scenario("unaligned-source", _unaligned_source, ["source-aligned"]),
    Scenario("within-a-strip", _within_a_strip),
)
