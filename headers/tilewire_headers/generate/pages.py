"""The docs' layout pages: one for each family with its diagrams, and an index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from itertools import groupby
from typing import Any

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.layout import Family, Header
from tilewire.layout.fields import Slot
from tilewire.layout.rules import Level
from tilewire.layout.shapes import Tail, leaves
from tilewire.layout.variant import Variant
from tilewire.protocol import Protocol, protocols_of
from tilewire.report import Evidence
from tilewire_headers.findings import count
from tilewire_headers.generate.markdown import code, formula, table, text
from tilewire_headers.generate.picture import layout_svg
from tilewire_headers.generate.rule_tables import RuleTables
from tilewire_headers.generate.text import UniqueNames, snake

INDEX = "README.md"
_Recordings = Callable[[str], object]
_MARK = "<!-- Written by `tilewire gen docs` from the schemas. Do not edit. -->"
_LEVELS = {
    Level.HEADER: "The C header's own predicate refuses the block.",
    Level.DEVICE: "A kernel refuses it.",
    Level.HOST: "The protocol's own host code refuses it.",
    Level.HAZARD: "Nobody refuses it, and the result is silently wrong.",
}
_WORDS = {
    "Block": "One message of fixed layout. A family is one kind of block",
    "Effective value": "A value that the device works out from the fields and then acts on",
    "Operand": "A buffer that a block points at. Its endpoint says which memory holds it",
    "Build": "The values that a compiled kernel fixes and the block does not state. Choose one "
    "with `--build`",
    "Needs": "The values of the build or the descriptor that a rule reads. While one of them is "
    "not known, the rule is not evaluated",
}


class _EarlierPages:
    """What the pages so far have shown, so that a later page can link to it and not repeat it."""

    def __init__(self) -> None:
        self.rule_tables = RuleTables(f"{INDEX}#rule-levels")
        self._sections: dict[str, Family[Any]] = {}

    def section(self, family: Family[Any], blocks: Iterable[str], subject: str) -> str:
        """The text of a section, or a link if another family's page has exactly that text."""
        body = "\n\n".join(filter(None, blocks))
        first = self._sections.setdefault(body, family)
        return body if first is family else f"{subject} are the same as in {_link(first)}."


def doc_pages(families: Sequence[Family[Any]], recording_of: _Recordings) -> dict[str, str]:
    """The text of each file, by its name. `recording_of` finds a header's recorded facts."""
    files = {INDEX: _document(_index(families))}
    owners = {INDEX.lower(): "the index"}
    earlier = _EarlierPages()
    for family in families:
        name = f"{_stem(family)}.md"
        if name in owners:
            raise InputError(f"{owners[name]} and {family.name} would both be {name}; rename one")
        owners[name] = family.name
        names = UniqueNames()
        pictures = {v: f"{_stem(family)}.{names.claim(snake(v.name))}.svg" for v in family.variants}
        files[name] = _document(_page(family, pictures, recording_of, earlier))
        files |= {file: f"{_MARK}\n{layout_svg(variant)}" for variant, file in pictures.items()}
    return files


def selection(family: Family[Any], variant: Variant) -> str:
    """When a block is of this class, as in `phase = 1`. Empty if the family has only one."""
    if family.selector is None:
        return ""
    tags = " or ".join(str(tag) for tag, owner in family.tagged.items() if owner is variant)
    return f"{family.selector.name} = {tags}" if tags else f"any other {family.selector.name}"


def _stem(family: Family[Any]) -> str:
    return snake(family.name).replace("_", "-")


def _link(family: Family[Any]) -> str:
    return f"[{text(family.name)}]({_stem(family)}.md)"


def _document(blocks: Iterator[str]) -> str:
    return "\n\n".join(filter(None, [_MARK, *blocks])) + "\n"


def _opcode(number: int | None) -> str:
    return "" if number is None else f"`0x{number:02X}`"


def _index(families: Sequence[Family[Any]]) -> Iterator[str]:
    links = {family.name: _link(family) for family in families}
    yield "# Families"
    yield table(
        ("Family", "Opcode", "Words", "Rules", "What it does"),
        (
            (
                links[family.name],
                _opcode(family.opcode),
                str(family.word_count),
                str(len({rule.name for rule in family.rules})),
                text(family.summary),
            )
            for family in families
        ),
    )
    yield "## Words"
    words = dict(_WORDS)
    for protocol in protocols_of(families):
        words |= {text(word): text(meaning) for word, meaning in protocol.glossary.items()}
    yield table(("Word", "Meaning"), words.items())
    yield "## Rule levels"
    yield "Encoding refuses at every level by default. Decoding refuses only a wrong constant."
    yield table(("Level", "When the rule is broken"), _LEVELS.items())
    for protocol in protocols_of(families):
        if protocol.opcodes:
            yield from _opcodes(protocol, links)


def _opcodes(protocol: Protocol, links: dict[str, str]) -> Iterator[str]:
    yield "## Opcode registry"
    yield protocol.opcode_note
    everywhere = len(protocol.programs)
    yield table(
        ("Opcode", "Name", "C name", "Declared in", "Programs", "What it does"),
        (
            (
                _opcode(meaning.number),
                links.get(meaning.name, text(meaning.name)),
                code(meaning.c_name),
                code(meaning.declared_in),
                "all" if len(meaning.programs) == everywhere else ", ".join(meaning.programs),
                text(meaning.summary),
            )
            for meaning in protocol.opcodes
        ),
    )


