"""Hand-written vectors for the sampler alone, on a result block that the host writes itself.

That reaches logits which top-k cannot give, since they are not bf16, and states that no host would
start from. Each expected token is worked out in the comment beside it.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewire.families import sample
from tilewire.families.selection import records
from tilewire.families.selection.records import ResultWord, StateWord
from tilewire.staging import BANKS, Image, topk
from tilewire.staging import sample as stager
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded, words_at
from tilewire_conformance.ops.high_addresses import allocate_high
from tilewire_conformance.ops.sample.tiny_cases import seed_drawing

_FIRST_TOKEN = 10
_DRAWS_ZERO = seed_drawing(0, low_bits=1)
"""With this seed, the first token that has any chance at all is drawn."""
_LEAST_WITH_A_CHANCE = np.float32(-87.33655)
"""The least x for which the sampler's e**x is not 0: x log2(e) rounds to exactly -126."""


def _send(
    image: Image,
    logits: Sequence[float],
    *,
    temperature: float = 1,
    first_token: int = _FIRST_TOKEN,
    state: Mapping[StateWord, int] | None = None,
    header: Mapping[ResultWord, int] | None = None,
) -> topk.Selector:
    """Draw once from these logits of tokens 10, 11 and so on, with some words overwritten."""
    selector = topk.load(image, vocabulary=64, count=1)
    pairs = [first_token + np.arange(len(logits)), np.array(logits, "<f4").view("<u4")]
    result = np.zeros(ResultWord.PAIRS + 2 * len(logits), "<u4")
    result[ResultWord.MAGIC], result[ResultWord.COUNT] = records.RESULT_MAGIC, len(logits)
    result[ResultWord.PAIRS :] = np.stack(pairs, axis=1).ravel()
    words = stager.state_words(stager.Settings(_DRAWS_ZERO, temperature))
    for record, changes in ((result, header), (words, state)):
        for index, value in (changes or {}).items():
            record[index] = value
    image.write_bytes(selector.results, result)
    image.write_bytes(selector.state, words)
    stager.stage(image, selector)
    return selector


def _token(selector: topk.Selector, valid: int, token: int) -> Expected:
    address = selector.results.address + 4 * ResultWord.TOKEN_VALID
    return words_at("token", selector.results.endpoint, address, [valid, token])


def _draws(token: int, logits: Sequence[float], image: Image, **settings: Any) -> list[Expected]:
    return [_token(_send(image, logits, **settings), 1, token)]


def _refuses(image: Image, **settings: Any) -> list[Expected]:
    selector = _send(image, [0], **settings)
    return [*ended(selector.results.endpoint, by_writer=True), _token(selector, 0, 0)]


def _cursor_past_the_ring(image: Image) -> list[Expected]:
    state = _send(image, [0], state={StateWord.RECENT_CURSOR: 70}).state
    return [
        words_at("cursor", state.endpoint, state.address + 4 * StateWord.RECENT_CURSOR, [7]),
        words_at("ring", state.endpoint, state.address + 4 * (StateWord.RECENT + 6), [10]),
    ]


def _no_token_slot(image: Image) -> list[Expected]:
    """A token address of 0 means that there is no slot, and not a slot at address 0."""
    start = image.allocate_bytes("address 0", records.TOKEN_SLOT_BYTES, at=BANKS[6], address=0)
    untouched, selector = guarded(image, start), _send(image, [0])
    parts.with_fields(sample.FAMILY, token_x=start.x, token_y=start.y)(image)
    return [untouched, _token(selector, 1, 10)]


def _second_request(image: Image) -> list[Expected]:
    """Two requests on one core draw from tokens that lie on either side of 2**17.

    The first is greedy. It takes the lower token of the tie, and so uses up a budget of 300. The
    second draws high and takes the other token, which shares only its low 16 bits with the EOS id.
    """
    allocate_high(image)
    low, high = 2**17 - 1, 2**17
    late = {StateWord.EMITTED_COUNT: 299, StateWord.TOKEN_BUDGET: 300}
    selector = _send(image, [0, 0], temperature=0, first_token=low, state=late)
    first = selector.state
    second = image.allocate_bytes("second state", first.size_bytes, at=first.endpoint)
    selector = selector._replace(
        block=selector.block._replace(state_address=second.address), state=second
    )
    stager.start(image, selector, stager.Settings(_DRAWS_HIGH[StateWord.RNG_STATE], eos=[2**16]))
    slot = image.allocate_bytes("slot", records.TOKEN_SLOT_BYTES, at=BANKS[6])
    stager.stage(image, selector, slot=slot)
    stopped = 4 * StateWord.STOPPED
    return [
        words_at("first state", first.endpoint, first.address + stopped, [1, 300, low]),
        words_at("second state", second.endpoint, second.address + stopped, [0, 0, high]),
        words_at("slot", slot.endpoint, slot.address, [high, 0, 0, 0]),
    ]


