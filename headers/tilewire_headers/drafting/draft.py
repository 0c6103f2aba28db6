"""From a header to the text of a schema."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, unknown_name
from tilewire_headers.check.constants import wire_value
from tilewire_headers.drafting.from_constants import plan_from_constants
from tilewire_headers.drafting.from_struct import plan_from_struct
from tilewire_headers.drafting.plan import DraftField, Plan, name_parts
from tilewire_headers.reader import CHeader

_WHOLE_BYTES = {8: "Int8ul", 16: "Int16ul", 32: "Int32ul"}
_TEMPLATE = '''\
"""A schema drafted by `tilewire init`.

Its numbers were copied from the header, so `check` finds later drift and no present mistake.
Read each field against what the device does.
"""

from typing import Annotated, NamedTuple

from construct import {types}

from tilewire.layout import Family, Field, Header, Rules

# Not inferred:
{doubts}


class Block(NamedTuple):
    """TODO: what a block asks for."""

{fields}


RULES = Rules()

HEADER = Header(
    {file_name},
    constants={{{constants}}},
    functions={{{functions}}},
)

FAMILY = Family({name}, Block, rules=RULES, headers=[HEADER])
'''


class Draft(NamedTuple):
    """A schema's source, with what it holds and what it lacks."""

    text: str
    fields: list[DraftField]
    not_inferred: list[str]


def draft_schema(
    header: CHeader, *, name: str | None = None, prefix: str = "", struct: str | None = None
) -> Draft:
    """Draft a family from the constants that start with `prefix`, or from a struct."""
    constants = {c.name: wire_value(c.value) for c in header.constants.values()}
    plan = _plan(header, constants, prefix, struct)
    fields = plan.layout()
    bound = {c_name for item in fields for c_name in item.c_names.values()}
    others = {c_name: value for c_name, value in constants.items() if c_name not in bound}
    functions = [
        n for n, function in header.functions.items() if function.place.file == header.name
    ]
    doubts = [*plan.doubts, *_gaps(header, fields, others, functions)]
    file_name = Path(header.name).name
    stem = "_".join(p for p in name_parts(Path(file_name).stem) if p not in ("protocol", "proto"))
    text = _TEMPLATE.format(
        types=", ".join(sorted({_construct(item).partition("(")[0] for item in fields})),
        doubts="\n".join(map(_comment, doubts)),
        fields="\n".join(map(_declaration, fields)),
        file_name=_literal(file_name),
        constants=_entries(
            f"{_literal(n)}: {v if v < 256 else hex(v)}," for n, v in others.items()
        ),
        functions=_entries(f"# {_literal(function)}: ...," for function in functions),
        name=_literal(name or stem.replace("_", "-") or "draft"),
    )
    return Draft(text, fields, doubts)


def _plan(header: CHeader, constants: Mapping[str, int], prefix: str, struct: str | None) -> Plan:
    records = {n: r for n, r in header.records.items() if r.place.file == header.name}
    if struct is not None:
        known = {n: t for n, t in header.scope.types.items() if t in header.records.values()}
        known |= {n.rpartition(" ")[2]: record for n, record in header.records.items()}
        if struct not in known:
            raise unknown_name("struct", struct, known)
        return plan_from_struct(known[struct])  # type: ignore[arg-type]
    chosen = {name: value for name, value in constants.items() if name.startswith(prefix)}
    plan = plan_from_constants(chosen, header.source.data.decode(errors="replace"))
    structs = ", ".join(name.rpartition(" ")[2] for name in records)
    if plan.word_count:
        if records and not plan.word_names:
            plan.doubts.append(f"The block may be one of its structs (see --struct): {structs}.")
        return plan
    if len(records) == 1 and not prefix:
        return plan_from_struct(*records.values())
    advice = f"pass --struct with one of {structs}" if records else "`tilewire lock` needs none"
    among = f" among the constants that start with {prefix}" if prefix else ""
    raise CannotCheckError(f"{header.name}: found no word indices or bit fields{among}; {advice}")


def _gaps(
    header: CHeader, fields: list[DraftField], others: Mapping[str, int], functions: list[str]
) -> Iterable[str]:
    yield "Meanings, what a zero stands for, rules, operands and the opcode."
    if any("c_word" in item.c_names and item.width_bits == 32 for item in fields):
        yield "A word with no shift or mask is one field, although code may split it."
    if unused := [item.name for item in fields if item.name.startswith("unused_")]:
        yield f"Nothing names the bits of {_some(unused)}; they are reserved, so must be zero."
    if others:
        yield f"{len(others)} constants belong to no field; they are listed with their values."
    if functions:
        yield f"`check` fails until each function has a counterpart: {_some(functions)}."
    if header.missing_includes:
        yield f"These includes were not found (see -I): {_some(list(header.missing_includes))}."
    for problem in header.problems():
        yield f"{problem.name} could not be read: {problem.reason}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _literal(text: str) -> str:
    return json.dumps(text) if text.isascii() else ascii(text)


def _comment(text: str) -> str:
    printable = ascii(text)[1:-1] if not text.isprintable() else text
    return textwrap.fill(printable, 100, initial_indent="# - ", subsequent_indent="#   ")


def _entries(lines: Iterable[str]) -> str:
    text = "".join(f"\n        {line}" for line in lines)
    return text and f"{text}\n    "


def _construct(item: DraftField) -> str:
    if item.bit_offset % 8 == 0 and item.width_bits in _WHOLE_BYTES:
        return _WHOLE_BYTES[item.width_bits]
    return "Bit" if item.width_bits == 1 else f"BitsInteger({item.width_bits})"


def _declaration(item: DraftField) -> str:
    options = [str(item.word_index), '"Unassigned"' if item.is_reserved else '"TODO"']
    options += [f"bit={item.bit_offset}"] if item.bit_offset else []
    options += ['kind="reserved"'] if item.is_reserved else []
    options += [f"{option}={_literal(c_name)}" for option, c_name in item.c_names.items()]
    start, inside = (
        f"    {item.name}: Annotated[int, {_construct(item)}, Field(",
        ", ".join(options),
    )
    if len(start + inside) + len(")] = 0") > 100:
        lines = textwrap.wrap(inside, 92 - len(")] = 0"), break_long_words=False)
        inside = "".join(f"\n        {line}" for line in lines)
    return f"{start}{inside})] = 0"
