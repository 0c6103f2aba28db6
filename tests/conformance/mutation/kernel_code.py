"""Find the code under `ops/` that decides what a kernel does to memory.

A kernel's files are those that it imports, directly or not. Within them, a statement counts unless
all that it leads to is the model's bookkeeping: budgets, counts, findings, the page positions of
circular buffers, and modes that are not modelled. That is worked out from the syntax trees, so a
function's name hides nothing.
"""

import ast
import importlib
import inspect
import re
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from tilewire_conformance import ops
from tilewire_conformance.models import Models

MODELS = Models()
PREFIX = f"{ops.__name__}."
_FOLDER = str(Path(ops.__file__).parent)
_BOOKKEEPING_METHODS = {
    *("spend", "count", "report", "clear", "not_modelled"),
    *("push", "reset_buffers", "serialize"),
}
_BOOKKEEPING_STATE = ("job.notes", "job.state.positions", "job.sanitizer")
# Arguments that only say how a finding is worded, or ask Python for a check of its own.
_BOOKKEEPING_KEYWORDS = {"field", "rule", "tile_format", "strict"}
ONLY_FINDINGS = ("deltanet.sequence_checks",)
"""Modules that keep records of their own for findings, which the syntax alone does not show."""
_COMPOUND = ast.If | ast.For | ast.While | ast.With | ast.Match | ast.Try
_JUMP = ast.Break | ast.Continue | ast.Return


class Definition(NamedTuple):
    """A function, a method or a constant of a kernel's module."""

    module: ModuleType
    path: tuple[str, ...]
    """The parts of its qualified name or, for constants, each name that the statement sets."""
    tree: ast.stmt


@cache
def _tree(module):
    return ast.parse(Path(module.__file__).read_text())


def _imported(module):
    for node in ast.walk(_tree(module)):
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith(PREFIX):
            source = importlib.import_module(node.module)
            values = (getattr(source, alias.name) for alias in node.names)
            yield from (value if inspect.ismodule(value) else source for value in values)


def _entry_points(family):
    kernel = MODELS[family].kernel
    return [function for function in (kernel.run, kernel.before_refusal) if function]


@cache
def kernel_modules():
    """Each kernel module's name under `ops`, and the families whose kernels import it."""
    found = {}
    for family in MODELS.names():
        waiting = [inspect.getmodule(function) for function in _entry_points(family)]
        while waiting:
            module = waiting.pop()
            families = found.setdefault(module.__name__.removeprefix(PREFIX), [])
            if family not in families:
                families.append(family)
                waiting += _imported(module)
    return dict(sorted(found.items()))


@cache
def _all_definitions():
    found = []
    for name in kernel_modules():
        module = sys.modules[PREFIX + name]
        for node in _tree(module).body:
            if isinstance(node, ast.FunctionDef):
                found.append(Definition(module, (node.name,), node))
            elif isinstance(node, ast.ClassDef):
                methods = (each for each in node.body if isinstance(each, ast.FunctionDef))
                found += [Definition(module, (node.name, each.name), each) for each in methods]
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                names = re.findall(r"\w+", ast.unparse(_targets(node)[0]))
                if names[0].isupper():
                    found.append(Definition(module, tuple(names), node))
    return found


