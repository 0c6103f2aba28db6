"""Lays the gate op's constants out for a kernel of another revision, as `run --revision` needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.layout import Family
from tilewire.staging import Image
from tilewire_conformance.models import edit_uploads


def restage(image: Image, family: Family[Any]) -> None:
    """Move each head's dt to where this form's kernel reads it: after all of its room for A."""
    block = family.variants[0].block_from({})
    (constants,) = (region for region in family.regions(block) if region.name == "constants")
    half_bytes = (constants.size_bytes or 0) // 2

    def repacked(staged: NDArray[np.uint8]) -> NDArray[np.uint8]:
        a_and_dt = staged.reshape(2, -1)[:, :half_bytes].reshape(-1)
        return np.pad(a_and_dt, (0, staged.size - a_and_dt.size))

    edit_uploads(image, "gate constants*", repacked)
