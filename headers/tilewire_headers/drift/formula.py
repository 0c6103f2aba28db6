"""A function's meaning in a form that can be stored, so that a lock is enough for a proof.

Terms are kept as a list of nodes and not as SMT-LIB, whose reader would also obey commands.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import z3

from tilewire_headers.proof.behaviour import Behaviour, symbol
from tilewire_headers.proof.integers import SIGNED_SHIFT, Number
from tilewire_headers.proof.logic import Term, any_of, as_term, subterms
from tilewire_headers.reader.interface import Slot
from tilewire_headers.reader.types import Integer

_WIDEST = 256
_BINARY: dict[str, Callable[[Term, Term], Term]] = {
    "BADD": operator.add, "BSUB": operator.sub, "BMUL": operator.mul,
    "BUDIV": z3.UDiv, "BUREM": z3.URem, "BSDIV": operator.truediv, "BSREM": z3.SRem,
    "BAND": operator.and_, "BOR": operator.or_, "BXOR": operator.xor,
    "BSHL": operator.lshift, "BLSHR": z3.LShR, "BASHR": operator.rshift, "CONCAT": z3.Concat,
    "ULT": z3.ULT, "ULEQ": z3.ULE, "UGT": z3.UGT, "UGEQ": z3.UGE,
    "SLT": operator.lt, "SLEQ": operator.le, "SGT": operator.gt, "SGEQ": operator.ge,
    "EQ": operator.eq, "DISTINCT": operator.ne, "AND": z3.And, "OR": z3.Or,
}  # fmt: skip
_OTHERS: dict[str, Callable[..., Term]] = {
    "NOT": z3.Not, "BNOT": operator.invert, "ITE": z3.If,
    "EXTRACT": z3.Extract, "ZERO_EXT": z3.ZeroExt, "SIGN_EXT": z3.SignExt,
    "TRUE": lambda: z3.BoolVal(True), "FALSE": lambda: z3.BoolVal(False), "BNUM": z3.BitVecVal,
}  # fmt: skip
_NAMES = {getattr(z3, f"Z3_OP_{name}"): name for name in (*_BINARY, *_OTHERS)}


class Meaning(NamedTuple):
    """A function's outputs as terms over its inputs, and where those terms say nothing."""

    inputs: dict[Slot, Number]
    outputs: dict[Slot, Number]
    """Only what it returns or changes."""
    undefined: Term
    unmodelled: Term


def meaning_of(behaviour: Behaviour) -> Meaning:
    """What a comparison needs of a behaviour."""
    changed = {s: n for s, n in behaviour.outputs.items() if n is not behaviour.inputs.get(s)}
    # Headers rely on `1 << 31`. Were it undefined, nothing would be compared where it occurs.
    faults = (when for event, when in behaviour.faults("undefined") if event.what != SIGNED_SHIFT)
    undefined, unmodelled = as_term(any_of(*faults)), as_term(behaviour.when("unmodelled"))
    return Meaning(behaviour.inputs, changed, undefined, unmodelled)


def dump_meaning(meaning: Meaning) -> str:
    """One line: nodes between semicolons, where `@n` is node n."""
    numbers = {number.term.get_id(): n for n, number in enumerate(meaning.inputs.values())}
    nodes = [f"in {_dump_slot(slot, number.type)}" for slot, number in meaning.inputs.items()]
    results = [number.term for number in meaning.outputs.values()]
    for term in subterms(*results, meaning.undefined, meaning.unmodelled):
        if term.get_id() not in numbers:
            literals = [term.as_long(), term.size()] if z3.is_bv_value(term) else term.params()
            operands = [f"@{numbers[child.get_id()]}" for child in term.children()]
            numbers[term.get_id()] = len(nodes)
            nodes.append(" ".join([_NAMES[term.decl().kind()], *map(str, literals), *operands]))
    for slot, number in meaning.outputs.items():
        nodes.append(f"out {_dump_slot(slot, number.type)} @{numbers[number.term.get_id()]}")
    nodes.append(
        f"unless @{numbers[meaning.undefined.get_id()]} @{numbers[meaning.unmodelled.get_id()]}"
    )
    return ";".join(nodes)


def load_meaning(text: str) -> Meaning:
    """The inverse of `dump_meaning`. Raises ValueError for anything else."""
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
                    return Meaning(inputs, outputs, *map(z3.And, values))
                terms.append(reduce(_BINARY[op], values) if op in _BINARY else _other(op, values))
    except (z3.Z3Exception, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"a formula does not make sense: {error}") from error
    raise ValueError("a formula is cut short")


def _other(op: str, values: list[Any]) -> Term:
    widths = values[1:] if op == "BNUM" else [v for v in values if isinstance(v, int)]
    if any(not 0 <= width <= _WIDEST for width in widths):
        raise ValueError("a formula has an impossible width")
    return _OTHERS[op](*values)


def _sized(term: Term, bits: int) -> Term:
    if term.size() != bits:
        raise ValueError("a formula's result has the wrong width")
    return term


def _dump_slot(slot: Slot, ctype: Integer) -> str:
    sign = "b" if ctype.boolean else "s" if ctype.signed else "u"
    return f"{slot.position}:{slot.path} {sign}{ctype.bits}"


def _load_slot(where: str, kind: str) -> tuple[Slot, Integer]:
    position, _, path = where.partition(":")
    if not 1 <= int(kind[1:]) <= 64:
        raise ValueError("a formula has an impossible width")
    return Slot(int(position), path), Integer(int(kind[1:]), kind[0] == "s", kind[0] == "b")
