"""The state that cores share: memory, the sanitizer, and how far each core has come."""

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
    """A kernel's runtime arguments."""

    capacity_mask: int
    idle_limit: int = _SPIN_LIMIT
    cb_limit: int = _SPIN_LIMIT
    group: Endpoint = (0, 0)
    group_address: int = 0
    """0 for a core that posts to no group."""
    member: int = 0

    def to_words(self) -> tuple[int, ...]:
        """The ten words that a kernel finds, with the queue region at its usual place."""
        mask, idle_limit, cb_limit, group, group_address, member = self
        first = _CONTROL, mask, _RING, idle_limit, _STATUS, cb_limit
        return *first, *group, group_address, member

    @staticmethod
    def from_words(words: Sequence[int]) -> "Launch":
        """The inverse of `to_words`. The model has the queue region at only one place."""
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
    """Everything that a running descriptor can reach."""

    cores: Mapping[Endpoint, "CoreState"]

    def __init__(self, precision: Precision | str, budget: Budget):
        self.precision, self.budget = arithmetic_for(precision).precision, budget
        self.banks, self.sanitizer = Banks(budget), Sanitizer()
        self.traces: list[Trace] = []
        """Every descriptor that was picked up, in order."""
        self.host_clock: Clock = {None: 0}
        self.semaphores: defaultdict[tuple[Endpoint, int], Semaphore] = defaultdict(Semaphore)
        self.signals: defaultdict[Endpoint, dict[int, tuple[int, Clock]]] = defaultdict(dict)
        """Each word that a core stored as a signal: its value, and what a reader learns from it."""
        self.watches_host = False
        """Whether the host's reads, and the entries that its head publishes, are checked."""
        self.judge: Judge | None = None

    def peek_words(self, endpoint: Endpoint, address: int, count: int) -> list[int]:
        """Some 32-bit words. This is no read of the host's, so it orders nothing."""
        words: list[int] = self.banks[endpoint].read(address, 4 * count).view("<u4").tolist()
        return words

    def peek_word(self, endpoint: Endpoint, address: int) -> int:
        """One 32-bit word."""
        return self.peek_words(endpoint, address, 1)[0]

    def queue_region(self, core: Endpoint) -> memoryview:
        """The words of a core's queue region."""
        check_range(core, QUEUE_BASE, QUEUE_BYTES)
        self.sanitizer.cores.add(core)
        return self.banks[core].pin(QUEUE_BASE, QUEUE_BYTES).data.cast("I")

    def store_word(self, endpoint: Endpoint, address: int, value: int, known: Clock) -> None:
        """Store a word that is meant to be raced on. The value wraps at 32 bits.

        A host that sees the word change learns what is `known`.
        """
        value %= 1 << 32
        if value != self.peek_word(endpoint, address):
            self.signals[endpoint][address] = value, known
        self.banks[endpoint].write(address, as_bytes(value.to_bytes(4, "little")))


class CoreState:
    """What one launch keeps from one descriptor to the next."""

    def __init__(self, chip: Chip, endpoint: Endpoint, program: Program, launch: Launch):
        self.chip, self.endpoint, self.program, self.launch = chip, endpoint, program, launch
        self.unit = arithmetic_for(
            chip.precision, fidelity=program.fidelity, dst_format=program.dst_format
        )
        self.capacity = launch.capacity_mask + 1
        self.positions: dict[str, int] = {}
        """The page at which each circular buffer stands."""
        self.completed = 0
        """The number of the next descriptor."""
        self.serial: int = chip.cores[endpoint].serial if endpoint in chip.cores else 0
        """How many descriptors this endpoint has completed. Unlike the counters, it never wraps."""
        self.group_done: int | None = None
        self.completions = Completions()

    def clock_at(self, count: int) -> Clock:
        """What someone learns by seeing that it has completed `count` descriptors."""
        later = (self.completed - count) % (1 << 32)
        return {**self.completions.before(later), self.endpoint: self.serial - later}

    def publish(self, clock: Clock) -> None:
        """Note what was known to whoever has just written the head."""
        raise NotImplementedError

    def serialize(self, clock: Clock) -> None:
        """Order a descriptor after all that this core has completed."""
        join(clock, self.clock_at(self.completed))


def check_range(endpoint: Endpoint, address: int, size_bytes: int) -> None:
    if on_noc(*endpoint) != endpoint or not 0 <= address <= address + size_bytes <= ADDRESS_SPACE:
        raise InputError(f"the device has no {size_bytes} bytes at {address:#x} of {endpoint}")
