"""Rules: how they are declared (`Rules`), evaluated (`Rule`) and reported (`Problem`)."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, get_type_hints

from tilewire.errors import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName, Operator
from tilewire.expr.tracing import require_traceable
from tilewire.layout.fields import NAMED_TUPLE, block_class, slots_of
from tilewire.layout.formulas import compile_expression, parameter_types, symbols
from tilewire.number_text import show_values

F = TypeVar("F", bound=Callable[..., bool])
PARAMETERS = ("block", "build", "descriptor")
_MOST_SHOWN = 64


class Level(StrEnum):
    """Who refuses a block that breaks a rule."""

    HEADER = "header"
    """The C header's own predicate, bit for bit, its wrap-arounds included."""
    DEVICE = "device"
    """The code on the device, by checks other than that predicate."""
    HOST = "host"
    """The protocol's own host code."""
    HAZARD = "hazard"
    """Nobody: the block is accepted, and the result is silently wrong."""


class Problem(NamedTuple):
    """A rule that a block breaks."""

    name: str
    level: Level
    fields: tuple[str, ...]
    """The block's fields that the rule reads."""
    values: Mapping[str, int]
    """Those fields, and the effective, build and descriptor values that it reads."""
    meaning: str
    remedy: str

    def __str__(self) -> str:
        values = show_values(self.values)
        return f"{self.name} [{self.level}]: {self.meaning} Got {values}. {self.remedy}"


class RefusedError(InputError):
    """A block breaks rules. `problems` lists them; `strict=False` encodes it all the same."""

    def __init__(self, subject: str, problems: Sequence[Problem]):
        super().__init__(subject, tuple(problems))
        self.problems = tuple(problems)

    def __str__(self) -> str:
        return "\n  ".join([f"{self.args[0]} is refused:", *map(str, self.problems)])


class Declaration(NamedTuple):
    """A rule as the user wrote it. Tracing it for one block class gives a `Rule`."""

    name: str
    level: Level
    block_types: tuple[type, ...]
    """The classes that it judges. Empty means every class of its family."""
    holds: Callable[..., Any]
    meaning: str
    remedy: str
    error_code: int | None = None


class Rules:
    """Collects a family's rules, in the order in which they are judged.

    A rule is a function named after what must hold, whose docstring says it in a sentence. Its
    first parameter is annotated with the block classes or Structs that it judges, or with nothing
    to judge them all. It may also take `build` and `descriptor`, and is not evaluated while a value
    that it reads from those is missing. `Rules(a, b)` starts with a copy of the rules of `a` and
    `b`.
    """

    def __init__(self, *inherited: "Rules"):
        self._declared: list[Declaration] = [r for rules in inherited for r in rules.taken()]
        self._is_taken = False

    def __iter__(self) -> Iterator[Declaration]:
        return iter(self._declared)

    def taken(self) -> list[Declaration]:
        """The rules so far, for a family or a larger set. Declaring another afterwards warns."""
        self._is_taken = True
        return list(self._declared)

    def without(self, *names: str) -> "Rules":
        """A copy without the named rules, for a family that states them at another level."""
        if missing := set(names) - {rule.name for rule in self}:
            raise SchemaError(f"there is no rule {min(missing)} to leave out")
        rest = Rules()
        rest._declared = [rule for rule in self if rule.name not in names]
        return rest

    def at_level(self, level: Level) -> "Rules":
        """A copy with every rule moved to `level`, for a family that enforces them elsewhere."""
        moved = Rules()
        moved._declared = [rule._replace(level=level) for rule in self]
        return moved

    def header(self, remedy: str) -> Callable[[F], F]:
        """Declare one condition of the C header's own predicate. `remedy` says how to meet it."""
        return self._declaring(Level.HEADER, remedy)

    def device(self, remedy: str, *, error_code: int | None = None) -> Callable[[F], F]:
        """Declare a condition that the device checks.

        Give `error_code` if it is not the usual one.
        """
        return self._declaring(Level.DEVICE, remedy, error_code)

    def host(self, remedy: str) -> Callable[[F], F]:
        """Declare a condition that the host's code checks."""
        return self._declaring(Level.HOST, remedy)

    def hazard(self, remedy: str) -> Callable[[F], F]:
        """Declare a condition that nobody checks, although the result is wrong without it."""
        return self._declaring(Level.HAZARD, remedy)

    def add(
        self,
        name: str,
        holds: Callable[..., bool],
        *,
        level: Level,
        on: Sequence[Any],
        meaning: str,
        remedy: str,
    ) -> None:
        """Declare a rule without a decorator, such as one that is generated for each operand."""
        block_types = tuple(map(block_class, on))
        self._append(Declaration(name, Level(level), block_types, holds, meaning, remedy))

    def _append(self, rule: Declaration) -> None:
        if self._is_taken:
            warnings.warn(
                f"rule {rule.name} is declared after its Rules were given to a Family or joined "
                "into other Rules, which will never judge it; declare it before that",
                stacklevel=3,
            )
        self._declared.append(rule)

    def _declaring(self, level: Level, remedy: str, code: int | None = None) -> Callable[[F], F]:
        if callable(remedy):
            raise SchemaError(
                f'a rule\'s decorator needs a remedy, as in @rules.{level}("Lower the count.")'
            )

        def declare(holds: F) -> F:
            name = holds.__name__.replace("_", "-")
            if not holds.__doc__:
                raise SchemaError(f"rule {name} needs a docstring that says what must hold")
            meaning = " ".join(holds.__doc__.split("\n\n")[0].split())
            self._append(
                Declaration(name, level, judged_types(holds), holds, meaning, remedy, code)
            )
            return holds

        return declare