def _page(
    family: Family[Any], pictures: dict[Variant, str], find: _Recordings, earlier: _EarlierPages
) -> Iterator[str]:
    yield f"# {text(family.name)}"
    yield text(family.summary)
    opcode = "" if family.opcode is None else f", behind opcode {_opcode(family.opcode)}"
    if family.is_plain:
        size = f"{family.word_count} little-endian 32-bit words ({family.size_bytes} bytes)"
        note = "Formulas use C's unsigned 32-bit arithmetic."
    else:
        size = " or ".join(dict.fromkeys(map(_size, family.variants)))
        note = "The pictures show its bytes as little-endian 32-bit words."
    yield f"A block is {size}{opcode}. {note}"
    yield f"[The index]({INDEX}) lists all families and defines [their words]({INDEX}#words)."
    yield "## What the schema rests on"
    yield "\n".join(f"- {_basis(family, header, find)}" for header in family.headers) or (
        "No C header is bound to it, so the schema is the only statement of this layout."
    )
    for variant, picture in pictures.items():
        when = selection(family, variant)
        yield f"## {text(variant.name)} ({text(when)})" if when else "## Layout"
        yield f"![The bits of {text(variant.name)}]({picture})"
        subject = "The fields and operands" if variant.operands else "The fields"
        yield earlier.section(family, _variant(variant), subject)
    yield from _builds(family)
    yield from earlier.rule_tables.section(family, _link(family))


def _size(variant: Variant) -> str:
    return f"{variant.size_bytes} bytes" + (
        f" and {code(variant.tail.name)}" if variant.tail else ""
    )


def _basis(family: Family[Any], header: Header, recording_of: _Recordings) -> str:
    if header.evidence is Evidence.TRANSCRIBED:
        how = "its constants are transcribed by reading its source."
        if recording_of(header.file_name):
            how += " `tilewire check` proves its functions; calls recorded from a copy stand in."
    elif recording_of(header.file_name) and not family.revision:
        how = (
            f"its constants are compared and its {len(header.functions)} functions are proved "
            "equal by `tilewire check`. Facts recorded from it stand in when it is not at hand."
        )
    else:
        how = (
            "nothing is recorded from it, so the schema is assumed until `tilewire check` sees it."
        )
    return f"{code(header.file_name)}: {how}"


def _variant(variant: Variant) -> Iterator[str]:
    where, place_of = (
        (("Word", "Bits"), _in_word) if variant.is_plain else (("Place", "Type"), _typed)
    )
    yield table(
        (*where, "Field", "Meaning", "Zero means", "C names"),
        _merge_unused_words([(*place_of(slot), *_field(slot)) for slot in variant.slots.values()]),
    )
    if variant.tail:
        yield from _tail(variant.tail)
    yield table(
        ("Effective value", "What the device acts on"),
        (
            (code(name), formula(value.args[0] if value.name == name and value.args else value))
            for name, value in variant.effective.items()
        ),
    )
    rows = []
    for operand in variant.operands:
        x, y, address, size, used = (part.expr for part in operand.parts.values())
        when = "" if used is e.TRUE else formula(used)
        place = f"{formula(x)}, {formula(y)}", formula(address), formula(size)
        rows.append((text(operand.name), text(operand.access), *place, when))
    yield table(("Operand", "Access", "Endpoint", "Address", "Bytes", "Only if"), rows)


def _merge_unused_words(rows: list[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """Merge the rows of three or more whole words in a row that have the same description."""
    for (bits, *description), grouped in groupby(rows, lambda row: (row[1], *row[3:])):
        run = list(grouped)
        if bits == "0-31" and description[0] and len(run) >= 3:
            words, names = f"{run[0][0]}-{run[-1][0]}", ", ".join(row[2] for row in run)
            yield (words, bits, names, *description)
        else:
            yield from run


def _tail(tail: Tail) -> Iterator[str]:
    counters = " and ".join(code(slot.name) for slot in tail.counted_by)
    length = f"Its length follows from {counters}" if counters else "It takes the remaining bytes"
    yield (
        f"{code(tail.name)} starts at byte {tail.offset_bytes}. {length}, and each element is "
        f"{count(tail.stride_bytes, 'byte')}:"
    )
    yield table(
        ("Place in the element", "Type", "Field", "Meaning", "Zero means", "C names"),
        ((*_typed(slot), *_field(slot)) for slot in leaves(tail.element)),
    )


def _in_word(slot: Slot) -> tuple[str, str]:
    last = slot.bit_offset + slot.width_bits - 1
    return str(slot.word_index), str(last) if slot.width_bits == 1 else f"{slot.bit_offset}-{last}"


def _typed(slot: Slot) -> tuple[str, str]:
    kind = ("signed" if slot.signed else "unsigned") if slot.kind == "integer" else slot.kind
    order = ", big-endian" if slot.byte_order == "big" else ""
    return text(slot.place), f"{slot.width_bits}-bit {kind}{order}"


def _field(slot: Slot) -> tuple[str, ...]:
    named = ", ".join(f"{item.value} {code(item.name)}" for item in slot.field.names or ())
    return (
        code(slot.name),
        text(slot.field.meaning) + (f" ({named})" if named else ""),
        text(slot.field.zero_means),
        ", ".join(map(code, slot.c_constants)),
    )


def _builds(family: Family[Any]) -> Iterator[str]:
    build_type: Any = family.build_type
    if build_type is None:
        return
    yield "## Builds"
    yield f"A [build]({INDEX}#words) fixes these values, so they never go on the wire."
    defaults = [build_type._field_defaults.get(name) for name in build_type._fields]
    builds = [("(defaults)", defaults), *((code(n), b) for n, b in family.builds.items())]
    yield table(
        ("Build", *map(code, build_type._fields)),
        ((name, *map(_setting, build)) for name, build in builds),
    )


def _setting(value: object) -> str:
    if value is None:
        return "not known"
    return text(value.name if isinstance(value, Enum) else value).lower()
