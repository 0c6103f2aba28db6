"""Work out the members of a struct or union, asking the compiler for each offset and size."""

from typing import Protocol

from pycparser import c_ast

from tilewire_headers.reader.declarations import Node, place_of
from tilewire_headers.reader.spelling import describe
from tilewire_headers.reader.types import (
    Array,
    ByteOrder,
    CRecord,
    CType,
    Integer,
    Member,
    size_bits,
    stated_byte_order,
)

_RECORDS = (c_ast.Struct, c_ast.Union)


class Resolver(Protocol):
    """The part of `Scope` that laying out a struct needs."""

    enumerations: dict[str, tuple[str, ...]]

    def ask(self, text: str, image_of: str | None = None) -> int | None: ...
    def resolve(self, node: Node, sample: str | None = None) -> CType: ...
    def tag_node(self, name: str) -> Node | None: ...
    def typedef_node(self, name: str) -> Node | None: ...


class RecordLayout:
    """Fills in the members of one struct or union.

    `sample` is an lvalue of its type, such as `(*(struct desc *)0)`, for the questions.
    """

    def __init__(
        self, scope: Resolver, record: CRecord, sample: str, order: ByteOrder | None
    ) -> None:
        self.scope, self.record, self.sample, self.order = scope, record, sample, order
        self.unions = 0

    def add_members(self, node: Node, arms: tuple[tuple[int, int], ...], *outer: str) -> bool:
        """Add the members that `node` declares. False if the compiler could not place one.

        `arms` and the qualifiers `outer` are those of the anonymous members around `node`.
        """
        record, is_union, union = self.record, isinstance(node, c_ast.Union), self.unions
        record.overlapping |= is_union
        if is_union:
            self.unions += 1
        complete = True
        for arm, item in enumerate(i for i in node.decls or () if isinstance(i, c_ast.Decl)):
            inner_arms = (*arms, (union, arm)) if is_union else arms
            if item.name is None:
                record.nested = True
                record.unnamed_bits |= item.bitsize is not None
                if isinstance(item.type, _RECORDS) and item.type.name is None:
                    complete &= self.add_members(item.type, inner_arms, *outer, *item.quals)
            elif member := self._bit_field(item) if item.bitsize else self._ordinary_member(item):
                member = self._described(member, item)
                qualifiers = member.qualifiers.union(outer)
                record.members[item.name] = member._replace(arms=inner_arms, qualifiers=qualifiers)
            else:
                complete = False
        return complete

    def _ordinary_member(self, item: Node) -> Member | None:
        ask, lvalue = self.scope.ask, f"{self.sample}.{item.name}"
        ctype = self.scope.resolve(item.type, lvalue)
        offset = ask(f"__builtin_offsetof(__typeof__({self.sample}), {item.name})")
        flexible = isinstance(ctype, Array) and (ctype.length == 0 or size_bits(ctype) == 0)
        # The first pass takes every length for 1, so it must ask about any array's elements.
        element = ask(f"sizeof({lvalue}[0])") if isinstance(ctype, Array) else 0
        size = 0 if flexible else ask(f"sizeof({lvalue})")
        alignment = ask(f"__alignof__({lvalue})")
        if offset is None:
            return None
        place = place_of(item, self.record.place)
        return Member(item.name, ctype, offset * 8, (size or 0) * 8, place)._replace(
            alignment_bytes=alignment or 0, element_bits=8 * (element or 0) if flexible else 0
        )

    def _bit_field(self, item: Node) -> Member | None:
        declared = self.scope.resolve(item.type)
        # A bit-field has no address: it is where the bits are set when it alone is all ones.
        mask = self.scope.ask(f"{{ .{item.name} = -1 }}", f"__typeof__({self.sample})")
        if not mask:
            return None
        if self.record.big_endian:
            data = mask.to_bytes((mask.bit_length() + 7) // 8, "little")
            mask = int("".join(f"{byte:08b}" for byte in data)[::-1], 2)
        width, start = mask.bit_count(), (mask & -mask).bit_length() - 1
        if isinstance(declared, Integer) and not declared.boolean:
            declared = Integer(width, declared.signed)
        place = place_of(item, self.record.place)
        return Member(item.name, declared, start, width, place, bit_field=True)

    def _described(self, member: Member, item: Node) -> Member:
        """The member with what its declaration spells out: typedefs, qualifiers and byte order."""
        (typedefs, spelling, qualifiers), end = describe(item.type, self.scope.typedef_node)
        if isinstance(end, c_ast.Enum) and not end.values:
            end = self.scope.tag_node(end.name) or end
        # scalar_storage_order leaves pointers and nested structs as they are.
        stored = None if isinstance(end, (c_ast.PtrDecl, *_RECORDS)) else self.order
        listed = tuple(value.name for value in getattr(end, "values", None) or ())
        restated = (self.scope.enumerations.get(name) for name in typedefs)
        return member._replace(
            volatile="volatile" in item.quals,
            typedefs=typedefs,
            spelling=spelling,
            qualifiers=qualifiers,
            byte_order=stored or stated_byte_order(typedefs),
            enumerators=next(filter(None, restated), listed),
        )
