"""The state of one symbolic execution: names, paths, and the events and actions met on the way."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, TypeVar

import z3

from tilewire_headers.findings import Place
from tilewire_headers.proof.actions import ActionKind, ObservableAction
from tilewire_headers.proof.budget import FUNCTION_STEPS
from tilewire_headers.proof.integers import EventKind, IntegerOperators, Number
from tilewire_headers.proof.logic import (
    Condition,
    Term,
    all_of,
    any_of,
    decide_by_rewriting,
    negate,
)
from tilewire_headers.proof.memory import Aggregate, PathState, VariableStore
from tilewire_headers.proof.open_types import OpenNumber
from tilewire_headers.proof.pointers import Address, Location, Root, Type, Variable
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.header import CHeader

Value = Number | OpenNumber | Address | Aggregate | None
T = TypeVar("T")

EVERY_REGION = "*"
"""The root for a call to an external function, which may access any region."""


class ExecutionEvent(NamedTuple):
    """Something that happens at a place for some inputs, such as an overflow. See `EventKind`."""

    kind: EventKind
    what: str
    place: Place
    reached: Condition
    happens: Callable[[], Condition]
    term: Term
    """What the operation yields, where it yields something."""

    def condition(self) -> Condition:
        """The condition that the event is reached and happens."""
        return all_of(self.reached, self.happens())


class ObjectAccess(NamedTuple):
    """The range of bits in a variable or region that an expression may read or write."""

    root: Root
    written: bool
    start: float = float("-inf")
    end: float = float("inf")

    def meets(self, other: "ObjectAccess") -> bool:
        """Whether both may touch the same bit."""
        if EVERY_REGION in (self.root, other.root):
            return isinstance(self.root, str) and isinstance(other.root, str)
        return self.root == other.root and self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class TypeName:
    """What a `typedef` inside a function declares."""

    type: Type
    qualifiers: frozenset[str]


class ExecutorCore:
    """The executor's lowest layer. It keeps the scopes and the paths, and records what happens."""

    has_world = False
    """Whether the function may act on memory that is not one of its variables."""

    def __init__(self, header: CHeader, place: Place, *, saturate: bool = False) -> None:
        self.header, self.scope, self.place = header, header.scope, place
        self.arithmetic = IntegerOperators(
            self.scope.integer(["int"]), self.report, saturate=saturate, masks=self.has_world
        )
        self.pointer_bits = self.scope.bits["size_t"]
        self.memory = VariableStore(self.pointer_bits, self.scope.big_endian, {})
        self.state = PathState(True, {})
        self.context: Condition = True
        """The condition under which the current function was called."""
        self.names: ChainMap[str, Location | Number | TypeName] = ChainMap()
        self.events: list[ExecutionEvent] = []
        self.actions: list[ObservableAction] = []
        self.accesses: list[ObjectAccess] = []
        self.steps, self.step_limit = 0, FUNCTION_STEPS
        self._stopped: Condition = False

    def unsupported(self, what: str) -> UnsupportedError:
        """The error to raise for C that the prover cannot execute."""
        return UnsupportedError(self.place, f"{what} is not supported")

    def count_steps(self, steps: int = 1) -> None:
        """Count work against the limit for one function."""
        self.steps += steps
        if self.steps > self.step_limit:
            raise self.unsupported(f"running more than the limit of {self.step_limit:,} steps")

    def report(
        self, kind: EventKind, what: str, happens: Callable[[], Condition], term: Term = None
    ) -> None:
        """Record an event on the current path. `happens` builds its condition, only if needed."""
        reached = all_of(self.context, self.state.guard)
        if reached is not False:
            self.events.append(ExecutionEvent(kind, what, self.place, reached, happens, term))
            if kind == "stop" and self.has_world:
                self._stopped = any_of(
                    self._stopped, decide_by_rewriting(self.events[-1].condition())
                )

    def act(self, kind: ActionKind, region: str, size_bytes: int, label: str, *on: Term) -> Term:
        """Record an action on the current path, and return the unknown for its result, if any."""
        self.count_steps(5)
        when = all_of(self.context, self.state.guard)
        if kind in ("read", "write", "call"):
            when = all_of(when, negate(self._stopped))
        gives = kind in ("load", "read", "call") and size_bytes
        result = z3.BitVec(f"action{len(self.actions)}", size_bytes * 8) if gives else None
        self.actions.append(ObservableAction(kind, region, size_bytes, label, when, on, result))
        return result

    def branch(
        self, condition: Condition, then: Callable[[], T], otherwise: Callable[[], T]
    ) -> tuple[T, T]:
        """Run both sides of a condition that depends on the input, and merge their paths."""
        before = self.state
        self.state = entered = before.under(condition)
        first, after = then(), self.state
        self.state = other = before.under(negate(condition))
        second = otherwise()
        nobody_left = after.guard is entered.guard and self.state.guard is other.guard
        self.state = self.merge(after, self.state, condition)
        if nobody_left:
            self.state = self.state._replace(guard=before.guard)
        return first, second

    def merge(
        self, then: PathState, otherwise: PathState, condition: Condition = None
    ) -> PathState:
        """Join two paths, and count the work."""
        if then.guard is not False and otherwise.guard is not False:
            changed = (p for v, p in then.contents.items() if p is not otherwise.contents.get(v))
            self.count_steps(sum(1 + len(pieces) // 16 for pieces in changed))
        return self.memory.merge(then, otherwise, condition)

    def mark(self) -> tuple[int, int]:
        """The numbers of accesses and actions so far, for `refuse_order_dependence`."""
        return len(self.accesses), len(self.actions)

    def unordered(self, operands: Sequence[Callable[[], T]]) -> list[T]:
        """Evaluate operands whose order C leaves open, refusing those for which it matters."""
        first, values = self.mark(), []
        for operand in operands:
            middle = self.mark()
            values.append(operand())
            self.refuse_order_dependence(first, middle)
        return values

    def refuse_order_dependence(self, first: tuple[int, int], second: tuple[int, int]) -> None:
        """Refuse operands whose result depends on their order of evaluation, as in `a++ + a`.

        `first` is the `mark` before the earlier operands, and `second` the one before the last.
        Volatile accesses on both sides are allowed, and are flagged as having no fixed order.
        """
        later = self.accesses[second[0] :]
        self.count_steps((second[0] - first[0]) // 512)
        if later and any(access.written for access in self.accesses[first[0] :]):
            earlier = set(self.accesses[first[0] : second[0]])
            self.count_steps(len(earlier) * len(later) // 64)
            for b, a in product(later, earlier):
                if (a.written or b.written) and a.meets(b):
                    name = f"`{a.root.name}`" if isinstance(a.root, Variable) else "memory"
                    raise self.unsupported(f"changing and using {name} in no fixed order")
        if any(action.kind in ("read", "write") for action in self.actions[second[1] :]):
            numbers = range(first[1], len(self.actions))
            volatile = [n for n in numbers if self.actions[n].kind in ("read", "write")]
            if volatile[0] < second[1]:
                for n in volatile:
                    self.actions[n] = self.actions[n]._replace(ordered=False)

    @contextmanager
    def unevaluated(self) -> Iterator[None]:
        """Evaluate only to learn a type: nothing that happens meanwhile counts."""
        state, stopped, (accesses, actions) = self.state, self._stopped, self.mark()
        events = len(self.events)
        self.state = state.under(True)
        yield
        self.state, self._stopped = state, stopped
        self.events[events:] = [event for event in self.events[events:] if event.kind == "invalid"]
        del self.accesses[accesses:], self.actions[actions:]

    @contextmanager
    def block(self) -> Iterator[None]:
        """Enter a C scope. Its variables are dropped when it ends."""
        self.names = self.names.new_child()
        yield
        ended = {item.root for item in self.names.maps[0].values() if isinstance(item, Location)}
        self.names = self.names.parents
        if ended:
            contents = {v: pieces for v, pieces in self.state.contents.items() if v not in ended}
            self.state = self.state._replace(contents=contents)
