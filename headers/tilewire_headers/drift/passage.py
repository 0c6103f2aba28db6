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
    """The identifiers in it, and the marks of `portability` and `macro_state`."""
    conditions: tuple[str, ...] = ()
    """What must hold in a build for it to be compiled as it is."""
    unread: str = ""
    """An arm, around it or within it, that no configuration takes."""
    unskipped: str = ""
    """An arm within it that every configuration takes, and that some other build may skip."""
    opaque: str = ""
    """What findings call it, if its meaning is in no snapshot although it may have been read."""


class Outline(NamedTuple):
    """The passages in order."""

    passages: list[Passage]
    varying: dict[str, tuple[str, ...]]
    """The names that mean something else in a build that was not read.

    Each has the arm to blame. Any further items are conditions under which it has one meaning.
    """
    choices: Mapping[str, ArmChoice] = {}
    """Those of them that one conditional chooses between. A lock does not keep these."""
    library_names: frozenset[str] = frozenset()
    """The names in use whose meaning a system header chooses for each ABI, such as `time_t`."""


def identifier_of(name: str) -> str:
    """The identifier by which code refers to a snapshot's name: `job` for `struct ns::job.op`."""
    return name.partition(".")[0].rpartition(" ")[2].rpartition("::")[2]


class UseGraph:
    """Which passages of an outline declare each name, and what they use."""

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
        """These identifiers and marks, and all that their declarations use."""
        return reachable(
            names, lambda n: (u for uses in self._uses.get(n, ()) for u in uses), self._ordered
        )
