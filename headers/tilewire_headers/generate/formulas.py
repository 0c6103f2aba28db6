"""A family's address arithmetic, gathered for generated code and for vectors."""

import inspect
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName
from tilewire.expr.tracing import Term, trace
from tilewire.layout import Family
from tilewire.layout.formulas import Formula, symbols
from tilewire.layout.variant import Variant

ARGUMENT = "argument"
"""The owner of the inputs that stand for a formula's integer parameters."""


class Computation(NamedTuple):
    """One value that is computed from a block, its context and some integers."""

    name: str
    meaning: str
    variant: Variant | None
    """The class of its block, if it takes one."""
    arguments: tuple[str, ...]
    value: Expr
    """Its inputs are fields, `build.x`, `descriptor.x` and `argument.x`."""
    formula: Formula[..., Any] | None = None


def context_inputs(*values: Expr) -> list[InputName]:
    """The `build.x` and `descriptor.x` that the expressions read."""
    return [v.name for v in e.variables(*values) if v.name.owner in ("build", "descriptor")]


def first_paragraph(documented: object) -> str:
    """The start of a docstring."""
    return inspect.cleandoc(documented.__doc__ or "").split("\n\n")[0]


@cache
def computations(family: Family[Any]) -> tuple[Computation, ...]:
    """A family's formulas, the size of each operand, and the canonical spelling of each field."""
    found: dict[tuple[str, Variant | None], Computation] = {}
    traced = [item for formula in _formulas(family) for item in _traced(family, formula)]
    for item in (*traced, *_sizes(family), *_spellings(family)):
        found.setdefault((item.name, item.variant), item)
    return tuple(found.values())


def _formulas(family: Family[Any]) -> list[Formula[..., Any]]:
    """The formulas that a header binds, and the public ones beside the blocks and operands."""
    bound = [value for header in family.headers for value in header.bound_as(Formula).values()]
    anchors = [
        *(kind for v in family.variants for kind in sorted(v.declared_as, key=repr)),
        *(operand.span for v in family.variants for operand in v.declared_operands),
        *family.derive.values(),
    ]
    homes = [getattr(anchor, "__module__", "") for anchor in anchors]
    homes += [f"{home.rpartition('.')[0]}.addresses" for home in homes]
    beside = [
        value
        for home in dict.fromkeys(homes)
        if home in sys.modules
        for name, value in vars(sys.modules[home]).items()
        if not name.startswith("_") and isinstance(value, Formula) and value.__module__ == home
    ]
    return list(dict.fromkeys([*beside, *bound]))


def _traced(family: Family[Any], formula: Formula[..., Any]) -> Iterator[Computation]:
    """The formula for each block class that it takes. Nothing if it is another family's."""
    given: dict[str, Any] = {}
    blocks = []
    for name, records in formula.parameters.items():
        if not records:
            given[name] = Term(e.var(InputName(name, ARGUMENT), type=formula.integer_types[name]))
        elif family.build_type in records:
            given[name] = symbols(family.build_type, "build")
        elif family.descriptor_type in records:
            given[name] = symbols(family.descriptor_type, "descriptor")
        else:
            blocks.append(set(records))
    if len(blocks) > 1:
        return
    arguments = tuple(name for name, records in formula.parameters.items() if not records)
    for variant in [v for v in family.variants if v.declared_as & blocks[0]] if blocks else [None]:
        block = symbols(variant.block_type) if variant else None
        # A symbolic record marks the call as one to trace, and so does a term.
        result = formula(*(given.get(name, block) for name in formula.parameters))
        value = result.expr if isinstance(result, Term) else e.const(result)
        name, meaning = formula.name.lstrip("_"), first_paragraph(formula.function)
        yield Computation(name, meaning, variant, arguments, value, formula)


def _sizes(family: Family[Any]) -> Iterator[Computation]:
    for variant in family.variants:
        for operand in variant.operands:
            value = e.choose(operand.parts["used"].expr, operand.parts["size_bytes"].expr, e.ZERO)
            meaning = f"The size of the operand {operand.name}, or 0 if the block leaves it alone."
            yield Computation(f"{operand.name}_size_bytes", meaning, variant, (), value)


def _spellings(family: Family[Any]) -> Iterator[Computation]:
    for name, respell in family.canonical.items():
        term: Any = Term(e.var(InputName("value", ARGUMENT)))
        value = trace(partial(respell, term), f"canonical {name}")
        meaning = f"What a host writes to {name}, which has two spellings of one meaning."
        yield Computation(f"canonical_{name}", meaning, None, ("value",), value)
