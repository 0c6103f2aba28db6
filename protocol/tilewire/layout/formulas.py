"""`@formula` and `@effective`: Python functions that are traced once and run as expressions."""

import inspect
import types
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, cached_property, update_wrapper
from keyword import iskeyword
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    ParamSpec,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import construct

from tilewire.errors import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName
from tilewire.expr.source import define, python_source
from tilewire.expr.tracing import Term, as_expr, require_traceable, trace
from tilewire.layout.fields import Slot, block_class, checked, layout_of
from tilewire.layout.lowering import Lowering
from tilewire.layout.number_lowering import Position
from tilewire.layout.symbols import Computed, Elements, Symbols

if TYPE_CHECKING:
    from tilewire.expr.arrays import Array

P = ParamSpec("P")
R = TypeVar("R", bound=int)


@cache
def symbols(record_type: type, owner: str = "") -> Any:
    """The symbolic stand-in for a block or build of this class. Its inputs belong to `owner`."""
    layout = layout_of(record_type)
    return Symbols(record_type, layout.root if layout else None, owner)


@cache
def parameter_types(function: Callable[..., Any]) -> dict[str, tuple[type, ...]]:
    """For each parameter, the block or build classes in its annotation. An integer has none."""
    hints = get_type_hints(function)

    def records(hint: Any) -> tuple[type, ...]:
        if get_origin(hint) in (Union, types.UnionType):
            options = get_args(hint)
        else:
            options = hint if type(hint) is tuple else (hint,)
        return tuple(kind for kind in map(block_class, options) if hasattr(kind, "_fields"))

    return {name: records(hints.get(name)) for name in inspect.signature(function).parameters}


def access(record: str, name: InputName) -> str:
    """Python source that reads an input from the variable `record`, as in `p0.slots[2].size`."""
    for step in name.path:
        if isinstance(step, int):
            record = f"{record}[{step}]"
        else:
            record = f"getattr({record}, {step!r})" if iskeyword(step) else f"{record}.{step}"
    return record


def compile_expression(
    root: Expr, parameters: Sequence[str], label: str, fields: Container[str] = ()
) -> Callable[..., Any]:
    """Compile a function of `parameters` that checks its inputs' ranges and evaluates `root`.

    An input named like a parameter is that parameter, and `build.depth` is an attribute of the
    parameter `build`. Any other input is a field of the first parameter. So is each name in
    `fields`, which lets a block have a field called `build`. `label` begins error messages.
    """
    body, inputs = [], {}
    for number, variable in enumerate(e.variables(root)):
        name = variable.name
        is_parameter = not name.owner and name in parameters and name not in fields
        owner = name if is_parameter else name.owner or parameters[0]
        local = inputs[name] = f"v{number}"
        holder = f"p{parameters.index(owner)}"
        low, high, place = variable.low, variable.bound, f"{label}: {name.member}"
        body += [
            f"{local} = {holder if is_parameter else access(holder, name)}",
            f"if type({local}) is not int or not {low} <= {local} <= {high}:",
            f"    {local} = checked({place!r}, {local}, {high}, {low})",
        ]
    statements, (result,) = python_source([root], inputs)
    signature = ", ".join(f"p{number}" for number in range(len(parameters)))
    return define(
        "formula", signature, [*body, *statements, f"return {result}"], {"checked": checked}
    )


