"""The gdn family's ops, cases and seeded faults."""

from typing import Any

import numpy as np

from tilewire.families import gdn
from tilewire.staging import Image
from tilewire.staging.image import Await
from tilewire_conformance.models import parts
from tilewire_conformance.models.faults import Fault, edit_uploads
from tilewire_conformance.models.model import Arrays, Case, Choose, Model, Option, Options
from tilewire_conformance.ops.deltanet import cases as deltanet
from tilewire_conformance.ops.deltanet import strips
from tilewire_conformance.ops.deltanet.cases import FAST_DECAY, conv_data, delta_data
from tilewire_conformance.ops.deltanet.device_gates import BY_GATE_OP, BY_TABLES
from tilewire_conformance.ops.gdn import compute, kernel
from tilewire_conformance.ops.gdn.judge import judge
from tilewire_conformance.ops.gdn.scenarios import SCENARIOS
from tilewire_conformance.ops.gdn.tiny_cases import tiny_cases
from tilewire_conformance.ops.gdnc.cases import blocked_heads

_COMMON = (
    deltanet.CHUNK_ROWS,
    deltanet.SLICES,
    Option("rows", int, 1, "Positions in each descriptor, up to 16."),
    Option("keep_states", bool, False, "Write each position's state to a buffer of its own."),
)
_CONV_OPTIONS = (
    *_COMMON,
    deltanet.CONV_DEPTH,
    Option("batch", bool, False, "Run a descriptor's rows in one pass."),
    Option("x_format", ("fp32", "bf16"), "fp32", "The format in which x is stored."),
)
_DELTA_OPTIONS = (
    *_COMMON,
    deltanet.STATE_ROUND,
    Option("decay_swap", bool, False, "Exchange the factors of the decay."),
)


def _draw_cuts(choose: Choose) -> dict[str, Any]:
    cuts = {"chunk_rows": choose(1, 32), "slices": choose(1, 3), "rows": choose(1, 16)}
    return cuts | {"keep_states": parts.flip(choose)}


def _draw_conv(choose: Choose) -> tuple[Arrays, Options]:
    mode = ({}, {"batch": True}, {"x_format": "bf16"})[choose(0, 2)]
    return deltanet.draw_conv(choose, positions=35), _draw_cuts(choose) | mode


def _draw_delta(choose: Choose) -> tuple[Arrays, Options]:
    flags = {name: parts.flip(choose) for name in ("state_round", "decay_swap")}
    return deltanet.draw_delta(choose, positions=20), _draw_cuts(choose) | flags


_OPS = (
    deltanet.conv_op(
        "gdn", "A causal depthwise convolution and SiLU, by position", _CONV_OPTIONS, _draw_conv
    ),
    deltanet.delta_op("gdn", "The gated delta rule, by position", _DELTA_OPTIONS, _draw_delta),
)

_CONV, _DELTA = "gdn-conv", "gdn-delta"
_CASES = (
    Case("tiny", _CONV, conv_data(1, 32, 2), tiny=True),
    Case("whole-tiles", _CONV, conv_data(5, 96, 4), {"chunk_rows": 1}),
    Case("rows", _CONV, conv_data(35, 128, 4), {"rows": 5, "slices": 2}),
    Case("batch", _CONV, conv_data(20, 64, 8), {"rows": 8, "batch": True, "keep_states": True}),
    Case("bf16-state-out", _CONV, conv_data(6, 64, 3), {"x_format": "bf16", "keep_states": True}),
    Case("ornith", _CONV, conv_data(3, 8192, 4), {"slices": 4}, **parts.REAL),
    Case("tiny", _DELTA, delta_data(1, 1, 1, 32), tiny=True),
    Case("steps", _DELTA, delta_data(6, 4, 2, 64), {"chunk_rows": 1}),
    Case("rows", _DELTA, delta_data(20, 4, 2, 32), {"rows": 9, "slices": 3}),
    Case("state-out", _DELTA, delta_data(4, 2, 1, 160, decay=FAST_DECAY), {"keep_states": True}),
    Case("rounding", _DELTA, delta_data(8, 2, 2, 32), {"state_round": True, "decay_swap": True}),
    Case("gate-op", _DELTA, delta_data(35, 2, 1, 32), {"rows": 12}, **BY_GATE_OP),
    Case("tables", _DELTA, delta_data(35, 3, 1, 32), {"rows": 12}, **BY_TABLES),
    Case("ornith", _DELTA, delta_data(2, 32, 16, 128), {"rows": 2, "slices": 8}, **parts.REAL),
)


def _read_before_write(original: Any, unit: Any, q: Any, *operands: Any, **flags: bool) -> Any:
    _, _, state, decay, _, scale = operands
    early = compute.recall(unit, compute.fade(unit, state, decay, False), q)
    return unit.multiply(early, scale), original(unit, q, *operands, **flags)[1]


def _never_wait(image: Image) -> None:
    image.steps[:] = [step for step in image.steps if not isinstance(step, Await)]


def _swap_gates(raw: Any) -> Any:
    floats = raw.view("<f4")
    floats[:8] = np.roll(floats[:8], 4)  # the steps case has four heads
    return floats


_TILES, _ROWS, _STEPS = f"{_CONV}/whole-tiles", f"{_CONV}/rows", f"{_DELTA}/steps"
# fmt: off
_FAULTS = (
    Fault("weights-reshaped", "The weights are reshaped to planes, not transposed", _TILES,
          upload=lambda image: edit_uploads(image, "row weights", lambda w: w.T.reshape(w.shape))),
    Fault("window-stuck", "The window never takes the new sample", _TILES,
          patch=(compute, "shifted_window", lambda _, unit, x, window: window)),
    Fault("rows-row0", "Every row of a descriptor takes the first row's input", _ROWS,
          upload=parts.with_fields(gdn.FAMILY, red_rows_row0=1)),
    Fault("rows-in-place", "Every row writes its window over the one that the next reads", _ROWS,
          patch=(gdn, "encode_extension", lambda f, block, at: f(block, at[-1:] * len(at)))),
    Fault("state-out-dropped", "A target is given without STATE_OUT", f"{_DELTA}/state-out",
          upload=parts.with_fields(gdn.FAMILY, state_out=0)),
    Fault("blocked-heads", "Value heads share key heads in blocks, not interleaved", _STEPS,
          patch=(strips, "head_tiles", blocked_heads)),
    Fault("read-before-write", "y is read from the state before the position's own write", _STEPS,
          patch=(compute, "delta_step", _read_before_write)),
    Fault("state-round-ignored", "STATE_ROUND does nothing", f"{_DELTA}/tiny-state-round",
          patch=(compute, "delta_step", lambda f, *a, state_round, **flags: f(*a, **flags))),
    Fault("decay-swap-ignored", "DECAY_SWAP does nothing", f"{_DELTA}/tiny-decay-swap",
          patch=(compute, "delta_step", lambda f, *a, decay_swap, **flags: f(*a, **flags))),
    Fault("gates-swapped", "The betas come before the decays", _STEPS,
          upload=lambda image: edit_uploads(image, "row gates*", _swap_gates)),
    Fault("state-transposed", "The state is uploaded with its key index first", _STEPS,
          upload=lambda image: edit_uploads(image, "state", lambda state: state.swapaxes(1, 2))),
    Fault("no-await", "The host queues positions without waiting, and gdn has no SERIALIZE", _STEPS,
          upload=_never_wait),
)
# fmt: on

MODEL = Model(
    gdn.FAMILY,
    kernel.KERNEL,
    ops=_OPS,
    cases=[*_CASES, *tiny_cases(*_OPS)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)