def _draws_from_a_later_row(image: Image) -> list[Expected]:
    """Top-k fills a result block for each of rows 1 and 2, and the draw names the second block."""
    logits = np.zeros((3, 128))
    logits[[1, 2], [70, 100]] = 1
    selector = topk.load(image, vocabulary=128, count=1)
    topk.stage(image, image.upload("logits", logits, "bf16"), selector, row=1, rows=2)
    results = selector.results.part(records.RESULT_BYTES, records.RESULT_BYTES)
    block = selector.block._replace(result_address=results.address, row=2)
    later = selector._replace(block=block, results=results)
    stager.start(image, later, stager.Settings(temperature=0))
    stager.stage(image, later)
    return [_token(selector, 0, 0), _token(later, 1, 100)]


def _penalising(token: int, penalty: float) -> dict[StateWord, int]:
    """The words of a state whose repeat window holds this one token."""
    return {
        StateWord.REPEAT_PENALTY_BITS: int(np.float32(penalty).view(np.uint32)),
        StateWord.REPEAT_WINDOW: 1,
        StateWord.RECENT_COUNT: 1,
        StateWord.RECENT_CURSOR: 1,
        StateWord.RECENT: token,
    }


_JUST_BELOW = float(np.nextafter(_LEAST_WITH_A_CHANCE, np.float32(-np.inf)))
_DRAWS_HIGH = {StateWord.RNG_STATE: seed_drawing(2**24 - 2**16)}
_REFUSED = ["refused"]
SCENARIOS = (
    # A top_p of 1 turns the filter off, though the likeliest token alone adds up to 1 in fp32.
    Scenario("least-chance", partial(_draws, 10, [float(_LEAST_WITH_A_CHANCE), 0])),
    Scenario("no-chance", partial(_draws, 11, [_JUST_BELOW, 0])),
    # -inf minus the maximum is NaN, so no token has a chance, and the draw falls back on token 0.
    Scenario("every-logit-masked", partial(_draws, 0, [-np.inf, -np.inf])),
    Scenario("greedy-passes-nans", partial(_draws, 12, [1, np.nan, 2, np.nan], temperature=0)),
    # A logit of 0 is multiplied by the penalty. Dividing would give NaN, and so token 0.
    Scenario("penalty-of-0", partial(_draws, 10, [0, 0], state=_penalising(10, 0))),
    # A penalty below 1 is a reward: 400 becomes 800, which leaves 600 no chance.
    Scenario("penalty-below-1", partial(_draws, 11, [600, 400], state=_penalising(11, 0.5))),
    Scenario(
        "greedy-has-no-penalty",
        partial(_draws, 10, [3, 2], temperature=0, state=_penalising(10, 2)),
    ),
    # Real vocabularies pass 16 bits. The penalty takes the first token from 600 to 150.
    Scenario(
        "tokens-of-18-bits",
        partial(_draws, 200001, [600, 400], first_token=200000, state=_penalising(200000, 4)),
    ),
    # All that tie with the second stay, so a high draw takes the third.
    Scenario(
        "top-k-keeps-ties", partial(_draws, 12, [0, 0, 0], state=_DRAWS_HIGH | {StateWord.TOP_K: 2})
    ),
    # Greedy would take the first of the two.
    Scenario(
        "cold-is-not-greedy", partial(_draws, 11, [0, 0], temperature=1e-9, state=_DRAWS_HIGH)
    ),
    # Both powers vanish unless the maximum is taken away, though it is below 0.
    Scenario("very-low-logits", partial(_draws, 10, [-201, -200])),
    Scenario("cursor-past-the-ring", _cursor_past_the_ring),
    Scenario("second-request", _second_request),
    Scenario("later-row", _draws_from_a_later_row),
    Scenario("no-token-slot", _no_token_slot),
    Scenario("state-magic", partial(_refuses, state={StateWord.MAGIC: 0}), _REFUSED),
    Scenario("result-magic", partial(_refuses, header={ResultWord.MAGIC: 0}), _REFUSED),
    Scenario("no-pairs", partial(_refuses, header={ResultWord.COUNT: 0}), _REFUSED),
    Scenario("65-pairs", partial(_refuses, header={ResultWord.COUNT: 65}), _REFUSED),
)
