"""Collects what a declaration says beyond its value and layout, such as a byte order or `volatile`.

Each name gets a dict of strings. The keys below double as the words that messages use.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from tilewire_headers.drift.passage import identifier_of
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.scope import Entity
from tilewire_headers.reader.tokens import digest, split
from tilewire_headers.reader.traits import is_unbracketed, qualifiers
from tilewire_headers.reader.types import CRecord, CType, Member, Pointer, stated_byte_order

Properties = dict[str, str]

BYTE_ORDER = "stated byte order"
ACCESS = "qualifiers"
CONSTNESS = "constness"
TYPE = "type"
KIND = "kind"
ATTRIBUTES = "attributes"
CPP_SIZE = "size in C++"
TEXT = "text"
ENUMERATION = "enumeration"
CLASSES = "C++ class"
PARAMETERS = "order of the parameters"
UNIT = "unit of access"
FILLED = "order of the members that the initializer fills"

_MEASURED = ("the attribute packed", "the attribute aligned", "the attribute counted_by")


def member_properties(member: Member) -> Properties:
    """The properties of one member of a struct or union."""
    is_empty = isinstance(member.type, CRecord) and not member.type.members
    # The kernel's flexible-array macro adds such a member in C only.
    is_empty = is_empty and not member.size_bits and not member.name.startswith("__empty_")
    return _present(
        {
            BYTE_ORDER: f"{member.byte_order}-endian" if member.byte_order else "",
            **_qualifiers(member.qualifiers, member.type),
            KIND: "an enumeration" if member.spelling.startswith("enum ") else "",
            ENUMERATION: _enumeration(member),
            UNIT: _unit_of_access(member),
            CPP_SIZE: "one byte" if is_empty else "",
        }
    )


def _unit_of_access(member: Member) -> str:
    """The declared type of a volatile bit-field, which decides the width of each access."""
    if not member.bit_field or "volatile" not in member.qualifiers:
        return ""
    return next((w for w in ("char", "short", "long") if w in member.spelling.split()), "int")


def _enumeration(member: Member) -> str:
    """The name of a member's enumeration, which decides what each of its values means."""
    if member.spelling.startswith("enum ") and not member.spelling.endswith("{...}"):
        return member.spelling
    return member.typedefs[-1] if member.enumerators and member.typedefs else ""


def declared_properties(header: CHeader) -> Iterator[tuple[str, Properties]]:
    """The properties of the project's constants, macros, typedefs, tags and functions."""
    scope = header.scope
    yield from ((name, _present({CLASSES: text})) for name, text in header.unit.classes.items())
    for name, constant in (header.variables | header.visible).items():
        ctype = scope.object_types[name] if constant.kind == "variable" else constant.type
        yield name, {TYPE: str(ctype), **({KIND: "a macro"} if constant.kind == "macro" else {})}
    yield from _macros(header)
    for name, (node, declaration) in scope.objects.items():
        if (node.init or declaration.stub) and header.is_project(declaration.place):
            yield name, _filled_in_order(header, declaration.texts)
        parameters = getattr(getattr(node.type, "args", None), "params", ())
        if len(parameters) > 1 and name not in header.functions:
            yield name, {PARAMETERS: ", ".join(getattr(p, "name", "") or "" for p in parameters)}
        if name in header.macros and header.macros[name].parameters is None:
            yield name, {TEXT: digest(declaration.texts, 8)}  # the macro has taken its entry
    for name, entity in scope.typedefs.items():
        if name in scope.types and header.is_project(entity.declaration.place):
            yield name, _present(_typedef(header, name, entity))
    for name, (node, declaration) in scope.tags.items():
        if header.is_project(declaration.place):
            spelled = f"{type(node).__name__.lower()} {name}"
            yield spelled, _present({ATTRIBUTES: _attributes(declaration.texts, _MEASURED)})
    for name, (_, declaration) in (scope.objects | scope.definitions).items():
        if name in header.variables or name in header.functions:
            orders = _orders(header, declaration.texts[: declaration.body_start])
            prototype = scope.objects[name].declaration.texts if name in scope.objects else []
            attributes = _attributes([*prototype, *declaration.texts])
            yield name, _present({BYTE_ORDER: orders, ATTRIBUTES: attributes})
            if declaration.stub and "::" in name:  # the hash of its text sees only global structs
                yield name, _filled_in_order(header, declaration.texts)


