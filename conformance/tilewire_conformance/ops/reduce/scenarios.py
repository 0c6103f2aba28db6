"""Hand-written vectors for reduce: the timing probe that leaves the output unwritten."""

import numpy as np

from tilewire.families import reduce
from tilewire.staging import BANKS, Image
from tilewire.staging import reduce as stager
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded


def _probe_no_write(image: Image) -> list[Expected]:
    x = image.upload("x", np.ones((1, TILE_ROWS)), "bf16")
    constants = stager.upload_constants(image, "router-normalise", TILE_ROWS)
    y = image.allocate("y", (1, TILE_ROWS), "bf16", at=BANKS[6])
    untouched = guarded(image, y.part(0, 16))
    stager.stage(image, x, constants, out=y)
    parts.with_fields(reduce.FAMILY, probe_no_write=1)(image)
    (core,) = image.programs
    return [*ended(core, 0, completed=1), untouched]


SCENARIOS = (Scenario("probe-no-write", _probe_no_write, ["no-timing-probe"]),)
