"""Generates the tables through which the C and Rust testees call generated code.

A provider is one such table, for one block class. Its entries are the fields, rules and formulas
that it can compute. conformance/testees/c/testee.h declares its C form.
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntFlag
from typing import Any, NamedTuple

from tilewire.expr.nodes import IntType
from tilewire.layout import Family
from tilewire.layout.variant import Variant
from tilewire_conformance.testees.wire import token
from tilewire_headers.generate import c_header_name
from tilewire_headers.generate.c_helpers import rust_type
from tilewire_headers.generate.expressions import CPrinter, RustPrinter
from tilewire_headers.generate.formulas import context_inputs
from tilewire_headers.generate.plan import BlockPlan, FamilyPlan, GeneratedFunction, plan_of


class Role(IntFlag):
    """The kinds of request that an entry can answer. testee.h explains each."""

    VALUE = 1
    FIELD = 2
    RULE = 4
    VERDICT = 8
    CLAUSE = 16
    FORMULA = 32
    SIGNED = 64

    def of_type(self, kind: IntType) -> "Role":
        """These roles, with SIGNED added if the entry's values have a signed type."""
        return self | Role.SIGNED if kind.signed else self


class ProviderEntry(NamedTuple):
    """A named value, and the source text that computes it from `words` and `inputs`."""

    roles: Role
    name: str
    c: str
    rust: str = ""
    needs: Sequence[str] = ()
    argument_count: int = 0
    only: Sequence[int] | None = None


def c_provider(
    symbol: str,
    family: Family[Any],
    entries: Sequence[ProviderEntry],
    *,
    prologue: Sequence[str] = (),
    encode: Sequence[str] = (),
    takes: str = "",
    word_count: int | None = None,
    has_tail: bool = False,
    configuration: str | None = None,
) -> str:
    """The C source of one `testee_provider`. `configuration` is given only for a real header."""
    rows, cases, lists = [], [], []
    for index, entry in enumerate(entries):
        only = f"{symbol}_only{index}" if entry.only else "NULL"
        if entry.only:
            values = ", ".join(f"{value}u" for value in entry.only)
            lists.append(f"static const uint64_t {only}[] = {{{values}}};")
        names = f'"{token(entry.name)}", "{",".join(map(token, entry.needs))}"'
        rows.append(f"{{{int(entry.roles)}, {names}, {only}, {entry.argument_count}}},")
        cases.append(f"case {index}: {{ {entry.c} }}")
    parts = [
        f'"{token(family.name)}"',
        '"generated", NULL' if configuration is None else f'"header", "{token(configuration)}"',
        f"{word_count or family.word_count}, {int(has_tail)}, {symbol}_entries, {len(entries)}",
        f"{symbol}_takes" if takes else "NULL",
        f"{symbol}_compute",
        f"{symbol}_encode" if encode else "NULL",
    ]
    lines = [*lists, f"static const testee_entry {symbol}_entries[] = {{", *rows, "};"]
    if takes:
        lines.append(f"static bool {symbol}_takes(const uint32_t *words) {{ return {takes}; }}")
    parameters = "size_t entry, uint32_t *words, const uint64_t *inputs"
    lines += [
        f"static uint64_t {symbol}_compute({parameters}) {{",
        *prologue,
        *("switch (entry) {", *cases, "}", "return 0;", "}"),
    ]
    if encode:
        parameters = "const uint64_t *fields, bool canonical, bool strict, uint32_t *words"
        lines += [f"static int {symbol}_encode({parameters}) {{", *encode, "}"]
    declared = f"const testee_provider {symbol}"
    return "\n".join([*lines, f"extern {declared};", f"{declared} = {{{', '.join(parts)}}};", ""])


def _call(
    plan: FamilyPlan, roles: Role, name: str, routine: GeneratedFunction, *, method: bool = True
) -> ProviderEntry:
    """The entry that calls one generated function, with the context and arguments that it needs."""
    needs = context_inputs(routine.value)
    members = {plan.context[need]: f"inputs[{index}]" for index, need in enumerate(needs)}
    scalars = [f"inputs[{len(needs) + index}]" for index in range(len(routine.arguments))]
    pointers = ["&block"] if method else []
    if needs:
        pointers.append("&context")
    in_c = ", ".join(pointers + scalars)
    filled = "".join(f"context.{member} = {value}; " for member, value in members.items())
    declared = f"static {plan.prefix}_context context; " if needs else ""
    named = "".join(f"{member}: {value} as _, " for member, value in members.items())
    in_rust = ", ".join(
        ([f"&Context {{ {named}..Default::default() }}"] if needs else [])
        + [f"{s} as _" for s in scalars]
    )
    return ProviderEntry(
        roles.of_type(routine.value.type),
        name,
        f"{declared}{filled}return {routine.c_name}({in_c});",
        f"{'block.' if method else f'tilewire::{plan.module}::'}{routine.name}({in_rust}) as i128",
        needs,
        len(scalars),
    )