class Formula(Generic[P, R]):
    """A function of blocks, builds and integers with C's arithmetic. See `formula`."""

    def __init__(self, function: Callable[P, R]):
        self.function = function
        self.name = function.__name__
        self._runners: dict[tuple[type, ...], Callable[..., Any]] = {}
        self._traced: dict[tuple[Any, ...], Term] = {}
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        runner = None if kwargs else self._runners.get(tuple(map(type, args)))
        arguments: tuple[Any, ...] = args
        if runner is None:
            arguments = self._positional(args, kwargs)
            runner = self._runner(arguments)
        result: R = runner(*arguments)
        return result

    def many(self, *args: Any, **kwargs: Any) -> "Array":
        """Evaluate the formula on NumPy arrays, which broadcast. A block's fields may be arrays."""
        import numpy as np

        from tilewire.expr.arrays import evaluate_arrays, integers

        arguments = dict(zip(self.parameters, self._positional(args, kwargs), strict=True))
        root = self.expression([type(value) for value in arguments.values()])
        inputs = {}
        for variable in e.variables(root):
            name = variable.name
            value = name.of(arguments[name.owner]) if name.owner else arguments[name]
            inputs[name] = integers(f"{self.name}: {name}", value, variable.low, variable.bound)
        shapes = [np.shape(value) for value in arguments.values() if not hasattr(value, "_fields")]
        result = evaluate_arrays(root, inputs.__getitem__)
        # Signed and wide, so that the caller's own arithmetic on the result cannot wrap.
        widened = result if root.is_bool or root.type is e.U64 else result.astype(np.int64)
        return np.broadcast_to(widened, np.broadcast_shapes(result.shape, *shapes))

    @property
    def parameters(self) -> dict[str, tuple[type, ...]]:
        """For each parameter, the block or build classes that it accepts. An integer has none."""
        return parameter_types(self.function)

    @cached_property
    def integer_types(self) -> dict[str, e.IntType]:
        """Each integer parameter's type: `uint32_t`, or as in `Annotated[int, Int64sl]`."""
        hints = get_type_hints(self.function, include_extras=True)
        found = {name: e.U32 for name, records in self.parameters.items() if not records}
        for name in found:
            for note in getattr(hints.get(name), "__metadata__", ()):
                if isinstance(note, construct.Construct):
                    slot, _ = Lowering(self.name).lower(note, Position((name,), 0))
                    if not isinstance(slot, Slot) or slot.kind != "integer" or slot.width_bits % 32:
                        raise SchemaError(f"{self.name}: {name} must be a 32- or 64-bit integer")
                    found[name] = slot.type
        return found

    def expression(self, kinds: Sequence[type]) -> Expr:
        """The formula's expression for arguments of these classes.

        Its inputs are named after the parameters, as in `row` and `b.tile_cols`.
        """
        arguments = [
            symbols(kind, name)
            if hasattr(kind, "_fields")
            else Term(e.var(name, type=self.integer_types.get(name, e.U32)))
            for name, kind in zip(self.parameters, kinds, strict=True)
        ]
        return self._trace(*arguments).expr

    def _positional(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """A value for every parameter, in order."""
        if not kwargs and len(args) == len(self.parameters):
            return args
        bound = inspect.signature(self.function).bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _runner(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        """What to call for arguments of these types: compiled code, or the tracer for symbols."""
        kinds = tuple(map(type, arguments))
        if kinds in self._runners:
            return self._runners[kinds]
        runner: Callable[..., Any] = self._trace
        if {Term, Symbols, Elements}.isdisjoint(kinds):
            for (name, records), value in zip(self.parameters.items(), arguments, strict=True):
                if records and not hasattr(value, "_fields"):
                    raise InputError(f"{self.name}: {name} must be a {records[0].__name__}")
            runner = compile_expression(self.expression(kinds), list(self.parameters), self.name)
        self._runners[kinds] = runner
        return runner

    def _passed(self, name: str, argument: Any) -> Any:
        """Convert an argument for the traced body.

        An int becomes a `Term`, so that it wraps too.
        """
        if not isinstance(argument, int | Term):
            return argument
        value, kind = as_expr(argument), self.integer_types.get(name, e.U32)
        if value.type is kind:
            return Term(value, getattr(argument, "names", None))
        if not kind.holds(value.low, value.bound):
            raise TypeError(
                f"{self.name}'s {name} is a {kind}, and a {value.type} may not fit it; annotate "
                "the parameter, as in Annotated[int, Int64ul], or cast the argument"
            )
        return Term(e.cast(value, kind))

    def _trace(self, *arguments: Any) -> Term:
        values: Any = [self._passed(*pair) for pair in zip(self.parameters, arguments, strict=True)]
        key = tuple(value.expr if type(value) is Term else value for value in values)
        if key not in self._traced:
            call: Callable[..., Any] = self.function
            is_condition = call.__annotations__.get("return") in (bool, "bool")

            def run() -> object:
                require_traceable(call.__code__)
                count = call.__code__.co_argcount
                by_name = zip(list(self.parameters)[count:], values[count:], strict=True)
                return call(*values[:count], **dict(by_name))

            self._traced[key] = Term(trace(run, call.__qualname__, condition=is_condition))
        return self._traced[key]


def formula(function: Callable[P, R]) -> Formula[P, R]:
    """Declare address arithmetic or a predicate.

    The body is ordinary Python on ints, fields and other formulas, with `//` for division. It is
    traced into an expression, and that one expression runs on ints and arrays, is proved against
    the header and is written out as C and Rust.
    """
    return Formula(function)


class Effective(Computed):
    """`@effective`: a property for a value that the device acts on, such as `depth or 1`.

    Rules and header bindings can use it by name, as they use a field.
    """

    def __init__(self, function: Callable[[Any], int]):
        self.formula: Formula[..., Any] = Formula(function)
        super().__init__(self.formula)
        self.__doc__ = function.__doc__


if TYPE_CHECKING:
    from builtins import property as effective
else:
    effective = Effective

__all__ = ["Formula", "effective", "formula"]
