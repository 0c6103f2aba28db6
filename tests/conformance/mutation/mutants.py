"""Every one-place change of the kernels' syntax trees, and a way to run the model with one."""

import ast
import copy
import inspect
import re
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

# What the model does besides computing: budgets, circular buffers, findings and refusals.
BOOKKEEPING = re.compile(
    r"spend|push|count|report|not_modelled|refuse|abandon|reset_buffers|serialize"
    r"|_spend|_products|_push\w*|_refuse\w*|_?check_\w+|_?report_\w+"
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
    module: ModuleType
    owner: tuple[str, ...]
    """The function's qualified name; empty for a constant of the module."""
    statement: ast.stmt
    """The whole definition, changed."""
    name: str

    @contextmanager
    def applied(self):
        """Swap the code inside the function, so that every name for it runs the mutant."""
        tree = ast.fix_missing_locations(ast.Module([self.statement], []))
        code, names = compile(tree, self.module.__file__, "exec"), vars(self.module)
        if not self.owner:
            saved = dict(names)
            try:
                exec(code, names)
                yield
            finally:
                names.update(saved)
            return
        outer = self.module
        for name in self.owner:
            outer = getattr(outer, name)
        function, forget = inspect.unwrap(outer), getattr(outer, "cache_clear", lambda: None)
        original = function.__code__
        function.__code__ = next(
            c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == self.owner[-1]
        )
        forget()
        try:
            yield
        finally:
            function.__code__ = original
            forget()


def mutants_of(module):
    label = module.__name__.partition(".ops.")[2]
    for owner, statement in _definitions(ast.parse(Path(module.__file__).read_text()).body):
        seen = {ast.dump(statement)}
        for node in _computing(statement) if owner else _sites([statement.value]):
            for changed in _changes(node):
                # Seeding deepcopy's memo puts the changed node in the place of the original.
                whole = copy.deepcopy(statement, {id(node): changed})
                if (text := ast.dump(whole)) not in seen:
                    seen.add(text)
                    place = f"{label}:{node.lineno}:{node.col_offset}"
                    yield Mutant(module, owner, whole, f"{place} {_line(node)} -> {_line(changed)}")


def _line(node):
    return ast.unparse(ast.fix_missing_locations(node)).partition("\n")[0]


def _definitions(body, within=()):
    """The functions that compute, and the constants that they read."""
    functions = (n for n in body if isinstance(n, ast.FunctionDef))
    computing = (f for f in functions if not BOOKKEEPING.fullmatch(f.name))
    read = {getattr(node, "id", "") for function in computing for node in _computing(function)}
    for statement in body:
        if isinstance(statement, ast.ClassDef):
            yield from _definitions(statement.body, (statement.name,))
        elif isinstance(statement, ast.FunctionDef) and not BOOKKEEPING.fullmatch(statement.name):
            yield (*within, statement.name), statement
        elif isinstance(statement, ast.Assign) and not within:
            name = ast.unparse(statement.targets[0])
            if name.isupper() and name in read:
                yield (), statement


def _callee(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _is_bookkeeping(node):
    """A call that only keeps the model's books, or a block that leads to nothing else."""
    if isinstance(node, ast.If | ast.For):
        inner = [*node.body, *node.orelse]
        return _is_bookkeeping(inner[-1]) and all(
            _is_bookkeeping(each) or isinstance(each, ast.Assign) for each in inner
        )
    call = node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and bool(BOOKKEEPING.fullmatch(_callee(call)))


def _sites(nodes, skipped=()):
    for node in nodes:
        is_message = isinstance(node, ast.Assert | ast.Raise | ast.JoinedStr)
        if not (is_message or _is_bookkeeping(node) or node in skipped):
            yield node
            yield from _sites(ast.iter_child_nodes(node), skipped)


def _computing(function, skipped=()):
    """A function's nodes, without the assignments that only its bookkeeping reads."""
    sites = list(_sites(function.body, skipped))
    read = {n.id for n in sites if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    unread = [
        node
        for node in sites
        if isinstance(node, ast.Assign)
        and read.isdisjoint(n.id for n in ast.walk(node.targets[0]) if isinstance(n, ast.Name))
    ]
    return _computing(function, [*skipped, *unread]) if unread else sites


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
    if other := CONFUSED.get(_callee(call)):
        field = "attr" if isinstance(call.func, ast.Attribute) else "id"
        yield _with(call, func=_with(call.func, **{field: other}))
    for dropped in call.keywords:
        yield _with(call, keywords=[each for each in call.keywords if each is not dropped])
    is_unit = ast.unparse(call.func).rpartition(".")[0].endswith("unit")
    takes_unit = bool(call.args) and ast.unparse(call.args[0]).endswith("unit")
    if (
        is_unit
        or takes_unit
        or _callee(call) in ("min", "max", "_store", "_product", "stored", "read")
    ):
        first = int(takes_unit)
        yield from call.args[first : first + 2]  # the step is left out
        if len(call.args) > first + 1:
            left, right, *rest = call.args[first:]
            yield _with(call, args=[*call.args[:first], right, left, *rest])
