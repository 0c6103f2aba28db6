"""Pointers and lvalues: which object they lead to, and at what offset in bytes."""

from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

import z3

from tilewire_headers.proof.integers import Number, constant, resize
from tilewire_headers.proof.logic import Condition, Term
from tilewire_headers.proof.open_types import OpenType
from tilewire_headers.reader.types import CType, Integer, Member

Type = CType | OpenType

ANYWHERE = "?"
"""The region of a pointer that was loaded from memory or made from an integer."""
INDEX_BITS = 96
"""Wide enough that no offset into a local variable wraps, whatever the type of an index."""


@dataclass(eq=False)
class Variable:
    """An object whose contents the executor holds itself, such as a local variable."""

    name: str
    size_bytes: int
    key: tuple[str, str] = ("", "")
    """Its function and its name, which are the same in every execution."""
    open_ended: bool = False
    """It stands for what a pointer parameter leads to, and the real object may be longer."""


Root = Variable | str
"""A variable, or the name of a region of the caller's memory (see `actions.py`)."""


class EscapeError(Exception):
    """The address of a variable is needed as a number, so the variable must lie in memory."""

    def __init__(self, variable: Variable) -> None:
        super().__init__(variable.name)
        self.variable = variable


class Offset(NamedTuple):
    """A number of bytes, `fixed + varying`. In a region it is the whole address."""

    fixed: int = 0
    varying: Term = None
    step: int = 0
    """A number that divides `varying` on every input."""

    def plus(self, count: Number, stride: int, bits: int) -> "Offset":
        """The offset `count` elements further on. `stride` is negative for going back."""
        if count.known is not None:
            return self._replace(fixed=self.fixed + count.known * stride)
        term = resize(count.term, count.type.signed, bits)
        term = term if stride == 1 else term * stride
        varying = term if self.varying is None else self.varying + term
        return Offset(self.fixed, varying, gcd(self.step, stride))

    def term(self, bits: int) -> Term:
        """The sum, as a bit-vector."""
        if self.varying is None:
            return z3.BitVecVal(self.fixed, bits)
        return self.varying + self.fixed if self.fixed else self.varying

    def distance_from(self, other: "Offset") -> int | None:
        """`self - other`, if that is the same for every input."""
        a, b = self.varying, other.varying
        same = a is b or (a is not None and b is not None and a.eq(b))
        return self.fixed - other.fixed if same else None


Bounds = tuple[tuple[Offset, int, int], ...]
"""The arrays that a pointer must stay inside, each as (start, size in bytes, length)."""


class Address(NamedTuple):
    """The value of a pointer."""

    root: Root
    target: CType
    offset: Offset = Offset()
    qualifiers: frozenset[str] = frozenset()
    bounds: Bounds = ()

    def number(self, bits: int) -> Number:
        """The address as an integer. Raises `EscapeError` for that of a variable."""
        if isinstance(self.root, Variable):
            raise EscapeError(self.root)
        if self.offset.varying is None:
            return constant(self.offset.fixed, Integer(bits))
        return Number(self.offset.term(bits), Integer(bits))

    def location(self) -> "Location":
        """The object that the pointer leads to."""
        return Location(self.root, self.target, self.offset, self.qualifiers, self.bounds)


class Location(NamedTuple):
    """An lvalue."""

    root: Root
    type: Type
    offset: Offset = Offset()
    qualifiers: frozenset[str] = frozenset()
    bounds: Bounds = ()
    bit_field: tuple[int, int] | None = None
    """A bit-field's first bit within the byte at `offset`, and its width."""

    def at(self, ctype: Type, offset_bytes: int) -> "Location":
        """An object inside this one."""
        offset = self.offset._replace(fixed=self.offset.fixed + offset_bytes)
        return Location(self.root, ctype, offset, self.qualifiers, self.bounds)

    def member(self, member: Member) -> "Location":
        """A member of this struct or union."""
        offset_bytes, bit = divmod(member.offset_bits, 8)
        is_bit_field = isinstance(member.type, Integer) and (bit or member.size_bits % 8)
        return self.at(member.type, offset_bytes)._replace(
            qualifiers=self.qualifiers | member.qualifiers,
            bit_field=(bit, member.size_bits) if is_bit_field else None,
        )


def address_from(number: Number, target: CType, bits: int) -> Address:
    """The pointer that an integer is converted to."""
    if number.known is not None:
        return Address(ANYWHERE, target, Offset(number.known % (1 << bits)))
    return Address(ANYWHERE, target, Offset(0, resize(number.term, number.type.signed, bits), 1))


def either_address(condition: Condition, then: Address, otherwise: Address, bits: int) -> Address:
    """The pointer `then` where the condition holds, else `otherwise`. Pointers have `bits` bits."""
    if then.root != otherwise.root:
        first, second = then.number(bits).term, otherwise.number(bits).term
        offset = Offset(0, z3.If(condition, first, second), 1)
        return Address(ANYWHERE, then.target, offset, then.qualifiers | otherwise.qualifiers)
    a, b = then.offset, otherwise.offset
    if a.distance_from(b) != 0:
        bits = INDEX_BITS if isinstance(then.root, Variable) else bits
        first, second = (o._replace(fixed=o.fixed - a.fixed).term(bits) for o in (a, b))
        a = Offset(a.fixed, z3.If(condition, first, second), gcd(a.step, b.step, a.fixed - b.fixed))
    shared = tuple(
        one
        for one, other in zip(then.bounds, otherwise.bounds, strict=False)
        if one[1:] == other[1:] and one[0].distance_from(other[0]) == 0
    )
    return Address(then.root, then.target, a, then.qualifiers | otherwise.qualifiers, shared)
