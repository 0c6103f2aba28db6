"""Render explanations as lines of text. Click strips the colours when output is piped."""

import struct
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from click import style

from tilewire.cli.output import plain, table_lines
from tilewire.explain.block import Explanation, differences, value_name
from tilewire.expr.nodes import InputName
from tilewire.layout import Level, Problem, Region
from tilewire.layout.fields import Slot, by_word
from tilewire.layout.leaves import Path
from tilewire.layout.shapes import path_name
from tilewire.number_text import show_values

_MOST_ELEMENTS = 8
_MANY_FIELDS = 6
"""In a word with more, the flags that are clear are listed together."""


def dim(text: str) -> str:
    """Style text as faint, for details that are only there for reference."""
    return style(text, dim=True) if text else ""


def wrapped(text: str, indent: str = "") -> list[str]:
    """Wrap prose to 100 columns, never breaking inside a name."""
    return textwrap.wrap(
        plain(text),
        100,
        initial_indent=indent,
        subsequent_indent=indent or "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def counted(count: int, noun: str) -> str:
    """Such as `1 block` or `1,024 blocks`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def block_lines(found: Explanation, title: str, *, verbose: bool = False) -> Iterator[str]:
    """The whole explanation of one block."""
    kind = f": {found.variant.name}" if len(found.family.variants) > 1 else ""
    yield style(plain(f"{title}{kind}"), bold=True)
    yield from (_word_lines if found.variant.layout.is_plain else _leaf_lines)(found, verbose)
    stated = {slot.field.effective for slot in found.variant.slots.values()}
    if others := [f"{n}={v}" for n, v in found.effective.items() if n not in stated]:
        yield from wrapped(f"effective: {', '.join(others).lower()}")
    if found.regions:
        yield ""
        heading = _heading("operand", "access", "endpoint", "memory", "bytes")
        yield from table_lines([heading, *map(_region_row, found.regions)])
    yield ""
    for note in found.notes:
        yield from wrapped(note)
    yield from verdict_lines(found)


def verdict_lines(found: Explanation) -> Iterator[str]:
    """The rules that are broken, and those that could not be evaluated."""
    for problem in found.problems:
        yield from problem_lines(problem)
    if not found.problems:
        some = " that could be evaluated" if found.unevaluated else ""
        yield style(f"No rule{some} is broken.", fg="green")
    yield from unevaluated_lines({rule.name: rule.needs for rule in found.unevaluated})


def problem_lines(problem: Problem) -> Iterator[str]:
    """One broken rule, with the values that break it and the remedy."""
    colour = "yellow" if problem.level is Level.HAZARD else "red"
    yield style(f"broken: {plain(problem.name)} [{problem.level}]", fg=colour, bold=True)
    yield from wrapped(f"rule:   {problem.meaning}", "  ")
    yield from wrapped(f"got:    {show_values(problem.values)}", "  ")
    yield from wrapped(f"remedy: {problem.remedy}", "  ")


def unevaluated_lines(needs: Mapping[str, Sequence[InputName]]) -> Iterator[str]:
    """The rules that were passed over, by the options that would supply what they need."""
    groups: dict[str, list[str]] = {}
    for name, inputs in needs.items():
        options = sorted({f"--{needed.owner}" for needed in inputs})
        groups.setdefault(" and ".join(options), []).append(name)
    for options_text, names in groups.items():
        yield from map(dim, wrapped(f"not evaluated (see {options_text}): {', '.join(names)}"))


def comparison_lines(first: Explanation, second: Explanation, names: Sequence[str]) -> list[str]:
    """The fields and rules in which two blocks differ."""
    if first.raw == second.raw:
        return [style("The blocks are identical.", fg="green")]

    slots = [{slot.name: slot for slot in side.leaves} for side in (first, second)]

    def cell(side: Explanation, name: str, value: int | None, colour: str) -> str:
        slot = slots[side is second].get(name)
        text = "-" if value is None else _shown(slot, value) if slot else str(value).lower()
        return style(text, fg=colour)

    rows = [
        (
            d.name,
            dim(d.place),
            cell(first, d.name, d.first, "red"),
            cell(second, d.name, d.second, "green"),
        )
        for d in differences(first, second)
    ]
    if not rows:
        return ["The blocks differ only in bits that no field holds."]
    return table_lines([_heading("field", "place", *map(plain, names)), *rows])


def _heading(*titles: str) -> list[str]:
    return [style(title, underline=True) for title in titles]


def _word_lines(found: Explanation, verbose: bool) -> Iterator[str]:
    blamed = {name for problem in found.problems for name in problem.fields}
    rows = [_heading("word", "raw", "bits", "field", "value", "C names", "meaning")]
    clear: list[str] = []
    for index, word in enumerate(by_word(found.variant.block_type)):
        is_crowded = len(word) > _MANY_FIELDS and not verbose
        hidden = [
            s for s in word if is_crowded and _is_clear_flag(s, found) and s.name not in blamed
        ]
        clear += [slot.name for slot in hidden if slot.field.kind != "reserved"]
        start, named = [f"{index:>4}", f"{found.words[index]:#010x}"], set[str]()
        for slot in (slot for slot in word if slot not in hidden):
            c_names = [name for name in slot.c_constants if name not in named]
            named.update(c_names)
            name = style(slot.name, fg="red" if slot.name in blamed else "cyan")
            # A shift and a mask say no more than the bits column.
            brief = [n for n in c_names if verbose or n != slot.field.c_mask]
            reference = dim(plain(" ".join(brief))), plain(slot.field.meaning)
            rows.append([*start, _bits(slot), name, _value(slot, found), *reference])
            start = ["", ""]
        if start[0]:
            rows.append([*start, "", dim("all clear"), "", "", ""])
    yield from table_lines(rows if verbose else [row[:-1] for row in rows])
    if clear:
        yield from map(dim, wrapped(f"clear: {', '.join(clear)}"))


def _leaf_lines(found: Explanation, verbose: bool) -> Iterator[str]:
    """A row for each leaf, at its bytes. An array of numbers shares one, unless it is verbose."""
    blamed = {name for problem in found.problems for name in problem.fields}
    rows = [_heading("place", "type", "field", "value", "meaning")]

    def row_path(slot: Slot) -> Path:
        return slot.path[:-1] if isinstance(slot.path[-1], int) and not verbose else slot.path

    for path, group in groupby(found.leaves, row_path):
        slots = list(group)
        first, is_array = slots[0], path != slots[0].path
        start, end = min(s.span[0] for s in slots), max(s.span[1] for s in slots)
        place = f"bytes {start}-{end - 1}" if is_array else first.place_in_bytes
        kind = first.type_name + (f" x {len(slots)}" if is_array else "")
        colour = "red" if any(slot.name in blamed for slot in slots) else "cyan"
        name = style(plain(path_name(path)), fg=colour) + dim(" (union)" if first.arms else "")
        value = _elements(slots, found) if is_array else _value(first, found)
        rows.append([place, kind, name, value, plain(first.field.meaning)])
    yield from table_lines(rows if verbose else [row[:-1] for row in rows])
    masked = zip(found.raw, found.variant.layout.padding, strict=False)
    if stray := [str(at) for at, (byte, padding) in enumerate(masked) if byte & padding]:
        listed = ", ".join(stray[:_MOST_ELEMENTS]) + (" ..." if stray[_MOST_ELEMENTS:] else "")
        yield from map(dim, wrapped(f"padding is not zero in byte {listed}"))


def _elements(slots: Sequence[Slot], found: Explanation) -> str:
    values = [slot.extract(found.raw) for slot in slots]
    if not any(values):
        return dim("all 0")
    shown = ", ".join(_shown(slots[0], value) for value in values[:_MOST_ELEMENTS])
    return shown + (dim(" ... (-v shows all)") if values[_MOST_ELEMENTS:] else "")


def _is_clear_flag(slot: Slot, found: Explanation) -> bool:
    is_flag = slot.width_bits == 1 or slot.field.kind == "reserved"
    return is_flag and not getattr(found.block, slot.name)


def _bits(slot: Slot) -> str:
    return "" if slot.width_bits == 32 else slot.place.rpartition(" ")[2]


def _shown(slot: Slot, value: int) -> str:
    if name := value_name(slot, value):
        return f"{value} {plain(name)}"
    if slot.field.kind == "float" and slot.width_bits == 32 and not slot.signed:
        return f"{struct.unpack('<f', struct.pack('<I', value))[0]:.9g}"
    return slot.show(value)


def _value(slot: Slot, found: Explanation) -> str:
    value = slot.extract(found.raw)
    if slot.field.kind == "reserved":
        first = slot.bit_offset if found.variant.layout.is_plain else 0
        bits = [str(first + n) for n in range(slot.width_bits) if value >> n & 1]
        listed = ", ".join(bits) if len(bits) <= 6 else f"{bits[0]} to {bits[-1]}"
        stray = f"{value:#x} (stray {'bits' if len(bits) > 1 else 'bit'} {listed})"
        return style(stray, fg="yellow") if value else dim("0")
    text = _shown(slot, value)
    name = slot.field.effective if len(slot.path) == 1 else ""
    effective = found.effective[name] if name else value
    if value == 0 and (means := plain(slot.field.zero_means)):
        if name and means.startswith("all "):
            return f"0 (means all {effective} {means.removeprefix('all ')})"
        return f"0 (means {means}{f': {effective}' if name and means != str(effective) else ''})"
    return text if effective == value else f"{text} (acts as {effective})"


def _region_row(region: Region) -> list[str]:
    start, size = region.address, region.size_bytes
    end = "?" if start is None or size is None else f"{start + size:#x}"
    return [
        plain(region.name),
        region.access,
        f"({'?' if region.x is None else region.x}, {'?' if region.y is None else region.y})",
        f"{'?' if start is None else hex(start)}..{end}",
        dim("needs --build or --descriptor") if size is None else f"{size:,}",
    ]
