"""Hand-written vectors for reduce: a timing probe, and a buffer that is left off its grid."""

import numpy as np

from tilewire.families import reduce
from tilewire.staging import BANKS, Image
from tilewire.staging import reduce as stager
from tilewire.staging.image import Await, Enqueue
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


def _off_the_page_grid(image: Image) -> list[Expected]:
    """A row of one tile leaves the input buffer at page 1, where no fetch of two may start."""
    x = image.upload("x", np.ones((1, 2 * TILE_ROWS)), "bf16")
    constants = stager.upload_constants(image, "router-normalise", 2 * TILE_ROWS)
    stager.stage(image, x, constants)
    (wide,) = (step for step in image.steps if isinstance(step, Enqueue))
    narrow = reduce.FAMILY.decode(wide.block)._replace(tile_count=1, tile_cols=1, depth=1)
    first = wide._replace(block=reduce.FAMILY.encode(narrow))
    image.steps[-2:-2] = [first, Await((wide.core,))]
    return ended(wide.core, completed=1)


SCENARIOS = (
    Scenario("probe-no-write", _probe_no_write, ["no-timing-probe"]),
    Scenario("off-the-page-grid", _off_the_page_grid, ["refused"]),
)