def _entries(plan: FamilyPlan, block: BlockPlan) -> Iterator[ProviderEntry]:
    """A block class's entries. Fields come first, so that they have their members' indices."""
    for name, member in block.members.items():
        roles = (Role.VALUE | Role.FIELD).of_type(block.variant.slots[name].type)
        yield ProviderEntry(roles, name, f"return block.{member};", f"block.{member} as i128")
    for name, routine in block.effective.items():
        yield _call(plan, Role.VALUE, name, routine)
    for rule, routine in block.rules.items():
        is_clause = rule.needs and rule.level in plan.family.verdict_levels
        yield _call(plan, Role.RULE | Role.CLAUSE if is_clause else Role.RULE, rule.name, routine)
    for name, routine in block.computed.items():
        yield _call(plan, Role.FORMULA, name, routine)
    for name, routine in plan.free.items():
        yield _call(plan, Role.FORMULA, name, routine, method=False)
    yield ProviderEntry(
        Role.VERDICT, "", f"return {plan.prefix}_accepts(words);", "accepts(words) as i128"
    )


def _field_inputs(block: BlockPlan) -> dict[str, str]:
    return {name: f"fields[{index}]" for index, name in enumerate(block.members)}


def _canonical_members(
    plan: FamilyPlan, block: BlockPlan
) -> Iterator[tuple[str, GeneratedFunction]]:
    """Each member that has a canonical spelling, with the function that gives that spelling."""
    for name in plan.family.canonical:
        if name in block.members:
            yield block.members[name], plan.free[f"canonical_{name}"]


def c_unless_selected(variant: Variant, fields: Mapping[str, str]) -> str:
    """A statement that leaves an encoder if `fields` select another block class."""
    typed = {name: f"({variant.slots[name].type}){value}" for name, value in fields.items()}
    return f"if (!({CPrinter('', typed).print(variant.selected)})) return TESTEE_NOT_MINE;"


def _c_encode(plan: FamilyPlan, block: BlockPlan) -> Iterator[str]:
    fields, methods = _field_inputs(block), block.c_methods
    yield f"{block.c_name} block;"
    yield c_unless_selected(block.variant, fields)
    for name, value in fields.items():
        member = f"block.{block.members[name]}"
        yield f"{member} = {value}; if ((uint64_t){member} != {value}) return TESTEE_REFUSED;"
    for member, routine in _canonical_members(plan, block):
        yield f"if (canonical) block.{member} = {routine.c_name}(block.{member});"
    yield f"return strict ? {methods['encode']}(&block, words) : {methods['pack']}(&block, words);"


def generated_c(family: Family[Any], stem: str) -> tuple[str, list[str]]:
    """Source that puts a family's generated header behind providers, and their symbols."""
    plan = plan_of(family)
    symbols = [f"{stem}_{index}" for index in range(len(plan.blocks))]
    providers = (
        c_provider(
            symbol,
            family,
            list(_entries(plan, block)),
            prologue=[f"const {block.c_name} block = {block.c_methods['decode']}(words);"],
            encode=list(_c_encode(plan, block)),
            word_count=len(block.packed),
            has_tail=bool(block.variant.tail),
            takes=f"{block.c_methods['is']}(words)" if family.selector else "",
        )
        for symbol, block in zip(symbols, plan.blocks, strict=True)
    )
    return "\n".join([f'#include "{c_header_name(family)}"', *providers]), symbols


def _rust_provider(plan: FamilyPlan, block: BlockPlan) -> Iterator[str]:
    entries, fields = list(_entries(plan, block)), _field_inputs(block)
    kind, slots = block.rust_name, block.variant.slots
    whole = "let mut all = [0; WORDS]; all[..words.len()].copy_from_slice(words); let words = &all;"
    yield f"{{ use tilewire::{plan.module}::*; crate::Provider {{"
    yield f'family: "{token(plan.family.name)}", word_count: {len(block.packed)},'
    yield f"has_tail: {str(bool(block.variant.tail)).lower()}, entries: &["
    for entry in entries:
        needs = ", ".join(f'"{token(need)}"' for need in entry.needs)
        yield f'crate::Entry {{ roles: {int(entry.roles)}, name: "{token(entry.name)}",'
        yield f"needs: &[{needs}], argument_count: {entry.argument_count} }},"
    takes = f"{kind}::is(words)" if plan.family.selector else "true"
    yield f"], takes: |words| {{ {whole} {takes} }},"
    yield f"compute: |entry, words, inputs| {{ {whole} let block = {kind}::decode(words);"
    yield "match entry {"
    yield from (f"{index} => {entry.rust}," for index, entry in enumerate(entries))
    yield "_ => unreachable!() } }, encode: |fields, canonical, strict| {"
    typed = {name: f"({value} as {rust_type(slots[name].type)})" for name, value in fields.items()}
    yield f"if !({RustPrinter(typed).print(block.variant.selected)}) {{ return None; }}"
    yield f"let mut block = {kind} {{"
    yield from (f"{block.members[name]}: {value}," for name, value in typed.items())
    yield "};"
    for name, value in fields.items():
        yield f"if block.{block.members[name]} as i128 != {value} {{ return Some(None); }}"
    for member, routine in _canonical_members(plan, block):
        yield f"if canonical {{ block.{member} = {routine.name}(block.{member}); }}"
    yield "let words = if strict { block.encode() } else { block.pack() };"
    yield f"Some(words.ok().map(|words| words[..{len(block.packed)}].to_vec())) }} }} }},"


def generated_rust(families: Sequence[Family[Any]]) -> str:
    """The text of `providers.rs`."""
    plans = map(plan_of, families)
    lines = [
        line for plan in plans for block in plan.blocks for line in _rust_provider(plan, block)
    ]
    return "\n".join(
        ["#![allow(unused)]", "pub static ALL: &[crate::Provider] = &[", *lines, "];", ""]
    )
