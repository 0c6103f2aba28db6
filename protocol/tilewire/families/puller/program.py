"""The program that a PULL runs: a header, three tables, and entries of ten kinds.

A counter is a pair of words, (base, step), and has the value base + step * k in the PULL of step k.
A patch is a pair (word index, step), which advances that word of a copy of the entry's payload.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from tilewire.families.puller.blocks import RowCopy

MAGIC = 0x524C5044
HEADER_BYTES = 64
PROGRAM_ADDRESS = 0x26000
"""Where upstream's host puts programs."""
SCRATCH_ADDRESS = 0x160000
SCRATCH_BYTES = 0xC000
MOST_PENDING_HEADS = 32
GROUP_FLAG = 1 << 31
"""Set in a target word whose low half is the index of a group, and not of a queue."""
QUEUE_WORDS, GROUP_WORDS = 4, 8

ReadWords = Callable[[int, int], Sequence[int]]
"""Gives some words of a program, from a byte offset and a count."""


class HeaderWord(IntEnum):
    """The words that a program starts with. A table's place is an offset from this header."""

    MAGIC = 0
    VERSION = 1
    QUEUE_COUNT = 2
    QUEUE_TABLE = 3
    SEGMENT_COUNT = 4
    SEGMENT_TABLE = 5
    LOG_ADDRESS = 6
    LOG_BYTES = 7
    ERROR = 8
    LAST_ENTRY = 9
    LOGGED_BYTES = 10
    AWAITED_COUNT = 11
    GROUP_COUNT = 14
    GROUP_TABLE = 15


class PullError(IntEnum):
    """Why a PULL failed. The queue itself only shows BAD_PARAMETERS."""

    NONE = 0
    MAGIC = 1
    ENTRY = 2
    AWAIT_TIMEOUT = 3
    AWAIT_TOKEN = 4
    AWAIT_POISON = 5
    LOG_FULL = 6
    INLINE = 7
    SEGMENT = 8


class EntryKind(IntEnum):
    """The low byte of an entry's first word."""

    WRITE = 1
    RING = 2
    HEAD = 3
    AWAIT = 4
    SEGMENT = 5
    END = 6
    ROW_COPY = 7
    WRITE_DIRECT = 8
    FLUSH = 9
    PRECOND = 10


OPERANDS: Mapping[int, Sequence[str]] = {
    EntryKind.WRITE: ("xy", "address"),
    EntryKind.RING: ("target", "index", "index_step"),
    EntryKind.HEAD: ("target", "head", "head_step"),
    EntryKind.AWAIT: ("queue", "count", "count_step"),
    EntryKind.ROW_COPY: RowCopy._fields,
    EntryKind.WRITE_DIRECT: ("xy", "address"),
    EntryKind.PRECOND: ("target", "index", "index_step", "producer", "count", "count_step"),
}
"""The words that follow the first, before any payload."""
ENDINGS = (EntryKind.SEGMENT, EntryKind.END)
"""Either ends a segment. Neither ends the PULL."""
_PAYLOAD_WORDS: Mapping[int, int] = {
    EntryKind.WRITE: 1,
    EntryKind.RING: 8,
    EntryKind.WRITE_DIRECT: 1,
}


class Entry(NamedTuple):
    """One entry. `kind` may be a number that the kernel refuses."""

    kind: int
    operands: Mapping[str, int] = {}
    payload: Sequence[int] = ()
    patches: Sequence[tuple[int, int]] = ()

    def counter(self, name: str, step: int) -> int:
        """The value of one of its counters in the PULL of this step."""
        return (self.operands[name] + self.operands[f"{name}_step"] * step) % (1 << 32)

    def to_words(self) -> list[int]:
        """Its words, with no padding."""
        count = len(self.payload) // _PAYLOAD_WORDS.get(self.kind, 1)
        operands = (self.operands[name] for name in OPERANDS.get(self.kind, ()))
        patches = (word for patch in self.patches for word in patch)
        return [
            self.kind | count << 8 | len(self.patches) << 20,
            *operands,
            *self.payload,
            *patches,
        ]


def entries(read: ReadWords, offset: int) -> Iterator[tuple[int, Entry]]:
    """Each entry of the segment that starts at `offset`, with its own offset.

    The last is an ending, or else an entry of an unknown kind.
    """
    while True:
        (first,) = read(offset, 1)
        kind, count, extra = first & 0xFF, first >> 8 & 0xFFF, first >> 20
        names = OPERANDS.get(kind, ())
        padding = extra & 3 if kind == EntryKind.WRITE_DIRECT else 0
        patch_count = extra if kind in (EntryKind.WRITE, EntryKind.RING) else 0
        start = len(names) + padding
        end = start + count * _PAYLOAD_WORDS.get(kind, 0)
        words = read(offset + 4, end + 2 * patch_count)
        patches = list(zip(words[end::2], words[end + 1 :: 2], strict=True))
        yield offset, Entry(kind, dict(zip(names, words, strict=False)), words[start:end], patches)
        if kind in ENDINGS or kind not in tuple(EntryKind):
            return
        offset += 4 * (1 + len(words))
