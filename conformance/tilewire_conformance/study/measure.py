"""Run a sequence through the kernels' array functions, and measure the error of y."""

import numpy as np

from tilewire.formats.faces import pad_to_tiles
from tilewire.staging import gates
from tilewire_conformance.device.arithmetic import Arithmetic, Array
from tilewire_conformance.ops.deltanet import oracle
from tilewire_conformance.ops.gdn import compute as gdn
from tilewire_conformance.ops.gdnc import compute as gdnc
from tilewire_conformance.study.data import DeltaInputs, Floats


def chunkwise(
    unit: Arithmetic, data: DeltaInputs, chunk_rows: int, *, doublings: int | None = None
) -> Array:
    """Compute y with gdnc's DELTA, in chunks of this length. Gates are fp32, as on the wire.

    `doublings` is the number of Newton steps in the matrix inverse, by default the kernel's.
    """
    scale, state = _scale_and_zero_state(unit, data)
    constants = unit.array(gates.constant_tiles(scale))
    outputs = []
    for first in range(0, len(data.v), chunk_rows):
        q, k, v, decay, beta = (x[first : first + chunk_rows].swapaxes(0, 1) for x in data)
        q, k, v = (unit.array(pad_to_tiles(x)) for x in (q, k, v))
        runs, tiles = gates.gate_runs(decay, beta, scale), gates.decay_tiles(decay)
        y, state = gdnc.delta(unit, q, k, v, state, runs, tiles, constants, doublings=doublings)
        outputs.append(y[:, : decay.shape[1]].swapaxes(0, 1))
    return np.concatenate(outputs)


def stepwise(unit: Arithmetic, data: DeltaInputs) -> Array:
    """Compute y with the decode kernel gdn, one position at a time."""
    scale, state = _scale_and_zero_state(unit, data)
    outputs = []
    for q, k, v, decay, beta in zip(*map(unit.array, data), strict=True):
        y, state = gdn.delta_step(unit, q, k, v, state, decay, beta, scale)
        outputs.append(y)
    return np.array(outputs)


def errors(data: DeltaInputs, *results: Array) -> list[float]:
    """For each y, max |y - oracle| / max |oracle|. A NaN counts as an infinite error."""
    expected, _ = oracle.delta(*data, scale=gates.delta_scale(data.v.shape[-1]))
    return [_relative_error(y, expected) for y in results]


def eighth_power(rows: int, coupling: float) -> float:
    """The largest entry of L**8, a term that Newton's iteration forms and must cancel again."""
    return float(np.abs(np.linalg.matrix_power(_uniform_lower(rows, coupling), 8)).max())


def inverse_error(unit: Arithmetic, rows: int, coupling: float) -> float:
    """The error of the kernel's (I + L)^-1, whose largest entry is 1."""
    lower = _uniform_lower(rows, coupling)
    tiles = gdnc.ConstantTiles(*unit.array(gates.constant_tiles(1)))
    exact = np.linalg.inv(np.eye(len(lower)) + lower)
    return _relative_error(gdnc.newton_inverse(unit, unit.array(lower), tiles), exact)


def _uniform_lower(rows: int, coupling: float) -> Floats:
    """The matrix L for identical keys and no decay: `coupling`, the beta, below the diagonal."""
    return pad_to_tiles(coupling * np.tri(rows, k=-1))


def _scale_and_zero_state(unit: Arithmetic, data: DeltaInputs) -> tuple[float, Array]:
    _, heads, size = data.v.shape
    return gates.delta_scale(size), np.zeros((heads, size, size), unit.dtype)


def _relative_error(got: Array, expected: Array) -> float:
    ratio = float(np.abs(got - expected).max() / np.abs(expected).max())
    return float("inf") if np.isnan(ratio) else ratio
