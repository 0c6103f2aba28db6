"""The features of a C++ declaration that restating it in C would hide."""

from tilewire_headers.reader.cpp.outline import CppDeclaration
from tilewire_headers.reader.tokens import ATTRIBUTE
from tilewire_headers.reader.types import stated_byte_order


def imports_names(piece: CppDeclaration) -> bool:
    """Whether it makes names of another scope visible, by `using` or as a base class."""
    is_using = piece.kind == "other" and piece.words[0] in ("using", "namespace")
    return is_using or _has_base(piece)


def _has_base(piece: CppDeclaration) -> bool:
    return piece.kind == "record" and ":" in piece.words[: piece.words.index("{")]


def changes_construction(piece: CppDeclaration) -> bool:
    """Whether it is a base, a constructor, a destructor, a virtual function or a default value."""
    if not piece.in_class or piece.kind != "other":
        return _has_base(piece)
    is_method = "(" in piece.words and "=" not in piece.words[: piece.words.index("(")]
    return not is_method or "virtual" in piece.words or piece.scope[-1] in piece.names_before("(")


def promotes_to_int(piece: CppDeclaration) -> bool:
    """Whether it is an enumeration with no stated type, stored unsigned but promoted to `int`."""
    if piece.kind != "enum":
        return False
    return not {":", "class", "struct"} & set(piece.words[: piece.words.index("{")])


def has_unseen_parts(piece: CppDeclaration) -> bool:
    """Whether it says something that the debug information drops, so its text must be kept."""
    if piece.kind in ("alias", "member"):
        # The compiler drops typedef names from template arguments, and we simplify pointers.
        names = piece.declaration.names
        in_template = "<" in piece.declaration.texts and (
            "atomic" in names or stated_byte_order(names)
        )
        has_attribute = piece.kind == "alias" and names & ATTRIBUTE
        return bool(in_template or has_attribute or {"*", "&", "("} & set(piece.words))
    if not piece.head or "typedef" in piece.words:
        return False
    declarators = piece.words[piece.words.index("{") + 1 : -1]
    return bool(declarators) and (
        not piece.in_class or bool({"=", "{", "static"} & {*piece.words[:1], *declarators})
    )
