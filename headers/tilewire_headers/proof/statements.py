"""C's statements, declarations and calls, executed on symbolic values."""

from collections import ChainMap
from dataclasses import dataclass, field
from functools import partial, reduce

from pycparser import c_ast

from tilewire_headers.findings import Place
from tilewire_headers.proof.expressions import Expressions
from tilewire_headers.proof.initializers import initialise
from tilewire_headers.proof.integers import Number, constant, convert
from tilewire_headers.proof.library import LIBRARY
from tilewire_headers.proof.logic import all_of, any_of, negate, settle
from tilewire_headers.proof.machine import Value
from tilewire_headers.proof.memory import Location, State, merge
from tilewire_headers.reader.declarations import Node, place_of
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.scope import Function
from tilewire_headers.reader.tokens import ASM
from tilewire_headers.reader.types import VOID, Array, CType, Integer

LOOP_LIMIT = 1024
OPEN_LOOP_LIMIT = 64
STATEMENT_LIMIT = 20_000

# Attributes are dropped before parsing, which is sound only for those that change no value.
_MEANINGFUL_ATTRIBUTES = {"mode", "vector_size", "ext_vector_type", "cleanup", "naked", "weak"}
_STATEMENTS = (
    *(c_ast.Compound, c_ast.Decl, c_ast.If, c_ast.Switch, c_ast.EmptyStatement),
    *(c_ast.For, c_ast.While, c_ast.DoWhile, c_ast.StaticAssert),
)
_DEAD = State(False, {})


@dataclass
class _Frame:
    function: Function
    result: Location | None
    returns: list[State] = field(default_factory=list)
    breaks: list[list[State]] = field(default_factory=list)
    continues: list[list[State]] = field(default_factory=list)


