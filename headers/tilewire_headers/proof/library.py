"""The library functions and compiler built-ins whose meaning the prover knows."""

from collections.abc import Callable
from functools import partial
from inspect import signature

import z3
from pycparser import c_ast

from tilewire_headers.proof.bit_builtins import BIT_BUILTINS, Builtin
from tilewire_headers.proof.expressions import Expressions
from tilewire_headers.proof.integers import Number, constant, convert, from_test, select
from tilewire_headers.proof.machine import ObjectAccess, Value
from tilewire_headers.proof.memory import ValuePiece
from tilewire_headers.proof.pointers import ANYWHERE, Address, Location
from tilewire_headers.proof.syntax import descendants
from tilewire_headers.reader.declarations import Node
from tilewire_headers.reader.tokens import digest
from tilewire_headers.reader.types import VOID, Integer, Pointer

_STOPS = (
    "__assert_fail",
    "__assert_rtn",
    "__assert_func",
    "abort",
    "__builtin_abort",
    "__builtin_trap",
)
_BYTE = Integer(8)
_BULK_BYTES = 128
"""More bytes than this are moved within memory by one action, and not word by word."""


def library_call(machine: Expressions, name: str) -> Callable[[list[Node]], Value] | None:
    """A callable that executes the named function on argument trees, or None if it is unknown."""
    if name in _SPECIAL_FORMS:
        return partial(_apply, machine, name, _SPECIAL_FORMS[name], lambda nodes: nodes)
    if name in _FUNCTIONS:
        return partial(_apply, machine, name, _FUNCTIONS[name], partial(evaluated, machine))
    return None


def evaluated(machine: Expressions, arguments: list[Node]) -> list[Value]:
    """Evaluate a call's arguments, whose order C leaves open."""
    return machine.unordered([partial(machine.value, argument) for argument in arguments])


def _apply(
    machine: Expressions,
    name: str,
    function: Builtin,
    prepare: Callable[[list[Node]], list[Node]],
    arguments: list[Node],
) -> Value:
    try:
        signature(function).bind(machine, *arguments)
    except TypeError:
        raise machine.unsupported(f"calling `{name}` with {len(arguments)} argument(s)") from None
    return function(machine, *prepare(arguments))


def _stop(name: str, machine: Expressions, *_: Node) -> Value:
    machine.report("stop", f"it reaches `{name}`", lambda: True)
    return None


def _unreachable(machine: Expressions) -> Value:
    machine.report("undefined", "it reaches `__builtin_unreachable`", lambda: True)
    return None


def _expect(machine: Expressions, value: Value, _: Value) -> Value:
    return convert(machine.integer(value), machine.scope.integer(["long"]))


def _choose(machine: Expressions, condition: Node, then: Node, otherwise: Node) -> Value:
    return machine.value(then if machine.fixed(condition) else otherwise)


def _constant_p(machine: Expressions, operand: Node) -> Value:
    """`__builtin_constant_p`. Beyond plain constants the optimizer decides, so it is an unknown."""
    with machine.unevaluated():
        value = machine.value(operand)
    nodes = list(descendants(operand))
    names = [node.name for node in nodes if isinstance(node, c_ast.ID)]
    is_plain = all(n not in machine.names and n in machine.header.enumerators for n in names)
    if is_plain and isinstance(value, Number) and value.known is not None:
        return constant(1, machine.arithmetic.int)
    term = getattr(value, "term", None)
    key = digest(names if term is None else [term.sexpr()], 8)
    return from_test(z3.Bool(f"constant/{key}"), machine.arithmetic.int)


def _offsetof(machine: Expressions, record: Node, member: Node) -> Value:
    def follow(node: Node) -> Location:
        if isinstance(node, c_ast.ArrayRef):
            array = machine.read(follow(node.name))
            element = machine.operate("+", array, machine.value(node.subscript))
            assert isinstance(element, Address)
            return element.location()
        nested = isinstance(node, c_ast.StructRef)
        parent = follow(node.name) if nested else Location(ANYWHERE, machine.type_of(record))
        return machine.member(parent, node.field.name if nested else node.name)

    return machine.address_of(follow(member)).number(machine.pointer_bits)


def _bytes_at(machine: Expressions, pointer: Value) -> Location:
    address = machine.cast(pointer, Pointer(VOID))
    assert isinstance(address, Address)
    return address.location()._replace(type=_BYTE, bounds=())


