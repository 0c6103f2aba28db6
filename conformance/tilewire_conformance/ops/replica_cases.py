"""Cases in which a replica table sends an op's output `y` to more places."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families import vector
from tilewire.staging import BANKS, Image
from tilewire.staging.image import Await, Enqueue
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.model import Arrays, Op, Options, Staged


def upload_replica_table(image: Image, records: NDArray[np.integer], *, count: int) -> None:
    """Give the first core a table of which `count` records are in use, before any work is sent."""
    table = np.array([vector.REPLICA_MAGIC, count, *records.ravel()], "<u4")
    core = next(iter(image.programs))
    image.upload_bytes("replicas", table, at=core, address=vector.REPLICA_TABLE)
    image.steps.sort(key=lambda step: isinstance(step, Enqueue | Await))


def replicated(op: Op, *, offset: int, range_units: int, is_copied: bool) -> Options:
    """The keywords of a case whose table has a record with three places, after one for others.

    Args:
        op: Eltwise or reduce.
        offset: How many bytes after the record's first place `y` lies.
        range_units: The size of the range that the record claims.
        is_copied: Whether the record claims `y`. If not, the two other places stay zero.
    """

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        y = image.buffers["y"]
        copies = [
            image.upload(f"copy {n}", np.zeros(y.shape or ()), str(y.tile_format), at=BANKS[n])
            for n in (2, 3, 4)
        ]
        places = [word for b in (y, *copies) for word in (b.x, b.y, b.address - offset)]
        records = np.zeros((3, 1 + 3 * vector.MAX_REPLICAS), np.uint32)
        # The first and the last name the fourth place, which must never be written.
        records[0, :7] = 2, y.x + 1, y.y, y.address, copies[2].x, copies[2].y, copies[2].address
        records[1, :13] = range_units << 8 | 3, *places
        records[2, :7] = 2, y.x, y.y, y.address, *records[0, 4:7]
        upload_replica_table(image, records, count=2)
        outputs = {b.name: Output.of(b.view(arrays[op.inputs[0].name].shape)) for b in copies}
        return staged._replace(outputs={**staged.outputs, **outputs})

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        y = op.oracle(arrays, options)["y"]
        return {"y": y, "copy 2": y * is_copied, "copy 3": y * is_copied, "copy 4": 0 * y}

    return parts.overriding(stage=stage, oracle=oracle)
