"""Rules that many families share, about where operands lie in DRAM and in circular buffers.

A *span* here is the number of pages that a kernel takes from a circular buffer at once. It must
divide the buffer's size, as the pages of one span cannot wrap around the buffer's end.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import combinations
from typing import Any

from tilewire.families.queue import COORDINATE_LIMIT, DRAM_ALIGNMENT, DRAM_BANK_BYTES
from tilewire.layout import Level, Rules, Span, formula, known, no_wrap
from tilewire.layout.operands import Operand
from tilewire.layout.rules import call_in_context


def holds_spans(pages: int | None, span: int) -> bool:
    """In a rule: whether a circular buffer of `pages` holds a whole, non-zero number of spans."""
    return known(pages) != 0 and known(pages) % span == 0


def holds_two_spans(pages: int | None, span: int) -> bool:
    """In a rule: whether it holds whole spans, one to fill while another is being read."""
    return (known(pages) >= 2 * span) & (known(pages) % span == 0)


def placement_rules(
    operands: Iterable[Operand],
    *,
    in_place: Collection[tuple[str, str]] = (),
    alignments: Mapping[str, int] = {},
) -> Rules:
    """Rules that each operand has valid coordinates, is aligned, fits its bank and overlaps none.

    Two operands may overlap if both are only read. No host or kernel upstream checks any of these
    rules, so they are hazards.

    Args:
        operands: Operands in DRAM.
        in_place: Pairs of names that may be one buffer, so long as they start together.
        alignments: By name, for an operand that need not be aligned as DRAM reads must be.
    """
    rules = Rules()
    listed = list(operands)
    kinds = list(dict.fromkeys(kind for item in listed for kind in item.block_types))
    # An operand with no annotation belongs to every class, and so does a rule with no classes.
    for kind in kinds:
        own = [item for item in listed if kind in (item.block_types or kinds)]
        _add_endpoint_rule(rules, [kind], own)
    if listed and not kinds:
        _add_endpoint_rule(rules, [], listed)
    for item in listed:
        _add_own_rules(rules, item, alignments.get(item.name, DRAM_ALIGNMENT))
    for first, second in combinations(listed, 2):
        if first.block_types and second.block_types:
            shared = [kind for kind in first.block_types if kind in second.block_types]
            if not shared:
                continue
        else:
            shared = list(first.block_types or second.block_types)
        if {first.access, second.access} != {"read"}:
            may_coincide = any({first.name, second.name} == set(pair) for pair in in_place)
            _add_apart_rule(rules, first, second, shared, may_coincide=may_coincide)
    return rules


def _add_span_rule(
    rules: Rules,
    name: str,
    on: Iterable[type],
    items: list[Operand],
    holds: Callable[..., bool],
    meaning: str,
    remedy: str,
) -> None:
    """Add a hazard rule on the spans of `items`. It holds for a block that leaves one unused."""

    def rule(block: Any, **context: Any) -> Any:
        spans = [call_in_context(item.span, block, **context) for item in items]
        return not all(span.used for span in spans) or holds(*spans)

    rules.add(name, rule, level=Level.HAZARD, on=list(on), meaning=meaning, remedy=remedy)


@formula
def _is_reachable(x: int, y: int, used: int) -> bool:
    return not used or (x < COORDINATE_LIMIT and y < COORDINATE_LIMIT)


def _add_endpoint_rule(rules: Rules, on: list[type], items: list[Operand]) -> None:
    # One rule for all, as operands often share their coordinates.
    def reachable(block: Any, **context: Any) -> bool:
        spans = (call_in_context(item.span, block, **context) for item in items)
        return all(_is_reachable(span.x, span.y, span.used) for span in spans)

    rules.add(
        "endpoints-fit-noc",
        reachable,
        level=Level.HAZARD,
        on=on,
        meaning="Every operand's coordinates fit the NoC's six bits.",
        remedy=f"Use an x and a y below {COORDINATE_LIMIT}.",
    )


def _add_own_rules(rules: Rules, item: Operand, alignment: int) -> None:
    def aligned(span: Span) -> bool:
        return span.address % alignment == 0

    def in_bank(span: Span) -> bool:
        end = span.address + span.size_bytes
        return no_wrap(end) and end <= DRAM_BANK_BYTES

    name = item.name
    for holds, suffix, meaning, remedy in (
        (
            aligned,
            "aligned",
            f"The operand's address is a multiple of {alignment}, as DRAM transfers need.",
            "Align the buffer.",
        ),
        (
            in_bank,
            "in-bank",
            "The whole operand lies within its DRAM bank, and its size does not wrap.",
            f"Shrink it or move it, so that it ends by {DRAM_BANK_BYTES:#x}.",
        ),
    ):
        _add_span_rule(rules, f"{name}-{suffix}", item.block_types, [item], holds, meaning, remedy)


def _add_apart_rule(
    rules: Rules, first: Operand, second: Operand, on: list[type], *, may_coincide: bool
) -> None:
    def apart(a: Span, b: Span) -> bool:
        if a.x != b.x or a.y != b.y or (may_coincide and a.address == b.address):
            return True
        # An end that wraps is left to the rule on banks.
        return a.address + a.size_bytes <= b.address or b.address + b.size_bytes <= a.address

    unless = ", unless they are one buffer" if may_coincide else ""
    _add_span_rule(
        rules,
        f"{first.name}-apart-from-{second.name}",
        on,
        [first, second],
        apart,
        f"The two operands do not overlap{unless}.",
        "Give each its own range, or its own bank.",
    )
