"""Attention's oracle and rounding points, its modes against one another, and what each writes."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from tests.conformance.ops.bench import halfwords, noise, r, run, uploaded, y_of
from tilewire.families.attention import FAMILY
from tilewire.staging import Image, attention, kv_append, rope
from tilewire_conformance.device import NotModelledError
from tilewire_conformance.models import Fault, edit_uploads, run_op
from tilewire_conformance.ops.attention import compute, oracle
from tilewire_conformance.ops.rope.oracle import rope as rope_oracle


def heads(queries, length, group=4, head_dim=64):
    k, v = noise(2, length, 1, head_dim, seed=1)
    return {"q": noise(queries, group, head_dim), "k": k, "v": v}


def decoding(length=70, **settings):
    image, arrays = Image(), heads(32, length, group=2)
    caches = [kv_append.allocate_cache(image, n, heads=1, head_dim=64, capacity=128) for n in "kv"]
    for cache, name in zip(caches, "kv", strict=True):
        kv_append.write_cache(image, cache, arrays[name])
    layer = attention.load(image, *caches, heads=2, block_tiles=1)
    q = image.upload("q", arrays["q"].reshape(32, -1), "bf16")
    out = image.upload("y", np.full(q.shape, 9), "bf16")
    return image, layer, attention.decode(image, q, layer, length=length, out=out, **settings)


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
@pytest.mark.parametrize(
    ("queries", "length", "block_tiles", "parts"),
    [(1, 8192, 16, 8), (3, 700, 2, 3), (1, 4096, 1, 64)],
)
def test_partial_and_merge_agree_with_one_pass(queries, length, block_tiles, parts, precision):
    arrays = heads(queries, length)
    one, split = (
        run_op(
            "attention",
            arrays,
            options={"block_tiles": block_tiles, "parts": n},
            precision=precision,
        )
        for n in (1, parts)
    )
    assert one.problems == split.problems == []
    modes = [(trace.block.partial, trace.block.merge) for trace in split.device.traces]
    assert modes == [(1, 0)] * parts + [(0, 1)]
    difference = np.linalg.norm(one.outputs["y"] - split.outputs["y"])
    # Each of the two rounds its running sums in every step.
    steps = length / (32 * block_tiles)
    assert 0 < difference / np.linalg.norm(one.outputs["y"]) < 2**-8 * np.sqrt(steps)


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_merging_one_partial_changes_no_bit(precision):
    results = [decoding(length=60, parts=parts, positions=2) for parts in (1, 2)]
    assert np.array_equal(*(y.read(run(image, precision=precision)) for image, _, y in results))


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_chunk_rows_and_decode_give_the_same_bits(precision):
    arrays = heads(5, 69)
    chunk, rows = (
        run_op("attention", arrays, options={"mode": mode}, precision=precision).outputs["y"]
        for mode in ("prefill", "decode")
    )
    last = run_op("attention", {**arrays, "q": arrays["q"][4:]}, precision=precision).outputs["y"]
    assert np.array_equal(chunk, rows)
    assert np.array_equal(chunk[4:], last)


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("positions", [1, 3])
def test_decode_writes_only_its_own_rows(positions, parts):
    image, _, y = decoding(row=15, positions=positions, parts=parts)
    is_written = y.read(run(image).check()) != 9
    assert np.flatnonzero(is_written.any(axis=1)).tolist() == list(range(15, 15 + positions))
    assert is_written[15].all()


def test_a_partial_is_the_sums_then_the_maxima_then_the_totals():
    image, layer, _ = decoding(parts=2)
    strip = image.buffers["attention-partials"].read(run(image).check())[0, :2]
    q = image.uploaded(image.buffers["q"])[0].reshape(2, 64)
    k, v = (image.uploaded(cache.head(0, positions=70))[:64] for cache in layer[:2])
    scores = q @ k.T / 8
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    assert strip[:, :64] == pytest.approx(weights @ v, abs=0.05)
    assert strip[:, 64] == pytest.approx(scores.max(axis=1), rel=0.01)
    assert strip[:, 96] == pytest.approx(weights.sum(axis=1), rel=0.02)


def test_a_nan_in_the_padding_spoils_the_result():
    image, layer, y = decoding()
    image.write(layer.keys.banks[0].view((32, 64), first_tile=6), np.full((32, 64), np.nan))
    image.steps.insert(2, image.steps.pop())
    assert not np.isfinite(y.read(run(image))[0]).any()


@pytest.mark.parametrize(
    ("columns", "mode"), [(slice(5, 6), "differ"), (slice(32), "other than 1")]
)
def test_a_first_constant_that_is_not_all_ones_is_refused_by_name(columns, mode):
    def spoil(constants):
        constants[0, :, columns] = 2
        return constants

    image, _, _ = decoding()
    edit_uploads(image, "attention-constants", spoil)
    with pytest.raises(NotModelledError, match=mode):
        run(image)


def test_the_coarse_programs_are_refused_by_name():
    image, layer, _ = decoding()
    program = image.programs[layer.cores[0]]
    coarse = {FAMILY: program.builds[FAMILY]._replace(coarse=True)}
    image.programs[layer.cores[0]] = replace(program, builds=coarse)
    with pytest.raises(NotModelledError, match="_fexp, _lofi and _fast"):
        run(image)


@pytest.mark.parametrize(("head_dim", "scale"), [(128, 0x3DB5), (256, 0x3D80)])
def test_the_constants(head_dim, scale):
    image, (i, j) = Image(), np.indices((32, 32))
    tiles = image.uploaded(image.upload("c", attention.constant_tiles(head_dim), "bf16"))
    seen = [j < t for t in range(32)] + [(j <= i) & (j < c) for c in range(1, 33)]
    assert halfwords(tiles[:2]) == [[[0x3F80] * 32] * 32, [[scale] * 32] * 32]
    assert halfwords(tiles[2:]) == np.where(seen, 0, 0xF14A).tolist()


def test_rope_the_append_and_attention_compose():
    image, (q, k, v) = Image(), noise(3, 41, 2, 64)
    table = rope.upload_table(image, range(64), rope_dim=64, theta=1e4)
    caches = [kv_append.allocate_cache(image, n, heads=2, head_dim=64, capacity=64) for n in "kv"]
    layer = attention.load(image, *caches, heads=2, block_tiles=1)
    outputs = []
    for first, end in ((0, 40), (40, 41)):
        own = (
            table if first == 0 else rope.upload_table(image, range(40, 41), rope_dim=64, theta=1e4)
        )
        rows = [image.upload("x", x[first:end].reshape(-1, 128), "bf16") for x in (q, k, v)]
        rows[:2] = [rope.stage(image, x, own, head_dim=64, position=first) for x in rows[:2]]
        for source, cache in zip(rows[1:], caches, strict=True):
            kv_append.stage(image, source, cache, position=first)
        if first == 0:
            outputs.append(attention.prefill(image, rows[0], layer))
        else:
            outputs.append(attention.decode(image, rows[0], layer, length=end))
    device = run(image).check()
    found = np.concatenate([y.read(device) for y in outputs]).reshape(q.shape)
    expected = oracle.attention(rope_oracle(q, theta=1e4), rope_oracle(k, theta=1e4), v)
    assert found == pytest.approx(expected, abs=0.03)


def test_attention_is_causal_and_groups_consecutive_heads():
    k = np.array([[0, 0], [log(3), 0]])[:, :, None]
    v = np.array([[4, 10], [8, 20]])[:, :, None]
    y = oracle.attention(np.ones((2, 4, 1)), k, v)
    assert y[..., 0] == pytest.approx(np.array([[4, 4, 10, 10], [7, 7, 15, 15]]))


def fold(steps):
    """`steps` give (maximum, total, weighted) for the running maximum, or for None at first."""
    maximum, total, weighted = steps[0](None)
    for step in steps[1:]:
        fresh, more, values = step(maximum)
        decay = r(np.exp(maximum - fresh))
        maximum, total, weighted = (
            fresh,
            r(r(decay * total) + more),
            r(r(decay * weighted) + values),
        )
    return maximum, total, weighted


def block_step(scores, values):
    def step(earlier):
        own = scores.max(axis=1, keepdims=True)
        maximum = own if earlier is None else np.maximum(earlier, own)
        powers = r(np.exp(scores - maximum))
        return maximum, r(powers.sum(axis=1, keepdims=True)), r(powers @ values)

    return step


def partial_step(own, total, weighted):
    def step(earlier):
        maximum = own if earlier is None else np.maximum(earlier, own)
        decay = r(np.exp(own - maximum))
        return maximum, r(decay * total), r(decay * weighted)

    return step


@pytest.mark.parametrize("parts", [1, 2])
def test_every_bf16_store_is_where_the_protocol_puts_it(parts):
    q, k, v = (uploaded(noise(rows, 32, seed=n)) for n, rows in enumerate((8, 128, 128)))
    scores = r(r(q * uploaded(32**-0.5)) @ k.T)
    steps = list(map(block_step, np.split(scores, 4, axis=1), np.split(v, 4)))
    if parts == 2:
        steps = [partial_step(*fold(half)) for half in (steps[:2], steps[2:])]
    _, total, weighted = fold(steps)
    arrays = {"q": q[None], "k": k[:, None], "v": v[:, None]}
    got = y_of("attention", arrays, block_tiles=1, parts=parts)[0]
    assert np.array_equal(got, r(weighted * r(1 / total)))


@pytest.mark.parametrize("precision", ["fp32", "tensix"])
def test_bf16_sums_over_a_long_context_are_drift_and_a_wrong_kernel_is_not(precision):
    k, v = noise(2, 10240, 1, 32)
    arrays = {"q": noise(1, 2, 32, seed=1) / 10, "k": k, "v": v + 1}
    given = {"options": {"block_tiles": 1}, "precision": precision}
    result = run_op("attention", arrays, **given)
    assert result.holds
    assert "running sums are stored as bf16" in result.drifts[0]
    patch = compute, "normalised", lambda divide, unit, sums: 1.1 * divide(unit, sums)
    assert not run_op("attention", arrays, **given, fault=Fault("f", "", "", patch=patch)).holds
