"""Runs the cores for a host that polls, in an order that a seed fixes.

A poll is a read that finds the same bytes as the last read of that range. Under seed 0 a core
runs only when a poll demands it, and for one descriptor, so the host learns as little as it could
on a card. Under any other seed, cores also run at random between the host's reads and writes.

As on a card, a read of the control block can show the tail one ahead of the count. A kernel that is
polled advances its heartbeats, and shows as idle if it has no work. A wait that has a spin bound of
its own runs out after 64 polls that no core can answer.
"""

import zlib
from random import Random
from typing import NamedTuple

from tilewire.families import queue
from tilewire.families.queue import QUEUE_BASE, ControlWord
from tilewire.staging.image import Read
from tilewire_conformance.device.findings import FATAL, DeviceError, Finding, Kind
from tilewire_conformance.device.machine import Machine
from tilewire_conformance.device.waits import control_address

# A host that looks at a word only now and then, say for room in the ring, is not waiting for it.
_POLLS_TO_RUN_ANY_CORE = 8
_POLLS_TO_EXHAUST_A_SPIN_BOUND = 64
# No program that steps the device by hand reads a control block this often between two steps.
_POLLS_TO_START_UNSEEDED = 256
_MOST_RANGES = 4096
_CHANCES_OF_A_STEP = (0.05, 0.2, 0.5, 0.8)


class _LastRead(NamedTuple):
    """What the last read of one range found, and how many reads in a row found the same."""

    checksum: int
    polls: int
    host_writes: int


class Scheduler:
    """Decides which cores run before each read of the host's and after each write.

    With no seed it runs none, until the host plainly spins on a queue. It then acts as seed 0.
    """

    def __init__(self, machine: Machine, seed: int | None):
        self.idle_polls = 0
        """How many polls in a row have found no core able to go on."""
        self.last_poll: Read | None = None
        self._machine, self._is_running = machine, seed is not None
        self._random = Random(seed) if seed else None
        self._chance = _CHANCES_OF_A_STEP[(seed or 0) % len(_CHANCES_OF_A_STEP)]
        self._seen: dict[Read, _LastRead] = {}
        self._host_writes = 0
        machine.watches_host = self._is_running

    def note_step(self) -> None:
        """Note that a core was stepped. A host that steps cores by hand is not spinning."""
        if not self._is_running:
            self._seen.clear()

    def after_write(self) -> None:
        """Record a write of the host's. Under a seed other than 0, cores may then run."""
        self._host_writes += 1
        self.idle_polls = 0
        self.note_step()
        self._run_at_random()

    def before_read(self, read: Read) -> None:
        """Run the cores that a poll waits for. Raise a `DeviceError` if it can never succeed."""
        machine = self._machine
        is_of_a_queue = read.endpoint in machine.sanitizer.cores and read.address >= QUEUE_BASE
        if not (self._is_running or is_of_a_queue):
            return
        self._run_at_random()
        checksum, last = self._checksum(read), self._seen.get(read)
        polls = last.polls + 1 if last and last.checksum == checksum else 0
        if polls >= _POLLS_TO_START_UNSEEDED and not self._is_running:
            self._is_running = machine.watches_host = True
        if not polls:
            self.idle_polls = 0
        elif last and self._is_running:
            self._serve_poll(read, polls, is_spinning=last.host_writes == self._host_writes)
            if (now := self._checksum(read)) != checksum:
                checksum, polls = now, 0
            if core := machine.cores.get(read.endpoint):
                core.show_life()
                checksum = self._checksum(read)
        if len(self._seen) >= _MOST_RANGES:
            self._seen.clear()
        self._seen[read] = _LastRead(checksum, polls, self._host_writes)

    def forget(self, read: Read) -> None:
        """Treat the next read of this range as its first, so that it does not count as a poll."""
        self._seen.pop(read, None)

    def _serve_poll(self, read: Read, polls: int, *, is_spinning: bool) -> None:
        """Step one core for a poll, trying the polled core first. Count it if none can run."""
        machine, self.last_poll = self._machine, read
        busy = [core for core in machine.cores.values() if core.is_busy]
        own = [core for core in busy if core.endpoint == read.endpoint]
        if busy and polls < _POLLS_TO_RUN_ANY_CORE and not (own and is_spinning):
            return
        others = [core for core in busy if core.endpoint != read.endpoint]
        if self._random:
            self._random.shuffle(others)
        if any(map(machine.advance, own + others)):
            self.idle_polls = 0
            return
        self.idle_polls += 1
        bounded = [core for core in busy if core.wait and core.wait.bounded]
        if bounded and self.idle_polls >= _POLLS_TO_EXHAUST_A_SPIN_BOUND:
            machine.time_out(bounded[0].endpoint)
            self.idle_polls = 0
        elif self.idle_polls >= machine.budget.idle_polls:
            raise DeviceError(report_endless_poll(machine, read))

    def _run_at_random(self) -> None:
        while self._random and self._random.random() < self._chance:
            busy = [core for core in self._machine.cores.values() if core.is_busy]
            if not busy or not self._machine.advance(self._random.choice(busy)):
                return

    def _checksum(self, read: Read) -> int:
        bank = self._machine.banks[read.endpoint]
        return zlib.crc32(bank.read(read.address, read.size_bytes).data)


def report_endless_poll(machine: Machine, read: Read) -> list[Finding]:
    """Report a poll that nothing will ever answer, and give every finding that explains it."""
    core = machine.cores.get(read.endpoint)
    message = f"the host polls bytes that can never change: {_why_nothing_changes(machine, read)}"
    where, index = (core.endpoint, core.completed) if core else (None, None)
    finding = Finding(Kind.DEADLOCK, message, where, index, "poll", read.endpoint, read.address)
    machine.journal(read._replace(never_changes=True))
    machine.sanitizer.report(finding)
    machine.report_stuck()
    return [finding for finding in machine.findings if finding.kind in FATAL]


def _why_nothing_changes(machine: Machine, read: Read) -> str:
    core = machine.cores.get(read.endpoint)
    if core is None:
        if QUEUE_BASE <= read.address < queue.L1_BYTES:
            return f"no kernel was launched on {read.endpoint}"
        return "no core can go on"
    if core.wait:
        return f"the core {core.wait.cause}"
    if core.exited:
        error = machine.peek_word(core.endpoint, control_address(ControlWord.ERROR))
        return f"the kernel has exited, with {error} in its error word"
    cause = f"the head is {core.completed}, and the core has completed all that it publishes"
    if core.is_written(core.completed):
        return f"{cause}; the next ring entry is written, so the head was not moved past it"
    return cause
