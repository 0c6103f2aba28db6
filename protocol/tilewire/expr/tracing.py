"""Turn a plain Python function into an expression by running it on symbolic values.

Operators build nodes. When the function branches on a value (`if`, `and`, `or`, `not`, `in`,
`min`, a chained comparison) it is run again for the other outcome, and the results are merged.
"""

import dis
import operator
import threading
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any, NoReturn

from tilewire.errors import SchemaError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.conversions import operation, with_literal
from tilewire.expr.integers import int_type
from tilewire.expr.nodes import Expr, Operator
from tilewire.expr.wrapping import exact

_MAX_BRANCHES = 128
_MAX_PATHS = 4096
_MAX_DEPTH = 300
"""Some passes over a traced expression are recursive, and Python's stack is 1,000 calls deep."""
_local = threading.local()


def _operator(op: Operator, *, reflected: bool = False) -> Callable[["Term", object], Any]:
    """Make the `Term` method for one operator, such as `__add__` or, if `reflected`, `__radd__`."""

    def apply(self: "Term", other: object) -> "Term":
        if isinstance(other, str) and self.names:
            if other not in self.names.__members__:
                raise ValueError(str(unknown_name("value", other, self.names.__members__)))
            other = self.names[other]
        if isinstance(other, int):
            return Term(with_literal(op, self.expr, int(other), reflected=reflected))
        sides = (as_expr(other), self.expr) if reflected else (self.expr, as_expr(other))
        return Term(operation(op, *sides))

    return apply


class Term:
    """The symbolic value that a traced function gets in place of an int. Its operators build nodes.

    A term for an `Enum` field has `names`, and can be compared with a name, as in `b.op == "read"`.
    """

    __slots__ = ("expr", "names")

    def __init__(self, expr: Expr, names: type[IntEnum] | None = None):
        if expr.depth > _MAX_DEPTH:
            raise ValueError(
                f"more than {_MAX_DEPTH} operations in a chain; combine an array in shorter parts"
            )
        self.expr, self.names = expr, names

    __add__, __radd__ = _operator(Operator.ADD), _operator(Operator.ADD, reflected=True)
    __sub__, __rsub__ = _operator(Operator.SUB), _operator(Operator.SUB, reflected=True)
    __mul__, __rmul__ = _operator(Operator.MUL), _operator(Operator.MUL, reflected=True)
    __floordiv__, __rfloordiv__ = _operator(Operator.DIV), _operator(Operator.DIV, reflected=True)
    __mod__, __rmod__ = _operator(Operator.MOD), _operator(Operator.MOD, reflected=True)
    __and__, __rand__ = _operator(Operator.AND), _operator(Operator.AND, reflected=True)
    __or__, __ror__ = _operator(Operator.OR), _operator(Operator.OR, reflected=True)
    __xor__, __rxor__ = _operator(Operator.XOR), _operator(Operator.XOR, reflected=True)
    __lshift__, __rlshift__ = _operator(Operator.SHL), _operator(Operator.SHL, reflected=True)
    __rshift__, __rrshift__ = _operator(Operator.SHR), _operator(Operator.SHR, reflected=True)
    __eq__, __ne__ = _operator(Operator.EQ), _operator(Operator.NE)
    __lt__, __le__ = _operator(Operator.LT), _operator(Operator.LE)
    __gt__, __ge__ = _operator(Operator.GT), _operator(Operator.GE)

    def __invert__(self) -> "Term":
        kind = self.expr.type
        return Term(e.binary(Operator.XOR, self.expr, e.const(kind.wrap(-1), kind)))

    def __neg__(self) -> "Term":
        if not self.expr.type.signed:
            raise TypeError("an unsigned value has no negative; write -int64(x), or 0 - x to wrap")
        return Term(e.binary(Operator.SUB, e.ZERO, self.expr))

    def __abs__(self) -> "Term":
        if not self.expr.type.signed:
            raise TypeError("abs() of an unsigned value is itself; cast first, as in int64(a) - b")
        # Unsigned, since the most negative value has no positive counterpart in its own type.
        bits = e.cast(self.expr, int_type(self.expr.type.bits, False))
        is_negative = e.binary(Operator.LT, self.expr, e.ZERO)
        size = e.binary(Operator.ADD, (~Term(bits)).expr, e.ONE)
        return Term(e.choose(is_negative, size, bits))

    def __hash__(self) -> NoReturn:
        error = TypeError(
            "a set, a dict or an enum cannot be searched for a field; use `in (a, b)` or `if`"
        )
        # Python 3.12's `x in SomeEnum` catches this error and answers False, so keep it too.
        if path := getattr(_local, "path", None):
            path.error = error
        raise error

    def __index__(self) -> NoReturn:
        raise TypeError("a field cannot be an index, a loop's bound or int()'s argument; use `if`")

    def __bool__(self) -> bool:
        path: _Path = _local.path
        return path.decide(e.truth(self.expr))


