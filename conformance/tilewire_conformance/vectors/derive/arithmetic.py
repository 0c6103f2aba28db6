"""Formulas and effective values: inputs that take each branch, sit at each bound and wrap."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.edges import edge_values
from tilewire.expr.nodes import Expr, Operator
from tilewire.expr.source import define, python_source
from tilewire.layout import Family
from tilewire.layout.rules import context_value
from tilewire.layout.variant import Variant
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.cases import decode_case, make_case, nested
from tilewire_conformance.vectors.derive.seed_blocks import (
    configured,
    header_builds,
    label,
    primes,
    tagged,
    with_fields,
)
from tilewire_headers.generate.formulas import ARGUMENT, Computation, computations, context_inputs

_TRIES = 400
_MOST_CASES = 12
_Inputs = dict[str, int]


def arithmetic_cases(family: Family[Any]) -> Iterator[VectorCase]:
    """The cases for each formula and each effective value of the family."""
    for item in computations(family):
        yield from tagged(_formula_cases(family, item), "address")
    for variant in family.variants:
        for name, value in variant.effective.items():
            for index, (inputs, _) in enumerate(
                _covering_inputs(value, _selector_input(family, variant), name)
            ):
                block = with_fields(family, variant, inputs)
                named = label(family, variant, name, index)
                yield from tagged([decode_case(family, named, block, [name])], "effective")


def _selector_input(family: Family[Any], variant: Variant | None) -> _Inputs:
    if not (variant and family.selector):
        return {}
    return {family.selector.name: family.selector.get(with_fields(family, variant, {}))}


def _contexts(family: Family[Any], item: Computation) -> dict[str, _Inputs]:
    """The build values to hold fixed: each header configuration's, else a named build's."""
    needs = e.inputs_of("build", item.value)

    def known(builds: Mapping[str, Any]) -> dict[str, _Inputs]:
        read = {
            key: [context_value(n, build, None) for n in needs] for key, build in builds.items()
        }
        return {
            key: {name: int(value or 0) for name, value in zip(needs, values, strict=True)}
            for key, values in read.items()
            if needs and None not in values
        }

    return known(header_builds(family)) or {"": [{}, *known(family.builds).values()][-1]}


def _formula_cases(family: Family[Any], item: Computation) -> Iterator[VectorCase]:
    arguments = [e.InputName(name, ARGUMENT) for name in item.arguments]
    for configuration, fixed in _contexts(family, item).items():
        chosen = _covering_inputs(
            item.value, fixed | _selector_input(family, item.variant), item.name, arguments
        )
        for index, (inputs, value) in enumerate(chosen):
            request: dict[str, Any] = {"name": item.name}
            if item.variant:
                fields = {name: inputs[name] for name in item.variant.slots if name in inputs}
                block = with_fields(family, item.variant, fields)
                if not fields.items() <= item.variant.values(block).items():
                    continue  # they are arms of one union, or count a tail that is too long
                request["words"] = family.to_words(block)
            if arguments:
                request["arguments"] = [inputs[name] for name in arguments]
            request |= nested({name: inputs[name] for name in context_inputs(item.value)})
            name = label(family, item.variant, item.name, index)
            case = make_case(family, "formula", name, request, {"value": value})
            yield configured(case, configuration) if configuration else case


def _covering_inputs(
    root: Expr, fixed: _Inputs, seed: str, more: Sequence[str] = ()
) -> Iterator[tuple[_Inputs, int]]:
    """Yield (inputs, result) pairs, each of which covers something that no earlier one did.

    Inputs for which C leaves the result undefined are skipped.
    """
    nodes = e.nodes(root)
    bounds = {name: e.var(name) for name in more} | {v.name: v for v in e.variables(root)}
    evaluate, shown, count = _evaluator(nodes, list(bounds)), set[object](), 0
    for style, drawn in _candidates(nodes, bounds, seed):
        inputs = drawn | fixed
        values = dict(zip(nodes, evaluate(*(inputs[name] for name in bounds)), strict=True))
        if any(_undefined(node, values) for node in nodes):
            continue
        outcome = values[root] if root.is_bool else None
        shows = {style, *((node, _coverage_key(node, values), outcome) for node in nodes)}
        if not shows <= shown and count < _MOST_CASES * (1 + root.is_bool):
            shown, count = shown | shows, count + 1
            yield inputs, int(values[root])


def _evaluator(nodes: list[Expr], inputs: list[str]) -> Callable[..., Any]:
    names = {name: f"v{index}" for index, name in enumerate(inputs)}
    statements, results = python_source(nodes, names)
    return define(
        "values", ", ".join(names.values()), [*statements, f"return [{', '.join(results)}]"], {}
    )


def _candidates(
    nodes: list[Expr], bounds: Mapping[Any, Expr], seed: str
) -> Iterator[tuple[str, _Inputs]]:
    # Only random() is promised to give the same numbers in every version of Python.
    draw = random.Random(seed).random
    edges = sorted(edge_values(*nodes) | {0, 1})

    def value(style: str, variable: Expr) -> int:
        low, bound = variable.low, variable.bound
        style = ("small", "small", "edge", "wide")[int(draw() * 4)] if style == "mixed" else style
        if style == "edge":
            return (edges[int(draw() * len(edges))] - low) % (bound - low + 1) + low
        if style == "small":
            low, bound = max(low, -9), min(bound, 9)
        return low + int(draw() * (bound - low + 1))

    ordered = zip(bounds.items(), primes(), strict=False)
    yield "primes", {name: prime & variable.bound for (name, variable), prime in ordered}
    for attempt in range(_TRIES if bounds else 0):
        style = "wide" if attempt == 1 else "small" if attempt < _TRIES // 2 else "mixed"
        yield (
            style.replace("mixed", "wide"),
            {n: value(style, bound) for n, bound in bounds.items()},
        )


def _undefined(node: Expr, values: Mapping[Expr, int]) -> bool:
    if node.op in (Operator.DIV, Operator.MOD):
        return values[node.args[1]] == 0
    return node.op in (Operator.SHL, Operator.SHR) and values[node.args[1]] >= node.type.bits


def _coverage_key(node: Expr, values: Mapping[Expr, int]) -> object:
    """How near a comparison came, whether arithmetic wrapped, or which small argument was given."""
    if node.op is Operator.VAR and node.name.owner == ARGUMENT:
        return min(values[node], 3)
    if len(node.args) != 2:
        return None
    left, right = (values[arg] for arg in node.args)
    if node.op in e.COMPARISONS:
        return max(-2, min(2, left - right))
    exact = {Operator.ADD: left + right, Operator.SUB: left - right, Operator.MUL: left * right}
    return exact.get(node.op, values[node]) == values[node]
