"""Splits code that is not yet preprocessed into top-level declarations, under all `#if` arms.

Macros can hide where a declaration ends. In doubt two declarations are kept as one, which is safe:
it only makes more of the header count as changed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tilewire_headers.drift.source_lines import Branch, SourceLine
from tilewire_headers.findings import Place

_OPENS_SCOPE = re.compile(r'extern "C(?:\+\+)?" \{|(?:inline )?namespace [\w: ]*\{')
_RECORD_WORDS = frozenset({"struct", "union", "enum", "class"})


@dataclass
class DeclarationText:
    """The tokens of one declaration, each with the arms around it."""

    place: Place
    scopes: tuple[str, ...]
    """The namespaces around it."""
    tokens: list[str] = field(default_factory=list)
    paths: list[tuple[Branch, ...]] = field(default_factory=list)
    """For each token, the arms around it."""
    lines: set[Place] = field(default_factory=set)
    branches: tuple[Branch, ...] = ()
    """The arms that enclose the whole declaration."""

    def add(self, text: str, branches: tuple[Branch, ...]) -> None:
        """Append a token."""
        if not self.tokens:
            self.branches = branches
        while branches[: len(self.branches)] != self.branches:
            self.branches = self.branches[:-1]
        self.tokens.append(text)
        self.paths.append(branches)


class DeclarationSplitter:
    """Is fed the tokens of a header in order, and yields each declaration when it ends."""

    def __init__(self) -> None:
        self.open: DeclarationText | None = None
        self._scopes: list[str] = []
        self._depth = 0
        self._outermost: list[str] = []
        """The open declaration's tokens outside brackets, with each group as its first bracket."""
        self._depth_before: dict[Branch, int] = {}
        self._has_ended = False

    def enter(self, arm: Branch) -> None:
        """Start an `#if` arm. All arms of one conditional start at the same depth of brackets."""
        self._depth = self._depth_before.setdefault(arm.siblings[0], self._depth)

    def leave_arms(self, branches: tuple[Branch, ...]) -> Iterator[DeclarationText]:
        """Yield a declaration that ended inside an arm, once `branches` lie outside that `#if`."""
        if self.open and self._has_ended:
            last = self.open.paths[-1][len(self.open.branches) :]
            if not any(arm.siblings is other.siblings for arm in last for other in branches):
                yield from self.finish()

    def feed(self, text: str, line: SourceLine) -> Iterator[DeclarationText]:
        """Take one token, and yield the declaration that it ends, if any."""
        if not self.open and text in ("}", ";"):
            if text == "}":
                del self._scopes[-1:]
            return
        chunk = self.open = self.open or DeclarationText(
            line.place, tuple(filter(None, self._scopes))
        )
        chunk.add(text, line.branches)
        if line.place not in chunk.lines:
            numbers = range(line.place.line, line.last_line + 1)
            chunk.lines.update(Place(line.place.file, number) for number in numbers)
        if self._depth == 0:
            self._outermost.append(text)
        self._depth = max(0, self._depth + (text in ("(", "[", "{")) - (text in (")", "]", "}")))
        if (
            text == "{"
            and len(chunk.tokens) < 16
            and _OPENS_SCOPE.fullmatch(" ".join(chunk.tokens))
        ):
            self._scopes.append("" if chunk.tokens[0] == "extern" else " ".join(chunk.tokens[:-1]))
            self._reset()
            return
        self._has_ended = self._depth == 0 and (text == ";" or (text == "}" and self._is_body()))
        if self._has_ended and line.branches == chunk.branches:
            yield from self.finish()

    def finish(self) -> Iterator[DeclarationText]:
        """Yield the declaration that is being collected, if there is one."""
        if chunk := self.open:
            self._reset()
            yield chunk

    def _reset(self) -> None:
        self.open, self._depth, self._outermost, self._has_ended = None, 0, [], False

    def _is_body(self) -> bool:
        """Whether the braces that just closed are a function's."""
        head = self._outermost[:-1]
        if "(" not in head or {"=", "typedef", "{"} & set(head):
            return False
        # In `struct __attribute__((packed)) tag {`, the brackets are no parameter list.
        for index, text in enumerate(head):
            if text in _RECORD_WORDS:
                after = head[index + 1 :]
                return head[-1] == "(" and after.index("(") >= 2
        return True
