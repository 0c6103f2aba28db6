"""The `hybrid` op: its options, what is read back, its oracle and its tolerance."""

import numpy as np

from tilewire.families.selection.records import StateWord
from tilewire.staging import Endpoint, Image, sample
from tilewire_conformance.models import (
    Arrays,
    Input,
    Op,
    Option,
    Options,
    Output,
    Staged,
    Tolerance,
    Trial,
)
from tilewire_conformance.ops.hybrid.generation import Generation
from tilewire_conformance.ops.hybrid.oracle import forward
from tilewire_conformance.ops.hybrid.weights import EPSILON, ROPE_DIM, THETA, random_weights
from tilewire_conformance.ops.sample.cases import SETTINGS, settings_of
from tilewire_conformance.ops.sample.oracle import TokenSampler
from tilewire_conformance.ops.topk.cases import COUNT
from tilewire_conformance.ops.topk.oracle import topk as largest

_OPTIONS = (
    Option("tokens", int, 8, "How many tokens to draw, at most 256."),
    Option("weight_seed", int, 0, "Seeds the random weights."),
    COUNT,
    *SETTINGS,
)
# A bf16 store errs by 0.0016 of its value (RMS), and some 50 lie between a token and its logits.
# Independent errors add in quadrature, to 0.011. The worst of many logits is five times that, and
# the limit is twice the worst.
LIMIT = 2.0**-3


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    generation = Generation(
        image,
        random_weights(options["weight_seed"]),
        arrays["prompt"],
        tokens=options["tokens"],
        count=options["count"],
        settings=sample.Settings(**settings_of(options)),
    )

    def locate_logit(index: tuple[int, ...]) -> tuple[Endpoint, int]:
        position, token = index
        positions, logits = next(step for step in generation.steps if position in step.positions)
        return logits.endpoint, logits.address_of((position - positions.start, token))

    generation.stage()
    emitted = generation.selector.state.part(4 * StateWord.EMITTED, 4 * options["tokens"])
    outputs = {
        "logits": Output(generation.read_logits, ("position", "token"), locate_logit),
        "tokens": Output(
            lambda memory: emitted.read_bytes(memory).view("<u4"),
            ("draw",),
            lambda index: (emitted.endpoint, emitted.address + 4 * index[0]),
        ),
    }
    return Staged({}, outputs)


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    """Draw tokens from the device's logits, then compute the right logits for that text.

    A draw from the reference's own logits could fall the other way on a rounding, and from there
    on the two texts would have nothing to compare.
    """
    prompt, sampler = arrays["prompt"].tolist(), TokenSampler(**settings_of(options))
    # A logit that is not finite fails its own comparison.
    for row in np.nan_to_num(arrays["logits"][len(prompt) - 1 :], posinf=0, neginf=0):
        sampler.draw({token: row[token] for token in largest(row, options["count"])})
    weights, text = random_weights(options["weight_seed"]), prompt + sampler.tokens[:-1]
    logits = forward(weights, text, theta=THETA, rope_dim=ROPE_DIM, eps=EPSILON)
    return {"logits": logits, "tokens": np.array(sampler.tokens)}


def _tolerance(trial: Trial) -> Tolerance:
    if trial.output == "tokens":
        return Tolerance(0, "exact, given the device's logits")
    rms = np.sqrt(np.mean(np.square(trial.expected), axis=1, keepdims=True))
    return Tolerance(LIMIT, "some 50 bf16 stores, against the RMS of the position's logits", rms)


OP = Op(
    "hybrid",
    "Prefill and decode of a small model with random weights",
    inputs=(Input("prompt", ("positions",), "integer"),),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=_tolerance,
    feedback=("logits",),
)
