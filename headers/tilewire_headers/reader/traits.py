"""The traits of a declaration that no value, layout or proof shows, such as `volatile`.

They are found in its tokens and compared as words.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tilewire_headers.findings import Place
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.tokens import ATTRIBUTE, outermost, split

WIDE = "a 64-bit type"
UNBRACKETED = "an operator outside brackets"

_LINKAGE = frozenset(split("static inline extern __inline __inline__ __extension__"))
_ADVISORY = frozenset(
    split(
        "always_inline noinline gnu_inline artificial flatten hot cold unused maybe_unused used "
        "warn_unused_result deprecated fallthrough nonnull nothrow leaf"
    )
)
_OTHER_DECORATIONS = frozenset(
    split("constexpr noexcept restrict __restrict __restrict__ __forceinline __host__ __device__")
)
_LINKAGE_ATTRIBUTES = {f'the attribute visibility("{how}")' for how in ("default", "hidden")}
_BINARY = frozenset(split("+ - * / % << >> & | ^ && || < <= > >= == != ? ,"))


def qualifiers(texts: Sequence[str]) -> set[str]:
    """The traits among some tokens: `volatile`, and each attribute that is more than a hint."""
    found = {"volatile" for text in texts if text.strip("_") == "volatile"}
    for start, text in enumerate(texts):
        if text in ATTRIBUTE:
            found |= {
                f"the attribute {name}{''.join(rest)}"
                for first, *rest in _attributes(texts[start + 1 :])
                if (name := first.strip("_")) not in _ADVISORY
            }
    return found


def prototype_qualifiers(declaration: CDeclaration) -> set[str]:
    """The qualifiers of a function's result and parameters, and of the function itself."""
    return qualifiers(declaration.texts[: declaration.body_start])


def is_decoration(macro: Macro) -> bool:
    """Whether a macro is only linkage and attributes."""
    outer = outermost(macro.expansion or ())
    return bool(outer) and all(
        text in _LINKAGE | ATTRIBUTE or (text == "(" and before in ATTRIBUTE)
        for before, text in pairwise(["", *outer])
    )


def is_decoration_text(texts: Sequence[str]) -> bool:
    """Whether tokens are only linkage, and attributes that are advice to the compiler."""
    if "__declspec" in texts and {"dllexport", "dllimport"}.isdisjoint(texts):
        return False
    return not qualifiers(texts) - _LINKAGE_ATTRIBUTES and all(
        text in _LINKAGE | ATTRIBUTE | _OTHER_DECORATIONS
        or (text == "(" and before in ATTRIBUTE)
        or (text == '"C"' and before == "extern")
        for before, text in pairwise(["", *outermost(texts)])
    )


def is_unbracketed(texts: Sequence[str]) -> bool:
    """Whether an operator next to a macro could take only a part of it."""
    return any(text in _BINARY for text in outermost(texts)[1:])


def conditions(header: CHeader, first: Place, last: Place | None = None) -> set[str]:
    """The `#if`s with no `#else` around and among some lines, which another build may skip."""
    return {
        f"the condition `{arm.directive}`"
        for arm in header.arms
        if first.line < arm.end and arm.place.line < (last or first).line
        if arm.place.file == first.file and arm.is_optional()
    }


def _attributes(texts: Sequence[str]) -> Iterator[list[str]]:
    """The tokens of each attribute in the `((a, b(c)))` with which `texts` begins."""
    depth = 0
    item: list[str] = []
    for text in texts:
        depth += (text == "(") - (text == ")")
        if depth < 2 or (depth == 2 and text in ("(", ",")):
            if item:
                yield item
            item = []
        else:
            item.append(text)
        if depth <= 0:
            return
