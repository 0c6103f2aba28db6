"""The property `agrees`: a testee decodes, encodes and judges every block as the schema does."""

from typing import Any

from hypothesis import strategies as st

from tilewire.claims import Evidence
from tilewire.errors import CannotCheckError
from tilewire.layout import Family
from tilewire_conformance.fuzz.target import Failure, Tally, Target, hex_words
from tilewire_conformance.strategies import Sample, edge_bytes, rule_samples, valid_blocks
from tilewire_conformance.suite.testees import Testee
from tilewire_conformance.suite.vectors import Case, Outcome, Result, cases_for, run_case


def ask(testee: Testee, case: Case) -> Outcome:
    """Run a case. A testee that does not even start has shown nothing about that case."""
    outcome = run_case(testee, case)
    if outcome.breakdown and outcome.breakdown.at_start:
        raise CannotCheckError(f"the testee does not start: {outcome.message}")
    return outcome


class Agrees(Target):
    """Blocks near the edges of the rules, put to a testee."""

    evidence = Evidence.ASSUMED

    def __init__(self, family: Family[Any], testee: Testee):
        super().__init__(family.name, family)
        self.testee = testee

    def examples(self) -> st.SearchStrategy[Sample]:
        family = self.family
        blocks = valid_blocks(family) | edge_bytes(family).map(family.decode)
        return blocks.map(Sample) | rule_samples(family) if family.rules else blocks.map(Sample)

    def judge(self, example: Sample) -> Failure | Tally:
        block, build, descriptor = example
        tally = Tally.PASSED_OVER
        for case in cases_for(self.family, block, build=build, descriptor=descriptor, label="fuzz"):
            outcome = ask(self.testee, case)
            if outcome.result is Result.FAILED:
                lines = (f"{case.kind}: {outcome.message}", hex_words(self.family, block))
                return Failure(lines, [case].copy)
            if outcome.result is Result.PASSED:
                tally = Tally.CHECKED
                if outcome.by == "header":
                    self.evidence = Evidence.COMPILED
                if case.kind == "rules":
                    self.note_rules(block, build, descriptor)
        return tally
