"""The study's tables: what is varied in each, and what is measured."""

from collections.abc import Callable, Iterable
from math import isfinite
from typing import Any, NamedTuple

from tilewire_conformance.device.arithmetic import Arithmetic, Precision, arithmetic_for
from tilewire_conformance.study import measure
from tilewire_conformance.study.data import DeltaInputs, sequence

# The labels of the series. C is the chunk length.
C32, C16, STEPS, NO_NEWTON = "C = 32", "C = 16", "decode steps", "C = 32, no Newton"
POWER, INVERSE = "max |L^8|", "error of inverse"
COUPLING = 0.6
"""The value below the diagonal of L, in the measurements of Newton's iteration."""

_CHUNK_LENGTHS = (1, 2, 4, 8, 12, 16, 20, 24, 28, 32)
_DECAYS = (1e-7, 1e-3, 0.1, 0.5, 0.9, 0.99, 0.999)
_CORRELATIONS = (0, 0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


class Measurements(NamedTuple):
    """Several quantities, each measured at every value of one variable."""

    name: str
    title: str
    variable: str
    points: tuple[float | str, ...]
    series: dict[str, tuple[float, ...]]

    def labels(self) -> list[str]:
        """The points as text."""
        return [point if isinstance(point, str) else f"{point:g}" for point in self.points]

    def to_json(self) -> dict[str, Any]:
        """The table as JSON. Infinities and NaNs become strings, since JSON has no such numbers."""
        series = {
            label: [value if isfinite(value) else str(value) for value in values]
            for label, values in self.series.items()
        }
        return {**self._asdict(), "series": series}


def errors_by_method(unit: Arithmetic, data: DeltaInputs) -> dict[str, float]:
    """The error of y in long chunks, in short chunks and token by token."""
    chunked = (measure.chunkwise(unit, data, rows) for rows in (32, 16))
    errors = measure.errors(data, *chunked, measure.stepwise(unit, data))
    return dict(zip((C32, C16, STEPS), errors, strict=True))


def precision_table() -> Measurements:
    """The error of each method at each precision, on Foundry's test data."""

    def row(precision: Precision) -> dict[str, float]:
        unit, data = arithmetic_for(precision), sequence()
        (no_newton,) = measure.errors(data, measure.chunkwise(unit, data, 32, doublings=0))
        return {**errors_by_method(unit, data), NO_NEWTON: no_newton}

    return _table("precision", "Error of y on Foundry's test data", "precision", Precision, row)


def sweeps(precision: Precision) -> list[Measurements]:
    """The error against chunk length, decay and key correlation, and the cause of its rise."""
    unit = arithmetic_for(precision)

    def by_correlation(rows: int) -> dict[str, float]:
        cases = {f"correlation {c:g}": sequence(correlation=c) for c in (0.99, 0.9, 0)}
        return {
            label: measure.errors(data, measure.chunkwise(unit, data, rows))[0]
            for label, data in cases.items()
        }

    def newton(rows: int) -> dict[str, float]:
        return {
            POWER: measure.eighth_power(rows, COUPLING),
            INVERSE: measure.inverse_error(unit, rows, COUPLING),
        }

    def at_decay(decay: float) -> dict[str, float]:
        return errors_by_method(unit, sequence(decay=(decay, decay)))

    def at_correlation(correlation: float) -> dict[str, float]:
        return errors_by_method(unit, sequence(correlation=correlation))

    title = f"Error of y at {precision}"
    cause = f"Newton's iteration at {precision}, L = {COUPLING} below the diagonal"
    return [
        _table("chunk_length", title, "chunk length C", _CHUNK_LENGTHS, by_correlation),
        _table("decay", title, "decay", _DECAYS, at_decay),
        _table("correlation", title, "key correlation", _CORRELATIONS, at_correlation),
        _table("newton", cause, "chunk length C", range(12, 33, 4), newton),
    ]


def _table(
    name: str,
    title: str,
    variable: str,
    points: Iterable[Any],
    row: Callable[[Any], dict[str, float]],
) -> Measurements:
    rows = {point: row(point) for point in points}
    labels = next(iter(rows.values()))
    series = {label: tuple(values[label] for values in rows.values()) for label in labels}
    return Measurements(name, title, variable, tuple(rows), series)
