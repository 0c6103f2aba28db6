"""The small gdnc cases that are published as execution vectors."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import gdnc
from tilewire.staging import Image
from tilewire.staging.gates import delta_scale
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.faults import edit_blocks, edit_uploads
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged
from tilewire_conformance.ops.deltanet import tiny_cases as inputs
from tilewire_conformance.ops.deltanet.cases import FAST_DECAY, conv_data, delta_data
from tilewire_conformance.ops.deltanet.device_gates import by_small_tables, many_heads
from tilewire_conformance.ops.excerpts import checking_only, excerpt
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros
from tilewire_conformance.ops.sparse_tensors import scattered

_FILE = Path(__file__).with_name("ttsim.npz")  # two cases of tests/golden/vector_unit
_TTSIM = (
    "Recorded from ttsim 1.10.0, Tenstorrent's simulator, running the tile operations that we read "
    "from Foundry's kernel. Precision tensix must give these bits; the others are held to the "
    "distance between these values and plain float64 mathematics, plus their own tolerance."
)


def _first_row_wraps(op: Op) -> Options:
    """The keywords of a case with a first_row of -16, a hazard that the header accepts.

    The write of y then starts half a tile early, with bytes that mean nothing. y itself is whole.
    """
    wrap = parts.with_fields(gdnc.FAMILY, first_row=2**32 - FACE_ROWS)
    picks = range(0, TILE_ROWS, 5), [0], [0, TILE_ROWS - 1]

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        wrap(image)
        return staged._replace(outputs={"y": excerpt(staged.outputs["y"], *picks)})

    return parts.overriding(
        stage=stage,
        oracle=lambda arrays, options: {"y": op.oracle(arrays, options)["y"][np.ix_(*picks)]},
        tolerance=lambda _: Tolerance(4 * parts.TF32_CUT, "small integers times the scale"),
        expected_findings=["rows-do-not-wrap", "outside-allocation", "outside-operand"],
    )


def _left_faces(make: parts.Make) -> parts.Make:
    """Clear the right half of each tile of weights. They repeat in every row, and so are bulky."""

    def halved(rng: np.random.Generator) -> Arrays:
        arrays = dict(make(rng))
        arrays["weight"][np.arange(len(arrays["weight"])) % TILE_ROWS >= FACE_ROWS] = 0
        return arrays

    return halved


def _cut_at_column_260(image: Image) -> None:
    """Move the cut between two slices of 264 columns, so that a count and a first pass 255."""

    def edit(block: Any, descriptor: Any) -> Any:
        first, count = (260, 4) if block.first_col else (0, 260)
        return block._replace(first_col=first, col_count=count, tile_count=2 * count), descriptor

    edit_blocks(image, gdnc.FAMILY, edit)


def _undecayed(rng: np.random.Generator) -> Arrays:
    """Two positions that read both the incoming state and their own writes, with decays of 1."""
    keys, ones = np.eye(TILE_ROWS)[:2, None], np.ones((2, 1))
    v = scattered(rng, keys.shape, range(2), [0], range(2))
    state = scattered(rng, (1, TILE_ROWS, TILE_ROWS), [0], range(2), range(3))
    q = keys + np.eye(TILE_ROWS)[2]
    return {"q": q, "k": keys, "v": v, "decay": ones, "beta": ones, "state": state}


def _scaled_by_two(op: Op) -> Options:
    """The keywords of a case with 2 wherever a host puts 1/sqrt(S). The decays must be 1."""

    def edit(data: NDArray[Any]) -> NDArray[np.float32]:
        values = data.view("<f4")
        return np.where(values == delta_scale(TILE_ROWS), np.float32(2), values)

    def upload(image: Image) -> None:
        for name in ("constants", "*gates"):
            edit_uploads(image, name, edit)

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        return {"y": (2 * np.sqrt(TILE_ROWS) * op.oracle(arrays, options)["y"]).astype(np.float32)}

    scaled = replace(op, stage=parts.staged_with(op, upload), oracle=oracle)
    exact = Tolerance(0, "multiples of 1/4, doubled")
    return checking_only(
        replace(scaled, tolerance=lambda _: exact, drift=None), y=(range(2), [0], range(2))
    )


def tiny_cases(conv_op: Op, delta_op: Op) -> list[Case]:
    """Both phases over several chunks, in every way to cut them, and against ttsim's bits."""
    conv, delta = (
        parts.tiny_case_maker(conv_op, conv_data),
        parts.tiny_case_maker(delta_op, delta_data),
    )
    exact, rounded = inputs.exact_state(delta_op), inputs.exact_state(delta_op, as_rounded=True)
    twice = replace(conv_op, **after_a_run_on_zeros(conv_op, "x", "weights", "window")["overrides"])
    wide_slices = replace(conv_op, stage=parts.staged_with(conv_op, _cut_at_column_260))
    return [
        conv("ttsim-conv", *parts.recorded(_FILE, "conv", "ttsim", _TTSIM)),
        conv("window-is-carried", (9, 32, 3), chunk_rows=4, serialize=True),
        conv(
            "column-slices",
            _left_faces(conv_data(3, 96, 2)),
            parts.overriding(stage=inputs.around_a_delta(twice, delta_op).stage),
            slices=2,
        ),
        conv("eight-taps", _left_faces(inputs.loud(conv_data(7, 32, 8)))),
        conv(
            "wide-stream",
            *inputs.sparse_conv(wide_slices, (17, 8448, 3), [0, 15, 16], [8319, 8447]),
            conv_depth=2,
            slices=2,
        ),
        delta("48-heads", *inputs.sparse_delta(delta_op, (48, 24, 32), [1, 17, 47]), compact=True),
        delta("widest-head", *inputs.sparse_delta(delta_op, (1, 1, 256), [0]), compact=True),
        delta("scale", _undecayed, _scaled_by_two(delta_op)),
        delta("compact-scale", _undecayed, _scaled_by_two(delta_op), compact=True),
        delta(
            "ttsim-delta",
            *parts.recorded(_FILE, "delta", "ttsim", _TTSIM),
            sub_chunks=False,
            state_round=True,
        ),
        delta("wide-heads", *inputs.wide_heads(delta_op, 18), sub_chunks=True, slices=2),
        delta("chained-keys", inputs.chained, exact, sub_chunks=False, compact=True),
        delta(
            "correlated-keys",
            inputs.correlated(delta_data(32, 1, 1, 32), 0.4),
            sub_chunks=False,
            compact=True,
        ),
        delta(
            "sub-chunks",
            inputs.correlated(delta_data(21, 1, 1, 32, state=False), 0.8),
            sub_chunks=True,
            serialize=True,
        ),
        delta(
            "compact-sub-chunks",
            delta_data(19, 1, 1, 32, decay=FAST_DECAY, state=False),
            sub_chunks=True,
            compact=True,
        ),
        delta("shared-key-heads", inputs.sparse_keys(3, 4, 2, 32), exact),
        delta("head-slices", inputs.sparse_keys(3, 6, 2, 32), exact, slices=2, compact=True),
        delta(
            "unequal-heads", inputs.unequal_heads(delta_data(2, 2, 1, 32, state=False)), slices=2
        ),
        delta("a-key-head-each", inputs.sparse_keys(1, 2, 2, 32), exact, compact=True),
        delta("uneven-slices", inputs.sparse_keys(1, 6, 3, 32), exact, slices=3),
        delta(
            "two-tile-heads",
            inputs.sparse_keys(4, 1, 1, 64, state=True),
            after_a_run_on_zeros(replace(delta_op, tolerance=parts.exactly), "state"),
            chunk_rows=2,
            compact=True,
        ),
        delta(
            "state-round",
            inputs.fading(2, 0.5, fraction_bits=9, biased=True),
            rounded,
            chunk_rows=1,
            compact=True,
            state_round=True,
        ),
        delta(
            "tables-many-heads",
            many_heads(36),
            by_small_tables(delta_op),
            sub_chunks=True,
            slices=3,
        ),
        delta("first-row-wraps", inputs.chained, _first_row_wraps(delta_op), sub_chunks=False),
    ]
