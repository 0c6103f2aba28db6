"""Cut C++ tokens into declarations, and find the names that each one declares."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.tokens import ASM, ATTRIBUTE, Token, after_group, is_name

Kind = Literal["nothing", "record", "enum", "alias", "function", "variable", "member", "other"]

_WITH_BRACKETS = ATTRIBUTE | ASM | {"alignas", "_Alignas", "decltype", "__typeof__", "noexcept"}
_TYPE_KEYS = ("struct", "class", "union", "enum")
_ACCESS = ("public", "protected", "private")


@dataclass(eq=False)
class CppDeclaration:
    """One declaration, at namespace scope or inside a class."""

    declaration: CDeclaration
    scope: tuple[str, ...]
    in_class: bool = False
    members: list["CppDeclaration"] = field(default_factory=list)
    """The declarations inside the class that it defines."""

    def qualified(self, name: str) -> str:
        """The full name of something that it declares."""
        return "::".join((*self.scope, name))

    @cached_property
    def outer(self) -> list[tuple[int, str]]:
        """Its tokens outside brackets, each with its index. A group shows as its opening bracket.

        Attributes and template arguments are left out, and `a::b` is joined into one name.
        """
        return list(_outer_tokens(self.declaration.tokens))

    @cached_property
    def words(self) -> list[str]:
        return [text for _, text in self.outer]

    @cached_property
    def head(self) -> list[str] | None:
        """For a type's definition, the words from `struct` or `enum` up to its base or body."""
        words = self.words
        if "{" not in words or self.declaration.body_start or "template" in words:
            return None
        before = words[: words.index("{")]
        start = next((n for n, word in enumerate(before) if word in _TYPE_KEYS), None)
        if start is None or {"=", "(", "["} & set(before):
            return None
        head = before[start : before.index(":") if ":" in before else None]
        names = [word for word in head if word not in (*_TYPE_KEYS, "final")]
        return head if len(names) <= 1 else None  # `struct point origin{0, 0};` is a variable

    @property
    def tag(self) -> str | None:
        """The name of the class or enumeration that it defines."""
        return next((w for w in self.head or () if w not in (*_TYPE_KEYS, "final")), None)

    @property
    def body(self) -> Sequence[Token]:
        """The tokens between the braces of the type that it defines."""
        start = self.outer[self.words.index("{")][0]
        tokens = self.declaration.tokens
        return tokens[start + 1 : after_group(tokens, start) - 1]

    @cached_property
    def aliases(self) -> list[str]:
        """The names that it declares with `typedef` or `using`."""
        words = self.words
        if words[:1] == ["using"] and words[2:3] == ["="]:
            return [words[1]]
        if "typedef" not in words or "(" in words:
            return []
        return self.names_before(";", ",", "[")

    def names_before(self, *followers: str) -> list[str]:
        """The declared names that come just before one of these tokens."""
        words = self.words[self.words.index("{") :] if self.head else self.words
        names, initializer = [], False
        for word, following in pairwise(words):
            initializer = word == "=" or (initializer and word != ",")
            if not initializer and following in followers and is_name(word):
                names.append(word)
        return names

    @cached_property
    def kind(self) -> Kind:
        """What it seems to declare. A wrong guess only means that it is held by its text."""
        words = [word for word in self.words if word != "__extension__"]
        if words in ([], [";"]) or words[0] in ("static_assert", "_Static_assert"):
            return "nothing"
        if words[0] in _TYPE_KEYS and words[2:] == [";"] and words[1] != "{":
            return "nothing"
        if "template" in words or "operator" in words or "friend" in words:
            return "other"
        if self.head:
            return "enum" if self.head[0] == "enum" else "record"
        if self.aliases:
            return "alias"
        is_instance_member = self.in_class and "static" not in words
        if self.declaration.body_start:
            return "other" if is_instance_member else "function"
        if words[0] in ("using", "namespace", "typedef"):
            return "other"
        if is_instance_member:
            return "other" if {"(", "=", "{"} & set(words) else "member"
        return "variable"

    @property
    def name(self) -> str:
        """A name by which reports can refer to it."""
        words = self.words
        if "operator" in words:
            return self.qualified("operator")
        keyed = (b for a, b in pairwise(words) if a in _TYPE_KEYS)
        names = self.names_before("(", "=", "{", "[", ":", ";")
        name = self.tag or next(iter(names), None) or next(keyed, "")
        name = name if is_name(name) else "unnamed"
        return self.qualified(f"using::{name}" if words[0] == "using" else name)

    def walk(self) -> Iterator["CppDeclaration"]:
        """The declarations inside it, and then itself."""
        for member in self.members:
            yield from member.walk()
        yield self


