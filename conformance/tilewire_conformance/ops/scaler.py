"""The scaler: the constant tile by which the matrix unit weighs each term as it reduces a row."""

from tilewire.tiles import TileFormat
from tilewire_conformance.device.job import Job


def load_scaler(job: Job, tile: int, tile_format: TileFormat) -> float:
    """Read the one value of this tile of `constants`. No other kind of tile is modelled."""
    values = job.operand("constants").load([[tile]], tile_format)
    if (values != values.item(0)).any():
        _stop_unless_misread(job, "a scaler tile whose elements differ")
    return float(values.item(0))


def check_scaler_of_maximum(job: Job, scaler: float) -> None:
    """Stop unless the scaler is 1. What a row's maximum does with any other is not known."""
    if scaler != 1:
        _stop_unless_misread(job, "MAX with a scaler other than 1")


def _stop_unless_misread(job: Job, mode: str) -> None:
    """If the constants were read from the wrong place, the finding for that says more."""
    here = job.core, job.trace.index, job.monitor.field_of("constants")
    if all((f.core, f.descriptor, f.field) != here for f in job.sanitizer.findings):
        job.not_modelled(mode)
