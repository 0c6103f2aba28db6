"""C's expressions, evaluated on symbolic values."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from pycparser import c_ast

from tilewire_headers.proof.integers import Number, constant, convert, from_test, select
from tilewire_headers.proof.logic import Condition, all_of, any_of, negate
from tilewire_headers.proof.machine import INDEX, Machine, Value
from tilewire_headers.proof.memory import Address, Aggregate, Cell, Location, Storage, merge_cells
from tilewire_headers.reader.declarations import Node, place_of
from tilewire_headers.reader.types import VOID, CType, Integer, Pointer, Record, size_bits

_LITERAL = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|\d+)([uUlL]*)")
_STEPS = {"++": "+", "--": "-", "p++": "+", "p--": "-"}
_CHARACTER = re.compile(
    r"'(?:([ -\[\]-~])|\\([0-7]{1,3})|\\x([\da-fA-F]{1,2})|\\([abfnrtv\\'\"]))'"
)
_ESCAPES = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True))


class Expressions(Machine, ABC):
    """Evaluation. What needs statements is left to the subclass."""

    @abstractmethod
    def call(self, name: str, arguments: list[Node]) -> Value:
        """Call a function."""

    @abstractmethod
    def global_object(self, name: str) -> Location:
        """A variable at file scope."""

    @abstractmethod
    def create(self, name: str, ctype: CType, initializer: Node) -> Location:
        """A new object with its initial value."""

    @abstractmethod
    def statements(self, block: Node) -> Value:
        """Evaluate GNU's `({ ... })`."""

    def value(self, node: Node) -> Value:
        """Evaluate an expression."""
        self.place = place_of(node, self.place)
        match node:
            case c_ast.Constant():
                return self._literal(node.value)
            case c_ast.ID() if isinstance(named := self._named_constant(node.name), Number):
                return named
            case c_ast.UnaryOp() if node.op != "*":
                return self._unary(node)
            case c_ast.BinaryOp():
                return self._binary(node)
            case c_ast.TernaryOp():
                return self._conditional(node)
            case c_ast.Assignment():
                return self._assign(node)
            case c_ast.Cast():
                return self._cast(self.type_of(node.to_type), self.value(node.expr))
            case c_ast.FuncCall(name=c_ast.ID()) if node.name.name not in self.names:
                return self.call(node.name.name, node.args.exprs if node.args else [])
            case c_ast.Compound():
                return self.statements(node)
            case c_ast.ExprList():
                return [self.value(item) for item in node.exprs][-1]
        return self.read(self.location(node))

    def number(self, node: Node) -> Number:
        """Evaluate an integer expression."""
        return self._integer(self.value(node))

    def test(self, node: Node) -> Condition:
        """Evaluate a controlling expression."""
        value = self.value(node)
        if isinstance(value, Address):
            raise self.unsupported("testing a pointer")
        return self._integer(value).truth()

    def fixed(self, node: Node) -> int:
        """Evaluate an expression that must not depend on the input."""
        known = self.number(node).known
        if known is None:
            raise self.unsupported("a size or an index that depends on the input")
        return known

    def type_of(self, node: Node) -> CType:
        """The type that a declaration or a cast names."""
        return self.scope.resolve(node, None, self.fixed)

    def location(self, node: Node) -> Location:
        """Evaluate an lvalue."""
        self.place = place_of(node, self.place)
        match node:
            case c_ast.ID():
                local = self.names.get(node.name)
                if isinstance(local, Storage):
                    return Location(local, local.type)
                return self.global_object(node.name)
            case c_ast.StructRef():
                return self._member(node)
            case c_ast.ArrayRef() | c_ast.UnaryOp(op="*"):
                return self.dereference(self._address(node))
            case c_ast.CompoundLiteral():
                return self.create("a compound literal", self.type_of(node.type), node.init)
        raise self.unsupported(f"a `{type(node).__name__}` expression")

    def _named_constant(self, name: str) -> object:
        if name in self.names:
            return self.names[name]
        found = self.header.enumerators.get(name)
        return found and constant(found.value, found.type)

    def _integer(self, value: Value) -> Number:
        if not isinstance(value, Number):
            raise self.unsupported("this use of a pointer or a struct")
        if value.type.bits > self.arithmetic.int.bits and value.type.bits != 64:
            raise self.unsupported("a bit-field wider than int, on which compilers differ,")
        return value

    def _literal(self, text: str) -> Number:
        if character := _CHARACTER.fullmatch(text):
            plain, octal, hexadecimal, escape = character.groups()
            code = int(octal, 8) if octal else int(hexadecimal, 16) if hexadecimal else None
            code = ord(plain or _ESCAPES[escape]) if code is None else code
            return constant(self.scope.integer(["char"]).wrap(code), self.arithmetic.int)
        match = _LITERAL.fullmatch(text)
        if not match:
            raise self.unsupported(f"the constant {text[:40]}")
        digits, suffix = match[1], match[2].lower()
        value = int(digits, 8) if re.fullmatch(r"0\d+", digits) else int(digits, 0)
        signs = [False] if "u" in suffix else [True, False] if digits[0] == "0" else [True]
        for base in ("int", "long", "long long")[suffix.count("l") :]:
            for ctype in (Integer(self.scope.bits[base], signed) for signed in signs):
                if ctype.wrap(value) == value:
                    return constant(value, ctype)
        raise self.unsupported(f"the constant {text[:40]}, which fits no type,")

    def _address(self, node: Node) -> Address:
        """Where `a[i]`, `*p` or any other lvalue is."""
        if isinstance(node, c_ast.ArrayRef):
            operands = self.unordered([partial(self.value, n) for n in (node.name, node.subscript)])
            address = self._operate("+", *operands)
        elif isinstance(node, c_ast.UnaryOp) and node.op == "*":
            address = self.value(node.expr)
        else:
            return Address(self.location(node), 1, constant(0, INDEX))
        if not isinstance(address, Address):
            raise self.unsupported("following a pointer that is made from an integer")
        return address

    def _member(self, node: Node) -> Location:
        if node.type == "->":
            parent = self.dereference(self._address(c_ast.UnaryOp("*", node.name)))
        elif isinstance(node.name, (c_ast.FuncCall, c_ast.TernaryOp)):
            value = self.value(node.name)
            if not isinstance(value, Aggregate):
                raise self.unsupported("a member of what is not a struct")
            parent = self.allocate("a result", value.type)
            self.write(parent, value)
        else:
            parent = self.location(node.name)
        if not isinstance(parent.type, Record) or node.field.name not in parent.type.members:
            raise self.unsupported(f"the member `{node.field.name}` of `{parent.type}`")
        member = parent.type.members[node.field.name]
        return parent.inner(member.type, member.offset_bits)

    def _unary(self, node: Node) -> Value:
        if node.op == "&":
            return self._address(node.expr)
        if node.op == "sizeof":
            return self._sizeof(node.expr)
        if node.op in _STEPS:
            target = self.location(node.expr)
            old = self.read(target)
            stepped = self._operate(_STEPS[node.op], old, constant(1, self.arithmetic.int))
            new = self.write(target, stepped)
            return old if node.op[0] == "p" else new
        if node.op in "+-~!":
            return self.arithmetic.unary(node.op, self.number(node.expr))
        raise self.unsupported(f"`{node.op}`")

    def _sizeof(self, node: Node) -> Number:
        ctype: CType | None
        with self._unevaluated():
            if isinstance(node, c_ast.Typename):
                ctype = self.type_of(node)
            elif isinstance(node, (c_ast.StructRef, c_ast.ArrayRef)) or (
                (isinstance(node, c_ast.UnaryOp) and node.op == "*")
                or (
                    isinstance(node, c_ast.ID)
                    and not isinstance(self._named_constant(node.name), Number)
                )
            ):
                ctype = self.location(node).type
            else:
                ctype = getattr(self.value(node), "type", None)
        bits = size_bits(ctype) if ctype else None
        if not bits or bits % 8:
            raise self.unsupported("this use of `sizeof`")
        return constant(bits // 8, Integer(self.scope.bits["size_t"]))

    @contextmanager
    def _unevaluated(self) -> Iterator[None]:
        """Evaluate only to learn a type: nothing that happens meanwhile counts."""
        state, events, accesses = self.state, len(self.events), len(self.accesses)
        self.state = state.under(True)
        yield
        self.state = state
        del self.events[events:], self.accesses[accesses:]

    def _binary(self, node: Node) -> Value:
        if node.op not in ("&&", "||"):
            operands = self.unordered([partial(self.value, n) for n in (node.left, node.right)])
            return self._operate(node.op, *operands)
        left = self.test(node.left)
        goes_on = left if node.op == "&&" else negate(left)
        if isinstance(goes_on, bool):
            right = goes_on and self.test(node.right)
        else:
            right, _ = self.branch(goes_on, lambda: self.test(node.right), lambda: None)
        return from_test((all_of if node.op == "&&" else any_of)(left, right), self.arithmetic.int)

    def _operate(self, op: str, left: Value, right: Value) -> Value:
        if isinstance(right, Address) and op == "+":
            left, right = right, left
        if isinstance(left, Address) and op in ("+", "-"):
            return self.advance(left, self._integer(right), backwards=op == "-")
        return self.arithmetic.binary(op, self._integer(left), self._integer(right))

    def _conditional(self, node: Node) -> Value:
        condition = self.test(node.cond)
        sides = [partial(self.value, side) for side in (node.iftrue, node.iffalse)]
        if isinstance(condition, bool):
            with self._unevaluated():
                unused = sides[condition]()
            then, otherwise = (sides[0](), unused) if condition else (unused, sides[1]())
        else:
            then, otherwise = self.branch(condition, *sides)
        if isinstance(then, Number) and isinstance(otherwise, Number):
            ctype = self.arithmetic.common(self._integer(then).type, self._integer(otherwise).type)
            return select(condition, convert(then, ctype), convert(otherwise, ctype))
        if isinstance(then, Aggregate) and isinstance(otherwise, Aggregate):
            cells = {
                p: merge_cells(condition, c, otherwise.cells[p]) for p, c in then.cells.items()
            }
            return Aggregate(then.type, cells)
        if isinstance(then, Address) and isinstance(otherwise, Address):
            return merge_cells(condition, Cell(then), Cell(otherwise)).value
        if then is None and otherwise is None:
            return None
        raise self.unsupported("`?:` between a pointer and an integer")

    def _assign(self, node: Node) -> Value:
        found: list[Location] = []

        def target() -> Value:
            found.append(self.location(node.lvalue))
            return None if node.op == "=" else self.read(found[0])

        mark = len(self.accesses)
        old, value = self.unordered([target, lambda: self.value(node.rvalue)])
        written = {(storage, at) for storage, at, wrote in self.accesses[mark:] if wrote}
        if _has_assignment(node.rvalue) and any(
            (found[0].storage, at) in written for _, at in found[0].offsets
        ):
            raise self.unsupported(f"changing `{found[0].storage.name}` twice in one expression")
        return self.write(
            found[0], value if node.op == "=" else self._operate(node.op[:-1], old, value)
        )

    def _cast(self, ctype: CType, value: Value) -> Value:
        if ctype == VOID:
            return None
        if isinstance(ctype, Integer):
            return self.arithmetic.cast(self._integer(value), ctype)
        if (
            isinstance(ctype, Pointer)
            and isinstance(value, Address)
            and ctype.target == value.first.type
        ):
            return value
        raise self.unsupported(f"this cast to `{ctype}`")


def _has_assignment(node: Node) -> bool:
    """Whether it writes directly. A call's writes do not count: they end before it returns."""
    direct = isinstance(node, c_ast.Assignment) or getattr(node, "op", None) in _STEPS
    return direct or any(map(_has_assignment, node))
