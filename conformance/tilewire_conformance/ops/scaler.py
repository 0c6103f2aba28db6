"""The tile by which the matrix unit weighs each term when it folds a row."""

import numpy as np

from tilewire.tiles import TileFormat
from tilewire_conformance.device.job import Job


def load_scaler(job: Job, tile: int, tile_format: TileFormat, *, for_maximum: bool) -> float:
    """The one value of a tile of the constants. What any other tile would do is not known."""
    findings = len(job.sanitizer.findings)
    values = job.operand("constants").load([[tile]], tile_format)
    # If that read went astray, its finding says more than either of these would.
    if len(job.sanitizer.findings) == findings:
        if np.unique(values).size > 1:
            job.not_modelled("a scaler tile whose elements differ")
        if for_maximum and values[0, 0] != 1:
            job.not_modelled("MAX with a scaler other than 1")
    return float(values[0, 0])
