"""A function as a lock of version 1 holds it: each integer that goes in or out, by its name."""

from typing import NamedTuple

import z3

from tilewire_headers.drift.nodes import term_of_node
from tilewire_headers.proof.behaviour import Behaviour, symbol
from tilewire_headers.proof.integers import SIGNED_SHIFT, Number
from tilewire_headers.proof.logic import Term, any_of, as_term
from tilewire_headers.reader.interface import CallSlot
from tilewire_headers.reader.types import Integer


class SlotMeaning(NamedTuple):
    """A function's outputs as terms over its inputs, and the inputs that those terms exclude."""

    inputs: dict[CallSlot, Number]
    outputs: dict[CallSlot, Number]
    """Only what it returns or changes."""
    undefined: Term
    unmodelled: Term


def slot_meaning_of(behaviour: Behaviour) -> SlotMeaning:
    """Reduce a function's behaviour to what a lock of version 1 holds."""
    changed = {s: n for s, n in behaviour.outputs.items() if n is not behaviour.inputs.get(s)}
    # Headers rely on `1 << 31`. Were it undefined, nothing would be compared where it occurs.
    faults = (when for event, when in behaviour.faults("undefined") if event.what != SIGNED_SHIFT)
    undefined, unmodelled = as_term(any_of(*faults)), as_term(behaviour.when("unmodelled"))
    return SlotMeaning(behaviour.inputs, changed, undefined, unmodelled)


def load_slot_meaning(text: str) -> SlotMeaning:
    """Read the nodes of a formula. Raises ValueError for anything else."""
    inputs, outputs, terms = {}, {}, []
    try:
        for op, *words in map(str.split, text.split(";")):
            if op == "in":
                slot, ctype = _load_slot(*words)
                inputs[slot] = symbol(slot, ctype)
                terms.append(inputs[slot].term)
            elif op == "out":
                slot, ctype = _load_slot(*words[:-1])
                outputs[slot] = Number(_sized(terms[int(words[-1][1:])], ctype.bits), ctype)
            else:
                values = [terms[int(w[1:])] if w[0] == "@" else int(w) for w in words]
                if op == "unless":
                    return SlotMeaning(inputs, outputs, *map(z3.And, values))
                terms.append(term_of_node(op, values))
    except (z3.Z3Exception, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"a formula does not make sense: {error}") from error
    raise ValueError("a formula is cut short")


def _sized(term: Term, bits: int) -> Term:
    if term.size() != bits:
        raise ValueError("a formula's result has the wrong width")
    return term


def _load_slot(where: str, kind: str) -> tuple[CallSlot, Integer]:
    position, _, path = where.partition(":")
    if not 1 <= int(kind[1:]) <= 64:
        raise ValueError("a formula has an impossible width")
    return CallSlot(int(position), path), Integer(int(kind[1:]), kind[0] == "s", kind[0] == "b")