def as_expr(value: object) -> Expr:
    """The expression of a `Term`, or the constant for a plain int."""
    if isinstance(value, Term):
        return value.expr
    if isinstance(value, int):
        return e.const(value)
    raise TypeError(f"expected an integer or a truth value, got {value!r}")


class _Path:
    """One run of a traced function.

    It takes the `chosen` branches, and then every `True` branch.
    """

    def __init__(self, chosen: dict[Expr, bool]):
        self.outcomes = dict(chosen)
        self.error: TypeError | None = None
        """An error that invalidates this run, even if the traced code has caught it."""

    def known(self, condition: Expr) -> bool | None:
        """The condition's outcome if it is constant or already decided, else None."""
        if condition.op is Operator.CONST:
            return bool(condition.bound)
        if condition in self.outcomes:
            return self.outcomes[condition]
        opposite = self.outcomes.get(e.negate(condition))
        return None if opposite is None else not opposite

    def decide(self, condition: Expr) -> bool:
        """Choose the outcome of a branch, and remember it."""
        outcome = self.known(condition)
        if outcome is not None:
            return outcome
        if len(self.outcomes) == _MAX_BRANCHES:
            raise ValueError(
                f"more than {_MAX_BRANCHES} branches in a row; loops need fixed bounds"
            )
        self.outcomes[condition] = True
        return True

    def run(self, function: Callable[[], object], *, condition: bool) -> Expr:
        """Call the function along this path, and return its result as an expression."""
        outer = getattr(_local, "path", None)
        _local.path = self
        try:
            result = as_expr(function())
        finally:
            _local.path = outer
        if self.error:
            raise self.error
        if not (condition or result.is_bool):
            return result
        outcome = self.known(e.truth(result))
        return e.truth(result) if outcome is None else e.const(outcome)


def trace(function: Callable[[], object], what: str, *, condition: bool = False) -> Expr:
    """The expression that `function` computes. With `condition`, whether that is true.

    `what` names the function in the SchemaError that is raised if it cannot be traced.
    """
    paths_left = _MAX_PATHS

    def explore(chosen: dict[Expr, bool]) -> Expr:
        nonlocal paths_left
        paths_left -= 1
        if paths_left < 0:
            raise ValueError(f"more than {_MAX_PATHS} paths; move a part into a @formula")
        path = _Path(chosen)
        result = path.run(function, condition=condition)
        while len(path.outcomes) > len(chosen):
            branch, _ = path.outcomes.popitem()
            result = e.choose(branch, result, explore({**path.outcomes, branch: False}))
        return result

    try:
        return explore({})
    except (
        TypeError,
        ValueError,
        AttributeError,
        NameError,
        LookupError,
        ArithmeticError,
    ) as error:
        raise SchemaError(f"{what} is not an integer expression: {error}") from error


def _is_in_the_source(operand: dis.Instruction, test: dis.Instruction) -> bool:
    """Whether the user wrote this `is` test. Python adds its own, for example to inline `all(...)`.

    The right operand of Python's own tests is no name and no constant, and has no source position
    of its own.
    """
    is_named = operand.opcode in (*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree)
    return is_named or operand.positions != test.positions or "LOAD" not in operand.opname


@cache
def require_traceable(code: CodeType) -> None:
    """Refuse code that uses `is` or `type()`.

    A `Term` cannot intercept either, so such a test would silently have the same outcome for every
    block.
    """
    if dis.opmap["IS_OP"] in code.co_code[::2] or "type" in code.co_names:
        for before, step in pairwise(dis.get_instructions(code)):
            is_none = before.opcode in dis.hasconst and before.argval is None
            if step.opname == "IS_OP" and not is_none and _is_in_the_source(before, step):
                raise TypeError("`is` cannot be traced; use `==`, or isinstance for a class")
            if (step.opname, step.argval) == ("LOAD_GLOBAL", "type"):
                raise TypeError("type() cannot be traced; use isinstance")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            require_traceable(inner)


def no_wrap(value: int) -> bool:
    """In a rule: whether `value` was computed without any operation or cast wrapping.

    For example, `no_wrap(b.address + b.size)` is false if the sum passes 32 bits.
    """
    if not isinstance(value, Term):
        return 0 <= value <= e.WORD_MAX
    return Term(exact(value.expr))


def _cast(kind: e.IntType) -> Callable[[int], int]:
    """Make one of the functions `uint32`, `int32`, `uint64` and `int64`."""

    def cast(value: int) -> Any:
        if isinstance(value, Term) or getattr(_local, "path", None):
            return Term(e.cast(as_expr(value), kind))
        return kind.wrap(operator.index(value))

    cast.__name__ = cast.__qualname__ = str(kind).removesuffix("_t")
    cast.__doc__ = f"`value` as C's `({kind})value`. Arithmetic on the result is of that type."
    return cast


uint32, int32, uint64, int64 = map(_cast, (e.U32, e.I32, e.U64, e.I64))


def known(value: int | None) -> int:
    """In a rule: tell a type checker that a value of the build is not None.

    This is safe because a rule is not evaluated while a value that it reads is None.
    """
    if value is None:
        raise TypeError("known() is for a value of the build, inside a rule")
    return value
