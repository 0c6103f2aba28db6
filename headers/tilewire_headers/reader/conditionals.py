"""The arms of a header's `#if`s, to tell which of them no configuration reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import names_in, split

_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)\s*(.*)")
_DECORATION = r"(?:static|extern|inline|__inline|__inline__|constexpr|noexcept|restrict|__restrict)"
_HARMLESS = re.compile(
    rf"""extern\s*"C"\s*\{{? | \}};?
      | \#\s*(?:error|warning)\b.* | \#\s*pragma\s+(?:once|(?:GCC|clang)\s+diagnostic|warning).*
      | \#\s*include\s*<c?(?:std\w+|limits|assert|inttypes|string)(?:\.h)?>
      | (?:static_assert|_Static_assert)\b.*
      | \#\s*define\s+\w+\(.*\)\s+(?:static_assert|_Static_assert)\b.*
      | \#\s*define\s+\w+(?:\s+{_DECORATION}|\s+extern\s*"C"|\s+__attribute__\s*
            \(\((?![^)]*(?:packed|aligned|mode))[\w, ]*\)\))+""",
    re.VERBOSE,
)


@dataclass
class Arm:
    """The lines that one `#if`, `#elif` or `#else` governs directly."""

    place: Place
    directive: str
    tested: set[str]
    """The macros that decide whether it is read, with those of the arms around and before it."""
    never: bool
    """It is switched off for good, as by `#if 0`."""
    lines: dict[int, str] = field(default_factory=dict)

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
        """Whether the preprocessor took it."""
        return any(Place(self.place.file, number) in live_lines for number in self.lines)


def arms_of(file: str, data: bytes) -> list[Arm]:
    """Every arm of every conditional in a file."""
    arms: list[Arm] = []
    stack: list[Arm] = []
    for number, text in _logical_lines(data):
        match = _DIRECTIVE.match(text)
        keyword, rest = match.groups() if match else ("", "")
        if keyword == "endif":
            stack = stack[:-1]
        elif keyword.startswith(("if", "el")):
            before = stack.pop() if keyword.startswith("el") and stack else None
            tested = names_in(split(rest)) - {"defined"}
            tested = tested.union(*(arm.tested for arm in (*stack[-1:], before) if arm))
            never = rest == "0" or any(arm.never for arm in stack[-1:])
            never |= before is not None and before.directive == "#if 1"
            directive = f"#{keyword} {rest}".strip()
            if keyword == "else" and before:
                directive = f"#else of {before.directive}"
            stack.append(Arm(Place(file, number), directive, tested, never))
            arms.append(stack[-1])
        elif stack:
            stack[-1].lines[number] = text
    return arms


def _logical_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """Lines without comments. A continued line is joined to its first and left empty itself."""
    text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig", errors="replace"))
    text = _COMMENT_OR_STRING.sub(
        lambda match: match[0] if match[0][0] != "/" else " " + "\n" * match[0].count("\n"), text
    )
    number = 1
    for line in re.split(r"(?<!\\)\n", text):
        continued = line.count("\n")
        if joined := line.replace("\\\n", "").strip():
            yield number, joined
            yield from ((number + extra, "") for extra in range(1, continued + 1))
        number += continued + 1
