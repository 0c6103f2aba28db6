"""Preprocessed C as tokens that remember their place."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilewire_headers.findings import Place

NESTING_LIMIT = 256

_TOKEN = re.compile(
    r"""(?:u8|[uUL])?(?:R"\(.*?\)"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')(?:_\w+|sv?\b)?
      | \.?\d(?:[eEpP][+-]|'\w|[\w.])*
      | (?:[\w$]|\\[uU])+
      | <=>|->\*|\.\*|<<=|>>=|\.\.\.|->|\+\+|--|<<|>>|&&|\|\||::|\#\#|[-+*/%&|^<>=!]=
      | \S""",
    re.VERBOSE,
)
_QUALIFIER = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?<=\w)::(?=\w)""")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_SEPARATOR = "_tilewire_in_"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DEPTH_CHANGE = dict.fromkeys(_CLOSERS, 1) | dict.fromkeys(_CLOSERS.values(), -1)
ASM = frozenset({"asm", "__asm", "__asm__"})
ATTRIBUTE = frozenset({"__attribute__", "__attribute", "__declspec"})


class Token(NamedTuple):
    """One token, or a whole `#pragma` line."""

    text: str
    place: Place


def split(text: str) -> list[str]:
    """The tokens of text that has no comments."""
    return _TOKEN.findall(text)


def without_comments(source: str) -> str:
    """Source text with a space for each comment. It takes no notice of string literals."""
    return _COMMENT.sub(" ", source)


def digest(texts: Iterable[str], digits: int = 16) -> str:
    """A hash of tokens."""
    return hashlib.sha256("\0".join(texts).encode(errors="surrogateescape")).hexdigest()[:digits]


def is_name(text: str) -> bool:
    """Whether a token is an identifier, a keyword, or a C++ name such as `ns::Op::Copy`."""
    return text.isidentifier() or ("::" in text and all(map(str.isidentifier, text.split("::"))))


def to_c(text: str) -> str:
    """Make text valid C by turning each qualified name, such as `ns::x`, into one identifier."""
    if "::" not in text:
        return text
    return _QUALIFIER.sub(lambda match: _SEPARATOR if match[0] == "::" else match[0], text)


def from_c(text: str) -> str:
    """Undo `to_c` in a name or in a compiler's message."""
    return text.replace(_SEPARATOR, "::")


def names_in(texts: Iterable[str]) -> set[str]:
    """The identifiers and keywords among tokens."""
    return {text for text in set(texts) if is_name(text)}


def bracket_fault(texts: Iterable[str]) -> str | None:
    """What is wrong with the brackets, if anything."""
    expected: list[str] = []
    for text in texts:
        if text in _CLOSERS:
            expected.append(_CLOSERS[text])
            if len(expected) > NESTING_LIMIT:
                return f"its brackets nest deeper than the limit of {NESTING_LIMIT}"
        elif text in (")", "]", "}") and (not expected or expected.pop() != text):
            return f"it has an unmatched {text!r}"
    return f"it lacks a closing {expected[-1]!r}" if expected else None


def after_group(tokens: Sequence[Token], start: int) -> int:
    """The index just past the bracketed group that opens at `start`."""
    depth = 0
    for index in range(start, len(tokens)):
        depth += _DEPTH_CHANGE.get(tokens[index].text, 0)
        if depth <= 0:
            return index + 1
    return len(tokens)


def outermost(texts: Iterable[str]) -> list[str]:
    """The tokens outside brackets. Each bracketed group is reduced to its opening bracket."""
    outer, depth = [], 0
    for text in texts:
        if depth == 0:
            outer.append(text)
        depth += _DEPTH_CHANGE.get(text, 0)
    return outer