def outline(
    tokens: Sequence[Token], is_project: Callable[[Token], bool]
) -> Iterator[CppDeclaration | CDeclaration]:
    """Cut tokens into the project's declarations, each with its scope.

    All else, such as `namespace n {` and the library's code, comes as a plain `CDeclaration`.
    """
    scopes: list[tuple[str, ...]] = [()]
    index = 0
    while index < len(tokens):
        end = index + 1
        if not is_project(tokens[index]):
            while end < len(tokens) and not is_project(tokens[end]):
                end += 1
        elif tokens[index].text == "}" and len(scopes) > 1:
            scopes.pop()
        elif opened := _opened_scope(tokens, index):
            end, names = opened
            scopes.append((*scopes[-1], *names))
        elif not tokens[index].text.startswith("#"):
            declaration = _next_declaration(tokens, index)
            index += len(declaration.tokens)
            yield _piece(declaration, scopes[-1], in_class=False)
            continue
        yield CDeclaration(tokens[index:end])
        index = end


def _opened_scope(tokens: Sequence[Token], start: int) -> tuple[int, list[str]] | None:
    """For `namespace a::b {` or `extern "C" {`: the index after the brace, and the names."""
    texts = [token.text for token in tokens[start : start + 3]]
    if texts[0] == "extern" and texts[2:] == ["{"]:
        return start + 3, []
    if "namespace" not in texts[:2] or texts[0] == "using":
        return None
    names: list[str] = []
    for index, text in _outer_tokens(tokens, start):
        if text == "{":
            return index + 1, names
        if text in ("=", ";"):
            break
        names += [name for name in text.split("::") if name not in ("namespace", "inline")]
    return None


def _next_declaration(tokens: Sequence[Token], start: int) -> CDeclaration:
    """The tokens up to the next semicolon, or to the end of a function's body."""
    has_parameters = initialised = has_initializer_list = is_operator = False
    for index, text in _outer_tokens(tokens, start):
        if text in (";", "}"):
            return CDeclaration(tokens[start : index + 1])
        initialises_member = has_initializer_list and tokens[index - 1].text not in (")", "}")
        if text == "{" and has_parameters and not initialised and not initialises_member:
            return CDeclaration(tokens[start : after_group(tokens, index)], index - start)
        is_operator |= text.endswith("operator")
        initialised |= text == "=" and not is_operator
        has_initializer_list |= text == ":" and has_parameters
        has_parameters |= text == "("
    return CDeclaration(tokens[start:])


def _piece(declaration: CDeclaration, scope: tuple[str, ...], *, in_class: bool) -> CppDeclaration:
    piece = CppDeclaration(declaration, scope, in_class)
    if piece.kind != "record":
        return piece
    inner = (*scope, *(piece.tag or next(iter(piece.aliases), "unnamed")).split("::"))
    body, index = piece.body, 0
    while index < len(body):
        if body[index].text in _ACCESS or body[index].text.startswith("#"):
            index += 2 if body[index].text in _ACCESS else 1
            continue
        member = _next_declaration(body, index)
        piece.members.append(_piece(member, inner, in_class=True))
        index += len(member.tokens)
    return piece


def _outer_tokens(tokens: Sequence[Token], index: int = 0) -> Iterator[tuple[int, str]]:
    """The tokens outside brackets, with their indices. See `CppDeclaration.outer`."""

    def text_at(position: int) -> str:
        return tokens[position].text if position < len(tokens) else ""

    initializer = False
    while index < len(tokens):
        start, text = index, tokens[index].text
        if text in _WITH_BRACKETS and text_at(index + 1) == "(":
            index = after_group(tokens, index + 1)
            continue
        index = after_group(tokens, index)
        if (text, text_at(start + 1)) == ("[", "[") or text.startswith("#"):
            continue
        if text.isidentifier():
            while text_at(index) == "::" and text_at(index + 1).isidentifier():
                text, index = f"{text}::{text_at(index + 1)}", index + 2
            if text_at(index) == "<" and not initializer and not text.endswith("operator"):
                index = after_template_arguments(tokens, index)
        initializer = text == "=" or (initializer and text != ";")
        yield start, text


def after_template_arguments(tokens: Sequence[Token], start: int) -> int:
    """The index after `<...>`, or `start` if this `<` turns out to be a comparison."""
    depth, index = 0, start
    while index < len(tokens) and tokens[index].text not in (";", "}"):
        depth += {"<": 1, ">": -1, ">>": -2}.get(tokens[index].text, 0)
        index = after_group(tokens, index)
        if depth <= 0:
            return index
    return start
