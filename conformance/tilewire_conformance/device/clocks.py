"""Vector clocks, and what a wait may learn from them.

The model may have run a core well past the point that a wait needed. A card need not have, so a
wait learns only of the completions and posts without which it could not have ended.
"""

from collections import defaultdict, deque

from tilewire.families.queue import has_reached
from tilewire.staging import Endpoint

Actor = Endpoint | str | None
"""A core, the name of a stream of writes that a core forwards, or None for the host."""
Clock = dict[Actor, int]
"""For each actor, how many of its steps are known to be over."""

# Far more than a ring holds. Forgetting can only make a wait learn less, and so hides no race.
_REMEMBERED = 1024


def join(clock: Clock, other: Clock) -> None:
    """Let `clock` learn what `other` knows."""
    for actor, count in other.items():
        if count > clock.get(actor, 0):
            clock[actor] = count


class Completions:
    """What was known at each of a core's latest completions, with its group sequence."""

    def __init__(self) -> None:
        self._latest: deque[tuple[int, Clock]] = deque(maxlen=_REMEMBERED)

    def add(self, sequence: int, clock: Clock) -> None:
        """Note the next completion."""
        self._latest.append((sequence, clock))

    def before(self, later: int) -> Clock:
        """What was known at the completion that `later` others have followed."""
        return self._latest[-1 - later][1] if later < len(self._latest) else {}

    def reaching(self, target: int) -> Clock:
        """What was known when word 56 first reached a sequence. Sequences skip 0."""
        known = self.before(0)
        for sequence, clock in reversed(self._latest):
            if has_reached(sequence, target):
                known = clock
            elif sequence:
                break
        return known


class Semaphore:
    """Who raised a word, by how much, and what they knew."""

    def __init__(self) -> None:
        self._value = 0
        self._posts: defaultdict[Actor, deque[tuple[int, Clock]]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )

    def change(self, actor: Actor, before: int, after: int, clock: Clock) -> None:
        """Note a post or a store. Lowering the word starts it afresh."""
        if after < before or before != self._value:
            self._posts.clear()
        self._value = after
        self._posts[actor].append((max(after - before, 0), dict(clock)))

    def needed_for(self, target: int) -> Clock:
        """What is certain once the word has reached a target."""
        known: Clock = {}
        for posts in self._posts.values():
            without = self._value
            for amount, clock in reversed(posts):
                without -= amount
                if without < target <= self._value:
                    join(known, clock)
                    break
        return known
