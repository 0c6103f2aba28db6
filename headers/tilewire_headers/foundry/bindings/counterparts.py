"""Write what a C function must compute as a Python function with the same parameters."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.expr.tracing import Term, as_expr, trace
from tilewire.layout import Family, Header
from tilewire.layout.formulas import Formula, symbols
from tilewire.layout.header import Counterpart, Parameter
from tilewire.report import Evidence
from tilewire_headers.check.contracts import Alias
from tilewire_headers.check.facts import ProtocolBinding

Function = Callable[..., Any]
Struct = dict[str, Any]
"""A struct argument or result: each member's value by its path, such as `pass[0].pool`."""
_Shape = int | Sequence[str] | Mapping[int, Sequence[str]]


def takes(
    where: Function | None = None, says: str = "", /, **pointers: _Shape
) -> Callable[[Function], Counterpart]:
    """Make a counterpart of a function that has pointer parameters, or a precondition.

    A pointer to words is given as their count, and is passed as a list. A pointer to a struct is
    given as the members that matter, and is passed as a `Struct`. An array of structs is
    given as `{count: members}`. The function may assign to any of them.
    `where` takes the same arguments and says for which of them the C must agree, as `says` does in
    words.
    """

    def bind(function: Function) -> Counterpart:
        parameters = tuple(
            _parameter(n, pointers.get(n)) for n in inspect.signature(function).parameters
        )
        label, outputs = function.__name__, dict[str | None, None]()

        def run(output: str | None) -> Any:
            arguments = [_argument(parameter) for parameter in parameters]
            result = function(*arguments)
            values = _stored(parameters, arguments)
            changed = [n for n, value in values.items() if as_expr(value) is not e.var(n)]
            if isinstance(result, dict):
                returned = {f".{member}": value for member, value in result.items()}
            else:
                returned = {} if result is None else {"": result}
            outputs.update(dict.fromkeys([*changed, *returned]))
            return 0 if output is None else (values | returned)[output]

        trace(partial(run, None), label)  # finds the outputs, down every branch
        is_verdict = function.__annotations__.get("return") is bool
        found = {
            name: trace(partial(run, name), label, condition=is_verdict and name == "")
            for name in list(outputs)
            if name is not None
        }
        members = {name[1:]: found.pop(name) for name in list(found) if name.startswith(".")}
        returns = found.pop("") if "" in found else members or None
        requires = e.TRUE
        if where:
            requires = trace(lambda: where(*map(_argument, parameters)), label, condition=True)
        return Counterpart(parameters, returns, found, requires, says)

    return bind


def bound(
    family: Family[Any],
    file_name: str,
    functions: Mapping[str, Counterpart | Function],
    reasons: Mapping[str, str] = {},
    aliases: Mapping[str, Alias] = {},
    **options: Any,
) -> ProtocolBinding:
    """A header's binding. A plain function among `functions` takes only integers."""
    ready = {
        name: item if isinstance(item, Counterpart | Formula) else takes()(item)
        for name, item in functions.items()
    }
    header = Header(
        file_name, prefixes=(), functions=ready, evidence=Evidence.TRANSCRIBED, **options
    )
    return ProtocolBinding(family, header, reasons, aliases)


def rules_hold(family: Family[Any], block_type: type, names: str, fields: Struct) -> Any:
    """Whether the named rules of a family hold for a block with these fields and values."""
    (variant,) = (v for v in family.variants if v.block_type is block_type)
    rules = {rule.name: rule.expr for rule in variant.rules}
    return _with_fields(e.all_of(rules[name] for name in names.split()), fields)


def on_fields(formula: Function, block_type: type, fields: Struct, *arguments: Any) -> Any:
    """A family's formula, for a block with these fields."""
    return _with_fields(as_expr(formula(symbols(block_type), *arguments)), fields)


def read(
    family: Family[Any], block_type: type, name: str, words: Mapping[int, Any] | list[Any]
) -> Any:
    """A field or an effective value, for a block with these words. Its other words are 0."""
    (variant,) = (v for v in family.variants if v.block_type is block_type)
    given = dict(enumerate(words)) if isinstance(words, list) else words
    block = [as_expr(given.get(index, 0)) for index in range(family.word_count)]
    return Term(variant.on_words(variant.value(name), block))


def item(values: Sequence[Any], index: Any) -> Any:
    """`values[index]` for an index that is not known. Past the end it gives the last value."""
    chosen = as_expr(values[-1])
    for position in reversed(range(len(values) - 1)):
        chosen = e.choose(as_expr(index == position), as_expr(values[position]), chosen)
    return Term(chosen)


def byte(word: int, index: int) -> int:
    """One byte of a word, counted from the lowest."""
    return word >> 8 * index & 0xFF


def low_half(word: int) -> int:
    """The x of a packed coordinate."""
    return word % 0x10000


def high_half(word: int) -> int:
    """The y of a packed coordinate."""
    return word // 0x10000


def _with_fields(value: Expr, fields: Struct) -> Term:
    return Term(e.substitute(value, {name: as_expr(given) for name, given in fields.items()}))


def _parameter(name: str, shape: _Shape | None) -> Parameter:
    if shape is None:
        return Parameter(name)
    if isinstance(shape, int):
        return Parameter(name, "words", shape)
    if isinstance(shape, Mapping):
        ((count, members),) = shape.items()
        return Parameter(name, "struct", count, tuple(members))
    return Parameter(name, "struct", members=tuple(shape))


def _argument(parameter: Parameter) -> Any:
    values = [Term(e.var(name)) for name in parameter.inputs]
    if parameter.kind == "struct":
        paths = (name.removeprefix(parameter.name).lstrip(".") for name in parameter.inputs)
        return dict(zip(paths, values, strict=True))
    return values if parameter.kind == "words" else values[0]


def _stored(parameters: Sequence[Parameter], arguments: Sequence[Any]) -> dict[str, Any]:
    """What the pointer arguments lead to, by input name."""
    stored: dict[str, Any] = {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        if parameter.kind != "scalar":
            values = argument.values() if parameter.kind == "struct" else argument
            stored |= zip(parameter.inputs, values, strict=True)
    return stored
