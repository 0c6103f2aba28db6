"""Gather all the questions about a C++ header, so that one run of the compiler answers them."""

import re
from collections.abc import Sequence

from tilewire_headers.reader.cpp.outline import CppDeclaration
from tilewire_headers.reader.cpp.unit import CppUnit
from tilewire_headers.reader.preprocess import Preprocessed
from tilewire_headers.reader.token_heuristics import may_be_integer
from tilewire_headers.reader.tokens import Token, after_group, names_in
from tilewire_headers.reader.unit import CompilerAnswer, Question

_LIBRARY_TYPE = re.compile(
    r"u?int(?:_least|_fast)?(?:\d+|ptr|max)_t|size_t|ptrdiff_t|__(?:[us]|[bl]e)\d+"
)


def type_names(piece: CppDeclaration) -> list[tuple[str, str]]:
    """Each type that a declaration names: its qualified name, and how C++ spells it anywhere."""
    if piece.kind not in ("record", "enum", "alias"):
        return []
    found = []
    if piece.head and piece.tag:
        key = "struct" if piece.head[0] == "class" else piece.head[0]
        found.append((piece.qualified(piece.tag), f"{key} ::{piece.qualified(piece.tag)}"))
    aliases = [alias for alias in piece.aliases if alias != piece.tag]
    return found + [(piece.qualified(alias), f"::{piece.qualified(alias)}") for alias in aliases]


def enumerators_of(piece: CppDeclaration) -> list[tuple[str, Token]]:
    """The qualified name of each enumerator, with its token."""
    if piece.kind != "enum":
        return []
    is_scoped = bool({"class", "struct"} & set(piece.head or ()))
    prefix = f"{piece.tag}::" if is_scoped else ""
    body, index, found = piece.body, 0, []
    while index < len(body):
        starts = index == 0 or body[index - 1].text == ","
        following = body[index + 1].text if index + 1 < len(body) else ","
        # The test of what follows passes over the commas in `Size<A, B>::value`.
        if (
            starts
            and body[index].text.isidentifier()
            and following in (",", "=", "[", "__attribute__")
        ):
            found.append((piece.qualified(prefix + body[index].text), body[index]))
        index = after_group(body, index)
    return found


class CppAnswers:
    """The C++ compiler's answers. The types are in the debug information of `unit.image`."""

    def __init__(
        self, unit: CppUnit, pieces: Sequence[CppDeclaration], source: Preprocessed
    ) -> None:
        own = [m for m in source.macros.values() if m.place.file not in source.system_files]
        mentioned = set().union(*(piece.declaration.names for piece in pieces))
        mentioned = mentioned.union(*(names_in(macro.expansion or ()) for macro in own))
        declared = dict(pair for piece in pieces for pair in type_names(piece))
        self.library_types = sorted(
            n for n in mentioned - declared.keys() if _LIBRARY_TYPE.fullmatch(n)
        )
        """The names such as `uint32_t` that the project uses."""
        keys = [key for piece in pieces for _, key in type_names(piece)]
        described = {k: unit.describe(k) for k in (*keys, *(f"::{n}" for n in self.library_types))}
        values = {name: Question(f"::{name}") for p in pieces for name, _ in enumerators_of(p)}
        for macro in own:
            if may_be_integer(macro, mentioned) is True:
                values[macro.name] = Question(" ".join(macro.expansion or ()))
        variables = [
            piece.qualified(name)
            for piece in pieces
            if piece.kind == "variable" and {"const", "constexpr"} & set(piece.words)
            for name in piece.names_before("=", "{", "(")
        ]
        self._answers = unit.ask(
            [
                *(question for question, _ in described.values()),
                *(Question(f"alignof({key})") for key in keys),
                *values.values(),
                *(question for name in variables for question in _about_variable(name)),
            ]
        )
        self.values = {name: self._answers[question] for name, question in values.items()}
        """The value of each enumerator and macro, or the reason why it has none."""
        self.types = {key: variable for key, (_, variable) in described.items()}
        """For each type, the variable in the debug information that points to it."""

    def alignment(self, key: str) -> int:
        """A type's alignment in bytes, or 1 if it has none."""
        answer = self._answers.get(Question(f"alignof({key})"))
        return answer.value if isinstance(answer, CompilerAnswer) else 1

    def variable(self, name: str) -> CompilerAnswer | None:
        """The value of a constant of an integer or enumeration type, with its declared type."""
        value, size, signed = (self._answers.get(q) for q in _about_variable(name))
        if not isinstance(value, CompilerAnswer):
            return None
        if (
            isinstance(size, CompilerAnswer)
            and isinstance(signed, CompilerAnswer)
            and 8 * size.value < value.bits
        ):
            return CompilerAnswer(value.value, 8 * size.value, bool(signed.value))
        return value


def _about_variable(name: str) -> tuple[Question, Question, Question]:
    is_signed = f"tilewire_value((decltype(::{name}))-1, 0) < 0"
    return Question(f"::{name}"), Question(f"sizeof(::{name})"), Question(is_signed)
