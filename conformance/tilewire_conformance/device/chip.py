"""The state that all cores share (`Chip`), and the part of a core that kernels can reach."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tilewire.errors import InputError
from tilewire.families.queue import QUEUE_BASE, QUEUE_BYTES, RING_OFFSET, STATUS_OFFSET
from tilewire.report import Claim
from tilewire.staging import Endpoint, Memory, Program
from tilewire.staging.buffer import as_bytes
from tilewire_conformance.device.arithmetic import arithmetic_for
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.clocks import Clock, Completions, Semaphore, join
from tilewire_conformance.device.findings import NotModelledError
from tilewire_conformance.device.memory import ADDRESS_SPACE, Banks, on_noc
from tilewire_conformance.device.sanitizer import Sanitizer
from tilewire_conformance.device.trace import Trace
from tilewire_conformance.precision import Precision

_SPIN_LIMIT = 400_000_000
_CONTROL, _RING, _STATUS = QUEUE_BASE, QUEUE_BASE + RING_OFFSET, QUEUE_BASE + STATUS_OFFSET


class Launch(NamedTuple):
    """The runtime arguments with which a kernel is launched."""

    capacity_mask: int
    idle_limit: int = _SPIN_LIMIT
    cb_limit: int = _SPIN_LIMIT
    group: Endpoint = (0, 0)
    group_address: int = 0
    """0 for a core that posts to no group."""
    member: int = 0

    def to_words(self) -> tuple[int, ...]:
        """The ten argument words, with the queue region at its usual address."""
        mask, idle_limit, cb_limit, group, group_address, member = self
        first = _CONTROL, mask, _RING, idle_limit, _STATUS, cb_limit
        return *first, *group, group_address, member

    @staticmethod
    def from_words(words: Sequence[int]) -> "Launch":
        """Read the ten argument words. A queue region at another address is not modelled."""
        control, mask, ring, idle_limit, status, cb_limit, x, y, group_address, member = words
        if (control, ring, status or _STATUS) != (_CONTROL, _RING, _STATUS):
            raise NotModelledError(
                f"a control block at {control:#x}, a ring at {ring:#x} and status slots at "
                f"{status:#x} are not modelled; use {_CONTROL:#x}, {_RING:#x} and {_STATUS:#x}"
            )
        return Launch(mask, idle_limit, cb_limit, (x, y), group_address, member)


Judge = Callable[[Trace, Program, Memory], Claim]
"""Judges a descriptor whose kernel has just run, given the memory as it was before."""


class Chip:
    """The memory, sanitizer, semaphores and trace that every running descriptor can reach."""

    cores: Mapping[Endpoint, "CoreState"]

    def __init__(self, precision: Precision | str, budget: Budget):
        self.precision, self.budget = arithmetic_for(precision).precision, budget
        self.banks, self.sanitizer = Banks(budget), Sanitizer()
        self.traces: list[Trace] = []
        """Every descriptor that was picked up, in order."""
        self.host_clock: Clock = {None: 0}
        self.semaphores: defaultdict[tuple[Endpoint, int], Semaphore] = defaultdict(Semaphore)
        self.signals: defaultdict[Endpoint, dict[int, tuple[int, Clock]]] = defaultdict(dict)
        """For each signal word that a core stored: its value, and the work that it shows done."""
        self.watches_host = False
        """Whether the host's reads, and the entries that its head publishes, are checked."""
        self.judge: Judge | None = None

    def peek_words(self, endpoint: Endpoint, address: int, count: int) -> list[int]:
        """Read 32-bit words for the model's own use. The sanitizer does not see this read."""
        words: list[int] = self.banks[endpoint].read(address, 4 * count).view("<u4").tolist()
        return words

    def peek_word(self, endpoint: Endpoint, address: int) -> int:
        """Read one 32-bit word for the model's own use."""
        return self.peek_words(endpoint, address, 1)[0]

    def queue_region(self, core: Endpoint) -> memoryview:
        """Mark an endpoint as a core, and return its queue region as writable words."""
        check_range(core, QUEUE_BASE, QUEUE_BYTES)
        self.sanitizer.cores.add(core)
        return self.banks[core].pin(QUEUE_BASE, QUEUE_BYTES).data.cast("I")

    def store_word(self, endpoint: Endpoint, address: int, value: int, known: Clock) -> None:
        """Store a signal word, such as a semaphore, which others may read at any time.

        The value wraps at 32 bits. A host that reads the new value is ordered after the work in
        `known`.
        """
        value %= 1 << 32
        if value != self.peek_word(endpoint, address):
            self.signals[endpoint][address] = value, known
        self.banks[endpoint].write(address, as_bytes(value.to_bytes(4, "little")))


class CoreState:
    """The state that one launch of a kernel keeps from one descriptor to the next."""

    def __init__(self, chip: Chip, endpoint: Endpoint, program: Program, launch: Launch):
        self.chip, self.endpoint, self.program, self.launch = chip, endpoint, program, launch
        self.unit = arithmetic_for(
            chip.precision, fidelity=program.fidelity, dst_format=program.dst_format
        )
        self.capacity = launch.capacity_mask + 1
        self.positions: dict[str, int] = {}
        """The page at which each circular buffer stands."""
        self.completed = 0
        """How many descriptors have completed, modulo 2**32. It is the next one's number."""
        self.serial: int = chip.cores[endpoint].serial if endpoint in chip.cores else 0
        """How many descriptors this endpoint has completed. Unlike the counters, it never wraps."""
        self.group_done: int | None = None
        self.completions = Completions()

    def clock_at(self, count: int) -> Clock:
        """The work that is known to be over once this core has completed `count` descriptors."""
        later = (self.completed - count) % (1 << 32)
        return {**self.completions.before(later), self.endpoint: self.serial - later}

    def publish(self, clock: Clock) -> None:
        """Record a write of this core's head, with the vector clock of whoever wrote it."""
        raise NotImplementedError

    def serialize(self, clock: Clock) -> None:
        """Order a descriptor after all that this core has completed."""
        join(clock, self.clock_at(self.completed))


def check_range(endpoint: Endpoint, address: int, size_bytes: int) -> None:
    """Refuse coordinates that the NoC does not have, or a range outside 32-bit addresses."""
    if on_noc(*endpoint) != endpoint or not 0 <= address <= address + size_bytes <= ADDRESS_SPACE:
        raise InputError(f"the device has no {size_bytes} bytes at {address:#x} of {endpoint}")
