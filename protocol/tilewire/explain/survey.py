"""Which of very many blocks break which rules, a chunk at a time."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np

from tilewire.explain.block import Judge
from tilewire.expr import nodes as e
from tilewire.expr.arrays import evaluate_arrays
from tilewire.expr.nodes import Expr
from tilewire.layout.batch import as_words
from tilewire.layout.rules import context_value


class Survey:
    """Counts of broken rules over every chunk that it is shown."""

    def __init__(self, judge: Judge):
        self.counts: Counter[str] = Counter()
        self.unevaluated: dict[str, tuple[str, ...]] = {}
        """What each rule needs that was passed over for some block."""
        self._judge = judge
        self._variants = [
            (variant, variant.on_words(variant.selected, judge.family.words))
            for variant in judge.family.variants
        ]
        self._holds: dict[str, list[tuple[str, Expr]]] = {}

    def broken(self, data: bytes) -> list[int]:
        """The indices of the chunk's blocks that break a rule."""
        family = self._judge.family
        words = as_words(family.name, data, family.word_count)
        column = cache(lambda name: np.ascontiguousarray(words[:, int(name[len("words[") : -1])]))
        shared: dict[Expr, Any] = {}
        any_broken = np.zeros(len(words), np.bool_)
        for variant, selected in self._variants:
            rows = np.broadcast_to(evaluate_arrays(selected, column, shared), len(words))
            if not rows.any():
                continue
            for name, holds in self._rules(variant):
                breaks = rows & ~evaluate_arrays(holds, column, shared)
                if count := int(np.count_nonzero(breaks)):
                    self.counts[name] += count
                    any_broken |= breaks
        return np.flatnonzero(any_broken).tolist()

    def _rules(self, variant: Any) -> list[tuple[str, Expr]]:
        if variant.name not in self._holds:
            judge, found = self._judge, []
            for rule in judge.rules(variant):
                given = {
                    name: e.const(int(context_value(name, judge.build, judge.descriptor) or 0))
                    for name in rule.needs
                }
                holds = variant.on_words(e.substitute(rule.expr, given), judge.family.words)
                found.append((rule.name, holds))
            self._holds[variant.name] = found
            for rule in variant.rules:
                if not rule.can_evaluate(judge.build, judge.descriptor):
                    self.unevaluated[rule.name] = rule.needs
        return self._holds[variant.name]
