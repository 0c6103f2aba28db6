"""A block's fields: how they are declared, and where each lies on the wire."""

import operator
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from functools import cache
from itertools import groupby
from typing import Any, Literal, NamedTuple, get_args, get_type_hints

import construct

from tilewire.errors import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_BITS, Expr, Op
from tilewire.number_text import show_number

WORD_BYTES = 4
NAMED_TUPLE = "typing.NamedTuple (`from construct import *` hides it with another)"


@dataclass(frozen=True)
class Field:
    """What stands beside a field's Construct type in `Annotated[int, Int8ul, Field(...)]`.

    The `c_` options name the C constants that state this field's position. Their values are
    derived from the position, so a header that disagrees is reported against the field.
    """

    word_index: int
    meaning: str
    _: KW_ONLY
    bit: int = 0
    """The offset of its least significant bit within the word."""
    kind: Literal["number", "address", "float", "reserved"] = "number"
    """How it is shown. A reserved field also gets a rule that it be zero."""
    names: type[IntEnum] | None = None
    """Names for its values. Others still decode; a rule decides whether they are legal."""
    zero_means: str = ""
    effective: str = ""
    """The `@effective` property that gives the value which the device acts on."""
    c_word: str = ""
    c_byte: str = ""
    c_shift: str = ""
    c_mask: str = ""
    """The mask that applies after the shift."""
    c_bits: str = ""
    """The mask in place, as for a flag."""


class Slot(NamedTuple):
    """A named field at its place."""

    name: str
    word_index: int
    bit_offset: int
    width_bits: int
    construct: Any
    field: Field

    @property
    def maximum(self) -> int:
        """The greatest value that fits."""
        return (1 << self.width_bits) - 1

    @property
    def place(self) -> str:
        """Its position in words, such as `word 15 bits 16-23`."""
        last = self.bit_offset + self.width_bits - 1
        bits = f" bit {last}" if self.width_bits == 1 else f" bits {self.bit_offset}-{last}"
        return f"word {self.word_index}{bits if self.width_bits < WORD_BITS else ''}"

    @property
    def c_constants(self) -> dict[str, tuple[int, str]]:
        """Each C name of the field, with its value and what that value is."""
        stated = (
            (self.field.c_word, self.word_index, "word index"),
            (self.field.c_byte, self.bit_offset // 8, "byte index"),
            (self.field.c_shift, self.bit_offset, "shift"),
            (self.field.c_mask, self.maximum, "mask"),
            (self.field.c_bits, self.maximum << self.bit_offset, "bits"),
        )
        return {name: (value, role) for name, value, role in stated if name}

    def read(self, word: Expr) -> Expr:
        """The field's value, given its word."""
        shifted = e.binary(Op.SHR, word, e.const(self.bit_offset))
        reaches_top = self.bit_offset + self.width_bits == WORD_BITS
        return shifted if reaches_top else e.binary(Op.AND, shifted, e.const(self.maximum))

    def placed(self, value: Expr) -> Expr:
        """`value` masked and shifted into the field's bits, as a C packer does it."""
        masked = e.binary(Op.AND, value, e.const(self.maximum))
        return e.binary(Op.SHL, masked, e.const(self.bit_offset))

    def show(self, value: int) -> str:
        """A value as people read it: hex for addresses and raw bits, else decimal."""
        return show_number(value) if self.field.kind == "number" else f"{value:#x}"


def checked(name: str, value: Any, maximum: int) -> int:
    """`value` as a plain int, or an error that names it and its range."""
    try:
        result = int(operator.index(value))
    except TypeError:
        raise InputError(f"{name} must be an integer, got {value!r}") from None
    if not 0 <= result <= maximum:
        shown = result if result.bit_length() <= 128 else f"a {result.bit_length()}-bit number"
        raise InputError(f"{name} = {shown} is outside 0..{maximum}")
    return result


@cache
def slots_of(block_type: Any) -> dict[str, Slot]:
    """The fields of a block class in wire order. Empty for a NamedTuple that is not a block."""
    if not hasattr(block_type, "_fields"):
        raise SchemaError(f"{block_type!r} is not a {NAMED_TUPLE}")
    hints = get_type_hints(block_type, include_extras=True)
    notes = {name: get_args(hints.get(name))[1:] for name in block_type._fields}
    if not any(isinstance(note, Field) for found in notes.values() for note in found):
        return {}
    slots: dict[str, Slot] = {}
    position_bits = 0
    for name, found in notes.items():
        slots[name] = _slot(f"{block_type.__name__}.{name}", found, position_bits)
        position_bits += slots[name].width_bits
    if position_bits % WORD_BITS:
        raise SchemaError(
            f"{block_type.__name__} ends at bit {position_bits % WORD_BITS} of its last word; "
            "declare the rest as a reserved field, so that decoding loses nothing"
        )
    return slots


def _slot(label: str, notes: tuple[Any, ...], position_bits: int) -> Slot:
    if len(notes) != 2 or not isinstance(notes[1], Field):
        raise SchemaError(f"{label} must be Annotated[int, <Construct type>, Field(...)]")
    declared, field = notes
    word_index, bit_offset = divmod(position_bits, WORD_BITS)
    width_bits = _width_bits(label, declared)
    if (field.word_index, field.bit) != (word_index, bit_offset):
        raise SchemaError(
            f"{label} is declared at word {field.word_index} bit {field.bit}, but the fields "
            f"before it end at word {word_index} bit {bit_offset}; list fields from the lowest "
            "bit up, and fill each gap with a reserved field"
        )
    if bit_offset + width_bits > WORD_BITS:
        raise SchemaError(f"{label} crosses into the next word; declare one field for each word")
    if field.c_byte and bit_offset % 8:
        raise SchemaError(f"{label} has a byte index in C, but does not start on a byte")
    return Slot(label.partition(".")[2], word_index, bit_offset, width_bits, declared, field)


def _width_bits(label: str, declared: Any) -> int:
    if declared is construct.Int8ub or (
        isinstance(declared, construct.FormatField) and declared.fmtstr in ("<B", "<H", "<L")
    ):
        return 8 * int(declared.length)
    if isinstance(declared, construct.BitsInteger) and not (declared.signed or declared.swapped):
        return int(declared.length)
    raise SchemaError(f"{label}: use Int8ul, Int16ul, Int32ul, Bit or BitsInteger(n)")


def by_word(block_type: type) -> list[list[Slot]]:
    """The fields of each word."""
    slots = slots_of(block_type).values()
    return [list(word) for _, word in groupby(slots, operator.attrgetter("word_index"))]


def is_bytewise(word: list[Slot]) -> bool:
    """Whether a word splits on bytes alone, so that it needs no shifts or masks."""
    return all(isinstance(slot.construct, construct.FormatField) for slot in word)
