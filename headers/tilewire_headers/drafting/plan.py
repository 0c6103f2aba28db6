"""The layout that is inferred from constants: its fields, and the doubts that come with it."""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewire.expr.nodes import WORD_BITS

MOST_WORDS = 1024


class DraftField(NamedTuple):
    """One field of a draft, with its position in the block."""

    name: str
    word_index: int
    bit_offset: int = 0
    width_bits: int = WORD_BITS
    c_names: dict[str, str] = {}  # noqa: RUF012 - never changed
    """By the option of `Field` that takes each."""
    is_reserved: bool = False

    @property
    def bits(self) -> int:
        """Its mask within the whole block."""
        return (1 << self.width_bits) - 1 << self.offset_bits

    @property
    def offset_bits(self) -> int:
        """Where it starts in the block."""
        return self.word_index * WORD_BITS + self.bit_offset


@dataclass
class DraftLayout:
    """The block layout that was inferred from a header's constants, with the open questions."""

    word_count: int = 0
    fields: list[DraftField] = field(default_factory=list)
    word_names: dict[int, str] = field(default_factory=dict)
    """The C constant that is each word's index."""
    doubts: list[str] = field(default_factory=list)
    offset_names: list[str] = field(default_factory=list)
    """The C constants that are the byte offsets of words."""
    wide: dict[int, str] = field(default_factory=dict)
    """The first word and the name of each 64-bit register."""

    @property
    def has_words(self) -> bool:
        """Whether the header says where the words are."""
        return bool(self.word_names or self.offset_names)

    def wide_registers(self, fields: list[DraftField]) -> dict[str, list[str]]:
        """For each 64-bit register, the names of those of `fields` that lie in it."""
        return {
            name: [item.name for item in fields if index <= item.word_index <= index + 1]
            for index, name in self.wide.items()
        }

    def place(self, new: DraftField) -> bool:
        """Add a field, unless it overlaps another."""
        for other in self.fields:
            if other.bits & new.bits:
                self.doubts.append(
                    f"{new.name} overlaps {other.name} in word {new.word_index}, and is left out. "
                    "If they belong to different modes, declare a class for each."
                )
                return False
        self.fields.append(new)
        return True

    def layout(self) -> list[DraftField]:
        """The fields in wire order, under Python names, with reserved ones in the gaps."""
        found: dict[str, DraftField] = {}
        for item in self._without_gaps():
            name = identifier(item.name)
            while name in found:
                name = f"{name}_w{item.word_index}"
            word = self.word_names.get(item.word_index)
            c_names = {"c_word": word, **item.c_names} if word else item.c_names
            found[name] = item._replace(name=name, c_names=c_names)
        return list(found.values())

    def _without_gaps(self) -> Iterator[DraftField]:
        position = 0
        for item in (*sorted(self.fields, key=lambda f: f.offset_bits), None):
            start = self.word_count * WORD_BITS if item is None else item.offset_bits
            while position < start:
                index, bit = divmod(position, WORD_BITS)
                width_bits = min(WORD_BITS - bit, start - position)
                name = f"unused_{index}" + (f"_{bit}" if width_bits < WORD_BITS else "")
                yield DraftField(name, index, bit, width_bits, is_reserved=True)
                position += width_bits
            if item is not None:
                yield item
                position += item.width_bits


def name_parts(c_name: str) -> tuple[str, ...]:
    """The words of `kDmaWordSource` or `DMA_WORD_SOURCE`, in lower case."""
    parts = re.findall(
        r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+", re.sub(r"^k(?=[A-Z])", "", c_name)
    )
    return tuple(part.lower() for part in parts)


def identifier(text: str) -> str:
    """Make text into a name that a NamedTuple's field can have."""
    name = re.sub(r"\W", "_", text, flags=re.ASCII).strip("_") or "field"
    if name[0].isdigit():
        return f"field_{name}"
    # The last few would hide a method of the tuple, or a name that the class body needs.
    is_taken = keyword.iskeyword(name) or name in ("count", "index", "int", "Field", "Bit")
    return f"{name}_" if is_taken else name
