"""The replica table, by which an eltwise, reduce or SwiGLU output lands in up to eight places."""

from tilewire.families import vector
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port

RECORD_WORDS = 1 + 3 * vector.MAX_REPLICAS
"""A record is a head word, and then the x, y and address of each place."""


def outputs(job: Job, operand: str = "output", *, skips_bad_counts: bool = False) -> list[Port]:
    """Where the output goes: to its own address, and to the others of the record that claims it.

    With `skips_bad_counts`, a table or a record whose count is out of range is passed over, as
    SwiGLU's writer does. What the other kernels do then is not known.
    """
    region, own = job.regions[operand], job.operand(operand)
    for head, *words in _records(job, skips_bad_counts=skips_bad_counts):
        range_units, destinations = divmod(head, 256)
        (first_x, first_y, base), *others = zip(words[0::3], words[1::3], words[2::3], strict=True)
        offset = own.address - base
        is_in_range = offset == 0 or offset in range(range_units * vector.REPLICA_RANGE_UNIT)
        if (first_x, first_y) != (region.x, region.y) or not is_in_range:
            continue
        if 2 <= destinations <= vector.MAX_REPLICAS:
            copies = others[: destinations - 1]
            return [own, *(job.port("replica", x, y, at + offset) for x, y, at in copies)]
        if not skips_bad_counts:
            job.not_modelled(f"a replica record with {destinations} destinations")
    return [own]


def _records(job: Job, *, skips_bad_counts: bool) -> list[list[int]]:
    # Not through a port: most hosts never write the table, and that is no finding.
    magic, count = job.banks[job.core].read(vector.REPLICA_TABLE, 8).view("<u4").tolist()
    if magic != vector.REPLICA_MAGIC:
        return []
    if count > vector.MAX_REPLICA_RECORDS:
        if not skips_bad_counts:
            job.not_modelled(f"a replica table with {count} records")
        return []
    data = job.banks[job.core].read(vector.REPLICA_TABLE + 8, 4 * RECORD_WORDS * count)
    records: list[list[int]] = data.view("<u4").reshape(count, RECORD_WORDS).tolist()
    return records
