"""Marks the code that may mean something else on another target, going by its tokens and layout.

A mark is a pseudo-name in a passage's `uses`. It is only a reason to read a changed declaration for
another target, and never a verdict.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.types import Array, CRecord, CType, Pointer, stated_byte_order

WIDTHS = "<widths>"
"""The code may depend on the width of `long` or a pointer, the sign of `char`, or padding."""
ALIGNMENT = "<alignment>"
"""The code has a 64-bit member, which some 32-bit targets align to 4 bytes and others to 8."""
BYTE_ORDER = "<byte order>"
"""The code converts between the target's byte order and a fixed one."""

_SAME_EVERYWHERE = re.compile(
    r"u?int(?:8|16|32|64)_t|U?INT(?:8|16|32|64)_(?:C|MAX|MIN)|__(?:[us]|[lb]e)(?:8|16|32|64)"
    r"|bool|true|false|NULL|assert|static_assert|mem(?:set|cpy|move|cmp)"
)
_DEPENDS_ON_WIDTHS = re.compile(
    r"sizeof|_?_?[aA]lign(?:of|as|ed)_*|(?:__builtin_)?offsetof|_*mode_*|__builtin_\w*[^l]l"
    r"|\d\w*(?<![lL])[lL][uU]?|L?'\\[x2-3].*|__builtin_\w*[^l]l_overflow"
)
_CONVERTS_BYTE_ORDER = re.compile(
    r"_*(?:hto[bl]e\d+|[bl]e\d+toh|hton[sl]+|ntoh[sl]+|\w*cpu_to_[bl]e\w+|\w*[bl]e_?\d*_to_cpu\w*"
    r"|constant_(?:hton|ntoh)[sl]|(?:FLOAT_WORD|BYTE)_ORDER_*)"
)
_LIBRARY_SWITCH = re.compile(r"_\w+_(?:BITS|SOURCE)|__BITS_PER_LONG")
_SET_BY_POINTER_WIDTH = ("size_t", "ptrdiff_t", "intptr_t", "uintptr_t", "offsetof")
_SIGNS = ("signed", "unsigned", "__signed__")


class Portability:
    """Marks the code of one header, given its readings."""

    def __init__(self, headers: Sequence[CHeader]) -> None:
        self.library_macros: set[str] = set()
        """The macros that system headers define."""
        self._foreign: set[str] = set()
        self._records: dict[str, CRecord] = {}
        for header in headers:
            for name, macro in header.source.macros.items():
                if macro.place.file.startswith("<") and macro.place.file != header.name:
                    self._foreign.add(name)
                elif name not in header.macros:
                    self.library_macros.add(name)
            scope = header.scope
            for table in (scope.typedefs, scope.tags, scope.definitions):
                self._foreign.update(
                    name for name, e in table.items() if not header.is_project(e.declaration.place)
                )
            self._records |= header.records
        self._foreign |= self.library_macros
        defined = {name for header in headers for name in header.macros}
        self._defined = defined
        self._switches = set(filter(_LIBRARY_SWITCH.fullmatch, defined))
        """The project's macros, such as `_TIME_BITS`, on which the library's types depend."""
        self._dense: dict[CRecord, bool] = {}

    def marks(self, tokens: Sequence[str], declared: Sequence[str] = ()) -> set[str]:
        """The marks for some tokens. `declared` are the names that the tokens declare."""
        found = set(self._stated_orders(tokens))
        distinct = set(tokens)
        if any(not _SAME_EVERYWHERE.fullmatch(text) for text in distinct & self._foreign):
            found |= {WIDTHS, *self._switches}
        if any(map(_DEPENDS_ON_WIDTHS.fullmatch, distinct)):
            found.add(WIDTHS)
        if _names_unsized_integer(tokens) or _uses_pointer_width(tokens):
            found.add(WIDTHS)
        if any(map(_CONVERTS_BYTE_ORDER.fullmatch, distinct)):
            found.add(BYTE_ORDER)
        if self.has_unlisted_record(tokens, declared):
            found |= {ALIGNMENT, WIDTHS}
        for record in filter(None, map(self._records.get, declared)):
            is_wide = record.alignment_bytes >= 8
            if any(isinstance(_element(m.type), Pointer) for m in record.members.values()):
                found.add(WIDTHS)
            if is_wide:
                found |= {ALIGNMENT} if self._is_dense(record) else {ALIGNMENT, WIDTHS}
        return found

    def library_names(self, identifiers: Collection[str]) -> frozenset[str]:
        """The identifiers whose meaning a system header chooses for each ABI, such as `time_t`."""
        return frozenset(
            name
            for name in self._foreign.intersection(identifiers)
            if not _SAME_EVERYWHERE.fullmatch(name) and name not in _SET_BY_POINTER_WIDTH
        )

    def _stated_orders(self, tokens: Sequence[str]) -> Iterator[str]:
        """Marks for the byte orders that no snapshot holds, as in `__le32 *p` or a macro `le32`."""
        for index, text in enumerate(tokens[:-1]):
            if text in self._defined or tokens[index + 1] == "*":
                following = (t for t in tokens[index + 1 : index + 4] if t.isidentifier())
                if (order := stated_byte_order([text])) and (name := next(following, None)):
                    yield f"<{order}-endian {name}>"

    def has_unlisted_record(self, tokens: Sequence[str], declared: Sequence[str]) -> bool:
        """Whether the tokens define a struct whose layout no snapshot holds, as in a function."""
        defines = any(
            text in ("struct", "union") and "{" in tokens[index + 1 : index + 3]
            for index, text in enumerate(tokens)
        )
        return defines and self._records.keys().isdisjoint(declared)

    def _is_dense(self, record: CRecord) -> bool:
        """Whether a struct has no padding, so that a target with less alignment moves no member."""
        if record not in self._dense:
            members = record.members.values()
            inner = (t for member in members if isinstance(t := _element(member.type), CRecord))
            self._dense[record] = (
                not record.overlapping
                and sum(member.size_bits for member in members) == 8 * (record.size_bytes or 0)
                and all(map(self._is_dense, inner))
            )
        return self._dense[record]


def flipped_orders(old_marks: Collection[str], new_marks: Collection[str]) -> list[str]:
    """The names whose marks state one byte order in the old code and the other in the new."""
    gone, come = set(old_marks) - set(new_marks), set(new_marks) - set(old_marks)
    names = (
        {mark.partition("-endian ")[2][:-1] for mark in marks if "-endian " in mark}
        for marks in (gone, come)
    )
    return sorted(set.intersection(*names))


def _element(ctype: CType) -> CType:
    while isinstance(ctype, Array):
        ctype = ctype.element
    return ctype


def _uses_pointer_width(tokens: Sequence[str]) -> bool:
    """Whether the tokens name a pointer type, cast to a pointer, or keep pointers in memory.

    The patterns are `typedef T *`, `(T *)`, `T **` and `T *name[`.
    """
    plain = [text for text in tokens if text not in ("const", "volatile")]
    for index, text in enumerate(plain):
        if text == "*":
            following, after_that = [*plain[index + 1 : index + 3], "", ""][:2]
            if following in ("*", ")") or after_that == "[":
                return True
    return "typedef" in plain and "*" in plain


def _names_unsized_integer(tokens: Sequence[str]) -> bool:
    """Whether they hold a `long` that is no `long long`, or a `char` with no sign beside it."""
    for index, text in enumerate(tokens):
        if text in ("long", "char"):
            beside = {*tokens[max(0, index - 1) : index], *tokens[index + 1 : index + 2]}
            if beside.isdisjoint(_SIGNS if text == "char" else ("long",)):
                return True
    return False
