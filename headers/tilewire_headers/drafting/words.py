"""Find the constants of a header that give the indices or byte offsets of a block's words."""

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
    """Find the word constants, trying three conventions in turn.

    They have `WORD`, `DW` or the like in their names; or they count up beside a constant such as
    `X_WORDS`; or they are byte offsets that are all multiples of 4.
    """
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
    """Whether a constant could be an index, and is no shift, mask or size of a word."""
    sizes: dict[tuple[str, ...], int] = {
        ("word", "size"): 4,
        ("word", "bytes"): 4,
        ("word", "bits"): 32,
    }
    return _BIT_MARKS.isdisjoint(parts[-1:]) and sizes.get(parts[-2:]) != value


def _indexed(indices: Mapping[str, int], count_name: str | None) -> Words:
    names: dict[int, str] = {}
    doubts = []
    for name, index in indices.items():
        if index in names:
            doubts.append(
                f"{name} names word {index}, as {names[index]} does. If they belong to different "
                "blocks, draft each with --prefix."
            )
        else:
            names[index] = name
    return Words(names, count_name, doubts=tuple(doubts))


def _run_beside(
    count_name: str, constants: Mapping[str, int], plain: Mapping[str, int]
) -> dict[int, str]:
    """The constants just before or after a count of words that take each value below it."""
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
