"""A hand-written vector for ROWCOPY, whose source is not aligned."""

import numpy as np

from tilewire.families import row_copy
from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.models.scenario import Expected, Scenario, guarded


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


SCENARIOS = (Scenario("unaligned-source", _unaligned_source, ["source-aligned"]),)
