"""Every one-place change of the kernels' syntax trees, and a way to run the model with one."""

import ast
import copy
import inspect
import sys
from collections import Counter
from contextlib import contextmanager
from types import CodeType
from typing import NamedTuple

from tests.conformance.mutation.kernel_code import (
    PREFIX,
    Definition,
    callee,
    forget_cached_results,
    is_bookkeeping_keyword,
    kernel_modules,
    live_definitions,
    live_nodes,
)

OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.FloorDiv],
    ast.Div: [ast.Mult],
    ast.FloorDiv: [ast.Mult, ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.LShift: [ast.RShift],
    ast.RShift: [ast.LShift],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.BitXor: [ast.BitOr],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.In: [ast.NotIn],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
}
CONFUSED = {
    "add": "subtract",
    "subtract": "add",
    "multiply": "add",
    "silu": "sigmoid",
    "sigmoid": "silu",
    "recip": "rsqrt",
    "rsqrt": "recip",
    "row_max": "row_sum",
    "maximum": "add",
    "min": "max",
    "max": "min",
    "all": "any",
    "any": "all",
}


class Mutant(NamedTuple):
    """A definition with one node replaced."""

    name: str
    """Such as `rope.kernel.table_block: head // n -> head % n`. It has no line number, so edits
    elsewhere keep it. The second mutant of a function that would have this name ends in ` #2`."""
    definition: Definition
    node: ast.AST
    changed: ast.AST
    lines: range
    """A program that runs none of these lines cannot tell the mutant from the original."""

    def is_reached_by(self, executed):
        """Whether a program that executes these (file, line number) pairs runs the change."""
        if not isinstance(self.definition.tree, ast.FunctionDef):
            return True
        return any((self.definition.module.__file__, line) in executed for line in self.lines)

    @contextmanager
    def applied(self):
        """Inside the `with`, every name for the definition gives the mutant."""
        # Seeding deepcopy's memo puts the changed node in the place of the original.
        whole = copy.deepcopy(self.definition.tree, {id(self.node): self.changed})
        tree = ast.fix_missing_locations(ast.Module([whole], []))
        code = compile(tree, self.definition.module.__file__, "exec")
        replaced = _replaced_function if isinstance(whole, ast.FunctionDef) else _replaced_constant
        forget_cached_results()
        try:
            with replaced(self.definition, code):
                yield
        finally:
            forget_cached_results()


@contextmanager
def _replaced_function(definition, code):
    found = definition.module
    for name in definition.path:
        found = getattr(found, name)
    function = inspect.unwrap(getattr(found, "fget", found))
    original = function.__code__
    function.__code__ = next(
        c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == definition.path[-1]
    )
    try:
        yield
    finally:
        function.__code__ = original


@contextmanager
def _replaced_constant(definition, code):
    originals, changed = dict(vars(definition.module)), dict(vars(definition.module))
    exec(code, changed)
    holders = [
        (module, name)
        for module in (sys.modules[PREFIX + each] for each in kernel_modules())
        for name in definition.path
        if getattr(module, name, None) is originals[name]
    ]
    for module, name in holders:
        setattr(module, name, changed[name])
    try:
        yield
    finally:
        for module, name in holders:
            setattr(module, name, originals[name])


def mutants_of(module_name):
    """The mutants of one module, such as `gdnc.compute`."""
    for definition in live_definitions():
        if definition.module.__name__ != PREFIX + module_name:
            continue
        names, nodes = Counter(), live_nodes(definition)
        parents = {node: parent for node, parent, _ in nodes}
        for node, _, statement in nodes:
            if statement is definition.tree and isinstance(statement, ast.FunctionDef):
                continue  # swapping a function's code does not change its default arguments
            distinct = {ast.dump(changed): changed for changed in _changes(node)}
            distinct.pop(ast.dump(node), None)
            for changed in distinct.values():
                if _is_another_unknown_length(node, changed, parents):
                    continue
                name = f"{module_name}.{'.'.join(definition.path)}: "
                name += _describe(node, changed, parents)
                names[name] += 1
                ordinal = f" #{names[name]}" if names[name] > 1 else ""
                lines = range(statement.lineno, statement.end_lineno + 1)
                yield Mutant(name + ordinal, definition, node, changed, lines)


def _is_another_unknown_length(node, changed, parents):
    """Whether -1 becomes -2 in a `reshape`, which takes any negative length as unknown."""
    call = parents.get(parents[node])
    is_minus_two = _text(parents[node]) == "-1" and _text(changed) == "2"
    return is_minus_two and isinstance(call, ast.Call) and callee(call) == "reshape"


def _describe(node, changed, parents):
    if isinstance(node, ast.If | ast.IfExp):
        return f"if {_text(node.test)} -> if {_text(changed.test)}"
    if not isinstance(node, ast.Constant):
        return f"{_text(node)} -> {_text(changed)}"
    context = parents[node]
    while isinstance(context, ast.UnaryOp | ast.Slice | ast.Tuple) and context in parents:
        context = parents[context]
    return f"{_text(node)} -> {_text(changed)} in {_text(context)}"


def _text(node):
    return ast.unparse(ast.fix_missing_locations(node)).strip().partition("\n")[0]


def _with(node, **fields):
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _changes(node):
    match node:
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign():
            yield from (_with(node, op=other()) for other in OPERATORS.get(type(node.op), ()))
        case ast.Compare(ops=ops):
            for at, op in enumerate(ops):
                for other in OPERATORS.get(type(op), ()):
                    yield _with(node, ops=[*ops[:at], other(), *ops[at + 1 :]])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=float(value)):
            yield ast.Constant(2 * value)
        case ast.If() | ast.IfExp():
            yield from (_with(node, test=ast.Constant(value)) for value in (True, False))
        case ast.Call():
            yield from _changed_calls(node)
    yield from _omissions(node)


def _omissions(node):
    match node:
        case ast.UnaryOp():
            yield node.operand
        case ast.BinOp():
            yield from (node.left, node.right)
        case ast.BoolOp():
            yield from node.values
        case ast.AugAssign() | ast.Expr(ast.Call()) | ast.Assign([ast.Subscript()]):
            yield ast.Pass()
        case ast.Assign([ast.Name(name)], value):
            if any(getattr(each, "id", "") == name for each in ast.walk(value)):
                yield ast.Pass()


def _changed_calls(call):
    if other := CONFUSED.get(callee(call)):
        field = "attr" if isinstance(call.func, ast.Attribute) else "id"
        yield _with(call, func=_with(call.func, **{field: other}))
    for dropped in call.keywords:
        if not is_bookkeeping_keyword(dropped):
            yield _with(call, keywords=[each for each in call.keywords if each is not dropped])
    is_unit = ast.unparse(call.func).rpartition(".")[0].endswith("unit")
    takes_unit = bool(call.args) and ast.unparse(call.args[0]).endswith("unit")
    if (
        is_unit
        or takes_unit
        or callee(call) in ("min", "max", "_store", "_product", "stored", "read")
    ):
        first = int(takes_unit)
        yield from call.args[first : first + 2]  # the step is left out
        is_symmetric = ast.unparse(call.func) in ("min", "max")
        if len(call.args) > first + 1 and not is_symmetric:
            left, right, *rest = call.args[first:]
            yield _with(call, args=[*call.args[:first], right, left, *rest])
