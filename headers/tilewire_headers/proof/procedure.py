"""Runs a C function symbolically for `diff`: its result, and its actions on memory, in order."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeVar

import z3

from tilewire_headers.proof.actions import RESULT_REGION, ObservableAction
from tilewire_headers.proof.budget import ProofBudget
from tilewire_headers.proof.integers import EventKind, Number
from tilewire_headers.proof.logic import Condition, Term, decide_by_rewriting
from tilewire_headers.proof.machine import Value
from tilewire_headers.proof.memory import Aggregate
from tilewire_headers.proof.open_types import OpenNumber
from tilewire_headers.proof.pointers import Address, EscapeError, Type
from tilewire_headers.proof.statements import Executor
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.tokens import digest
from tilewire_headers.reader.types import Array, CRecord, CType, Integer, Pointer, size_bits

FAULT_KINDS = ("undefined", "overflow", "stop", "invalid", "unmodelled")


class PassedType(NamedTuple):
    """The type of a parameter or of the result, as far as a comparison needs it."""

    form: Literal["void", "integer", "pointer", "struct", "open"]
    """`open` is a macro's argument, or a result whose type follows from the arguments'."""
    bits: int = 0
    signed: bool = False
    name: str = ""
    """How C spells the struct, or the type that the pointer leads to."""
    shape: str = ""
    """A hash of the offsets and types of its scalars, whatever they are called."""
    extent_bytes: int = 0
    """The bytes that a pointer is declared to lead to."""
    restrict: bool = False

    def integer(self) -> Integer:
        """The type as an integer of the same width and sign."""
        return Integer(self.bits, self.signed, self.bits == 1)


class Procedure(NamedTuple):
    """One function on unknown arguments and unknown memory. Argument n is the unknown `in{n}`."""

    takes: tuple[PassedType, ...]
    gives: PassedType
    result: tuple[Term, ...]
    """Empty, or the value. An open type adds whether it has 64 bits and whether it is signed."""
    actions: list[ObservableAction]
    faults: list[tuple[EventKind, str, Condition]]
    """The kind of each event that may happen, its description, and when it happens."""
    pointer_bits: int
    big_endian: bool


class WorldExecutor(Executor):
    """An executor that may follow any pointer, and records such accesses as actions."""

    has_world = True

    def finish(self, takes: list[PassedType], value: Value) -> Procedure:
        """Collect the execution into a `Procedure` that returns `value`."""
        gives = PassedType("void")
        result: tuple[Term, ...] = ()
        if isinstance(value, Aggregate):
            gives = passed_type_of(value.type, self.pointer_bits)
            place = self.region(RESULT_REGION, value.type)
            self.write(place, value._replace(source=None))
        elif isinstance(value, Address):
            gives = passed_type_of(Pointer(value.target), self.pointer_bits)
            if marks := sorted(value.qualifiers - {"const"}):
                gives = gives._replace(name=" ".join([*marks, gives.name]), shape="")
            result = (value.number(self.pointer_bits).term,)
        elif isinstance(value, OpenNumber):
            gives, result = PassedType("open", 64), (value.term, value.type.wide, value.type.signed)
        elif value is not None:
            gives, result = passed_type_of(value.type, self.pointer_bits), (value.term,)
        events = (event for event in self.events if event.kind in FAULT_KINDS)
        faults = [(event.kind, event.what, event.condition()) for event in events]
        faults = [fault for fault in faults if fault[2] is not False]
        if len(faults) < 64:  # each rewriting walks the whole term
            faults = [fault for fault in faults if decide_by_rewriting(fault[2]) is not False]
        target = self.pointer_bits, self.scope.big_endian
        return Procedure(tuple(takes), gives, result, self.actions, faults, *target)


E = TypeVar("E", bound=WorldExecutor)


def execute(make: Callable[[], E], run: Callable[[E], Procedure], budget: ProofBudget) -> Procedure:
    """Run an executor, and start again whenever a variable turns out to need an address."""
    escaping: set[tuple[str, str]] = set()
    steps, limit = 0, budget.step_limit()
    while True:
        executor = make()
        executor.escaping, executor.steps, executor.step_limit = escaping, steps, limit
        try:
            return run(executor)
        except EscapeError as error:
            if error.variable.key in escaping:
                raise executor.unsupported(f"the address of {error}") from None
            escaping.add(error.variable.key)
        except RecursionError:
            raise executor.unsupported("nesting this deep") from None
        finally:
            budget.steps += executor.steps - steps
            steps = executor.steps


def lower_function(header: CHeader, function: CFunction, budget: ProofBudget) -> Procedure:
    """Execute a function symbolically. Raises `UnsupportedError` for C beyond the prover."""
    declared = getattr(header.scope.definitions[function.name].node.type, "args", None)
    nodes = getattr(declared, "params", ())

    def run(executor: WorldExecutor) -> Procedure:
        takes, arguments = [], []
        for position, ctype in enumerate(function.parameters.values()):
            arguments.append(_argument(executor, position, ctype))
            tree = nodes[position].type
            marks = getattr(tree, "quals", None) or getattr(tree, "dim_quals", None) or ()
            passed = passed_type_of(ctype, executor.pointer_bits)
            takes.append(passed._replace(restrict="restrict" in marks))
        return executor.finish(takes, executor.run(function, arguments))

    return execute(lambda: WorldExecutor(header, function.place), run, budget)


def passed_type_of(ctype: CType, pointer_bits: int) -> PassedType:
    """Describe the type of a parameter or a result."""
    if isinstance(ctype, Integer):
        return PassedType("integer", ctype.bits, ctype.signed)
    if not isinstance(ctype, Pointer):
        return PassedType("struct", name=str(ctype), shape=_shape(ctype, {}))
    extent_bytes = (size_bits(ctype.target) or 0) // 8 * (ctype.length or 1)
    name, shape = str(ctype.target), _shape(ctype.target, {})
    return PassedType("pointer", pointer_bits, False, name, shape, extent_bytes)


def _argument(executor: WorldExecutor, position: int, ctype: CType) -> Value:
    if isinstance(ctype, Integer):
        return Number(z3.BitVec(f"in{position}", ctype.bits), ctype)
    if isinstance(ctype, Pointer):
        target = ctype.target if isinstance(ctype.target, CRecord) else Array(ctype.target, 0)
        base = z3.BitVec(f"in{position}", executor.pointer_bits)
        location = executor.region(f"p{position}", target, base)
        return executor.address_of(location)._replace(target=ctype.target)
    if isinstance(ctype, CRecord) and ctype.size_bytes:
        value = executor.read(executor.region(f"v{position}", ctype))
        assert isinstance(value, Aggregate)
        return value._replace(source=None)
    raise executor.unsupported(f"parameter {position + 1}, of the type `{ctype}`,")


def _shape(ctype: Type, known: dict[CRecord, str]) -> str:
    """A hash of a type's offsets and scalar types, which ignores the names of members."""
    if isinstance(ctype, Array):
        return digest([_shape(ctype.element, known), str(ctype.length)], 8)
    if not isinstance(ctype, CRecord) or ctype.size_bytes is None:
        return digest([str(ctype)], 8)
    if ctype not in known:
        members = (f"{m.offset_bits}:{_shape(m.type, known)}" for m in ctype.members.values())
        known[ctype] = digest([str(ctype.size_bytes), *members], 8)
    return known[ctype]
