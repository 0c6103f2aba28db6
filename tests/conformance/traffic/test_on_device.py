"""The law against the device model's counted reads, and `tilewire tune matmul`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilewire.tiles import TileFormat
from tilewire_conformance import traffic
from tilewire_conformance.models import run_op
from tilewire_conformance.ops.matmul import kernel
from tilewire_conformance.traffic import confirm


@given(
    shape=st.builds(traffic.Shape, st.integers(1, 9), st.integers(1, 5), st.integers(1, 18)),
    blocking=st.sampled_from(traffic.blockings(8)),
    weights=st.sampled_from(["bf16", "bfp8", "bfp4"]),
    a_reuse=st.booleans(),
)
def test_the_law_equals_the_counted_reads(shape, blocking, weights, a_reuse):
    m, k, n = (32 * tiles for tiles in shape)
    options = dict(zip(("row_block", "column_block"), blocking, strict=True))
    options["a_reuse"] = a_reuse and blocking[0] == 1
    arrays = {"a": np.ones((m, k), np.float32), "b": np.ones((k, n), np.float32)}
    result = run_op("matmul", arrays, options={**options, "weights": weights})
    (trace,) = result.device.traces
    law = traffic.reads(shape, weights=TileFormat(weights), **options)
    assert result.holds
    assert (law.a_tiles, law.b_tiles) == (trace.counts["a_tiles"], trace.counts["b_tiles"])
    b_tile_bytes = result.image.buffers["b"].size_bytes // (shape.inner * shape.columns)
    assert law.total_bytes == 2048 * law.a_tiles + b_tile_bytes * law.b_tiles


def test_the_command_prints_the_winners_word(tilewire):
    result = tilewire("tune", "matmul", "64x250x256", "--sync", "FULL")
    assert result.exit_code == 0
    assert result.stdout.startswith("Mt 2, Kt 8, Nt 8;")
    assert result.stdout.endswith(
        "holds, 32 + 64 tiles read\nblock word: 0x00020004 (MB 2, NB 4)\n"
    )


def test_a_large_shape_is_confirmed_on_a_smaller_one_and_says_so(tilewire):
    arguments = "tune", "matmul", "1x128x7761", "--tiles", "--weights", "bfp4"
    report = json.loads(tilewire(*arguments, "--format", "json").stdout)
    assert (report["status"], report["block_word"], len(report["blockings"])) == ("holds", 4, 8)
    assert report["confirmation"]["shape"] == {"rows": 1, "inner": 16, "columns": 9}
    assert "on a smaller shape (Mt 1, Kt 16, Nt 9)" in tilewire(*arguments).stdout


@pytest.mark.parametrize(
    ("owner", "name", "wrong", "message"),
    [
        (confirm, "reads", lambda *_, **__: (1, 1), "the law gives (1, 1)"),
        (confirm, "block_word", lambda _: 7, "ran block word 0x7"),
        (kernel, "b_page", lambda column, step, depth: column + step, "out of tolerance"),
    ],
)
def test_a_disagreement_is_a_finding(tilewire, monkeypatch, owner, name, wrong, message):
    monkeypatch.setattr(owner, name, wrong)
    result = tilewire("tune", "matmul", "2x4x4", "--tiles")
    assert result.exit_code == 1
    assert message in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("0x32x32", "as MxKxN"),
        ("32x2048x32 --depth 48", "depth-divides-inner"),
        ("1x100000x100000 --tiles", "shape-fits-a-bank"),
    ],
)
def test_bad_input_names_its_cause(tilewire, arguments, message):
    result = tilewire("tune", "matmul", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
