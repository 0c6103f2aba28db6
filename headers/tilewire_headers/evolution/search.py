"""Prove obligations with the solver, and collect the counterexamples."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator
from tilewire_headers.evolution.obligations import Obligation
from tilewire_headers.proof.integers import Number
from tilewire_headers.proof.solver import SolverTimeoutError, find
from tilewire_headers.reader.types import Integer
from tilewire_headers.terms import to_z3

_SMALL_CONTEXT_MASK = 0xF
_Example = Callable[[Expr], int]
"""Gives any expression's value for one block."""


class Break(NamedTuple):
    """A block that the host may send, and that the kernel does not run as it was meant."""

    subject: str
    kind: str
    """`silent`, `refused`, or `untried` if only a host-level rule of the kernel's version fails."""
    message: str
    words: Sequence[int]
    values: Mapping[str, int]
    """What each side makes of the subject, and any build or descriptor values that it takes."""


@dataclass
class Compatibility:
    """Whether one version's host works with another version's kernel, with the evidence."""

    breaks: list[Break] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    """What the solver did not settle, and changes that it cannot judge."""
    assumptions: list[str] = field(default_factory=list)
    proved_count: int = 0

    @property
    def verdict(self) -> str:
        """`compatible`, `incompatible` or `undecided`."""
        return "incompatible" if self.breaks else "undecided" if self.undecided else "compatible"


class BreakSearch:
    """Runs the solver for one pairing of host and kernel, and accumulates `result`."""

    def __init__(self, word_count: int, timeout_seconds: float):
        self.result = Compatibility()
        self._words = [e.word(index) for index in range(word_count)]
        self._timeout_seconds = timeout_seconds
        self.small_masks: Mapping[str, int] = {}
        """Masks to try first. An example within them is found sooner and is easier to read."""
        self._small: dict[Expr, _Example | None] = {}

    def is_possible(self, conditions: Sequence[Expr], question: str) -> bool:
        """Whether some block meets the conditions. No answer leaves the result undecided."""
        try:
            return self._find(conditions) is not None
        except SolverTimeoutError:
            self.result.undecided.append(f"The solver ran out of time on {question}.")
            return True

    def is_excluded(self, given: Sequence[Expr], condition: Expr) -> bool:
        """Try to prove that no block meets `condition`, from the conditions on the same words.

        False means "not proved", and not "refuted".
        """
        read = set(e.variables(condition))
        near = [part for part in given if read.issuperset(e.variables(part))]
        try:
            if e.negate(condition) in given:
                return True
            return self._ask(e.all_of([*near, condition])) is None
        except SolverTimeoutError:
            return False

    def require(self, given: Sequence[Expr], obligation: Obligation) -> None:
        """Prove an obligation for every block that meets `given`, or record one that fails it."""
        subject, kind, holds, message, shown = obligation
        if any((found.subject, found.kind) == (subject, kind) for found in self.result.breaks):
            return
        # Most obligations are untouched by a change, and are then among the host's own rules.
        fails = e.negate(e.all_of(part for part in e.conjuncts(holds) if part not in given))
        try:
            is_proved = fails is e.FALSE or self.is_excluded(given, fails)
            example = None if is_proved else self._example(given, fails)
        except SolverTimeoutError:
            self.result.undecided.append(f"The solver ran out of time on {subject}.")
            return
        if example is None:
            self.result.proved_count += 1
            return
        inputs = e.variables(fails, *shown.values())
        values = {name: example(value) for name, value in shown.items()}
        values |= {v.name: example(v) for v in inputs if v not in self._words}
        words = [example(word) for word in self._words]
        self.result.breaks.append(Break(subject, kind, message, words, values))

    def _example(self, given: Sequence[Expr], fails: Expr) -> _Example | None:
        """A counterexample. If possible, a small legal block changed only where `fails` reads."""
        if self._find([*given, fails]) is None:
            return None
        legal = e.all_of(given)
        if legal not in self._small:
            self._small[legal] = self._find(given, shrink=True)
        if small := self._small[legal]:
            kept = set(e.variables(legal)) - set(e.variables(fails))
            pins = [
                e.binary(Operator.EQ, v, e.const(small(v))) for v in e.variables(legal) if v in kept
            ]
            if found := self._find([*pins, *given, fails], shrink=True):
                return found
        return self._find([*given, fails], shrink=True)

    def _find(self, conditions: Sequence[Expr], *, shrink: bool = False) -> _Example | None:
        condition = e.all_of(conditions)
        # Masked inputs shrink the solver's dividers and multipliers to a few bits.
        masked = {
            v.name: e.binary(
                Operator.AND, v, e.const(self.small_masks.get(v.name, _SMALL_CONTEXT_MASK))
            )
            for v in e.variables(condition)
        }
        with suppress(SolverTimeoutError):
            if found := self._ask(e.substitute(condition, masked), shrink=shrink):
                return lambda value: found(e.substitute(value, masked))
        return self._ask(condition, shrink=shrink)

    def _ask(self, condition: Expr, *, shrink: bool = False) -> _Example | None:
        unknowns = [to_z3(variable) for variable in e.variables(condition)] if shrink else []
        found = find(to_z3(condition), unknowns, timeout_seconds=self._timeout_seconds)
        if found is None:
            return None
        return lambda value: found[Number(to_z3(e.number(value)), _c_type(value))]


def _c_type(value: Expr) -> Integer:
    return Integer(value.type.bits, value.type.signed)
