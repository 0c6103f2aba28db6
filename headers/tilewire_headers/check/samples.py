"""Generate test inputs for a bound C function, and compute the schema's results for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewire.expr import nodes as e
from tilewire.expr.arrays import Array, evaluate_arrays
from tilewire.expr.edges import edge_values
from tilewire.expr.nodes import WORD_MAX, Expr, Operator
from tilewire.layout.header import Counterpart
from tilewire_headers.check.domain import domain, input_types, inputs_of, outputs_of

_EDGES = (0xFF, 0x100, 0xFFFF, 0x10000, 0x10001, 0x7FFFFFFF, 0x80000000, 0xFFFFFFF0, WORD_MAX)
_GENERATIONS = 3


def evaluate(root: Expr, names: Sequence[str], rows: Array) -> Array:
    """The value of an expression for each row. `names` gives the input in each column."""
    columns = dict(zip(names, rows.T, strict=True))
    return np.broadcast_to(evaluate_arrays(root, columns.__getitem__), len(rows))


def results(counterpart: Counterpart, rows: Array) -> Mapping[str, Array]:
    """The value of each of a counterpart's outputs for each row, as int64."""
    names = inputs_of(counterpart)
    outputs = outputs_of(counterpart).items()
    return {name: evaluate(value, names, rows).astype(np.int64) for name, value in outputs}


def sample(counterpart: Counterpart, count: int) -> Array:
    """Up to `count` rows of valid inputs: small, edge and random values, the same on every run."""
    sampler = _Sampler(counterpart)
    rows = sampler.repaired(sampler.draw(count))
    verdict = counterpart.returns
    if isinstance(verdict, Expr) and verdict.is_bool:
        # Few random inputs are accepted, so half of the rows are mutations of accepted ones.
        for _ in range(_GENERATIONS):
            parent_groups = [
                rows[evaluate(way, sampler.names, rows)] for way in _alternatives(verdict)
            ]
            parent_groups = [parents for parents in parent_groups if len(parents)]
            for number, parents in enumerate(parent_groups):
                share = rows[1::2][number :: len(parent_groups)]
                share[:] = sampler.near(parents, len(share))
    inside: Array = rows[evaluate(domain(counterpart), sampler.names, rows)]
    return inside


def _alternatives(verdict: Expr) -> list[Expr]:
    """The alternatives by which an input is accepted, such as one for each phase."""
    return (
        [way for side in verdict.args for way in _alternatives(side)]
        if verdict.op is Operator.EITHER
        else [verdict]
    )


class _Sampler:
    """Draws rows of inputs for one counterpart, favouring small values and its own edge cases."""

    def __init__(self, counterpart: Counterpart) -> None:
        self.names = inputs_of(counterpart)
        self.is_wide = np.array(
            [kind.bits > 32 for kind in input_types(counterpart).values()], bool
        )
        self.random = np.random.RandomState(0)  # the one generator whose stream is frozen
        nodes = e.nodes(counterpart.requires, *outputs_of(counterpart).values())
        self.edges = np.array(
            sorted({*_EDGES, *(v & WORD_MAX for v in edge_values(*nodes))}), np.uint32
        )
        self.small = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 4, 4, 8, 16, 32], np.uint32)
        self.equations = [
            (self.names.index(one.name), other)
            for node in nodes
            if node.op in (Operator.EQ, Operator.NE)
            for one, other in (node.args, node.args[::-1])
            if one.op is Operator.VAR and other.args
        ]

    def draw(self, count: int) -> Array:
        """Rows of uint32; or of uint64, if an input is that wide."""
        low = self._draw_words(count)
        if not self.is_wide.any():
            return low
        high = np.where(self.is_wide, self._draw_words(count), 0).astype(np.uint64)
        rows: Array = high << np.uint64(32) | low
        return rows

    def _draw_words(self, count: int) -> Array:
        shape = count, len(self.names)
        packed = self._pick(self.small, (*shape, 4)).astype(np.uint8).view("<u4")[..., 0]
        kinds = [
            self._pick(self.small, shape),
            self._pick(self.edges, shape),
            packed,
            packed & 0x00FF00FF,
            self.random.randint(0, 1 << 32, shape, np.uint32),
        ]
        # Some rows have few large values, since a predicate needs many small ones at once.
        wild = self.random.rand(*shape) < self.random.choice([0.1, 0.3, 1], (count, 1))
        chosen = np.where(wild, self.random.randint(1, len(kinds), shape), 0)
        return np.choose(chosen, kinds).astype(np.uint32)

    def repaired(self, rows: Array) -> Array:
        """Satisfy, in most rows, the equations that tie one input to others."""
        equation_counts: Counter[int] = Counter()
        for column, value in self.equations:
            equation_counts[column] += 1  # equations for one input get equal shares of the rows
            chosen = self.random.rand(len(rows)) < 0.9 / equation_counts[column]
            rows[chosen, column] = evaluate(value, self.names, rows)[chosen]
        return rows

    def near(self, parents: Array, count: int) -> Array:
        """Rows that each differ from one of `parents` in a few inputs."""
        rows = parents[self.random.randint(len(parents), size=count)]
        changed = self.random.rand(*rows.shape) < min(0.5, 1.5 / max(len(self.names), 1))
        return self.repaired(np.where(changed, self.draw(count), rows))

    def _pick(self, values: Array, shape: tuple[int, ...]) -> Any:
        return values[self.random.randint(len(values), size=shape)]
