"""The ranges that an execution vector reads back, with their values and tolerances."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import CannotCheckError
from tilewire.staging import Endpoint, Image
from tilewire_conformance import models
from tilewire_conformance.models import parts
from tilewire_conformance.models.inputs import checked_arrays
from tilewire_conformance.models.scenario import Expected
from tilewire_conformance.precision import Precision
from tilewire_conformance.vectors.memory import ELEMENT_BYTES, elements

Place = tuple[Endpoint, int]
Allowed = Mapping[Precision, NDArray[np.float64]]
"""For each precision, the most that each element may differ from its expected value."""


class Range(NamedTuple):
    """Bytes of one endpoint, and the item of `expect.read` that judges them."""

    name: str
    at: Endpoint
    address: int
    size_bytes: int
    contents: dict[str, Any]


def output_ranges(op: models.Op, case: models.Case, result: models.Result) -> Iterator[Range]:
    """The ranges for every output of a case. Values come from its oracle or its recording.

    `result` gives only their places and types, except for an exact output in a block float, whose
    bytes are the model's once they are known to decode to the oracle's values.
    """
    given, plain = checked_arrays(op, case.arrays()), case.adapted(op, Precision.FP32)
    staged = plain.stage(Image(), given, result.options)
    stored = {**given, **staged.stored}
    precisions = [p for p in Precision if p == Precision.FP32 or p in case.precisions]
    for name, values in plain.oracle(stored, result.options).items():
        trials = (models.Trial(name, p, result.options, stored, values) for p in precisions)
        allowed = {trial.precision: _allowed(plain, trial) for trial in trials}
        allowed[Precision.FP64] = allowed[Precision.FP32]
        if case.recording:
            expected = case.recording.outputs()[name].astype(np.float64).ravel()
        else:
            expected = _shortened(values.ravel(), np.min(list(allowed.values()), axis=0))
        allowed = {p: most + np.abs(expected - values.ravel()) for p, most in allowed.items()}
        if case.recording:
            allowed[Precision.TENSIX] = np.zeros_like(expected)
        places = [staged.outputs[name].locate(index) for index in np.ndindex(values.shape)]
        if kind := _element_type(result, places, result.outputs[name].ravel()):
            if op.tolerance is parts.exactly:
                kind, expected = _as_words(kind, expected)
            yield from _ranges(name, kind, places, expected, allowed)
        elif np.any(list(allowed.values())):
            raise CannotCheckError(
                f"{case.id}: {name} is neither exact nor stored element by element"
            )
        else:
            yield from _written_bytes(name, result, places)


def scenario_ranges(expected: Expected) -> Iterator[Range]:
    """The exact ranges for one buffer. A tensor is compared by value, and not its padding."""
    buffer, contents = expected
    if buffer.shape and contents.dtype.kind == "f":
        places = [(buffer.endpoint, buffer.address_of(i)) for i in np.ndindex(contents.shape)]
        exactly = {Precision.FP32: np.zeros(contents.size)}
        yield from _ranges(buffer.name, str(buffer.tile_format), places, contents.ravel(), exactly)
    else:
        yield exact_range(buffer.name, buffer.endpoint, buffer.address, contents.tobytes())


def exact_range(name: str, at: Endpoint, address: int, data: bytes) -> Range:
    """A range that must hold these very bytes."""
    kind = "uint8" if len(data) % 4 else "uint32"
    contents = {"type": kind, "values": list(elements(data, kind)), "tolerance": 0}
    return Range(name, at, address, len(data), contents)


def _allowed(op: models.Op, trial: models.Trial) -> NDArray[np.float64]:
    limit, _, scale = op.tolerance(trial)
    scale = np.abs(trial.expected).max() if scale is None else scale
    allowed = np.broadcast_to(limit * np.asarray(scale, np.float64), trial.expected.shape)
    if drift := op.drift and op.drift(trial):
        distance = np.abs(drift.expected - trial.expected)
        if np.any(distance > 0.75 * allowed):  # the card would fail without this
            allowed = allowed + distance
    return allowed.ravel()


def _shortened(values: NDArray[Any], tightest: NDArray[Any]) -> NDArray[np.float64]:
    """The values with only the decimals that their tolerances can tell apart."""
    return np.array(
        [
            round(value, 1 - math.floor(math.log10(most))) if 0 < most < math.inf else value
            for value, most in zip(values.astype(float).tolist(), tightest.tolist(), strict=True)
        ]
    )


def _rounded_up(value: float) -> float:
    """The value raised by 5% and cut to two significant digits, so that it is never less."""
    return float(f"{1.05 * value:.2g}")


def _as_words(kind: str, values: NDArray[Any]) -> tuple[str, NDArray[Any]]:
    """Floats as their bit patterns, so that -0 differs from 0."""
    if kind not in ("fp32", "bf16"):
        return kind, values
    words = values.astype(np.float32).view(np.uint32)
    return ("uint32", words) if kind == "fp32" else ("uint16", words >> 16)


def _element_type(result: models.Result, places: list[Place], values: NDArray[Any]) -> str | None:
    """The element type that makes the bytes at `places` decode to `values`, if there is one."""
    words = [result.device.read(at, address, 8).tobytes() for at, address in places]
    gaps = np.diff(sorted({address for _, address in places}))
    for kind, size_bytes in ELEMENT_BYTES.items():
        data = b"".join(word[:size_bytes] for word in words)
        if np.all(gaps >= size_bytes) and np.array_equal(elements(data, kind), values):
            return kind
    return None


def _ranges(
    name: str, kind: str, places: list[Place], values: NDArray[Any], allowed: Allowed
) -> Iterator[Range]:
    runs: list[list[int]] = []
    follows = None
    for index in sorted(range(len(places)), key=places.__getitem__):
        at, address = places[index]
        if (at, address) != follows:
            runs.append([])
        runs[-1].append(index)
        follows = (at, address + ELEMENT_BYTES[kind])
    loosest = np.max(list(allowed.values()), axis=0)
    for run in runs:
        limits = list(map(_rounded_up, loosest[run]))
        contents: dict[str, Any] = {
            "type": kind,
            "values": [_json_number(value) for value in values[run].tolist()],
            "tolerance": limits if len(set(limits)) > 1 else _json_number(limits[0]),
        }
        divisors = np.where(loosest[run] > 0, limits, 1)
        factors = {str(p): _rounded_up((most[run] / divisors).max()) for p, most in allowed.items()}
        if any(limits) and (tighter := {p: f for p, f in factors.items() if f < 0.9}):
            contents["tolerance_factors"] = tighter
        yield Range(name, *places[run[0]], len(run) * ELEMENT_BYTES[kind], contents)


def _json_number(value: float) -> float:
    return int(value) if abs(value) < 2**32 and value == int(value) else value


def _written_bytes(name: str, result: models.Result, places: list[Place]) -> Iterator[Range]:
    """For block floats: the bytes that the model wrote, which decode to the oracle's values."""
    endpoints = {at for at, _ in places}
    writes = [a for trace in result.device.traces for a in trace.accesses if a.is_write]
    spans = {(a.endpoint, *run) for a in writes if a.endpoint in endpoints for run in a.runs}
    for at, start, end in sorted(spans):
        yield exact_range(name, at, start, result.device.read(at, start, end - start).tobytes())
