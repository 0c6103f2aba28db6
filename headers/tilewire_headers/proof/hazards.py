"""Finds hazards: inputs that a header accepts only because arithmetic wraps or a mask drops bits.

There is no list of known hazards. Each operator in the header is a candidate, and the solver either
finds an input for it or rules it out.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import z3

from tilewire.number_text import show_number
from tilewire_headers.findings import Place, show_inputs
from tilewire_headers.proof.behaviour import Behaviour, lower
from tilewire_headers.proof.integers import Number
from tilewire_headers.proof.logic import Condition, Term, all_of, negate, subterms
from tilewire_headers.proof.machine import ExecutionEvent
from tilewire_headers.proof.solver import Example, find
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import RESULT, CallSlot
from tilewire_headers.reader.types import CRecord, Integer, Pointer

_RETURNED = CallSlot(RESULT)
_BOUNDS: Mapping[int, Callable[[list[int]], int]] = {
    z3.Z3_OP_BADD: sum,
    z3.Z3_OP_BMUL: math.prod,
    z3.Z3_OP_BAND: min,
    z3.Z3_OP_ITE: max,
    z3.Z3_OP_ZERO_EXT: max,
}
_CARRIES_A_FIELD = {z3.Z3_OP_BOR, z3.Z3_OP_BSHL, z3.Z3_OP_ZERO_EXT, z3.Z3_OP_SIGN_EXT}


class Hazard(NamedTuple):
    """An input that a function should refuse and does not."""

    function: str
    place: Place
    operation: str
    message: str
    entry: Behaviour
    """The function whose inputs the witness gives: this one, or the decoder that feeds it."""
    witness: dict[CallSlot, int]


def find_hazards(
    header: CHeader, behaviours: Mapping[str, Behaviour], name: str, *, timeout_seconds: float
) -> Iterator[Hazard]:
    """Yield the hazards of the function `name`. `behaviours` has every function of the header."""
    behaviour = behaviours[name]
    if _RETURNED in behaviour.outputs and _is_verdict(behaviour.outputs[_RETURNED]):
        yield from _wraps(header, behaviour, _decoder(behaviours, behaviour), timeout_seconds)
    else:
        yield from _collisions(behaviour, timeout_seconds)


def _is_verdict(result: Number) -> bool:
    """Whether a result is a `bool`, or an integer that is only ever 0 or 1."""
    if result.type.boolean or result.test is not None:
        return True
    waiting, seen = [result.term], set()
    while waiting:  # a loop, since a long `switch` nests its choices too deeply to recurse
        term = waiting.pop()
        if z3.is_app_of(term, z3.Z3_OP_ITE):
            if term.get_id() not in seen:
                seen.add(term.get_id())
                waiting += term.children()[1:]
        elif not z3.is_bv_value(term) or term.as_long() > 1:
            return False
    return True


def _decoder(behaviours: Mapping[str, Behaviour], predicate: Behaviour) -> Behaviour | None:
    """Find the function that decodes words into the predicate's struct, for whole examples."""
    objects = predicate.interface.objects
    if len(objects) != 1 or not isinstance(objects[0], CRecord):
        return None
    for other in behaviours.values():
        function = other.interface.function
        sources = [p.target if isinstance(p, Pointer) else p for p in function.parameters.values()]
        if (
            function.result is objects[0]
            and sources
            and all(isinstance(s, Integer) for s in sources)
        ):
            return other
    return None


def _wraps(
    header: CHeader, predicate: Behaviour, decoder: Behaviour | None, timeout_seconds: float
) -> Iterator[Hazard]:
    """Find inputs that a predicate accepts, and would refuse if its arithmetic did not wrap."""
    if not any(event.kind == "wrap" for event in predicate.events):
        return
    function, entry = predicate.interface.function, decoder or predicate
    lengths = predicate.lengths
    given = predicate.inputs
    if decoder:
        given = {CallSlot(0, s.path): n for s, n in decoder.outputs.items() if s.position == RESULT}
        predicate = lower(header, function, given)
    careful = lower(header, function, given, lengths=lengths, saturate=True)
    wrongly = all_of(
        predicate.outputs[_RETURNED].truth(),
        negate(careful.outputs[_RETURNED].truth()),
        negate(predicate.when("undefined")),
    )
    reported: set[Place] = set()
    for event, when in predicate.faults("wrap"):
        if event.place in reported or _stays_in_range(event.term):
            continue
        # Most operations cannot wrap on an accepted input, which is the cheaper thing to show.
        if not find(
            all_of(when, predicate.outputs[_RETURNED].truth()), timeout_seconds=timeout_seconds
        ):
            continue
        if example := _witness(all_of(when, wrongly), entry, timeout_seconds):
            reported.add(event.place)
            shown = _show(predicate, example)
            message = f"{function.name} accepts {shown} only because {event.what} wraps"
            yield Hazard(
                function.name, event.place, event.what, message, entry, _values(entry, example)
            )


