"""`Queue`, a host for one core's ring. Like a real host, it only reads and writes that L1."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewire.errors import InputError
from tilewire.families import descriptor as descriptors
from tilewire.families import queue
from tilewire.families.descriptor import Descriptor
from tilewire.families.queue import POISON, QUEUE_BASE, ControlWord, StatusWord, has_reached
from tilewire.layout import Family
from tilewire.layout.fields import checked
from tilewire.staging import Endpoint, Program
from tilewire.staging.image import checked_capacity
from tilewire_conformance.device import waits
from tilewire_conformance.device.chip import Launch
from tilewire_conformance.device.core import Progress
from tilewire_conformance.device.findings import DeviceError, Finding, Kind
from tilewire_conformance.device.machine import Machine
from tilewire_conformance.device.waits import control_address, status_address

_WORD = 1 << 32
_CONTROL_WORDS = 16


class Control(NamedTuple):
    """The first ten words of the control block."""

    magic: int
    capacity: int
    head: int
    tail: int
    stop_request: int
    completed_count: int
    completed_token: int
    state: int
    last_opcode: int
    error: int


class Queue:
    """Initialises a core's control block, and then sends it work.

    Args:
        device: The device.
        core: The core's coordinates.
        capacity: The ring's length, a power of two.
        nonce: What tokens are derived from.
    """

    def __init__(
        self,
        device: Machine,
        core: Endpoint,
        *,
        capacity: int = 16,
        nonce: int = queue.DEFAULT_NONCE,
    ):
        checked_capacity(capacity)
        if checked("nonce", nonce, _WORD - 1) in (0, POISON):
            raise InputError(f"a nonce may not be 0 or the poison {POISON:#x}")
        self.device, self.core, self.capacity, self.nonce = device, core, capacity, nonce
        self.head = 0
        """How many descriptors it has published."""
        self._seen = 0
        self._next_slot = 0
        self._slot_users: dict[int, int] = {}
        device.queue_region(core)
        words = [0] * _CONTROL_WORDS
        words[ControlWord.MAGIC], words[ControlWord.CAPACITY] = queue.MAGIC, capacity
        words[ControlWord.COMPLETED_TOKEN] = words[ControlWord.STATE] = POISON
        self._write(QUEUE_BASE, *words)
        if capacity > queue.MAX_CAPACITY:
            cause = f"a ring of more than {queue.MAX_CAPACITY} runs into the precondition sidecar"
            place = core, QUEUE_BASE + queue.SIDECAR_OFFSET
            device.sanitizer.report(Finding(Kind.RING_OVERWRITTEN, cause, core, None, "", *place))

    def launch(self, program: Program, **arguments: Any) -> "Queue":
        """Start a program on the core. `arguments` are those of `Launch`, but for the mask."""
        launch = Launch(self.capacity - 1, **arguments)
        if not launch.idle_limit or not launch.cb_limit:
            raise InputError("a spin limit may not be 0")
        if launch.group_address and launch.member >= waits.MOST_GROUP_MEMBERS:
            raise InputError(f"member {launch.member} is beyond {waits.MOST_GROUP_MEMBERS - 1}")
        self.device.launch(self.core, program, launch)
        return self

    def submit(self, family: Family[Any], block: Any, **arguments: int) -> int:
        """Encode a block and `send` it. `arguments` are a1 to a5. No rule is checked here."""
        descriptor = descriptors.FAMILY.make({"opcode": family.opcode, **arguments})
        return self.send(descriptor, block=family.encode(block, strict=False))

    def send(self, descriptor: Descriptor, *, block: bytes = b"") -> int:
        """Publish one descriptor safely, and return its number.

        It first waits for room in the ring and for parameter slots that nothing pending uses.
        """
        self._wait_for(self.head + 1 - self.capacity)
        if block:
            descriptor = descriptor._replace(a0=self._stage(block))
        self.enqueue([descriptor])
        return (self.head - 1) % _WORD

    def write_parameters(self, slot: int, block: bytes, *, cached: bool = False) -> int:
        """Write a block to a parameter slot, even one in use, and return the slot's address."""
        address = queue.cache_address(slot) if cached else queue.slot_address(slot)
        self.device.write(self.core, address, block)
        return address

    def enqueue(self, batch: Sequence[Descriptor]) -> None:
        """Publish descriptors as Foundry's host does: with new tokens, even on a full ring."""
        if not 1 <= len(batch) <= min(self.capacity, 1024):
            raise InputError(
                f"cannot enqueue {len(batch)} descriptors on a ring of {self.capacity}"
            )
        for descriptor in batch:
            index = self.head % _WORD
            stamped = descriptor._replace(token=queue.token(self.nonce, index))
            address = queue.ring_address(index, self.capacity)
            self.device.write(self.core, address, descriptors.encode(stamped, strict=False))
            self.head += 1
        self._write(control_address(ControlWord.HEAD), self.head % _WORD)

    def require(self, producer: "Queue", count: int | None = None) -> None:
        """Make the next descriptor wait until `producer` has completed `count`, by default all."""
        self._wait_for(self.head + 1 - self.capacity)
        (x, y), wanted = producer.core, producer.head if count is None else count
        entry = (self.head % _WORD, queue.producer_word(x, y), wanted % _WORD, producer.nonce)
        self._write(waits.precondition_address(self.head, self.capacity), *entry)

    def write_pull_table(self, members: Sequence[Endpoint]) -> None:
        """List the cores for which a descriptor's a3 and a4 can wait. The first is this core."""
        if not 1 <= len(members) <= waits.MOST_PULLED:
            raise InputError(f"a pull table has 1..{waits.MOST_PULLED} members, not {len(members)}")
        packed = (queue.pack_xy(x, y) for x, y in members)
        self._write(QUEUE_BASE + queue.PULL_TABLE_OFFSET, queue.PULL_MAGIC, len(members), *packed)

    def write_group(self, member_count: int) -> int:
        """Make this core the one that a group posts to, and return the group address."""
        if not 1 <= member_count <= waits.MOST_GROUP_MEMBERS:
            raise InputError(f"a group has 1..{waits.MOST_GROUP_MEMBERS} members: {member_count}")
        blank = [0] * (waits.GROUP_HEADER_WORDS - 2 + 2 * member_count)
        self._write(QUEUE_BASE + queue.GROUP_OFFSET, queue.GROUP_MAGIC, member_count, *blank)
        return QUEUE_BASE + queue.GROUP_OFFSET

    def read_group(self) -> list[tuple[int, int]]:
        """The (sequence, token) that each member last posted."""
        address = QUEUE_BASE + queue.GROUP_OFFSET
        magic, count = self.device.read_words(self.core, address, 2)
        if magic != queue.GROUP_MAGIC or count > waits.MOST_GROUP_MEMBERS:
            raise InputError(f"core {self.core} has no group block")
        words = self.device.read_words(self.core, address + 4 * waits.GROUP_HEADER_WORDS, 2 * count)
        return list(zip(words[::2], words[1::2], strict=True))

    def request_stop(self) -> None:
        """Ask the kernel to exit, ahead of any published work."""
        self._write(control_address(ControlWord.STOP_REQUEST), 1)

    def step(self) -> Progress:
        """Let the core run for one descriptor."""
        return self.device.step(self.core)

    def control(self) -> Control:
        """Read the control block."""
        return Control(*self.device.read_words(self.core, QUEUE_BASE, len(Control._fields)))

    def status(self, processor: int, word: StatusWord) -> int:
        """Read a word of a processor's status slot: 0 reader, 1 writer, 2 to 4 compute."""
        checked("processor", processor, len(queue.PROCESSORS) - 1)
        return self.device.read_word(self.core, status_address(processor, word))

    def wait(self, count: int | None = None) -> None:
        """Run the device until `count` descriptors, by default all, have completed.

        Raises:
            DeviceError: They never will, or the control block fails the completion check.
        """
        self._wait_for(self.head if count is None else count)
        if count is None and (error := self._peek_control().error):
            raise DeviceError(self.device.explain(self.core, f"the kernel left error {error}"))

    def _wait_for(self, count: int) -> None:
        if count <= self._seen:
            return
        self.device.drive(self.core, count % _WORD)
        if cause := self._failure(count % _WORD):
            raise DeviceError(self.device.explain(self.core, cause))
        self._seen = count

    def _peek_control(self) -> Control:
        """Read the control block without ordering the host after the work that it shows."""
        return Control(*self.device.peek_words(self.core, QUEUE_BASE, len(Control._fields)))

    def _failure(self, count: int) -> str:
        """Why the control block does not show `count` descriptors as complete; empty if it does."""
        control = self._peek_control()
        done = control.completed_count
        if control.state == POISON:
            return "the kernel never started"
        if not has_reached(done, count):
            return f"only {done} of {count} descriptors completed, with error {control.error}"
        if control.completed_token != queue.token(self.nonce, (done - 1) % _WORD):
            return f"token {control.completed_token:#x} is not that of descriptor {done - 1}"
        return ""

    def _stage(self, block: bytes) -> int:
        """Write a block to the next parameter slots once they are free, and return its address."""
        needed = -(-len(block) // queue.BLOCK_BYTES)
        if needed > queue.ROTATING_SLOTS:
            raise InputError(f"a block of {len(block)} bytes exceeds the parameter slots")
        first = self._next_slot if self._next_slot + needed <= queue.ROTATING_SLOTS else 0
        self._next_slot = first + needed
        for slot in range(first, first + needed):
            self._wait_for(self._slot_users.get(slot, 0))
            self._slot_users[slot] = self.head + 1
        return self.write_parameters(first, block)

    def _write(self, address: int, *words: int) -> None:
        self.device.write(self.core, address, struct.pack(f"<{len(words)}I", *words))
