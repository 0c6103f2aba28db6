"""From a header to the text of a schema."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire.expr.nodes import WORD_BITS
from tilewire_headers.check.constants import wire_value
from tilewire_headers.check.dependencies import problems_of
from tilewire_headers.check.struct_members import find_struct, members_of
from tilewire_headers.drafting.from_constants import plan_from_constants
from tilewire_headers.drafting.from_struct import StructDraft
from tilewire_headers.drafting.plan import DraftField, DraftLayout, name_parts
from tilewire_headers.drafting.source import bracketed, comment, literal, number, some
from tilewire_headers.findings import count
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.types import CRecord
from tilewire_headers.reading_findings import unread_arms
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

from tilewire.layout import Family, {field}Header, Rules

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
    """A schema's source, with what it holds and what it lacks."""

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
    constants = {n: wire_value(c.value) for n, c in found.items() if n.startswith(prefix)}
    if struct is not None:
        return _from_struct(header, name, _readable_struct(header, struct), constants)
    records = [record for record in header.records.values() if record.place.file == header.name]
    structs = ", ".join(record.name.rpartition(" ")[2] for record in records)
    plan = plan_from_constants(constants, header.source.data.decode(errors="replace"))
    if plan.word_count:
        if records and not plan.word_names and not prefix:
            plan.doubts.append(f"The block may be one of its structs (see --struct): {structs}.")
        return _from_plan(header, name, plan, constants, complete=len(constants) == len(found))
    if len(records) == 1 and not prefix:
        return _from_struct(header, name, _readable_struct(header, records[0].name), constants)
    advice = f"pass --struct with one of {structs}" if records else "`tilewire lock` needs none"
    among = f" among the constants that start with {prefix}" if prefix else ""
    unread = "".join(f"; {p.name} could not be read: {p.reason}" for p in [*header.problems()][:1])
    raise CannotCheckError(
        f"{header.name}: found no word indices or bit fields{among}; {advice}{unread}"
    )


def _readable_struct(header: CHeader, name: str) -> CRecord:
    """The struct, unless something that its layout may depend on could not be read."""
    if problems := problems_of(header, name):
        raise CannotCheckError(f"{name} cannot be drafted: {problems[0]}")
    try:
        return find_struct(header, name)
    except InputError as error:
        raise InputError(f"{header.name}: {error}") from error


def _from_struct(
    header: CHeader, name: str, record: CRecord, constants: Mapping[str, int]
) -> SchemaDraft:
    fields = [
        DraftField(leaf.name, *divmod(leaf.offset_bits, WORD_BITS), leaf.width_bits)
        for leaf in members_of(record)
    ]
    struct = StructDraft(header, record)
    named = {e.scope + n for e in struct.enumerations.values() for n in e.values}
    unsure = _unsure_constants(header)
    others = {n: v for n, v in constants.items() if n not in named | unsure}
    tables = [
        f"**{{{literal(e.scope)} + name: value for name, value in {variable}.items()}}"
        if e.scope
        else f"**{variable}"
        for variable, e in struct.enumerations.items()
        if unsure.isdisjoint(e.scope + n for n in e.values)
    ]
    doubts = [*dict.fromkeys(struct.doubts), _ALWAYS_MISSING]
    if len(others) > MOST_CONSTANTS:
        doubts.append(f"{len(others)} other constants are not bound; --prefix chooses some.")
        others = {}
    options = [f"layout={literal(record.name)}", _constants(others, tables)]
    if arms := list(dict.fromkeys(a.directive for a in arms_that_shape([header], record.name))):
        options.append(bracketed("skipped_arms=[", map(literal, arms), "]"))
        doubts.append(f"The layout is this build's alone. It may differ under {some(arms)}.")
    doubts += _unread(header)
    text = _TEMPLATE.format(
        imports=_import(struct.imports),
        field="",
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
    fields = plan.layout()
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
    doubts += _unread(header)
    waiting = (f"# {literal(function)}: ..." for function in functions if complete)
    options = [_constants(others), bracketed("functions={", waiting, "}")]
    options += [] if complete else ["complete=False"]
    if wide := plan.wide_registers(fields):
        rows = (f"{literal(n)}: [{', '.join(map(literal, names))}]" for n, names in wide.items())
        options.append(bracketed("members={", rows, "}") if plan.has_words else "word_bits=64")
    types = {_construct(item).partition("(")[0] for item in fields}
    text = _TEMPLATE.format(
        imports=f"from typing import Annotated, NamedTuple\n\n{_import(types)}",
        field="Field, ",
        doubts="\n".join(map(comment, doubts)),
        block=_CLASS.format("\n".join(map(_declaration, fields))),
        header=_header(header, options),
        name=literal(name),
        block_name="Block",
    )
    return SchemaDraft(text, fields, doubts, 4 * plan.word_count)


def _unsure_constants(header: CHeader) -> set[str]:
    """Constants that another build may define otherwise, or that mean two things."""
    arms = unread_arms([header])
    conditional = {
        n for arm in arms for n in arm.names() & header.visible.keys() if arm.declares(n)
    }
    return conditional | {problem.name for problem in header.problems()}


def _unread(header: CHeader) -> Iterator[str]:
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
    options += [f"bit={item.bit_offset}"] if item.bit_offset else []
    options += ['kind="reserved"'] if item.is_reserved else []
    options += [f"{option}={literal(c_name)}" for option, c_name in item.c_names.items()]
    start, inside = (
        f"    {item.name}: Annotated[int, {_construct(item)}, Field(",
        ", ".join(options),
    )
    if len(start + inside) + len(")] = 0") > 100:
        lines = textwrap.wrap(inside, 92 - len(")] = 0"), break_long_words=False)
        inside = "".join(f"\n        {line}" for line in lines)
    return f"{start}{inside})] = 0"
