"""Eltwise and reduce copy their output to the places that a replica table lists."""

import numpy as np
import pytest

from tests.conformance.ops.bench import (
    run,
)
from tests.conformance.ops.test_eltwise import adding
from tests.conformance.ops.test_reduce import normalising
from tilewire.staging import BANKS


@pytest.mark.parametrize("make", [adding, normalising])
@pytest.mark.parametrize(
    ("before", "units", "is_copied"),
    [(0, 0, True), (2048, 2, True), (2048, 1, False), (64, 0, False)],
)
def test_replicas(make, before, units, is_copied):
    image, y = make()
    copies = [image.allocate("copy", y.shape, "bf16", at=bank, zero=True) for bank in BANKS[2:5]]
    places = [word for b in (y, *copies) for word in (b.x, b.y, b.address - before)]
    unrelated = [2, 1, 1, y.address, *[0] * 21]
    table = np.uint32([0x52504C43, 2, *unrelated, units << 8 | 3, *places, *[0] * 12])
    image.upload_bytes("replicas", table, at=next(iter(image.programs)), address=0x14800)
    image.steps.sort(key=lambda step: type(step).__name__ in ("Enqueue", "Await"))
    device = run(image).check()
    assert (y.read(device) != 9).all()
    same = [np.array_equal(copy.read(device), y.read(device)) for copy in copies]
    assert same == [is_copied, is_copied, False]
