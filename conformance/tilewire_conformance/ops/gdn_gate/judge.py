"""Judges an executed gate descriptor from its bytes."""

import numpy as np

from tilewire.families.gdn_gate import Flat
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.execution import Execution, plain_values

_HEADER_WORDS, _HEAD_WORDS = 16, 2 * TILE_ROWS
_OLDER_DT_WORD = 32


def judge(run: Execution) -> None:
    """Each gate must be that of its projection and its head's constants."""
    block = run.block
    is_flat = isinstance(block, Flat)
    heads = np.arange(block.v_heads)
    if is_flat:
        heads = heads[block.head_first :][: block.head_count]
    a, dt = run.operand("constants").read_bytes(run.before).view("<f4").reshape(2, -1)[:, heads]
    _check_place_of_dt(run)
    _check_sign_of_a(run, a, heads)
    run.take_on_trust("that each head's A and dt are the model's own")
    arrays = {name: _projection(run, name)[:, heads] for name in ("alpha", "beta")}
    position = np.arange(block.rows)[:, None]
    if is_flat:
        decays, to_betas = position * (block.row_stride // 4) + heads, block.v_heads
    else:
        band, row = divmod(position, TILE_ROWS)
        starts = (2 * band + row // block.sub_rows) * (block.slot_stride // 4)
        decays = starts + _HEADER_WORDS + heads * _HEAD_WORDS + row % block.sub_rows
        to_betas = TILE_ROWS
        scales = plain_values(
            run.operand("output"), "<u4", ("position",), lambda w: w[starts[:, 0]]
        )
        run.expect("scale", scales, np.full(block.rows, block.scale_bits))
    out, axes = run.operand("output"), ("position", "head")
    outputs = {
        "decay": plain_values(out, "<f4", axes, lambda words: words[decays]),
        "beta": plain_values(out, "<f4", axes, lambda words: words[decays + to_betas]),
    }
    run.expect_op("gdn-gate", {**arrays, "a": a, "dt": dt}, outputs)


def _check_sign_of_a(run: Execution, a: np.ndarray, heads: np.ndarray) -> None:
    """Report a positive A. Every decay of its head would exceed 1, so the state would only grow."""
    if (a > 0).any():
        first = int(np.argmax(a > 0))
        cause = (
            f"A of head {heads[first]} is {a[first]:.9g}, and must not be positive, or its decays "
            "exceed 1; a model that stores A_log has A = -exp(A_log)"
        )
        run.wrong_operand(run.operand("constants"), 4 * int(heads[first]), cause)


def _check_place_of_dt(run: Execution) -> None:
    """Find constants that were laid out for the 32-head kernel, which has dt 32 words after A."""
    constants, heads = run.operand("constants"), run.block.v_heads
    words = constants.read_bytes(run.before).view("<f4")
    older, dt = words[_OLDER_DT_WORD:][:heads], words[len(words) // 2 :]
    if heads <= _OLDER_DT_WORD and (np.isfinite(older) & (older != 0)).all() and not dt.any():
        cause = "dt is all zeros from word 64, and lies at word 32, as the 32-head kernel had it"
        run.wrong_operand(constants, 4 * _OLDER_DT_WORD, cause)


def _projection(run: Execution, name: str) -> np.ndarray:
    block = run.block
    stride = 0 if isinstance(block, Flat) else block.band_stride
    starts = (run.operand(name).part(band * stride, 0) for band in range(block.band_count))
    bands = (run.tensor(start, (TILE_ROWS, block.v_heads), TileFormat.BF16) for start in starts)
    return np.concatenate([band.read(run.before) for band in bands])[: block.rows]
