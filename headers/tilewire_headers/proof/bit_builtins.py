"""The compilers' integer built-ins: byte swaps, bit counts, rotations and checked arithmetic."""

from collections.abc import Callable
from functools import partial

import z3

from tilewire_headers.proof.expressions import Expressions
from tilewire_headers.proof.integers import (
    Number,
    constant,
    convert,
    folded,
    from_test,
    resize,
    select,
)
from tilewire_headers.proof.logic import Term, negate
from tilewire_headers.proof.machine import Value
from tilewire_headers.proof.open_types import OpenNumber
from tilewire_headers.proof.pointers import Address
from tilewire_headers.reader.types import BOOL, Integer

Builtin = Callable[..., Value]
"""A built-in function. It takes the executor, and then the values of the arguments."""

_SUFFIXES = {"": ["int"], "l": ["long"], "ll": ["long", "long"]}


def _bits(term: Term) -> list[Term]:
    return [z3.Extract(n, n, term) for n in range(term.size())]


def _position_of_first(bits: list[Term], none: int, start: int = 0) -> Term:
    """The index of the first set bit, counted from `start`, or `none` if no bit is set."""
    result = z3.BitVecVal(none, 8)
    for n, bit in reversed(list(enumerate(bits, start))):
        result = z3.If(bit == 1, z3.BitVecVal(n, 8), result)
    return result


def _popcount(term: Term) -> Term:
    counts = [z3.ZeroExt(7, bit) for bit in _bits(term)]
    while len(counts) > 1:
        counts = [a + b for a, b in zip(counts[::2], counts[1::2], strict=True)]
    return counts[0]


_COUNTS: dict[str, Callable[[Term], Term]] = {
    "ffs": lambda x: _position_of_first(_bits(x), 0, 1),
    "ctz": lambda x: _position_of_first(_bits(x), x.size()),
    "clz": lambda x: _position_of_first(_bits(x)[::-1], x.size()),
    "clrsb": lambda x: _position_of_first(_bits(x ^ x >> x.size() - 1)[-2::-1], x.size() - 1),
    "popcount": _popcount,
    "parity": lambda x: _popcount(x) & 1,
}


def _count(name: str, words: list[str], machine: Expressions, value: Value) -> Value:
    number = convert(machine.integer(value), machine.scope.integer(["unsigned", *words]))
    machine.count_steps(number.type.bits)
    if name in ("clz", "ctz"):
        machine.report(
            "undefined", f"`__builtin_{name}` is given 0", lambda: negate(number.truth())
        )
    return convert(folded(_COUNTS[name](number.term), Integer(8), number), machine.arithmetic.int)


def _reverse(bits: int, unit_bits: int, machine: Expressions, value: Value) -> Value:
    number = convert(machine.integer(value), Integer(bits))
    units = (z3.Extract(n + unit_bits - 1, n, number.term) for n in range(0, bits, unit_bits))
    return folded(z3.Concat(*units), number.type, number)


def _to_network(bits: int, machine: Expressions, value: Value) -> Value:
    if machine.scope.big_endian:
        return convert(machine.integer(value), Integer(bits))
    return _reverse(bits, 8, machine, value)


def _rotate(bits: int, side: str, machine: Expressions, value: Value, count: Value) -> Value:
    number, by = (convert(machine.integer(v), Integer(bits)) for v in (value, count))
    left = (by.term if side == "left" else -by.term) & bits - 1
    return folded(number.term << left | z3.LShR(number.term, bits - left), number.type, number, by)


def _absolute(words: list[str], machine: Expressions, value: Value) -> Value:
    number = convert(machine.integer(value), machine.scope.integer(words))
    is_negative = machine.arithmetic.binary("<", number, constant(0, number.type)).truth()
    return select(is_negative, machine.arithmetic.unary("-", number), number)


def _checked(
    op: str, words: list[str], machine: Expressions, a: Value, b: Value, out: Value
) -> Value:
    """`__builtin_add_overflow` and its like. With `words`, the operands have that type."""
    if not isinstance(out, Address) or not isinstance(out.target, Integer):
        raise machine.unsupported("checked arithmetic into other than an integer")
    if isinstance(a, OpenNumber) or isinstance(b, OpenNumber):
        raise machine.unsupported("checked arithmetic on a macro's argument")
    numbers = [machine.integer(a), machine.integer(b)]
    if words:
        numbers = [convert(number, machine.scope.integer(words)) for number in numbers]
    widths = [number.type.bits + 1 for number in numbers]
    bits = max(sum(widths) if op == "mul" else max(widths) + 1, out.target.bits + 1)
    x, y = (resize(number.term, number.type.signed, bits) for number in numbers)
    exact = x + y if op == "add" else x - y if op == "sub" else x * y
    stored = resize(exact, True, out.target.bits)
    machine.write(out.location(), Number(stored, out.target))
    return from_test(resize(stored, out.target.signed, bits) != exact, BOOL)


WRITTEN_IN_ASSEMBLY = {f"__arch_swab{n}": partial(_reverse, n, 8) for n in (16, 32, 64)}
"""The byte swaps behind Linux's `__cpu_to_be32` and its like, whose bodies are one instruction."""
BIT_BUILTINS: dict[str, Builtin] = {
    **WRITTEN_IN_ASSEMBLY,
    **{f"__builtin_bswap{n}": partial(_reverse, n, 8) for n in (16, 32, 64)},
    **{f"__builtin_bitreverse{n}": partial(_reverse, n, 1) for n in (8, 16, 32, 64)},
    **{
        f"{way}{s}": partial(_to_network, n)
        for way in ("hton", "ntoh")
        for s, n in (("s", 16), ("l", 32))
    },
    **{
        f"__builtin_rotate{side}{n}": partial(_rotate, n, side)
        for side in ("left", "right")
        for n in (8, 16, 32, 64)
    },
    **{
        f"__builtin_{name}{suffix}": partial(_count, name, words)
        for name in _COUNTS
        for suffix, words in _SUFFIXES.items()
    },
    **{f"ffs{suffix}": partial(_count, "ffs", words) for suffix, words in _SUFFIXES.items()},
    **{
        f"{prefix}{suffix}abs": partial(_absolute, words)
        for prefix in ("", "__builtin_")
        for suffix, words in _SUFFIXES.items()
    },
    **{f"__builtin_{op}_overflow": partial(_checked, op, []) for op in ("add", "sub", "mul")},
    **{
        f"__builtin_{sign[0]}{op}{suffix}_overflow": partial(_checked, op, [sign, *words])
        for sign in ("signed", "unsigned")
        for op in ("add", "sub", "mul")
        for suffix, words in _SUFFIXES.items()
    },
}
