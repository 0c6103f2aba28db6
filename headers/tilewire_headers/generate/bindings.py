"""What a generated header must compute, so that `check` proves it like any other header."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName, IntType, Operator
from tilewire.layout import Family, Header
from tilewire.layout.header import Counterpart, Parameter
from tilewire_headers.generate.c import c_header_name, helpers_used
from tilewire_headers.generate.plan import BlockPlan, FamilyPlan, GeneratedFunction, plan_of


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


def _functions(plan: FamilyPlan) -> Iterator[tuple[str, Counterpart]]:
    for helper in helpers_used(plan):
        op, left, right = helper
        value = _with_guards(e.binary(op, e.var("a", type=left), e.var("b", type=right)))
        parameters = _scalar("a", left), _scalar("b", right)
        yield f"{plan.prefix}_{helper.name}", Counterpart(parameters, value)
    for routine in plan.free.values():
        yield routine.c_name, _routine(plan, None, routine)
    for block in plan.blocks:
        for routine in block.routines:
            yield routine.c_name, _routine(plan, block, routine)
        for method, counterpart in _methods(plan, block):
            yield block.c_methods[method], counterpart
    yield (
        f"{plan.prefix}_accepts",
        Counterpart((_words(plan),), _with_guards(plan.family.verdict())),
    )
    if not plan.family.is_plain:
        yield from _byte_functions(plan)


def _byte_functions(plan: FamilyPlan) -> Iterator[tuple[str, Counterpart]]:
    words, data = _words(plan), Parameter("bytes", "bytes", plan.family.size_bytes)
    loaded: dict[str, Expr] = dict.fromkeys(words.inputs, e.ZERO)
    stored: dict[str, Expr] = {}
    for index, byte in enumerate(data.inputs):
        word, shift = plan.family.words[index // 4], e.const(index % 4 * 8)
        part = e.binary(Operator.SHL, e.var(byte, 0xFF), shift)
        loaded[word.name] = e.binary(Operator.OR, loaded[word.name], part)
        stored[byte] = e.binary(Operator.AND, e.binary(Operator.SHR, word, shift), e.const(0xFF))
    yield f"{plan.prefix}_load", Counterpart((data, words), None, loaded)
    yield f"{plan.prefix}_store", Counterpart((words, data), None, stored)


def _scalar(name: str, kind: IntType) -> Parameter:
    return Parameter(name, types={name: kind})


def _with_guards(root: Expr) -> Expr:
    """The same value with its guards spelled out, so that `check` excuses no input as undefined."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        result = e.rebuilt(node, args)
        if node.op in (Operator.DIV, Operator.MOD):
            by_zero = e.const(node.type.wrap(-1), node.type) if node.op is Operator.DIV else args[0]
            if node.type.signed:  # MIN / -1 is spelled out as well, as the helper has it
                zero = e.const(0, node.type)
                negated = e.binary(Operator.SUB, zero, args[0]) if node.op is Operator.DIV else zero
                result = e.choose(
                    e.binary(Operator.EQ, args[1], e.const(-1, node.type)), negated, result
                )
            return e.choose(e.truth(args[1]), result, by_zero)
        if node.op in (Operator.SHL, Operator.SHR):
            bits, is_filled = node.type.bits, node.op is Operator.SHR and node.type.signed
            emptied = (
                e.binary(Operator.SHR, args[0], e.const(bits - 1))
                if is_filled
                else e.const(0, node.type)
            )
            return e.choose(e.binary(Operator.LT, args[1], e.const(bits)), result, emptied)
        return result

    return e.fold(root, visit)


def _words(plan: FamilyPlan) -> Parameter:
    return Parameter("words", "words", plan.family.word_count)


def _subjects(plan: FamilyPlan, block: BlockPlan | None, in_context: bool) -> tuple[Parameter, ...]:
    fields = {m: block.variant.slots[n].type for n, m in block.members.items()} if block else {}
    context = {m: plan.context_types[n] for n, m in plan.context.items() if in_context}
    return tuple(
        Parameter(
            owner, "struct", 0, tuple(types), {InputName(m, owner): t for m, t in types.items()}
        )
        for owner, types in (("block", fields), ("context", context))
        if types
    )


def _on_parameters(
    plan: FamilyPlan, block: BlockPlan | None, value: Expr, arguments: Mapping[str, str] = {}
) -> Expr:
    names = {name: InputName(member, "context") for name, member in plan.context.items()}
    fields = {n: InputName(member, "block") for n, member in block.members.items()} if block else {}
    renamed: dict[str, str] = dict([*names.items(), *arguments.items(), *fields.items()])
    used = (variable for variable in e.variables(value) if variable.name in renamed)
    return _with_guards(
        e.substitute(value, {v.name: e.var(renamed[v.name], type=v.type) for v in used})
    )


def _routine(plan: FamilyPlan, block: BlockPlan | None, routine: GeneratedFunction) -> Counterpart:
    scalars = (_scalar(name, kind) for name, kind in routine.parameters.items())
    return Counterpart(
        (*_subjects(plan, block, routine.takes_context), *scalars),
        _on_parameters(plan, block, routine.value, routine.arguments),
    )


def _methods(plan: FamilyPlan, block: BlockPlan) -> Iterator[tuple[str, Counterpart]]:
    variant, words, subject = block.variant, plan.family.words, _subjects(plan, block, False)
    if plan.family.selector:
        yield "is", Counterpart((_words(plan),), variant.on_words(variant.selected, words))
    fields = {block.members[n]: slot.value(words) for n, slot in variant.slots.items()}
    yield "decode", Counterpart((_words(plan),), fields)
    for method, in_context in (("first_broken", False), ("first_broken_in", True)):
        if block.has_context or not in_context:
            number = _on_parameters(plan, block, _first_broken(plan, block, in_context))
            yield method, Counterpart(_subjects(plan, block, in_context), number)
    fits = _on_parameters(plan, block, block.fits)
    yield "fits", Counterpart(subject, fits)
    packed = dict.fromkeys(words[: len(block.packed)], e.ZERO)
    for name, slot in variant.slots.items():
        member = e.var(InputName(block.members[name], "block"), type=slot.type)
        for index, part in slot.stored(member).items():
            packed[words[index]] = e.binary(Operator.OR, packed[words[index]], part)
    holds = e.all_of(rule.expr for rule in block.judged(in_context=False))
    if variant.layout.has_unions:
        holds = variant.on_words(holds, block.packed)
    holds = _on_parameters(plan, block, holds)
    for method, allowed in (("pack", fits), ("encode", e.both(holds, fits))):
        writes: dict[str, Expr] = {w.name: e.choose(allowed, v, w) for w, v in packed.items()}
        yield method, Counterpart((*subject, _words(plan)), allowed, writes)


def _first_broken(plan: FamilyPlan, block: BlockPlan, in_context: bool) -> Expr:
    number = e.ZERO
    for rule in reversed(block.judged(in_context=in_context)):
        number = e.choose(rule.expr, number, e.const(plan.rule_numbers[rule.name].value))
    return number
