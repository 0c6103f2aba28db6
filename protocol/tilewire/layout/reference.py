"""The Construct schema of a family: the reference that the fast codecs are tested against.

It shares no shift or mask with them. Construct counts bits from the most significant end, so
a packed word is byte-swapped and its fields are listed from the top down.
"""

from collections.abc import Mapping
from typing import Any

import construct

from tilewire.layout.fields import Slot, by_word, is_bytewise, slots_of


def reference_schema(
    tagged: Mapping[int, type], otherwise: type, selector: Slot | None
) -> "construct.Construct":
    """Parses a whole block to a flat Container of its fields, and builds from any mapping."""
    if selector is None:
        return _flat(otherwise)
    tag = construct.FocusedSeq(
        "word", construct.Padding(4 * selector.word_index), "word" / _tag(selector)
    )
    cases = {value: _flat(block_type) for value, block_type in tagged.items()}
    return construct.ExprAdapter(
        construct.Struct(
            "tag" / construct.Peek(tag),
            "block" / construct.Switch(construct.this.tag, cases, default=_flat(otherwise)),
        ),
        lambda parsed, _context: parsed.block,
        lambda fields, _context: {"tag": fields[selector.name], "block": fields},
    )


def _tag(selector: Slot) -> Any:
    above = 32 - selector.bit_offset - selector.width_bits
    bits = construct.FocusedSeq(
        "tag",
        construct.Padding(above),
        "tag" / construct.BitsInteger(selector.width_bits),
        construct.Padding(selector.bit_offset),
    )
    return construct.ByteSwapped(construct.Bitwise(bits))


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

    return construct.ExprAdapter(construct.Struct(*members, construct.Terminated), flatten, nest)
