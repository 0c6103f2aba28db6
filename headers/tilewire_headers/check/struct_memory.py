"""What C code sees in a struct's members when the struct lies over a block's words."""

from collections.abc import Sequence
from itertools import groupby

from tilewire.expr import nodes as e
from tilewire.expr.integers import int_type
from tilewire.expr.nodes import WORD_BITS, Expr, Op
from tilewire_headers.reader.types import Integer, Record, leaves


def member_values(record: Record, words: Sequence[Expr]) -> dict[str, Expr]:
    """The value of each integer member, by its path.

    A `__be32` is an ordinary integer to the compiler, so here it is not swapped.
    """
    found = {}
    for path, ctype, offset_bits in leaves(record):
        if isinstance(ctype, Integer):
            size_bits = (
                8 if ctype.boolean and record.big_endian and offset_bits % 8 == 0 else ctype.bits
            )
            bits = list(range(offset_bits, offset_bits + size_bits))
            places = [bit ^ 7 for bit in reversed(bits)] if record.big_endian else bits
            found[path] = _gathered(places[: ctype.bits], words, ctype.signed)
    return found


def _gathered(places: Sequence[int], words: Sequence[Expr], signed: bool) -> Expr:
    """The integer whose bits, from the lowest, lie at these places of the words."""
    kind = int_type(len(places), False)
    value = e.const(0, kind)
    for _, run in groupby(enumerate(places), lambda bit: (bit[1] - bit[0], bit[1] // WORD_BITS)):
        (first, place), *others = run
        index, shift = divmod(place, WORD_BITS)
        part = e.binary(Op.SHR, words[index], e.const(shift))
        part = e.cast(e.binary(Op.AND, part, e.const((2 << len(others)) - 1)), kind)
        value = e.binary(Op.OR, value, e.binary(Op.SHL, part, e.const(first)))
    if not signed:
        return value
    spare = e.const(kind.bits - len(places))
    raised = e.cast(e.binary(Op.SHL, value, spare), int_type(kind.bits, True))
    return e.binary(Op.SHR, raised, spare)
