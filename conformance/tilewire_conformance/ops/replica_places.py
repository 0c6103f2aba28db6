"""The places that the replica table sends an output to, worked out for judges.

It shares no code with replicas.py, which the kernels use, so that one mistake cannot be in both.
"""

from tilewire.families import vector
from tilewire.staging import Buffer
from tilewire_conformance.device.memory import on_noc
from tilewire_conformance.models.execution import Execution

_RECORD_WORDS = 1 + 3 * vector.MAX_REPLICAS


def output_places(run: Execution, operand: str = "output") -> list[Buffer]:
    """The block's own output, and then its replicas if a record of the table covers it."""
    own, size_bytes = run.operand(operand), 8 + 4 * _RECORD_WORDS * vector.MAX_REPLICA_RECORDS
    table = run.before.read(run.core, vector.REPLICA_TABLE, size_bytes).view("<u4")
    count = (
        int(table[1])
        if table[0] == vector.REPLICA_MAGIC and table[1] <= vector.MAX_REPLICA_RECORDS
        else 0
    )
    for record in table[2:].reshape(-1, _RECORD_WORDS)[:count]:
        range_units, destinations = divmod(int(record[0]), 256)
        (x, y, base), *others = record[1:].reshape(-1, 3).tolist()
        covered = range(base, base + max(range_units * vector.REPLICA_RANGE_UNIT, 1))
        if (
            (x, y) == own.endpoint
            and own.address in covered
            and 2 <= destinations <= vector.MAX_REPLICAS
        ):
            offset = own.address - base
            copies = (
                Buffer("replica", *on_noc(x, y), at + offset, 0)
                for x, y, at in others[: destinations - 1]
            )
            return [own, *copies]
    return [own]
