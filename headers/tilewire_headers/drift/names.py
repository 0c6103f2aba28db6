"""Heuristics on identifiers: whether one is a rename of another, or stands for reserved space."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from tilewire_headers.reader.tokens import split

T = TypeVar("T")
_Prefixes = Counter[tuple[str, ...]]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_SPARE = re.compile(r"reserv(?:e|ed)|re?sv[dr]?|rsrvd?|pad(?:ding)?|spare|unused|mbz|filler|rfu")
_COUNTING = frozenset(split("n nr num is has max min bytes total"))
_NEGATIONS = frozenset(split("no not non un dis disable disabled inv off n"))
_ONE_OF_A_PAIR = frozenset(
    split(
        "tx rx src dst source dest min max read write rd wr in out input output lo hi low high get "
        "set req request resp response reply first last start stop begin end host device x y z "
        "row col column load store send recv old new left right"
    )
)
# These are words in their own right, so `read` is not short for `ready`.
_WHOLE_WORDS = _ONE_OF_A_PAIR - {"src", "dst", "req", "resp", "col"}
# A name that gains or loses one of these holds a part of the number, or counts in another unit.
_RESCALING = frozenset(
    split(
        "lo hi low high lower upper lsb msb minus plus log shift mask "
        "words dwords qwords pages blocks sectors tiles kb kib mb mib"
    )
)
# These name operations, so `MUL` is not short for `MULTICAST`.
_OPERATIONS = frozenset(split("add sub mul div exp log abs neg not and or sum sin cos map pop put"))
_OF_A_CONVOLUTION = frozenset(split("conv dilation kernel ksize pool"))
_MOST_CANDIDATES = 32


@lru_cache(maxsize=1 << 16)
def words_of(name: str) -> tuple[str, ...]:
    """The words of a name in lower case: `kOpRead2` and `OP_READ_2` both give op, read, 2."""
    name = re.sub(r"^(?:struct|union|enum) ", "", name)
    words = [word.lower() for word in _WORD.findall(re.sub(r"\bk(?=[A-Z])", "", name))]
    return tuple(words[:-1] if len(words) > 1 and name.endswith("_t") else words)


def is_reserved(name: str, siblings: Collection[str] = ()) -> bool:
    """Whether a name says that it has no meaning yet, as `__reserved2` and `ifi_pad` do.

    `left_pad` and `pad_bytes` have one. A prefix counts only if most `siblings` share it.
    Beside a stride and a kernel, `pad` is the padding of a convolution.
    """
    words = [word for word in words_of(name) if not word.isdigit()]
    if words in (["res"], ["align"]):  # alone, these are as often a result and an alignment
        return name.startswith("_") or name[-1].isdigit()
    if not words or not _SPARE.fullmatch(words[-1]) or _COUNTING.intersection(words):
        return len(words) == 3 and words[:2] == ["reserved", "at"]
    if words[-1].startswith("pad") and not name.startswith("_") and not name[-1].isdigit():
        around = {word for other in siblings for word in words_of(other)}
        if "stride" in around and around & _OF_A_CONVOLUTION:
            return False
    prefix = tuple(words[:-1])
    sharing = sum(words_of(other)[: len(prefix)] == prefix for other in siblings if other != name)
    return not prefix or (sharing > 0 and 2 * sharing >= len(siblings) - 1)


def are_related(old: str, new: str) -> bool:
    """Whether one name reads as a respelling of the other, with words added or spelled out."""
    shorter, longer = sorted((words_of(old), words_of(new)), key=len)
    extra, waiting = [], list(shorter)
    for word in longer:
        if waiting and _is_same_word(waiting[0], word):
            del waiting[0]
        else:
            extra.append(word)
    is_joined = "".join(shorter) == "".join(longer)
    keeps_meaning = _NEGATIONS.isdisjoint(extra) and _RESCALING.isdisjoint(extra)
    return is_joined or (bool(shorter) and not waiting and keeps_meaning)


def find_renames(
    old: Mapping[str, T],
    new: Mapping[str, T],
    key: Callable[[T], Hashable],
    same: Callable[[T, T], bool] = lambda _old, _new: True,
) -> dict[str, str]:
    """Pair names that went with related names that came, where `key` and `same` agree.

    An equal value alone is no evidence: `OP_READ = 1` does not become `OP_WRITE = 1`.
    Each name is tried against a bounded number of others, so the time is linear.
    """
    gone, come = _positions(old, new), _positions(new, old)
    by_words = {words_of(name): name for name in come}
    by_position = {position: name for name, position in come.items()}
    by_key: dict[Hashable, dict[str, None]] = {}
    for name in come:
        by_key.setdefault(key(new[name]), {})[name] = None
    prefixes = [Counter(words_of(name)[:1] for name in side) for side in (old, new)]
    twins = {words_of(name) for name in gone}
    renames: dict[str, str] = {}
    for name, position in gone.items():
        equal, in_place = by_key.get(key(old[name]), {}), by_position.get(position)
        if twin := by_words.get(words_of(name)):
            candidates = [twin]
        else:
            nearby = [*filter(None, [in_place]), *islice(equal, _MOST_CANDIDATES)]
            candidates = [
                other
                for other in dict.fromkeys(nearby)
                if words_of(other) not in twins
                if are_related(name, other)
                or _has_moved_prefix(name, other, *prefixes)
                or (other == in_place and _names_spare_number(name))
            ]
        for other in candidates:
            if other in equal and same(old[name], new[other]):
                renames[name] = other
                del equal[other]
                break
    return renames


def _positions(names: Mapping[str, T], others: Mapping[str, T]) -> dict[str, tuple[str, int]]:
    """Locate each name that `others` lack, by the last shared name before it and the distance."""
    positions, last, distance = {}, "", 0
    for name in names:
        distance += 1
        if name in others:
            last, distance = name, 0
        else:
            positions[name] = last, distance
    return positions


def _names_spare_number(name: str) -> bool:
    """Whether a constant, such as `kOpReserved15`, only keeps a number free."""
    words = [word for word in words_of(name) if not word.isdigit()]
    if not words or not _SPARE.fullmatch(words[-1]) or _COUNTING.intersection(words):
        return False
    return len(words) == 1 or not words[-1].startswith("pad")


def _has_moved_prefix(old: str, new: str, old_prefixes: _Prefixes, new_prefixes: _Prefixes) -> bool:
    """Whether two names differ only in a prefix that was replaced throughout the header."""
    before, after = words_of(old), words_of(new)
    return (
        len(before) > 1
        and (len(before) > 2 or old_prefixes[before[:1]] > 1)
        and before[1:] == after[1:]
        and before[:1] not in new_prefixes
        and after[:1] not in old_prefixes
        and _ONE_OF_A_PAIR.isdisjoint({before[0], after[0]})
    )


def _is_same_word(one: str, other: str) -> bool:
    """Whether two words are equal, or one abbreviates (`cnt`), pluralises or respells the other."""
    short, long = sorted((one, other), key=len)
    if short == long or short + "s" == long:
        return True
    if short[0] != long[0] or short.isdigit() or len(short) < 2 or short in _OPERATIONS:
        return False
    if len(long) - len(short) >= 2 and short not in _WHOLE_WORDS:
        letters = iter(long)
        is_skeleton = set(short[1:]).isdisjoint("aeiou") and all(c in letters for c in short)
        return len(short) <= 4 and (long.startswith(short) or is_skeleton)
    return len(short) >= 6 and SequenceMatcher(None, short, long).ratio() >= 0.85
