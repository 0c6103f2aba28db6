"""The small gdn cases that are published as execution vectors."""

from dataclasses import replace
from typing import Any

import numpy as np

from tilewire.families import gdn
from tilewire.staging import Image
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import edit_blocks
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged, Trial
from tilewire_conformance.ops.deltanet import tiny_cases as inputs
from tilewire_conformance.ops.deltanet.cases import conv_data, delta_data
from tilewire_conformance.ops.deltanet.device_gates import by_small_tables, many_heads
from tilewire_conformance.ops.excerpts import checking_only
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros, after_other_options


def _every_kept_state(op: Op, name: str) -> Options:
    """The keywords of a case that checks the `window` or `state` kept after every position."""

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        kept = [buffer for label, buffer in image.buffers.items() if label.startswith("kept")]
        axes = ("plane", "row", "column")
        outputs = {
            f"{name} {n}": Output.of(buffer, axes=axes) for n, buffer in enumerate(kept[:-1])
        }
        return staged._replace(outputs={**staged.outputs, **outputs})

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        expected = dict(op.oracle(arrays, options))
        by_position = [item.name for item in op.inputs if "positions" in (item.axes or ())]
        for last in range(len(expected["y"]) - 1):
            so_far = {**arrays, **{key: arrays[key][: last + 1] for key in by_position}}
            state = op.oracle(so_far, options)[name]
            expected[f"{name} {last}"] = state[:, None] if name == "window" else state
        return expected

    def tolerance(trial: Trial) -> Tolerance:
        return op.tolerance(trial) if trial.output == "y" else parts.exactly(trial)

    return parts.overriding(stage=stage, oracle=oracle, tolerance=tolerance)


def _tiny_bf16(rng: np.random.Generator) -> Arrays:
    """Inputs of many sizes, so that each bit of a bf16's exponent is the only one somewhere."""
    arrays = dict(conv_data(2, 64, 3)(rng))
    arrays["x"][:, :8] = 2.0 ** (2 ** np.arange(8) - 127.0)
    arrays["weight"][:8] = 0
    return arrays


def _scaled_by_two(op: Op) -> Options:
    """The keywords of a case with 2 in the block's scale, where a host should put 1/sqrt(S)."""
    edit = parts.with_fields(gdn.FAMILY, scale_bits=int(np.float32(2).view(np.uint32)))

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        y = op.oracle(arrays, options)["y"]
        return {"y": (2 * np.sqrt(y.shape[-1]) * y).astype(np.float32)}

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = parts.staged_with(op, edit)(image, arrays, options)
        return staged._replace(outputs={"y": staged.outputs["y"]})

    findings = ["scale-matches-width"]
    return parts.overriding(
        stage=stage, oracle=oracle, tolerance=parts.exactly, expected_findings=findings
    )


def _cut_at_column_260(image: Image) -> None:
    """Move the cut between two slices of 264 columns, so that a count and a first pass 255."""

    def edit(block: Any, descriptor: Any) -> Any:
        first, count = (260, 4) if block.first_col else (0, 260)
        fields = {"first_col_high": first >> 8, "first_col_low": first & 255}
        fields |= {"col_count_high": count >> 8, "col_count_low": count & 255}
        return block._replace(**fields), descriptor

    edit_blocks(image, gdn.FAMILY, edit)


