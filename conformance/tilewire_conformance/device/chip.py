"""The state that cores share: memory, the sanitizer, and how far each core has come."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tilewire.errors import InputError
from tilewire.families.queue import QUEUE_BASE, QUEUE_BYTES
from tilewire.staging import Endpoint, Program
from tilewire.staging.buffer import as_bytes
from tilewire_conformance.device.arithmetic import arithmetic_for
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.clocks import Clock, Completions, Semaphore, join
from tilewire_conformance.device.memory import ADDRESS_SPACE, Banks, on_noc
from tilewire_conformance.device.sanitizer import Sanitizer
from tilewire_conformance.device.trace import Trace
from tilewire_conformance.precision import Precision

_SPIN_LIMIT = 400_000_000


class Launch(NamedTuple):
    """A kernel's runtime arguments."""

    capacity_mask: int
    idle_limit: int = _SPIN_LIMIT
    cb_limit: int = _SPIN_LIMIT
    group: Endpoint = (0, 0)
    group_address: int = 0
    """0 for a core that posts to no group."""
    member: int = 0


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

    def read_words(self, endpoint: Endpoint, address: int, count: int) -> list[int]:
        """Some 32-bit words."""
        words: list[int] = self.banks[endpoint].read(address, 4 * count).view("<u4").tolist()
        return words

    def read_word(self, endpoint: Endpoint, address: int) -> int:
        """One 32-bit word."""
        return self.read_words(endpoint, address, 1)[0]

    def queue_region(self, core: Endpoint) -> memoryview:
        """The words of a core's queue region."""
        check_range(core, QUEUE_BASE, QUEUE_BYTES)
        self.sanitizer.cores.add(core)
        return self.banks[core].pin(QUEUE_BASE, QUEUE_BYTES).data.cast("I")

    def store_word(self, endpoint: Endpoint, address: int, value: int) -> None:
        """Store a word that is meant to be raced on. The value wraps at 32 bits."""
        self.banks[endpoint].write(address, as_bytes((value % (1 << 32)).to_bytes(4, "little")))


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

    def serialize(self, clock: Clock) -> None:
        """Order a descriptor after all that this core has completed."""
        join(clock, self.clock_at(self.completed))


def check_range(endpoint: Endpoint, address: int, size_bytes: int) -> None:
    if on_noc(*endpoint) != endpoint or not 0 <= address <= address + size_bytes <= ADDRESS_SPACE:
        raise InputError(f"the device has no {size_bytes} bytes at {address:#x} of {endpoint}")
