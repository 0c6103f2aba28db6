"""Hand-written vectors for eltwise: the store between SiLU and the product, and a timing probe."""

import numpy as np

from tilewire.families import eltwise
from tilewire.families.queue import ErrorCode
from tilewire.staging import Image
from tilewire.staging import eltwise as stager
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded


def _gate_is_stored(image: Image) -> list[Expected]:
    """SiLU(1) is stored as 187/256. Nine times that rounds down, and nine times SiLU(1) up."""
    a, b = image.upload("a", [[1.0, 1.0]], "bf16"), image.upload("b", [[9.0, -9.0]], "bf16")
    return [Expected(stager.stage(image, "silu-mul", a, b), np.array([[6.5625, -6.5625]]))]


def _no_write(image: Image) -> list[Expected]:
    """The descriptor completes, and leaves its output alone."""
    a, y = image.upload("a", [[1.0]], "bf16"), image.allocate("y", (1, 1), "bf16")
    kept = guarded(image, y.part(0, 32))
    stager.stage(image, "silu", a, out=y)
    parts.with_fields(eltwise.FAMILY, probe_no_write=1)(image)
    (core,) = image.programs
    return [kept, *ended(core, ErrorCode.NONE, completed=1)]


SCENARIOS = (
    Scenario("silu-mul-stores-its-gate", _gate_is_stored),
    Scenario("no-write", _no_write, ["no-timing-probe"]),
)
