"""Matching a C function's parameters and result with those of its counterpart."""

from collections.abc import Mapping
from typing import NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_BITS, WORD_MAX, Expr
from tilewire.layout.header import Counterpart, Parameter
from tilewire_headers.check.domain import outputs_of
from tilewire_headers.findings import RESULT_NAME
from tilewire_headers.reader.interface import RESULT, Interface, Slot, interface_of
from tilewire_headers.reader.scope import Function
from tilewire_headers.reader.types import Array, CType, Integer, Pointer, Record

_KINDS = {"scalar": "an integer", "words": "32-bit words", "struct": "a struct"}


class SignatureError(Exception):
    """The function cannot be called as the schema says."""


class Match(NamedTuple):
    """A C function and its counterpart, slot by slot."""

    interface: Interface
    counterpart: Counterpart
    lengths: dict[int, int]
    inputs: dict[str, Slot]
    """The slot of each of the counterpart's inputs."""
    outputs: dict[str, Slot]
    """The slot of each of its outputs. Every other slot must stay as it was."""


def input_slots(counterpart: Counterpart) -> dict[str, Slot]:
    """Where each of a counterpart's inputs is among the C function's."""
    return {
        name: Slot(position, name.removeprefix(parameter.name))
        for position, parameter in enumerate(counterpart.parameters)
        for name in parameter.inputs
    }


def output_slots(counterpart: Counterpart) -> dict[str, Slot]:
    """Where each of its outputs is."""
    inputs = input_slots(counterpart)
    return {
        name: inputs.get(name) or Slot(RESULT, name.removeprefix(RESULT_NAME))
        for name in outputs_of(counterpart)
    }


def require_callable(function: Function, counterpart: Counterpart) -> None:
    """Raise `SignatureError` unless the function takes the arguments that the schema passes."""
    if len(function.parameters) != len(counterpart.parameters):
        wanted = ", ".join(parameter.name for parameter in counterpart.parameters)
        raise SignatureError(f"it is `{function.signature}`, but the schema passes ({wanted})")
    for (name, ctype), parameter in zip(
        function.parameters.items(), counterpart.parameters, strict=True
    ):
        if not _fits(ctype, parameter):
            kind = _KINDS[parameter.kind]
            raise SignatureError(f"`{name}` is `{ctype}`, but the schema passes {kind}")


def match(function: Function, counterpart: Counterpart) -> Match:
    """Raises `SignatureError` if they do not fit, and `UnsupportedError` for types beyond ours."""
    require_callable(function, counterpart)
    if isinstance(counterpart.returns, Expr) != isinstance(function.result, Integer):
        raise SignatureError(f"it returns `{function.result}`, unlike the schema's")
    lengths = {
        position: parameter.word_count if parameter.kind == "words" else 0
        for position, parameter in enumerate(counterpart.parameters)
    }
    found = Match(
        interface_of(function, lengths),
        counterpart,
        lengths,
        input_slots(counterpart),
        output_slots(counterpart),
    )
    _require_same_slots(found)
    return found


def within_members(found: Match, bounds: Mapping[str, int]) -> Match:
    """Prove a narrow struct member over its own values, if it is wide enough for its field."""
    limits = [found.counterpart.requires]
    for name, slot in found.inputs.items():
        ctype = found.interface.inputs[slot]
        most = (1 << ctype.bits - ctype.signed) - 1
        if ctype.bits < WORD_BITS and most >= bounds.get(slot.path.removeprefix("."), WORD_MAX):
            limits.append(e.binary(e.Op.LE, e.var(name), e.const(most)))
    return found._replace(counterpart=found.counterpart._replace(requires=e.all_of(limits)))


def _fits(ctype: CType, parameter: Parameter) -> bool:
    target = ctype.target if isinstance(ctype, Pointer) else ctype
    if parameter.kind == "words":
        return isinstance(ctype, (Pointer, Array)) and getattr(target, "bits", 0) == WORD_BITS
    return isinstance(target, Record) if parameter.kind == "struct" else isinstance(ctype, Integer)


def _require_same_slots(found: Match) -> None:
    interface = found.interface
    for slots, present in ((found.inputs, interface.inputs), (found.outputs, interface.outputs)):
        for slot in slots.values():
            if slot not in present:
                raise SignatureError(f"it has no `{interface.label(slot)}` for the schema to match")
    for slot in found.inputs.values():
        if interface.inputs[slot].bits > WORD_BITS:
            raise SignatureError(
                f"`{interface.label(slot)}` is `{interface.inputs[slot]}`, "
                f"which takes values that the schema's {WORD_BITS} bits do not cover"
            )
    for slot in interface.outputs:
        if slot.position == RESULT and slot not in found.outputs.values():
            raise SignatureError(f"the schema has nothing for `{interface.label(slot)}`")
