"""Which of very many blocks break which rules, a chunk at a time."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np

from tilewire.explain.block import Judge
from tilewire.expr.arrays import evaluate_arrays
from tilewire.expr.nodes import Expr, Input
from tilewire.layout.batch import as_words, word_reader
from tilewire.layout.family import with_build


class Survey:
    """Counts of broken rules over every chunk that it is shown."""

    def __init__(self, judge: Judge):
        self.counts: Counter[str] = Counter()
        self.unevaluated: dict[str, tuple[Input, ...]] = {}
        """What each rule needs that was passed over for some block."""
        self._judge = judge
        self._rules = cache(self._on_words)

    def broken(self, data: bytes) -> list[int]:
        """The indices of the chunk's blocks that break a rule."""
        family = self._judge.family
        words = as_words(family.name, data, family.word_count)
        column = word_reader(words)
        shared: dict[Expr, Any] = {}
        any_broken = np.zeros(len(words), np.bool_)
        for variant in family.variants:
            selected = variant.on_words(variant.selected, family.words)
            rows = np.broadcast_to(evaluate_arrays(selected, column, shared), len(words))
            if not rows.any():
                continue
            for name, holds in self._rules(variant):
                breaks = rows & ~evaluate_arrays(holds, column, shared)
                if count := int(np.count_nonzero(breaks)):
                    self.counts[name] += count
                    any_broken |= breaks
        return np.flatnonzero(any_broken).tolist()

    def _on_words(self, variant: Any) -> list[tuple[str, Expr]]:
        words, context = self._judge.family.words, (self._judge.build, self._judge.descriptor)
        self.unevaluated |= {r.name: r.needs for r in variant.rules if not r.can_evaluate(*context)}
        rules = self._judge.rules(variant)
        return [(r.name, variant.on_words(with_build(r.expr, *context), words)) for r in rules]
