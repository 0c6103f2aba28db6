"""The lines of a header and its project includes before preprocessing, each with its `#if` arms.

The preprocessor shows only the arms that a configuration takes. This walk visits every arm, and
follows includes under the arms that nobody takes too.
"""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError
from tilewire_headers.findings import Place
from tilewire_headers.reader.conditionals import (
    DIRECTIVE,
    IncludeGuard,
    LogicalLine,
    include_guard,
    logical_lines,
)
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.preprocess import load

LINE_LIMIT = 1_000_000
DEPTH_LIMIT = 200

_INCLUDE = re.compile(r'"([^"]+)"|<([^>]+)>')
_RENUMBERS = re.compile(r"#\s*(line\b|\d)|%:|\?\?=")
_PATH_MACRO = re.compile(r'(\w+)\s+("[^"]+"|<[^>]+>)')


@dataclass(eq=False)
class Branch:
    """One arm of a conditional, at one inclusion of its file."""

    label: str
    """How findings name it, as in `#else of #ifdef __riscv`."""
    keyword: str
    condition: str
    place: Place
    siblings: list["Branch"]
    """All the arms of its conditional, itself included."""
    reached_by: frozenset[int]
    """The readings, by number, that reach its conditional."""
    read_by: frozenset[int] = frozenset()
    """The readings, by number, that take this arm."""
    own_condition: tuple[str, bool, bool] | None = None
    """Its own condition's text, whether that must hold or fail, and whether builds differ on it."""
    words: dict[str, bool] = field(default_factory=dict)
    """The conditions for taking it, each with whether it can differ between builds."""
    matters: bool = False
    """Whether it holds more than diagnostics, linkage and standard includes."""

    @property
    def varies(self) -> bool:
        """Whether one build may take it and another not."""
        return any(self.words.values())

    @property
    def is_explored(self) -> bool:
        """Whether each outcome of its conditional, skipping included, is seen by some reading."""
        if not any(arm.varies for arm in self.siblings):
            return True
        taken = [arm.read_by for arm in self.siblings if arm.matters]
        can_skip = self.siblings[-1].keyword != "else" or len(taken) < len(self.siblings)
        return all(taken) and (not can_skip or bool(self.reached_by.difference(*taken)))


class SourceLine(NamedTuple):
    """A line without its comments, with its continuation lines joined to it."""

    keyword: str
    """The directive's name, or "" for code."""
    text: str
    place: Place
    last_line: int
    branches: tuple[Branch, ...]
    """The arms around it, outermost first. A line that opens an arm has that arm last."""


class _File(NamedTuple):
    lines: list[LogicalLine]
    guard: IncludeGuard | None
    is_read_once: bool


