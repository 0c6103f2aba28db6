"""Judges an executed gdn descriptor from its bytes."""

from dataclasses import replace
from typing import Any

import numpy as np

from tilewire.families.gdn import Conv
from tilewire.families.queue import BLOCK_BYTES
from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.execution import Execution
from tilewire_conformance.ops.deltanet import gate_checks, oracle, table_judge, tensors


def judge(run: Execution) -> None:
    """The output rows, and each window or state that stays in memory, must be the recurrence's."""
    block = run.block
    rows = slice(block.row, block.row + block.rows)
    if isinstance(block, Conv):
        _judge_conv(run, rows)
    else:
        _judge_delta(run, rows)


def _kept_states(run: Execution) -> dict[int, Buffer]:
    """Map a number of rows to the place that still holds the state after that many rows."""
    block, state = run.block, run.operand("state")
    if not block.has_extension:
        return {block.rows: run.operand("state-out") if block.state_out else state}
    extension = run.before.read(run.core, run.descriptor.a0 + BLOCK_BYTES, 4 * block.rows)
    last = {address: row + 1 for row, address in enumerate(extension.view("<u4").tolist())}
    return {count: replace(state, address=address) for address, count in last.items()}


def _judge_conv(run: Execution, rows: slice) -> None:
    block, first = run.block, run.block.first_col
    tile_format = TileFormat.BF16 if block.bf16_input else TileFormat.FP32
    x = tensors.strip_rows(run, "input", first, rows, tile_format).read(run.before)
    x = oracle.widened(x, tile_format)
    arrays = {
        "x": x,
        "weight": tensors.planes(run, "weights", first, block.conv_taps).read(run.before).T,
        "window": tensors.planes(run, "state", first, block.conv_taps - 1).read(run.before),
    }
    run.expect_op("gdn-conv", arrays, {"y": tensors.strip_rows(run, "output", first, rows)})
    for count, place in _kept_states(run).items():
        window = tensors.planes(run, place, first, block.conv_taps - 1)
        run.expect_op("gdn-conv", arrays | {"x": x[:count]}, {"window": window})


def _judge_delta(run: Execution, rows: slice) -> None:
    block = run.block
    size, scale = block.state_tiles * TILE_ROWS, np.array(block.scale_bits, "<u4").view("<f4")
    if not abs(scale * size**0.5 - 1) < 2.0**-21:
        words = Buffer("scale_bits", *run.core, run.descriptor.a0, BLOCK_BYTES)
        # The scale's word is the one that changes with it.
        other = block._replace(scale_bits=block.scale_bits ^ 1)
        is_scale = np.not_equal(run.family.to_words(block), run.family.to_words(other))
        offset = 4 * int(is_scale.argmax())
        run.wrong_operand(words, offset, f"the scale is {scale:.9g}, and must be 1/sqrt({size})")
    if block.table:
        decay, beta = table_judge.looked_up(run, rows, 0)
    else:
        gates = run.operand("gates").read_bytes(run.before).view("<f4").reshape(block.rows, -1)
        heads = block.first_owned_head + np.arange(block.owned_heads)
        decay, beta = gates[:, heads], gates[:, block.v_heads + heads]
        gate_checks.check_host_decays(
            run, decay, np.arange(gates.size).reshape(gates.shape)[:, heads]
        )
    arrays = tensors.delta_inputs(run, rows) | {"decay": decay, "beta": beta}
    options: dict[str, Any] = {
        name: bool(getattr(block, name)) for name in ("state_round", "decay_swap")
    }
    for count, place in _kept_states(run).items():
        outputs = {"state": tensors.state(run, place)}
        if count == block.rows:
            outputs["y"] = tensors.delta_output(run, rows)
        so_far = {name: a if name == "state" else a[:count] for name, a in arrays.items()}
        run.expect_op("gdn-delta", so_far, outputs, **options)
