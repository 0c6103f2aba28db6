"""Stage sampling: the sampler's state in L1, and the descriptor that draws one token."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.expr.nodes import WORD_MAX
from tilewire.families import sample
from tilewire.families.selection import records
from tilewire.families.selection.records import StateWord
from tilewire.staging.buffer import Buffer, Memory
from tilewire.staging.image import Image
from tilewire.staging.operands import pointing, require_within
from tilewire.staging.topk import Selector


class Settings(NamedTuple):
    """How tokens are drawn. A temperature of 0 takes the largest logit, with no penalty."""

    seed: int = 1
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    repeat_penalty: float = 1.0
    repeat_window: int = 0
    eos: Sequence[int] = ()
    budget: int = 0
    """After this many tokens the state says `stopped`. 0 is no limit."""


class State(NamedTuple):
    """What a sampler has done so far."""

    tokens: list[int]
    """The latest 256 at most, oldest first."""
    emitted: int
    stopped: bool
    generator: int


@np.errstate(over="ignore")
def state_words(settings: Settings) -> NDArray[np.uint32]:
    """The state of a sampler that has drawn nothing."""
    words = np.zeros(records.STATE_BYTES // 4, "<u4")
    words[StateWord.MAGIC] = records.STATE_MAGIC

    def store(word: int, name: str, value: int, *, low: int = 0, high: int = WORD_MAX) -> None:
        require_within("sample", name, value, low, high)
        words[word] = value

    store(StateWord.RNG_STATE, "seed", settings.seed, low=1)
    store(StateWord.TOP_K, "top_k", settings.top_k)
    window = settings.repeat_window
    store(StateWord.REPEAT_WINDOW, "repeat_window", window, high=records.RECENT_CAPACITY)
    eos_count = len(settings.eos)
    store(StateWord.EOS_COUNT, "the number of EOS ids", eos_count, high=records.EOS_CAPACITY)
    store(StateWord.TOKEN_BUDGET, "budget", settings.budget)
    for index, token in enumerate(settings.eos):
        store(StateWord.EOS + index, "an EOS id", token)
    floats = np.array([settings.temperature, settings.top_p, settings.repeat_penalty], "<f4")
    if not np.isfinite(floats).all() or floats[-1] <= 0:
        raise InputError(
            "sample: temperature, top_p and repeat_penalty must be finite and the last positive, "
            f"got {floats.tolist()}"
        )
    words[StateWord.TEMPERATURE_BITS :][: len(floats)] = floats.view("<u4")
    return words


def start(image: Image, selector: Selector, settings: Settings) -> None:
    """Have the host write a fresh state."""
    image.write_bytes(selector.state, state_words(settings))


def stage(image: Image, selector: Selector, *, slot: Buffer | None = None) -> Selector:
    """Enqueue and await one draw from the last selection. `slot` gets the token, in 16 bytes."""
    token = pointing("token", slot.part(0, records.TOKEN_SLOT_BYTES)) if slot else {}
    image.enqueue(selector.state.endpoint, sample.FAMILY, selector.block._replace(**token))
    image.wait()
    return selector


def read_state(memory: Memory, selector: Selector) -> State:
    """Read the sampler's state back."""
    words = selector.state.read_bytes(memory).view("<u4").tolist()
    if words[StateWord.MAGIC] != records.STATE_MAGIC:
        raise InputError("sample: the state was never written; call start first")
    emitted, capacity = words[StateWord.EMITTED_COUNT], records.EMITTED_CAPACITY
    kept = range(max(emitted - capacity, 0), emitted)
    tokens = [words[StateWord.EMITTED + number % capacity] for number in kept]
    return State(tokens, emitted, bool(words[StateWord.STOPPED]), words[StateWord.RNG_STATE])
