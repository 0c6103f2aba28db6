"""Guesses the `-D`s that make the compiler take the other arms of a conditional.

A guess counts only after a reading with it is seen to have taken another arm.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tilewire_headers.drift.source_lines import Branch
from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import names_in, split

MOST_DEFINE_SETS = 4

_COMPARISON = re.compile(r"(\w+) (==|>=|<=|!=|>|<) (\w+)")
_STEPS = {"!=": " + 1", ">": " + 1", "<": " - 1"}


class ArmChoice(NamedTuple):
    """One conditional, each arm of which defines some name in its own way."""

    arm_count: int
    define_sets: tuple[str, ...]
    """The guesses. Each is one or more `-D` arguments, with spaces between them."""


def choice_of(arms: Sequence[Branch], is_free: Callable[[str], bool]) -> ArmChoice:
    """Guess `-D`s from the arms' conditions. `is_free` says which macros a `-D` may set."""
    define_sets = []
    for arm in arms:
        text = " ".join(split(arm.condition))
        values = dict.fromkeys(sorted(names_in(text.split()) - {"defined"}), "1")
        for name, operator, other in _COMPARISON.findall(text):
            values[name] = f"({other}{_STEPS.get(operator, '')})".replace(" ", "")
        negated = set(re.findall(r"! (?:defined )?(?:\( )?(\w+)", text))
        for left_out in (negated, set()):
            chosen = (name for name in values if is_free(name) and name not in left_out)
            define_sets.append(" ".join(f"-D{name}={values[name]}" for name in chosen))
    return ArmChoice(len(arms), tuple(filter(None, dict.fromkeys(define_sets)))[:MOST_DEFINE_SETS])


def covering_define_sets(
    choice: ArmChoice, seen: set[Place], places_under: Callable[[str], Iterable[Place]]
) -> tuple[str, ...]:
    """The guesses that together show a name's definition in every arm, or () if they miss one.

    `seen` are the places of the definitions already read. `places_under` reads with one guess.
    """
    useful = []
    for defines in choice.define_sets:
        if len(seen) < choice.arm_count and (fresh := set(places_under(defines)) - seen):
            seen = seen | fresh
            useful.append(defines)
    return tuple(useful) if len(seen) == choice.arm_count else ()
