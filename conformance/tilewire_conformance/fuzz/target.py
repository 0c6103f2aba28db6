"""`FuzzTarget`, the base class of each property that `tilewire fuzz` can test."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from hypothesis import strategies as st

from tilewire.errors import CannotCheckError
from tilewire.layout import Family
from tilewire.report import Evidence
from tilewire.staging import Image
from tilewire_conformance.testees import Testee
from tilewire_conformance.vectors import CaseResult, VectorCase, VectorResult, run_case


class FailingExample(NamedTuple):
    """An example that lacks the property."""

    lines: tuple[str, ...]
    vectors: Callable[[], list[VectorCase]]
    """Makes the cases that replay it. That can be slow, so it waits until shrinking is over."""
    image: Image | None = None


class Tally(StrEnum):
    """What became of an example that did not fail."""

    CHECKED = "checked"
    PASSED_OVER = "passed over"
    """Declined by the testee, or beyond the model. It counts for nothing."""


class FuzzTarget(ABC):
    """One property of one family or op."""

    evidence: Evidence

    def __init__(self, name: str, family: Family[Any]):
        self.name, self.family = name, family
        self.tallies: Counter[Tally] = Counter()
        self.rules_seen: dict[bool, set[str]] = {True: set(), False: set()}
        """The names of the rules that checked examples kept (True) and broke (False)."""
        self.answered: set[str] = set()
        self.declined: set[str] = set()
        """The kinds of case that a testee has answered, and those that it has declined."""

    @abstractmethod
    def examples(self) -> st.SearchStrategy[Any]:
        """The strategy that generates this target's examples."""

    @abstractmethod
    def judge(self, example: Any) -> FailingExample | Tally:
        """Try one example."""

    def ask(self, testee: Testee, case: VectorCase) -> CaseResult:
        """Run a case. A testee that does not start is an error, not a failure of the case."""
        outcome = run_case(testee, case)
        if outcome.breakdown and outcome.breakdown.at_start:
            raise CannotCheckError(f"the testee does not start: {outcome.message}")
        (self.declined if outcome.result is VectorResult.DECLINED else self.answered).add(case.kind)
        return outcome

    def note_rules(self, block: Any, build: object, descriptor: object) -> None:
        """Count a checked block toward the coverage of the rules."""
        for rule in self.family.variant_of(block).rules:
            if rule.can_evaluate(build, descriptor):
                self.rules_seen[bool(rule.evaluate(block, build, descriptor))].add(rule.name)
        # The last block class may have a rule that all its blocks break, such as "the tag is
        # known". A block of any other class counts as keeping that rule.
        own = {rule.name for rule in self.family.variant_of(block).rules}
        self.rules_seen[True] |= {rule.name for rule in self.family.variants[-1].rules} - own


def hex_words(family: Family[Any], block: Any) -> str:
    """A block's words in hex, ready to be given to `tilewire decode`."""
    return " ".join(f"{word:#x}" for word in family.to_words(block))
