"""Judges an executed gate descriptor from its bytes."""

import numpy as np

from tilewire.families.gdn_gate import Flat
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.execution import Execution, plain_values

_HEADER_WORDS, _HEAD_WORDS = 16, 2 * TILE_ROWS


def judge(run: Execution) -> None:
    """Each gate must be that of its projection and its head's constants."""
    block = run.block
    is_flat = isinstance(block, Flat)
    heads = np.arange(block.v_heads)
    if is_flat:
        heads = heads[block.head_first :][: block.head_count]
    a, dt = run.operand("constants").read_bytes(run.before).view("<f4").reshape(2, -1)[:, heads]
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


def _projection(run: Execution, name: str) -> np.ndarray:
    block = run.block
    stride = 0 if isinstance(block, Flat) else block.band_stride
    starts = (run.operand(name).part(band * stride, 0) for band in range(block.band_count))
    bands = (run.tensor(start, (TILE_ROWS, block.v_heads), TileFormat.BF16) for start in starts)
    return np.concatenate([band.read(run.before) for band in bands])[: block.rows]
