"""Restate a C++ function as C, if it is plain integer code that means the same in both."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tilewire_headers.reader.tokens import Token, after_group, split

_DROPPED = frozenset(split("static inline __inline __inline__ extern constexpr consteval"))
_ONLY_CPP = frozenset(
    split(
        "auto decltype this new delete throw try template typename operator using namespace "
        "reinterpret_cast const_cast dynamic_cast class requires co_await co_return co_yield"
    )
)
_RESPELLED = {"bool": "_Bool", "constexpr": "const", "alignof": "_Alignof", "true": "((_Bool)1)"}
_RESPELLED |= {"false": "((_Bool)0)", "static_assert": "_Static_assert", "__null": "((void *)0)"}
_BASIC_TYPES = frozenset(split("void _Bool char short int long signed unsigned"))
_IN_SIZEOF = frozenset(split(":: . -> [ ] * ( )"))


class NotPlainError(Exception):
    """The function needs more of C++ than C has."""


class NameMeaning(NamedTuple):
    """What a C++ name stands for, and its C spelling."""

    kind: Literal["constant", "type", "function", "held"]
    texts: Sequence[str]
    order: int
    """The position of its declaration in the header."""
    caveat: str | None = None
    """Why code that uses it might mean something else in C."""


@dataclass
class Names:
    """Every name that the project declares, by its qualified form."""

    meanings: dict[str, NameMeaning] = field(default_factory=dict)
    imports_names: bool = False
    """The header has `using` declarations or base classes, which `find` does not follow."""
    _by_last_part: dict[str, set[str]] = field(default_factory=dict)

    def add(self, name: str, meaning: NameMeaning) -> None:
        self.meanings[name] = meaning
        self._by_last_part.setdefault(name.rpartition("::")[2], set()).add(name)

    def find(self, written: str, scope: tuple[str, ...], order: int) -> NameMeaning | None:
        """Look a name up from the innermost scope outwards.

        Raises `NotPlainError` if C++ might resolve it otherwise, or if it has no equivalent in C.
        """
        scopes = [()] if written.startswith("::") else [scope[:n] for n in range(len(scope) + 1)]
        keys = ["::".join((*outer, written.removeprefix("::"))) for outer in scopes]
        found = [self.meanings[key] for key in keys if key in self.meanings]
        if not found:
            return None
        namesakes = {self.meanings[n][:2] for n in self._by_last_part[written.rpartition("::")[2]]}
        is_unsure = self.imports_names or found[-1].kind == "function" or found[-1].order > order
        if len(namesakes) > 1 and is_unsure and ("::" not in written or len(found) > 1):
            raise NotPlainError(f"`{written}` is declared in several scopes")
        if found[-1].kind == "held":
            raise NotPlainError(f"it uses `{written}`, which is not plain C")
        if found[-1].caveat:
            raise NotPlainError(f"it uses `{written}`, and {found[-1].caveat}")
        return found[-1]


class Restater:
    """Turns the tokens of one function or macro into C."""

    def __init__(self, names: Names, scope: tuple[str, ...], order: int) -> None:
        self.names, self.scope, self.order = names, scope, order

    def function(
        self, tokens: Sequence[Token], body_start: int, name_at: int
    ) -> tuple[list[Token], int]:
        """Restate a definition whose name is at `name_at`. Also give the index of its body."""
        end = after_group(tokens, name_at + 1)
        place = tokens[name_at].place
        name = Token("::".join((*self.scope, tokens[name_at].text)), place)
        result = [t for t in tokens[:name_at] if t.text not in _DROPPED and t.text != '"C"']
        parameters = self.code(tokens[name_at + 2 : end - 1]) or [Token("void", place)]
        if {t.text for t in tokens[end:body_start]} - {"noexcept"}:
            raise NotPlainError("its signature is not plain C")
        head = [
            *(Token(text, tokens[0].place) for text in ("static", "inline")),
            *self.code(result),
            *(name, tokens[name_at + 1], *parameters, tokens[end - 1]),
        ]
        return [*head, *self.code(tokens[body_start:])], len(head)

    def code(self, tokens: Sequence[Token]) -> list[Token]:
        """Restate some statements, or an expression."""
        out: list[Token] = []
        index, after_type = 0, -2
        while index < len(tokens):
            text, place = tokens[index]
            following = _text(tokens, index + 1)
            is_member = _text(tokens, index - 1) in (".", "->")
            if (text, following) == ("[", "["):  # an attribute
                index = after_group(tokens, index)
            elif text == "static_cast":
                index = self._static_cast(tokens, index, out)
            elif (text.isidentifier() or text == "::") and not is_member:
                index, is_type = self._name(tokens, index, out)
                after_type = len(out) if is_type else after_type
            else:
                if text == "{" and len(out) == after_type + 1 and out[-1].text.isidentifier():
                    out.append(Token("=", place))  # as in `Command command{};`
                out.append(Token(text.replace("'", "") if text[0].isdigit() else text, place))
                index += 1
        return out

    def _name(self, tokens: Sequence[Token], start: int, out: list[Token]) -> tuple[int, bool]:
        """Add the name at `start`. Give the index after it, and whether it names a type."""
        written, end = _qualified_name(tokens, start)
        place, following = tokens[start].place, _text(tokens, end)
        if written in _ONLY_CPP:
            raise NotPlainError(f"it uses `{written}`")
        if written in ("struct", "union", "enum"):
            if "{" in (following, _text(tokens, end + 1)):
                raise NotPlainError("it defines a type")
            return end, False  # the type's own spelling brings the keyword back
        if written in ("sizeof", "alignof"):
            self._check_sizeof(tokens, end)
        meaning = self.names.find(written, self.scope, self.order)
        if meaning is None and written.startswith(("std::", "::")):
            written = written.removeprefix("::").removeprefix("std::")
            meaning = self.names.find(f"::{written}", (), self.order)
        if meaning is None and "::" in written:
            raise NotPlainError(f"it uses `{written}`, which is not plain C")
        texts = list(meaning.texts if meaning else split(_RESPELLED.get(written, written)))
        is_type = meaning.kind == "type" if meaning else texts[0] in _BASIC_TYPES
        if not is_type or following not in ("(", "{"):
            out += [Token(text, place) for text in texts]
            return end, is_type
        close = after_group(tokens, end)
        inner = self.code(tokens[end + 1 : close - 1]) or [Token("0", place)]
        is_record = texts[0] in ("struct", "union")
        brackets = ("{", "}") if is_record and following == "{" else ("(", ")")
        out += _cast([Token(text, place) for text in texts], inner, brackets)
        return close, False

    def _static_cast(self, tokens: Sequence[Token], start: int, out: list[Token]) -> int:
        opening = next((n for n in range(start, len(tokens)) if tokens[n].text == "("), start)
        if _text(tokens, opening - 1) != ">" or opening < start + 4:
            raise NotPlainError("it has a cast that is not plain C")
        close = after_group(tokens, opening)
        ctype = self.code(tokens[start + 2 : opening - 1])
        out += _cast(ctype, self.code(tokens[opening + 1 : close - 1]), ("(", ")"))
        return close

    def _check_sizeof(self, tokens: Sequence[Token], start: int) -> None:
        """Refuse `sizeof` of a literal, a comparison or a constant, where C and C++ differ."""
        operand = tokens[start : after_group(tokens, start)]
        is_simple = _text(tokens, start) == "(" and all(
            t.text in _IN_SIZEOF or t.text.isidentifier() or t.text.isdigit() for t in operand
        )
        restated = self.code(operand) if is_simple else []
        if not is_simple or sum(token.text == "(" for token in restated) > 1:
            raise NotPlainError("it takes the size of an expression")


def _cast(ctype: list[Token], value: list[Token], brackets: tuple[str, str]) -> list[Token]:
    def marks(near: list[Token], *texts: str) -> list[Token]:
        return [Token(text, near[-1].place) for text in texts]

    if not ctype or not value:
        raise NotPlainError("it has a cast that is not plain C")
    opening = [*marks(ctype, "(", "("), *ctype, *marks(ctype, ")", brackets[0])]
    return [*opening, *value, *marks(value, brackets[1], ")")]


def _qualified_name(tokens: Sequence[Token], index: int) -> tuple[str, int]:
    name = tokens[index].text
    index += 1
    while name not in ("return", "case", "const", "else") and (
        name.endswith("::") or _text(tokens, index) == "::"
    ):
        if index == len(tokens):
            break
        name, index = name + tokens[index].text, index + 1
    return name, index


def _text(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""
