"""What the matmul reader does before it refuses a block that breaks a device rule.

The reader checks its circular buffers between the rules, so it may refuse for that cause first. In
the expert build it also leaves a reason in its mailbox, and may overwrite C.
"""

import numpy as np

from tilewire.families import matmul
from tilewire_conformance.device.job import Job
from tilewire_conformance.ops.matmul import experts, reader
from tilewire_conformance.ops.matmul.reader import Reason

_FLAGS_WORD = 13
_BLOCKING_RULES = ("moe-fetch-fits-stage", "moe-list-is-unblocked")


def before_refusal(job: Job, rule: str) -> None:
    """Do all that the reader does before it refuses for `rule`. It may find another cause first."""
    block = job.block
    if rule == "has-tiles":
        reader.leave_reason(job, Reason.NO_TILES, block.tile_rows, block.tile_cols)
    elif rule in ("pass-fits-largest-dst", "pass-fits-dst"):
        reader.leave_reason(job, Reason.PASS_TOO_LARGE, block.pass_rows, block.pass_columns)
    elif rule != "mixed-build-has-no-top-flag":
        reader.check_grids(job, refuses=rule != "chunks-fit-buffers")
    if rule in ("moe-build-is-pipelined", "moe-a1-is-a-list"):
        words = np.frombuffer(matmul.encode(block, strict=False), "<u4")
        reader.leave_reason(job, Reason.NOT_PIPELINED, int(words[_FLAGS_WORD]), job.descriptor.a1)
    elif rule == "moe-entries-exist":
        reader.push_chunks(job, 1, pipelined=False)
        experts.fetch_list(job)
        reader.drain(job, Reason.BAD_SLOT)
    elif rule in _BLOCKING_RULES:
        reader.push_chunks(job, 1, pipelined=False)
        experts.read_slot(job)
        reader.drain(job, Reason.BAD_BLOCKING)
