"""Vector clocks, which record what work each host, core or wait knows to be over.

The model may have run a core far past the point that a wait needed, and a card need not have. So a
wait is ordered only after the completions and posts without which it could not have ended.
"""

from collections import defaultdict, deque

from tilewire.families.queue import has_reached
from tilewire.staging import Endpoint

Actor = Endpoint | str | None
"""A core, the name of a stream of writes that a core forwards, or None for the host."""
Clock = dict[Actor, int]
"""For each actor, how many of its steps are known to be over."""

# Far more than a ring holds. Forgetting only orders a wait after less, so it hides no race.
_REMEMBERED = 1024


def join(clock: Clock, other: Clock) -> None:
    """Merge `other` into `clock`, keeping the larger count for each actor."""
    for actor, count in other.items():
        if count > clock.get(actor, 0):
            clock[actor] = count


class Completions:
    """The vector clock and group sequence number of each of a core's latest completions."""

    def __init__(self) -> None:
        self._latest: deque[tuple[int, Clock]] = deque(maxlen=_REMEMBERED)

    def add(self, sequence: int, clock: Clock) -> None:
        """Record the core's next completion."""
        self._latest.append((sequence, clock))

    def before(self, later: int) -> Clock:
        """The clock of the completion `later` places before the newest; empty if forgotten."""
        return self._latest[-1 - later][1] if later < len(self._latest) else {}

    def reaching(self, target: int) -> Clock:
        """The clock of the completion at which the group sequence first reached `target`.

        The sequence is control word 56. A descriptor that belongs to no group has sequence 0.
        """
        known = self.before(0)
        for sequence, clock in reversed(self._latest):
            if has_reached(sequence, target):
                known = clock
            elif sequence:
                break
        return known


class Semaphore:
    """The posts to one semaphore word: for each actor, the amounts and the vector clocks."""

    def __init__(self) -> None:
        self._value = 0
        self._posts: defaultdict[Actor, deque[tuple[int, Clock]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )

    def change(self, actor: Actor, before: int, after: int, clock: Clock) -> None:
        """Record a post or a store. If the word was lowered, the earlier posts are dropped."""
        if after < before or before != self._value:
            self._posts.clear()
        self._value = after
        self._posts[actor].append((max(after - before, 0), dict(clock)))

    def needed_for(self, target: int) -> Clock:
        """The merged clocks of the posts without which the word could not have reached `target`."""
        known: Clock = {}
        for posts in self._posts.values():
            without = self._value
            for amount, clock in reversed(posts):
                without -= amount
                if without < target <= self._value:
                    join(known, clock)
                    break
        return known