def callee(call):
    """The last part of the name that a call uses, such as `add` for `job.unit.add(a, b)`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _targets(assignment):
    return getattr(assignment, "targets", None) or [assignment.target]


def _inner_statements(statement):
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.match_case | ast.ExceptHandler):
            yield from child.body


def _is_live(statement, read, idle):
    """Whether a statement can affect memory.

    `read` has the variables that such statements read, and `idle` the functions that have none.
    """
    match statement:
        case ast.Raise() | ast.Assert() | ast.Pass() | ast.Expr(ast.Constant()):
            return False
        case ast.Expr(ast.Call() as call):
            name = ast.unparse(call.func)
            on_job = name.rpartition(".")[0].endswith("job")
            is_bookkeeping = on_job and callee(call) in _BOOKKEEPING_METHODS
            return not (
                is_bookkeeping or callee(call) in idle or name.startswith(_BOOKKEEPING_STATE)
            )
        case ast.Assign() | ast.AugAssign() | ast.AnnAssign():
            targets = _targets(statement)
            if ast.unparse(targets[0]).startswith(_BOOKKEEPING_STATE):
                return False
            parts = [part for target in targets for part in ast.walk(target)]
            is_stored = any(isinstance(part, ast.Subscript | ast.Attribute) for part in parts)
            return is_stored or any(getattr(part, "id", "") in read for part in parts)
    if isinstance(statement, _COMPOUND):
        return any(_is_live(inner, read, idle) for inner in _inner_statements(statement))
    return True


def _nodes(node, read, idle, statement=None):
    """(node, its parent, its statement) for all that is live in a statement or an expression."""
    if isinstance(node, ast.stmt):
        statement = node
    is_refusal = isinstance(node, ast.Call) and callee(node) in ("refuse", "abandon")
    for name, value in ast.iter_fields(node):
        if name in ("annotation", "returns", "decorator_list") or (is_refusal and name == "args"):
            continue
        for child in value if isinstance(value, list) else [value]:
            if not isinstance(child, ast.AST) or isinstance(child, ast.JoinedStr):
                continue
            if isinstance(child, ast.keyword) and is_bookkeeping_keyword(child):
                continue
            if not isinstance(child, ast.stmt) or _is_live(child, read, idle):
                yield child, node, child if isinstance(child, ast.stmt) else statement
                yield from _nodes(child, read, idle, statement)


def is_bookkeeping_keyword(keyword):
    """Whether a keyword argument cannot affect memory."""
    return keyword.arg in _BOOKKEEPING_KEYWORDS


def _live_nodes(tree, idle):
    read = set()
    while True:
        found = list(_nodes(tree, read, idle))
        names = {n.id for n, *_ in found if isinstance(n, ast.Name) and type(n.ctx) is ast.Load}
        if names <= read:
            return found
        read |= names


def _only_keeps_books(tree, idle):
    statements = (n for n, *_ in _live_nodes(tree, idle) if isinstance(n, ast.stmt))
    return isinstance(tree, ast.FunctionDef) and all(
        isinstance(each, _COMPOUND)
        or (isinstance(each, _JUMP) and not getattr(each, "value", None))
        or (isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name | ast.Tuple))
        for each in statements
    )


@cache
def _idle_functions():
    """The names of the functions that return nothing and only keep the model's books."""
    idle, definitions = frozenset(), _all_definitions()
    others = [d for d in definitions if not d.module.__name__.endswith(ONLY_FINDINGS)]
    while True:
        busy = {each.path[-1] for each in others if not _only_keeps_books(each.tree, idle)}
        found = frozenset(each.path[-1] for each in definitions) - busy
        if found == idle:
            return idle
        idle = found


def live_nodes(definition):
    """(node, its parent, its statement) for each node of a definition that can affect memory."""
    return _live_nodes(definition.tree, _idle_functions())


def _is_named(definition, named):
    is_function = isinstance(definition.tree, ast.FunctionDef)
    if is_function and definition.path[-1] != "__init__":
        return definition.path[-1] in named
    return not named.isdisjoint(definition.path)


@cache
def live_definitions():
    """The definitions that live code names, starting from each kernel's entry points."""
    named = {function.__name__ for family in MODELS.names() for function in _entry_points(family)}
    live = []
    while reached := [d for d in _all_definitions() if _is_named(d, named) and d not in live]:
        live += reached
        for definition in reached:
            nodes = (node for node, *_ in live_nodes(definition))
            named |= {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
    return [each for each in _all_definitions() if each in live]


def forget_cached_results():
    """Empty the caches of the kernels' functions, so that their code runs again."""
    for name in kernel_modules():
        for value in vars(sys.modules[PREFIX + name]).values():
            if hasattr(value, "cache_clear") and value.__module__.startswith(PREFIX):
                value.cache_clear()


@contextmanager
def executed_lines():
    """Collect (file, line number) for each line under `ops/` that runs inside the `with`."""
    lines, before = set(), sys.gettrace()

    def on_line(frame, *_):
        lines.add((frame.f_code.co_filename, frame.f_lineno))
        return on_line

    forget_cached_results()
    sys.settrace(
        lambda frame, *_: on_line if frame.f_code.co_filename.startswith(_FOLDER) else None
    )
    try:
        yield lines
    finally:
        sys.settrace(before)
