"""A leaf: one scalar field of a block, with its path, its bits, its sign and its byte order."""

import math
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from functools import reduce
from typing import Any, Literal, NamedTuple, get_args

from tilewire.errors import InputError, SchemaError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.integers import IntType, int_type
from tilewire.expr.nodes import WORD_BITS, Expr, InputName, Operator

WORD_BYTES = 4
FLOAT_CODES = {16: "e", 32: "f", 64: "d"}
"""The `struct` module's letter for a float of each width."""
Path = tuple[str | int, ...]
FieldKind = Literal["number", "address", "float", "reserved"]


@dataclass(frozen=True)
class Field:
    """What a field means, beyond its Construct type.

    Write `Annotated[int, Int8ul, Field(...)]` in a class, or `"name" / Int8ul * Field(...)` in a
    Struct. `Field("meaning")` leaves the position to follow from the fields before it.
    `Field(word, "meaning", bit=n)` states it, and is refused if they end elsewhere.

    The `c_` options name the C constants that state this field's position. Their values are
    derived from the position, so a header that disagrees is reported against the field.
    """

    word_index: int | str | None = None
    meaning: str = ""
    _: KW_ONLY
    bit: int = 0
    """The offset of its least significant bit within the word."""
    kind: FieldKind = "number"
    """How it is shown. A reserved field also gets a rule that it be zero."""
    names: type[IntEnum] | None = None
    """Names for its values. Other values still decode; a rule decides whether they are legal."""
    zero_means: str = ""
    """What 0 stands for, in words, such as "all heads"."""
    effective: str = ""
    """The `@effective` property that gives the value which the device acts on."""
    c_word: str = ""
    c_byte: str = ""
    c_shift: str = ""
    c_mask: str = ""
    """The C constant for its mask, as applied after the shift."""
    c_bits: str = ""
    """The C constant for its mask in place, as flags have."""

    def __post_init__(self) -> None:
        if isinstance(self.word_index, str):
            object.__setattr__(self, "meaning", self.word_index)
            object.__setattr__(self, "word_index", None)
        if self.kind not in get_args(FieldKind):
            raise SchemaError(str(unknown_name("Field kind", str(self.kind), get_args(FieldKind))))

    def __call__(self, _value: object, _context: object) -> None:
        """Do nothing.

        Construct's `*` accepts only text or a callable, so a Field must be callable.
        """


