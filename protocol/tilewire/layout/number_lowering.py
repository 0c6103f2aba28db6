"""Lower Construct's number types to leaves: find their bits, byte order and sign.

"Lowering" means turning a Construct declaration into our tree of leaves. This module handles the
numbers, and `lowering` adds structs, arrays, unions and wrappers.
"""

from typing import Any, Literal, NamedTuple, NoReturn

import construct

from tilewire.errors import SchemaError
from tilewire.layout.leaves import Field, Path, Slot
from tilewire.layout.shapes import Node, path_name

Lowered = tuple[Node, int]
"""The result of lowering a Construct type: its node, and its size in bits."""


class Position(NamedTuple):
    """Where in the block a Construct type lies, with what the types around it say about it."""

    path: Path
    at_bits: int
    """The offset from the block's start.

    Within a BitStruct it counts from the top bit of a byte.
    """
    field: Field = Field()
    units: Literal["bytes", "bits", "low bits first"] = "bytes"
    """This is `bits` in a BitStruct, and `low bits first` for the fields of an annotated class."""
    swapped: tuple[int, int] | None = None
    """Inside a ByteSwapped: the bit offsets at which that starts and ends."""
    arms: tuple[tuple[int, int], ...] = ()
    """For each union around it: the union's number, and the number of the arm that it is in."""
    origin_bits: int = 0
    """The offset of the member that `path` names. Unnamed constants are named relative to it."""

    def inside(self, step: str | int | None, skip_bits: int) -> "Position":
        """The position `skip_bits` further on, of the member or element `step`.

        None adds no name.
        """
        at_bits = self.at_bits + skip_bits
        if step is None:
            return self._replace(at_bits=at_bits)
        return self._replace(path=(*self.path, step), at_bits=at_bits, origin_bits=at_bits)


def unwrapped(declared: Any) -> Any:
    """A Construct type without the wrappers that `"name" / type` and `type * "docs"` add."""
    return unwrapped(declared.subcon) if type(declared) is construct.Renamed else declared


class NumberLowering:
    """Lowers the numbers of one block. `label`, the block's name, begins each error message."""

    def __init__(self, label: str):
        self.label, self._leaf_count = label, 0

    def refuse(self, place: Position, cause: str) -> NoReturn:
        """Raise a SchemaError about the member at this position."""
        raise SchemaError(f"{path_name((self.label, *place.path))}: {cause}")

    def _fixed(self, declared: Any, size: Any, place: Position) -> int:
        """Return `size`, or refuse it if it is a function of other fields."""
        if type(size) is not int or size < 0:
            self.refuse(
                place,
                f"this {type(declared).__name__} must have a fixed size; only an Array or Bytes "
                "that is the last member of the whole block may depend on other fields",
            )
        return int(size)

    def _needs_units(self, declared: Any, place: Position, *, bits: bool) -> None:
        if bits and place.units == "bytes":
            self.refuse(place, "a BitsInteger, Bit or Nibble must be inside a BitStruct")
        if not bits and place.units == "bits":
            self.refuse(place, f"in a BitStruct use BitsInteger, not {type(declared).__name__}")

    def _leaf(
        self, declared: Any, place: Position, width: int, *, big: bool, **kind: Any
    ) -> Lowered:
        if not 1 <= width <= 64:
            self.refuse(place, f"an integer has 1 to 64 bits, not {width}; use Bytes for more")
        self._leaf_count += 1
        start = place.at_bits
        if place.swapped:  # mirror the position within the swapped bytes
            start, big = sum(place.swapped) - start - width, not big
        if big and start // 8 == (start + width - 1) // 8:
            # Within one byte there is no byte order, so count from the byte's lowest bit.
            start, big = start // 8 * 8 + 8 - start % 8 - width, False
        slot = Slot(path_name(place.path), place.path, start, width, declared, place.field, **kind)
        return slot._replace(byte_order="big" if big else "little", arms=place.arms), width

    def _format_field(self, declared: Any, place: Position) -> Lowered:
        self._needs_units(declared, place, bits=False)
        (order, code), width = declared.fmtstr, 8 * declared.length
        if order == "=" and width > 8:
            self.refuse(
                place, "native byte order is not a wire format; use a type ending in l or b"
            )
        kind = "float" if code in "efd" else "flag" if code == "?" else "integer"
        big = order == ">" and width > 8
        return self._leaf(declared, place, width, big=big, kind=kind, signed=code in "bhlq")

    def _integer(self, declared: Any, place: Position) -> Lowered:
        is_bits = type(declared) is construct.BitsInteger
        self._needs_units(declared, place, bits=is_bits)
        if callable(declared.swapped) or (is_bits and declared.swapped):
            self.refuse(place, "this swapped= is not supported; use ByteSwapped(BitStruct(...))")
        width = self._fixed(declared, declared.length, place) * (1 if is_bits else 8)
        big = place.units == "bits" if is_bits else not declared.swapped
        return self._leaf(declared, place, width, big=big, signed=bool(declared.signed))

    def _flag(self, declared: Any, place: Position) -> Lowered:
        return self._leaf(declared, place, 1 if place.units == "bits" else 8, big=True, kind="flag")
