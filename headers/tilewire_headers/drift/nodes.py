"""Solver terms as a list of nodes, which is how a lock stores them.

A node is an operator with its literals and its operands, and `@n` is node n. SMT-LIB is not used,
since its reader would also obey commands.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import z3

from tilewire_headers.proof.logic import Condition, Term, as_term

WIDEST = 256
_BINARY: dict[str, Callable[[Term, Term], Term]] = {
    "BADD": operator.add, "BSUB": operator.sub, "BMUL": operator.mul,
    "BUDIV": z3.UDiv, "BUREM": z3.URem, "BSDIV": operator.truediv, "BSREM": z3.SRem,
    "BAND": operator.and_, "BOR": operator.or_, "BXOR": operator.xor,
    "BSHL": operator.lshift, "BLSHR": z3.LShR, "BASHR": operator.rshift, "CONCAT": z3.Concat,
    "ULT": z3.ULT, "ULEQ": z3.ULE, "UGT": z3.UGT, "UGEQ": z3.UGE,
    "SLT": operator.lt, "SLEQ": operator.le, "SGT": operator.gt, "SGEQ": operator.ge,
    "EQ": operator.eq, "DISTINCT": operator.ne,
}  # fmt: skip
_OTHERS: dict[str, Callable[..., Term]] = {
    "AND": z3.And, "OR": z3.Or, "NOT": z3.Not, "ITE": z3.If,
    "BNOT": operator.invert, "BNEG": operator.neg,
    "EXTRACT": z3.Extract, "ZERO_EXT": z3.ZeroExt, "SIGN_EXT": z3.SignExt,
    "TRUE": lambda: z3.BoolVal(True), "FALSE": lambda: z3.BoolVal(False), "BNUM": z3.BitVecVal,
}  # fmt: skip
OPERATORS = {*_BINARY, *_OTHERS}
_NAMES = {getattr(z3, f"Z3_OP_{name}"): name for name in OPERATORS}

Node = tuple[list[str], list[int]]
"""The words of a node, and the numbers of its operands."""


class NodeWriter:
    """Collects the nodes of some terms, each only once and after its operands."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[int, int] = {}
        self._alive: list[Term] = []  # Z3 gives the number of a freed term to another

    def add(self, words: list[str], operands: Sequence[Condition] = (), term: Term = None) -> None:
        """Append a node. If it stands for a term, later nodes refer to it for that term."""
        self._append(words, [self.number_of(operand) for operand in operands], term)

    def number_of(self, root: Condition) -> int:
        """The number of a term's node. Nodes that are missing are appended first."""
        root = as_term(root)
        waiting: list[tuple[Term, list[Term] | None]] = [(root, None)]
        while waiting:
            term, children = waiting.pop()
            if term.get_id() in self._numbers:
                continue
            if children is None:
                children = term.children()
                waiting += [(term, children), *((child, None) for child in reversed(children))]
            else:
                self._append(_words(term), [self._numbers[c.get_id()] for c in children], term)
        return self._numbers[root.get_id()]

    def _append(self, words: list[str], operands: list[int], term: Term) -> None:
        if term is not None:
            self._numbers[term.get_id()] = len(self.nodes)
            self._alive.append(term)
        self.nodes.append((words, operands))


def dump_nodes(nodes: Sequence[Node]) -> str:
    """The nodes as one line of text, with semicolons between them."""
    return ";".join(" ".join([*words, *(f"@{n}" for n in operands)]) for words, operands in nodes)


def term_of_node(op: str, values: list[Any]) -> Term:
    """Build the solver term of a node. `values` are its literals, then its operands' terms."""
    if op in _BINARY:
        return reduce(_BINARY[op], values)
    widths = values[1:] if op == "BNUM" else [v for v in values if isinstance(v, int)]
    if any(not 0 <= width <= WIDEST for width in widths):
        raise ValueError("a formula has an impossible width")
    return _OTHERS[op](*values)


def _words(term: Term) -> list[str]:
    declaration = term.decl()
    kind = declaration.kind()
    if kind == z3.Z3_OP_UNINTERPRETED:
        return ["unknown", declaration.name(), str(term.size() if z3.is_bv(term) else 0)]
    if kind == z3.Z3_OP_BNUM:
        return ["BNUM", str(term.as_long()), str(term.size())]
    return [_NAMES[kind], *map(str, declaration.params())]
