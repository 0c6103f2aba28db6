"""Record which templates and classes a base, a member or an alias is made from.

A layout does not show everything: `Field<8>` and `Field<16>` may have the same one, and yet write
different bits.
"""

from collections.abc import Iterator, Mapping, Sequence

from tilewire_headers.reader.cpp.outline import CppDeclaration, after_template_arguments
from tilewire_headers.reader.tokens import Token, digest

_MOST_WORDS = 64


def classes_behind(pieces: Sequence[CppDeclaration]) -> Iterator[tuple[str, str]]:
    """The name of each struct, member (`struct tag.member`) and alias, with its classes as text."""
    known: dict[str, list[str]] = {}
    enumerations = {piece.tag for piece in pieces if piece.kind == "enum"}
    for piece in pieces:
        tokens = piece.declaration.tokens
        if piece.kind == "alias":
            words = _classes_in([t for t in tokens if t.text not in piece.aliases], known)
            for alias in piece.aliases:
                known[alias] = _joined(known.get(alias, []), words)
                named = [t.text for t in tokens if t.text in enumerations and t.text != alias]
                yield piece.qualified(alias), " ".join(words or named)
        elif piece.kind == "record" and (own := piece.tag or next(iter(piece.aliases), None)):
            keyword = "union " if "union" in (piece.head or ()) else "struct "
            name = (keyword if piece.tag else "") + piece.qualified(own)
            head = tokens[: piece.outer[piece.words.index("{")][0]]
            colon = next((n for n, token in enumerate(head) if token.text == ":"), len(head))
            bases = _classes_in(head[colon:], known)
            yield name, " ".join(bases)
            for member in piece.members:
                if member.kind == "member":
                    names = member.names_before(";", ",", "[", ":")
                    used = [t for t in member.declaration.tokens if t.text not in names]
                    words = _classes_in(used, known)
                    yield from ((f"{name}.{each}", " ".join(words)) for each in names)
            is_plain = all(m.kind in ("member", "nothing", "record") for m in piece.members)
            known[own] = _joined(known.get(own, []), bases if is_plain else [own])


def _classes_in(tokens: Sequence[Token], known: Mapping[str, list[str]]) -> list[str]:
    """The templates among some tokens with their arguments, and the classes of `known` names."""
    words: list[str] = []
    end = 0
    for index, token in enumerate(tokens):
        opens = [t.text for t in tokens[index + 1 : index + 2]] == ["<"]
        if opens and token.text != "array":
            end = max(end, after_template_arguments(tokens, index + 1))
        words += known.get(token.text) or ([token.text] if index < end else [])
    return _joined([], words)


def _joined(first: list[str], second: list[str]) -> list[str]:
    """Both lists, or a hash of them, since aliases of aliases may double the text each time."""
    words = first + second
    return words if len(words) <= _MOST_WORDS else [f"<{digest(words, 8)}>"]
