"""A function or macro as a list of nodes that a lock can store, and later prove things about.

Besides the nodes of `nodes.py` it has these, in the order in which they happen:

| Node | Meaning |
|---|---|
| `unknown NAME BITS` | An argument or another unknown. 0 bits is a truth value |
| `do KIND REGION BYTES LABEL ORDERED @when @operands...` | An action, and its result |
| `fault KIND TEXT @when` | An event. The text has `~` for each space |
| `result @terms...` | The last node |
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

import z3

from tilewire_headers.drift.nodes import (
    OPERATORS,
    WIDEST,
    Node,
    NodeWriter,
    dump_nodes,
    term_of_node,
)
from tilewire_headers.proof.actions import ActionKind, ObservableAction
from tilewire_headers.proof.logic import Condition, Term, any_of
from tilewire_headers.proof.procedure import FAULT_KINDS, PassedType, Procedure
from tilewire_headers.proof.world import World

_FORMS = ("void", "integer", "pointer", "struct", "open")


class FormulaRun(NamedTuple):
    """What a formula does for some arguments: its actions, its result and its faults."""

    world: World
    result: list[Term]
    faults: list[tuple[str, str, Condition]]

    def when(self, kind: str, *, but: str = "") -> Condition:
        """The condition for any fault of this kind, other than the one whose text is `but`."""
        return any_of(*(c for k, what, c in self.faults if k == kind and what != but))


class RoutineFormula(NamedTuple):
    """All that a caller can observe of a function or a macro."""

    takes: tuple[PassedType, ...]
    gives: PassedType
    nodes: list[Node]
    pointer_bits: int
    big_endian: bool
    caveat: str | None = None
    """Why equal formulas would not show that two versions do the same."""

    def actions(self, *kinds: str) -> list[tuple[str, str]]:
        """The region and label of each action of the given kinds, or of all if none is given."""
        found = (words for words, _ in self.nodes if words[0] == "do")
        return [(w[2][1:], w[4][1:]) for w in found if not kinds or w[1] in kinds]

    def action_sequence(self) -> list[list[str]]:
        """The kind, region and size of each action in order, without its operands."""
        found = (words for words, _ in self.nodes if words[0] == "do")
        labelled = ("call", "copy", "evaluate")
        return [[*w[:4], w[4] if w[1] in labelled else "", w[5]] for w in found]

    def run(self, world: World, given: Callable[[str], Term]) -> FormulaRun:
        """Evaluate the nodes, performing each action in `world`.

        `given` returns the term for a named unknown, or None to leave it unknown. Raises ValueError
        if the nodes do not fit together.
        """
        terms: list[Term] = []
        faults = []
        try:
            for (op, *words), numbers in self.nodes:
                operands, term = [terms[n] for n in numbers], None
                if op == "unknown":
                    name, bits = words[0], int(words[1])
                    if (term := given(name)) is None:
                        term = z3.BitVec(name, bits) if bits else z3.Bool(name)
                elif op == "do":
                    term = world.perform(_action(words, operands))
                elif op == "fault":
                    faults.append((words[0], words[1].replace("~", " "), z3.And(*operands)))
                elif op != "result":
                    term = term_of_node(op, [*map(int, words), *operands])
                terms.append(term)
        except (z3.Z3Exception, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"a formula does not make sense: {error}") from error
        return FormulaRun(world, operands, faults)


def formula_of(procedure: Procedure, caveat: str | None = None) -> RoutineFormula:
    """Convert a procedure to nodes. Loads whose results nothing uses are left out."""
    writer = NodeWriter()
    for action in procedure.actions:
        kind, region, size_bytes, label, when, operands, result, ordered = action
        words = ["do", kind, f"'{region}", str(size_bytes), f"'{label}", str(int(ordered))]
        writer.add(words, [when, *operands], result)
    grouped: dict[tuple[str, str], list[Condition]] = {}
    for fault_kind, what, when in procedure.faults:
        grouped.setdefault((fault_kind, what), []).append(when)
    for (name, what), conditions in grouped.items():
        text = what.replace(" ", "~")
        writer.add(["fault", name, text], [any_of(*conditions)])
    writer.add(["result"], procedure.result)
    takes, gives, _, _, _, pointer_bits, big_endian = procedure
    return RoutineFormula(takes, gives, _pruned(writer.nodes), pointer_bits, big_endian, caveat)


def dump_formula(formula: RoutineFormula) -> dict[str, Any]:
    """A formula as JSON."""
    return {
        "target": f"{formula.pointer_bits} {'big' if formula.big_endian else 'little'}",
        "takes": [_dump_passed_type(passed) for passed in formula.takes],
        "gives": _dump_passed_type(formula.gives),
        "nodes": dump_nodes(formula.nodes),
        **({"caveat": formula.caveat} if formula.caveat else {}),
    }


def load_formula(stored: Mapping[str, Any]) -> RoutineFormula:
    """The inverse of `dump_formula`. Raises LookupError, TypeError or ValueError if damaged."""
    texts = [stored["target"], stored["gives"], stored["nodes"], *stored["takes"]]
    if not all(isinstance(text, str) for text in [*texts, stored.get("caveat", "")]):
        raise TypeError("a formula is not made of strings")
    bits, order = stored["target"].split()
    nodes = [_load_node(text, n) for n, text in enumerate(stored["nodes"].split(";"))]
    gives = _load_passed_type(stored["gives"])
    results = {"void": 0, "struct": 0, "open": 3}.get(gives.form, 1)
    if nodes[-1][0] != ["result"] or len(nodes[-1][1]) != results:
        raise ValueError("a formula is cut short")
    if int(bits) not in (16, 32, 64):
        raise ValueError("a formula has an impossible width")
    takes = tuple(map(_load_passed_type, stored["takes"]))
    return RoutineFormula(takes, gives, nodes, int(bits), order == "big", stored.get("caveat"))


def _action(words: list[Any], operands: list[Term]) -> ObservableAction:
    kind, region, size_bytes, label, ordered = words
    when, *rest = operands
    when = True if z3.is_true(when) else z3.And(when)
    return ObservableAction(
        kind, region[1:], int(size_bytes), label[1:], when, tuple(rest), None, ordered == "1"
    )


def _pruned(nodes: list[Node]) -> list[Node]:
    """The nodes that an action, a fault or the result needs, numbered afresh."""
    needed: set[int] = set()
    for number, (words, operands) in reversed(list(enumerate(nodes))):
        if (
            number in needed
            or words[0] in ("fault", "result")
            or (words[0] == "do" and words[1] != "load")
        ):
            needed.update([number, *operands])
    renumbered = {old: new for new, old in enumerate(sorted(needed))}
    return [(nodes[old][0], [renumbered[n] for n in nodes[old][1]]) for old in renumbered]


def _load_node(text: str, number: int) -> Node:
    words = [word for word in text.split() if word[0] != "@"]
    operands = [int(word[1:]) for word in text.split() if word[0] == "@"]
    match words:
        case ["unknown", _, bits]:
            fits = 0 <= int(bits) <= WIDEST
        case ["do", kind, _, size_bytes, _, "0" | "1"]:
            fits = kind in get_args(ActionKind) and (kind == "local" or 0 <= int(size_bytes) <= 8)
        case ["fault", kind, _]:
            fits = kind in FAULT_KINDS and len(operands) == 1
        case [op, *literals]:
            fits = op in (*OPERATORS, "result") and all(map(str.isdecimal, literals))
        case _:
            fits = False
    if not fits or not all(0 <= operand < number for operand in operands):
        raise ValueError(f"a formula has the node {text[:40]!r}")
    return words, operands


def _dump_passed_type(passed: PassedType) -> str:
    """A type as text, such as `integer|32|1`. Empty fields at the end are left out."""
    fields = (str(int(f)) if isinstance(f, int) and f else f or "" for f in passed)
    return "|".join(fields).rstrip("|")


def _load_passed_type(text: str) -> PassedType:
    fields: list[Any] = text.split("|")
    form, bits, signed, name, shape, extent, restrict = fields + [""] * (7 - len(fields))
    if form not in _FORMS or not 0 <= int(bits or 0) <= 64:
        raise ValueError(f"a formula has the type {text[:40]!r}")
    return PassedType(
        form, int(bits or 0), bool(signed), name, shape, int(extent or 0), bool(restrict)
    )
