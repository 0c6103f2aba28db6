"""C's statements and calls, executed along every path at once."""

from collections import ChainMap

from pycparser import c_ast

from tilewire_headers.findings import Place
from tilewire_headers.proof.bit_builtins import WRITTEN_IN_ASSEMBLY
from tilewire_headers.proof.expressions import type_of_value
from tilewire_headers.proof.external_calls import call_external, prototype_of
from tilewire_headers.proof.flow import Flow, Frame
from tilewire_headers.proof.initializers import completed, initialise
from tilewire_headers.proof.integers import constant
from tilewire_headers.proof.library import evaluated, library_call
from tilewire_headers.proof.logic import Condition, all_of, negate
from tilewire_headers.proof.machine import TypeName, Value
from tilewire_headers.proof.memory import Aggregate, PathState
from tilewire_headers.proof.pointers import Address, Location, Type
from tilewire_headers.proof.syntax import ASSEMBLY, AUTO, body_of, descendants
from tilewire_headers.reader.declarations import Node, place_of
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.types import VOID, Opaque, Pointer

_STATEMENTS = (
    *(c_ast.Compound, c_ast.Decl, c_ast.If, c_ast.Switch, c_ast.EmptyStatement),
    *(c_ast.For, c_ast.While, c_ast.DoWhile, c_ast.StaticAssert, c_ast.Typedef),
)
_JUMPS = (c_ast.Return, c_ast.Break, c_ast.Continue)


