"""Recovers DELTA's decays and betas from a gate block, and checks what the host derived from them.

A full gate block never states the decays. It holds their products three times over: from the
chunk's start (P, PS and G), to its end (F), and between any two rows (the decay tile).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families.gdnc.addresses import COMPACT_HEADER_FLOATS, ConstantTile, GateRun
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.execution import Execution, differs
from tilewire_conformance.ops.deltanet.gate_checks import check_host_decays

Floats = NDArray[Any]

# A host may form products in any order, or from logarithms. A card reads only 10 bits of them.
_SLACK = {"relative": 2.0**-13, "absolute": 2.0**-100}
_SMALLEST_DIVISOR = 2.0**-110
_MEANINGS = {
    GateRun.P: "the product of the decays so far",
    GateRun.PS: "P times 1/sqrt(S)",
    GateRun.B: "beta, and 0 outside the live rows",
    GateRun.F: "the product of the later decays",
    GateRun.G: "the product of all the decays",
}


def require_scale(run: Execution) -> None:
    """Check that a COMPACT block or a lookup block starts with the scale, 1/sqrt(S)."""
    gates, size = run.operand("gates"), run.block.state_tiles * TILE_ROWS
    (scale,) = gates.part(0, 4).read_bytes(run.before).view("<f4")
    if differs(scale, size**-0.5, relative=2.0**-21):
        run.wrong_operand(gates, 0, f"the scale is {scale:.9g}, and must be 1/sqrt({size})")


def from_compact_block(run: Execution) -> tuple[Floats, Floats]:
    """Read the owned heads' decays and betas, [head, live row], from a COMPACT block."""
    require_scale(run)
    block, floats = run.block, run.operand("gates").read_bytes(run.before).view("<f4")
    heads = floats[COMPACT_HEADER_FLOATS:].reshape(-1, 2, TILE_ROWS)[block.first_owned_head :]
    own = heads[: block.owned_heads, :, : block.chunk_rows]
    first_words = COMPACT_HEADER_FLOATS + 2 * TILE_ROWS * _owned_heads(run)
    check_host_decays(run, own[:, 0].T, first_words + np.arange(block.chunk_rows)[:, None])
    return own[:, 0], own[:, 1]


def from_full_block(run: Execution, rows: slice) -> tuple[Floats, Floats]:
    """Recover the decays and betas, [head, live row], from the gate runs and the decay tiles.

    All of those must follow from one set of decays. What does not is reported.
    """
    block, gates, first = run.block, run.operand("gates"), run.block.first_owned_head
    floats = gates.read_bytes(run.before).view("<f4").reshape(-1, len(GateRun), TILE_ROWS)
    runs = floats[first : first + block.owned_heads].astype(np.float64)
    shape = (block.owned_heads, TILE_ROWS, TILE_ROWS)
    tiles = run.tensor("constants", shape, TileFormat.FP32, first_tile=len(ConstantTile) + first)
    ratios, scale = tiles.read(run.before), (block.state_tiles * TILE_ROWS) ** -0.5

    # The decays that leave the fewest parts wrong are taken for the true ones, head by head.
    decay, fewest = np.empty_like(runs[:, 0, rows]), np.full(len(runs), np.inf)
    for candidate in _candidate_decays(runs, ratios, rows):
        wanted_runs, wanted_ratios = _gates_implied_by(candidate, runs, ratios, rows, scale)
        wrong_runs = differs(runs, wanted_runs, **_SLACK).any(axis=2).sum(axis=1)
        wrong = wrong_runs + differs(ratios, wanted_ratios, **_SLACK).any(axis=(1, 2))
        decay[wrong < fewest], fewest = candidate[wrong < fewest], np.minimum(wrong, fewest)
        if not fewest.any():
            first_words = len(GateRun) * TILE_ROWS * _owned_heads(run)  # those of run P
            check_host_decays(run, decay.T, first_words + np.arange(TILE_ROWS)[rows, None])
            return decay, runs[:, GateRun.B, rows]

    wanted_runs, wanted_ratios = _gates_implied_by(decay, runs, ratios, rows, scale)
    run.expect_operand(
        lambda at: f"the decay tile of head {first + at[0]}, which must agree with its gate runs,",
        tiles,
        wanted_ratios,
        **_SLACK,
    )
    wrong_places = np.argwhere(differs(runs, wanted_runs, **_SLACK)).tolist()
    if wrong_places:
        head, which, row = wrong_places[0]
        run.wrong_operand(
            gates,
            4 * int(np.ravel_multi_index((first + head, which, row), floats.shape)),
            f"run {GateRun(which).name} of head {first + head} ({_MEANINGS[GateRun(which)]}) holds "
            f"{runs[head, which, row]:.9g} in row {row}, and must hold "
            f"{wanted_runs[head, which, row]:.9g}",
        )
    return decay, runs[:, GateRun.B, rows]


def _owned_heads(run: Execution) -> NDArray[np.int64]:
    return np.asarray(run.block.first_owned_head + np.arange(run.block.owned_heads))


def _candidate_decays(runs: Floats, ratios: Floats, rows: slice) -> Iterator[Floats]:
    """Yield three readings of the decays: from the decay tiles, from run P, and from run F.

    Where P or F has underflowed, a reading falls back on the other one, and then on the tiles.
    """
    from_start, to_end = runs[:, GateRun.P, rows], runs[:, GateRun.F, rows]
    by_tiles = np.diagonal(ratios[:, rows, rows], -1, 1, 2)
    quotients = (from_start[:, 1:], from_start[:, :-1]), (to_end[:, :-1], to_end[:, 1:])
    yield np.hstack([from_start[:, :1], by_tiles])
    for order in (quotients[::-1], quotients):
        later = by_tiles
        for product, divisor in order:
            is_usable = np.minimum(np.abs(product), np.abs(divisor)) > _SMALLEST_DIVISOR
            later = np.where(is_usable, product / divisor, later)
        yield np.hstack([from_start[:, :1], later])


def _gates_implied_by(
    decay: Floats, runs: Floats, ratios: Floats, rows: slice, scale: float
) -> tuple[Floats, Floats]:
    """The runs and the tiles that these decays give. Dead rows keep any finite value they hold."""
    wanted_runs, wanted_ratios = (
        np.where(np.isfinite(a), a, 0).astype(float) for a in (runs, ratios)
    )
    count = decay.shape[1]
    # Row t, column s is the product of decays s+1..t: down each column, ones and then the decays.
    below = np.tri(count, k=-1, dtype=bool)
    between = np.cumprod(np.where(below, decay[:, :, None], 1), axis=1)
    wanted_ratios[:, rows] = 0
    wanted_ratios[:, rows, rows] = np.tril(between)
    from_start, beta = np.cumprod(decay, axis=1), wanted_runs[:, GateRun.B, rows].copy()
    wanted_runs[:, GateRun.P, rows] = from_start
    wanted_runs[:, GateRun.PS, rows] = scale * from_start
    wanted_runs[:, GateRun.B] = 0
    wanted_runs[:, GateRun.B, rows] = beta
    wanted_runs[:, GateRun.F, rows], wanted_runs[:, GateRun.G] = between[:, -1], from_start[:, -1:]
    return wanted_runs, wanted_ratios
