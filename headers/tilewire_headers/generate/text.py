"""Turn users' names and sentences into safe identifiers and comments for C, C++ and Rust."""

import re
import textwrap
from collections.abc import Iterable

WIDTH = 100

# One list serves every language, so that a field has the same name in all of them.
_C = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl
concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype
default delete do double dynamic_cast else enum explicit export extern false float for friend goto
if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
protected public register reinterpret_cast requires restrict return short signed sizeof static
static_assert static_cast struct switch template this thread_local throw true try typedef typeid
typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq"""
_C_MACROS = "complex errno i386 imaginary linux noreturn stderr stdin stdout unix"
_RUST = """abstract as async await become box crate dyn final fn gen impl in let loop macro match
mod move mut override priv pub ref self super trait type unsafe unsized use where yield"""
_RESERVED = frozenset(f"{_C} {_C_MACROS} {_RUST}".split())


def snake(name: str) -> str:
    """Any text as lower-case ASCII words joined by single underscores."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)
    spelled = "".join(c if c.isascii() else f"_u{ord(c):x}_" for c in words).lower()
    return "_".join(re.findall(r"[a-z0-9]+", spelled)) or "x"


def identifier(name: str) -> str:
    """A name that may stand alone: no keyword, no type's name and no leading digit."""
    word = snake(name)
    if word[0].isdigit():
        return f"n{word}"
    return f"{word}_" if word in _RESERVED or re.fullmatch(r"\w*(int|char)\d+_t", word) else word


def camel(name: str) -> str:
    """A Rust type's or enumerator's name."""
    word = "".join(part.capitalize() for part in snake(name).split("_"))
    return f"N{word}" if word[0].isdigit() else word


class UniqueNames:
    """Hands out names, numbering any that is already taken."""

    def __init__(self, taken: Iterable[str] = ()):
        self._taken = set(taken)

    def claim(self, wanted: str, *, joint: str = "_") -> str:
        """`wanted`, or else `wanted_2`, `wanted_3` and so on."""
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted.rstrip('_')}{joint}{number}"
        self._taken.add(name)
        return name


def sentences(text: str, width: int) -> list[str]:
    """Wrap text for a comment, defusing whatever would end it, continue it or start a doctest."""
    flat = "".join(c if c.isprintable() else f"<U+{ord(c):04X}>" for c in " ".join(text.split()))
    flat = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<=`)(?=`)|(?<=~)(?=~)", " ", flat)
    lines = textwrap.wrap(flat, width, break_on_hyphens=False) or ["-"]
    return [f"{line}." if line.endswith("\\") else line for line in lines]


def folded(line: str) -> list[str]:
    """A line of code within the width. Each break comes before the loosest operator in reach."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    lines = []
    while len(line) > WIDTH:
        breaks = [
            (line.count("(", 0, at) - line.count(")", 0, at), found[0] not in (" && ", " || "), -at)
            for found in re.finditer(
                r" (&&|\|\||[-+*/%&|^?:<>]|[=!<>]=|else) |(?<=,) |(?<=\))\.", line
            )
            if len(indent) + 8 < (at := found.start()) <= WIDTH
        ]
        if not breaks:
            break
        at = -min(breaks)[2]
        lines.append(line[:at])
        line = indent + line[at:].lstrip()
    return [*lines, line]


def string_literal(text: str, *, rust: bool) -> str:
    """A string literal with exactly this text."""

    def escaped(character: str) -> str:
        if character.isascii() and character.isprintable() and character not in '"\\?':
            return character
        data = character.encode(errors="replace")
        return f"\\u{{{ord(data.decode()):x}}}" if rust else "".join(f"\\{b:03o}" for b in data)

    return f'"{"".join(map(escaped, text))}"'
