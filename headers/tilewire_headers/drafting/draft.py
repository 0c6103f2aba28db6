"""`tilewire init`: write the text of a schema from a header's struct or from its constants."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire.expr.nodes import WORD_BITS
from tilewire_headers.check.constants import wire_value
from tilewire_headers.check.dependencies import problems_of
from tilewire_headers.check.struct_members import (
    TARGET_DEPENDENT,
    find_struct,
    members_of,
    without_indices,
)
from tilewire_headers.drafting.from_constants import plan_from_constants
from tilewire_headers.drafting.from_struct import StructDraft
from tilewire_headers.drafting.getters import getter_macros
from tilewire_headers.drafting.plan import DraftField, DraftLayout, name_parts
from tilewire_headers.drafting.source import bracketed, comment, literal, number, some
from tilewire_headers.findings import count
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.header import HeaderConstant
from tilewire_headers.reader.types import CRecord, bare_name
from tilewire_headers.shaping_arms import arms_that_shape

MOST_CONSTANTS = 100
"""A draft copies no more constants than this that belong to no field."""

_WHOLE_BYTES = {8: "Int8ul", 16: "Int16ul", 32: "Int32ul"}
_TEMPLATE = '''\
"""A schema drafted by `tilewire init`.

Its numbers were copied from the header, so `check` finds later drift and no present mistake.
Read each field against what the device does.
"""

{imports}

from tilewire.layout import {layout_imports}

# Not inferred:
{doubts}

{block}

RULES = Rules()

HEADER = {header}

FAMILY = Family({name}, {block_name}, rules=RULES, headers=[HEADER])
'''
_CLASS = '\nclass Block(NamedTuple):\n    """TODO: what a block asks for."""\n\n{}\n'
_ALWAYS_MISSING = "Meanings, what a zero stands for, rules, operands and the opcode."


class SchemaDraft(NamedTuple):
    """A drafted schema's source, with its fields and the list of what could not be inferred."""

    text: str
    fields: list[DraftField]
    not_inferred: list[str]
    size_bytes: int


def draft_schema(
    header: CHeader, *, name: str | None = None, prefix: str = "", struct: str | None = None
) -> SchemaDraft:
    """Draft a family from the constants that start with `prefix`, or from a struct."""
    file_stem = name_parts(Path(header.name).stem)
    name = name or "-".join(p for p in file_stem if p not in ("protocol", "proto")) or "draft"
    found = header.constants | {
        n: c for n, c in header.variables.items() if c.place.file == header.name
    }
    constants = {n: _copied_value(c) for n, c in found.items() if n.startswith(prefix)}
    if struct is not None:
        return _from_struct(header, name, _readable_struct(header, struct), constants, prefix)
    records = [record for record in header.records.values() if record.place.file == header.name]
    structs = ", ".join(bare_name(record.name) for record in records)
    unsigned = {c_name: wire_value(value, 64) for c_name, value in constants.items()}
    plan = plan_from_constants(unsigned, header.source.data.decode(errors="replace"))
    if plan.word_count:
        if records and not plan.word_names and not prefix:
            plan.doubts.append(f"The block may be one of its structs (see --struct): {structs}.")
        return _from_plan(header, name, plan, constants, complete=len(constants) == len(found))
    if len(records) == 1 and not prefix:
        return _from_struct(header, name, _readable_struct(header, records[0].name), constants)
    advice = f"pass --struct with one of {structs}" if records else "`tilewire lock` needs none"
    among = f" among the constants that start with {prefix}" if prefix else ""
    problem = next(header.problems(), None)
    unread = f"; {problem.name} could not be read: {problem.reason}" if problem else ""
    raise CannotCheckError(
        f"{header.name}: found no word indices or bit fields{among}; {advice}{unread}"
    )


def _copied_value(constant: HeaderConstant) -> int:
    """The number that a draft has for a constant. A negative `int` becomes its 32-bit word."""
    return wire_value(constant.value) if constant.type.bits <= WORD_BITS else constant.value


def _readable_struct(header: CHeader, name: str) -> CRecord:
    """Find a struct. It is an error if anything that its layout depends on could not be read."""
    if problems := problems_of(header, name):
        missing = some(list(header.missing_includes))
        remedy = f"; pass -I for the includes that were not found: {missing}" if missing else ""
        raise CannotCheckError(f"{name} cannot be drafted: {problems[0]}{remedy}")
    try:
        return find_struct(header, name)
    except InputError as error:
        raise InputError(f"{header.name}: {error}") from error


