"""What a generated header must compute, so that `check` proves it like any other header."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Input, Op
from tilewire.layout import Family, Header
from tilewire.layout.header import Counterpart, Parameter
from tilewire_headers.generate.c import c_header_name, helpers_used
from tilewire_headers.generate.expressions import C_HELPERS
from tilewire_headers.generate.plan import BlockPlan, Plan, Routine, plan_of


@cache
def generated_header(family: Family[Any]) -> Header:
    """The binding for what `gen c` writes: every constant and every function in it."""
    plan = plan_of(family)
    constants = [*(c for _, group in plan.constants for c in group), *plan.rule_numbers.values()]
    return Header(
        c_header_name(family),
        prefixes=(),
        constants={plan.macro(constant): constant.value for constant in constants},
        functions=dict(_functions(plan)),
    )


def _functions(plan: Plan) -> Iterator[tuple[str, Counterpart]]:
    for op in helpers_used(plan):
        value = _total(e.binary(op, e.var("a"), e.var("b")))
        yield (
            f"{plan.prefix}_{C_HELPERS[op][0]}",
            Counterpart((Parameter("a"), Parameter("b")), value),
        )
    for routine in plan.free.values():
        yield routine.c_name, _routine(plan, None, routine)
    for block in plan.blocks:
        for routine in block.routines:
            yield routine.c_name, _routine(plan, block, routine)
        for method, counterpart in _methods(plan, block):
            yield block.c_methods[method], counterpart
    yield f"{plan.prefix}_accepts", Counterpart((_words(plan),), _total(plan.family.verdict()))


def _total(root: Expr) -> Expr:
    """The same value with its guards spelled out, so that `check` excuses no input as undefined."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        result = e.rebuilt(node, args)
        if node.op in (Op.DIV, Op.MOD):
            by_zero = e.const(e.WORD_MAX) if node.op is Op.DIV else args[0]
            return e.choose(e.truth(args[1]), result, by_zero)
        if node.op in (Op.SHL, Op.SHR):
            return e.choose(e.binary(Op.LT, args[1], e.const(e.WORD_BITS)), result, e.ZERO)
        return result

    return e.fold(root, visit)


def _words(plan: Plan) -> Parameter:
    return Parameter("words", "words", plan.family.word_count)


def _subjects(plan: Plan, block: BlockPlan | None, in_context: bool) -> tuple[Parameter, ...]:
    context = plan.context.values() if in_context else ()
    members = {"block": tuple(block.members.values() if block else ()), "context": tuple(context)}
    return tuple(Parameter(n, "struct", members=m) for n, m in members.items() if m)


def _on_parameters(
    plan: Plan, block: BlockPlan | None, value: Expr, arguments: Mapping[str, str] = {}
) -> Expr:
    names = {name: Input(member, "context") for name, member in plan.context.items()}
    fields = {n: Input(member, "block") for n, member in block.members.items()} if block else {}
    renamed = [*names.items(), *arguments.items(), *fields.items()]
    return _total(e.substitute(value, {name: e.var(other) for name, other in renamed}))


def _routine(plan: Plan, block: BlockPlan | None, routine: Routine) -> Counterpart:
    scalars = map(Parameter, routine.arguments.values())
    return Counterpart(
        (*_subjects(plan, block, routine.takes_context), *scalars),
        _on_parameters(plan, block, routine.value, routine.arguments),
    )


def _methods(plan: Plan, block: BlockPlan) -> Iterator[tuple[str, Counterpart]]:
    variant, words, subject = block.variant, plan.family.words, _subjects(plan, block, False)
    if plan.family.selector:
        yield "is", Counterpart((_words(plan),), variant.on_words(variant.selected, words))
    fields = {
        block.members[n]: slot.read(words[slot.word_index]) for n, slot in variant.slots.items()
    }
    yield "decode", Counterpart((_words(plan),), fields)
    for method, in_context in (("first_broken", False), ("first_broken_in", True)):
        if block.has_context or not in_context:
            number = _on_parameters(plan, block, _first_broken(plan, block, in_context))
            yield method, Counterpart(_subjects(plan, block, in_context), number)
    fits = _on_parameters(plan, block, block.fits)
    yield "fits", Counterpart(subject, fits)
    packed = dict.fromkeys(words, e.ZERO)
    for name, slot in variant.slots.items():
        word, member = words[slot.word_index], e.var(Input(block.members[name], "block"))
        packed[word] = e.binary(Op.OR, packed[word], slot.placed(member))
    holds = _on_parameters(plan, block, e.all_of(r.expr for r in block.judged(in_context=False)))
    for method, allowed in (("pack", fits), ("encode", e.both(holds, fits))):
        writes: dict[str, Expr] = {w.name: e.choose(allowed, v, w) for w, v in packed.items()}
        yield method, Counterpart((*subject, _words(plan)), allowed, writes)


def _first_broken(plan: Plan, block: BlockPlan, in_context: bool) -> Expr:
    number = e.ZERO
    for rule in reversed(block.judged(in_context=in_context)):
        number = e.choose(rule.expr, number, e.const(plan.rule_numbers[rule.name].value))
    return number
