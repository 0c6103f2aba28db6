"""Express a struct's members in terms of the block's words, for proofs of functions on it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

from tilewire.expr import nodes as e
from tilewire.expr.integers import int_type
from tilewire.expr.nodes import WORD_BITS, Expr, Operator
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.types import Array, CRecord, CType, Integer, Pointer, scalars_of


def member_values(record: CRecord, words: Sequence[Expr]) -> dict[str, Expr]:
    """The value of each integer member, by its path.

    A `__be32` is an ordinary integer to the compiler, so here it is not swapped.
    """
    found = {}
    for path, ctype, offset_bits in scalars_of(record):
        if isinstance(ctype, Integer):
            size_bits = (
                8 if ctype.boolean and record.big_endian and offset_bits % 8 == 0 else ctype.bits
            )
            bits = list(range(offset_bits, offset_bits + size_bits))
            places = [bit ^ 7 for bit in reversed(bits)] if record.big_endian else bits
            found[path] = _integer_from_bits(places[: ctype.bits], words, ctype.signed)
    return found


def with_members_as_bits(function: CFunction, mentioned: Collection[str]) -> CFunction:
    """The function, with the floats and pointers in the structs that it points to as integers.

    The prover knows only integers. That is no loss for a member whose name is not `mentioned` in
    the code, since only its bytes can matter.
    """

    def as_bits(ctype: CType, size_bits: int) -> CType:
        if isinstance(ctype, CRecord):
            members = {
                name: member._replace(type=as_bits(member.type, member.size_bits))
                if name not in mentioned or isinstance(member.type, CRecord)
                else member
                for name, member in ctype.members.items()
            }
            return ctype if members == ctype.members else replace(ctype, members=members)
        if isinstance(ctype, Array) and ctype.length:
            return Array(as_bits(ctype.element, size_bits // ctype.length), ctype.length)
        return (
            Integer(size_bits)
            if size_bits in (16, 32, 64) and not isinstance(ctype, Integer)
            else ctype
        )

    parameters = {
        name: replace(ctype, target=as_bits(ctype.target, 0))
        if isinstance(ctype, Pointer)
        else ctype
        for name, ctype in function.parameters.items()
    }
    return function._replace(parameters=parameters)


def _integer_from_bits(places: Sequence[int], words: Sequence[Expr], signed: bool) -> Expr:
    """The integer whose bits, from the lowest, lie at these places of the words."""
    kind = int_type(len(places), False)
    value = e.const(0, kind)
    # Bits that are adjacent within one word are moved together, with one shift and one mask.
    for _, run in groupby(enumerate(places), lambda bit: (bit[1] - bit[0], bit[1] // WORD_BITS)):
        (first, place), *others = run
        index, shift = divmod(place, WORD_BITS)
        part = e.binary(Operator.SHR, words[index], e.const(shift))
        part = e.cast(e.binary(Operator.AND, part, e.const((2 << len(others)) - 1)), kind)
        value = e.binary(Operator.OR, value, e.binary(Operator.SHL, part, e.const(first)))
    if not signed:
        return value
    spare = e.const(kind.bits - len(places))
    raised = e.cast(e.binary(Operator.SHL, value, spare), int_type(kind.bits, True))
    return e.binary(Operator.SHR, raised, spare)
