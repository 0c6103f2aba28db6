"""Classify macros and declarations by their tokens, where the compiler and parser cannot."""

import re
from itertools import pairwise

from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.tokens import bracket_fault, names_in, outermost, split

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
    """Whether a macro could be an integer constant, so that the compiler should be asked.

    For one that looks like an integer and cannot have a value, this gives the reason instead. The
    compiler reports an undeclared name only once in a run, so those are found here.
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
    return f"{min(unknown)!r} is undeclared" if unknown else "," not in outermost(tokens)


def sign_of_cpp(texts: list[str]) -> str | None:
    """The tokens, such as `namespace n {`, that show a declaration to be C++, if any do."""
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


def likely_name(texts: list[str]) -> str:
    """What a declaration that could not be parsed seems to declare."""
    if "typedef" in texts[:2] and texts[-2:-1] and texts[-2].isidentifier():
        return texts[-2]
    if {"_Static_assert", "static_assert"} & set(texts[:2]):
        keywords = _TYPE_WORDS | _DECORATIONS | {"static_assert"}
        return next((t for t in texts if t.isidentifier() and t not in keywords), "assertion")
    for text, following in pairwise(texts):
        if (
            text.isidentifier()
            and following in "({=;[,}"
            and text not in _TYPE_WORDS | _DECORATIONS
        ):
            return text
    return texts[0]
