"""Runs a model's judge on an executed descriptor, and makes sure that it left no output out."""

from collections import defaultdict

import numpy as np

from tilewire.errors import CannotCheckError
from tilewire.formats.words import Bytes
from tilewire.report import Claim
from tilewire.staging import Endpoint, Memory, Program
from tilewire_conformance.device import Access, Device, Finding, Trace
from tilewire_conformance.device.runs import RunSet
from tilewire_conformance.models.execution import Execution
from tilewire_conformance.models.model import Model


class _WatchedMemory:
    """A view of memory after a descriptor that records which bytes the judge has read."""

    def __init__(self, memory: Memory):
        self._memory = memory
        self._read: defaultdict[Endpoint, RunSet] = defaultdict(RunSet)

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        if size_bytes:
            self._read[endpoint].add([(address, address + size_bytes)])
        return self._memory.read(endpoint, address, size_bytes)

    def has_read(self, access: Access) -> bool:
        return self._read[access.endpoint].first_missing(access.runs) is None


@np.errstate(all="ignore")
def judge_descriptor(
    device: Device, model: Model, trace: Trace, program: Program, before: Memory
) -> Claim:
    """Judge one descriptor and return its verdict. Its findings join those of the device."""
    after, declined = _WatchedMemory(device.banks), ""
    execution = Execution(device, model, trace, program, before, after)
    try:
        if model.judge is None:
            execution.decline(f"the model of {model.name} has no judge")
        model.judge(execution)
        # A kernel may have gained a mode, and with it an output, that its judge does not know.
        for access in trace.accesses:
            if access.is_write and not execution.writes_no_result and not after.has_read(access):
                execution.decline(f"it writes bytes of {access.operand} that its judge leaves out")
    except CannotCheckError as error:
        declined = str(error)
    verdict = execution.verdict(declined)
    for finding in verdict.findings:
        if isinstance(finding, Finding):
            device.sanitizer.report(finding)
    return verdict
