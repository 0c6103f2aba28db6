"""Compares a function with one from a lock of version 1.

Such a lock holds the integers that go in and out by name (see `v1_formula`), and not bytes by
offset, so its proofs assume more.
"""

import z3

from tilewire.number_text import show_number
from tilewire_headers.drift.equivalence_result import (
    NEVER_DEFINED,
    UNBOUNDED,
    DifferingCall,
    EquivalenceResult,
)
from tilewire_headers.drift.formula import RoutineFormula
from tilewire_headers.drift.routines import HeaderRoutine
from tilewire_headers.drift.v1_formula import SlotMeaning
from tilewire_headers.findings import show_inputs
from tilewire_headers.proof.behaviour import symbol
from tilewire_headers.proof.integers import Number, convert
from tilewire_headers.proof.logic import Term, all_of, any_of, negate
from tilewire_headers.proof.solver import differ, find
from tilewire_headers.reader.interface import RESULT, CallSlot

_ASSUMED = (
    "padding, overlapping pointers and signed macro arguments do not matter, since a lock of "
    "version 1 does not record them; lock the header again to guard them too",
)


def equivalent_to_v1(
    old: HeaderRoutine, new: HeaderRoutine, timeout_seconds: float
) -> EquivalenceResult:
    """Compare two routines, at least one of which is from a lock of version 1."""
    sides = old.slot_meanings(), new.slot_meanings()
    outcome = _compare(old, new, sides[0][0], sides[1][0], timeout_seconds)
    if outcome.verdict != "differs" and len(sides[0]) + len(sides[1]) > 2:
        wide = _compare(old, new, sides[0][-1], sides[1][-1], timeout_seconds)
        if wide.verdict == "differs":
            return EquivalenceResult("differs", f"with 64-bit arguments, {wide.why}")
        outcome = wide if outcome.verdict == "equal" or outcome.why == NEVER_DEFINED else outcome
    if outcome.verdict != "equal":
        return outcome
    if caveat := _caveat(new) or _caveat(old):
        return EquivalenceResult("undecided", f"its results are equal, but {caveat}")
    if old.signature != new.signature and "macro" not in old.signature + new.signature:
        structs = [slot for side in sides for slot in getattr(side[0], "inputs", ()) if slot.path]
        if structs or any(slot.path for slot in getattr(sides[0][0], "outputs", ())):
            return EquivalenceResult("undecided", f"{old.signature} is now {new.signature}")
    return outcome


def _caveat(routine: HeaderRoutine) -> str | None:
    formula = routine.meaning()
    if not isinstance(formula, RoutineFormula):
        return routine.caveat
    if len(formula.actions("read", "write")) > 1:
        return "a lock of version 1 does not record the order of volatile accesses"
    return formula.caveat


def _compare(
    old: HeaderRoutine,
    new: HeaderRoutine,
    before: SlotMeaning | str,
    after: SlotMeaning | str,
    timeout_seconds: float,
) -> EquivalenceResult:
    if isinstance(before, str) or isinstance(after, str):
        return EquivalenceResult("undecided", before if isinstance(before, str) else str(after))
    before = _widened(before, after)
    aligned = _align(before, after)
    if aligned is None:
        return EquivalenceResult(
            "differs", f"what it takes or gives changed: {old.signature} is now {new.signature}"
        )
    return _prove(before, aligned, new.parameters, timeout_seconds)


def _widened(before: SlotMeaning, after: SlotMeaning) -> SlotMeaning:
    """The old meaning, taking the new one's wider parameters, as a caller may pass wider values."""
    wider = {
        slot: symbol(slot, number.type)
        for slot, number in after.inputs.items()
        if not slot.path and slot in before.inputs
        if number.type.bits > before.inputs[slot].type.bits
    }
    moved = _given(before, wider)
    return moved._replace(inputs=moved.inputs | wider)


def _given(meaning: SlotMeaning, values: dict[CallSlot, Number]) -> SlotMeaning:
    """A meaning with `values` in place of its unknown inputs, converted as in a call."""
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
    return SlotMeaning(inputs, outputs, moved(meaning.undefined), moved(meaning.unmodelled))


def _align(before: SlotMeaning, after: SlotMeaning) -> SlotMeaning | None:
    """The new meaning in terms of the old one's inputs, or None if the two do not correspond."""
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


def _returned(meaning: SlotMeaning) -> list[CallSlot]:
    return [slot for slot in meaning.outputs if slot.position == RESULT]


def _kind(slot: CallSlot, number: Number) -> tuple[int, str, int]:
    """What two inputs must share: position, scalar or struct or array, and element width."""
    return slot.position, slot.path[:1], number.type.bits if slot.path[:1] == "[" else 0


def _prove(
    before: SlotMeaning, after: SlotMeaning, names: tuple[str, ...], timeout_seconds: float
) -> EquivalenceResult:
    def label(slot: CallSlot) -> str:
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
    changes = any_of(*(differ(*pair) for pair in compared.values()))
    wrong = any_of(after.undefined, changes)
    unknowns = [number.term for number in before.inputs.values()]
    condition = all_of(negate(before.undefined), negate(beyond), wrong)
    example = find(condition, unknowns, timeout_seconds=timeout_seconds)
    if example is None:
        if find(all_of(negate(before.undefined), beyond), timeout_seconds=timeout_seconds):
            return EquivalenceResult("undecided", UNBOUNDED)
        if not find(negate(before.undefined), timeout_seconds=timeout_seconds):
            return EquivalenceResult("undecided", NEVER_DEFINED)
        # The lock does not say why it leaves an input out, so nothing may change there either.
        otherwise = any_of(negate(after.undefined), beyond, changes)
        if find(all_of(before.undefined, otherwise), timeout_seconds=timeout_seconds):
            return EquivalenceResult("undecided", "it changes for inputs that the lock leaves out")
        return EquivalenceResult("equal", assumes=_ASSUMED)
    inputs = {slot: example[number] for slot, number in before.inputs.items()}
    given = show_inputs({label(slot): value for slot, value in inputs.items()})
    if example.satisfies(after.undefined):
        return EquivalenceResult("differs", f"for {given} its behaviour is now undefined")
    slot, was, now = next(
        (slot, example[a], example[b])
        for slot, (a, b) in compared.items()
        if example[a] != example[b]
    )
    why = f"for {given}, {label(slot)} was {show_number(was)} and is now {show_number(now)}"
    return EquivalenceResult("differs", why, DifferingCall(inputs, slot, was, now))
