"""Read a dump of a core's queue region as a control block, status slots and descriptors."""

import struct
from collections.abc import Iterable
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from tilewire.dumps import Chunk
from tilewire.errors import InputError
from tilewire.explain.block import Explanation, Judge
from tilewire.explain.programs import program_rule
from tilewire.explain.remarks import explain_with_remarks
from tilewire.families import Catalog, descriptor, queue
from tilewire.families.opcodes import NORM_ROLE_MAGIC, REGISTRY, Opcode, meanings
from tilewire.families.puller.blocks import Pull
from tilewire.families.queue import L1_BYTES, QUEUE_BASE, ControlWord, ErrorCode, StatusWord
from tilewire.foundry.programs import meanings_on, only_program
from tilewire.foundry.pull_program import describe_program
from tilewire.layout import Family, Level
from tilewire.protocol import Meaning

COUNTER_RANGE = 1 << 32
CONTROL_WORDS = 16
_LONGEST_RING = 1024
_REFUSALS = {
    ErrorCode.BAD_OPCODE,
    *(code for code in ErrorCode if code >= ErrorCode.BAD_PARAMETERS),
}
"""The errors with which a kernel refuses the descriptor at the tail."""


class L1:
    """The parts of one core's local memory (L1) that a dump holds."""

    def __init__(self, name: str, chunks: Iterable[Chunk], base: int | None = None):
        self._bytes, self._present = bytearray(L1_BYTES), bytearray(L1_BYTES)
        held, size_bytes = [], 0
        for chunk in chunks:
            held.append(chunk)
            if (size_bytes := size_bytes + len(chunk.data)) > L1_BYTES:
                raise InputError(f"{name}: holds more than the {L1_BYTES:#x} bytes of L1")
        first = held[0].address or 0
        if base is None:
            if queue.QUEUE_BYTES <= first < L1_BYTES:  # too large for an offset in the region
                base = first
            else:
                base = 0 if size_bytes == L1_BYTES else QUEUE_BASE
        address = base
        for chunk in held:
            address = address if chunk.address is None else chunk.address - first + base
            end = address + len(chunk.data)
            if address < 0 or end > L1_BYTES:
                raise InputError(
                    f"{name}: read as starting at {base:#x}, it runs outside L1; "
                    "pass --base with the L1 address of its first byte"
                )
            self._bytes[address:end] = chunk.data
            self._present[address:end] = b"\1" * len(chunk.data)
            address = end
        if self.words(QUEUE_BASE, ControlWord.ERROR + 1) is None:
            raise InputError(f"{name}: lacks the control block, the 64 bytes at {QUEUE_BASE:#x}")

    def read(self, address: int, size_bytes: int) -> bytes | None:
        """Bytes, or None unless the dump holds them all."""
        span = slice(address, address + size_bytes)
        return bytes(self._bytes[span]) if sum(self._present[span]) == size_bytes else None

    def words(self, address: int, count: int) -> tuple[int, ...] | None:
        """Words, or None unless the dump holds them all."""
        raw = self.read(address, 4 * count)
        return None if raw is None else struct.unpack(f"<{count}I", raw)


class EntryStatus(StrEnum):
    """How far a descriptor has come."""

    DONE = "done"
    UNFINISHED = "unfinished"
    """The reader is through with it, and the writer has not completed it."""
    REFUSED = "refused"
    PENDING = "pending"


class RingEntry(NamedTuple):
    """A descriptor that is still in the ring."""

    number: int
    address: int
    progress: EntryStatus
    descriptor: Explanation | None = None
    """None if the dump lacks it."""
    name: str = "not in the dump"
    block: Explanation | None = None
    remark: str = ""

    @property
    def problems(self) -> list[Any]:
        """The broken rules of the descriptor and of its block."""
        return [p for part in (self.descriptor, self.block) if part for p in part.problems]

    def to_json(self) -> dict[str, Any]:
        """The entry, with its descriptor and block as `decode` prints them."""
        parts = {"descriptor": self.descriptor, "block": self.block}
        return self._asdict() | {key: part and part.to_json() for key, part in parts.items()}


def name_in(names: type[IntEnum], value: int) -> str:
    """A member's name, or the value in hex if there is none."""
    return next((member.name for member in names if member == value), f"{value:#x}")


