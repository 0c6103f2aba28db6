"""The names of the precisions and fidelities. Commands need these, and must load without NumPy."""

from enum import IntEnum, StrEnum


class Precision(StrEnum):
    """How the device model computes between one stored format and the next."""

    FP64 = "fp64"
    FP32 = "fp32"
    TF32 = "tf32"
    """fp32 arithmetic on operands that the unpacker has truncated to ten fraction bits."""
    TENSIX = "tensix"
    """The bits of the card's matrix unit and vector unit."""


class Fidelity(IntEnum):
    """How many of the multiplier's four phases run. Only `tensix` is affected."""

    LOFI = 1
    HIFI2 = 2
    HIFI3 = 3
    HIFI4 = 4