def _length(machine: Expressions, size: Value) -> Number:
    return convert(machine.integer(size), Integer(machine.pointer_bits))


def _is_bulk(length: Number, *places: Location) -> bool:
    """Whether a `memset` or `memcpy` is recorded as one action, and not word by word."""
    in_memory = all(isinstance(place.root, str) for place in places)
    return length.known is None or (in_memory and length.known > _BULK_BYTES)


def _bulk_address(machine: Expressions, place: Location, *, written: bool) -> Number:
    if not machine.has_world:
        raise machine.unsupported("moving a number of bytes that depends on the input")
    machine.accesses.append(ObjectAccess(place.root, written))
    return machine.address_of(place).number(machine.pointer_bits)


def _memset(machine: Expressions, pointer: Value, value: Value, size: Value) -> Value:
    target, length = _bytes_at(machine, pointer), _length(machine, size)
    byte = convert(machine.integer(value), _BYTE)
    if _is_bulk(length, target):
        address = _bulk_address(machine, target, written=True)
        machine.act("fill", str(target.root), 0, "", address.term, length.term, byte.term)
    elif length.known:
        machine.count_steps(length.known // 4)
        words = []
        for start in range(0, length.known, 4):
            count = min(4, length.known - start)
            word = machine.memory.joined([ValuePiece(n * 8, 8, byte, True) for n in range(count)])
            words.append(ValuePiece(start * 8, count * 8, word, True))
        machine.write_bits(target, words)
    return machine.address_of(target._replace(type=VOID))


def _bzero(machine: Expressions, pointer: Value, size: Value) -> Value:
    _memset(machine, pointer, constant(0, _BYTE), size)
    return None


def _copy(overlaps: bool, machine: Expressions, to: Value, source: Value, size: Value) -> Value:
    target, origin = _bytes_at(machine, to), _bytes_at(machine, source)
    length = _length(machine, size)
    if not overlaps:
        machine.refuse_overlap(target, origin, length.term, "it")
    if _is_bulk(length, target, origin):
        start = _bulk_address(machine, origin, written=False)
        address = _bulk_address(machine, target, written=True)
        operands = address.term, length.term, start.term
        machine.act("copy", str(target.root), 0, str(origin.root), *operands)
    elif length.known:
        machine.count_steps(length.known // 8)
        machine.write_bits(target, machine.read_bits(origin, length.known * 8))
    return machine.address_of(target._replace(type=VOID))


def _memcmp(machine: Expressions, first: Value, second: Value, size: Value) -> Value:
    """`memcmp`. C fixes only the sign of its result, so the magnitude is an unknown."""
    places, length = [_bytes_at(machine, first), _bytes_at(machine, second)], _length(machine, size)
    if length.known is None:
        raise machine.unsupported("`memcmp` of a number of bytes that depends on the input")
    int_type = machine.arithmetic.int
    above = Number(z3.ZeroExt(int_type.bits - 8, z3.BitVec("memcmp", 8)) + 1, int_type)
    below, result = Number(-above.term, int_type), constant(0, int_type)
    for n in reversed(range(length.known)):
        a, b = (machine.integer(machine.read(place.at(_BYTE, n))) for place in places)
        sign = select(machine.arithmetic.binary("<", a, b).truth(), below, above)
        result = select(machine.arithmetic.binary("==", a, b).truth(), result, sign)
    return result


_STRINGS: dict[str, Builtin] = {
    "memset": _memset,
    "bzero": _bzero,
    "memcpy": partial(_copy, False),
    "memmove": partial(_copy, True),
    "memcmp": _memcmp,
}
_FUNCTIONS: dict[str, Builtin] = {
    **BIT_BUILTINS,
    **_STRINGS,
    **{f"__builtin_{name}": function for name, function in _STRINGS.items()},
    "__builtin_expect": _expect,
    "__builtin_unreachable": _unreachable,
}
_SPECIAL_FORMS: dict[str, Builtin] = {
    **{name: partial(_stop, name) for name in _STOPS},
    "offsetof": _offsetof,
    "__builtin_constant_p": _constant_p,
    "__builtin_choose_expr": _choose,
}
"""These take the trees of their arguments, since they do not evaluate them all."""