def ahead(counter: int, of: int) -> int:
    """How far one running total is ahead of another. They wrap, so this may be negative."""
    return (counter - of + COUNTER_RANGE // 2) % COUNTER_RANGE - COUNTER_RANGE // 2


class Ring:
    """The queue of one core at one moment."""

    def __init__(self, l1: L1, catalog: Catalog, *, program: str | None, build: str | None):
        self.l1, self._catalog, self._build = l1, catalog, build
        self.control = {
            word.name.lower(): found[0]
            for word in ControlWord
            if (found := l1.words(QUEUE_BASE + 4 * word, 1))
        }
        self.head, self.tail = self.control["head"], self.control["tail"]
        self.completed, self.capacity = self.control["completed_count"], self.control["capacity"]
        self.processors = {
            name: {word.name.lower(): found[word] for word in StatusWord}
            for slot, name in enumerate(queue.PROCESSORS)
            if (found := l1.words(QUEUE_BASE + queue.status_offset(slot), 8))
        }
        is_ring = self.control["magic"] == queue.MAGIC and self.has_legal_capacity
        numbers = self._numbers() if is_ring and self.capacity <= _LONGEST_RING else []
        self._descriptors = {number: self.descriptor_at(number) for number in numbers}
        self.program = program or only_program(
            d.opcode for n, d in self._descriptors.items() if d and ahead(self.completed, n) > 0
        )
        rules = [program_rule(REGISTRY, program, descriptor.Descriptor)] if program else []
        self._judge = Judge(descriptor.FAMILY, extra_rules=rules)
        self._build_errors: list[InputError | None] = []
        self.entries = {number: self._entry(number) for number in numbers}
        if self._build_errors and all(self._build_errors):
            raise InputError(str(self._build_errors[0]))

    @property
    def has_legal_capacity(self) -> bool:
        """Whether a kernel would launch with it."""
        return self.capacity >= 2 and self.capacity.bit_count() == 1

    @property
    def outstanding(self) -> int:
        """How many descriptors are published and not complete."""
        return ahead(self.head, self.completed)

    def descriptor_at(self, number: int) -> descriptor.Descriptor | None:
        """What lies in the ring slot of that number."""
        raw = self.l1.read(queue.ring_address(number, self.capacity), queue.DESCRIPTOR_BYTES)
        return None if raw is None else descriptor.decode(raw)

    def _numbers(self) -> list[int]:
        """The numbers of the descriptors that are still in the ring, oldest first."""
        has_wrapped = self.outstanding > self.head
        count = self.capacity if has_wrapped else min(self.head, self.capacity)
        return [(self.head - back) % COUNTER_RANGE for back in range(count, 0, -1)]

    def _progress(self, number: int) -> EntryStatus:
        if ahead(self.completed, number) > 0:
            return EntryStatus.DONE
        if ahead(self.tail, number) > 0:
            return EntryStatus.UNFINISHED
        is_refused = number == self.tail and self.control["error"] in _REFUSALS
        return EntryStatus.REFUSED if is_refused else EntryStatus.PENDING

    def _entry(self, number: int) -> RingEntry:
        entry = RingEntry(number, queue.ring_address(number, self.capacity), self._progress(number))
        if (sent := self._descriptors[number]) is None:
            return entry
        found = self._meanings(sent)
        entry = entry._replace(
            descriptor=self._judge.explain(descriptor.encode(sent, strict=False)),
            name=" or ".join(m.name for m in found) or f"unknown opcode {sent.opcode:#x}",
        )
        if not sent.has_block or not found:
            return entry
        if len(found) > 1:
            return entry._replace(remark="pass --program to say which")
        if not self._catalog.knows(found[0].name):
            return entry._replace(remark=f"no schema describes its block at {sent.a0:#x}")
        return self._with_block(entry, sent, self._catalog[found[0].name])

    def _meanings(self, sent: descriptor.Descriptor) -> list[Meaning]:
        """What a descriptor's opcode means. If it has several meanings, its block may decide."""
        found = meanings_on(sent.opcode, self._catalog, self.program)
        first_word = self.l1.words(sent.a0, 1)
        if len(found) > 1 and sent.opcode == Opcode.REDUCE and first_word:
            program = "norm-role" if first_word[0] == NORM_ROLE_MAGIC else "reduce"
            return meanings(sent.opcode, program=program)
        fitting = [meaning for meaning in found if self._could_run(meaning, sent)]
        return fitting if len(fitting) == 1 else found

    def _could_run(self, meaning: Meaning, sent: descriptor.Descriptor) -> bool:
        """False if the kernel of this meaning would refuse the descriptor's block."""
        family = self._catalog[meaning.name] if self._catalog.knows(meaning.name) else None
        if family is None or (raw := self._block_bytes(family, sent.a0)) is None:
            return True
        problems = family.problems(family.decode_any(raw))
        return all(problem.level is not Level.DEVICE for problem in problems)

    def _block_bytes(self, family: Family[Any], address: int) -> bytes | None:
        """The block at an address, or None if the dump lacks it. Its fields may give its size."""
        start = self.l1.read(address, family.size_bytes)
        return start and self.l1.read(address, family.framing.size_bytes(start))

    def _with_block(
        self, entry: RingEntry, sent: descriptor.Descriptor, family: Family[Any]
    ) -> RingEntry:
        """The entry with its parameter block explained, or with a remark on why it cannot be."""
        raw = self._block_bytes(family, sent.a0)
        if raw is None:
            return entry._replace(remark=f"its block at {sent.a0:#x} is not in the dump")
        for number, later in self._descriptors.items():
            is_reused = later and later.has_block and later.a0 == sent.a0
            if is_reused and entry.progress is EntryStatus.DONE and ahead(number, entry.number) > 0:
                return entry._replace(remark=f"descriptor {number} has since used its block's slot")
        given = sent if family.descriptor_type is descriptor.Descriptor else None
        judge = Judge(family, self._build_for(family), given)
        block = explain_with_remarks(judge, raw, self._catalog)
        if isinstance(block.block, Pull):
            block = block._replace(
                notes=[*block.notes, *describe_program(block.block, self.l1.words)]
            )
        return entry._replace(block=block)

    def _build_for(self, family: Family[Any]) -> object:
        """Parse `--build` for this family.

        None if it does not parse, as it may be meant for another.
        """
        if self._build is None:
            return None
        try:
            build = family.resolve_build(self._build)
        except InputError as error:
            self._build_errors.append(error)
            return None
        self._build_errors.append(None)
        return build
