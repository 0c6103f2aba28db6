"""The small sampling cases that are published as execution vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.selection import records
from tilewire.families.selection.records import ResultWord, StateWord
from tilewire.staging import Image
from tilewire.staging import sample as stager
from tilewire.staging.image import Write
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged
from tilewire_conformance.ops.sample.oracle import TokenSampler
from tilewire_conformance.ops.topk.oracle import topk as largest


def _inputs(steps: int, mean: float = 0) -> parts.Make:
    """The steps share their likeliest tokens, so that a repeat penalty has work to do."""
    return lambda rng: {"logits": rng.normal(mean, 1, 64) + rng.normal(0, 0.5, (steps, 64))}


def _among(values: Sequence[float], steps: int) -> parts.Make:
    return lambda rng: {"logits": rng.choice(values, (steps, 64))}


def _peaks(*tokens: int) -> parts.Make:
    """At each step one token is far likelier than the others."""
    return lambda rng: {"logits": 100 * np.eye(64)[list(tokens)]}


def _seed_at_the_edge(gap: float, offset: int) -> int:
    """The seed whose draw lies `offset` steps of 2**-24 past the first of two candidates.

    Their logits are `gap` apart. A wrong last bit anywhere in the chances moves that edge.
    """
    chance = TokenSampler(1).probabilities({0: 0, 1: -gap})[0]
    return seed_drawing(int(chance * 2**24) + offset)


def seed_drawing(steps: int, *, low_bits: int = 0) -> int:
    """The seed whose first draw is this many steps of 2**-24. A draw ignores 8 low bits."""
    state = steps << 8 | low_bits
    for shift in (5, -17, 13):  # the generator's steps, undone
        after = state
        for _ in range(7):
            state = after ^ (state << shift if shift > 0 else state >> -shift) % 2**32
    return state


def _leading(*logits: float) -> parts.Make:
    """One step, in which only the first tokens are likely."""
    return lambda rng: {"logits": np.array([[*logits, *[-200] * (64 - len(logits))]])}


def _state_after(settings: stager.Settings, tokens: Sequence[int]) -> NDArray[np.uint32]:
    """The words of a sampler's state once it has drawn these tokens."""
    words = stager.state_words(settings)
    for number, token in enumerate(tokens):
        words[StateWord.RECENT + number % records.RECENT_CAPACITY] = token
        words[StateWord.EMITTED + number % records.EMITTED_CAPACITY] = token
        words[StateWord.LAST_TOKEN] = token
    words[StateWord.RECENT_CURSOR] = len(tokens) % records.RECENT_CAPACITY
    words[StateWord.RECENT_COUNT] = min(len(tokens), records.RECENT_CAPACITY)
    words[StateWord.EMITTED_COUNT] = len(tokens)
    is_spent = 0 < settings.budget <= len(tokens)
    words[StateWord.STOPPED] = is_spent or not set(tokens).isdisjoint(settings.eos)
    return words


def _whole_state(op: Op, earlier: Sequence[int] = (), **stops: Any) -> Options:
    """The keywords of a case that checks every word written, starting after `earlier` tokens.

    `stops` gives the EOS ids or the budget.
    """

    def settings(options: Options) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name != "count"}

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        state, results, slots = (image.buffers[name] for name in ("state", "results", "tokens"))
        words = _state_after(stager.Settings(**settings(options), **stops), earlier)
        last = max(
            n for n, step in enumerate(image.steps) if step[:2] == (state.endpoint, state.address)
        )
        drawn = results.part(
            4 * ResultWord.TOKEN_VALID, 4 * (ResultWord.PAIRS - ResultWord.TOKEN_VALID)
        )
        image.steps[last + 1 : last + 1] = [
            Write(state.endpoint, state.address, words.view(np.uint8)),
            *(
                Write(b.endpoint, b.address, np.ones(b.size_bytes, np.uint8))
                for b in (slots, drawn)
            ),
        ]
        buffers = {"tokens": slots, "state": state, "result": drawn}
        return staged._replace(outputs={name: parts.words_of(b) for name, b in buffers.items()})

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        sampler = TokenSampler(**settings(options), tokens=list(earlier))
        for row in arrays["logits"]:
            sampler.draw({token: row[token] for token in largest(row, options["count"])})
        after = stager.Settings(**settings(options), **stops)._replace(seed=sampler.seed)
        return {
            "tokens": np.outer(sampler.tokens[len(earlier) :], [1, 0, 0, 0]).ravel(),
            "state": _state_after(after, sampler.tokens),
            "result": np.array([1, sampler.tokens[-1], 0, 0, 0]),
        }

    return parts.overriding(stage=stage, oracle=oracle)


def tiny_cases(op: Op) -> list[Case]:
    """Each filter, the penalty, both rings where they wrap, and each reason to stop or not."""
    case, fresh = parts.tiny_case_maker(op, _inputs), _whole_state(op)
    long_text = _whole_state(op, [n * n % 61 for n in range(250)])
    penalty = {"repeat_penalty": 1.5, "repeat_window": 64}
    return [
        case("greedy", (4,), fresh, temperature=0.0, **penalty),
        case("greedy-ties", _among([-2.5, -0.0, 0.0], 4), fresh, temperature=0.0),
        case("every-candidate", (16,), fresh, count=64, temperature=0.6),
        case("one-candidate", (2,), fresh, count=1),
        case("top-k", (12,), fresh, count=3, temperature=3.0, top_k=2),
        case("top-1", (4,), fresh, temperature=3.0, top_k=1),
        case("nucleus", (16,), fresh, temperature=0.8, top_p=0.5, top_k=12),
        case("nucleus-of-ties", _among([-9, 0, 1], 6), fresh, top_p=0.3),
        case("short-window", (12, -4), fresh, count=4, repeat_penalty=4.0, repeat_window=1),
        case(
            "penalty-from-the-start",
            _among([0.5, 0.75], 12),
            fresh,
            count=3,
            temperature=0.05,
            **penalty,
        ),
        case("rings-wrap", (14,), long_text, temperature=0.3, **penalty),
        *(
            case(
                f"{side}-the-edge-{gap}",
                _leading(0, -gap),
                count=2,
                seed=_seed_at_the_edge(gap, offset),
            )
            for gap in (0.34375, 0.625)
            for side, offset in (("before", -1), ("at", 0))
        ),
        case("top-k-past-the-count", (3,), count=2, top_k=5),
        case(
            "small-negative-penalised",
            _among([-0.5, -0.25], 10),
            count=3,
            temperature=0.05,
            **penalty,
        ),
        # These chances add up to less than the draw, so it takes the last token that has one.
        case("past-the-last-chance", _leading(*[0] * 10), seed=seed_drawing(2**24 - 1)),
        case("nucleus-of-0", (4,), top_p=0.0),
        case("token-0-is-not-recent", _leading(1, 0.875), temperature=0.01, **penalty),
        case("stops-at-eos", _peaks(5, 9, 2), _whole_state(op, eos=(1, 3, 4, 9))),
        case("stops-at-first-eos", _peaks(9), _whole_state(op, eos=(9,))),
        case("goes-on-past-unused-eos", _peaks(0, 1), _whole_state(op, eos=(7,))),
        case("stops-at-budget", _peaks(5, 9), _whole_state(op, budget=2)),
        case("stops-at-a-budget-of-1", _peaks(5), _whole_state(op, budget=1)),
        case("stays-stopped", _peaks(5), _whole_state(op, [4, 4], budget=1)),
        case("goes-on-within-budget", _peaks(5, 9), _whole_state(op, budget=3)),
    ]
