"""Count which rules very many blocks break, with NumPy and a chunk at a time."""

from collections import Counter
from functools import cache
from typing import Any

import numpy as np

from tilewire.explain.block import Judge
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName
from tilewire.layout.batch import as_words, on_chunks
from tilewire.layout.family import with_build


class Survey:
    """Judges chunks of blocks, and keeps a running count of how many break each rule."""

    def __init__(self, judge: Judge):
        self.counts: Counter[str] = Counter()
        self.unevaluated: dict[str, tuple[InputName, ...]] = {}
        """For each rule that could not be evaluated, the build or descriptor values that it needs.
        """
        self._judge = judge
        self._rules = cache(self._on_words)

    def broken(self, data: bytes) -> list[int]:
        """The indices of the chunk's blocks that break a rule."""
        family = self._judge.family
        words = as_words(family.name, data, family.size_bytes)
        any_broken = np.zeros(len(words), np.bool_)
        for variant in family.variants:
            selected = variant.on_words(variant.selected, family.words)
            if not any(values.any() for _, (values,) in on_chunks([selected], words)):
                continue
            rules = self._rules(variant)
            breaks = [e.both(selected, e.negate(holds)) for _, holds in rules]
            for rows, results in on_chunks(breaks, words):
                for (name, _), values in zip(rules, results, strict=True):
                    if count := int(np.count_nonzero(values)):
                        self.counts[name] += count
                        any_broken[rows] |= values
        return np.flatnonzero(any_broken).tolist()

    def _on_words(self, variant: Any) -> list[tuple[str, Expr]]:
        words, context = self._judge.family.words, (self._judge.build, self._judge.descriptor)
        self.unevaluated |= {r.name: r.needs for r in variant.rules if not r.can_evaluate(*context)}
        rules = self._judge.rules(variant)
        return [(r.name, variant.on_words(with_build(r.expr, *context), words)) for r in rules]