def tiny_cases(conv_op: Op, delta_op: Op) -> list[Case]:
    """Both phases by whole tiles, by rows and in batches, and each flag that rounds the state."""
    conv, delta = (
        parts.tiny_case_maker(conv_op, conv_data),
        parts.tiny_case_maker(delta_op, delta_data),
    )
    exact, rounded = inputs.exact_state(delta_op), inputs.exact_state(delta_op, as_rounded=True)
    integers = parts.integers(-3, 3, x=(4, 32), weight=(32, 3), window=(2, 32))
    windows, states = _every_kept_state(conv_op, "window"), _every_kept_state(delta_op, "state")
    # As Tf32 this is 1 - 3/2048. DECAY_SWAP rounds it to 1 - 2/2048.
    odd_decay = 1 - 2.75 / 2048
    wide_slices = replace(conv_op, stage=parts.staged_with(conv_op, _cut_at_column_260))
    both_phases = inputs.around_a_delta(conv_op, delta_op)
    rounded_first = after_other_options(delta_op, state_round=True, decay_swap=True)
    exact_second_run = parts.overriding(**exact["overrides"], stage=rounded_first.stage)
    # An extension block overrides STATE_OUT, so nothing is written to this target.
    idle_target = parts.with_fields(gdn.FAMILY, state_out=1, state_out_address=1 << 28)
    overridden = replace(conv_op, stage=parts.staged_with(conv_op, idle_target))
    return [
        conv("whole-tiles", (3, 64, 4), chunk_rows=1),
        conv("whole-tiles-state-out", integers, windows, chunk_rows=1, keep_states=True),
        conv("rows", (19, 32, 4), rows=6),
        conv("rows-state-out", integers, windows, rows=4, keep_states=True),
        conv("batch", integers, windows, rows=2, batch=True, keep_states=True),
        conv("column-slices", (2, 256, 2), parts.overriding(stage=both_phases.stage), slices=2),
        conv("whole-tile-slices", (1, 256, 2), chunk_rows=1, slices=2),
        conv(
            "eight-taps",
            inputs.loud(conv_data(2, 32, 8)),
            after_a_run_on_zeros(conv_op, "x", "row weights", "window"),
            rows=2,
        ),
        conv("bf16-input", _tiny_bf16, x_format="bf16", rows=2),
        conv(
            "wide-stream",
            *inputs.sparse_conv(wide_slices, (2, 8448, 2), range(2), [0, 8319, 8320, 8447]),
            x_format="bf16",
            slices=2,
            keep_states=True,
        ),
        conv(
            "sixteen-rows",
            *inputs.sparse_conv(overridden, (32, 32, 2), [0, 15, 16, 31], [0, 31]),
            x_format="bf16",
            rows=16,
        ),
        conv(
            "batch-of-sixteen",
            *inputs.sparse_conv(conv_op, (16, 256, 2), [0, 8, 15], [0, 255]),
            slices=2,
            rows=16,
            batch=True,
        ),
        delta("48-heads", *inputs.sparse_delta(delta_op, (48, 24, 32), [1, 17, 47]), rows=2),
        delta(
            "sixteen-rows",
            inputs.sparse_keys(16, 1, 1, 32),
            checking_only(delta_op, y=([15], [0], range(32))),
            rows=16,
        ),
        delta("widest-head", *inputs.sparse_delta(delta_op, (1, 1, 256), [0])),
        delta("steps", inputs.unequal_heads(delta_data(2, 2, 1, 32)), chunk_rows=1),
        delta("rows", inputs.correlated(delta_data(18, 1, 1, 32, decay=(0.5, 0.9)), 0.5), rows=7),
        delta("head-slices", inputs.sparse_keys(2, 6, 2, 32), exact_second_run, rows=2, slices=2),
        delta(
            "two-tile-heads",
            inputs.sparse_keys(2, 1, 1, 64, state=True),
            after_a_run_on_zeros(replace(delta_op, tolerance=parts.exactly), "state"),
        ),
        delta("wide-heads", *inputs.wide_heads(delta_op, 3), rows=3),
        delta(
            "scale",
            inputs.sparse_keys(2, 1, 1, 32),
            _scaled_by_two(delta_op),
        ),
        delta(
            "decay-swap-tie",
            inputs.fading(1, 1 - 3 / 2048, fraction_bits=0),
            checking_only(replace(delta_op, **rounded["overrides"]), state=([0], [0], range(4))),
            decay_swap=True,
        ),
        delta(
            "state-out",
            inputs.sparse_keys(3, 1, 1, 32, state=True),
            states,
            rows=2,
            keep_states=True,
        ),
        delta(
            "state-round",
            inputs.fading(1, 0.6875, fraction_bits=9, biased=True),
            rounded,
            state_round=True,
        ),
        delta("decay-swap", inputs.fading(1, odd_decay, fraction_bits=0), rounded, decay_swap=True),
        delta(
            "both-roundings",
            inputs.fading(3, odd_decay, fraction_bits=10, biased=True),
            rounded,
            rows=3,
            state_round=True,
            decay_swap=True,
        ),
        delta("tables-many-heads", many_heads(20), by_small_tables(delta_op), rows=10, slices=3),
    ]
