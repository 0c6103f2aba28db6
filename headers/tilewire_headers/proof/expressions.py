"""C's expressions, evaluated on symbolic values."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from pycparser import c_ast

from tilewire_headers.proof.integers import Number, constant, from_test
from tilewire_headers.proof.logic import Condition, all_of, any_of, negate
from tilewire_headers.proof.machine import TypeName, Value
from tilewire_headers.proof.memory import Aggregate
from tilewire_headers.proof.open_types import OpenNumber, OpenType, open_unary
from tilewire_headers.proof.pointers import Address, Location, Type
from tilewire_headers.proof.syntax import SAME, TYPEOF, characters, descendants, integer_literal
from tilewire_headers.proof.values import Values
from tilewire_headers.reader.declarations import Node, place_of
from tilewire_headers.reader.types import VOID, Array, CType, Integer, Pointer

_STEPS = {"++": "+", "--": "-", "p++": "+", "p--": "-"}
_LOGICAL = ("&&", "||")


class Expressions(Values, ABC):
    """The executor's layer that evaluates expressions. `Executor` fills in the abstract methods."""

    @abstractmethod
    def call(self, callee: Node, arguments: list[Node]) -> Value:
        """Call a function."""

    @abstractmethod
    def global_object(self, name: str) -> Location:
        """A variable or a function at file scope."""

    @abstractmethod
    def create(self, name: str, ctype: Type, initializer: Node) -> Location:
        """Create an object and initialise it."""

    @abstractmethod
    def statements(self, block: Node) -> Value:
        """Evaluate GNU's `({ ... })`."""

    def value(self, node: Node) -> Value:
        """Evaluate an expression."""
        self.place = place_of(node, self.place)
        self.count_steps()
        if self._is_lvalue(node):
            return self.read(self.location(node))
        match node:
            case c_ast.Constant():
                return self._literal(node.value)
            case c_ast.ID():
                return self._named_constant(node.name)
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp():
                return self._binary(node)
            case c_ast.TernaryOp():
                return self._conditional(node)
            case c_ast.Assignment():
                return self._assign(node)
            case c_ast.Cast():
                return self.cast(self.value(node.expr), self.type_of(node.to_type))
            case c_ast.FuncCall():
                return self.call(node.name, node.args.exprs if node.args else [])
            case c_ast.Compound():
                return self.statements(node)
            case c_ast.ExprList():
                return [self.value(item) for item in node.exprs][-1]
        raise self.unsupported(f"a `{type(node).__name__}` expression")

    def number(self, node: Node) -> Number:
        """Evaluate an integer expression."""
        return self.integer(self.value(node))

    def test(self, node: Node) -> Condition:
        """Evaluate a controlling expression."""
        return self.truth(self.value(node))

    def fixed(self, node: Node) -> int:
        """Evaluate an integer expression that must be constant, such as an array's length."""
        known = self.number(node).known
        if known is None:
            raise self.unsupported("a size or an index that depends on the input")
        return known

    def location(self, node: Node) -> Location:
        """Evaluate an lvalue."""
        self.place = place_of(node, self.place)
        match node:
            case c_ast.ID():
                local = self.names.get(node.name)
                return local if isinstance(local, Location) else self.global_object(node.name)
            case c_ast.StructRef():
                return self._member(node)
            case c_ast.ArrayRef():
                operands = [partial(self.value, n) for n in (node.name, node.subscript)]
                return self._target(self.operate("+", *self.unordered(operands)))
            case c_ast.UnaryOp(op="*"):
                return self._target(self.value(node.expr))
            case c_ast.CompoundLiteral():
                return self.create("a compound literal", self.type_of(node.type), node.init)
            case c_ast.Constant(type="string"):
                return self.create("a string", Array(self.scope.integer(["char"]), 0), node)
        raise self.unsupported(f"a `{type(node).__name__}` expression as an object")

    def type_of(self, node: Node) -> Type:
        """The type that a declaration or a cast names."""
        return self.declared(node).type

    def declared(self, node: Node) -> TypeName:
        """The type that a declaration or a cast names, with its qualifiers."""
        own = frozenset(getattr(node, "quals", None) or ())
        match node:
            case c_ast.Typename():
                return self.declared(node.type)
            case c_ast.TypeDecl():
                inner = self.declared(node.type)
                return TypeName(inner.type, inner.qualifiers | own)
            case c_ast.PtrDecl():
                inner = self.declared(node.type)
                return TypeName(Pointer(self._closed(inner.type), None, inner.qualifiers), own)
            case c_ast.ArrayDecl():
                inner, length = self.declared(node.type), self.fixed(node.dim) if node.dim else 0
                return TypeName(Array(self._closed(inner.type), length), inner.qualifiers)
            case c_ast.Struct() if node.name == TYPEOF:
                return self.type_of_operand(node.decls[0].type.dim.expr)
            case c_ast.IdentifierType() if node.names[0] in self.names:
                if isinstance(local := self.names[node.names[0]], TypeName):
                    return local
        if getattr(node, "decls", None) or getattr(node, "values", None):
            raise self.unsupported("a type that is declared inside a function")
        return TypeName(self.scope.resolve(node, None, self.fixed), self.scope.qualifiers(node))

    def type_of_operand(self, node: Node) -> TypeName:
        """The type of the operand of `sizeof` or `typeof`, which is not evaluated."""
        if isinstance(node, c_ast.Typename):
            return self.declared(node)
        with self.unevaluated():
            if self._is_lvalue(node):
                location = self.location(node)
                return TypeName(location.type, location.qualifiers)
            return TypeName(type_of_value(self.value(node)), frozenset())

    def size_of_type(self, ctype: Type) -> Number:
        """The value of `sizeof`."""
        size_type = Integer(self.scope.bits["size_t"])
        if isinstance(ctype, OpenType):
            return Number(ctype.size_bytes(size_type.bits), size_type)
        if isinstance(ctype, Integer) and not ctype.boolean and ctype.bits not in (8, 16, 32, 64):
            raise self.unsupported("the size of a bit-field")
        return constant(self.size_of(ctype), size_type)

    def _closed(self, ctype: Type) -> CType:
        if isinstance(ctype, OpenType):
            raise self.unsupported("a pointer to, or an array of, the type of a macro's argument")
        return ctype

    def _is_lvalue(self, node: Node) -> bool:
        if isinstance(node, c_ast.ID):
            return self._named_constant(node.name) is None
        if isinstance(node, (c_ast.UnaryOp, c_ast.Constant)):
            return getattr(node, "op", None) == "*" or getattr(node, "type", None) == "string"
        return isinstance(node, (c_ast.StructRef, c_ast.ArrayRef, c_ast.CompoundLiteral))

    def _named_constant(self, name: str) -> Number | None:
        if name in self.names:
            return local if isinstance(local := self.names[name], Number) else None
        found = self.header.enumerators.get(name)
        return constant(found.value, found.type) if found else None

    def _literal(self, text: str) -> Number:
        if text[0] == "'" and (codes := characters(text)) and len(codes) == 1:
            return constant(self.scope.integer(["char"]).wrap(codes[0]), self.arithmetic.int)
        if not (literal := integer_literal(text)):
            raise self.unsupported(f"the constant {text[:40]}")
        value, suffix, is_decimal = literal
        signs = [False] if "u" in suffix else [True] if is_decimal else [True, False]
        for base in ("int", "long", "long long")[suffix.count("l") :]:
            for ctype in (Integer(self.scope.bits[base], signed) for signed in signs):
                if ctype.wrap(value) == value:
                    return constant(value, ctype)
        raise self.unsupported(f"the constant {text[:40]}, which fits no type,")

    def _target(self, pointer: Value) -> Location:
        if not isinstance(pointer, Address):
            raise self.unsupported("following a pointer whose type is not known")
        return pointer.location()

    def _member(self, node: Node) -> Location:
        if node.type == "->":
            parent = self._target(self.value(node.name))
        elif self._is_lvalue(node.name):
            parent = self.location(node.name)
        else:
            value = self.value(node.name)
            if not isinstance(value, Aggregate):
                raise self.unsupported("a member of what is not a struct")
            parent = self.allocate("a result", value.type)
            self.write(parent, value)
        return self.member(parent, node.field.name)

    def _unary(self, node: Node) -> Value:
        if node.op == "&":
            return self.address_of(self.location(node.expr))
        if node.op == "sizeof":
            return self.size_of_type(self.type_of_operand(node.expr).type)
        if node.op in _STEPS:
            target = self.location(node.expr)
            old = self.read(target)
            stepped = self.operate(_STEPS[node.op], old, constant(1, self.arithmetic.int))
            new = self.write(target, stepped)
            return old if node.op[0] == "p" else new
        if node.op == "!":
            return from_test(negate(self.test(node.expr)), self.arithmetic.int)
        if node.op not in ("+", "-", "~"):
            raise self.unsupported(f"`{node.op}`")
        operand = self.value(node.expr)
        if isinstance(operand, OpenNumber):
            return open_unary(node.op, operand, self.report)
        return self.arithmetic.unary(node.op, self.integer(operand))

    def _binary(self, node: Node) -> Value:
        """Evaluate a chain such as `a + b + c` in a loop, since it may have thousands of terms."""
        chain, first = [], self.mark()
        while isinstance(node, c_ast.BinaryOp):
            chain.append(node)
            node = node.left
        left = self.value(node)
        for link in reversed(chain):
            if link.op in _LOGICAL:
                left = self._logical(link, self.truth(left))
            else:
                second, right = self.mark(), self.value(link.right)
                self.refuse_order_dependence(first, second)
                left = self.operate(link.op, left, right)
        return left

    def _logical(self, node: Node, left: Condition) -> Number:
        goes_on = left if node.op == "&&" else negate(left)
        if isinstance(goes_on, bool):
            right = goes_on and self.test(node.right)
        else:
            right, _ = self.branch(goes_on, lambda: self.test(node.right), lambda: None)
        return from_test((all_of if node.op == "&&" else any_of)(left, right), self.arithmetic.int)

    def _conditional(self, node: Node) -> Value:
        tested = self.value(node.cond)
        condition = self.truth(tested)
        sides: list[Callable[[], Value]] = [
            (lambda: tested) if getattr(side, "name", None) == SAME else partial(self.value, side)
            for side in (node.iftrue, node.iffalse)
        ]
        if not isinstance(condition, bool):
            return self.either(condition, *self.branch(condition, *sides))
        taken, skipped = sides if condition else reversed(sides)
        with self.unevaluated():
            unused = skipped()  # its type still decides the type of the result
        then, otherwise = (taken(), unused) if condition else (unused, taken())
        return self.either(condition, then, otherwise)

    def _assign(self, node: Node) -> Value:
        first = self.mark()
        target = self.location(node.lvalue)
        old = None if node.op == "=" else self.read(target)
        second, value = self.mark(), self.value(node.rvalue)
        self.refuse_order_dependence(first, second)
        written = [access for access in self.accesses[second[0] :] if access.written]
        result = self.write(
            target, value if node.op == "=" else self.operate(node.op[:-1], old, value)
        )
        if written and _has_assignment(node.rvalue) and any(map(self.accesses[-1].meets, written)):
            name = getattr(target.root, "name", "memory")
            raise self.unsupported(f"changing `{name}` twice in one expression")
        return result


def type_of_value(value: Value) -> Type:
    """The type that a value has."""
    if isinstance(value, Address):
        return Pointer(value.target, None, value.qualifiers)
    return VOID if value is None else value.type


def _has_assignment(node: Node) -> bool:
    """Whether an expression itself assigns. The writes of a function that it calls are safe."""
    return any(
        isinstance(inner, c_ast.Assignment) or getattr(inner, "op", None) in _STEPS
        for inner in descendants(node)
    )
