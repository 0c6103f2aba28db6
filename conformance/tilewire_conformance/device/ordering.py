"""Which accesses are ordered, by vector clocks. The rest would race on a card.

The model runs one descriptor at a time, so it must not trust the order in which it ran them.
Two accesses are ordered only if a wait lies between them: the host's wait or poll, SERIALIZE,
a semaphore, a precondition or a pull.

The words that show a polling host that a descriptor is complete are the count, the token, control
word 56, the writer's cursor, an exited state, a group post, and any word that a later post or store
changed. The tail is not one of them.

Within a core the reader runs ahead of the writer, so reading an earlier descriptor's output needs a
wait even if that output lies in the core's own L1. A write after an earlier read or write needs
none, and neither do the records that top-k and the sampler keep in L1.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from tilewire_conformance.device.clocks import Actor, Clock
from tilewire_conformance.device.runs import Runs, first_shared
from tilewire_conformance.device.trace import Access, Trace


class AccessEvent(NamedTuple):
    """One memory access, with the actor that made it and that actor's step count then."""

    actor: Actor
    step: int
    access: Access
    trace: Trace | None
    is_streamed: bool = False
    """Whether a kernel's reader or writer makes it over the NoC, even if to its own core."""

    def __str__(self) -> str:
        verb = "writes" if self.access.is_write else "reads"
        return f"{self.trace} {verb} as {self.access.operand}" if self.trace else f"the host {verb}"


class AccessHistory:
    """The past accesses that a future access could still race with."""

    def __init__(self) -> None:
        # By place and direction, then by actor, in the order of that actor's steps.
        self._events: dict[tuple[Hashable, bool], dict[Actor, deque[AccessEvent]]] = {}

    def record(self, place: Hashable, event: AccessEvent) -> None:
        """Remember an access under a place, such as a buffer. Races are sought within a place."""
        by_actor = self._events.setdefault((place, event.access.is_write), {})
        by_actor.setdefault(event.actor, deque()).append(event)

    def conflicts(
        self, place: Hashable, event: AccessEvent, clock: Clock
    ) -> Iterator[tuple[AccessEvent, int]]:
        """Yield each earlier access that races with `event`, and the first address in common.

        Two accesses race if they share a byte, one is a write, and `clock` does not order them.
        """
        for is_write in (True, False) if event.access.is_write else (True,):
            for actor, events in self._events.get((place, is_write), {}).items():
                known = clock.get(actor, 0)
                for other in reversed(events):
                    if other.step < known:
                        break
                    address = first_shared(event.access.runs, other.access.runs)
                    if address is not None and other.trace is not event.trace:
                        yield other, address

    def inherit(self, place: Hashable, sources: Iterable[Hashable], runs: Runs) -> None:
        """Copy to a newly declared place the accesses to its addresses from other places."""
        inherited = {
            id(event): event
            for source in sources
            for is_write in (True, False)
            for events in self._events.get((source, is_write), {}).values()
            for event in events
            if first_shared(event.access.runs, runs) is not None
        }
        for event in sorted(inherited.values(), key=lambda event: event.step):
            self.record(place, event)

    def forget(self, known_to_all: Clock) -> None:
        """Drop the accesses that every future access is ordered after."""
        for key, by_actor in list(self._events.items()):
            for actor, events in by_actor.items():
                while events and events[0].step < known_to_all.get(actor, 0):
                    events.popleft()
            if not any(by_actor.values()):
                del self._events[key]
