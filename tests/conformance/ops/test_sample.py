"""The sampler, bit for bit."""

from math import log, sqrt

import numpy as np
import pytest

from tests.conformance.ops.bench import (
    errors,
    noise,
    rules,
    run,
)
from tests.conformance.ops.test_topk import RISING, selecting
from tilewire.families.sample import FAMILY as SAMPLE
from tilewire.families.topk import FAMILY as TOPK
from tilewire.staging import embedding, sample, topk
from tilewire_conformance.models import run_op
from tilewire_conformance.ops.sample import compute, oracle


def drawing(draws=1, **settings):
    image, selector = selecting()
    sample.start(image, selector, sample.Settings(**settings))
    for _ in range(draws):
        sample.stage(image, selector)
    return image, selector


def test_the_published_token_sequence():
    logits = np.full((8, 9002), -50.0)
    logits[:, [3, 17, 250, 9001]] = 3, 2, 1, 0
    options = {"count": 4, "seed": 0x2545F491}
    result = run_op("sample", {"logits": logits}, options=options)
    assert (result.outputs["tokens"].tolist(), result.problems) == (
        [17, 3, 3, 3, 250, 9001, 3, 3],
        [],
    )
    first = run_op("sample", {"logits": logits[:1]}, options=options)
    assert first.outputs["generator"].tolist() == [0xE124B63A]


def test_the_samplers_exponential_has_the_oracles_bits():
    x = np.float32([-1, -3, 0, -87.3, -87.4, -np.inf, *-np.abs(30 * noise(2000))])
    assert compute.exp(x)[:2].view("u4").tolist() == [0x3EBC5AB2, 0x3D4BED88]
    assert compute.exp(x).tolist() == [oracle.exp(value) for value in x.tolist()]


def test_the_chances_have_the_oracles_bits():
    """A token sequence would rarely show a wrong last bit."""
    for seed in range(30):
        values, floats = 3 * noise(64, seed=seed), np.float32([0.3 + seed / 10, 0.9, 1])
        found = compute.probabilities(values, compute.DrawSettings(*floats, 40))
        sampler = oracle.TokenSampler(1, *floats[:2].tolist(), top_k=40)
        assert found.tolist() == list(
            sampler.probabilities(dict(enumerate(values.tolist()))).values()
        )


def test_the_result_block_word_for_word():
    image, selector = drawing(temperature=0)
    words = selector.results.read_bytes(run(image).check()).view("<u4")
    pairs = [255, 0x437F0000, 254, 0x437E0000, 253, 0x437D0000, 252, 0x437C0000]
    assert words[:16].tolist() == [0x46544B31, 4, 1, 1, 255, 0, 0, 0, *pairs]
    assert not words[16:].any()
    topk.stage(image, image.buffers["logits"], selector)
    result = selector.read(run(image).check())
    assert (result.sequence, result.token) == (2, None)


def test_the_state_word_for_word():
    settings = {"temperature": 0, "top_p": 0.5, "top_k": 3, "repeat_penalty": 2, "repeat_window": 9}
    image, selector = drawing(2, seed=5, eos=(8, 9), budget=70, **settings)
    words = selector.state.read_bytes(run(image).check()).view("<u4")
    head = [0x46544B53, 5, 0, 0x3F000000, 0x40000000, 3, 9, 2, 2, 2, 2, 0, 70, 255, 0, 0]
    assert words.tolist() == [*head, 255, 255, *[0] * 62, 8, 9, 0, 0, 255, 255, *[0] * 254]


@pytest.mark.parametrize(
    ("settings", "stopped"),
    [
        ({"eos": (1, 255)}, True),
        ({"eos": (254,)}, False),
        ({"budget": 2}, True),
        ({"budget": 4}, False),
    ],
)
def test_stopping_is_noted_and_blocks_nothing(settings, stopped):
    image, selector = drawing(3, temperature=0, **settings)
    assert sample.read_state(run(image).check(), selector) == ([255] * 3, 3, stopped, 1)


