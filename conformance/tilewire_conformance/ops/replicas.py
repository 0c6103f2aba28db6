"""The replica table, by which an eltwise, reduce or SwiGLU output lands in up to eight places."""

from tilewire.families import vector
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.port import Port


def outputs(job: Job, operand: str = "output", *, is_wary: bool = False) -> list[Port]:
    """Where the output goes: to its own address, unless a record of the table claims it.

    A kernel that `is_wary` passes over a table or a record whose count is out of range.
    """
    region, own = job.regions[operand], job.operand(operand)
    for head, *words in _records(job, is_wary=is_wary):
        destinations, range_bytes = head & 0xFF, (head >> 8) * vector.REPLICA_RANGE_UNIT
        places = list(zip(words[0::3], words[1::3], words[2::3], strict=True))
        first_x, first_y, base = places[0]
        offset = own.address - base
        is_in_range = offset == 0 or 0 < offset < range_bytes
        if (first_x, first_y) != (region.x, region.y) or not is_in_range:
            continue
        if not 2 <= destinations <= vector.MAX_REPLICAS:
            if is_wary:
                continue
            job.not_modelled(f"a replica record with {destinations} destinations")
        return [
            own,
            *(job.port("replica", x, y, at + offset) for x, y, at in places[1:destinations]),
        ]
    return [own]


def _records(job: Job, *, is_wary: bool) -> list[list[int]]:
    # Not through a port: most hosts never write the table, and that is no finding.
    magic, count = job.banks[job.core].read(vector.REPLICA_TABLE, 8).view("<u4").tolist()
    if magic != vector.REPLICA_MAGIC or (is_wary and count > vector.MAX_REPLICA_RECORDS):
        return []
    if count > vector.MAX_REPLICA_RECORDS:
        job.not_modelled(f"a replica table with {count} records")
    record_words = 1 + 3 * vector.MAX_REPLICAS
    data = job.banks[job.core].read(vector.REPLICA_TABLE + 8, 4 * record_words * count)
    records: list[list[int]] = data.view("<u4").reshape(count, record_words).tolist()
    return records
