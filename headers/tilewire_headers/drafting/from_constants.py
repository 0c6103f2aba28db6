"""Infer a block's layout from constants: word indices, shifts and masks.

A "stem" is a constant's name as lower-case words, without the word that gives its role. The stem of
`DMA_CTRL_LEN_SHIFT` is `("dma", "ctrl", "len")`.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilewire.expr.nodes import WORD_BITS
from tilewire_headers.drafting.bits import Bits, Stem, find_bits
from tilewire_headers.drafting.plan import DraftField, DraftLayout, name_parts
from tilewire_headers.drafting.words import OFFSET_MARKS, WORD_MARKS, Words, find_words
from tilewire_headers.reader.tokens import without_comments

_DEFINITION = re.compile(r"^\s*#\s*define\s+(\w+)[ \t]+(.*)|(\w+)\s*=([^,;}]*)", re.MULTILINE)


def plan_from_constants(constants: Mapping[str, int], source: str) -> DraftLayout:
    """The layout that the constants state. It has no words if they state none."""
    code = without_comments(source.replace("\\\n", " "))
    definitions = {a or c: b or d for a, b, c, d in _DEFINITION.findall(code)}
    words = find_words(constants)
    plan = DraftLayout(doubts=list(words.doubts))
    rest = {name: value for name, value in constants.items() if name not in words.names.values()}
    fields = list(find_bits(rest, definitions, plan.doubts))
    if words.names:
        _with_words(plan, words, fields, constants, code)
    else:
        _without_words(plan, fields)
    return plan


def _shared_start(stems: Iterable[Stem]) -> Stem:
    """The words with which all the stems begin. Each stem keeps at least one of its own."""
    listed = list(stems)
    shared = tuple(os.path.commonprefix(listed))  # noqa: RUF071 - on tuples of words, not paths
    return shared[: min(map(len, listed), default=1) - 1]


def _with_words(
    plan: DraftLayout, words: Words, fields: Sequence[Bits], constants: Mapping[str, int], code: str
) -> None:
    """Lay out a header that names its words, by finding the word of each bit field."""
    marks = OFFSET_MARKS if words.are_byte_offsets else WORD_MARKS
    full = {i: tuple(p for p in name_parts(n) if p not in marks) for i, n in words.names.items()}
    prefix = _shared_start(full.values())
    stems = {index: stem[len(prefix) :] for index, stem in full.items()}
    plan.word_count = constants[words.count_name] if words.count_name else max(stems) + 1
    plan.word_names = {} if words.are_byte_offsets else dict(words.names)
    plan.offset_names = list(words.names.values()) if words.are_byte_offsets else []
    if not words.count_name:
        plan.doubts.append(f"No constant gives the size, so the block ends at word {max(stems)}.")
    statements = list(_statements(code, words))
    by_word: dict[int, list[Bits]] = {}
    for bits in fields:
        stem = bits.stem[len(prefix) :] if bits.stem[: len(prefix)] == prefix else bits.stem
        index = _word_by_name(stem, stems)
        index = _word_by_use(bits, statements) if index is None else index
        if index is None:
            plan.doubts.append(f"{' and '.join(bits.mentions)}: nothing says which word it is in.")
        else:
            own = tuple(part for part in stem if not _is_among(part, stems[index]))
            by_word.setdefault(index, []).append(bits._replace(stem=own or stem))
    for index, stem in stems.items():
        if index in by_word:
            has_room = index + 1 not in stems and (
                index + 1 < plan.word_count or not words.count_name
            )
            _place(plan, index, "_".join(stem), by_word[index], may_be_wide=has_room)
        else:
            is_reserved = any(re.match("reserved|rsvd|unused|pad", part) for part in stem)
            plan.place(DraftField("_".join(stem), index, is_reserved=is_reserved))


def _is_among(part: str, stem: Stem) -> bool:
    return part.removesuffix("s") in (other.removesuffix("s") for other in stem)


def _word_by_name(stem: Stem, words: Mapping[int, Stem]) -> int | None:
    """The index of the word whose name begins the field's name, or else lies within it."""
    starting = [index for index, word in words.items() if word and stem[: len(word)] == word]
    within = [i for i, word in words.items() if word and all(_is_among(p, stem) for p in word)]
    if starting:
        return max(starting, key=lambda index: len(words[index]))
    return within[0] if len(within) == 1 else None


def _statements(code: str, words: Words) -> Iterator[tuple[int, set[str]]]:
    """For each statement that reads exactly one word: its index, and the names used there."""
    holders = {name: index for index, name in words.names.items()}
    for text in re.split(r"[;{}]|&&|\|\||\n\s*#", code):
        names = set(re.findall(r"\w+", text))
        if assigned := re.search(r"\s(\w+)\s*=(?!=)", text):
            if assigned[1] in words.names.values():
                continue
            holders.pop(assigned[1], None)
        if len(indices := {holders[name] for name in names & holders.keys()}) == 1:
            index = indices.pop()
            yield index, names
            if assigned and re.fullmatch(r"\s*\w+\s*\[\s*\w+\s*\]\s*", text[assigned.end() :]):
                holders[assigned[1]] = index