def test_the_emitted_ring_keeps_the_latest_256():
    image, selector = drawing(260, seed=9, temperature=5)
    expected = oracle.TokenSampler(9, temperature=5)
    for _ in range(260):
        expected.draw({token: token for token in range(252, 256)})
    assert sample.read_state(run(image).check(), selector).tokens == expected.tokens[4:]


def test_a_token_can_go_straight_to_the_embedding():
    image, selector = drawing(0, temperature=0)
    table = embedding.upload_table(image, RISING.T + np.zeros(32))
    sample.stage(image, selector, slot=table.ids)
    assert (embedding.stage(image, table, None).read(run(image).check()) == 255).all()


@pytest.mark.parametrize(
    ("family", "fields", "rule", "where"),
    [
        (TOPK, {"tile_count": 4}, "tiles-fill-buffer", (7, 0)),
        (TOPK, {"select_count": 65}, "selection-fits-result", (0, 7)),
        (TOPK, {"drain_only": 1}, "result-has-pairs", (0, 7)),
        (SAMPLE, {"result_address": lambda b: b.result_address + 816}, "result-has-pairs", (0, 7)),
        (SAMPLE, {"state_address": lambda b: b.result_address + 816}, "state-magic", (0, 7)),
        (SAMPLE, {"token_address": 8}, "token-slot-is-aligned", (0, 7)),
    ],
)
def test_refusals_on_the_device(family, fields, rule, where):
    device = run(drawing()[0], family, **fields)
    assert (rules(device), errors(device)) == ([rule], where)


@pytest.mark.parametrize(("count", "expected"), [(64, []), (65, ["result-has-pairs"])])
def test_the_sampler_takes_at_most_64_pairs(count, expected):
    image, selector = drawing(0)
    image.write_bytes(selector.results, np.uint32([count]), offset=4)
    sample.stage(image, selector)
    assert rules(run(image)) == expected


def test_a_nan_among_the_candidates_draws_token_0():
    image, selector = selecting(np.where(RISING == 77, np.nan, RISING))
    sample.start(image, selector, sample.Settings())
    assert sample.stage(image, selector).read(run(image).check()).token == 0


def test_the_nucleus_ends_with_the_candidate_that_reaches_top_p():
    chances = np.float32([0.25, 0.5, 0.1875, 0.0625])
    assert compute.nucleus(chances, np.float32(0.75)).tolist() == [0.25, 0.5, 0, 0]


def test_the_samplers_published_values():
    assert np.float32([oracle.exp(-1), oracle.exp(-3)]).view("u4").tolist() == [
        0x3EBC5AB2,
        0x3D4BED88,
    ]
    sampler, logits = oracle.TokenSampler(0x2545F491), {3: 3, 17: 2, 250: 1, 9001: 0}
    assert (sampler.draw(logits), sampler.seed) == (17, 0xE124B63A)
    assert [sampler.draw(logits) for _ in range(7)] == [3, 3, 3, 250, 9001, 3, 3]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [8, 4, 2, 1]),
        ({"temperature": 0.5}, [64, 16, 4, 1]),
        ({"top_k": 3}, [8, 4, 2, 0]),
        ({"top_p": 0.6}, [8, 4, 0, 0]),
        ({"top_k": 3, "top_p": 0.82}, [8, 4, 2, 0]),  # 12/15 is below 0.82, and 12/14 is not
        ({"top_p": 0}, [8, 4, 2, 1]),
        ({"repeat_penalty": 2, "repeat_window": 2, "tokens": [0, 1, 1]}, [8, sqrt(2), 2, 1]),
    ],
)
def test_the_samplers_chances_are_a_softmax(settings, weights):
    chances = oracle.TokenSampler(1, **settings).probabilities(
        {0: log(8), 1: log(4), 2: log(2), 3: 0}
    )
    assert list(chances.values()) == pytest.approx(np.divide(weights, sum(weights)), rel=2e-5)
