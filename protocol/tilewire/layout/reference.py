"""The Construct schema of a family: the reference that the fast codecs are tested against.

It shares no shift or mask with them. Construct counts bits from the most significant end, so
a packed word is byte-swapped and its fields are listed from the top down.
"""

from collections.abc import Mapping
from typing import Any

import construct

from tilewire.layout.fields import Slot, by_word, is_bytewise, slots_of


class Schema(construct.Construct):  # type: ignore[misc]
    """Parses a block to a flat Container of its fields, and builds one from any mapping."""

    def __init__(self, tagged: Mapping[int, type], otherwise: type, selector: Slot | None):
        super().__init__()
        self._cases = {tag: _flat(block_type) for tag, block_type in tagged.items()}
        self._otherwise, self._tag = _flat(otherwise), selector and selector.name

    def parse(self, data: bytes, **context: Any) -> Any:
        """Parse exactly one block. Inside another construct, other bytes may follow it."""
        return construct.Sequence(self, construct.Terminated).parse(data, **context)[0]

    def _case(self, fields: Any) -> Any:
        return self._cases.get(fields[self._tag], self._otherwise) if self._tag else self._otherwise

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        fields = self._tag and construct.Peek(self._otherwise)._parsereport(stream, context, path)
        case = self._case(fields) if fields else self._otherwise
        return case._parsereport(stream, context, path)

    def _build(self, fields: Any, stream: Any, context: Any, path: str) -> Any:
        return self._case(fields)._build(fields, stream, context, path)

    def _sizeof(self, context: Any, path: str) -> Any:
        return self._otherwise._sizeof(context, path)


def _flat(block_type: type) -> Any:
    members = []
    packed_in: dict[str, str] = {}
    for word in by_word(block_type):
        if is_bytewise(word):
            members += [slot.name / slot.construct for slot in word]
            continue
        label = f"word {word[0].word_index}"
        bits = [slot.name / construct.BitsInteger(slot.width_bits) for slot in reversed(word)]
        members.append(label / construct.ByteSwapped(construct.BitStruct(*bits)))
        packed_in |= {slot.name: label for slot in word}

    def flatten(parsed: Any, _context: Any) -> Any:
        return construct.Container(
            (name, parsed[packed_in[name]][name] if name in packed_in else parsed[name])
            for name in slots_of(block_type)
        )

    def nest(fields: Mapping[str, int], _context: Any) -> dict[str, Any]:
        return {**fields, **dict.fromkeys(packed_in.values(), fields)}

    return construct.ExprAdapter(construct.Struct(*members), flatten, nest)