def _word_by_use(bits: Bits, statements: Iterable[tuple[int, set[str]]]) -> int | None:
    """The one word that the header's own code reads together with the field's constants."""
    found = {index for index, names in statements if not names.isdisjoint(bits.mentions)}
    return found.pop() if len(found) == 1 else None


def _without_words(plan: DraftLayout, fields: Sequence[Bits]) -> None:
    """Lay out a header that names no words, as the one register with the most fields.

    Fields are grouped while their names begin alike and their bits do not overlap.
    """
    groups: list[list[Bits]] = []
    for bits in fields:
        if groups and (_belongs_with(bits, groups[-1]) or _adjoins(bits, groups[-1])):
            groups[-1].append(bits)
        else:
            groups.append([bits])
    # A lone mask or flag is too little to call a word.
    sure = [g for g in groups if len(g) > 1 or {"c_shift", "c_mask"} <= g[0].c_names.keys()]
    if not sure:
        return
    # Nothing says how the groups relate, so one block of them all would be an invention.
    best = max(sure, key=lambda group: (sum("c_shift" in b.c_names for b in group), len(group)))
    # A field with a long name may stand before those that show what the register is called.
    for group in groups[: groups.index(best)][::-1]:
        if not all(_is_placed(bits) and _belongs_with(bits, best) for bits in group):
            break
        best += group
        groups.remove(group)
    groups = [group for group in groups if group in sure or _is_placed(group[0])]
    prefix = _shared_start(bits.stem for bits in best)
    plan.word_count = 1
    plan.doubts.append("No word index is given, so the fields are drafted as one register.")
    named = [bits._replace(stem=bits.stem[len(prefix) :]) for bits in best]
    _place(plan, 0, "_".join(prefix), named, may_be_wide=True)
    if others := [group[0].mentions[0] for group in groups if group is not best]:
        plan.doubts.append(
            f"Other groups of fields start at {', '.join(others)}; draft each with --prefix."
        )


def _is_placed(bits: Bits) -> bool:
    """Whether the header states both its shift and its width."""
    return "c_shift" in bits.c_names and bits.width_bits is not None


def _overlaps(bits: Bits, group: Sequence[Bits]) -> bool:
    return any(_mask(bits) & _mask(other) for other in group)


def _belongs_with(bits: Bits, group: Sequence[Bits]) -> bool:
    """Whether a field's name begins as all of a group's do, and its bits are free there."""
    start = _shared_start(other.stem for other in group)
    return bits.stem[: len(start)] == start and not _overlaps(bits, group)


def _adjoins(bits: Bits, group: Sequence[Bits]) -> bool:
    """Whether a field lies next to the last of a group, as CTL_IRQ_LINE may to CTL_BUFFER_SIZE."""
    last = group[-1]
    touches = _mask(bits) & (_mask(last) << 1 | _mask(last) >> 1)
    is_alike = _is_placed(bits) and _is_placed(last) and bits.stem[0] == last.stem[0]
    return bool(touches) and is_alike and not _overlaps(bits, group)


def _mask(bits: Bits) -> int:
    return (1 << (bits.width_bits or 1)) - 1 << bits.bit_offset


def _place(
    plan: DraftLayout, word_index: int, register: str, fields: Sequence[Bits], *, may_be_wide: bool
) -> None:
    """Add the fields of one register. It is 64 bits wide if a field needs that."""
    register_bits = WORD_BITS
    if high := [bits for bits in fields if _mask(bits) >> WORD_BITS]:
        if may_be_wide:
            register_bits, plan.wide[word_index] = 2 * WORD_BITS, register
            plan.word_count = max(plan.word_count, word_index + 2)
        else:
            plan.doubts += [
                f"{b.mentions[0]} reaches into the next word, and is left out." for b in high
            ]
            fields = [bits for bits in fields if bits not in high]
    # Those with a shift first: a bare mask is often a summary of others.
    for bits in sorted(
        fields, key=lambda bits: ("c_shift" not in bits.c_names, bits.width_bits or 0)
    ):
        name, width_bits = "_".join(bits.stem), bits.width_bits
        if width_bits is None:
            above = [other.bit_offset for other in fields if other.bit_offset > bits.bit_offset]
            width_bits = min(above, default=register_bits) - bits.bit_offset
            plan.doubts.append(f"{name} has no mask, so it is given all {width_bits} free bits.")
        above_first, bit_offset = divmod(bits.bit_offset, WORD_BITS)
        plan.place(DraftField(name, word_index + above_first, bit_offset, width_bits, bits.c_names))
