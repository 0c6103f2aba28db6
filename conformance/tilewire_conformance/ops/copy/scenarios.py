"""A hand-written vector for COPY: many pieces to another bank, and then a few within that bank."""

import numpy as np

from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.models.scenario import Expected, Scenario, guarded
from tilewire_conformance.ops.high_addresses import allocate_high

PIECE_BYTES = 24576
"""A card moves this much at a time, through the two halves of its scratch in turn."""
_MARK_BYTES = 8


def _many_pieces(image: Image) -> list[Expected]:
    """The first copy has one address in both banks, and a size of 22 bits."""
    allocate_high(image)
    size_bytes, second_bytes = 2**21 + 64, 3 * PIECE_BYTES
    source = image.allocate_bytes("source", size_bytes, at=BANKS[1], zero=True)
    first = image.allocate_bytes("first copy", size_bytes + _MARK_BYTES, at=BANKS[3])
    second = image.allocate_bytes("second copy", second_bytes, at=BANKS[3])
    expected = [guarded(image, first.part(size_bytes, _MARK_BYTES))]
    for offset in (*range(0, 5 * PIECE_BYTES, PIECE_BYTES), size_bytes - _MARK_BYTES):
        mark = np.array([offset + 1, offset + 2], "<u4")
        image.write_bytes(source, mark, offset=offset)
        expected.append(Expected(first.part(offset, _MARK_BYTES), mark))
        if offset < second_bytes:
            expected.append(Expected(second.part(offset, _MARK_BYTES), mark))
    puller.stage_copy(image, source, first)
    puller.stage_copy(image, first.part(0, second_bytes), second)
    return expected


SCENARIOS = (Scenario("many-pieces", _many_pieces),)
