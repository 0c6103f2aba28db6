"""Count sentinels: enumerators such as `OP_COUNT`, which only say how many others there are."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilewire_headers.drift.names import words_of
from tilewire_headers.reader.declarations import CDeclaration
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.tokens import digest, split

_COUNTS = frozenset(split("count cnt num nr n nbits number total sentinel"))
_SENTINELS = _COUNTS | {"max", "maximum", "last", "end"}
_FILLERS = frozenset(
    split("after of enum type types kind kinds id ids value values entries states")
)
_SIZES = _SENTINELS | set(split("size sz len length bytes words bits mask all limit"))
_POSITIONS = frozenset(split("offset off ofs base addr address shift pos first start magic reg"))
_VERBS = frozenset(split("get query"))
# With one of these beside it, the word names a thing of its own, as in MIN, MAX and SUM.
_COMPANION_WORDS = {
    "max": {"min", "sum", "mean", "avg"},
    "last": {"first"},
    "count": {"sum", "mean", "avg"},
}


class CountSentinels(NamedTuple):
    """The sentinels of a header, and the macros that are made from them."""

    sentinels: dict[str, list[str]]
    """The enumerators that each sentinel counts."""
    macros: dict[str, list[str]]
    """For each size macro, a hash of its expansion followed by the enumerators that it uses."""


def counts_of(header: CHeader) -> CountSentinels:
    """Find a header's count sentinels, by their names and by how they get their values."""
    sentinels, ending_with = {}, {}
    for declaration in header.unit.declarations:
        if not header.is_project(declaration.place):
            continue
        for group in _enumerations(declaration):
            type_words = {w for name in declaration.names - group.keys() for w in words_of(name)}
            counted: list[str] = []
            last_numbered = [name for name, how in group.items() if how == "next"][-1:]
            for name, how in group.items():
                is_in_place = how != "next" or name in last_numbered
                if counted and is_in_place and _is_sentinel(name, how, counted, type_words):
                    sentinels[name] = counted.copy()
                else:
                    counted.append(name)
            ending_with[counted[-1]] = counted
    macros = {}
    for name, macro in header.macros.items():
        expansion = macro.expansion or ()
        used = sorted(set(expansion) & header.enumerators.keys())
        lists = [sentinels[other] for other in used if other in sentinels]
        if name not in header.visible:
            continue
        if lists and _is_size(name, expansion):
            macros[name] = [digest(expansion, 8), *used]
        elif len(used) == 1 and (members := ending_with.get(used[0])):
            # `#define OP_COUNT (OP_SYNC + 1)`, where OP_SYNC is the last of its enumeration.
            is_plain = set(expansion) <= {used[0], "(", ")", "+", "1"}
            if is_plain and _is_sentinel(name, "formula", members, set()):
                sentinels[name] = members
    return CountSentinels(sentinels, macros)


def grown_counts(
    old: Mapping[str, int],
    new: Mapping[str, int],
    old_counts: CountSentinels,
    new_counts: CountSentinels,
) -> dict[str, str]:
    """The constants that changed only because enumerators were appended, each with the reason."""
    grown = {}
    for name, counted in new_counts.sentinels.items():
        kept = [old[other] for other in counted if other in old]
        added = [other for other in counted if other not in old and other in new]
        if name in old and name in new and kept and added and name in old_counts.sentinels:
            last = max(added, key=new.__getitem__)
            gap = old[name] - max(kept)
            if gap in (0, 1) and new[last] > max(kept) and new[name] - new[last] == gap:
                grown[name] = f"it counts the enumerators, which now end with {last}"
    derived = {}
    for name, recipe in new_counts.macros.items():
        changed = [other for other in recipe[1:] if old.get(other) != new.get(other)]
        if old_counts.macros.get(name) == recipe and changed and grown.keys() >= set(changed):
            derived[name] = f"it is made from {changed[0]}, which counts enumerators"
    return derived | grown


def _enumerations(declaration: CDeclaration) -> list[dict[str, str]]:
    """For each `enum` in a declaration, how each enumerator gets its value.

    That is "next" with no `=`, "number" for `= 5`, and "formula" for anything else.
    """
    listed = {token.text for token in declaration.enumerators()}
    if not listed:
        return []
    texts = declaration.texts
    groups: list[dict[str, str]] = []
    for index, text in enumerate(texts):
        if text in listed and texts[index - 1] in ("{", ","):
            listed.remove(text)
            if texts[index - 1] == "{" or not groups:
                groups.append({})
            value = texts[index + 2] if texts[index + 1] == "=" else ""
            groups[-1][text] = "number" if value[:1].isdigit() else "formula" if value else "next"
    return groups


def _is_sentinel(name: str, how: str, counted: Sequence[str], type_words: set[str]) -> bool:
    """Whether a name reads as the count of the enumerators before it, `counted`.

    `how` is as `_enumerations` gives it, and `type_words` are the words of the enum's own name.
    """
    words = words_of(name)
    marks = _SENTINELS.intersection(words)
    if not marks or (how == "number" and not marks & _COUNTS):
        return False  # a maximum that is written as a number is a limit
    rest = [word for word in words if word not in marks]
    if name.rpartition("::")[2].startswith("_") and (words[-1] in marks or words[0] in marks):
        return True
    others = [words_of(other) for other in counted]
    rivals = set().union(*(_COMPANION_WORDS.get(mark, ()) for mark in marks))
    has_alternative = any(
        len(other) == len(words) and rivals.intersection(other) for other in others
    )
    if how == "next" and (has_alternative or (marks == {"end"} and "enum" not in words)):
        return False
    if words[0] in marks and words[-1].endswith("s") and words[0] != others[0][0]:
        return True  # NUM_CHANNELS

    def is_shared(word: str) -> bool:
        forms = {word, word.removesuffix("s"), word.removesuffix("es")}
        sharing = sum(not forms.isdisjoint(other) for other in others)
        return 2 * sharing > len(others) or not forms.isdisjoint(type_words | _FILLERS)

    # CMD_GET_COUNT is a command that happens to stand last.
    return all(map(is_shared, rest))


def _is_size(name: str, expansion: Sequence[str]) -> bool:
    """Whether a macro made from a sentinel is a size, and not an offset, a flag or a code."""
    words = words_of(name)
    # An ioctl number is put together with `|`, and `1 << COUNT` is the next free flag.
    is_flag = "<<" in expansion and "-" not in expansion and "mask" in words
    is_code = "|" in expansion or is_flag or not _VERBS.isdisjoint(words)
    return not is_code and _POSITIONS.isdisjoint(words) and not _SIZES.isdisjoint(words)