class Executor(Flow):
    """The complete executor. It runs a function along all its paths at once."""

    def __init__(self, header: CHeader, place: Place, *, saturate: bool = False) -> None:
        super().__init__(header, place, saturate=saturate)
        self.called: set[str] = set()
        self._bodies: dict[str, Node] = {}
        self._constants: dict[str, Location] = {}
        self._open_expressions = 0

    def run(self, function: CFunction, arguments: list[Value]) -> Value:
        """Execute a function's body."""
        if any(frame.function.name == function.name for frame in self.frames):
            raise self.unsupported(f"the recursion of `{function.name}`")
        if function.name not in self._bodies:
            self._bodies[function.name] = body_of(function, self.scope.typedefs)
        self.called.add(function.name)
        outer = self.names, self.context, self.state.guard, self.place, self.function_name
        self.names, self.context = ChainMap(), all_of(self.context, self.state.guard)
        self.state, self.place = self.state._replace(guard=True), function.place
        self.function_name = function.name
        result = None if function.result == VOID else self.allocate("the result", function.result)
        self.frames.append(Frame(function, result))
        with self.block():
            for (name, ctype), argument in zip(function.parameters.items(), arguments, strict=True):
                self.names[name] = parameter = self.allocate(name, ctype)
                self.write(parameter, argument)
            self.execute(self._bodies[function.name])
            if result:
                self.report("undefined", f"`{function.name}` ends with no value", lambda: True)
            self.join(self.frames.pop().returns)
        self.state = PathState(True, dict(self.state.contents))
        value = None
        if result:
            mark = len(self.events)
            value = self.read(result)
            del self.events[mark:]  # a missing `return` is reported above
            self.state.contents.pop(result.root, None)  # type: ignore[arg-type]
        self.names, self.context, guard, self.place, self.function_name = outer
        self.state = self.state._replace(guard=guard)
        return value._replace(source=None) if isinstance(value, Aggregate) else value

    def call(self, callee: Node, arguments: list[Node]) -> Value:
        name = callee.name if isinstance(callee, c_ast.ID) and callee.name not in self.names else ""
        defined = self.scope.definitions.get(name)
        if defined and (
            name not in WRITTEN_IN_ASSEMBLY or self.header.is_project(defined.declaration.place)
        ):
            function = self.scope.function(name)
            if "..." in function.parameters or len(arguments) != len(function.parameters):
                raise self.unsupported(f"calling `{name}` with other than its declared parameters")
            return self.run(function, evaluated(self, arguments))
        if known := library_call(self, name):
            return known(arguments)
        if self.has_world and name == ASSEMBLY:
            return call_external(self, f"asm:{arguments[0].value[1:-1]}", (VOID,), [])
        if self.has_world and name and (prototype := prototype_of(self.header, name)):
            return call_external(self, name, prototype, evaluated(self, arguments))
        if self.has_world and (not name or name in self.scope.object_types):
            pointer, *values = evaluated(self, [callee, *arguments])
            target = pointer.target if isinstance(pointer, Address) else None
            if isinstance(target, Opaque) and target.signature:
                result, *parameters = target.signature
                prototype = (result, Pointer(target), *parameters)
                return call_external(self, "(*)", prototype, [pointer, *values])
        if name == ASSEMBLY:
            raise self.unsupported("`asm`")
        if not name:
            raise self.unsupported("this call through a pointer, or a cast to a macro's argument,")
        raise self.unsupported(f"calling `{name}`, whose body is not in the header,")

    def truth(self, value: Value) -> Condition:
        is_set = super().truth(value)
        if isinstance(value, Address) and any(map(_promises_no_null, self.frames)):
            what = "it tests a pointer that `nonnull` lets the compiler take for set"
            self.report("undefined", what, lambda: negate(is_set))
        return is_set

    def statements(self, block: Node) -> Value:
        if not self.frames or _jumps_out(block):
            raise self.unsupported("a jump out of `({ })`")
        *items, last = block.block_items or [None]
        self._open_expressions += 1
        guard = self.state.guard
        with self.block():
            for item in items:
                self.execute(item)
            is_statement = last is None or isinstance(last, _STATEMENTS)
            self.execute(last if is_statement else None)
            if self.state.guard is False and guard is not False:
                raise self.unsupported("an endless loop inside `({ })`")
            value = None if is_statement else self.value(last)
        self._open_expressions -= 1
        return value

    def global_object(self, name: str) -> Location:
        if name in self._constants:
            return self._constants[name]
        entity, ctype = self.scope.objects.get(name), self.scope.object_types.get(name)
        if self.has_world and name in self.scope.definitions:
            return self.region(
                f"g:{name}", self.scope.resolve(self.scope.definitions[name].node.type)
            )
        if entity and ctype:
            qualifiers = self.scope.qualifiers(entity.node.type)
            attributes = entity.declaration.attributes()
            if entity.node.init and qualifiers == {"const"} and "weak" not in attributes:
                return self._constant(name, ctype, entity.node.init)
            if self.has_world and "alias" not in attributes:
                return self.region(f"g:{name}", ctype)._replace(qualifiers=qualifiers)
        raise self.unsupported(f"`{name}`, which is no constant of the header,")

    def create(self, name: str, ctype: Type, initializer: Node) -> Location:
        location = self.allocate(name, completed(self, ctype, initializer), lasting=True)
        initialise(self, location, initializer)
        return location

    def execute(self, node: Node) -> None:
        """Execute a statement, on the paths that reach it."""
        if node is None or self.state.guard is False:
            return
        self.place = place_of(node, self.place)
        self.count_steps()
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
            case c_ast.Typedef():
                self.names[node.name] = self.declared(node.type)
            case c_ast.If():
                self.run_if(node)
            case c_ast.Switch():
                self.run_switch(node)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                with self.block():
                    self.run_loop(node)
            case c_ast.Return() | c_ast.Break() | c_ast.Continue():
                self.leave(node)
            case c_ast.EmptyStatement() | c_ast.StaticAssert():
                pass
            case _:
                self.value(node)

    def _constant(self, name: str, ctype: Type, initializer: Node) -> Location:
        """Build a `const` object at file scope once, so that it has its value on every path."""
        outer = self.names, self.place, self.function_name, set(self.state.contents)
        self.names, self.function_name, (accesses, actions) = ChainMap(), "", self.mark()
        location = self.create(name, ctype, initializer)
        self.names, self.place, self.function_name, older = outer
        del self.accesses[accesses:]
        if len(self.actions) == actions:  # else it lies in memory, written on this path alone
            for variable in self.state.contents.keys() - older:
                self.memory.initial[variable] = self.state.contents.pop(variable)
            self._constants[name] = location
        return location

    def _declare(self, node: Node) -> None:
        if isinstance(node.type, c_ast.Enum) and node.type.values and not node.type.name:
            number = -1
            for item in node.type.values.enumerators:
                number = self.fixed(item.value) if item.value else number + 1
                if self.arithmetic.int.wrap(number) != number:
                    raise self.unsupported("a local enumerator beyond int")
                self.names[item.name] = constant(number, self.arithmetic.int)
            return
        if node.name is None:
            raise self.unsupported("a type that is declared inside a function")
        value, is_auto = None, getattr(getattr(node.type, "type", None), "name", None) == AUTO
        if is_auto:
            value = self.value(node.init)
        declared = (
            TypeName(type_of_value(value), frozenset()) if is_auto else self.declared(node.type)
        )
        if "extern" in node.storage or (
            "static" in node.storage and declared.qualifiers != {"const"}
        ):
            raise self.unsupported(f"`{node.name}`, which outlives the call,")
        if self.has_world and "volatile" in declared.qualifiers:
            self.escaping.add((self.function_name, node.name))  # so that each access is an action
        ctype = completed(self, declared.type, node.init)
        location = self.allocate(node.name, ctype, lasting="static" in node.storage)
        self.names[node.name] = location._replace(qualifiers=declared.qualifiers)
        if is_auto:
            self.write(location, value)
        elif node.init:
            initialise(self, location, node.init)


def _promises_no_null(frame: Frame) -> bool:
    return "nonnull" in frame.function.declaration.attributes()


def _jumps_out(block: Node) -> bool:
    """Whether a `({ })` block has a `return`, or a `break` or `continue` outside its own loops."""
    loops = (c_ast.For, c_ast.While, c_ast.DoWhile)
    nodes = list(descendants(block))
    inside = {n for loop in nodes if isinstance(loop, loops) for n in descendants(loop.stmt)}
    return any(
        isinstance(node, c_ast.Return) or (isinstance(node, _JUMPS) and node not in inside)
        for node in nodes
    )
