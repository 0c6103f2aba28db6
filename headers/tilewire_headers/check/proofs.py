"""The proof that a C function equals its counterpart on every input."""

from collections.abc import Iterator
from typing import NamedTuple

import z3

from tilewire.expr import nodes as e
from tilewire.expr.nodes import WORD_BITS, Expr
from tilewire.number_text import show_number
from tilewire.report import Status
from tilewire_headers.check.domain import (
    domain,
    input_types,
    outputs_of,
    preconditions,
    stated_domain,
)
from tilewire_headers.check.signature import Match
from tilewire_headers.findings import HeaderFinding, show_inputs
from tilewire_headers.proof.behaviour import Behaviour, lower, symbol
from tilewire_headers.proof.integers import Number, from_test
from tilewire_headers.proof.logic import Condition, all_of, any_of, negate
from tilewire_headers.proof.solver import Example, differ, find
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import CallSlot
from tilewire_headers.reader.types import Integer, Pointer
from tilewire_headers.terms import to_z3

_WORD = Integer(WORD_BITS)


class Counterexample(NamedTuple):
    """Inputs on which the solver says that the C gives `found` where the schema does not."""

    finding: HeaderFinding
    inputs: dict[CallSlot, int]
    output: CallSlot
    found: int


class Proof:
    """The proof of one function against its counterpart.

    Raises `UnsupportedError` if the function uses C that the prover does not model.
    """

    def __init__(self, header: CHeader, match: Match, timeout_seconds: float) -> None:
        self.match, self.timeout_seconds = match, timeout_seconds
        self.function = match.interface.function
        self._terms = {
            name: symbol(
                match.inputs.get(name, CallSlot(0, name)), Integer(kind.bits, kind.signed)
            ).term
            for name, kind in input_types(match.counterpart).items()
        }
        self.given = {slot: self._number(value) for slot, value in match.given.items()}
        self.behaviour: Behaviour = lower(header, self.function, self.given, lengths=match.lengths)
        self._inputs = self.behaviour.inputs | self.given
        self.inside = self._condition(domain(match.counterpart))

    def fault(self) -> HeaderFinding | None:
        """A finding if some input leads to undefined behaviour, or to C that is not modelled."""
        for kind, rule, status in (
            ("undefined", "undefined-behaviour", Status.FAILS),
            ("unmodelled", "unsupported", Status.UNCHECKED),
        ):
            faults = self.behaviour.faults(kind)
            # Past a point where the lowering gave up, memory holds nothing that can be judged.
            modelled = kind == "unmodelled" or negate(self.behaviour.when("unmodelled"))
            if example := self._find(all_of(modelled, any_of(*(when for _, when in faults)))):
                event = next(event for event, when in faults if example.satisfies(when))
                name = self.function.name
                message = f"in {name}, {event.what}: {self._show(example)}"
                facts = {"inputs": self._labelled(example)}
                return HeaderFinding(rule, name, status, event.place, message, facts=facts)
        return None

    def counterexample(self) -> Counterexample | None:
        """A small input on which an output differs. None means that the two are proved equal."""
        behaviour, match = self.behaviour, self.match
        expected = {s: n for s, n in behaviour.inputs.items() if s in behaviour.outputs}
        for name, value in outputs_of(match.counterpart).items():
            expected[match.outputs[name]] = self._number(value)
        differs = {
            slot: differ(behaviour.outputs[slot], number) for slot, number in expected.items()
        }
        modelled = negate(behaviour.when("unmodelled"))
        example = self._find(all_of(modelled, any_of(*differs.values())))
        if example is None:
            return None
        slot = next(slot for slot, condition in differs.items() if example.satisfies(condition))
        found, wanted = example[behaviour.outputs[slot]], example[expected[slot]]
        finding = difference(match, self._labelled(example), slot, found, wanted)
        return Counterexample(
            finding, {s: example[n] for s, n in self._inputs.items()}, slot, found
        )

    def notes(self) -> Iterator[HeaderFinding]:
        """A note for each precondition that leaves some inputs out of the proof."""
        counterpart, name, place = self.match.counterpart, self.function.name, self.function.place
        if counterpart.precondition:
            message = f"{name} is proved where {counterpart.precondition}"
            yield HeaderFinding("precondition", name, Status.HOLDS, place, message)
        if sum(isinstance(ctype, Pointer) for ctype in self.function.parameters.values()) > 1:
            message = f"{name} is proved where its pointers are not null and do not overlap"
            yield HeaderFinding("precondition", name, Status.HOLDS, place, message)
        stated = self._condition(stated_domain(counterpart))
        if find(all_of(stated, negate(self.inside)), timeout_seconds=self.timeout_seconds):
            needs = " and ".join(dict.fromkeys(preconditions(counterpart)))
            message = f"{name} is proved where its arithmetic is defined in C: {needs}"
            yield HeaderFinding("precondition", name, Status.HOLDS, place, message)

    def is_vacuous(self) -> bool:
        """Whether no input at all is in the domain."""
        return self.inside is not True and not find(
            self.inside, timeout_seconds=self.timeout_seconds
        )

    def _number(self, value: Expr) -> Number:
        term = to_z3(value, self._terms)
        if z3.is_bool(term):
            return from_test(term, _WORD)
        return Number(term, Integer(value.type.bits, value.type.signed))

    def _condition(self, value: Expr) -> Condition:
        return True if value is e.TRUE else to_z3(value, self._terms)

    def _find(self, condition: Condition) -> Example | None:
        """A small input within the domain for which the condition holds, if there is one."""
        if condition is False:
            return None
        unknowns = [n.term for slot, n in self._inputs.items() if slot not in self.match.members]
        unknowns += [term for name, term in self._terms.items() if name not in self.match.inputs]
        return find(all_of(self.inside, condition), unknowns, timeout_seconds=self.timeout_seconds)

    def _labelled(self, example: Example) -> dict[str, int]:
        return {self.match.interface.label(s): example[n] for s, n in self._inputs.items()}

    def _show(self, example: Example) -> str:
        return show_inputs(self._labelled(example))


def difference(
    match: Match, inputs: dict[str, int], output: CallSlot, found: int, wanted: int
) -> HeaderFinding:
    """The finding for an input on which a function and the schema disagree."""
    function, label = match.interface.function, match.interface.label(output)
    message = (
        f"{function.name} differs from the schema: for {show_inputs(inputs)}, "
        f"its {label} is {show_number(found)} and the schema's is {show_number(wanted)}"
    )
    facts = {"inputs": inputs, "output": label, "found": found, "expected": wanted}
    return HeaderFinding(
        "function-differs", function.name, Status.FAILS, function.place, message, facts=facts
    )
