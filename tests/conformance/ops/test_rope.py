"""RoPE's oracle, table and rounding points."""

from math import cos, sin

import numpy as np
import pytest

from tests.conformance.ops.bench import halfwords, noise, r, run, uploaded, y_of
from tilewire.families.rope import FAMILY as ROPE
from tilewire.staging import Image, rope
from tilewire_conformance.ops.rope import oracle


def test_the_rope_table():
    image = Image()
    table = image.uploaded(rope.upload_table(image, range(32), rope_dim=128, theta=5e6).buffer)
    columns = [0, 128, 64, 192, 1, 129]
    assert halfwords(table[7, columns]) == [0x3F41, 0xBF28, 0x3F41, 0x3F28, 0x3F36, 0x3F34]
    assert halfwords(table[0, 128:]) == [0x8000] * 64 + [0] * 64


def test_rope_takes_a_last_row_block_with_fewer_heads():
    image = Image()
    table = rope.upload_table(image, range(64), rope_dim=64, theta=1e4)
    out = image.upload("y", np.full((64, 128), 9), "bf16")
    rope.stage(
        image, image.upload("x", noise(64, 128), "bf16"), table, head_dim=64, position=0, out=out
    )
    expected = out.read(run(image))
    expected[32:, 64:] = 9
    assert np.array_equal(out.read(run(image, ROPE, tile_count=6).check()), expected)


def test_rope_turns_each_pair_by_its_own_angle():
    (y,) = oracle.rope([[[1, 0, 0, 1, 9]]], theta=100, first_position=2, rope_dim=4)[0]
    assert y == pytest.approx([cos(2), -sin(0.2), sin(2), cos(0.2), 9])


A, B = uploaded(3 * noise(8, 64)), uploaded(noise(8, 64, seed=1))


def test_rope():
    angles = np.outer(np.arange(8), 1e4 ** (-np.arange(32) / 32))
    cosines, sines = uploaded(np.tile(np.cos(angles), 2)), uploaded(np.sin(angles))
    expected = r(r(A * cosines) + r(np.roll(A, 32, axis=1) * np.hstack([-sines, sines])))
    assert np.array_equal(y_of("rope", {"x": A[:, None]})[:, 0], expected)
