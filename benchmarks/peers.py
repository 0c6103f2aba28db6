"""A DELTA block in the other tools that a host engineer might use. None of them checks a rule."""

import ctypes
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import construct

from benchmarks.measure import NotMeasuredError
from tilewire.families import gdnc
from tilewire.layout.fields import by_word, is_bytewise

_WORDS = by_word(gdnc.Delta)
_FIELDS = [(slot.name, slot.maximum.bit_length()) for word in _WORDS for slot in word]


class Peer(NamedTuple):
    """`encode` takes the fields by keyword, and `decode` gives them as attributes."""

    name: str
    encode: Callable[..., bytes]
    decode: Callable[[bytes], Any]

    def require_same_work(self, fields: Mapping[str, int], raw: bytes) -> None:
        """Fail unless it gives our bytes and our fields."""
        decoded = self.decode(raw)
        if (
            self.encode(**fields) != raw
            or {name: getattr(decoded, name) for name in fields} != fields
        ):
            raise AssertionError(f"{self.name} does not do the same work")


def compiled_construct() -> Any:
    """The fields in the form that Construct runs fastest: no BitStruct and no switch."""
    members = []
    for word in _WORDS:
        if is_bytewise(word):
            members += [slot.name / slot.construct for slot in word]
            continue
        packed = sum(construct.this[slot.name] << slot.bit_offset for slot in word)
        members.append("packed" / construct.Rebuild(construct.Int32ul, packed))
        members += [
            slot.name / construct.Computed(construct.this.packed >> slot.bit_offset & slot.maximum)
            for slot in word
        ]
    return construct.Struct(*members).compile()


def with_ctypes() -> Peer:
    """A structure of bit-fields. It masks what does not fit, and decodes each field on use."""

    class Delta(ctypes.LittleEndianStructure):
        _fields_ = tuple((name, ctypes.c_uint32, bits) for name, bits in _FIELDS)

    return Peer("ctypes", lambda **fields: bytes(Delta(**fields)), Delta.from_buffer_copy)


_LAYOUT = struct.Struct("<4B6H2I2HI2H7I")


def _pack(
    *, phase, chunk_rows, conv_taps, state_tiles, v_heads, k_heads, head_first, head_count,
    activation_x, activation_y, input_address, output_address, constant_x, constant_y,
    constant_address, state_x, state_y, state_address, tile_bytes, unused_depth, compact,
    serialize, unknown_flags, tile_count, gate_address, first_row, reserved,
):  # fmt: skip
    flags = unused_depth | compact << 8 | serialize << 9 | unknown_flags << 10
    return _LAYOUT.pack(
        phase, chunk_rows, conv_taps, state_tiles, v_heads, k_heads, head_first, head_count,
        activation_x, activation_y, input_address, output_address, constant_x, constant_y,
        constant_address, state_x, state_y, state_address, tile_bytes, flags, tile_count,
        gate_address, first_row, reserved,
    )  # fmt: skip


def _unpack(raw):
    values = _LAYOUT.unpack(raw)
    flags = values[19]
    parts = flags & 0xFF, flags >> 8 & 1, flags >> 9 & 1, flags >> 10
    return gdnc.Delta._make(values[:19] + parts + values[20:])


def by_hand() -> Peer:
    """One `struct.Struct`, with shifts and masks for the word of flags."""
    return Peer("hand-written struct", _pack, _unpack)


def with_cstruct() -> Peer:
    """dissect.cstruct, from a C declaration."""
    try:
        from dissect.cstruct import cstruct
    except ImportError as error:
        raise NotMeasuredError("one peer needs `pip install dissect.cstruct`") from error
    members = [
        f"uint{bits} {name};" if is_bytewise(word) else f"uint32 {name} : {bits};"
        for word in _WORDS
        for name, bits in ((slot.name, slot.maximum.bit_length()) for slot in word)
    ]
    delta = cstruct().load(f"struct delta {{ {' '.join(members)} }};").delta
    return Peer("dissect.cstruct", lambda **fields: delta(**fields).dumps(), delta)