def _stays_in_range(term: Term) -> bool:
    """Whether masks alone keep a sum or product from wrapping. Solvers are slow to see that."""
    bounds: dict[int, int] = {}
    bound = limit = 0
    for part in filter(z3.is_bv, subterms(term)):
        known = [bounds[child.get_id()] for child in part.children() if z3.is_bv(child)]
        limit, combine = (1 << part.size()) - 1, _BOUNDS.get(part.decl().kind())
        bound = part.as_long() if z3.is_bv_value(part) else combine(known) if combine else limit + 1
        bounds[part.get_id()] = min(bound, limit)
    return bound <= limit


def _collisions(packer: Behaviour, timeout_seconds: float) -> Iterator[Hazard]:
    """Find values that lose bits as they are packed into a word, and so encode like others."""
    changed = {s: n for s, n in packer.outputs.items() if n is not packer.inputs.get(s)}
    masks = [event for event in packer.events if event.kind == "mask"]
    if not masks or not changed:
        return
    packed = _packed_parts([number.term for number in changed.values()])
    name, reported = packer.interface.function.name, set()
    for event in masks:
        if event.term.get_id() not in packed or (event.place, event.what) in reported:
            continue
        if found := _collision(packer, event, changed, timeout_seconds):
            example, twin = found
            reported.add((event.place, event.what))
            message = (
                f"{name} encodes {_show(packer, example)} exactly as it does {twin}, "
                f"because {event.what} drops bits"
            )
            yield Hazard(name, event.place, event.what, message, packer, _values(packer, example))


def _collision(
    packer: Behaviour,
    event: ExecutionEvent,
    outputs: Mapping[CallSlot, Number],
    timeout_seconds: float,
) -> tuple[Example, str] | None:
    """Find an input that loses bits at `event`, and describe another with the same outputs."""
    lossy = all_of(event.condition(), negate(packer.when("undefined")))
    example = _witness(lossy, packer, timeout_seconds)
    if example is None:
        return None
    same = [n.term == z3.BitVecVal(example[n], n.type.bits) for n in outputs.values()]
    twin = _witness(all_of(negate(event.condition()), *same), packer, timeout_seconds)
    if twin is None:
        return None
    apart = [slot for slot, n in packer.inputs.items() if example[n] != twin[n]]
    label = packer.interface.label
    return example, ", ".join(f"{label(s)}={show_number(twin[packer.inputs[s]])}" for s in apart)


def _packed_parts(results: list[Term]) -> set[int]:
    """The ids of the terms that feed an `|`, shifted or not: the fields of a packed word."""
    waiting = [term for term in subterms(*results) if z3.is_app_of(term, z3.Z3_OP_BOR)]
    parts: set[int] = set()
    while waiting:
        term = waiting.pop()
        if term.get_id() not in parts and term.decl().kind() in _CARRIES_A_FIELD:
            waiting += term.children()
        parts.add(term.get_id())
    return parts


def _witness(condition: Condition, entry: Behaviour, timeout_seconds: float) -> Example | None:
    unknowns = [number.term for number in entry.inputs.values() if number.known is None]
    return find(condition, unknowns, timeout_seconds=timeout_seconds)


def _values(behaviour: Behaviour, example: Example) -> dict[CallSlot, int]:
    return {slot: example[number] for slot, number in behaviour.inputs.items()}


def _show(behaviour: Behaviour, example: Example) -> str:
    return show_inputs(
        {behaviour.interface.label(s): v for s, v in _values(behaviour, example).items()}
    )
