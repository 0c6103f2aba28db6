"""Operands: the buffers in memory that a block points at, such as its input and its output."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

from tilewire.errors import SchemaError, unknown_name
from tilewire.expr.tracing import trace
from tilewire.layout.rules import BlockExpression, call_in_context, judged_types

Access = Literal["read", "write", "update"]


class Span(NamedTuple):
    """A range of bytes in the memory at coordinates (x, y).

    Use 0 for both if there is one memory.
    """

    x: int
    y: int
    address: int
    size_bytes: int
    used: bool = True
    """False if, in the block's mode, the operand is neither read nor written."""


class Operand(NamedTuple):
    """A buffer that a block points at. The function `span` takes the same parameters as a rule."""

    name: str
    access: Access
    block_types: tuple[type, ...]
    span: Callable[..., Span]


def operand(name: str, access: Access) -> Callable[[Callable[..., Span]], Operand]:
    """Declare an operand: decorate a function that returns the `Span` of the buffer.

    Return the whole buffer, even if the block works on only a slice of it.
    """
    if access not in get_args(Access):
        raise SchemaError(
            f"operand {name}: {unknown_name('access', str(access), get_args(Access))}"
        )
    return lambda span: Operand(name, access, judged_types(span), span)


class Region(NamedTuple):
    """Where one block's operand lies.

    A part is None if it needs a build value that is not given.
    """

    name: str
    access: Access
    x: int | None
    y: int | None
    address: int | None
    size_bytes: int | None


class TracedOperand(NamedTuple):
    """An operand of one block class, with an expression for each part of its span."""

    name: str
    access: Access
    parts: dict[str, BlockExpression]

    def region(self, block: Any, build: object, descriptor: object) -> Region | None:
        """Where the operand lies for this block, or None if the block does not use it."""
        *place, used = (
            part.evaluate(block, build, descriptor)
            if part.can_evaluate(build, descriptor)
            else None
            for part in self.parts.values()
        )
        return None if used == 0 else Region(self.name, self.access, *place)


def trace_operand(declared: Operand, block: Any, context: dict[str, Any]) -> TracedOperand:
    """Trace an operand on a symbolic block."""

    def part(name: str) -> object:
        return getattr(call_in_context(declared.span, block, **context), name)

    what = f"operand {declared.name}"
    parts = {
        name: BlockExpression(trace(partial(part, name), what, condition=name == "used"))
        for name in Span._fields
    }
    return TracedOperand(declared.name, declared.access, parts)
