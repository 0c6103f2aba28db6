"""Compile the function that `Family.builder` returns: a fast `make` for one block class.

The compiled code handles only valid input, and passes anything else to `Maker.make` for the error.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from keyword import iskeyword
from typing import Any

from tilewire.errors import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.source import define, indented, python_source
from tilewire.layout.cells import range_test
from tilewire.layout.fields import Slot, checked
from tilewire.layout.formulas import Formula
from tilewire.layout.making import Maker
from tilewire.layout.values import INTEGER_CODES

_NOT_GIVEN = object()


def _make(maker: Maker, args: Sequence[Any], fields: Mapping[str, Any]) -> Any:
    if args:
        raise InputError(f"{maker.family_name}: give fields by keyword")
    return maker.make({name: value for name, value in fields.items() if value is not _NOT_GIVEN})


def compile_builder(maker: Maker) -> Callable[..., Any]:
    """A function that takes the fields by keyword and returns the block.

    Only an annotated class of plain integers is compiled. For any other, it just calls
    `Maker.make`.
    """
    variant = maker.variant
    has_names = any(slot.named_values for slot in variant.slots.values())
    is_compilable = all(
        name.isidentifier() and not iskeyword(name) and name not in variant.slots
        for name in maker.splits
    )
    scope: dict[str, Any] = {"_slow": partial(_make, maker)}
    if not (variant.layout.is_annotated and variant.layout.is_flat and is_compilable) or has_names:
        return define("build", "*args, **fields", ["return _slow(args, fields)"], scope)
    return _Builder(maker, scope).function()


def _narrowest_code(slot: Slot) -> str:
    """The `struct` letter of the narrowest integer that holds a leaf, such as `H` for 12 bits."""
    code = next(code for bits, code in INTEGER_CODES.items() if bits >= slot.width_bits)
    return code.lower() if slot.signed else code


class _Builder:
    """Generates one builder's source.

    Its own variables start with `_`, which no field's name can.
    """

    def __init__(self, maker: Maker, scope: dict[str, Any]):
        self.maker, self.splits, self.scope = maker, maker.splits, scope
        self.slots = maker.variant.slots
        self.locals = {name: f"_f{number}" for number, name in enumerate(self.slots)}
        self.block = f"_new(_type, ({', '.join(self.locals.values())},))"
        parts = [part for listed in self.splits.values() for part in listed]
        special = (*maker.derive, *maker.canonical, *parts)
        self.optional = [name for name in self.slots if name in special]
        """The fields that are derived, canonical or split, so that it matters if they are given."""

    def function(self) -> Callable[..., Any]:
        maker, slots, scope = self.maker, self.slots, self.scope
        layout = struct.Struct("<" + "".join(map(_narrowest_code, slots.values())))
        scope |= {"_pack": layout.pack, "_unpack": layout.unpack, "_NOT_GIVEN": _NOT_GIVEN}
        scope |= {"_new": tuple.__new__, "_type": maker.variant.block_type, "_checked": checked}
        scope |= {"_FAILURES": (struct.error, TypeError, ValueError), "_Refused": ValueError}
        values = {name: self.locals[name] if name in self.optional else name for name in slots}
        narrow = [slot for slot in slots.values() if slot.width_bits not in INTEGER_CODES]
        body = [
            *self._starting_values(),
            # One round trip checks each type and each whole-byte range, and gives plain ints.
            f"{', '.join(self.locals.values())}, = _unpack(_pack({', '.join(values.values())}))",
            *([f"if not ({self._fit(narrow)}): raise _Refused"] if narrow else []),
            *self._computed_values(),
        ]
        statements, (selected,) = python_source([maker.variant.selected], self.locals)
        body += [*statements, f"if {selected}: return {self.block}"]
        defaults = {n: "_NOT_GIVEN" if n in self.optional else maker.defaults[n] for n in slots}
        defaults |= dict.fromkeys(self.splits, "_NOT_GIVEN")
        given = ", ".join(f"{name!r}: {name}" for name in defaults)
        guarded = ["try:", *indented(body), "except _FAILURES:", "    pass"]
        return define(
            "build",
            f"*_args, {', '.join(f'{name}={value}' for name, value in defaults.items())}, **_rest",
            [
                "if not (_args or _rest):",
                *indented(guarded),
                f"return _slow(_args, {{**_rest, {given}}})",
            ],
            scope,
        )

    def _fit(self, slots: Sequence[Slot]) -> str:
        return " and ".join(range_test(slot, self.locals[slot.name]) for slot in slots)

    def _starting_values(self) -> list[str]:
        """Statements that default the optional fields, and split values into their parts."""
        defaults = self.maker.defaults
        lines = [
            f"{self.locals[name]} = {defaults[name]} if {name} is _NOT_GIVEN else {name}"
            for name in self.optional
        ]
        for name, parts in self.splits.items():
            width_bits, shift = sum(self.slots[part].width_bits for part in parts), 0
            lines += [
                f"if {name} is not _NOT_GIVEN:",
                f"    if not ({' is '.join(parts)} is _NOT_GIVEN): raise _Refused",
                f"    _whole = _checked('', {name}, {(1 << width_bits) - 1})",
            ]
            for slot in (self.slots[part] for part in parts):
                lines.append(f"    {self.locals[slot.name]} = _whole >> {shift} & {slot.maximum}")
                shift += slot.width_bits
        return lines

    def _is_given(self, name: str) -> str:
        wholes = [whole for whole, parts in self.splits.items() if name in parts]
        return " or ".join(f"{each} is not _NOT_GIVEN" for each in (name, *wholes))

    def _computed_values(self) -> list[str]:
        """Statements that apply the `canonical` and `derive` functions."""
        lines = []
        for name in (name for name in self.maker.canonical if name in self.slots):
            call = self._called(name, self.maker.canonical[name], self.locals[name])
            lines += [f"if {self._is_given(name)}:", *indented(call)]
        for name in (name for name in self.maker.derive if name in self.slots):
            derive = self.maker.derive[name]
            call = self._inlined(name, derive) or self._called(name, derive, self.block)
            lines += [f"if not ({self._is_given(name)}):", *indented(call)]
        return lines

    def _called(self, name: str, function: Callable[[Any], int], argument: str) -> list[str]:
        key, slot = f"_function{len(self.scope)}", self.slots[name]
        self.scope[key] = function
        limits = f"{slot.maximum}, {slot.minimum}"
        return [f"{self.locals[name]} = _checked('', {key}({argument}), {limits})"]

    def _inlined(self, name: str, derive: Callable[[Any], int]) -> list[str]:
        """Statements that compute a derived field inline.

        Empty unless it is a formula of the block.
        """
        if not isinstance(derive, Formula) or len(derive.parameters) != 1:
            return []
        try:
            value = e.number(derive.expression([self.maker.variant.block_type]))
        except SchemaError:  # it does not take this class, which matters only if it is called
            return []
        inputs = {v.name: self.locals[v.name.member] for v in e.variables(value)}
        statements, (result,) = python_source([value], inputs)
        fits = self._fit([self.slots[name]])
        return [*statements, f"{self.locals[name]} = {result}", f"if not ({fits}): raise _Refused"]
