"""Which accesses are ordered, by vector clocks. The rest would race on a card.

The model runs one descriptor at a time, so it must not trust the order in which it ran them.
Two accesses are ordered only if a wait lies between them: the host's, SERIALIZE, a semaphore,
a precondition or a pull.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from tilewire.staging import Endpoint
from tilewire_conformance.device.runs import first_shared
from tilewire_conformance.device.trace import Access, Trace

Actor = Endpoint | None
"""A core, or None for the host."""
Clock = dict[Actor, int]
"""For each actor, how many of its steps are known to be over."""


def join(clock: Clock, other: Clock) -> None:
    """Let `clock` learn what `other` knows."""
    for actor, count in other.items():
        if count > clock.get(actor, 0):
            clock[actor] = count


class Event(NamedTuple):
    """An access, and the step of its actor that made it."""

    actor: Actor
    step: int
    access: Access
    trace: Trace | None

    def __str__(self) -> str:
        verb = "writes" if self.access.is_write else "reads"
        return f"{self.trace} {verb} as {self.access.operand}" if self.trace else "the host writes"


class History:
    """The accesses that something still to come might race with."""

    def __init__(self) -> None:
        self._reads: defaultdict[Hashable, list[Event]] = defaultdict(list)
        self._writes: defaultdict[Hashable, list[Event]] = defaultdict(list)

    def record(self, place: Hashable, event: Event) -> None:
        """Remember an access. Only those with the same `place` are ever compared."""
        (self._writes if event.access.is_write else self._reads)[place].append(event)

    def conflicts(self, place: Hashable, event: Event, clock: Clock) -> Iterator[tuple[Event, int]]:
        """The unordered accesses to the same bytes, where one is a write, with an address."""
        for earlier in (self._writes, self._reads) if event.access.is_write else (self._writes,):
            for other in earlier.get(place, ()):
                if clock.get(other.actor, 0) > other.step or other.trace is event.trace:
                    continue
                address = first_shared(event.access.runs, other.access.runs)
                if address is not None:
                    yield other, address

    def forget(self, known_to_all: Clock) -> None:
        """Drop what everything still to come is ordered after."""
        for events in (self._reads, self._writes):
            for place, listed in list(events.items()):
                listed[:] = [e for e in listed if e.step >= known_to_all.get(e.actor, 0)]
                if not listed:
                    del events[place]
