"""Runs a C function symbolically for `check`: each integer output as a term over the inputs."""

from collections.abc import Mapping
from typing import NamedTuple

import z3

from tilewire_headers.proof.integers import Number, convert
from tilewire_headers.proof.logic import Condition, all_of, any_of, decide_by_rewriting, negate
from tilewire_headers.proof.machine import ExecutionEvent, Value
from tilewire_headers.proof.memory import Aggregate, ValuePiece
from tilewire_headers.proof.pointers import EscapeError, Location, Variable
from tilewire_headers.proof.statements import Executor
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import RESULT, CallSlot, Interface, interface_of
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.types import Array, CRecord, CType, Integer, Pointer


class Behaviour(NamedTuple):
    """The outputs of one function on symbolic inputs, and the events on the way."""

    interface: Interface
    inputs: dict[CallSlot, Number]
    outputs: dict[CallSlot, Number]
    events: list[ExecutionEvent]
    called: set[str]
    """The function itself and all that it calls."""
    lengths: Mapping[int, int] | None

    def faults(self, kind: str) -> list[tuple[ExecutionEvent, Condition]]:
        """Each event of a kind that may happen, with its condition.

        Signed overflow and stops, such as a failed `assert`, count as "undefined" here.
        """
        kinds = ("undefined", "overflow", "stop") if kind == "undefined" else (kind,)
        found = (
            (event, decide_by_rewriting(event.condition()))
            for event in self.events
            if event.kind in kinds
        )
        return [(event, when) for event, when in found if when is not False]

    def when(self, kind: str) -> Condition:
        """The condition that any event of this kind happens."""
        return any_of(*(when for _, when in self.faults(kind)))


def symbol(slot: CallSlot, ctype: Integer) -> Number:
    """The unknown that stands for an input."""
    return Number(z3.BitVec(f"in{slot.position}{slot.path}", ctype.bits), ctype)


def signature_of(header: CHeader, name: str) -> CFunction:
    """A function's signature, with the bounds of its array parameters evaluated."""
    evaluator = Executor(header, header.functions[name].place)

    def bound(node: object) -> int | None:
        try:
            return evaluator.fixed(node)
        except UnsupportedError:
            return None

    return header.scope.function(name, bound)


def lower(
    header: CHeader,
    function: CFunction,
    given: Mapping[CallSlot, Number] | None = None,
    *,
    lengths: Mapping[int, int] | None = None,
    saturate: bool = False,
) -> Behaviour:
    """Execute a function symbolically. Inputs that are not `given` are unknowns.

    Given inputs are converted as a call would. Pointer parameters are taken to be valid and
    not to overlap.
    Raises `UnsupportedError` for C that is not lowered.
    """
    interface = interface_of(function, lengths)
    given = given or {}
    inputs = {
        slot: convert(given[slot], ctype) if slot in given else symbol(slot, ctype)
        for slot, ctype in interface.inputs.items()
    }
    executor = Executor(header, function.place, saturate=saturate)
    executor.step_limit += 8 * len(inputs)
    try:
        outputs = _execute(executor, interface, inputs, set(lengths or ()))
    except EscapeError as error:
        what = f"a pointer to `{error}` that is used as a number, or that depends on the input,"
        raise executor.unsupported(what) from None
    except RecursionError:
        raise executor.unsupported("nesting this deep") from None
    return Behaviour(interface, inputs, outputs, executor.events, executor.called, lengths)


def _execute(
    executor: Executor, interface: Interface, inputs: Mapping[CallSlot, Number], sized: set[int]
) -> dict[CallSlot, Number]:
    function = interface.function
    objects: list[tuple[int, Location]] = []
    arguments: list[Value] = []
    for position, (name, declared) in enumerate(function.parameters.items()):
        ctype = interface.objects[position]
        assumed = isinstance(declared, Pointer) and not declared.length and position not in sized
        location = executor.allocate(name, ctype, open_ended=assumed or _has_tail(ctype))
        for path, scalar in executor.scalars(location):
            executor.write(scalar, inputs[CallSlot(position, path)])
        if isinstance(declared, Pointer):
            _fill_padding(executor, location)
            objects.append((position, location))
            arguments.append(executor.address_of(location)._replace(target=declared.target))
        else:
            arguments.append(executor.read(location))
    result = executor.run(function, arguments)
    outputs = {CallSlot(RESULT): result} if isinstance(result, Number) else {}
    if isinstance(result, Aggregate):
        objects.insert(0, (RESULT, executor.allocate("the result", result.type)))
        executor.write(objects[0][1], result)
    for position, location in objects:
        for path, scalar in executor.scalars(location):
            slot = CallSlot(position, path)
            outputs[slot] = _final_value(executor, scalar, interface.label(slot))
    return outputs


def _final_value(executor: Executor, scalar: Location, label: str) -> Number:
    assert isinstance(scalar.type, Integer)
    pieces = executor.read_bits(scalar, executor.width_of(scalar))
    defined = all_of(*(piece.defined for piece in pieces))
    if defined is not True:
        executor.report("undefined", f"`{label}` is left unset", lambda: negate(defined))
    value = pieces[0].value if len(pieces) == 1 else None
    return convert(
        value if isinstance(value, Number) else executor.memory.joined(pieces), scalar.type
    )


def _fill_padding(executor: Executor, location: Location) -> None:
    """Give the bits between the members of a caller's object unknown values."""
    assert isinstance(location.root, Variable)
    pieces = list(executor.memory.contents(executor.state, location.root))
    for n, (start, bits, value, _) in enumerate(pieces):
        if value is None:
            unknown = z3.BitVec(f"padding of {location.root.name} at {start}", bits)
            pieces[n] = ValuePiece(start, bits, Number(unknown, Integer(bits)), True)
    executor.state.contents[location.root] = pieces


def _has_tail(ctype: CType) -> bool:
    """Whether an object ends in a flexible array, and so may be longer than its type."""
    if isinstance(ctype, CRecord) and ctype.members:
        return _has_tail(list(ctype.members.values())[-1].type)
    return isinstance(ctype, Array) and (not ctype.length or _has_tail(ctype.element))
