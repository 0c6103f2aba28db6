"""Hand-written vectors for eltwise: an inner store, a full replica table and a timing probe."""

import numpy as np

from tilewire.families import eltwise, vector
from tilewire.families.queue import ErrorCode
from tilewire.staging import BANKS, Image
from tilewire.staging import eltwise as stager
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded
from tilewire_conformance.ops.replica_cases import upload_replica_table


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


def _full_replica_table(image: Image) -> list[Expected]:
    """The last of eight records names the output, and seven more places."""
    a = image.upload("a", [[3.0]], "bf16")
    outputs = [
        image.allocate("y", (1, 1), "bf16", at=BANKS[number % len(BANKS)], zero=True)
        for number in range(vector.MAX_REPLICAS)
    ]
    stager.stage(image, "mul", a, a, out=outputs[0])
    places = [word for y in outputs for word in (y.x, y.y, y.address)]
    records = np.tile([vector.MAX_REPLICAS, *places], (vector.MAX_REPLICA_RECORDS, 1))
    records[:-1, 3::3] += 1 << 20  # the other records are for outputs at other addresses
    upload_replica_table(image, records, count=len(records))
    return [Expected(y, np.array([[9.0]])) for y in outputs]


SCENARIOS = (
    Scenario("full-replica-table", _full_replica_table),
    Scenario("silu-mul-stores-its-gate", _gate_is_stored),
    Scenario("no-write", _no_write, ["no-timing-probe"]),
)
