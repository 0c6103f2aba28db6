"""Turns the solver's counterexample into a message, and into a call that compiled C can replay."""

import z3

from tilewire_headers.drift.equivalence_result import DifferingCall, EquivalenceResult
from tilewire_headers.drift.formula import FormulaRun
from tilewire_headers.drift.run_differences import RunDifference
from tilewire_headers.drift.shared_arguments import SharedArguments
from tilewire_headers.findings import show_inputs
from tilewire_headers.proof.actions import RESULT_REGION
from tilewire_headers.proof.logic import Term
from tilewire_headers.proof.memory import PADDING, UNSET
from tilewire_headers.proof.solver import Example
from tilewire_headers.proof.world import (
    PerformedAction,
    external_result,
    is_passed_by_value,
)
from tilewire_headers.reader.interface import RESULT, CallSlot

_MOST_SHOWN = 48
_UNSET_DESCRIPTIONS = {UNSET: "left unset", PADDING: "padding that an initializer need not clear"}


class CounterexampleDescriber:
    """Describes an input on which the old and the new run of a function differ."""

    def __init__(self, caller: SharedArguments, old: FormulaRun, new: FormulaRun) -> None:
        self.caller, self.namer, self.old, self.new = caller, caller.namer, old, new
        self.regions = {s.action.region for run in (old, new) for s in run.world.steps if s.spot}

    def _inputs(self) -> list[tuple[PerformedAction, Term]]:
        """The first few accesses to the caller's memory, each with its bytes before the call."""
        steps = (
            s
            for run in (self.old, self.new)
            for s in run.world.steps
            if s.action.kind in ("load", "store")
        )
        found = {
            (step.spot.key, step.spot.offset, step.action.size_bytes): (step, step.spot)
            for step in steps
            if step.spot and step.action.region[0] not in ("l", RESULT_REGION)
        }
        initial = self.new.world.initial
        return [(s, initial(spot, s.action.size_bytes)) for s, spot in found.values()][:_MOST_SHOWN]

    def unknowns(self) -> list[Term]:
        """The inputs that the solver should make small, so that the example is easy to read."""
        answers = [external_result(step) for step in _steps_with_results(self.old)]
        return [*self.caller.unknowns(), *(term for _, term in self._inputs()), *answers]

    def outcome(
        self, example: Example, difference: RunDifference, *, is_break: bool
    ) -> EquivalenceResult:
        """The result for an example of `difference`. Its reason lists the example's inputs."""
        numbers, others = self.caller.shown(example, self.regions)
        for step, term in self._inputs():
            action, value = step.action, example.value(term)
            if value or (action.kind == "load" and example.satisfies(action.when)):
                place = action.region, action.label, action.operands[0], action.size_bytes
                numbers[self.namer.place(*place, example)] = value
        for step in _steps_with_results(self.old):
            if example.satisfies(step.action.when):
                noun = "volatile read" if step.spot else "call"
                numbers[f"{noun} #{example[step.position] + 1}"] = example.value(
                    external_result(step)
                )
        given = ", ".join([*others, show_inputs(numbers)] if numbers or not others else others)
        text = difference.describe(example)
        before = after = ""
        if difference.values:
            before, after = (_describe_unset(n.term, example) for n in difference.values)
        if before or after:
            what = text.rpartition(" was ")[0]
            text = f"{what} {f'was {before}' if before else 'was set'} and is now {after or 'set'}"
            is_break = is_break and not before and after == _UNSET_DESCRIPTIONS[UNSET]
            return EquivalenceResult("differs" if is_break else "undecided", f"for {given}, {text}")
        if is_break:
            return EquivalenceResult(
                "differs", f"for {given}, {text}", self._witness(example, difference)
            )
        happening = (what for _, what, when in self.old.faults if example.satisfies(when))
        remark = next(happening, None) if difference.values else None
        return EquivalenceResult(
            "undecided", f"for {given}, {text}" + (f" (there {remark})" if remark else "")
        )

    def _witness(self, example: Example, difference: RunDifference) -> DifferingCall | None:
        """The example as a call for compiled C, or None if it needs globals, devices or macros."""
        is_plain = all(region[0] == "p" or is_passed_by_value(region) for region in self.regions)
        pointers = self.caller.pointers
        if not (is_plain and difference.values and all(map(example.value, pointers.values()))):
            return None
        if self.caller.open or self.old.world.effects or self.new.world.effects:
            return None
        output = CallSlot(RESULT)
        if difference.step:
            region = difference.step.action.region
            position = RESULT if region == RESULT_REGION else int(region[1:])
            output = CallSlot(position, difference.step.action.label or "?")

        def byte_at(position: int, offset: int) -> int:
            base = self.namer.base(f"{'p' if position in pointers else 'v'}{position}")
            return example.value(self.new.world.memory(base + offset))

        arguments = {CallSlot(n): example[number] for n, number in self.caller.numbers.items()}
        before, after = (example[number] for number in difference.values)
        return DifferingCall(arguments, output, before, after, byte_at if self.regions else None)


def _steps_with_results(run: FormulaRun) -> list[PerformedAction]:
    """The first few volatile reads, and calls that give a value."""
    return [s for s in run.world.effects if s.action.kind != "write" and s.action.size_bytes][:8]


def _describe_unset(term: Term, example: Example) -> str:
    """Say why a value is arbitrary in this example, if it comes from bytes that nothing set."""
    for name, words in _UNSET_DESCRIPTIONS.items():
        junk = z3.BitVec(name, 8)
        other = z3.substitute(term, (junk, z3.BitVecVal(example.value(junk) ^ 0xFF, 8)))
        if example.value(other) != example.value(term):
            return words
    return ""