class NamedValue(IntEnum):
    """A value of a Construct `Enum`. It is an int that also equals its name, as in Construct."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return type(self).__members__.get(other) is self
        return int.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __str__(self) -> str:
        return self.name

    __hash__ = int.__hash__


class Slot(NamedTuple):
    """A leaf: one number in a block, with where its bits lie and how they are read.

    Its *integer value* is the number that expressions see. That differs from the decoded value for
    a float, whose integer value is its bits.
    """

    name: str
    """Its path as text, such as `header.slots[2].size`."""
    path: Path
    offset_bits: int
    """The offset from the block's start.

    A little-endian leaf counts the bits of a byte from the lowest, and starts with its own lowest
    bit. A big-endian leaf counts from the highest, and starts with its own highest.
    """
    width_bits: int
    construct: Any
    field: Field
    signed: bool = False
    byte_order: Literal["little", "big"] = "little"
    """A leaf that lies within one byte is always `little`."""
    kind: Literal["integer", "float", "flag"] = "integer"
    """A float's integer value is its bits. A flag's is 1 if any of its bits is set."""
    default: int = 0
    is_optional: bool = False
    """Whether it may be left out when encoding, as a Const, a Default or a Rebuild may."""
    constant: int | None = None
    """The value that it must have, if it is a Const."""
    arms: tuple[tuple[int, int], ...] = ()
    """For each union that it lies in: the union's number, and the number of the leaf's arm."""

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def minimum(self) -> int:
        """The least integer value that fits."""
        return -(1 << (self.width_bits - 1)) if self.signed else 0

    @property
    def maximum(self) -> int:
        """The greatest integer value that fits."""
        if self.kind == "flag":
            return 1
        return self.minimum + (1 << self.width_bits) - 1

    @property
    def type(self) -> IntType:
        """The type that it has in an expression."""
        return int_type(self.width_bits, self.signed)

    @property
    def variable(self) -> Expr:
        """The input that stands for it in a rule."""
        return e.var(InputName(self.name, path=self.path), self.maximum, self.type, self.minimum)

    @property
    def word_index(self) -> int:
        """The 32-bit word in which it starts."""
        return self.offset_bits // WORD_BITS

    @property
    def bit_offset(self) -> int:
        """The bit at which it starts within the word `word_index`."""
        return self.offset_bits % WORD_BITS

    @property
    def span(self) -> tuple[int, int]:
        """Its first byte, and the byte after its last."""
        return self.offset_bits // 8, (self.offset_bits + self.width_bits + 7) // 8

    @property
    def shift(self) -> int:
        """The position of its lowest bit, once the bytes of its span are read as one number."""
        is_little = self.byte_order == "little"
        return (self.offset_bits if is_little else -self.offset_bits - self.width_bits) % 8

    @property
    def is_plain(self) -> bool:
        """Whether it is an unsigned little-endian integer within one word."""
        is_unsigned = self.kind == "integer" and not self.signed and self.byte_order == "little"
        return is_unsigned and self.bit_offset + self.width_bits <= WORD_BITS

    @property
    def pieces(self) -> tuple[tuple[int, int, int], ...]:
        """Its runs of adjacent bits, each as (offset in the block, offset in the value, width).

        No run crosses a word. A big-endian leaf has one for each byte.
        """
        return tuple(self._pieces())

    def _pieces(self) -> Iterator[tuple[int, int, int]]:
        done, is_little = 0, self.byte_order == "little"
        while done < self.width_bits:
            whole_bytes, bit = divmod(self.shift + done, 8)
            start = self.offset_bits + done
            if not is_little:
                start = 8 * (self.span[1] - 1 - whole_bytes) + bit
            unit = WORD_BITS if is_little else 8
            width = min(unit - start % unit, self.width_bits - done)
            yield start, done, width
            done += width

    @property
    def type_name(self) -> str:
        """Its type in brief, such as `u16`, `s5`, `f32` or `u64 big-endian`."""
        letter = "f" if self.kind == "float" else "s" if self.signed else "u"
        name = "flag" if self.kind == "flag" else f"{letter}{self.width_bits}"
        return f"{name} big-endian" if self.byte_order == "big" else name

    @property
    def place(self) -> str:
        """Its position, such as `word 15 bits 16-23`, or in bytes if it is not plain."""
        if not self.is_plain:
            return self.place_in_bytes
        bits = self._bits_from(self.bit_offset) if self.width_bits < WORD_BITS else ""
        return f"word {self.word_index}{bits}"

    @property
    def place_in_bytes(self) -> str:
        """Its position, such as `bytes 8-15` or `byte 3 bits 4-7`."""
        start, end = self.span
        unit = f"byte {start}" if end - start == 1 else f"bytes {start}-{end - 1}"
        return unit if self.width_bits == 8 * (end - start) else unit + self._bits_from(self.shift)

    def _bits_from(self, first: int) -> str:
        last = first + self.width_bits - 1
        return f" bit {last}" if self.width_bits == 1 else f" bits {first}-{last}"

    @property
    def c_constants(self) -> dict[str, tuple[int, str]]:
        """For each C constant that the field names: its value, and its role, such as `shift`."""
        mask = (1 << self.width_bits) - 1
        stated = (
            (self.field.c_word, self.word_index, "word index"),
            (self.field.c_byte, self.bit_offset // 8, "byte index"),
            (self.field.c_shift, self.bit_offset, "shift"),
            (self.field.c_mask, mask, "mask"),
            (self.field.c_bits, mask << self.bit_offset, "bits"),
        )
        return {name: (value, role) for name, value, role in stated if name}

    def value(self, words: Sequence[Expr] | Mapping[int, Expr]) -> Expr:
        """The expression that reads its integer value from the block's words."""
        unsigned, parts = int_type(self.width_bits, False), []
        for start, done, width in self.pieces:
            part = e.binary(Operator.SHR, words[start // WORD_BITS], e.const(start % WORD_BITS))
            if start % WORD_BITS + width < WORD_BITS:
                part = e.binary(Operator.AND, part, e.const((1 << width) - 1))
            parts.append(e.binary(Operator.SHL, e.cast(part, unsigned), e.const(done)))
        bits = reduce(lambda low, high: e.binary(Operator.OR, low, high), parts)
        if self.kind == "flag" and self.width_bits > 1:
            return e.number(e.truth(bits))
        # Shifting a signed value to the top of its type and back extends its sign.
        spare = e.const(unsigned.bits - self.width_bits if self.signed else 0)
        return e.binary(Operator.SHR, e.cast(e.binary(Operator.SHL, bits, spare), self.type), spare)

    def stored(self, value: Expr) -> dict[int, Expr]:
        """The inverse of `value`: for each word index, the bits to OR in to store `value`.

        A value that is too wide is masked, as C code would mask it.
        """
        value = e.cast(e.cast(value, self.type), int_type(self.width_bits, False))
        words: dict[int, Expr] = {}
        for start, done, width in self.pieces:
            part = e.cast(e.binary(Operator.SHR, value, e.const(done)), e.U32)
            part = e.binary(Operator.AND, part, e.const((1 << width) - 1))
            index, bit = divmod(start, WORD_BITS)
            placed = e.binary(Operator.SHL, part, e.const(bit))
            words[index] = e.binary(Operator.OR, words.get(index, e.ZERO), placed)
        return words

    def read(self, word: Expr) -> Expr:
        """The expression that reads it from its word. The leaf must lie within one word."""
        return self.value({self._only_word(): word})

    def placed(self, value: Expr) -> Expr:
        """The bits to OR into its word to store `value`. The leaf must lie within one word."""
        return self.stored(value)[self._only_word()]

    def _only_word(self) -> int:
        if self.bit_offset + self.width_bits > WORD_BITS:
            raise SchemaError(f"{self.name} lies in {self.place}, and not within one 32-bit word")
        return self.word_index

    def from_bits(self, bits: int) -> int:
        """The integer value of the lowest `width_bits` of `bits`, with the sign extended."""
        bits = (bits - self.minimum) % (1 << self.width_bits) + self.minimum
        return min(bits, 1) if self.kind == "flag" else bits

    def extract(self, raw: Any) -> int:
        """Read its integer value from a block's bytes."""
        return self.from_bits(int.from_bytes(raw[slice(*self.span)], self.byte_order) >> self.shift)

    def insert(self, raw: bytearray, value: int) -> None:
        """Write an integer value into a block's bytes. The caller has checked that it fits."""
        start, end = self.span
        mask = ((1 << self.width_bits) - 1) << self.shift
        others = int.from_bytes(raw[start:end], self.byte_order) & ~mask
        bits = others | ((value << self.shift) & mask)
        raw[start:end] = bits.to_bytes(end - start, self.byte_order)

    def get(self, block: Any) -> int:
        """Read its integer value from a decoded block."""
        return self.to_integer(self.name, InputName(self.name, path=self.path).of(block))

    @property
    def named_values(self) -> dict[int, NamedValue]:
        """The members of its Construct `Enum` by value. Empty if it has none."""
        names = self.field.names
        if names and issubclass(names, NamedValue):
            return {int(item): item for item in names}
        return {}

    def to_python(self, value: int) -> Any:
        """Convert an integer value to what a decoded block holds: an int, float, bool or name."""
        if self.kind == "float":
            code = FLOAT_CODES[self.width_bits]
            return struct.unpack(f"<{code}", value.to_bytes(self.width_bits // 8, "little"))[0]
        return bool(value) if self.kind == "flag" else self.named_values.get(value, value)

    def to_integer(self, label: str, value: Any) -> int:
        """The inverse of `to_python`. It refuses a value that does not fit, calling it `label`."""
        if self.kind == "float":
            return _float_bits(label, value, self.width_bits)
        if isinstance(value, str) and self.field.names and self.named_values:
            if value not in self.field.names.__members__:
                raise unknown_name(f"{label} value", value, self.field.names.__members__)
            value = self.field.names[value]
        if self.kind == "flag" and getattr(value, "shape", None) == ():  # NumPy's bool is no int
            value = value.item()
        return checked(label, value, self.maximum, self.minimum)

    def show(self, value: int) -> str:
        """An integer value as text: in hex for addresses and large numbers, else in decimal."""
        if self.kind == "float":
            number = self.to_python(value)
            return f"nan ({value:#x})" if math.isnan(number) else repr(number)
        return f"{value:#x}" if self.field.kind != "number" or value > 0xFFFFF else str(value)


def _float_bits(label: str, value: Any, width_bits: int) -> int:
    try:
        return int.from_bytes(struct.pack(f"<{FLOAT_CODES[width_bits]}", value), "little")
    except (OverflowError, struct.error):
        if isinstance(value, int | float):
            raise InputError(f"{label} is too large for a {width_bits}-bit float") from None
        raise InputError(f"{label} must be a number, got {value!r}") from None


def checked(name: str, value: Any, maximum: int, minimum: int = 0) -> int:
    """Return `value` as a plain int. Raise InputError, naming it, if it is not an int in range."""
    try:
        result = int(operator.index(value))
    except TypeError:
        raise InputError(f"{name} must be an integer, got {value!r}") from None
    if not minimum <= result <= maximum:
        shown = result if result.bit_length() <= 128 else f"a {result.bit_length()}-bit number"
        raise InputError(f"{name} = {shown} is outside {minimum}..{maximum}")
    return result
