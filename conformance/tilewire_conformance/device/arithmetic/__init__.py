"""The arithmetic that every kernel is written against, at four precisions."""

from tilewire_conformance.device.arithmetic.choose import arithmetic_for
from tilewire_conformance.device.arithmetic.interface import Arithmetic, Array
from tilewire_conformance.precision import Fidelity, Precision

__all__ = ["Arithmetic", "Array", "Fidelity", "Precision", "arithmetic_for"]