def judged_types(function: Callable[..., Any]) -> tuple[type, ...]:
    """The block classes that a rule's or an operand's first parameter is annotated with."""
    parameters = parameter_types(function)
    if not parameters:
        raise SchemaError(f"{function.__name__} must take the block as its first parameter")
    first, block_types = next(iter(parameters.items()))
    if not block_types and get_type_hints(function).get(first, Any) is not Any:
        raise SchemaError(
            f"annotate the first parameter of {function.__name__} with a block's construct.Struct "
            f"or its class, which is a {NAMED_TUPLE}"
        )
    return block_types


def call_in_context(function: Callable[..., Any], block: Any, **context: Any) -> Any:
    """Call a rule or an operand with the block, and `build` or `descriptor` if it takes them."""
    require_traceable(function.__code__)
    if function.__code__.co_flags & inspect.CO_VARKEYWORDS:
        return function(block, **context)
    wanted = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    for name in wanted:
        if context.get(name) is None:
            raise TypeError(f"it takes {name!r}, which its family does not declare")
    return function(block, *(context[name] for name in wanted))


def context_symbols(build_type: type | None, descriptor_type: type | None) -> dict[str, Any]:
    """The symbolic `build` and `descriptor` by name, for those that the family declares."""
    given = {"build": build_type, "descriptor": descriptor_type}
    return {name: symbols(kind, name) for name, kind in given.items() if kind}


def context_value(name: InputName, build: object, descriptor: object) -> int | None:
    """The value of an input such as `build.dst_tiles`, or None if it is not given."""
    record: Any = build if name.owner == "build" else descriptor
    try:
        return None if record is None else name.of(record)
    except AttributeError:
        raise InputError(f"{name}: a {type(record).__name__} has no {name.member}") from None
    except TypeError:
        if None in record:  # a property that is computed from a value which is not known
            return None
        raise


@dataclass(frozen=True, eq=False)
class BlockExpression:
    """An expression on a block's fields, and perhaps on its build and its descriptor."""

    expr: Expr

    @cached_property
    def needs(self) -> tuple[InputName, ...]:
        """The inputs from outside the block, such as `build.dst_tiles` or `descriptor.a2`."""
        return tuple(v.name for v in e.variables(self.expr) if v.name.owner)

    def can_evaluate(self, build: object, descriptor: object) -> bool:
        """Whether the build and the descriptor give every value that the expression reads."""
        return all(context_value(name, build, descriptor) is not None for name in self.needs)

    @cached_property
    def evaluate(self) -> Callable[[Any, object, object], int]:
        """The compiled function of (block, build, descriptor)."""
        return compile_expression(self.expr, PARAMETERS, "block", fields=PARAMETERS)


@dataclass(frozen=True, eq=False)
class Rule(BlockExpression):
    """A rule that has been traced for one block class. Its `expr` is true when the rule holds."""

    name: str
    level: Level
    block_type: type
    meaning: str
    remedy: str
    error_code: int | None = None

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The block's fields that it reads, in wire order."""
        read = {variable.name for variable in e.variables(self.expr)}
        return tuple(name for name in slots_of(self.block_type) if name in read)

    def problem(self, block: Any, build: object, descriptor: object) -> Problem:
        """The report for a block that breaks this rule."""
        nodes = [n for n in e.nodes(self.expr) if n.name and not n.name.owner]
        inputs: dict[str, InputName] = {node.name: node.name for node in nodes}
        names = (*self.fields, *(node.name for node in nodes if node.op is Operator.NAMED))
        values = {str(name): int(inputs[name].of(block)) for name in names}
        values |= {name: int(context_value(name, build, descriptor) or 0) for name in self.needs}
        if len(values) > _MOST_SHOWN:  # a long array, of which the zeros say nothing
            non_zero = [(name, value) for name, value in values.items() if value]
            values = dict(non_zero[:_MOST_SHOWN]) or values
        return Problem(self.name, self.level, self.fields, values, self.meaning, self.remedy)
