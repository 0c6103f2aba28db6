"""`tilewire encode`: fields to a block."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.decode_options import descriptor_option
from tilewire.cli.options import (
    build_option,
    complete_family,
    open_catalog,
    schema_option,
    settings_option,
)
from tilewire.cli.output import plain, print_table
from tilewire.errors import InputError
from tilewire.files import require_separate_files, writing
from tilewire.settings import load_settings

if TYPE_CHECKING:
    from tilewire.cli.encode_fields import RequestedBlock
    from tilewire.explain.block import Explanation, Judge
    from tilewire.layout import Family

_EXAMPLES = """\b
Examples:
  tilewire encode descriptor opcode=sem_wait token=7 a0=0x26000 a1=1
  tilewire encode gdnc --fields
  tilewire encode put --schema put.py header.op=write data=1,2,3 mac=hex:02005e100001
  tilewire encode gdnc --from layer.toml first_row=16 --format c
  tilewire encode matmul --from block.json --build full --descriptor a2=20
  tilewire decode gdnc dump.txt --format json | tilewire encode gdnc --from -

Exit status: 0 encoded, 1 a rule refuses the block, 2 a bad name or value.
"""


@click.command(epilog=_EXAMPLES)
@click.argument("family_name", metavar="FAMILY", shell_complete=complete_family)
@click.argument("arguments", metavar="[FIELD=VALUE]...", nargs=-1)
@click.option(
    "--from",
    "source",
    metavar="FILE",
    help="Fields in JSON or TOML, or what `decode --format json` prints. Arguments override them.",
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["hex", "binary", "c", "json"]),
    default="hex",
    show_default=True,
    help="Words, bytes, a C initializer, or the record that `decode` prints.",
)
@click.option("-o", "--output", metavar="FILE", default="-", help="Write here, not to stdout.")
@click.option(
    "--strict/--no-strict",
    default=True,
    help="With --no-strict, broken rules are only warned of. Values must still fit.",
)
@click.option("--fields", "lists_fields", is_flag=True, help="List the family's fields instead.")
@build_option
@descriptor_option
@schema_option
@settings_option
def command(
    family_name: str,
    arguments: Sequence[str],
    source: str | None,
    output_format: str,
    output: str,
    strict: bool,
    lists_fields: bool,
    build: str | None,
    descriptor: str | None,
    schemas: Sequence[str],
    settings_path: str | None,
) -> None:
    """Encode a block from its fields. Those left out are derived, or take their defaults."""
    from tilewire.cli.encode_fields import (
        RequestedBlock,
        assignments,
        descriptor_from,
        read_requests,
    )
    from tilewire.explain.block import Judge

    family = open_catalog(schemas, load_settings(settings_path))[family_name]
    if lists_fields:
        _print_fields(family)
        return
    if source is None and arguments and _names_a_file(arguments[0]):
        source, *arguments = arguments
    if source is None and not arguments:
        raise InputError(
            f"give fields as name=value, or --from FILE; --fields lists {family.name}'s"
        )
    if output_format == "binary" and output == "-" and sys.stdout.isatty():
        raise InputError("bytes would garble the terminal; pass -o FILE or use a pipe")
    require_separate_files([source or "-", *schemas], [output])
    judge = Judge(family, family.resolve_build(build), descriptor_from(family, descriptor))
    requests = [RequestedBlock("", {})] if source is None else read_requests(family, source)
    blocks = [_encode(judge, request, assignments(arguments)) for request in requests]
    if _report(requests, blocks, strict) and strict:
        raise click.exceptions.Exit(1)
    family.framing.require_separable([found.raw for found in blocks])
    with writing(output) as stream:
        stream.write(_formatted(blocks, output_format))


def _names_a_file(argument: str) -> bool:
    return "=" not in argument and (argument == "-" or Path(argument).suffix in (".json", ".toml"))


def _encode(
    judge: "Judge", request: "RequestedBlock", overrides: Mapping[str, str]
) -> "Explanation":
    try:
        raw = _bytes_of(judge.family, request, overrides)
    except InputError as error:
        raise InputError(f"{request.place}: {error}" if request.place else str(error)) from error
    found = judge.explain(raw)
    if request.words is not None and not overrides and request.words != found.words:
        note = f"note: {request.place}: its fields and its words disagree; the fields are used"
        click.echo(plain(note), err=True)
    return found


def _bytes_of(
    family: "Family[Any]", request: "RequestedBlock", overrides: Mapping[str, str]
) -> bytes:
    from tilewire.cli.encode_fields import chosen_variant, wire_values

    variant, is_record = (
        chosen_variant(family, request.fields, overrides),
        request.words is not None,
    )
    given = wire_values(family, variant, overrides)
    # What was decoded must come back bit for bit: its padding, its NaNs and its spellings.
    recorded = _recorded_bytes(family, request)
    if recorded is not None and not overrides:
        return recorded
    fields = wire_values(family, variant, request.fields, raw=is_record)
    if recorded is not None:
        fields = family.decode_any(recorded)._asdict()
    # An argument overrides a file's value in every arm of a union.
    arms = {n: s for n, s in variant.slots.items() if fields and s.arms and n in given}
    patch = {name: slot.to_integer(name, given.pop(name)) for name, slot in arms.items()}
    block = family.make(fields | given, exact=is_record)
    return variant.patched(family.encode(block, strict=False), patch)


def _recorded_bytes(family: "Family[Any]", request: "RequestedBlock") -> bytes | None:
    """The bytes of a record's words, if its fields are still just what those decode to."""
    from tilewire.explain.block import as_json

    try:
        raw = family.framing.from_words(request.words if isinstance(request.words, list) else [])
        decoded = as_json(family.decode_any(raw))
    except InputError:
        return None
    return raw if json.dumps(decoded) == json.dumps(request.fields, default=str) else None


