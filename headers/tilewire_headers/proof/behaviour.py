"""What a C function does, as solver terms over its inputs."""

from collections.abc import Mapping
from typing import NamedTuple

import z3

from tilewire_headers.proof.integers import Number, constant, convert
from tilewire_headers.proof.logic import Condition, any_of, negate, settle
from tilewire_headers.proof.machine import INDEX, Event, Value
from tilewire_headers.proof.memory import Address, Aggregate, Cell, Location, PointerMergeError
from tilewire_headers.proof.statements import Executor
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import RESULT, Interface, Slot, interface_of
from tilewire_headers.reader.scope import Function
from tilewire_headers.reader.types import Array, Integer, Pointer, leaves


class Behaviour(NamedTuple):
    """One function on symbolic inputs."""

    interface: Interface
    inputs: dict[Slot, Number]
    outputs: dict[Slot, Number]
    events: list[Event]
    called: set[str]
    """The function itself and all that it calls."""
    lengths: Mapping[int, int] | None

    def faults(self, kind: str) -> list[tuple[Event, Condition]]:
        """The events of a kind that rewriting alone does not rule out, with when each happens."""
        found = ((event, settle(event.condition())) for event in self.events if event.kind == kind)
        return [(event, when) for event, when in found if when is not False]

    def when(self, kind: str) -> Condition:
        """When any event of a kind happens."""
        return any_of(*(when for _, when in self.faults(kind)))


def symbol(slot: Slot, ctype: Integer) -> Number:
    """The unknown that stands for an input."""
    return Number(z3.BitVec(f"in{slot.position}{slot.path}", ctype.bits), ctype)


def signature_of(header: CHeader, name: str) -> Function:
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
    function: Function,
    given: Mapping[Slot, Number] | None = None,
    *,
    lengths: Mapping[int, int] | None = None,
    saturate: bool = False,
) -> Behaviour:
    """Execute a function symbolically. Inputs that are not `given` are unknowns.

    Given inputs are converted as a call would. Pointer parameters are taken not to overlap.
    Raises `UnsupportedError` for C that is not lowered.
    """
    interface = interface_of(function, lengths)
    given = given or {}
    inputs = {
        slot: convert(given[slot], ctype) if slot in given else symbol(slot, ctype)
        for slot, ctype in interface.inputs.items()
    }
    executor = Executor(header, function.place, saturate=saturate)
    try:
        outputs = _execute(executor, interface, inputs, set(lengths or ()))
    except PointerMergeError:
        raise executor.unsupported("a pointer whose target depends on the input") from None
    except RecursionError:
        raise executor.unsupported("nesting this deep") from None
    return Behaviour(interface, inputs, outputs, executor.events, executor.called, lengths)


def _execute(
    executor: Executor, interface: Interface, inputs: Mapping[Slot, Number], sized: set[int]
) -> dict[Slot, Number]:
    function = interface.function
    objects: list[Location] = []
    arguments: list[Value] = []
    for position, (name, declared) in enumerate(function.parameters.items()):
        ctype = interface.objects[position]
        assumed = isinstance(declared, Pointer) and not declared.length and position not in sized
        location = executor.allocate(name, ctype, assumed_length=assumed)
        for path, scalar, offset in leaves(ctype):
            executor.write(location.inner(scalar, offset), inputs[Slot(position, path)])
        objects.append(location)
        by_address = isinstance(declared, Pointer) and not isinstance(ctype, Array)
        arguments.append(
            Address(location, 1, constant(0, INDEX)) if by_address else executor.read(location)
        )
    result = executor.run(function, arguments)
    cells = {Slot(RESULT): Cell(result)} if isinstance(result, Number) else {}
    if isinstance(result, Aggregate):
        cells = {Slot(RESULT, path): cell for path, cell in result.cells.items()}
    for position, location in enumerate(objects):
        for path, scalar, offset in leaves(location.type):
            if Slot(position, path) in interface.outputs:
                cells[Slot(position, path)] = executor.peek(location.inner(scalar, offset))
    for slot, (_, defined) in cells.items():
        if defined is not True:
            what = f"`{interface.label(slot)}` is left unset"
            executor.report("undefined", what, lambda defined=defined: negate(defined))  # type: ignore[misc]
    return {slot: cell.value for slot, cell in cells.items() if isinstance(cell.value, Number)}
