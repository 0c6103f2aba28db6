"""Find the arms of a header's `#if`s in its text, to tell which of them no build reads."""

import re
from collections.abc import Sequence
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
_DECORATION = r"(?:static|extern|inline|__inline|__inline__|constexpr|noexcept|restrict|__restrict)"
_HARMLESS = re.compile(
    rf"""extern\s*"C"\s*\{{? | \}};?
      | \#\s*(?:error|warning)\b.* | \#\s*pragma\s+(?:once|(?:GCC|clang)\s+diagnostic|warning).*
      | \#\s*include\s*<c?(?:std\w+|limits|assert|inttypes|string)(?:\.h)?>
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


def arms_of(file: str, data: bytes) -> list[Arm]:
    """Every arm of every conditional in a file."""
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
    if arms and (guard := include_guard(lines)):
        arms[0].guard = guard[1]
        for arm in arms:
            arm.outer = arm.outer[1:]
    return arms


def include_guard(lines: Sequence[LogicalLine]) -> tuple[int, str] | None:
    """The line and the macro of the `#ifndef` that keeps a whole file from being read twice."""
    code = [line for line in lines if not re.match(r"#\s*pragma", line.text)]
    if len(code) <= 3 or not (name := _required_absent(code[0].text)):
        return None
    if not re.fullmatch(rf"#\s*define\s+{name}(?:\s+1)?", code[1].text):
        return None
    depth = 0
    for line in code:
        keyword = match[1] if (match := DIRECTIVE.match(line.text)) else ""
        if keyword.startswith("if"):
            depth += 1
        elif keyword == "endif":
            depth -= 1
        if depth == 0 or (depth == 1 and keyword.startswith("el")):
            return (code[0].first, name) if line is code[-1] else None
    return None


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
