"""Whether two versions of a function compute the same."""

from typing import Literal, NamedTuple

import z3

from tilewire.errors import CannotCheckError
from tilewire.number_text import show_number
from tilewire_headers.drift.formula import Meaning
from tilewire_headers.drift.routines import Routine
from tilewire_headers.drift.snapshot import Snapshot
from tilewire_headers.findings import show_inputs
from tilewire_headers.proof.behaviour import signature_of, symbol
from tilewire_headers.proof.integers import Number, convert
from tilewire_headers.proof.logic import Term, all_of, any_of, negate
from tilewire_headers.proof.solver import SolverTimeoutError, differ, find
from tilewire_headers.reader.compiled import Program
from tilewire_headers.reader.interface import RESULT, Slot, interface_of

_NEVER_DEFINED = "the old one's behaviour is undefined on every input"


class Outcome(NamedTuple):
    """A verdict, with its reason or its counterexample."""

    verdict: Literal["equal", "differs", "undecided"]
    why: str = ""
    inputs: dict[Slot, int] | None = None
    results: tuple[Slot, int, int] | None = None
    """The output that differs, with its old and its new value."""


def equivalent(old: Routine, new: Routine, *, timeout_seconds: float) -> Outcome:
    """Compare them on every input for which the old one is defined."""
    if old.fingerprint == new.fingerprint:
        return Outcome("equal")
    if len(old.parameters) != len(new.parameters):
        return Outcome(
            "differs", f"it takes {len(new.parameters)} parameter(s), not {len(old.parameters)}"
        )
    outcome = _compare(old, new, wide=False, timeout_seconds=timeout_seconds)
    if outcome.verdict != "differs" and (old.wide_meaning or new.wide_meaning):
        wide = _compare(old, new, wide=True, timeout_seconds=timeout_seconds)
        if wide.verdict == "differs":
            return Outcome("differs", f"with 64-bit arguments, {wide.why}")
        outcome = wide if outcome.verdict == "equal" or outcome.why == _NEVER_DEFINED else outcome
    if outcome.verdict == "equal" and (caveat := new.caveat or old.caveat):
        return Outcome("undecided", f"its results are equal, but {caveat}")
    return outcome


def _compare(old: Routine, new: Routine, *, wide: bool, timeout_seconds: float) -> Outcome:
    before, after = (((wide and r.wide_meaning) or r.meaning)() for r in (old, new))
    if isinstance(before, str) or isinstance(after, str):
        return Outcome("undecided", before if isinstance(before, str) else str(after))
    before = _widened(before, after)
    aligned = _align(before, after)
    if aligned is None:
        return Outcome(
            "differs", f"what it takes or gives changed: {old.signature} is now {new.signature}"
        )
    try:
        return _prove(before, aligned, new.parameters, timeout_seconds)
    except SolverTimeoutError as error:
        return Outcome("undecided", str(error))


def replay(name: str, outcome: Outcome, old: Snapshot, new: Snapshot) -> Outcome:
    """Run a counterexample through each side that is C. A lock has no code to run."""
    if outcome.inputs is None or outcome.results is None:
        return outcome
    slot, replayed = outcome.results[0], False
    for snapshot, predicted in zip((old, new), outcome.results[1:], strict=True):
        if snapshot.header is None or name not in snapshot.header.functions:
            continue
        interface = interface_of(signature_of(snapshot.header, name))
        if not outcome.inputs.keys() | {slot} <= interface.inputs.keys() | interface.outputs.keys():
            continue
        try:
            got = Program(snapshot.header, [interface]).call(name, outcome.inputs)[slot]
        except CannotCheckError:
            continue
        if got != predicted and interface.inputs.keys() == outcome.inputs.keys():
            return Outcome(
                "undecided", f"{outcome.why}, but the compiled C gives {show_number(got)}"
            )
        replayed |= got == predicted
    return outcome._replace(why=outcome.why + " (replayed through the compiled C)" * replayed)


