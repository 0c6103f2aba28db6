"""The result of comparing two versions of a function."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from tilewire_headers.reader.interface import CallSlot

NEVER_DEFINED = "the old one's behaviour is undefined on every input"
UNBOUNDED = "a loop or an index has no bound that tilewire can see"


class DifferingCall(NamedTuple):
    """A call on which two functions differ, in a form that can be run through compiled C."""

    arguments: Mapping[CallSlot, int]
    """The integers that go in."""
    output: CallSlot
    before: int
    after: int
    byte_at: Callable[[int, int], int] | None = None
    """Takes the position of a struct or pointer parameter and an offset, and gives that byte."""


class EquivalenceResult(NamedTuple):
    """A verdict, with its reason or its counterexample.

    `retyped` means that the two give the same values and bytes, under different types.
    """

    verdict: Literal["equal", "retyped", "differs", "undecided"]
    why: str = ""
    witness: DifferingCall | None = None
    assumes: tuple[str, ...] = ()
    """What a proof takes for granted, and so the inputs that it leaves out."""
