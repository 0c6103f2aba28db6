"""Find the arms of a header's `#if`s in its text, to tell which of them no build reads."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import names_in, split

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"|\b\d\w*(?:'\w+)+",  # the apostrophes of 1'000 open no character constant
    re.DOTALL,
)
DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(.*)")
STANDARD_HEADER = re.compile(r"c?(?:std\w+|limits|assert|inttypes|string)(?:\.h)?")
_GUARD_DEFINITION = re.compile(
    r"\w*_(?:H|HH|HPP|HXX|INCLUDED|GUARD)(?:_+|_INCLUDED?_*)?|(?:_\w+_H_*|\w+_INCLUDED_*)\s+1"
)
_DECORATION = r"(?:static|extern|inline|__inline|__inline__|constexpr|noexcept|restrict|__restrict)"
_HARMLESS = re.compile(
    rf"""extern\s*"C"\s*\{{? | \}};?
      | \#\s*(?:error|warning)\b.* | \#\s*pragma\s+(?:once|(?:GCC|clang)\s+diagnostic|warning).*
      | \#\s*include\s*<{STANDARD_HEADER.pattern}>
      | (?:static_assert|_Static_assert)\b(?:"[^"]*"|[^;"])*;?
      | \#\s*define\s+\w+\(.*\)\s+(?:static_assert|_Static_assert)\b.*
      | \#\s*define\s+\w+(?:\s+{_DECORATION}|\s+extern\s*"C"|\s+__attribute__\s*
            \(\((?![^)]*(?:packed|aligned|mode|const|pure|_struct))[\w, ]*\)\))+""",
    re.VERBOSE,
)


class LogicalLine(NamedTuple):
    """A line of code or a directive, with the numbers of its first and last line in the file."""

    first: int
    last: int
    text: str


class IncludeGuard(NamedTuple):
    """The `#ifndef` that keeps a file's code from being read twice."""

    name: str
    first: int
    last: int
    """The line of its `#endif`."""
    is_whole: bool
    """Whether there is nothing but pragmas outside it."""


@dataclass
class Arm:
    """The lines that one `#if`, `#elif` or `#else` governs directly."""

    place: Place
    directive: str
    tested: set[str]
    """The macros that decide whether it is read, with those of the arms around and before it."""
    never: bool
    """It is switched off for good, as by `#if 0`."""
    outer: tuple[str, ...] = ()
    """The directives of the arms around it, less the include guard."""
    lines: dict[int, str] = field(default_factory=dict)
    end: int = 0
    """The line of its `#endif`, if it is the last arm of its conditional."""
    guard: str | None = None
    """The macro of the include guard, if that is what it is."""

    def is_optional(self) -> bool:
        """Whether it is the last arm of a conditional with no `#else`, so a build may skip it.

        An include guard does not count, nor does a default such as `#ifndef N`, `#define N 4`.
        """
        return self._is_optional

    @cached_property
    def _is_optional(self) -> bool:
        name = self.absent()
        gives_default = not self.undefines() and bool(name and self.declares(name))
        is_last = self.end and not self.directive.startswith("#else") and self.directive != "#if 1"
        return bool(is_last) and self.matters() and not gives_default and not self.guard

    def undefines(self) -> bool:
        """Whether it holds an `#undef`."""
        return any(re.match(r"#\s*undef\b", line) for line in self.lines.values())

    def absent(self) -> str | None:
        """The macro that it requires to be undefined, if that is all that it tests."""
        return _required_absent(self.directive)

    def matters(self) -> bool:
        """Whether it holds more than linkage, diagnostics and standard includes."""
        return not self.never and any(not _HARMLESS.fullmatch(t) for t in self.lines.values() if t)

    def names(self) -> set[str]:
        """Every identifier in it."""
        return names_in(split(" ".join(self.lines.values())))

    def declares(self, name: str) -> bool:
        """Whether it seems to define or undefine a name, and not merely to use it."""
        word = re.escape(name)
        pattern = (
            rf"#\s*(?:define|undef)\s+{word}\b|\b{word}\s*=(?!=)"
            rf"|^{word}\s*,?$|enum[^;]*[{{,]\s*{word}\s*[,}}]"
        )
        return any(re.search(pattern, line) for line in self.lines.values())

    def is_read(self, live_lines: set[Place]) -> bool:
        """Whether the preprocessor compiled any of its lines."""
        return any(Place(self.place.file, number) in live_lines for number in self.lines)