def _widened(before: Meaning, after: Meaning) -> Meaning:
    """The old meaning over each wider parameter, since a caller may pass what it used to cut."""
    wider = {
        slot: symbol(slot, number.type)
        for slot, number in after.inputs.items()
        if not slot.path and slot in before.inputs
        if number.type.bits > before.inputs[slot].type.bits
    }
    moved = _given(before, wider)
    return moved._replace(inputs=moved.inputs | wider)


def _given(meaning: Meaning, values: dict[Slot, Number]) -> Meaning:
    """A meaning with these values, converted as in a call, in place of its own unknowns."""
    pairs = [
        (number.term, convert(values[slot], number.type).term)
        for slot, number in meaning.inputs.items()
        if slot in values
    ]

    def moved(term: Term) -> Term:
        return z3.substitute(term, *pairs) if pairs else term

    inputs, outputs = (
        {slot: Number(moved(n.term), n.type) for slot, n in table.items()}
        for table in (meaning.inputs, meaning.outputs)
    )
    return Meaning(inputs, outputs, moved(meaning.undefined), moved(meaning.unmodelled))


def _align(before: Meaning, after: Meaning) -> Meaning | None:
    """The new meaning over the old one's inputs, as an unchanged caller would supply them."""
    old_slots, new_slots = ([*m.inputs, *_returned(m)] for m in (before, after))
    gone = [s for s in old_slots if s not in new_slots and s.path[:1] == "."]
    come = [s for s in new_slots if s not in old_slots and s.path[:1] == "."]
    renamed = {b: a for a, b in zip(gone, come, strict=False) if a.position == b.position}
    renamed = renamed if len(gone) == len(come) else {}
    inputs = {renamed.get(slot, slot): number for slot, number in after.inputs.items()}
    outputs = {renamed.get(slot, slot): number for slot, number in after.outputs.items()}
    if {_kind(s, n) for s, n in before.inputs.items()} != {_kind(s, n) for s, n in inputs.items()}:
        return None
    if any(slot not in outputs and slot not in inputs for slot in before.outputs):
        return None
    return _given(after._replace(inputs=inputs, outputs=outputs), before.inputs)


def _returned(meaning: Meaning) -> list[Slot]:
    return [slot for slot in meaning.outputs if slot.position == RESULT]


def _kind(slot: Slot, number: Number) -> tuple[int, str, int]:
    """A scalar, a struct, or an array whose elements have a width."""
    return slot.position, slot.path[:1], number.type.bits if slot.path[:1] == "[" else 0


def _prove(
    before: Meaning, after: Meaning, names: tuple[str, ...], timeout_seconds: float
) -> Outcome:
    def label(slot: Slot) -> str:
        return (*names, "the result")[slot.position] + slot.path

    # What only the new one reaches, the old one left as it was.
    initial = after.inputs | before.inputs
    compared = {
        slot: (
            before.outputs.get(slot) or initial[slot],
            after.outputs.get(slot) or after.inputs[slot],
        )
        for slot in before.outputs | after.outputs
        if slot in before.outputs or slot in initial
    }
    beyond = any_of(before.unmodelled, after.unmodelled)
    wrong = any_of(after.undefined, *(differ(*pair) for pair in compared.values()))
    unknowns = [number.term for number in before.inputs.values()]
    condition = all_of(negate(before.undefined), negate(beyond), wrong)
    example = find(condition, unknowns, timeout_seconds=timeout_seconds)
    if example is None:
        if find(all_of(negate(before.undefined), beyond), timeout_seconds=timeout_seconds):
            return Outcome("undecided", "a loop or an index has no bound that tilewire can see")
        if not find(negate(before.undefined), timeout_seconds=timeout_seconds):
            return Outcome("undecided", _NEVER_DEFINED)
        return Outcome("equal")
    inputs = {slot: example[number] for slot, number in before.inputs.items()}
    given = show_inputs({label(slot): value for slot, value in inputs.items()})
    if example.satisfies(after.undefined):
        return Outcome("differs", f"for {given} its behaviour is now undefined", inputs)
    slot, was, now = next(
        (slot, example[a], example[b])
        for slot, (a, b) in compared.items()
        if example[a] != example[b]
    )
    why = f"for {given}, {label(slot)} was {show_number(was)} and is now {show_number(now)}"
    return Outcome("differs", why, inputs, (slot, was, now))
