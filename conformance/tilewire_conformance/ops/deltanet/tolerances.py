"""How far the gated delta net's results may be from the oracle's, and where the card drifts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.staging.deltanet import chunks, needs_sub_chunks
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models.comparison import Tolerance
from tilewire_conformance.models.model import Arrays, Drift, Trial
from tilewire_conformance.models.parts import FLUSHED, TF32_CUT
from tilewire_conformance.ops.deltanet import oracle
from tilewire_conformance.precision import Precision

FP32_LIMIT = 2e-5
TF32_LIMIT = 2e-2

_OPERAND_BITS = {
    Precision.TF32: oracle.OperandBits(src_a=10, src_b=10, sums=23),
    Precision.TENSIX: oracle.OperandBits(src_a=9, src_b=10, sums=10),
}
_UNCUT = oracle.OperandBits(src_a=23, src_b=23, sums=23)


@np.errstate(all="ignore")
def conv_tolerance(trial: Trial) -> Tolerance:
    """Scale each element's tolerance by the sizes of its products, since they may cancel."""
    truncates, stored = trial.precision in _OPERAND_BITS, trial.stored
    if trial.output != "y":
        if not truncates:
            return Tolerance(0, "a copy of the input")
        reason = "one cut to Tf32 on the way through the unpacker"
        return Tolerance(TF32_CUT, reason, np.abs(trial.expected) + FLUSHED)
    sizes = {name: np.abs(stored[name]) for name in ("x", "weight", "window") if name in stored}
    scale = oracle.tap_sums(**sizes)[0] + FLUSHED
    if not truncates:
        return Tolerance(1e-6, "a sum of at most eight fp32 products, and SiLU", scale)
    cuts = 5 + stored["weight"].shape[1]
    return Tolerance(cuts * TF32_CUT, "operands, products and sums each cut to Tf32", scale)


@np.errstate(all="ignore")
def delta_tolerance(trial: Trial) -> Tolerance:
    """Scale the tolerance of each row of each head by that row's largest element.

    A row may be small only because its terms cancel, so the scale is never less than an estimate of
    those terms.
    """
    options, stored = trial.options, trial.stored
    terms = _output_sizes(stored) if trial.output == "y" else _state_sizes(stored)
    largest = np.abs(np.nan_to_num(trial.expected, posinf=0, neginf=0)).max(axis=-1)
    scale = np.fmax(largest, terms)[..., None] + FLUSHED
    if _cuts_anything(trial):
        limit, reason = TF32_LIMIT, "about ten cuts of operands to Tf32"
    else:
        limit, reason = FP32_LIMIT, "gates and state stored as fp32, and fp32 sums"
    if options.get("sub_chunks") is False and _keys_correlate(trial):
        reason += "; not for Newton's iteration on keys this alike, which needs sub-chunks"
    return Tolerance(limit, reason, scale)


def delta_drift(trial: Trial) -> Drift | None:
    """Predict the result with the card's truncations, whose errors add up under a slow decay."""
    if not _cuts_anything(trial):
        return None
    options, stored = trial.options, trial.stored
    bits, rounds = _OPERAND_BITS.get(trial.precision, _UNCUT), options["state_round"]
    if "rows" in options:
        # Tighter than for chunks, since this oracle makes every cut that the kernel makes.
        limit = 8 * TF32_CUT
        swap, count = options["decay_swap"], len(stored["v"])
        y, state = oracle.delta_as_decoded(stored, bits, state_round=rounds, decay_swap=swap)
    else:
        sub_chunks = options["sub_chunks"]
        if sub_chunks is None:
            sub_chunks = _keys_correlate(trial)
        step = FACE_ROWS if sub_chunks else TILE_ROWS
        strips = chunks(len(stored["v"]), options["chunk_rows"])
        starts = [start for strip in strips for start in strip[::step]]
        limit, count = TF32_LIMIT, len(starts)
        y, state = oracle.delta_as_chunked(stored, bits, starts, state_round=rounds)
    cause = (
        f"the state and its decay are cut to Tf32 in each of {count} steps, and the loss adds up"
    )
    return Drift(y if trial.output == "y" else state, limit, cause)


def _cuts_anything(trial: Trial) -> bool:
    flags = trial.options["state_round"] or trial.options.get("decay_swap")
    return bool(flags) or trial.precision in _OPERAND_BITS


def _keys_correlate(trial: Trial) -> bool:
    stored = trial.stored
    return needs_sub_chunks(stored["k"], stored["beta"], chunk_rows=trial.options["chunk_rows"])


def _by_value_head(stored: Arrays, sizes: NDArray[Any]) -> NDArray[Any]:
    return sizes[:, np.arange(stored["v"].shape[1]) % sizes.shape[1]]


def _output_sizes(stored: Arrays) -> NDArray[Any]:
    """Estimate a typical element of y, [positions, heads], for a q of random direction."""
    q, k = (np.linalg.norm(stored[name].astype(np.float64), axis=-1) for name in "qk")
    q, k = _by_value_head(stored, q), _by_value_head(stored, k)
    values = np.abs(stored["v"]).max(axis=-1)
    written = np.abs(stored["beta"]) * values * k
    # Writes add up only until the state recalls their value.
    saturated = np.fmax(written, np.where(written > 0, values / k, 0))
    first = stored.get("state", np.zeros((1, 1, 1))).astype(np.float64)
    held, lengths = np.linalg.norm(first, axis=-1).max(axis=-1), np.empty_like(written)
    for position, decay in enumerate(np.abs(stored["decay"])):
        faded = decay * held
        held = np.fmin(np.hypot(faded, written[position]), np.fmax(faded, saturated[position]))
        lengths[position] = held
    return np.asarray(q * lengths / stored["v"].shape[-1])


def _state_sizes(stored: Arrays) -> NDArray[Any]:
    """The largest term ever added to each row of the state, [heads, rows], after its decays."""
    keys = _by_value_head(stored, np.abs(stored["k"]).max(axis=-1)).astype(np.float64)
    written = np.abs(stored["v"] * (stored["beta"] * keys)[..., None])
    held: NDArray[Any] = np.abs(stored.get("state", np.zeros((1, 1, 1)))).max(axis=-1)
    for decay, fresh in zip(np.abs(stored["decay"]), written, strict=True):
        held = np.fmax(decay[:, None] * held, fresh)
    return held
