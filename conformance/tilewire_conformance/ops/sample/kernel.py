"""The sampling kernel, which draws one token from the result block that top-k left in L1.

All of it runs on the core's writer processor, so only that processor reports a refusal.
"""

import numpy as np
from numpy.typing import NDArray

from tilewire.families import sample
from tilewire.families.selection import records
from tilewire.families.selection.records import (
    RECENT_CAPACITY,
    ResultWord,
    StateWord,
    next_rng_state,
)
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.sample import compute
from tilewire_conformance.ops.topk.kernel import write_words

Words = NDArray[np.int64]


def run(job: Job) -> None:
    """Execute one descriptor."""
    block: sample.Block = job.block
    result = job.local("result_address", block.result_address)
    stored = job.local("state_address", block.state_address)
    state = stored.read(records.STATE_BYTES).view("<u4").astype(np.int64)
    if state[StateWord.MAGIC] != records.STATE_MAGIC:
        cause = f"the state's magic is {state[StateWord.MAGIC]:#x}"
        job.refuse(cause, field="state_address", rule="state-magic", by_writer=True)
    token = choose(state, *_candidates(job, result))
    remember(state, token)
    write_words(stored, 0, state)
    write_words(result, ResultWord.TOKEN_VALID, [1, token, 0, 0, 0])
    if block.token_address:
        write_words(job.operand("token"), 0, [token, 0, 0, 0])


def choose(state: Words, tokens: Words, values: compute.Floats) -> int:
    """Pick a token. The generator in `state` moves unless the choice is greedy."""
    floats = state[StateWord.TEMPERATURE_BITS : StateWord.TOP_K].astype(np.uint32).view(np.float32)
    settings = compute.DrawSettings(floats[0], floats[1], floats[2], int(state[StateWord.TOP_K]))
    if settings.temperature <= 0:
        return int(tokens[compute.greedy(values)])
    values = compute.penalised(tokens, values, recent(state), settings.repeat_penalty)
    generator = state[StateWord.RNG_STATE] = next_rng_state(int(state[StateWord.RNG_STATE]))
    return compute.draw(tokens, compute.probabilities(values, settings), generator)


def recent(state: Words) -> Words:
    """The tokens within the repeat window, oldest first."""
    count = min(state[StateWord.REPEAT_WINDOW], state[StateWord.RECENT_COUNT], RECENT_CAPACITY)
    slots = (state[StateWord.RECENT_CURSOR] + np.arange(-count, 0)) % RECENT_CAPACITY
    return np.asarray(state[StateWord.RECENT + slots])


def remember(state: Words, token: int) -> None:
    """Enter a token in both rings, and note whether it ends the text."""
    cursor, emitted = state[StateWord.RECENT_CURSOR], state[StateWord.EMITTED_COUNT]
    state[StateWord.RECENT + cursor % RECENT_CAPACITY] = token
    state[StateWord.RECENT_CURSOR] = (cursor + 1) % RECENT_CAPACITY
    if state[StateWord.RECENT_COUNT] < RECENT_CAPACITY:
        state[StateWord.RECENT_COUNT] += 1
    state[StateWord.EMITTED + emitted % records.EMITTED_CAPACITY] = token
    state[StateWord.EMITTED_COUNT], state[StateWord.LAST_TOKEN] = emitted + 1, token
    eos = state[StateWord.EOS :][: min(state[StateWord.EOS_COUNT], records.EOS_CAPACITY)]
    if token in eos or 0 < state[StateWord.TOKEN_BUDGET] <= emitted + 1:
        state[StateWord.STOPPED] = 1


def _candidates(job: Job, result: Port) -> tuple[Words, compute.Floats]:
    """The result block's pairs, in ascending order of token."""
    magic, count = result.read_words(2).tolist()
    if magic != records.RESULT_MAGIC or not 1 <= count <= records.MAX_SELECT:
        cause = f"the result block has magic {magic:#x} and {count} pairs"
        job.refuse(cause, field="result_address", rule="result-has-pairs", by_writer=True)
    tokens, bits = result.read_words(2 * count, offset=4 * ResultWord.PAIRS).reshape(count, 2).T
    order = np.argsort(tokens, kind="stable")
    return tokens[order].astype(np.int64), bits[order].view(np.float32)


KERNEL = Kernel(run, writer_only={rule.name for rule in sample.FAMILY.rules})
