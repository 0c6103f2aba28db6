"""Finds the names that mean something else in a build that no configuration reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from tilewire_headers.drift.macro_state import Definition
from tilewire_headers.drift.other_arms import ArmChoice, choice_of
from tilewire_headers.drift.passage import Passage, identifier_of
from tilewire_headers.drift.source_lines import Branch
from tilewire_headers.reader.tokens import split


class PendingPassage(NamedTuple):
    """A passage with its arms, kept until the whole header has been walked."""

    passage: Passage
    branches: tuple[Branch, ...]
    inner: tuple[Branch, ...] = ()
    definition: Definition | None = None

    @property
    def open_arms(self) -> list[Branch]:
        """The arms around and within it whose conditionals have an outcome that was not read."""
        return [arm for arm in (*self.branches, *self.inner) if not arm.is_explored]


class VaryingNames:
    """Finds those names. `including` are the arms that include a system or missing file."""

    def __init__(
        self,
        all_pending: Sequence[PendingPassage],
        definitions: Mapping[str, list[Definition]],
        including: Collection[Branch],
    ) -> None:
        self._all_pending, self._definitions, self._including = all_pending, definitions, including

    def deciding_arms(self) -> dict[str, tuple[str, ...]]:
        """Map each varying name to its arm's label, then any conditions that fix its meaning."""
        varying: dict[str, tuple[str, ...]] = {}
        for name, words in self._deciding_arms():
            varying[name] = words[:1] if name in varying else words
        return varying

    def choices(self, defined: Collection[str]) -> dict[str, ArmChoice]:
        """The names that one conditional chooses between. `defined` are the macros at the end."""
        declaring: dict[str, list[PendingPassage]] = {}
        nesting: set[int] = set()
        for pending in self._all_pending:
            for name in set(map(identifier_of, pending.passage.names)):
                declaring.setdefault(name, []).append(pending)
            arms = [arm for arm in (*pending.branches, *pending.inner) if not arm.is_explored]
            nesting.update(id(arm.siblings) for arm in arms[:-1])

        def is_free(name: str) -> bool:
            found = self._definitions.get(name)
            return (
                all(_is_default(name, d.branches) for d in found) if found else name not in defined
            )

        choices = {}
        for name, all_pending in declaring.items():
            last = [
                pending.branches[-1]
                for pending in all_pending
                if pending.branches and not pending.inner
            ]
            if len(last) < len(all_pending) or last[0].is_explored or _is_default(name, last):
                continue
            arms = last[0].siblings
            is_plain = all(arm.siblings is arms for arm in last) and id(arms) not in nesting
            if (
                is_plain
                and arms[-1].keyword == "else"
                and not any(a in self._including for a in arms)
            ):
                choices[name] = choice_of(arms, is_free)
        return choices

    def _deciding_arms(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        unread_uses = {
            name
            for pending in self._all_pending
            if not all(arm.read_by for arm in (*pending.branches, *pending.inner))
            for name in pending.passage.uses
        }
        for pending in self._all_pending:
            if not (open_arms := pending.open_arms):
                continue
            unread = [a for arm in open_arms for a in arm.siblings if a.matters and not a.read_by]
            label = (unread or open_arms)[0].label
            for name in map(identifier_of, pending.passage.names):
                if pending.definition:
                    has_alternative = len(self._definitions[name]) > 1 or _is_default(
                        name, open_arms
                    )
                    has_alternative |= any(arm in self._including for arm in unread)
                    is_alone = not has_alternative and pending.branches[-1].read_by
                    yield name, (label, *(pending.passage.conditions if is_alone else ()))
                elif unread or name in unread_uses or set(open_arms) & set(pending.inner):
                    yield name, (label,)


def _is_default(name: str, arms: Sequence[Branch]) -> bool:
    """Whether one of the arms tests the macro itself, as in `#ifndef N` around `#define N 2`."""
    return any(name in split(arm.condition) for arm in arms)
