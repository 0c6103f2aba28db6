"""The single-block codec: straight-line Python, generated from the fields and the rules.

The generated code only ever says yes. Whatever it cannot accept goes to a plain function that
finds the cause and words the error.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from tilewire.expr import nodes as e
from tilewire.expr.source import define, indented, python_source
from tilewire.layout.fields import WORD_BYTES, Slot, by_word, is_bytewise
from tilewire.layout.variant import Variant

_CODES = {8: "B", 16: "H", 32: "I"}


class _Packing:
    """How one block class maps to `struct`: whole fields where bytes allow, else packed words."""

    def __init__(self, variant: Variant):
        self.locals = {name: f"f_{name}" for name in variant.slots}
        self.items: list[str] = []
        """A local for each `struct` item."""
        self.reads: list[str] = []
        """Each field's value, from the items."""
        self.writes: list[str] = []
        """Each item's value, from the fields."""
        self.packed: list[Slot] = []
        codes = ""
        for word in by_word(variant.block_type):
            if is_bytewise(word):
                names = [self.locals[slot.name] for slot in word]
                self.items += names
                self.reads += names
                self.writes += names
                codes += "".join(_CODES[slot.width_bits] for slot in word)
            else:
                self._add_packed(word)
                codes += "I"
        self.struct = struct.Struct(f"<{codes}")

    def _add_packed(self, word: list[Slot]) -> None:
        item = f"w{word[0].word_index}"
        self.items.append(item)
        self.reads += [f"{item} >> {slot.bit_offset} & {slot.maximum}" for slot in word]
        placed = (f"{self.locals[slot.name]} << {slot.bit_offset}" for slot in word)
        self.writes.append(" | ".join(text.removesuffix(" << 0") for text in placed))
        self.packed += word


def compile_decoder(
    tagged: Mapping[int, Variant],
    otherwise: Variant,
    selector: Slot | None,
    fail: Callable[[Any], NoReturn],
) -> Callable[[Any], Any]:
    """`decode(raw)`. `fail` words the error for anything but one block's bytes."""
    scope: dict[str, object] = {"new": tuple.__new__, "fail": fail, "error": struct.error}

    def branch(variant: Variant) -> list[str]:
        packing, key = _Packing(variant), len(scope)
        scope[f"unpack{key}"], scope[f"type{key}"] = packing.struct.unpack, variant.block_type
        if not packing.packed:
            return [f"return new(type{key}, unpack{key}(raw))"]
        return [
            f"{', '.join(packing.items)}, = unpack{key}(raw)",
            f"return new(type{key}, ({', '.join(packing.reads)},))",
        ]

    body = []
    if selector:
        scope["peek"] = struct.Struct(f"<{WORD_BYTES * selector.word_index}xI").unpack_from
        body.append(f"tag = peek(raw)[0] >> {selector.bit_offset} & {selector.maximum}")
        for tag, variant in tagged.items():
            body += [f"if tag == {int(tag)}:", *indented(branch(variant))]
    body += branch(otherwise)
    guarded = ["try:", *indented(body), "except (error, TypeError, ValueError, BufferError):"]
    return define("decode", "raw, /", [*guarded, "    pass", "fail(raw)"], scope)


def compile_encoder(variants: list[Variant], finish: Callable[..., bytes]) -> Callable[..., bytes]:
    """`encode(block, ...)`.

    `finish(block, raw, strict, build, descriptor)` takes every case that needs a second look.
    `raw` is None if the block could not be packed.
    """
    scope: dict[str, object] = {"finish": finish, "error": struct.error}
    body = ["kind = type(block)"]
    for key, variant in enumerate(variants):
        packing = _Packing(variant)
        scope[f"type{key}"], scope[f"pack{key}"] = variant.block_type, packing.struct.pack
        body += [f"if kind is type{key}:", *indented(_encoding(variant, packing, f"pack{key}"))]
    body.append("return finish(block, None, strict, build, descriptor)")
    return define("encode", "block, /, *, strict=True, build=None, descriptor=None", body, scope)


def _encoding(variant: Variant, packing: _Packing, pack: str) -> list[str]:
    names = packing.locals
    holds = e.simplified(e.all_of(rule.expr for rule in variant.rules if not rule.needs))
    statements, (all_hold,) = python_source([holds], names)
    _, (selected,) = python_source([variant.selected], names)
    too_wide = " or ".join(f"not 0 <= {names[s.name]} <= {s.maximum}" for s in packing.packed)
    return [
        f"{', '.join(names.values())}, = block",
        "try:",
        # A NumPy integer would wrap at its own width in the shifts and the rules. Any among the
        # fields makes this sum a NumPy float, which is the quickest way to notice.
        "    plain = type(sum(block, 0.0)) is float",
        f"    raw = {pack}({', '.join(packing.writes)}) if plain else None",
        "except (error, TypeError, OverflowError):",
        "    raw = None",
        f"if raw is None or {too_wide or False} or not {selected}:",
        "    return finish(block, None, strict, build, descriptor)",
        "if not strict:",
        "    return raw",
        *statements,
        f"if {all_hold} and build is None and descriptor is None:",
        "    return raw",
        "return finish(block, raw, strict, build, descriptor)",
    ]
