"""The chunkwise gated delta net, in the kernel's order of tile operations.

Every function works on all 32 rows of a strip, and only the gates say which rows are live. In the
formulas, N is the incoming state, D is the decay tile (the product of the decays between two rows),
and P, PS, F and G are gate runs.
"""

from typing import NamedTuple

from tilewire_conformance.device.arithmetic import Arithmetic, Array

NEWTON_DOUBLINGS = 4
"""The first guess of (I + L)^-1 is off by L**2. Each doubling squares that, and L**32 is zero."""


class ConstantTiles(NamedTuple):
    """DELTA's constant tiles, in their stored order."""

    identity: Array
    two_identity: Array
    strict: Array
    scale: Array


class GateRuns(NamedTuple):
    """The five gate runs in their stored order, each as a column [..., 32, 1].

    P is the product of the decays from the chunk's start, and PS is P times the scale. B is beta. F
    is the product of the later decays, and G the product of all of them.
    """

    from_start: Array
    from_start_scaled: Array
    beta: Array
    to_end: Array
    whole: Array


def conv(
    unit: Arithmetic, x: Array, window: Array, weights: Array, bands: Array
) -> tuple[Array, Array]:
    """Phase CONV: the output strip, and the input as the writer gets it for the window roll.

    `x` is [32, channels]. So is `window`, with plane p in row p and zeros below. `weights` is
    [taps, 32, channels] and `bands` is [2 * taps, 32, 32].
    """
    return unit.silu(banded_sum(unit, x, window, weights, bands)), unit.copy(x)


def banded_sum(unit: Arithmetic, x: Array, window: Array, weights: Array, bands: Array) -> Array:
    """The convolution: each tap's two products, moved to their rows by a 0/1 matrix."""
    total = None
    for index, band in enumerate(bands):
        weighted = unit.multiply(window if index % 2 else x, weights[index // 2])
        total = unit.matmul(band, weighted, into=total)
    assert total is not None
    return total


def delta(
    unit: Arithmetic,
    q: Array,
    k: Array,
    v: Array,
    state: Array,
    gates: Array,
    decay: Array,
    constants: Array,
    *,
    state_round: bool = False,
    doublings: int | None = None,
) -> tuple[Array, Array]:
    """Phase DELTA: y [..., 32, S] and the new state [..., S, S].

    The leading axes count heads, and broadcast, so that value heads can share a key head. `q`, `k`
    and `v` are [..., 32, S], `gates` is [..., 5, 32], `decay` is [..., 32, 32] and `constants` is
    [4, 32, 32]. The state's value index comes first. `doublings` is for studying Newton's
    iteration: a card always runs `NEWTON_DOUBLINGS`.
    """
    tiles = ConstantTiles(*constants)
    runs = GateRuns(*(gates[..., run, :, None] for run in range(len(GateRuns._fields))))
    if state_round:
        state = unit.drop_rounding_bias(state)
    inverse = newton_inverse(unit, off_diagonal(unit, k, decay, runs, tiles), tiles, doublings)
    u = corrections(unit, k, v, state, inverse, runs, tiles)
    y = outputs(unit, q, state, causal_scores(unit, q, k, decay, tiles), u, runs)
    state = next_state(unit, k, u, state, runs, tiles)
    if state_round:
        state = unit.add_rounding_bias(state)
    return y, state


def causal_scores(
    unit: Arithmetic, q: Array, k: Array, decay: Array, tiles: ConstantTiles
) -> Array:
    """scale * (Q K^T * D). The zeros of D are the only causal mask."""
    scores = unit.multiply(_product(unit, q, unit.transpose(k)), decay)
    return unit.multiply(scores, unit.broadcast_column(tiles.scale))


def off_diagonal(
    unit: Arithmetic, k: Array, decay: Array, runs: GateRuns, tiles: ConstantTiles
) -> Array:
    """L = beta * (K K^T * D) below the diagonal: how each row's write disturbs the later rows."""
    weights = unit.multiply(unit.multiply(decay, tiles.strict), runs.beta)
    return unit.multiply(_product(unit, k, unit.transpose(k)), weights)


def newton_inverse(
    unit: Arithmetic, lower: Array, tiles: ConstantTiles, doublings: int | None = None
) -> Array:
    """(I + L)^-1 by Newton's iteration X <- X (2I - A X), starting from I - L."""
    matrix = unit.add(tiles.identity, lower)
    inverse = unit.subtract(tiles.identity, lower)
    for _ in range(NEWTON_DOUBLINGS if doublings is None else doublings):
        residual = unit.subtract(tiles.two_identity, _product(unit, matrix, inverse))
        inverse = _product(unit, inverse, residual)
    return inverse


def corrections(
    unit: Arithmetic,
    k: Array,
    v: Array,
    state: Array,
    inverse: Array,
    runs: GateRuns,
    tiles: ConstantTiles,
) -> Array:
    """U = X diag(beta) (V - (K * P) N^T): what each row writes into the state."""
    gated_inverse = _product(unit, inverse, unit.multiply(tiles.identity, runs.beta))
    predicted = _product(unit, unit.multiply(k, runs.from_start), unit.transpose(state))
    return _product(unit, gated_inverse, unit.subtract(v, predicted))


def outputs(
    unit: Arithmetic, q: Array, state: Array, scores: Array, u: Array, runs: GateRuns
) -> Array:
    """Y = (Q * PS) N^T + scores U. Both parts are stored before they are added."""
    carried = _product(unit, unit.multiply(q, runs.from_start_scaled), unit.transpose(state))
    return unit.add(carried, _product(unit, scores, u))


def next_state(
    unit: Arithmetic, k: Array, u: Array, state: Array, runs: GateRuns, tiles: ConstantTiles
) -> Array:
    """G N + U^T (K * F), each tile in one accumulation."""
    fading = unit.multiply(tiles.identity, runs.whole)
    faded = unit.matmul_tile_rows(fading, state)
    u_transposed = unit.matmul_tile_rows(tiles.identity, unit.transpose(u))
    return _product(unit, u_transposed, unit.multiply(k, runs.to_end), into=faded)


def _product(unit: Arithmetic, left: Array, right: Array, into: Array | None = None) -> Array:
    # A slice never cuts through a head, so every product of a head always has the same shape.
    return unit.matmul(left, right, into=into, fixed_shape=True)
