"""Functions that are declared once in Python and run as 32-bit expressions."""

import inspect
import types
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache, update_wrapper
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

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Input
from tilewire.expr.source import define, python_source
from tilewire.expr.tracing import Term, as_expr, require_traceable, trace
from tilewire.layout.fields import checked, slots_of

if TYPE_CHECKING:
    from tilewire.expr.arrays import Array

P = ParamSpec("P")
R = TypeVar("R", bound=int)


class Symbols:
    """What a traced function holds in place of a block or a build.

    Its attributes are inputs that belong to `owner`. `isinstance` sees the class it stands for.
    """

    def __init__(self, record_type: Any, owner: str):
        self._type = record_type
        self._owner = owner

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._type

    def __getattr__(self, name: str) -> Term:
        term = self.__dict__[name] = Term(self._attribute(name))
        return term

    def _attribute(self, name: str) -> Expr:
        slots = slots_of(self._type)
        member = getattr(self._type, name, None)
        if name in slots:
            return e.var(Input(name, self._owner), slots[name].maximum)
        if isinstance(member, Effective):
            return e.named(Input(name, self._owner), as_expr(member.formula(self)))
        if not slots and (name in self._type._fields or isinstance(member, property)):
            return e.var(Input(name, self._owner))
        if isinstance(member, property):
            raise AttributeError(f"declare {name} with @effective, not @property")
        known = [*self._type._fields, *effective_values(self._type)]
        raise AttributeError(str(unknown_name(f"{self._type.__name__} field", name, known)))


@cache
def symbols(record_type: type, owner: str = "") -> Any:
    """A symbolic block or build."""
    return Symbols(record_type, owner)


@cache
def parameter_types(function: Callable[..., Any]) -> dict[str, tuple[type, ...]]:
    """The record classes that each parameter is annotated with; none for an integer."""
    hints = get_type_hints(function)

    def records(hint: Any) -> tuple[type, ...]:
        options = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
        return tuple(option for option in options if hasattr(option, "_fields"))

    return {name: records(hints.get(name)) for name in inspect.signature(function).parameters}


def compile_expression(
    root: Expr, parameters: Sequence[str], label: str, fields: Container[str] = ()
) -> Callable[..., Any]:
    """A function that evaluates `root`, whose inputs are `parameter` or `parameter.attribute`.

    Any other input is an attribute of the first parameter, as is each of `fields`.
    """
    body, inputs = [], {}
    for number, variable in enumerate(e.variables(root)):
        name = variable.name
        is_parameter = not name.owner and name in parameters and name not in fields
        owner = name if is_parameter else name.owner or parameters[0]
        local = inputs[name] = f"v{number}"
        place, attribute = f"{label}: {name.member}", "" if is_parameter else f".{name.member}"
        body += [
            f"{local} = p{parameters.index(owner)}{attribute}",
            f"if type({local}) is not int or not 0 <= {local} <= {variable.bound}:",
            f"    {local} = checked({place!r}, {local}, {variable.bound})",
        ]
    statements, (result,) = python_source([root], inputs)
    signature = ", ".join(f"p{number}" for number in range(len(parameters)))
    return define(
        "formula", signature, [*body, *statements, f"return {result}"], {"checked": checked}
    )


class Formula(Generic[P, R]):
    """A function of blocks, builds and integers with C's 32-bit arithmetic. See `formula`."""

    def __init__(self, function: Callable[P, R]):
        self.function = function
        self.name = function.__name__
        self._runners: dict[tuple[type, ...], Callable[..., Any]] = {}
        self._traced: dict[tuple[Any, ...], Term] = {}
        update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        runner = None if kwargs else self._runners.get(tuple(map(type, args)))
        arguments = args if runner else self._positional(args, kwargs)
        result: R = (runner or self._runner(arguments))(*arguments)
        return result

    def many(self, *args: Any, **kwargs: Any) -> "Array":
        """The same on NumPy arrays, which broadcast. A block's fields may be arrays too."""
        import numpy as np

        from tilewire.expr.arrays import evaluate_arrays, unsigned

        arguments = dict(zip(self.parameters, self._positional(args, kwargs), strict=True))
        root = self.expression([type(value) for value in arguments.values()])
        inputs = {}
        for variable in e.variables(root):
            owner, member = variable.name.owner, variable.name.member
            value = getattr(arguments[owner], member) if owner else arguments[member]
            inputs[variable.name] = unsigned(f"{self.name}: {variable.name}", value, variable.bound)
        shapes = [np.shape(value) for value in arguments.values() if not hasattr(value, "_fields")]
        result = evaluate_arrays(root, inputs.__getitem__)
        # Signed and wide, so that the caller's own arithmetic on the result cannot wrap.
        widened = result if root.is_bool else result.astype(np.int64)
        return np.broadcast_to(widened, np.broadcast_shapes(result.shape, *shapes))

    @property
    def parameters(self) -> dict[str, tuple[type, ...]]:
        """The record classes that each parameter accepts; none for an integer."""
        return parameter_types(self.function)

    def expression(self, kinds: Sequence[type]) -> Expr:
        """The expression for arguments of these types, on inputs named after the parameters."""
        arguments = [
            symbols(kind, name) if hasattr(kind, "_fields") else Term(e.var(name))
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
        kinds = tuple(map(type, arguments))
        if kinds in self._runners:
            return self._runners[kinds]
        runner: Callable[..., Any] = self._trace
        if Term not in kinds and Symbols not in kinds:
            for (name, records), value in zip(self.parameters.items(), arguments, strict=True):
                if records and not hasattr(value, "_fields"):
                    raise InputError(f"{self.name}: {name} must be a {records[0].__name__}")
            runner = compile_expression(self.expression(kinds), list(self.parameters), self.name)
        self._runners[kinds] = runner
        return runner

    def _trace(self, *arguments: Any) -> Term:
        # A plain int becomes a term too, so that its arithmetic wraps like the rest.
        values: Any = [Term(as_expr(a)) if isinstance(a, int) else a for a in arguments]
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


class Effective(property):
    """A block's property that is also an expression: a value as the device takes it."""

    def __init__(self, function: Callable[[Any], int]):
        self.formula: Formula[..., Any] = Formula(function)
        super().__init__(self.formula)
        self.__doc__ = function.__doc__


def effective_values(block_type: type) -> dict[str, Effective]:
    """A block class's effective values by name."""
    return {name: item for name, item in vars(block_type).items() if isinstance(item, Effective)}


if TYPE_CHECKING:
    from builtins import property as effective
else:
    effective = Effective

__all__ = ["Formula", "effective", "formula"]