def arms_of(file: str, data: bytes, plain_macros: Container[str] = ()) -> list[Arm]:
    """Every arm of every conditional in a file. `plain_macros` is as for `include_guard`."""
    arms: list[Arm] = []
    stack: list[Arm] = []
    lines = logical_lines(data)
    for number, last, text in lines:
        match = DIRECTIVE.match(text)
        keyword, rest = match.groups() if match else ("", "")
        if keyword == "endif":
            if stack:
                stack.pop().end = number
        elif keyword.startswith(("if", "el")):
            before = stack.pop() if keyword.startswith("el") and stack else None
            tested = names_in(split(rest)) - {"defined"}
            tested = tested.union(*(arm.tested for arm in (*stack[-1:], before) if arm))
            never = rest == "0" or any(arm.never for arm in stack[-1:])
            never |= before is not None and before.directive == "#if 1"
            directive = f"#{keyword} {rest}".strip()
            if keyword == "else" and before:
                directive = f"#else of {before.directive}"
            outer = tuple(arm.directive for arm in stack)
            stack.append(Arm(Place(file, number), directive, tested, never, outer))
            arms.append(stack[-1])
        elif stack:
            stack[-1].lines |= {**dict.fromkeys(range(number, last + 1), ""), number: text}
    if guard := include_guard(lines, plain_macros):
        for arm in arms:
            if arm.place.line == guard.first:
                arm.guard = guard.name
            elif guard.first < arm.place.line < guard.last:
                arm.outer = arm.outer[1:]
    return arms


def include_guard(
    lines: Sequence[LogicalLine], plain_macros: Container[str] = ()
) -> IncludeGuard | None:
    """A file's include guard, if it has one.

    With code outside it, a guard looks like a default such as `#ifndef TRUE`. It then counts only
    if it is named as guards are, and is not among `plain_macros`.
    """
    code = [line for line in lines if not re.match(r"#\s*pragma", line.text)]
    for block in _outer_conditionals(code):
        name = _required_absent(block[0].text)
        defined = re.fullmatch(rf"#\s*define\s+({name}(?:\s+1)?)", block[1].text)
        if not (name and defined and len(block) > 3):
            continue
        is_whole = len(block) == len(code)
        if is_whole or (_GUARD_DEFINITION.fullmatch(defined[1]) and name not in plain_macros):
            return IncludeGuard(name, block[0].first, block[-1].first, is_whole)
    return None


def _outer_conditionals(lines: Sequence[LogicalLine]) -> Iterator[Sequence[LogicalLine]]:
    """The lines of each conditional that has one arm and lies in no other."""
    depth, start, has_one_arm = 0, 0, True
    for index, line in enumerate(lines):
        keyword = match[1] if (match := DIRECTIVE.match(line.text)) else ""
        if keyword.startswith("if"):
            if not depth:
                start, has_one_arm = index, True
            depth += 1
        elif keyword.startswith("el") and depth == 1:
            has_one_arm = False
        elif keyword == "endif" and depth:
            depth -= 1
            if not depth and has_one_arm:
                yield lines[start : index + 1]


def logical_lines(data: bytes) -> list[LogicalLine]:
    """The lines that hold more than comments. A backslash or a comment joins a line to the next."""
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", errors="replace"))
    text = _COMMENT_OR_STRING.sub(
        lambda match: match[0] if match[0][0] != "/" else " " + "\\\n" * match[0].count("\n"),
        re.sub(r"\\[ \t]+\n", "\\\n", text),
    )
    lines, number = [], 1
    for line in re.split(r"(?<!\\)\n", text):
        last = number + line.count("\n")
        if joined := line.replace("\\\n", "").strip():
            blank = line[: len(line) - len(line.lstrip(" \t\\\n"))]
            lines.append(LogicalLine(number + blank.count("\n"), last, joined))
        number = last + 1
    return lines


def _required_absent(directive: str) -> str | None:
    """The macro in `#ifndef X` or `#if !defined(X)`. None for any other directive."""
    match = re.fullmatch(r"#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]*)(\w+)[\s)]*", directive)
    return match[1] if match else None
