"""Pair a C function's parameters and result with those of its counterpart."""

from collections.abc import Mapping
from typing import NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_BITS, Expr
from tilewire.layout.header import Counterpart, Parameter
from tilewire_headers.check.domain import input_types, outputs_of
from tilewire_headers.check.struct_memory import member_values
from tilewire_headers.findings import RESULT_NAME
from tilewire_headers.reader.interface import RESULT, CallSlot, Interface, interface_of
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.types import VOID, CRecord, CType, Integer, Pointer

_KINDS = {
    "scalar": "an integer",
    "words": "32-bit words",
    "bytes": "bytes",
    "struct": "a struct",
    "layout": "the bound struct or 32-bit words",
}


class SignatureError(Exception):
    """The function cannot be called as the schema says."""


class Match(NamedTuple):
    """A C function and its counterpart, slot by slot."""

    interface: Interface
    counterpart: Counterpart
    lengths: dict[int, int]
    inputs: dict[str, CallSlot]
    """The slot of each of the counterpart's inputs."""
    outputs: dict[str, CallSlot]
    """The slot of each of its outputs. Every other slot must stay as it was."""
    members: Mapping[CallSlot, Expr] = {}
    """For a bound struct: the value of each member, from the words that are the inputs."""

    @property
    def given(self) -> dict[CallSlot, Expr]:
        """What the function is called with, in terms of the counterpart's inputs."""
        types = input_types(self.counterpart)
        direct = {slot: e.var(name, type=types[name]) for name, slot in self.inputs.items()}
        return {**direct, **self.members}


def input_slots(counterpart: Counterpart) -> dict[str, CallSlot]:
    """Where each of a counterpart's inputs is among the C function's."""
    return {
        name: CallSlot(position, name.removeprefix(parameter.name))
        for position, parameter in enumerate(counterpart.parameters)
        for name in parameter.inputs
    }


def output_slots(counterpart: Counterpart) -> dict[str, CallSlot]:
    """Where each of a counterpart's outputs is among the C function's."""
    inputs = input_slots(counterpart)
    return {
        name: inputs.get(name) or CallSlot(RESULT, name.removeprefix(RESULT_NAME))
        for name in outputs_of(counterpart)
    }


def require_callable(function: CFunction, counterpart: Counterpart) -> None:
    """Raise `SignatureError` unless the function takes the arguments that the schema passes."""
    if len(function.parameters) != len(counterpart.parameters):
        wanted = ", ".join(parameter.name for parameter in counterpart.parameters)
        first = next(iter(function.parameters.values()), None)
        sets = function.result == VOID and isinstance(first, Pointer)
        hint = "; if it stores its arguments in fields, bind it as Setter([...])" if sets else ""
        raise SignatureError(
            f"it is `{function.signature}`, but the schema passes ({wanted}){hint}"
        )
    for (name, ctype), parameter in zip(
        function.parameters.items(), counterpart.parameters, strict=True
    ):
        if not _fits(ctype, parameter):
            kind = _KINDS[parameter.kind]
            raise SignatureError(f"`{name}` is `{ctype}`, but the schema passes {kind}")


def match(function: CFunction, counterpart: Counterpart) -> Match:
    """Pair a C function's parameters and result with those of its counterpart.

    Raises `SignatureError` if they do not fit, and `UnsupportedError` for an unsupported type.
    """
    require_callable(function, counterpart)
    if isinstance(counterpart.returns, Expr) != isinstance(function.result, Integer):
        raise SignatureError(f"it returns `{function.result}`, unlike the schema's")
    kinds = list(zip(function.parameters.values(), counterpart.parameters, strict=True))
    lengths = {
        n: p.word_count if _is_words(ctype) or p.kind in ("bytes", "struct") else 0
        for n, (ctype, p) in enumerate(kinds)
    }
    found = Match(
        interface_of(function, lengths),
        counterpart,
        lengths,
        input_slots(counterpart),
        output_slots(counterpart),
    )
    for position, (ctype, parameter) in enumerate(kinds):
        if parameter.kind == "layout" and not _is_words(ctype):
            found = _through_struct(found, position)
    _require_same_slots(found)
    return found


