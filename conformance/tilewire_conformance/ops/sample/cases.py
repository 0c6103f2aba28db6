"""The sample family's op, cases and seeded faults."""

from typing import Any

import numpy as np

from tilewire.families import sample
from tilewire.families.selection.records import TOKEN_SLOT_BYTES, StateWord
from tilewire.staging import BANKS, Image, topk
from tilewire.staging import sample as stager
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
)
from tilewire_conformance.ops.sample import compute, kernel, oracle
from tilewire_conformance.ops.sample.judge import judge
from tilewire_conformance.ops.sample.scenarios import SCENARIOS
from tilewire_conformance.ops.sample.tiny_cases import tiny_cases
from tilewire_conformance.ops.topk.cases import COUNT, load_logits
from tilewire_conformance.ops.topk.oracle import topk as largest

SETTINGS = (
    Option("seed", int, 0x2545F491, "The generator's first state, not 0."),
    Option("temperature", float, 1.0, "0 always takes the largest logit."),
    Option("top_p", float, 1.0, "Keep the likeliest tokens up to this total."),
    Option("top_k", int, 0, "Keep this many of the selected tokens; 0 keeps all."),
    Option("repeat_penalty", float, 1.0, "Lowers the logits of recent tokens."),
    Option("repeat_window", int, 0, "How many tokens count as recent, at most 64."),
)


def settings_of(options: Options) -> dict[str, Any]:
    """The options that `SETTINGS` declares."""
    return {option.name: options[option.name] for option in SETTINGS}


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    logits, selector, stored = load_logits(image, arrays["logits"], options["count"])
    stager.start(image, selector, stager.Settings(**settings_of(options)))
    slots = image.allocate_bytes("tokens", len(stored) * TOKEN_SLOT_BYTES, at=BANKS[6])
    for step in range(len(stored)):
        topk.stage(image, logits, selector, row=step)
        stager.stage(image, selector, slot=slots.part(step * TOKEN_SLOT_BYTES, TOKEN_SLOT_BYTES))
    tokens = Output(
        lambda memory: slots.read_bytes(memory).view("<u4")[:: TOKEN_SLOT_BYTES // 4],
        ("step",),
        lambda index: (slots.endpoint, slots.address + index[0] * TOKEN_SLOT_BYTES),
    )
    generator = parts.words_of(selector.state.part(4 * StateWord.RNG_STATE, 4))
    return Staged({"logits": stored}, {"tokens": tokens, "generator": generator})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    sampler = oracle.TokenSampler(**settings_of(options))
    for row in arrays["logits"]:
        sampler.draw({token: row[token] for token in largest(row, options["count"])})
    return {"tokens": np.array(sampler.tokens), "generator": np.array([sampler.seed])}


def _inputs(steps: int, vocabulary: int) -> parts.Make:
    """The steps share their likeliest tokens, so that a repeat penalty has work to do."""
    return lambda rng: {
        "logits": rng.normal(-4, 2, vocabulary) + rng.normal(0, 1, (steps, vocabulary))
    }


def _ties(rng: np.random.Generator) -> Arrays:
    """The largest value is a zero of either sign, which top-k tells apart and sampling does not."""
    return {"logits": rng.choice([-2.5, -1.0, -0.0, 0.0], (6, 64))}


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    options = {
        "count": choose(1, 64),
        "seed": choose(1, 2**32 - 1),
        "temperature": choose(0, 20) / 10,
        "top_p": 1 - choose(0, 20) / 20,
        "top_k": choose(0, 70),
        "repeat_penalty": 1 + choose(0, 10) / 10,
        "repeat_window": choose(0, 64),
    }
    return _inputs(choose(1, 20), choose(1, 300))(parts.seeded(choose)), options


_case = parts.case_maker("sample", _inputs, **parts.ANY_PRECISION)
_PENALTY: Options = {"repeat_penalty": 1.3, "repeat_window": 64}
_CASES = (
    _case("tiny", (2, 64), parts.TINY, count=4),
    _case("greedy", (12, 128), temperature=0.0, **_PENALTY),
    _case("greedy-ties", _ties, temperature=0.0),
    _case("top-k", (16, 64), temperature=3.0, top_k=2),
    _case("short-window", (24, 64), count=4, repeat_penalty=4.0, repeat_window=1),
    _case("nucleus", (40, 256), temperature=0.8, top_p=0.7, top_k=12),
    _case("penalty-ring-wraps", (80, 128), **_PENALTY),
    _case("minicpm", (2, 130560), {"real": True}, temperature=0.7, top_p=0.9),
)


def _never_stopping(remember: Any, state: Any, token: int) -> None:
    remember(state, token)
    state[StateWord.STOPPED] = 0


_FAULTS = (
    Fault(
        "never-stops",
        "Neither an EOS id nor the budget sets `stopped`",
        "sample/tiny-stops-at-eos",
        patch=(kernel, "remember", _never_stopping),
    ),
    Fault(
        "penalty-once",
        "A token is penalised once, however often it occurs",
        "sample/penalty-ring-wraps",
        patch=(kernel, "recent", lambda recent, state: np.unique(recent(state))),
    ),
    Fault(
        "penalty-always-divides",
        "A negative logit is divided by the penalty too, which raises it",
        "sample/penalty-ring-wraps",
        patch=(
            compute,
            "penalised",
            lambda _, tokens, values, recent, by: (
                values / by ** (tokens[:, None] == recent).sum(axis=1, dtype=np.float32)
            ),
        ),
    ),
    Fault(
        "one-candidate-too-many",
        "The top_k filter keeps k + 1",
        "sample/top-k",
        patch=(
            compute,
            "probabilities",
            lambda weigh, values, given: weigh(values, given._replace(top_k=given.top_k + 1)),
        ),
    ),
    Fault(
        "renormalised-nucleus",
        "The chances are renormalised between top-k and top-p",
        "sample/nucleus",
        patch=(compute, "nucleus", lambda keep, chances, p: keep(chances / chances.sum(), p)),
    ),
    Fault(
        "drawn-likeliest-first",
        "The draw walks the tokens in order of chance, not of id",
        "sample/nucleus",
        patch=(
            compute,
            "draw",
            lambda draw, tokens, p, state: draw(tokens[np.argsort(-p)], -np.sort(-p), state),
        ),
    ),
)

OP = Op(
    "sample",
    "Top-k and then a draw, for each row of logits in turn",
    inputs=(Input("logits", ("steps", "vocabulary")),),
    options=(COUNT, *SETTINGS),
    stage=_stage,
    oracle=_oracle,
    tolerance=parts.exactly,
    draw=_draw,
)
MODEL = Model(
    sample.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)
