"""Cut C tokens into top-level declarations, and parse them with pycparser.

Each is parsed alone, so that one which cannot be read does not lose the others.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from pycparser import c_parser

from tilewire.errors import CannotCheckError
from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import (
    ASM,
    ATTRIBUTE,
    Token,
    after_group,
    from_c,
    is_name,
    names_in,
    to_c,
)

Node = Any
"""A node of pycparser's tree."""

_RESPELLED = {
    "__extension__": "",
    "__thread": "_Thread_local",
    "__builtin_offsetof": "offsetof",
    "__alignof": "_Alignof",
    "__alignof__": "_Alignof",
    **{
        f"__{word}{tail}": word
        for word in ("const", "inline", "restrict", "signed", "volatile")
        for tail in ("", "__")
    },
}
_BUILT_IN_TYPES = frozenset(
    {"__builtin_va_list", "__int128_t", "__uint128_t", "__float128", "__fp16", "__bf16"}
    | {f"_Float{bits}" for bits in ("16", "32", "64", "128", "32x", "64x")}
)


class UnsupportedError(CannotCheckError):
    """This piece of C is beyond what tilewire reads or proves."""

    def __init__(self, place: Place, reason: str) -> None:
        super().__init__(f"{place}: {reason}")
        self.place, self.reason = place, reason


@dataclass(eq=False)
class CDeclaration:
    """The tokens of one declaration, function definition or pragma."""

    tokens: Sequence[Token]
    body_start: int | None = None
    """Where the body opens, in a function definition."""
    held: str | None = None
    """The reason, if it is compared by its text alone and never proved."""
    stub: Sequence[Token] | None = None
    """For C++ that is held by its text, the C declaration that compiler and parser see instead."""

    @property
    def place(self) -> Place:
        return self.tokens[0].place

    @cached_property
    def texts(self) -> list[str]:
        return [token.text for token in self.tokens]

    @cached_property
    def names(self) -> set[str]:
        """Every identifier and keyword in it."""
        return names_in(self.texts)

    def attributes(self) -> set[str]:
        """The words inside its GNU attributes, without their underscores."""
        return {
            token.text.strip("_")
            for index, text in enumerate(self.texts)
            if text in ATTRIBUTE
            for token in self.tokens[index + 1 : after_group(self.tokens, index + 1)]
        }

    def enumerators(self) -> Iterator[Token]:
        """The enumerators that it declares at file scope.

        They are found by the commas between them, since their values may use extensions that
        pycparser does not know.
        """
        if "enum" not in self.names or self.stub:
            return
        tokens = _without_extensions(self.tokens[: self.body_start])
        for start, token in enumerate(tokens):
            if token.text != "enum":
                continue
            index = start + 1
            while tokens[index : index + 1] and (
                is_name(tokens[index].text) or tokens[index].text == ":"
            ):
                index += 1
            if index == len(tokens) or tokens[index].text != "{":
                continue
            end, index = after_group(tokens, index) - 1, index + 1
            while index < end:
                if tokens[index - 1].text in "{,":
                    yield tokens[index]
                index = after_group(tokens, index)

    def parse(self, typedefs: Collection[str], *, with_body: bool = False) -> list[Node]:
        """Its syntax trees. A function is parsed as a prototype, unless `with_body` is set.

        `typedefs` are the names that are types so far, which a C parser has to know.
        """
        if with_body and self.held:
            raise UnsupportedError(self.place, self.held)
        if self.stub:
            tokens = list(self.stub)
        elif self.body_start is None or with_body:
            tokens = _without_extensions(self.tokens, keep_asm=with_body)
        else:
            tokens = [*_without_extensions(self.tokens[: self.body_start]), Token(";", self.place)]
        types = sorted(n for n in self.names if n in typedefs or n in _BUILT_IN_TYPES)
        pieces, place = [f"typedef int {name};" for name in types], None
        for token in tokens:
            if token.place != place:
                place = token.place
                pieces.append(f"\n#line {place.line}\n")
            pieces.append(token.text)
        try:
            return _parse(" ".join(pieces), self.place.file)[len(types) :]
        except c_parser.ParseError as error:
            reason = str(error).partition(": ")[2] or str(error)
            raise UnsupportedError(self.place, f"pycparser cannot read it ({reason})") from error
        except RecursionError as error:
            raise UnsupportedError(self.place, "it nests beyond the parser's limit") from error


def place_of(node: Node, fallback: Place) -> Place:
    """The file and line of a syntax node, or `fallback` if it has none."""
    return Place(node.coord.file, node.coord.line) if node.coord else fallback


def split_declarations(tokens: Sequence[Token]) -> Iterator[CDeclaration]:
    """Cut tokens at each top-level semicolon and at the end of each function body."""
    start = index = 0
    after_parameters = initialised = False
    while index < len(tokens):
        text = tokens[index].text
        is_attribute = text in ATTRIBUTE and index + 1 < len(tokens)
        end = after_group(tokens, index + 1 if is_attribute else index)
        is_body = text == "{" and after_parameters and not initialised
        if is_body or text == ";" or (index == start and text.startswith("#")):
            if end - start > 1 or text != ";":
                yield CDeclaration(tokens[start:end], index - start if is_body else None)
            start, after_parameters, initialised = end, False, False
        elif not is_attribute:
            after_parameters, initialised = text == "(", initialised or text == "="
        index = end
    if start < len(tokens):
        yield CDeclaration(tokens[start:])


def _without_extensions(tokens: Sequence[Token], *, keep_asm: bool = False) -> list[Token]:
    """The tokens without GNU extensions, for pycparser. The compiler gets the original ones."""
    kept, index = [], 0
    while index < len(tokens):
        text, place = tokens[index]
        index += 1
        if text in ATTRIBUTE or (text in ASM and not keep_asm):
            index = after_group(tokens, index)
        elif not text.startswith("#") and (spelled := _RESPELLED.get(text, text)):
            kept.append(Token(spelled, place))
    return kept


@lru_cache(maxsize=2048)
def _parse(text: str, file: str) -> list[Node]:
    """Parse C text. Configurations share most declarations, so the trees are cached.

    Callers must not change them.
    """
    source = to_c(text)
    nodes = list(c_parser.CParser().parse(source, file).ext)
    waiting = list(nodes) if source != text else []
    while waiting:
        node = waiting.pop()
        waiting += node
        for attribute in ("name", "declname"):
            if isinstance(name := getattr(node, attribute, None), str):
                setattr(node, attribute, from_c(name))
        if hasattr(node, "names"):
            node.names = [from_c(name) for name in node.names]
    return nodes
