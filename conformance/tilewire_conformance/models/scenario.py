"""Scenarios: execution vectors that are written out by hand, with the exact memory afterwards.

A `Case` runs an op on arrays, and an oracle judges it within a tolerance. A scenario suits what has
no op: a refusal, a fault-injection flag, a rare mode, or words whose every bit is defined.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.families.queue import ControlWord, ErrorCode, StatusWord
from tilewire.staging import Buffer, Endpoint, Image
from tilewire_conformance.device.waits import control_address, status_address

GUARD_WORD = 7
"""Fills what a kernel must leave alone. It is not zero, and is short in JSON."""
_WRITER = 1


class Expected(NamedTuple):
    """What a buffer must hold: floats of its shape if it is a tensor, or else any array's bytes."""

    buffer: Buffer
    contents: NDArray[Any]


class Scenario(NamedTuple):
    """One hand-written vector. List it in its `Model`'s `scenarios`.

    Args:
        name: Unique within its family.
        stage: Puts the programs, the data and the descriptors into an image, and returns what
            memory must hold afterwards. It may not ask the kernel. If a core is to refuse, the host
            awaits it only at the end.
        findings: The kinds, or rule names, of the findings that the device model raises. With
            `refused` or `incomplete` among them, it is published as a vector of kind `refusal`.
    """

    name: str
    stage: Callable[[Image], Sequence[Expected]]
    findings: Sequence[str] = ()


def words_at(name: str, at: Endpoint, address: int, words: Sequence[int]) -> Expected:
    """Expect these 32-bit words from an address on."""
    return Expected(Buffer(name, *at, address, 4 * len(words)), np.array(words, "<u4"))


def ended(
    core: Endpoint,
    error: int = ErrorCode.BAD_PARAMETERS,
    *,
    completed: int = 0,
    by_writer: bool = False,
) -> list[Expected]:
    """Expect a core to have completed this many descriptors, and to show this error."""
    count_address = control_address(ControlWord.COMPLETED_COUNT)
    name, address = "error", control_address(ControlWord.ERROR)
    if by_writer:
        name, address = "writer's error", status_address(_WRITER, StatusWord.ERROR)
    return [
        words_at("completed count", core, count_address, [completed]),
        words_at(name, core, address, [error]),
    ]


def guarded(image: Image, buffer: Buffer) -> Expected:
    """Fill a buffer with `GUARD_WORD`, and expect it to stay so."""
    words = np.full(buffer.size_bytes // 4, GUARD_WORD, "<u4")
    image.write_bytes(buffer, words)
    return Expected(buffer, words)
