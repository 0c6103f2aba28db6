"""The few library functions and compiler built-ins that protocol headers call."""

from collections.abc import Callable
from functools import partial

import z3
from pycparser import c_ast

from tilewire_headers.proof.expressions import Expressions
from tilewire_headers.proof.initializers import clear
from tilewire_headers.proof.integers import Number, constant, convert
from tilewire_headers.proof.machine import Value
from tilewire_headers.proof.memory import Address, Location
from tilewire_headers.reader.declarations import Node
from tilewire_headers.reader.types import Array, Integer, Record, size_bits

_STOPS = ("__assert_fail", "__assert_rtn", "abort", "__builtin_trap", "__builtin_unreachable")


def _expect(machine: Expressions, arguments: list[Node]) -> Value:
    return convert(machine.number(arguments[0]), machine.scope.integer(["long"]))


def _stop(name: str, machine: Expressions, _: list[Node]) -> Value:
    machine.report("undefined", f"it reaches `{name}`", lambda: True)
    return None


def _swap(bits: int, machine: Expressions, arguments: list[Node]) -> Value:
    term = convert(machine.number(arguments[0]), Integer(bits)).term
    return Number(
        z3.Concat(*(z3.Extract(n + 7, n, term) for n in range(0, bits, 8))), Integer(bits)
    )


def _offsetof(machine: Expressions, arguments: list[Node]) -> Value:
    record, member = machine.type_of(arguments[0]), arguments[1]
    if (
        not isinstance(record, Record)
        or record.size_bytes is None
        or not isinstance(member, c_ast.ID)
    ):
        raise machine.unsupported("this use of `offsetof`")
    offset_bytes = record.members[member.name].offset_bits // 8
    return constant(offset_bytes, Integer(machine.scope.bits["size_t"]))


def _elements(machine: Expressions, pointer: Node, size: Node) -> list[Location]:
    """The whole objects that a pointer and a size in bytes cover."""
    address, bits = machine.value(pointer), machine.fixed(size) * 8
    each = size_bits(address.first.type) if isinstance(address, Address) else None
    if not isinstance(address, Address) or not each or bits % each or bits // each > address.length:
        raise machine.unsupported("`memset` or `memcpy` on other than whole objects")
    steps = (constant(n, machine.arithmetic.int) for n in range(bits // each))
    return [machine.dereference(machine.advance(address, step)) for step in steps]


def _memset(machine: Expressions, arguments: list[Node]) -> Value:
    if machine.fixed(arguments[1]):
        raise machine.unsupported("`memset` to other than zero")
    for element in _elements(machine, arguments[0], arguments[2]):
        clear(machine, element)
    return None


def _memcpy(machine: Expressions, arguments: list[Node]) -> Value:
    targets = _elements(machine, arguments[0], arguments[2])
    sources = _elements(machine, arguments[1], arguments[2])
    if targets and (
        targets[0].type != sources[0].type
        or isinstance(targets[0].type, Array)
        or targets[0].storage is sources[0].storage
    ):
        raise machine.unsupported("`memcpy` between different types or within one object")
    for target, source in zip(targets, sources, strict=True):
        machine.write(target, machine.read(source))
    return None


LIBRARY: dict[str, Callable[[Expressions, list[Node]], Value]] = {
    "__builtin_expect": _expect,
    **{name: partial(_stop, name) for name in _STOPS},
    "offsetof": _offsetof,
    "memset": _memset,
    "memcpy": _memcpy,
    "__builtin_memset": _memset,
    "__builtin_memcpy": _memcpy,
    **{f"__builtin_bswap{bits}": partial(_swap, bits) for bits in (16, 32, 64)},
}
