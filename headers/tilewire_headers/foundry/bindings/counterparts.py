"""Write what a C function must compute as a Python function with the same parameters.

The Python function is traced into expressions, which `check` proves equal to the C. The helpers
here let it call a family's own fields, rules and formulas on the C function's arguments.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.expr.tracing import Term, as_expr, trace
from tilewire.families.queue import unpack_xy
from tilewire.layout import Family, Header
from tilewire.layout.formulas import Formula, symbols
from tilewire.layout.header import Counterpart, Getter, Parameter
from tilewire.layout.variant import Variant
from tilewire.report import Evidence
from tilewire_headers.check.contracts import Alias
from tilewire_headers.check.facts import ProtocolBinding

PythonFunction = Callable[..., Any]
Struct = dict[str, Any]
"""A struct argument or result: each member's value by its path, such as `pass[0].pool`."""
_PointerShape = int | Sequence[str] | Mapping[int, Sequence[str]]


def takes(
    where: PythonFunction | None = None, says: str = "", /, **pointers: _PointerShape
) -> Callable[[PythonFunction], Counterpart]:
    """Make a counterpart of a function that has pointer parameters, or a precondition.

    A pointer to words is given as their count, and is passed as a list. A pointer to a struct is
    given as the members that matter, and is passed as a `Struct`. An array of structs is
    given as `{count: members}`. The function may assign to any of them.
    `where` takes the same arguments and says for which of them the C must agree, as `says` does in
    words.
    """

    def bind(function: PythonFunction) -> Counterpart:
        parameters = tuple(
            _parameter(n, pointers.get(n)) for n in inspect.signature(function).parameters
        )
        label = function.__name__
        output_names: dict[str, None] = {}

        def run(wanted: str | None) -> Any:
            """Call the function on symbols, note what it stores and returns, and give one."""
            arguments = [_argument(parameter) for parameter in parameters]
            result = function(*arguments)
            stored = _stored(parameters, arguments)
            changed = [n for n, value in stored.items() if as_expr(value) is not e.var(n)]
            # The result is named "", and each member of a returned struct ".member".
            if isinstance(result, dict):
                returned = {f".{member}": value for member, value in result.items()}
            else:
                returned = {} if result is None else {"": result}
            output_names.update(dict.fromkeys([*changed, *returned]))
            return 0 if wanted is None else (stored | returned)[wanted]

        trace(partial(run, None), label)  # finds the outputs, down every branch
        is_verdict = function.__annotations__.get("return") is bool
        found = {
            name: trace(partial(run, name), label, condition=is_verdict and name == "")
            for name in list(output_names)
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
    functions: Mapping[str, Counterpart | Getter | PythonFunction],
    reasons: Mapping[str, str] = {},
    aliases: Mapping[str, Alias] = {},
    **options: Any,
) -> ProtocolBinding:
    """The binding of one header's functions. A plain Python function takes only integers.

    `reasons` says, for each function that is left out, why it cannot be proved.
    """
    ready = {
        name: item if isinstance(item, Counterpart | Formula | Getter) else takes()(item)
        for name, item in functions.items()
    }
    header = Header(
        file_name, prefixes=(), functions=ready, evidence=Evidence.TRANSCRIBED, **options
    )
    return ProtocolBinding(family, header, reasons, aliases)


def rules_hold(family: Family[Any], block_type: type, names: str, fields: Struct) -> Any:
    """Whether the rules in `names`, separated by spaces, hold for a block with these fields."""
    variant = _variant(family, block_type)
    rules = {rule.name: rule.expr for rule in variant.rules}
    return _with_fields(e.all_of(rules[name] for name in names.split()), fields)


def on_fields(formula: PythonFunction, block_type: type, fields: Struct, *arguments: Any) -> Any:
    """A family's formula, for a block with these fields."""
    return _with_fields(as_expr(formula(symbols(block_type), *arguments)), fields)


def value_for_fields(family: Family[Any], block_type: type, name: str, fields: Struct) -> Any:
    """An effective value of a block class, for a block with these fields."""
    return _with_fields(_variant(family, block_type).value(name), fields)


def word_with(family: Family[Any], block_type: type, word_index: int, **fields: Any) -> Any:
    """One word of a block that has these fields, each cut to its width, and zeros elsewhere."""
    slots, word = _variant(family, block_type).slots, Term(e.ZERO)
    for name, value in fields.items():
        word |= Term(slots[name].stored(as_expr(value))[word_index])
    return word


def read(
    family: Family[Any], block_type: type, name: str, words: Mapping[int, Any] | list[Any]
) -> Any:
    """A field or an effective value, for a block with these words. Its other words are 0."""
    variant = _variant(family, block_type)
    given = dict(enumerate(words)) if isinstance(words, list) else words
    block = [as_expr(given.get(index, 0)) for index in range(family.word_count)]
    return Term(variant.on_words(variant.value(name), block))


def item(values: Sequence[Any], index: Any) -> Any:
    """`values[index]` for a symbolic index. Past the end it gives the last value."""
    chosen = as_expr(values[-1])
    for position in reversed(range(len(values) - 1)):
        chosen = e.choose(as_expr(index == position), as_expr(values[position]), chosen)
    return Term(chosen)


def byte(word: int, index: int) -> int:
    """One byte of a word, counted from the lowest."""
    return word >> 8 * index & 0xFF


def low_half(word: int) -> int:
    """The low 16 bits of a word, read as the model reads the x of a packed coordinate."""
    x: int = unpack_xy(word)[0]
    return x


def high_half(word: int) -> int:
    """The high 16 bits of a word, read as the model reads the y of a packed coordinate."""
    y: int = unpack_xy(word)[1]
    return y


def _variant(family: Family[Any], block_type: type) -> Variant:
    return next(variant for variant in family.variants if variant.block_type is block_type)


def _with_fields(value: Expr, fields: Struct) -> Term:
    return Term(e.substitute(value, {name: as_expr(given) for name, given in fields.items()}))


def _parameter(name: str, shape: _PointerShape | None) -> Parameter:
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
