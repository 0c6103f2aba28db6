"""The property `agrees`: a testee decodes, encodes and judges every block as the schema does."""

from collections.abc import Collection, Iterator
from typing import Any

from hypothesis import strategies as st

from tilewire.layout import Family
from tilewire.report import Evidence
from tilewire_conformance.fuzz.target import FailingExample, FuzzTarget, Tally, hex_words
from tilewire_conformance.strategies import Sample, edge_bytes, rule_samples, valid_blocks
from tilewire_conformance.testees import Testee
from tilewire_conformance.vectors import VectorCase, VectorResult, cases_for
from tilewire_conformance.vectors.cases import decode_case, encode_case, rules_case, verdict_case
from tilewire_conformance.vectors.runner import as_required
from tilewire_conformance.witnesses import turning_points
from tilewire_conformance.witnesses.space import space_of

_MOST_SWEPT = 3
_MOST_SWEPT_LEAVES = 20_000
"""Each answer to `decode` lists the whole block, so a long block is tried at fewer values."""
_AROUND_POWERS = frozenset(
    sign * (1 << bit) + step for bit in range(64) for sign in (1, -1) for step in (-1, 0, 1)
)
_Probe = tuple[Sample, list[str]]
"""A block, and the fields whose every edge value is tried in it."""


class Agrees(FuzzTarget):
    """Blocks near the edges of the rules, put to a testee."""

    evidence = Evidence.ASSUMED

    def __init__(self, family: Family[Any], testee: Testee, required: Collection[str] = ()):
        super().__init__(family.name, family)
        self.testee, self.required = testee, required

    def examples(self) -> st.SearchStrategy[_Probe]:
        family = self.family
        plain = (valid_blocks(family) | edge_bytes(family).map(family.decode_any)).map(Sample)
        samples = plain | rule_samples(family) if family.rules else plain
        names = dict.fromkeys(
            name for variant in family.variants for name in space_of(family, variant).slots
        )
        swept = st.sets(st.sampled_from(list(names)), max_size=_MOST_SWEPT).map(sorted)
        return st.tuples(samples, swept)

    def judge(self, example: _Probe) -> FailingExample | Tally:
        tally = Tally.PASSED_OVER
        for sample, case in self._questions(*example):
            outcome = self.ask(self.testee, case)
            if case.kind in self.required:
                outcome = as_required(outcome)
            if outcome.result is VectorResult.FAILED:
                lines = (f"{case.kind}: {outcome.message}", hex_words(self.family, sample.block))
                return FailingExample(lines, [case].copy)
            if outcome.result is VectorResult.PASSED:
                tally = Tally.CHECKED
                if outcome.by == "header":
                    self.evidence = Evidence.COMPILED
                if case.kind == "rules":
                    self.note_rules(*sample)
        return tally

    def _questions(self, sample: Sample, swept: list[str]) -> Iterator[tuple[Sample, VectorCase]]:
        family, (block, build, descriptor) = self.family, sample
        for case in cases_for(family, block, build=build, descriptor=descriptor, label="fuzz"):
            yield sample, case
        # Drawing an example costs as much as a hundred questions, so its neighbours are asked too.
        space = space_of(family, family.variant_of(block))
        for name, value in turning_points(space):
            if moved := space.move(sample, name, value):
                yield moved, verdict_case(family, "fuzz", *moved)
        for name in filter(space.variant.slots.__contains__, swept):
            for value in space.edges(name):
                if moved := space.move(sample, name, value):
                    yield moved, verdict_case(family, "fuzz", *moved)
                    yield moved, rules_case(family, "fuzz", *moved)
        # These answers are long, so only the examples that sweep a single field ask for them.
        if len(swept) == 1 and swept[0] in space.variant.slots:
            for value in self._codec_values(block, swept[0]):
                if moved := space.move(sample, swept[0], value):
                    yield moved, decode_case(family, "fuzz", moved.block)
                    yield moved, encode_case(family, "fuzz", moved.block)

    def _codec_values(self, block: Any, name: str) -> list[int]:
        """Values of a field that a decoder or an encoder might treat specially.

        They are its edges, the numbers around each power of two, the constants of the family's
        headers, and the values of the block's other fields.
        """
        variant = self.family.variant_of(block)
        slot, edges = variant.slots[name], space_of(self.family, variant).edges(name)
        constants = (value for header in self.family.headers for value in header.constants.values())
        wanted = {*edges, *_AROUND_POWERS, *constants, *variant.values(block).values()}
        values = sorted((v for v in wanted if slot.minimum <= v <= slot.maximum), key=abs)
        return values[:: 1 + len(values) * len(variant.slots) // _MOST_SWEPT_LEAVES]
