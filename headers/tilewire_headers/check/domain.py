"""The inputs and outputs of a counterpart, and the domain on which the C must equal it.

A counterpart is the schema's statement of what one C function must compute.
"""

from collections.abc import Iterator

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, IntType, Operator
from tilewire.layout.header import Counterpart
from tilewire_headers.findings import RESULT_NAME


def outputs_of(counterpart: Counterpart) -> dict[str, Expr]:
    """A counterpart's outputs by name: `result` or `result.member`, and what it stores."""
    returns = counterpart.returns
    if isinstance(returns, Expr):
        return {RESULT_NAME: returns, **counterpart.writes}
    members = {f"{RESULT_NAME}.{member}": value for member, value in (returns or {}).items()}
    return {**members, **counterpart.writes}


def inputs_of(counterpart: Counterpart) -> list[str]:
    """The names of a counterpart's inputs, in order."""
    return [name for parameter in counterpart.parameters for name in parameter.inputs]


def input_types(counterpart: Counterpart) -> dict[str, IntType]:
    """The type of each of a counterpart's inputs, in order."""
    return {name: p.types.get(name, e.U32) for p in counterpart.parameters for name in p.inputs}


def stated_domain(counterpart: Counterpart) -> Expr:
    """The condition that the binding itself puts on the inputs, with their ranges."""
    variables = e.variables(counterpart.requires, *outputs_of(counterpart).values())
    bounds = [
        e.binary(Operator.LE, v, e.const(v.bound, v.type))
        for v in variables
        if v.bound < v.type.maximum
    ]
    bounds += [
        e.binary(Operator.GE, v, e.const(v.low, v.type))
        for v in variables
        if v.low > v.type.minimum
    ]
    return e.all_of([counterpart.requires, *bounds])


def domain(counterpart: Counterpart) -> Expr:
    """The stated domain, less the inputs on which the schema's own formula is undefined in C."""
    return e.all_of([stated_domain(counterpart), *map(defined, outputs_of(counterpart).values())])


def defined(root: Expr) -> Expr:
    """The condition that the value of `root` depends on no division by zero or oversize shift.

    One false operand settles an `and` wherever it stands. Otherwise the order of two rules could
    excuse a header from checking for zero before it divides.
    """

    def visit(node: Expr, operands_defined: list[Expr]) -> Expr:
        if node.op is Operator.IF:
            return e.both(operands_defined[0], e.choose(node.args[0], *operands_defined[1:]))
        result = e.all_of([*operands_defined, _defined_when(node)])
        if node.op in (Operator.BOTH, Operator.EITHER):
            for operand, is_defined in zip(node.args, operands_defined, strict=True):
                settles = e.negate(operand) if node.op is Operator.BOTH else operand
                result = e.either(result, e.both(is_defined, settles))
        return result

    return e.fold(root, visit)


def preconditions(counterpart: Counterpart) -> Iterator[str]:
    """The conditions that `defined` adds, in words, such as `lanes is not 0`."""
    for node in e.nodes(*outputs_of(counterpart).values()):
        if _defined_when(node) is not e.TRUE:
            operand = _spell(node.args[1])
            if node.op in (Operator.DIV, Operator.MOD):
                yield f"{operand} is not 0"
            else:
                yield f"{operand} < {node.type.bits}"


def _defined_when(node: Expr) -> Expr:
    """The condition under which C defines this one operation."""
    if node.op in (Operator.DIV, Operator.MOD):
        return e.truth(node.args[1])
    if node.op in (Operator.SHL, Operator.SHR) and node.args[1].bound >= node.type.bits:
        return e.binary(Operator.LT, node.args[1], e.const(node.type.bits))
    return e.TRUE


def _spell(node: Expr) -> str:
    if node.name or len(node.args) != 2:
        return repr(node)
    left, right = (f"({_spell(a)})" if a.args and not a.name else _spell(a) for a in node.args)
    return f"{left} {node.op.value} {right}"