def _from_struct(
    header: CHeader, name: str, record: CRecord, constants: Mapping[str, int], prefix: str = ""
) -> SchemaDraft:
    fields = [
        DraftField(leaf.name, *divmod(leaf.offset_bits, WORD_BITS), leaf.width_bits)
        for leaf in members_of(record)
    ]
    struct = StructDraft(header, record)
    doubts = [*dict.fromkeys(struct.doubts), _ALWAYS_MISSING]
    if prefix and not constants:
        doubts.append(f"No constant starts with {prefix}, so --prefix binds none.")
    bound = _bound_constants(header, struct, constants, doubts)
    options = [f"layout={literal(record.name)}", bound]
    scalars = members_of(record, with_tail=True)
    if c_types := {without_indices(s.path): s.c_type for s in scalars if s.c_type}:
        rows = (f"{literal(member)}: {literal(c_type)}" for member, c_type in c_types.items())
        options.append(bracketed("c_types={", rows, "}"))
    if varying := [member for member, c_type in c_types.items() if c_type in TARGET_DEPENDENT]:
        doubts.append(
            f"The size or sign of {some(varying)} depends on the target. Check with a --target for "
            "each machine."
        )
    if arms := list(dict.fromkeys(a.directive for a in arms_that_shape([header], record.name))):
        options.append(bracketed("skipped_arms=[", map(literal, arms), "]"))
        doubts.append(f"The layout is this build's alone. It may differ under {some(arms)}.")
    doubts += _unread_notes(header)
    text = _TEMPLATE.format(
        imports=_import(struct.imports),
        layout_imports="Family, Header, Rules",
        doubts="\n".join(map(comment, doubts)),
        block="\n\n".join(struct.definitions),
        header=_header(header, options),
        name=literal(name),
        block_name="BLOCK",
    )
    return SchemaDraft(text, fields, doubts, record.size_bytes or 0)


def _from_plan(
    header: CHeader, name: str, plan: DraftLayout, constants: Mapping[str, int], *, complete: bool
) -> SchemaDraft:
    fields = _without_sign_extended_masks(header, plan, plan.layout())
    bound = {c_name for item in fields for c_name in item.c_names.values()}
    others = {c_name: value for c_name, value in constants.items() if c_name not in bound}
    functions = [n for n, f in header.functions.items() if f.place.file == header.name]
    doubts = [*plan.doubts, _ALWAYS_MISSING]
    if any("c_word" in item.c_names and item.width_bits == 32 for item in fields):
        doubts.append("A word with no shift or mask is one field, although code may split it.")
    if unused := [item.name for item in fields if item.name.startswith("unused_")]:
        doubts.append(
            f"Nothing names the bits of {some(unused)}; they are reserved, so must be zero."
        )
    if len(others) > MOST_CONSTANTS:
        doubts.append(f"{len(others)} constants belong to no field, and are not bound.")
        others, complete = {n: v for n, v in others.items() if n in plan.offset_names}, False
    elif others:
        doubts.append(
            f"{len(others)} constants belong to no field; they are listed with their values."
        )
    if functions and complete:
        doubts.append(f"`check` fails until each function has a counterpart: {some(functions)}.")
    doubts += _unread_notes(header)
    wide = plan.wide_registers(fields)
    if wide and not plan.has_words:
        getters = getter_macros(header, fields, 2 * WORD_BITS)
    else:
        in_wide = {field_name for names in wide.values() for field_name in names}
        getters = getter_macros(header, [f for f in fields if f.name not in in_wide], WORD_BITS)
    entries = [f"{literal(m)}: Getter({literal(f)}, from_word=True)" for m, f in getters.items()]
    entries += [f"# {literal(function)}: ..." for function in functions if complete]
    options = [_constants(others), bracketed("functions={", entries, "}")]
    if not complete:
        options.append("complete=False")
    if wide:
        rows = (f"{literal(n)}: [{', '.join(map(literal, names))}]" for n, names in wide.items())
        options.append(bracketed("members={", rows, "}") if plan.has_words else "word_bits=64")
    types = {_construct(item).partition("(")[0] for item in fields}
    text = _TEMPLATE.format(
        imports=f"from typing import Annotated, NamedTuple\n\n{_import(types)}",
        layout_imports=f"Family, Field, {'Getter, ' if getters else ''}Header, Rules",
        doubts="\n".join(map(comment, doubts)),
        block=_CLASS.format("\n".join(map(_declaration, fields))),
        header=_header(header, options),
        name=literal(name),
        block_name="Block",
    )
    return SchemaDraft(text, fields, doubts, 4 * plan.word_count)


