"""Builds the arithmetic for a precision's name."""

from tilewire.errors import InputError, unknown_name
from tilewire.tiles import TileFormat
from tilewire_conformance.device.arithmetic.ieee import Ieee
from tilewire_conformance.device.arithmetic.interface import Arithmetic
from tilewire_conformance.device.arithmetic.tensix import Tensix
from tilewire_conformance.precision import Fidelity, Precision


def arithmetic_for(
    precision: Precision | str = Precision.FP32,
    *,
    fidelity: Fidelity | int | str = Fidelity.HIFI4,
    dst_format: TileFormat | str = TileFormat.FP32,
) -> Arithmetic:
    """The arithmetic of a precision. `fidelity` and `dst_format` matter only to `tensix`."""
    if precision not in tuple(Precision):
        raise unknown_name("precision", str(precision), map(str, Precision))
    if dst_format not in (TileFormat.FP32, TileFormat.BF16):
        raise InputError(f"DST holds fp32 or bf16, not {dst_format}")
    phases = _as_fidelity(fidelity)
    if precision == Precision.TENSIX:
        return Tensix(phases, bf16_dst=dst_format == TileFormat.BF16)
    return Ieee(Precision(precision))


def _as_fidelity(given: Fidelity | int | str) -> Fidelity:
    for fidelity in Fidelity:
        if given == fidelity or str(given).upper() == fidelity.name:
            return fidelity
    raise unknown_name("fidelity", str(given), (fidelity.name.lower() for fidelity in Fidelity))
