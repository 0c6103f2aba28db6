"""Initializers: braces, designators, strings, and zero for all that they leave out."""

from pycparser import c_ast

from tilewire_headers.proof.expressions import Expressions
from tilewire_headers.proof.integers import constant
from tilewire_headers.proof.memory import PADDING, ValuePiece, ValuePieces
from tilewire_headers.proof.pointers import Location, Type, Variable
from tilewire_headers.proof.syntax import characters
from tilewire_headers.reader.declarations import Node
from tilewire_headers.reader.types import Array, CRecord, Integer


def completed(machine: Expressions, ctype: Type, initializer: Node) -> Type:
    """Complete the type of `a[] = {...}` with its length. Any other type is returned as it is."""
    if not isinstance(ctype, Array) or ctype.length:
        return ctype
    if _is_string(ctype, initializer):
        return Array(ctype.element, len(_string(machine, initializer)) + 1)
    length = position = 0
    for item in getattr(initializer, "exprs", None) or ():
        if isinstance(item, c_ast.NamedInitializer):
            position = _index(machine, item.name[0])
        position += 1
        length = max(length, position)
    return Array(ctype.element, length)


def initialise(machine: Expressions, location: Location, node: Node) -> None:
    """Give a new object its first value."""
    if not isinstance(node, c_ast.InitList) and not _is_string(location.type, node):
        machine.write(location, machine.value(node))
        return
    # It is built apart and then copied, so that an object in memory gets each byte once.
    draft = Location(Variable("an initializer", machine.size_of(location.type)), location.type)
    assert isinstance(draft.root, Variable)
    _fill(machine, draft, node)
    pieces = machine.memory.contents(machine.state, draft.root)
    machine.state.contents.pop(draft.root, None)
    machine.write_bits(location, _with_zeros(machine, draft, pieces))


def _with_zeros(machine: Expressions, draft: Location, given: ValuePieces) -> ValuePieces:
    """The initialised bits, with zero in every member that the initializer leaves out.

    Compilers then clear the whole object as a rule, though C does not promise it. So the padding
    gets a value of its own, which is neither zero nor that of an object that was never set.
    """
    if all(piece.value is not None for piece in given):
        return given
    memory = machine.memory
    zeros: ValuePieces = [ValuePiece(0, machine.width_of(draft))]
    left_out = False
    for _, scalar in machine.scalars(draft):
        start = scalar.offset.fixed * 8 + (scalar.bit_field[0] if scalar.bit_field else 0)
        bits = machine.width_of(scalar)
        left_out |= any(piece.value is None for piece in memory.cut(given, start, bits))
        zeros = memory.put(zeros, start, [ValuePiece(0, bits, constant(0, Integer(bits)), True)])
    if not left_out:
        return given
    for piece in given:
        if piece.value is not None:
            zeros = memory.put(zeros, piece.start, [piece._replace(start=0)])
    return [
        piece
        if piece.value is not None
        else piece._replace(value=memory.pattern(PADDING, piece.start, piece.bits), defined=True)
        for piece in zeros
    ]


def _fill(machine: Expressions, location: Location, node: Node) -> None:
    ctype = location.type
    if _is_string(ctype, node):
        for part, code in zip(_parts(machine, location), _string(machine, node), strict=False):
            machine.write(part, constant(code, machine.arithmetic.int))
        return
    if not isinstance(node, c_ast.InitList):
        machine.write(location, machine.value(node))
        return
    if not location.bit_field:
        # Braces start the object afresh, whatever an earlier designator put into it.
        machine.write_bits(location, [ValuePiece(0, machine.width_of(location))])
    items = node.exprs or []
    if len(items) == 1 and isinstance(items[0], c_ast.Constant) and items[0].value in ("0", "0u"):
        return
    parts, position, first = _parts(machine, location), 0, machine.mark()
    if isinstance(ctype, CRecord) and ctype.overlapping and len(items) > 1:
        _refuse_two_union_arms(machine, ctype, items)
    for item in items:
        deeper = []
        if isinstance(item, c_ast.NamedInitializer):
            position, deeper = _position(machine, location, item.name[0]), item.name[1:]
            item = item.expr
        elif isinstance(ctype, CRecord) and (ctype.nested or (ctype.overlapping and position)):
            raise machine.unsupported(f"initializing `{ctype}` by position")
        if not 0 <= position < len(parts):
            raise machine.unsupported("an initializer that omits braces or has too many values")
        target = parts[position]
        for designator in deeper:
            if getattr(target.type, "overlapping", False) and len(items) > 1:
                raise machine.unsupported("a designator that passes through a union")
            inner, index = _parts(machine, target), _position(machine, target, designator)
            if not 0 <= index < len(inner):
                raise machine.unsupported("a designator outside its array")
            target = inner[index]
        second = machine.mark()
        _fill(machine, target, item)
        machine.accesses[second[0] :] = [
            access for access in machine.accesses[second[0] :] if access.root is not location.root
        ]
        machine.refuse_order_dependence(first, second)
        # After a nested designator C goes on inside that member, which is not followed here.
        position = len(parts) if deeper else position + 1


def _refuse_two_union_arms(machine: Expressions, record: CRecord, items: list[Node]) -> None:
    """Refuse an initializer that names two arms of one union, as the later discards the earlier."""
    names = {
        getattr(item.name[0], "name", "")
        for item in items
        if isinstance(item, c_ast.NamedInitializer)
    }
    arms = {arm for name in names & record.members.keys() for arm in record.members[name].arms}
    if len(arms) > len({union for union, _ in arms}):
        raise machine.unsupported(f"initializing two arms of a union in `{record}`")


def _is_string(ctype: Type, node: Node) -> bool:
    is_text = isinstance(ctype, Array) and isinstance(ctype.element, Integer)
    return is_text and isinstance(node, c_ast.Constant) and node.type == "string"


def _string(machine: Expressions, node: Node) -> list[int]:
    codes = characters(node.value)
    if codes is None:
        raise machine.unsupported(f"the string {node.value[:40]}")
    return codes


def _parts(machine: Expressions, location: Location) -> list[Location]:
    """The direct members or elements of an object, in order."""
    ctype = location.type
    if isinstance(ctype, CRecord):
        return [machine.member(location, name) for name in ctype.members]
    if not isinstance(ctype, Array):
        return [location]
    stride = machine.size_of(ctype.element)
    machine.count_steps(ctype.length // 8)
    return [location.at(ctype.element, index * stride) for index in range(ctype.length)]


def _position(machine: Expressions, location: Location, designator: Node) -> int:
    if not isinstance(location.type, CRecord):
        return _index(machine, designator)
    if getattr(designator, "name", None) not in location.type.members:
        raise machine.unsupported(f"this designator for `{location.type}`")
    return list(location.type.members).index(designator.name)


def _index(machine: Expressions, designator: Node) -> int:
    # Newer pycparser wraps the index; older gives it bare.
    wrapped = type(designator).__name__ == "ArrayDesignator"
    return machine.fixed(designator.expr if wrapped else designator)
