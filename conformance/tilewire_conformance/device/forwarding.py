"""Support for a kernel that acts as the host: it writes other cores' queues and waits for them."""

from collections.abc import Sequence

import numpy as np

from tilewire.families.queue import L1_BYTES, QUEUE_BASE, ControlWord
from tilewire.staging import Endpoint
from tilewire_conformance.device.clocks import join
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.ordering import AccessEvent
from tilewire_conformance.device.trace import Access
from tilewire_conformance.device.waits import control_address

_HEAD = control_address(ControlWord.HEAD)


class Forwarder:
    """The writes that one descriptor makes on the host's behalf.

    Other cores act on them before that descriptor completes, so they have a clock of their own. A
    write is ordered before nothing until `wait_for_writes`, as it may still be in flight.
    """

    def __init__(self, job: Job):
        self._job, self._chip, self._actor = job, job.state.chip, f"writes of {job.core}"

    def write(self, name: str, endpoint: Endpoint, address: int, words: Sequence[int]) -> None:
        """Write words to any L1 or bank. Writing a core's head publishes its descriptors."""
        job, data = self._job, np.array(words, "<u4").view(np.uint8)
        if not data.size:
            return
        access = Access(name, True, endpoint, [(address, address + data.size)])
        job.spend(size_bytes=data.size)
        job.trace.accesses.append(access)
        issues = [i for i in job.sanitizer.check_contents(access) if i[0] != Kind.QUEUE_OVERWRITTEN]
        if not (endpoint in job.sanitizer.cores and QUEUE_BASE <= address <= L1_BYTES - data.size):
            issues += job.sanitizer.check_place(access, address, None)
        event = AccessEvent(self._actor, job.notes.get(self._actor, 0), access, job.trace)
        issues += (issue for issue, _ in job.sanitizer.races(event, job.monitor.clock, False))
        job.monitor.report_issues(access, issues)
        self._chip.banks[endpoint].write(address, data)
        if endpoint in self._chip.cores and address <= _HEAD < address + data.size:
            self._chip.cores[endpoint].publish(job.monitor.clock)

    def wait_for_writes(self) -> None:
        """Wait until every write so far has landed."""
        landed = self._job.notes[self._actor] = self._job.notes.get(self._actor, 0) + 1
        self._job.monitor.clock[self._actor] = landed

    def completion(self, core: Endpoint) -> list[int]:
        """Read another core's completed count, its token and its state."""
        return self._chip.peek_words(core, control_address(ControlWord.COMPLETED_COUNT), 3)

    def learn_of(self, core: Endpoint, count: int) -> None:
        """Order this descriptor's later accesses after another core's first `count` descriptors."""
        if core in self._chip.cores:
            join(self._job.monitor.clock, self._chip.cores[core].clock_at(count))