def _macros(header: CHeader) -> Iterator[tuple[str, Properties]]:
    for name, macro in header.macros.items():
        orders = _orders(header, macro.expansion or ())
        yield name, _present({TEXT: _hash_of_hidden_behaviour(macro), BYTE_ORDER: orders})
        if name in header.visible and is_unbracketed(macro.expansion or ()):
            # `N * 2` is 5 if N is `1 + 2`, and 4 if it is `2 + 1`.
            yield name, {TEXT: digest(map(_by_value, macro.expansion or ()), 8)}
        if macro.parameters is None:
            yield name, _filled_in_order(header, macro.expansion or ())


def _typedef(header: CHeader, name: str, entity: Entity) -> Properties:
    ctype, texts = header.scope.types[name], entity.declaration.texts
    typedefs, _, found = header.scope.describe(entity.node.type)
    order = stated_byte_order(typedefs)
    if isinstance(ctype, CRecord) and ctype.name == name:
        attributes = _attributes(texts, _MEASURED)
    elif "{" in texts:
        # The compiler has measured the braced type. What stands round the name applies to the name.
        keyword = next(
            n for n, text in enumerate(texts) if text in ("struct", "union", "enum", "{")
        )
        last = max((n for n, text in enumerate(texts) if text == name), default=0)
        attributes = _attributes([*texts[:keyword], *texts[last:]])
    else:
        attributes = _attributes(texts)
    return {
        BYTE_ORDER: f"{order}-endian" if order else "",
        **_qualifiers(found, ctype),
        ATTRIBUTES: attributes,
        # A struct behind a pointer or in an array, with neither tag nor name, has no layout listed.
        TEXT: digest(texts) if "{...}" in str(ctype) or "unknown" in str(ctype) else "",
    }


def _qualifiers(own: Collection[str], ctype: CType) -> Properties:
    words = sorted(set(own) - {"const"})
    while isinstance(ctype, Pointer):
        words += [f"pointer to {word}" for word in sorted(ctype.qualifiers - {"const", "restrict"})]
        ctype = ctype.target
    return {ACCESS: " and ".join(words), CONSTNESS: "const" if "const" in own else ""}


def _attributes(texts: Sequence[str], measured: tuple[str, ...] = ()) -> str:
    words = (word for word in qualifiers(texts) - {"volatile"} if not word.startswith(measured))
    return ", ".join(sorted(word.removeprefix("the attribute ") for word in words))


def _orders(header: CHeader, texts: Sequence[str]) -> str:
    """The byte orders that typedef names among the tokens state, each with its parameter."""
    found, position = [], 0
    for text in texts:
        position += text in ("(", ",")
        if entity := header.scope.typedefs.get(text):
            chain = (text, *header.scope.describe(entity.node.type).typedefs)
            if order := stated_byte_order(chain):
                found.append((position, f"{order}-endian"))
    if texts[:1] == ("(",):  # in a macro, brackets count for nothing
        return ", ".join(order for _, order in found)
    return ", ".join(f"{order} (parameter {n})" if n else order for n, order in found)


def _filled_in_order(header: CHeader, texts: Sequence[str]) -> Properties:
    """A hash of the member offsets behind a positional initializer.

    `{1, 2}` means something else once a member is put between two others.
    """
    is_positional = any(a in "{," and b not in (".", "}", "[") for a, b in pairwise(texts))
    if "{" not in texts or not is_positional or list(texts[texts.index("{") :][1:3]) == ["0", "}"]:
        return {}
    reached = header.scope.reachable(set(texts))
    records = (record for name, record in header.records.items() if identifier_of(name) in reached)
    offsets = sorted(str([m.offset_bits for m in r.members.values()]) for r in records)
    return {FILLED: digest(offsets, 8)} if offsets else {}


def _hash_of_hidden_behaviour(macro: Macro) -> str:
    """A hash of a macro that is empty, quotes, pastes or is variadic, or "" for any other.

    The expansion of such a macro for plain arguments does not show all that it does.
    """
    if macro.parameters is None:
        return ""
    body = split(macro.body)
    if body and {"#", "##"}.isdisjoint(body) and "..." not in "".join(macro.parameters):
        return ""
    numbers = {name: str(n) for n, name in enumerate(macro.parameters)}
    return digest([str(len(numbers)), *(f"${numbers[t]}" if t in numbers else t for t in body)], 8)


def _by_value(text: str) -> str:
    """A token, with a plain decimal or hexadecimal number in one spelling."""
    number = re.fullmatch(r"(0[xX][\da-fA-F]+|[1-9]\d{0,30})([uUlL]*)", text)
    return f"{int(number[1], 0):#x}{number[2].lower()}" if number else text


def _present(properties: Properties) -> Properties:
    return {key: value for key, value in properties.items() if value}
