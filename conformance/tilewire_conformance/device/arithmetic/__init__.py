"""The arithmetic that every kernel is written against, at four precisions.

A Tensix core unpacks tiles from L1 into two source registers, SrcA and SrcB. Its matrix unit
accumulates their products or sums in a third register, DST, on which its vector unit works in
place. The packer then writes DST back to L1. `interface` declares those operations, `ieee`
implements them with NumPy's floats, and `tensix` with the card's own bits.
"""

from tilewire_conformance.device.arithmetic.choose import arithmetic_for
from tilewire_conformance.device.arithmetic.interface import Arithmetic, Array
from tilewire_conformance.precision import Fidelity, Precision

__all__ = ["Arithmetic", "Array", "Fidelity", "Precision", "arithmetic_for"]