class Executor(Expressions):
    """Runs a function along all its paths at once."""

    def __init__(self, header: CHeader, place: Place, *, saturate: bool = False) -> None:
        super().__init__(header, place, saturate=saturate)
        self.frames: list[_Frame] = []
        self.called: set[str] = set()
        self.steps = 0
        self._open_expressions = 0

    def run(self, function: Function, arguments: list[Value]) -> Value:
        """Execute a function's body."""
        body = self._body(function)
        self.called.add(function.name)
        outer = self.names, self.context, self.state.guard, self.place
        self.names, self.context = ChainMap(), all_of(self.context, self.state.guard)
        self.state, self.place = self.state._replace(guard=True), function.place
        result = None if function.result == VOID else self.allocate("the result", function.result)
        self.frames.append(_Frame(function, result))
        with self.block():
            for (name, ctype), argument in zip(function.parameters.items(), arguments, strict=True):
                parameter = self.allocate(name, ctype)
                self.names[name] = parameter.storage
                self.write(parameter, argument)
            self.execute(body)
            if result:
                self.report("undefined", f"`{function.name}` ends with no value", lambda: True)
            self._join(self.frames.pop().returns)
        self.state = State(True, dict(self.state.cells))
        value = None
        if result:
            mark = len(self.events)
            value = self.read(result)
            del self.events[mark:]  # a missing `return` is reported above
        self.names, self.context, guard, self.place = outer
        self.state = self.state._replace(guard=guard)
        return value

    def call(self, name: str, arguments: list[Node]) -> Value:
        if name not in self.scope.definitions:
            if library := LIBRARY.get(name):
                return library(self, arguments)
            raise self.unsupported(f"calling `{name}`, whose body is not in the header,")
        function = self.scope.function(name)
        if "..." in function.parameters or len(arguments) != len(function.parameters):
            raise self.unsupported(f"calling `{name}` with other than its declared parameters")
        return self.run(function, self.unordered([partial(self.value, a) for a in arguments]))

    def statements(self, block: Node) -> Value:
        if not self.frames or _jumps(block):
            raise self.unsupported("a jump inside `({ })`")
        *items, last = block.block_items or [None]
        self._open_expressions += 1
        with self.block():
            for item in items:
                self.execute(item)
            is_statement = last is None or isinstance(last, _STATEMENTS)
            self.execute(last if is_statement else None)
            value = None if is_statement else self.value(last)
        self._open_expressions -= 1
        return value

    def global_object(self, name: str) -> Location:
        entity = self.scope.objects.get(name)
        if not entity or not entity.node.init or entity.node.quals != ["const"]:
            raise self.unsupported(f"`{name}`, which is no constant of the header,")
        outer = self.names, self.place
        self.names = ChainMap()
        location = self.create(name, self.scope.object_types[name], entity.node.init)
        self.names, self.place = outer
        return location

    def create(self, name: str, ctype: CType, initializer: Node) -> Location:
        location = self.allocate(name, self._completed(ctype, initializer))
        initialise(self, location, initializer)
        return location

    def execute(self, node: Node) -> None:
        """Execute a statement, on the paths that reach it."""
        if node is None or self.state.guard is False:
            return
        self.place, self.steps = place_of(node, self.place), self.steps + 1
        if self.steps > STATEMENT_LIMIT:
            raise self.unsupported(f"running more than the limit of {STATEMENT_LIMIT:,} statements")
        if len(self.frames) == 1 and not self._open_expressions:
            self.accesses = []
        match node:
            case c_ast.Compound():
                with self.block():
                    for item in node.block_items or ():
                        self.execute(item)
            case c_ast.Decl() | c_ast.DeclList():
                for declaration in getattr(node, "decls", [node]):
                    self._declare(declaration)
            case c_ast.If():
                self._if(node)
            case c_ast.Switch():
                self._switch(node)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                with self.block():
                    self._loop(node)
            case c_ast.Return() | c_ast.Break() | c_ast.Continue():
                self._leave(node)
            case c_ast.EmptyStatement() | c_ast.StaticAssert():
                pass
            case _:
                self.value(node)

    def _body(self, function: Function) -> Node:
        declaration = function.declaration
        if any(frame.function.name == function.name for frame in self.frames):
            raise self.unsupported(f"the recursion of `{function.name}`")
        if strange := declaration.attributes() & _MEANINGFUL_ATTRIBUTES:
            raise self.unsupported(f"the attribute `{min(strange)}` in `{function.name}`")
        body = declaration.texts[declaration.body_start :]
        if strange := set(body) & {*ASM, "goto", "typedef"}:
            raise self.unsupported(f"`{min(strange)}` in `{function.name}`")
        tree = declaration.parse(self.scope.typedefs, with_body=True)[0].body
        if _has_stray_label(tree, False):
            raise self.unsupported(f"a label inside a nested statement of `{function.name}`")
        return tree

    def _completed(self, ctype: CType, initializer: Node) -> CType:
        """The type of `a[] = {...}`."""
        if not isinstance(ctype, Array) or ctype.length:
            return ctype
        items = getattr(initializer, "exprs", None)
        nested = not isinstance(ctype.element, Integer)
        if not items or any(
            isinstance(item, c_ast.NamedInitializer) or isinstance(item, c_ast.InitList) != nested
            for item in items
        ):
            raise self.unsupported("an array whose length follows from such an initializer")
        return Array(ctype.element, len(items))

    def _declare(self, node: Node) -> None:
        if isinstance(node.type, c_ast.Enum) and node.type.values and not node.type.name:
            value = -1
            for item in node.type.values.enumerators:
                value = self.fixed(item.value) if item.value else value + 1
                if self.arithmetic.int.wrap(value) != value:
                    raise self.unsupported("a local enumerator beyond int")
                self.names[item.name] = constant(value, self.arithmetic.int)
            return
        if node.name is None or _defines_type(node.type):
            raise self.unsupported("a type that is declared inside a function")
        if "extern" in node.storage or ("static" in node.storage and node.quals != ["const"]):
            raise self.unsupported(f"`{node.name}`, which outlives the call,")
        location = self.allocate(node.name, self._completed(self.type_of(node.type), node.init))
        self.names[node.name] = location.storage
        if node.init:
            initialise(self, location, node.init)

    def _if(self, node: Node) -> None:
        condition = self.test(node.cond)
        sides = [partial(self.execute, side) for side in (node.iftrue, node.iffalse)]
        if isinstance(condition, bool):
            sides[not condition]()
        else:
            self.branch(condition, *sides)

    def _switch(self, node: Node) -> None:
        subject = self.number(node.cond)
        subject = convert(subject, self.arithmetic.promoted(subject.type))
        arms = node.stmt.block_items or [] if isinstance(node.stmt, c_ast.Compound) else [node.stmt]
        if not all(isinstance(arm, (c_ast.Case, c_ast.Default)) for arm in arms):
            raise self.unsupported("code before the first `case`")
        if any(isinstance(item, c_ast.Decl) for arm in arms for item in arm.stmts or ()):
            raise self.unsupported("a declaration directly inside a `switch`")
        matches = {arm: self._matches(subject, arm) for arm in arms if isinstance(arm, c_ast.Case)}
        unmatched, entry = negate(any_of(*matches.values())), self.state
        frame = self.frames[-1]
        frame.breaks.append([] if len(matches) < len(arms) else [entry.under(unmatched)])
        self.state = _DEAD
        for arm in arms:
            self._join([entry.under(matches.get(arm, unmatched))])
            for item in arm.stmts or ():
                self.execute(item)
        self._join(frame.breaks.pop())

    def _matches(self, subject: Number, arm: Node) -> object:
        label = constant(self.fixed(arm.expr), subject.type)
        return self.arithmetic.binary("==", subject, label).truth()

    def _loop(self, node: Node) -> None:
        """Unroll until no input goes round again."""
        frame, place, open_rounds = self.frames[-1], self.place, 0
        self.execute(getattr(node, "init", None))
        frame.breaks.append([])
        for round_ in range(LOOP_LIMIT + 1):
            if self.state.guard is not False and (round_ or not isinstance(node, c_ast.DoWhile)):
                again = settle(self.test(node.cond)) if node.cond else True
                frame.breaks[-1].append(self.state.under(negate(again)))
                self.state = self.state.under(again)
                open_rounds += not isinstance(again, bool)
            if self.state.guard is False:
                break
            if round_ == LOOP_LIMIT or open_rounds > OPEN_LOOP_LIMIT:
                self.place = place
                self.report(
                    "unmodelled", f"a loop runs beyond the limit of {round_} rounds", lambda: True
                )
                self.state = _DEAD
                break
            frame.continues.append([])
            self.execute(node.stmt)
            self._join(frame.continues.pop())
            self.execute(getattr(node, "next", None))
        self._join(frame.breaks.pop())

    def _leave(self, node: Node) -> None:
        frame = self.frames[-1]
        if isinstance(node, c_ast.Return):
            value = self.value(node.expr) if node.expr else None
            if frame.result:
                self.write(frame.result, value)
            frame.returns.append(self.state)
        else:
            (frame.breaks if isinstance(node, c_ast.Break) else frame.continues)[-1].append(
                self.state
            )
        self.state = _DEAD

    def _join(self, waiting: list[State]) -> None:
        """Resume the paths that jumped here."""
        self.state = reduce(lambda later, earlier: merge(earlier, later), waiting[::-1], self.state)


def _jumps(node: Node) -> bool:
    return isinstance(node, (c_ast.Return, c_ast.Break, c_ast.Continue)) or any(map(_jumps, node))


def _defines_type(node: Node) -> bool:
    if getattr(node, "decls", None) or getattr(node, "values", None):
        return True
    return any(map(_defines_type, node))


def _has_stray_label(node: Node, allowed: bool) -> bool:
    """Whether a label could enter code that looks unreachable, as in Duff's device."""
    if isinstance(node, c_ast.Label) or (
        isinstance(node, (c_ast.Case, c_ast.Default)) and not allowed
    ):
        return True
    if isinstance(node, c_ast.Switch):
        arms = node.stmt.block_items or [] if isinstance(node.stmt, c_ast.Compound) else [node.stmt]
        return any(_has_stray_label(arm, True) for arm in arms)
    return any(_has_stray_label(child, False) for child in node)