class SourceWalk:
    """Iterates over the lines. `headers` are the readings of one file under each configuration."""

    def __init__(self, headers: Sequence[CHeader]) -> None:
        self._headers = headers
        self._root = headers[0].name
        files = {file for header in headers for file in header.source.project_files}
        self._entered = {Path(file).resolve(): file for file in sorted(files)}
        self._live: list[dict[str, list[int]]] = [{} for _ in headers]
        for lines, header in zip(self._live, headers, strict=True):
            for file, number in sorted(header.source.live_lines):
                lines.setdefault(file, []).append(number)
        system = {file for header in headers for file in header.source.system_files}
        self._system = {Path(file).resolve() for file in system}
        self._folders = list(dict.fromkeys(map(_search_folders, headers)))
        self._files: dict[str, _File] = {}
        self._visits: dict[str, list[tuple[Branch, ...]]] = {}
        self._macro_paths: dict[str, list[tuple[str, tuple[Branch, ...]]]] = {}
        self._count = 0
        self.unplaced: set[str] = set()
        """Files whose lines cannot be matched with the preprocessor's, as after `#line`."""

    def __iter__(self) -> Iterator[SourceLine]:
        yield from self._walk(self._root, (), ())
        # The compiler may know more ways to a file than this walk does, such as `-include`.
        for file in self._entered.values():
            if file not in self._visits and Path(file).is_file():
                yield from self._walk(file, (), ())

    def _walk(
        self, file: str, outer: tuple[Branch, ...], stack: tuple[str, ...]
    ) -> Iterator[SourceLine]:
        lines, guard, is_read_once = self._parsed(file)
        visits = self._visits.setdefault(file, [])
        if file in stack or any(set(seen) <= set(outer) for seen in visits):
            if is_read_once:
                return
            if guard:
                lines = [line for line in lines if not guard.first <= line.first <= guard.last]
        self._count += len(lines) + 1
        if self._count > LINE_LIMIT or len(stack) > DEPTH_LIMIT:
            raise CannotCheckError(
                f"{self._root}: with the includes under all its #if arms, it passes the limit of "
                f"{LINE_LIMIT:,} lines or {DEPTH_LIMIT} levels; look for one without a guard"
            )
        # Line numbers do not say at which of its inclusions an arm was taken.
        is_repeat = any(not seen or seen[-1].read_by for seen in visits)
        visits.append(outer)
        ends = _arm_ends(lines)
        arms: list[Branch] = []
        for first, last, text in lines:
            place = Place(file, first)
            keyword, rest = match.groups() if (match := DIRECTIVE.match(text)) else ("", text)
            if (guard and first == guard.first) or (match and not keyword and not rest):
                continue
            if keyword == "endif":
                del arms[-1:]
                continue
            if keyword.startswith(("if", "el")):
                before = arms.pop() if keyword.startswith("el") and arms else None
                arm = self._open(keyword, rest, place, before, (*outer, *arms))
                if not is_repeat and file not in self.unplaced:
                    arm.read_by = self._readers(arm, last, ends.get(first, lines[-1].last + 1))
                arms.append(arm)
            branches = (*outer, *arms)
            if any(map(_is_switched_off, branches)):
                continue
            if keyword == "define" and (path := _PATH_MACRO.fullmatch(rest)):
                self._macro_paths.setdefault(path[1], []).append((path[2], branches))
            line = SourceLine(keyword, rest, place, last, branches)
            if keyword in ("include", "include_next", "import"):
                yield from self._include(line, (*stack, file))
            else:
                yield line

    def _open(
        self, keyword: str, rest: str, place: Place, before: Branch | None, outer: Sequence[Branch]
    ) -> Branch:
        label = f"#{keyword} {rest}".strip()
        if keyword == "else" and before:
            label = f"#else of {before.label}"
        reached_by = outer[-1].read_by if outer else frozenset(range(len(self._headers)))
        arm = Branch(label, keyword, rest, place, before.siblings if before else [], reached_by)
        arm.siblings.append(arm)
        return arm

    def _readers(self, arm: Branch, after: int, end: int) -> frozenset[int]:
        """The readings in which a line between `after` and `end` gave a token or a macro."""

        def is_live(lines: list[int]) -> bool:
            return bisect_right(lines, after) < bisect_right(lines, end - 1)

        file = arm.place.file
        return frozenset(n for n in arm.reached_by if is_live(self._live[n].get(file, [])))

    def _include(self, line: SourceLine, stack: tuple[str, ...]) -> Iterator[SourceLine]:
        """The lines of the project's file that an `#include` names, or else the directive."""
        found = self._find(line.text, line.place.file)
        if not found or line.keyword == "include_next":
            yield line
        choices = [(file, line.branches) for file in found]
        for path, branches in self._macro_paths.get(line.text, ()):
            both = tuple(dict.fromkeys((*line.branches, *branches)))
            choices += [(file, both) for file in self._find(path, line.place.file)]
        for file, branches in choices:
            if stack.count(file) < 2:  # a file may include itself under a condition
                yield from self._walk(file, branches, stack)

    def _find(self, spelled: str, includer: str) -> list[str]:
        """The project's file that an include names, under each configuration's folders."""
        if not (match := _INCLUDE.match(spelled)):
            return []
        is_piped = not Path(includer).is_file() or includer.startswith("/dev/")
        beside = "." if is_piped else str(Path(includer).parent)
        found = []
        for quoted, angled in self._folders:
            folders = (beside, *quoted, *angled) if match[1] else angled
            paths = (Path(folder, match[1] or match[2]) for folder in folders)
            path = next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113
            if path and path.resolve() not in self._system:
                found.append(self._entered.get(path.resolve(), os.path.normpath(path)))
        return list(dict.fromkeys(found))

    def _parsed(self, file: str) -> _File:
        if file not in self._files:
            data = self._headers[0].source.data if file == self._root else load(file)
            lines = logical_lines(data)
            guard = include_guard(lines, self._headers[0].plain_macros)
            is_read_once = any(re.fullmatch(r"#\s*pragma\s+once", line.text) for line in lines)
            self._files[file] = _File(lines, guard, is_read_once or bool(guard and guard.is_whole))
            is_entered = file == self._root or file in self._entered.values()
            if not is_entered or any(_RENUMBERS.match(line.text) for line in lines):
                self.unplaced.add(file)
        return self._files[file]


def _arm_ends(lines: Sequence[LogicalLine]) -> dict[int, int]:
    """For the line that opens each arm, the line of the directive that closes it."""
    ends = {}
    opened: list[int] = []
    for first, _, text in lines:
        keyword = match[1] if (match := DIRECTIVE.match(text)) else ""
        if opened and (keyword == "endif" or keyword.startswith("el")):
            ends[opened.pop()] = first
        if keyword.startswith(("if", "el")):
            opened.append(first)
    return ends


def _is_switched_off(arm: Branch) -> bool:
    """Whether no build takes an arm, because it is an `#if 0` or follows an `#if 1`."""
    earlier = arm.siblings[: arm.siblings.index(arm)]
    return arm.condition == "0" or any(other.condition == "1" for other in earlier)


def _search_folders(header: CHeader) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The folders for quoted includes only, and those for all includes."""
    folders = {"-iquote": [], "-I": list(header.options.include_dirs)}
    for flag, following in pairwise([*header.options.flags, ""]):
        for prefix, listed in folders.items():
            if flag.startswith(prefix):
                listed.append(flag.removeprefix(prefix) or following)
    return tuple(folders["-iquote"]), tuple(folders["-I"])
