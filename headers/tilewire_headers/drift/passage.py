"""The text of a header and its project includes, as passages that are compared by hash.

A passage is one declaration or one directive. Its hash covers its tokens and whatever else decides
their meaning in some build: the conditions around and within it, the macro definitions that
precede it, and the pragmas in force. So if two versions have the same passages, they mean the same
to every compiler, for every target and with any `-D`.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tilewire_headers.drift.macro_state import reachable
from tilewire_headers.drift.other_arms import ArmChoice
from tilewire_headers.findings import Place


class Passage(NamedTuple):
    """A declaration or a directive."""

    digest: str
    place: Place
    names: tuple[str, ...] = ()
    """The names that it declares, as a snapshot spells them."""
    uses: tuple[str, ...] = ()
    """The identifiers in it, and markers such as `portability.WIDTHS` and `macro_state.PASTES`."""
    conditions: tuple[str, ...] = ()
    """What must hold in a build for it to be compiled as it is."""
    unread: str = ""
    """The label of an arm, around it or within it, that no configuration takes."""
    unskipped: str = ""
    """The label of an arm within it that every configuration takes, and another build may skip."""
    opaque: str = ""
    """A label for findings, set only if no snapshot holds its meaning, so only its text counts."""


class Outline(NamedTuple):
    """The passages of a header in order, and what may differ in builds that were not read."""

    passages: list[Passage]
    varying: dict[str, tuple[str, ...]]
    """The names that mean something else in a build that was not read.

    Each maps to the label of the deciding arm, then any conditions under which it has one meaning.
    """
    choices: Mapping[str, ArmChoice] = {}
    """The varying names that one `#if ... #else` chooses between. A lock does not keep these."""
    library_names: frozenset[str] = frozenset()
    """The names in use whose meaning a system header chooses for each ABI, such as `time_t`."""


def identifier_of(name: str) -> str:
    """The identifier by which code refers to a snapshot's name: `job` for `struct ns::job.op`."""
    return name.partition(".")[0].rpartition(" ")[2].rpartition("::")[2]


class UseGraph:
    """An index of an outline: the passages that declare each name, and those that use it."""

    def __init__(self, outline: Outline) -> None:
        self.declaring: dict[str, list[Passage]] = {}
        self.using: dict[str, list[Passage]] = {}
        self._uses: dict[str, list[tuple[str, ...]]] = {}
        for passage in outline.passages:
            for name in passage.names:
                self.declaring.setdefault(name, []).append(passage)
                # A name leads to its passage, so that an enumeration's uses are gathered once.
                self._uses.setdefault(identifier_of(name), []).append((f"<{passage.digest}>",))
            self._uses.setdefault(f"<{passage.digest}>", []).append(passage.uses)
            for name in passage.uses:
                self.using.setdefault(name, []).append(passage)
        self._ordered = sorted(self._uses)

    def closure(self, names: Iterable[str]) -> set[str]:
        """These identifiers, and all that their declarations use, directly or indirectly."""
        return reachable(
            names, lambda n: (u for uses in self._uses.get(n, ()) for u in uses), self._ordered
        )
