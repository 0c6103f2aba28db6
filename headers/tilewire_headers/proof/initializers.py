"""Initializer lists: braces, designators, and zero for all that they leave out."""

from pycparser import c_ast

from tilewire_headers.proof.expressions import Expressions
from tilewire_headers.proof.integers import constant
from tilewire_headers.proof.memory import Location
from tilewire_headers.reader.declarations import Node
from tilewire_headers.reader.types import Array, Record, leaves, size_bits


def initialise(machine: Expressions, location: Location, node: Node) -> None:
    """Give a new object its first value."""
    ctype = location.type
    if not isinstance(node, c_ast.InitList):
        machine.write(location, machine.value(node))
        return
    clear(machine, location)
    items = node.exprs or []
    if len(items) == 1 and isinstance(items[0], c_ast.Constant) and items[0].value in ("0", "0u"):
        return
    if not isinstance(ctype, (Array, Record)):
        raise machine.unsupported("braces around a scalar")
    parts, position = _parts(location), 0
    for item in items:
        deeper = []
        if isinstance(item, c_ast.NamedInitializer):
            position, deeper, item = (
                _position(machine, location, item.name[0]),
                item.name[1:],
                item.expr,
            )
        elif isinstance(ctype, Record) and (ctype.nested or (ctype.overlapping and position)):
            raise machine.unsupported(f"initializing `{ctype}` by position")
        if position >= len(parts):
            raise machine.unsupported("an initializer that omits braces or has too many values")
        target = parts[position]
        for designator in deeper:
            target = _parts(target)[_position(machine, target, designator)]
        initialise(machine, target, item)
        # After a nested designator C goes on inside that member, which is not followed here.
        position = len(parts) if deeper else position + 1


def clear(machine: Expressions, location: Location) -> None:
    """Set an object to zero."""
    zero = constant(0, machine.arithmetic.int)
    for _, scalar, offset in leaves(location.type):
        machine.write(location.inner(scalar, offset), zero)


def _parts(location: Location) -> list[Location]:
    ctype = location.type
    if isinstance(ctype, Record):
        return [location.inner(m.type, m.offset_bits) for m in ctype.members.values()]
    assert isinstance(ctype, Array)
    stride = size_bits(ctype.element) or 0
    return [location.inner(ctype.element, index * stride) for index in range(ctype.length)]


def _position(machine: Expressions, location: Location, designator: Node) -> int:
    if isinstance(location.type, Record):
        if location.type.overlapping and location.type.nested:
            raise machine.unsupported("initializing a struct with an anonymous union")
        return list(location.type.members).index(designator.name)
    # Newer pycparser wraps the index; older gives it bare.
    wrapped = type(designator).__name__ == "ArrayDesignator"
    return machine.fixed(designator.expr if wrapped else designator)