def _without_sign_extended_masks(
    header: CHeader, plan: DraftLayout, fields: list[DraftField]
) -> list[DraftField]:
    """The fields, less their masks such as `1 << 31` that C extends over a 64-bit register."""
    in_wide = {name for names in plan.wide_registers(fields).values() for name in names}
    negative = {
        name
        for name, constant in header.all_constants.items()
        if constant.value < 0 and constant.type.bits <= WORD_BITS
    }
    kept = []
    for item in fields:
        extended = negative & {*item.c_names.values()} if item.name in in_wide else set()
        plan.doubts += [
            f"{name} is a negative int, so it also covers the upper half of its 64-bit register. "
            f"It is not bound to {item.name}."
            for name in sorted(extended)
        ]
        c_names = {option: name for option, name in item.c_names.items() if name not in extended}
        kept.append(item._replace(c_names=c_names))
    return kept


def _bound_constants(
    header: CHeader, struct: StructDraft, constants: Mapping[str, int], doubts: list[str]
) -> str:
    """The `constants` option of a struct's draft. What it leaves out is added to `doubts`."""
    unreadable = {problem.name for problem in header.problems()}
    others = {name: value for name, value in constants.items() if name not in unreadable}
    tables, varying = [], []
    for variable, enumeration in struct.enumerations.items():
        scope = enumeration.scope
        names = {scope + name for name in enumeration.values}
        others = {name: value for name, value in others.items() if name not in names}
        if arms_that_shape([header], *names):
            varying += sorted(names)
        elif unreadable.isdisjoint(names):
            scoped = f"{{{literal(scope)} + name: value for name, value in {variable}.items()}}"
            tables.append(f"**{scoped if scope else variable}")
    if len(others) > MOST_CONSTANTS:
        doubts.append(f"{len(others)} other constants are not bound; --prefix chooses some.")
        others = {}
    varying += [name for name in others if arms_that_shape([header], name)]
    if varying:
        doubts.append(f"These may differ in another build, and are not bound: {some(varying)}.")
    return _constants({n: value for n, value in others.items() if n not in varying}, tables)


def _unread_notes(header: CHeader) -> Iterator[str]:
    """A line for each thing in the header that could not be read."""
    if header.missing_includes:
        yield f"These includes were not found (see -I): {some(list(header.missing_includes))}."
    problems = list(header.problems())
    yield from (f"{problem.name} could not be read: {problem.reason}" for problem in problems[:5])
    if problems[5:]:
        yield f"`check` names {count(len(problems) - 5, 'more declaration')} that cannot be read."


def _import(names: set[str]) -> str:
    line = f"from construct import {', '.join(sorted(names))}"
    return line if len(line) <= 100 else bracketed("from construct import (", sorted(names), ")")


def _header(header: CHeader, options: Sequence[str]) -> str:
    return bracketed("Header(", [literal(Path(header.name).name), *options], ")")


def _constants(values: Mapping[str, int], tables: Sequence[str] = ()) -> str:
    rows = (f"{literal(name)}: {number(value)}" for name, value in values.items())
    return bracketed("constants={", [*tables, *rows], "}")


def _construct(item: DraftField) -> str:
    if item.bit_offset % 8 == 0 and item.width_bits in _WHOLE_BYTES:
        return _WHOLE_BYTES[item.width_bits]
    return "Bit" if item.width_bits == 1 else f"BitsInteger({item.width_bits})"


def _declaration(item: DraftField) -> str:
    options = [str(item.word_index), '"Unassigned"' if item.is_reserved else '"TODO"']
    if item.bit_offset:
        options.append(f"bit={item.bit_offset}")
    if item.is_reserved:
        options.append('kind="reserved"')
    options += [f"{option}={literal(c_name)}" for option, c_name in item.c_names.items()]
    start, inside = (
        f"    {item.name}: Annotated[int, {_construct(item)}, Field(",
        ", ".join(options),
    )
    if len(start + inside) + len(")] = 0") > 100:
        lines = textwrap.wrap(inside, 92 - len(")] = 0"), break_long_words=False)
        inside = "".join(f"\n        {line}" for line in lines)
    return f"{start}{inside})] = 0"
