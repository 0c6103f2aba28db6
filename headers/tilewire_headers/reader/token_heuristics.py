"""Classify macros and declarations by their tokens, where the compiler and parser cannot."""

import re
from itertools import pairwise

from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.tokens import bracket_fault, names_in, split

_CPP = re.compile(
    r'(?:^| )(?:namespace (?:\w+ )?\{|template <|class \w+|constexpr|using \w+|extern "C|::'
    r"|\w+_cast <|(?:public|private) :|virtual|operator \W)|^enum struct|\benum (?:\w+ )?: \w"
)
_ATTRIBUTE_MACRO = re.compile(r"_+\w*(?:packed|aligned)\w*|\w*PACKED")
_TYPE_WORDS = frozenset(
    split(
        "void char short int long float double signed unsigned _Bool struct union enum const "
        "volatile sizeof _Alignof __alignof__ __typeof__ __typeof typeof __extension__ _Generic "
        "default __signed__ __int128"
    )
)
_DECORATIONS = frozenset(
    split(
        "static extern inline __inline __inline__ __attribute__ __declspec typedef register "
        "restrict __restrict __restrict__ do if for while return asm __asm__ _Static_assert "
        "_Noreturn _Alignas __LINE__ __COUNTER__ __FILE__ __DATE__ __TIME__ __func__"
    )
)


def may_be_integer(macro: Macro, declared: set[str]) -> bool | str:
    """Whether to ask the compiler, or else why a macro that looks like an integer has no value.

    The compiler reports an undeclared name only once a run, so those are found here.
    """
    if macro.parameters is not None or not macro.body:
        return False
    if macro.expansion is None:
        why = bracket_fault(split(macro.body)) or "the preprocessor could not expand it"
        is_fragment = "_Pragma" in macro.body or why.startswith("it ")
        return False if is_fragment else why
    tokens, names = macro.expansion, names_in(macro.expansion)
    if not tokens or tokens[0] == "{" or tokens[-1] == ";" or names & _DECORATIONS:
        return False
    if fault := bracket_fault(tokens):
        return fault
    unknown = {n for n in names - declared - _TYPE_WORDS if not n.startswith("__builtin_")}
    return f"{min(unknown)!r} is undeclared" if unknown else not _has_bare_comma(tokens)


def sign_of_cpp(texts: list[str]) -> str | None:
    """The tokens that show a declaration which does not compile to be C++."""
    match = _CPP.search(" ".join(text for text in texts if text[0] != '"' or text == '"C"'))
    return match[0].strip() if match else None


def undefined_attribute(texts: list[str]) -> str | None:
    """A name such as `__packed` after a struct's brace, which declares an object if undefined."""
    for index in range(1, len(texts) - 1):
        name = texts[index]
        if texts[index - 1] == "}" and texts[index + 1] == ";" and name.isidentifier():
            is_last = index == len(texts) - 2
            if is_last and not {"typedef", "static", "extern"} & set(texts[:3]):
                if name.startswith("__") or re.search("(?i)pack(?!et)|align|attr", name):
                    return name
            elif not is_last and _ATTRIBUTE_MACRO.fullmatch(name):
                return name
    return None


def is_alias(macro: Macro) -> bool:
    """Whether a macro is only another name for a tag or a member: `new_name` or `u.addr`."""
    return bool(
        re.fullmatch(r"[A-Za-z_]\w*(?:(?:\.|->)\w+|\[\w+\])*", "".join(macro.expansion or ()))
    )


def is_arithmetic(macro: Macro) -> bool:
    """Whether a macro computes with a number, as `BIT(3)` and `(BASE + 4)` do."""
    texts = macro.expansion or ()
    return any(text[0].isdigit() for text in texts) and not any(t[0] in '"{' for t in texts)


def _has_bare_comma(tokens: tuple[str, ...]) -> bool:
    depth = 0
    for text in tokens:
        depth += (text in "([{") - (text in ")]}")
        if text == "," and depth == 0:
            return True
    return False


def likely_name(texts: list[str]) -> str:
    """What a declaration that could not be parsed seems to declare."""
    if "typedef" in texts[:2] and texts[-2:-1] and texts[-2].isidentifier():
        return texts[-2]
    if {"_Static_assert", "static_assert"} & set(texts[:2]):
        return next(
            (
                t
                for t in texts
                if t != "static_assert" and t.isidentifier() and t not in _TYPE_WORDS | _DECORATIONS
            ),
            "assertion",
        )
    for text, following in pairwise(texts):
        if (
            text.isidentifier()
            and following in "({=;[,}"
            and text not in _TYPE_WORDS | _DECORATIONS
        ):
            return text
    return texts[0]
