"""Flatten a C function into integer inputs and outputs.

The prover and the compiled program both use this view, so their results can be compared.
"""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from tilewire_headers.findings import RESULT_NAME
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.types import VOID, Array, CRecord, CType, Integer, Pointer, scalars_of

RESULT = -1
ASSUMED_LENGTH = 64
SCALAR_LIMIT = 4096


class CallSlot(NamedTuple):
    """One integer of a call: a parameter's position or `RESULT`, and a path such as `.rows`."""

    position: int
    path: str = ""


class Interface(NamedTuple):
    """What goes into a function and what comes out."""

    function: CFunction
    objects: tuple[CType, ...]
    """For each parameter, its own type or that of the object to which it points."""
    inputs: dict[CallSlot, Integer]
    outputs: dict[CallSlot, Integer]
    """The result, and whatever the pointer parameters lead to."""

    def label(self, slot: CallSlot) -> str:
        """The slot as C would write it, such as `shape.rows`."""
        names = [*self.function.parameters, RESULT_NAME]
        return names[slot.position] + slot.path


def interface_of(function: CFunction, lengths: Mapping[int, int] | None = None) -> Interface:
    """The inputs and outputs of a function.

    `lengths` gives, by a parameter's position, how many elements its pointer leads to. With no
    length, or 0, a pointer leads to one struct or to `ASSUMED_LENGTH` integers.
    """
    objects: list[CType] = []
    inputs: dict[CallSlot, Integer] = {}
    outputs = {} if function.result == VOID else _slots(function, RESULT, function.result)
    for position, ctype in enumerate(function.parameters.values()):
        if isinstance(ctype, Pointer):
            length = (lengths or {}).get(position, ctype.length)
            single = isinstance(ctype.target, CRecord) and not length
            ctype = ctype.target if single else Array(ctype.target, length or ASSUMED_LENGTH)
            outputs |= _slots(function, position, ctype)
        objects.append(ctype)
        inputs |= _slots(function, position, ctype)
    return Interface(function, tuple(objects), inputs, outputs)


def _slots(function: CFunction, position: int, ctype: CType) -> dict[CallSlot, Integer]:
    what = "its result" if position == RESULT else f"parameter {position + 1}"
    slots = {}
    for path, scalar, _ in islice(scalars_of(ctype), SCALAR_LIMIT + 1):
        if not isinstance(scalar, Integer):
            raise UnsupportedError(function.place, f"{what} involves `{scalar}`, not an integer")
        slots[CallSlot(position, path)] = scalar
    if len(slots) > SCALAR_LIMIT:
        raise UnsupportedError(
            function.place, f"{what} exceeds the limit of {SCALAR_LIMIT} integers"
        )
    return slots