def _through_struct(found: Match, position: int) -> Match:
    """Adapt a match to a function that takes the block as the bound struct, and not as words."""
    counterpart, interface = found.counterpart, found.interface
    record, names = interface.objects[position], counterpart.parameters[position].inputs
    assert isinstance(record, CRecord)
    word_count = -(-(record.size_bytes or 0) // 4)  # a variant may be smaller than the largest
    if word_count > len(names) or not counterpart.writes.keys().isdisjoint(names[word_count:]):
        raise SignatureError(f"it takes {record}, which is not the size of the block")
    before = member_values(record, [e.var(name) for name in names])
    after = member_values(record, [counterpart.writes.get(name, e.var(name)) for name in names])
    writes = {name: value for name, value in counterpart.writes.items() if name not in names}
    outputs = {name: slot for name, slot in found.outputs.items() if name not in names}
    for path in (path for path, value in after.items() if value is not before[path]):
        slot = CallSlot(position, path)
        writes[interface.label(slot)], outputs[interface.label(slot)] = after[path], slot
    members = {CallSlot(position, path): value for path, value in before.items()}
    return found._replace(
        counterpart=counterpart._replace(writes=writes),
        inputs={name: slot for name, slot in found.inputs.items() if name not in names},
        outputs=outputs,
        members={**found.members, **{s: v for s, v in members.items() if s in interface.inputs}},
    )


def within_members(found: Match, ranges: Mapping[str, tuple[int, int]]) -> Match:
    """Limit a proof to the values that each narrow struct member can hold.

    This applies only where the member is wide enough for its field, whose `ranges` are given.
    """
    limits, types = [found.counterpart.requires], input_types(found.counterpart)
    for name, slot in found.inputs.items():
        ctype, kind = found.interface.inputs[slot], types[name]
        most = (1 << (ctype.bits - 1 if ctype.signed else ctype.bits)) - 1
        least = -most - 1 if ctype.signed and kind.signed else 0
        low, high = ranges.get(slot.path.removeprefix("."), (kind.minimum, kind.maximum))
        if ctype.bits < kind.bits and least <= low and high <= most:
            member = e.var(name, type=kind)
            limits.append(e.binary(e.Operator.LE, member, e.const(min(most, kind.maximum), kind)))
            if kind.signed:
                limits.append(e.binary(e.Operator.GE, member, e.const(least, kind)))
    return found._replace(counterpart=found.counterpart._replace(requires=e.all_of(limits)))


def _is_words(ctype: CType) -> bool:
    return isinstance(ctype, Pointer) and getattr(ctype.target, "bits", 0) == WORD_BITS


def _fits(ctype: CType, parameter: Parameter) -> bool:
    target = ctype.target if isinstance(ctype, Pointer) else ctype
    return {
        "scalar": isinstance(ctype, Integer),
        "words": _is_words(ctype),
        "struct": isinstance(target, CRecord),
        "layout": _is_words(ctype) or isinstance(target, CRecord),
        "bytes": isinstance(ctype, Pointer) and getattr(target, "bits", 0) == 8,
    }[parameter.kind]


def _require_same_slots(found: Match) -> None:
    interface = found.interface
    for slots, present in ((found.inputs, interface.inputs), (found.outputs, interface.outputs)):
        for slot in slots.values():
            if slot not in present:
                raise SignatureError(f"it has no `{interface.label(slot)}` for the schema to match")
    types = input_types(found.counterpart)
    for name, slot in found.inputs.items():
        # A stated precondition says which of a wide parameter's values are covered.
        if interface.inputs[slot].bits > types[name].bits and not found.counterpart.precondition:
            raise SignatureError(
                f"`{interface.label(slot)}` is `{interface.inputs[slot]}`, "
                f"which takes values that the schema's {types[name].bits} bits do not cover"
            )
    for slot in interface.outputs:
        if slot.position == RESULT and slot not in found.outputs.values():
            raise SignatureError(f"the schema has nothing for `{interface.label(slot)}`")