def _report(
    requests: Sequence["RequestedBlock"], blocks: Sequence["Explanation"], strict: bool
) -> bool:
    """Say on stderr what is broken and what went unjudged; return whether anything is broken."""
    from tilewire.cli.decode_text import problem_lines, unevaluated_lines

    lines: list[str] = []
    unevaluated = {rule.name: rule.needs for found in blocks for rule in found.unevaluated}
    for request, found in zip(requests, blocks, strict=True):
        if found.problems:
            subject = plain(request.place or f"this {found.family.name} block")
            verdict = "is refused (--no-strict overrides)" if strict else "is encoded all the same"
            lines.append(f"{subject} {verdict}:")
            lines += [line for problem in found.problems for line in problem_lines(problem)]
    for line in (*lines, *unevaluated_lines(unevaluated)):
        click.echo(line, err=True)
    return bool(lines)


def _formatted(blocks: Sequence["Explanation"], output_format: str) -> bytes:
    if output_format == "binary":
        return b"".join(found.raw for found in blocks)
    if output_format == "json":
        lines = [json.dumps([found.to_json() for found in blocks], indent=2)]
    elif output_format == "c":
        is_numbered = len(blocks) > 1
        lines = [_c_array(found, f"_{n}" if is_numbered else "") for n, found in enumerate(blocks)]
    elif not blocks[0].family.is_whole_words:
        lines = [found.raw.hex(" ") for found in blocks]
    else:
        lines = [" ".join(f"{word:#010x}" for word in found.words) for found in blocks]
    return "".join(f"{line}\n" for line in lines).encode()


def _c_array(found: "Explanation", suffix: str) -> str:
    from tilewire.layout.fields import by_word

    name = re.sub(r"\W|^(?=\d)", "_", found.family.name, flags=re.ASCII)
    if not found.variant.layout.is_plain:
        items = [f"{byte:#04x}," for byte in found.raw]
        rows = (f"    {' '.join(items[at : at + 8])}" for at in range(0, len(items), 8))
        return "\n".join(
            [f"static const uint8_t {name}_block{suffix}[{len(items)}] = {{", *rows, "};"]
        )
    lines = [f"static const uint32_t {name}_block{suffix}[{len(found.words)}] = {{"]
    for value, word in zip(found.words, by_word(found.variant.block_type), strict=True):
        values = {slot: getattr(found.block, slot.name) for slot in word}
        named = [f"{slot.name} {slot.show(n)}" for slot, n in values.items() if n]
        comment = ", ".join(named) if len(word) > 1 else word[0].name
        lines.append(f"    {value:#010x}u," + (f" /* {comment} */" if comment else ""))
    return "\n".join([*lines, "};"])


def _print_fields(family: "Family[Any]") -> None:
    from tilewire.layout.shapes import Repeated, aggregates

    for position, variant in enumerate(family.variants):
        if position:
            click.echo()
        click.secho(plain(f"{family.name}: {variant.name}"), bold=True)
        rows = []
        arrays = {a.path: a for a in aggregates(variant.root) if isinstance(a, Repeated)}
        for name, slot in variant.slots.items():
            if any(isinstance(step, int) and step for step in slot.path):
                continue  # an array's first element stands for the rest
            default = "derived" if name in family.derive else str(slot.to_python(slot.default))
            names = ", ".join(member.name.lower() for member in slot.field.names or ())
            zero = slot.field.zero_means and f"0 means {slot.field.zero_means}"
            around = (arrays.get(slot.path[:end]) for end in range(len(slot.path)))
            lengths = " x ".join(str(len(array.items)) for array in around if array)
            repeats = lengths and f"the first of {lengths}"
            meaning = "; ".join(filter(None, (slot.field.meaning, zero, names, repeats)))
            place = f"{slot.place_in_bytes}, {slot.type_name}"
            rows.append(
                (name, slot.place if variant.layout.is_plain else place, default, plain(meaning))
            )
        if tail := variant.tail:
            counts = " and ".join(slot.name for slot in tail.counted_by)
            meaning = f"A list of {tail.stride_bytes}-byte elements" + (
                counts and f", counted by {counts}"
            )
            rows.append((tail.name, f"from byte {tail.offset_bytes}", "empty", meaning))
        print_table(("field", "place", "default", "meaning"), rows)
