"""Judges an executed sampling descriptor from its bytes."""

import numpy as np

from tilewire.families.selection import records
from tilewire.families.selection.records import RECENT_CAPACITY, ResultWord, StateWord
from tilewire.staging import Buffer
from tilewire_conformance.models.execution import Execution
from tilewire_conformance.ops.sample import oracle
from tilewire_conformance.ops.topk.judge import record_words


def judge(run: Execution) -> None:
    """The token must be the oracle's draw from the result block, and the state must record it."""
    block = run.block
    result = Buffer("result", *run.core, block.result_address, records.RESULT_BYTES)
    stored = Buffer("state", *run.core, block.state_address, records.STATE_BYTES)
    words, state = (record.read_bytes(run.before).view("<u4") for record in (result, stored))
    pairs = words[ResultWord.PAIRS :][: 2 * words[ResultWord.COUNT]]
    logits = dict(zip(pairs[::2].tolist(), pairs[1::2].view("<f4").tolist(), strict=True))
    temperature, top_p, penalty = state[StateWord.TEMPERATURE_BITS :][:3].view("<f4").tolist()
    if 2 * len(logits) < pairs.size or np.isnan([*logits.values(), temperature, top_p]).any():
        run.decline("a token is listed twice, or a logit or a setting is NaN")
    if temperature > 0 and not (np.isfinite(max(logits.values())) and 0 < penalty < np.inf):
        run.decline("the largest logit or the repeat penalty leaves no finite probabilities")
    after = state.tolist()
    cursor, known = after[StateWord.RECENT_CURSOR], after[StateWord.RECENT_COUNT]
    ring = np.roll(state[StateWord.RECENT :][:RECENT_CAPACITY], -cursor).tolist()
    sampler = oracle.TokenSampler(
        after[StateWord.RNG_STATE],
        temperature,
        top_p,
        after[StateWord.TOP_K],
        penalty,
        after[StateWord.REPEAT_WINDOW],
        ring[max(RECENT_CAPACITY - known, 0) :],
    )
    token = sampler.draw(logits)
    run.expect("token", record_words(result, ResultWord.TOKEN_VALID, 2), [1, token])
    if block.token_address:
        run.expect("token slot", record_words(run.operand("token"), 0, 4), [token, 0, 0, 0])
    after[StateWord.RNG_STATE] = sampler.seed
    _record_token(after, token)
    run.expect("state", record_words(stored, 0, len(after)), after)


def _record_token(state: list[int], token: int) -> None:
    cursor, emitted = state[StateWord.RECENT_CURSOR], state[StateWord.EMITTED_COUNT]
    state[StateWord.RECENT + cursor % RECENT_CAPACITY] = state[StateWord.LAST_TOKEN] = token
    state[StateWord.EMITTED + emitted % records.EMITTED_CAPACITY] = token
    state[StateWord.RECENT_CURSOR] = (cursor + 1) % RECENT_CAPACITY
    if state[StateWord.RECENT_COUNT] < RECENT_CAPACITY:
        state[StateWord.RECENT_COUNT] += 1
    state[StateWord.EMITTED_COUNT] = (emitted + 1) % 2**32
    endings = state[StateWord.EOS : StateWord.EMITTED][: state[StateWord.EOS_COUNT]]
    if token in endings or emitted + 1 >= (state[StateWord.TOKEN_BUDGET] or np.inf):
        state[StateWord.STOPPED] = 1
