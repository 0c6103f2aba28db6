"""A hand-written vector for FILL: a long range, and then other values from the same core."""

import numpy as np

from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.models.scenario import Expected, Scenario, guarded
from tilewire_conformance.ops.high_addresses import allocate_high

_SAMPLE_BYTES = 8


def _one_after_another(image: Image) -> list[Expected]:
    """The first size needs 22 bits. A value of 0 must replace the value that was sent before."""
    allocate_high(image)
    expected = []
    for size_bytes, value in ((2**21 + 64, 0x01020304), (128, 0), (64, 5)):
        buffer = image.allocate_bytes("words", size_bytes + _SAMPLE_BYTES, at=BANKS[2])
        for offset in (0, size_bytes // 2, size_bytes - _SAMPLE_BYTES):
            sample = guarded(image, buffer.part(offset, _SAMPLE_BYTES))
            expected.append(sample._replace(contents=np.full_like(sample.contents, value)))
        expected.append(guarded(image, buffer.part(size_bytes, _SAMPLE_BYTES)))
        puller.stage_fill(image, buffer.part(0, size_bytes), value)
    return expected


SCENARIOS = (Scenario("one-after-another", _one_after_another),)
