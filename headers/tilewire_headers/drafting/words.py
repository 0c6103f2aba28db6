"""Which of a header's constants are word indices."""

from collections.abc import Mapping
from typing import NamedTuple

from tilewire_headers.drafting.bits import is_bit_position
from tilewire_headers.drafting.plan import MOST_WORDS, name_parts

WORD_MARKS = frozenset({"word", "w", "dw", "dword", "idx", "index"})
OFFSET_MARKS = frozenset({"offset", "ofs", "reg"})
_BIT_MARKS = frozenset({"shift", "mask", "bit", "max"})
_COUNT_ENDINGS = (("words",), ("dwords",), ("nwords",), ("word", "count"), ("num", "words"))


class Words(NamedTuple):
    """The words that a header names."""

    names: dict[int, str]
    count_name: str | None = None
    are_byte_offsets: bool = False
    doubts: tuple[str, ...] = ()


def find_words(constants: Mapping[str, int]) -> Words:
    """By their names; else by running up to a count of words; else as byte offsets."""
    counts = [
        name
        for name, value in constants.items()
        if 0 < value <= MOST_WORDS and any(name_parts(name)[-len(e) :] == e for e in _COUNT_ENDINGS)
    ]
    plain = {
        name: value
        for name, value in constants.items()
        if name not in counts and value >= 0 and _may_be_index(name_parts(name), value)
    }
    marked = {n: v for n, v in plain.items() if WORD_MARKS & {*name_parts(n)} and v < MOST_WORDS}
    if 0 in marked.values() and len(marked) > 1:
        fitting = [name for name in counts if constants[name] > max(marked.values())]
        return _indexed(marked, fitting[0] if fitting else None)
    for count_name in counts:
        if run := _run_beside(count_name, constants, plain):
            doubt = (
                f"The {len(run)} constants that count up beside {count_name} are taken as words."
            )
            return Words(run, count_name, doubts=(doubt,))
    offsets = {n: v for n, v in plain.items() if OFFSET_MARKS & {*name_parts(n)}}
    # Where registers are REG_OFFSET, any other OFFSET or REG is a bit position or a reset value.
    registers = {n: v for n, v in offsets.items() if name_parts(n)[-2:] == ("reg", "offset")}
    offsets = registers or {n: v for n, v in offsets.items() if not is_bit_position(n, constants)}
    are_words = all(value % 4 == 0 and value < 4 * MOST_WORDS for value in offsets.values())
    if 0 in offsets.values() and (registers or len(set(offsets.values())) > 1) and are_words:
        found = _indexed({name: value // 4 for name, value in offsets.items()}, None)
        doubt = "Offsets that are all multiples of 4 are taken as those of 32-bit words, in bytes."
        return found._replace(are_byte_offsets=True, doubts=(doubt, *found.doubts))
    return Words({})


def _may_be_index(parts: tuple[str, ...], value: int) -> bool:
    sizes: dict[tuple[str, ...], int] = {
        ("word", "size"): 4,
        ("word", "bytes"): 4,
        ("word", "bits"): 32,
    }
    return _BIT_MARKS.isdisjoint(parts[-1:]) and sizes.get(parts[-2:]) != value


def _indexed(indices: Mapping[str, int], count_name: str | None) -> Words:
    names: dict[int, str] = {}
    doubts = [
        f"{name} names word {index}, as {names[index]} does. If they belong to different blocks, "
        "draft each with --prefix."
        for name, index in indices.items()
        if names.setdefault(index, name) != name
    ]
    return Words(names, count_name, doubts=tuple(doubts))


def _run_beside(
    count_name: str, constants: Mapping[str, int], plain: Mapping[str, int]
) -> dict[int, str]:
    """Constants with every value below the count, in order, ending at it or starting from it."""
    order, count = list(constants), constants[count_name]
    at = order.index(count_name)
    family = name_parts(count_name)[:1]
    for names, values in ((order[:at][::-1], range(count)[::-1]), (order[at + 1 :], range(count))):
        candidates = (n for n in names if n in plain and name_parts(n)[:1] == family)
        candidates = (n for n in candidates if "byte" not in name_parts(n))
        run = {value: next((n for n in candidates if plain[n] == value), "") for value in values}
        if count > 1 and all(run.values()):
            return dict(sorted(run.items()))
    return {}
