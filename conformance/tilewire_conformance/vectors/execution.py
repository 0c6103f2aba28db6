"""Execution vectors, from the models' tiny cases. The expected values are the oracles'."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError
from tilewire.report import Evidence
from tilewire.staging import Image
from tilewire.staging.image import Write
from tilewire.staging.image_file import describe_image
from tilewire_conformance import models
from tilewire_conformance.models.inputs import checked_arrays
from tilewire_conformance.precision import Precision
from tilewire_conformance.vectors.case import Case, Source
from tilewire_conformance.vectors.memory import ELEMENT_BYTES, elements

ORACLE = Source(
    "oracle",
    Evidence.ORACLE,
    "Plain float64 mathematics on the inputs as they are stored. Where the values lie in memory "
    "follows tilewire's schema. Tolerances allow for the modelled matrix unit. No card ran it.",
)
_Range = tuple[dict[str, Any], dict[str, Any]]
_NONZERO_PIECE = re.compile(rb"[^\0](?:\0{0,63}[^\0])*")


def executions_of(catalog: Catalog, family: str) -> list[Case]:
    """One vector for each tiny case of the family's model, if it has one."""
    known = models.Models(catalog)
    if family not in known.names() or known[family].family is not catalog[family]:
        return []
    return list(_cases(known[family], known))


def _cases(model: models.Model, known: models.Models) -> Iterator[Case]:
    for case in model.cases:
        if case.tiny:
            result = models.run_op(
                model.op(case.op), case.arrays(), options=case.options, models=known
            )
            if not result.holds:
                raise CannotCheckError(f"{case.id} cannot be published: {result.problems[0]}")
            yield execution_case(model.family.name, model.op(case.op), case, result)


def execution_case(family: str, op: models.Op, case: models.Case, result: models.Result) -> Case:
    """The vector for one run of an op."""
    reads, expected = zip(*_after(op, case, result), strict=True)
    request = {**_before(result.image), "read": list(reads)}
    identity = f"{family}/execute/{case.id}"
    return Case(identity, "execute", family, request, {"read": list(expected)}, (case.op,), ORACLE)


def _plain(value: Any) -> Any:
    """JSON with no null and no booleans, which the protocol's lines do not have."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, str) else int(value)


def _before(image: Image) -> dict[str, Any]:
    described = describe_image(image)
    programs = [
        {**program, "families": list(program["builds"])} for program in described["programs"]
    ]
    steps = []
    for step, entry in zip(image.steps, described["steps"], strict=True):
        if isinstance(step, Write):
            steps += _writes(step)
        else:
            cores = [{"at": core} for core in entry.get("cores", ())]
            steps += [{"do": "await", **core} for core in cores] or [entry]
    return {"programs": _plain(programs), "steps": _plain(steps)}


def _writes(step: Write) -> list[dict[str, Any]]:
    """A write as it is or, if that is much shorter, as zeros and then the rest."""
    data = step.data.tobytes()
    spans = [(m.start() // 4 * 4, -(-m.end() // 4) * 4) for m in _NONZERO_PIECE.finditer(data)]
    sparse = sum(end - start + 32 for start, end in spans) < len(data) * 3 // 4
    zero = {"do": "zero", "at": step.endpoint, "address": step.address, "size_bytes": len(data)}
    return [zero] * sparse + [
        {
            "do": "write",
            "at": step.endpoint,
            "address": step.address + start,
            "data": data[start:end].hex(),
        }
        for start, end in (spans if sparse else [(0, len(data))])
    ]


def _after(op: models.Op, case: models.Case, result: models.Result) -> Iterator[_Range]:
    given = checked_arrays(op, case.arrays())
    staged = op.stage(Image(), given, result.options)
    stored = {**given, **staged.stored}
    for name, expected in op.oracle(stored, result.options).items():
        allowed = np.zeros(expected.shape)
        for precision in {Precision.FP32, *map(Precision, case.precisions)}:
            limit, _, scale = op.tolerance(
                models.Trial(name, precision, result.options, stored, expected)
            )
            allowed = np.maximum(
                allowed, limit * np.asarray(np.abs(expected).max() if scale is None else scale)
            )
        places = [staged.outputs[name].locate(index) for index in np.ndindex(expected.shape)]
        if kind := _element_type(result, places, result.outputs[name].ravel()):
            yield from _ranges(name, kind, places, expected.ravel(), allowed.ravel())
        elif allowed.any():
            raise CannotCheckError(
                f"{case.id}: {name} is neither exact nor stored element by element"
            )
        else:
            yield from _written_bytes(name, result, places)


def _element_type(result: models.Result, places: list[Any], values: NDArray[Any]) -> str | None:
    """The type as which the bytes at these places give the output."""
    words = [result.device.read(at, address, 8).tobytes() for at, address in places]
    for kind, size_bytes in ELEMENT_BYTES.items():
        data = b"".join(word[:size_bytes] for word in words)
        if np.array_equal(elements(data, kind), values):
            return kind
    return None


def _ranges(
    name: str, kind: str, places: list[Any], values: NDArray[Any], allowed: NDArray[Any]
) -> Iterator[_Range]:
    runs: list[list[int]] = []
    follows = None
    for index in sorted(range(len(places)), key=places.__getitem__):
        at, address = places[index]
        if (at, address) != follows:
            runs.append([])
        runs[-1].append(index)
        follows = (at, address + ELEMENT_BYTES[kind])
    for run in runs:
        at, address = places[run[0]]
        # Two digits, and never less than the model allows.
        limits = [float(f"{1.06 * limit:.2g}") for limit in allowed[run]]
        numbers = [
            float(f"{value:.7g}") if limit > 1e-4 * abs(value) else value
            for value, limit in zip(values[run].tolist(), limits, strict=True)
        ]
        size_bytes = len(run) * ELEMENT_BYTES[kind]
        yield (
            _plain({"name": name, "at": at, "address": address, "size_bytes": size_bytes}),
            {
                "type": kind,
                "values": numbers,
                "tolerance": limits if len(set(limits)) > 1 else limits[0],
            },
        )


def _written_bytes(name: str, result: models.Result, places: list[Any]) -> Iterator[_Range]:
    """For block floats: the bytes that the model wrote, which decode to the oracle's values."""
    writes = [a for trace in result.device.traces for a in trace.accesses if a.is_write]
    operands = {
        (a.operand, a.endpoint)
        for a in writes
        if any(
            at == a.endpoint and start <= address < end
            for at, address in places
            for start, end in a.runs
        )
    }
    spans = {
        (a.endpoint, *run) for a in writes if (a.operand, a.endpoint) in operands for run in a.runs
    }
    for at, start, end in sorted(spans):
        read = {"name": name, "at": at, "address": start, "size_bytes": end - start}
        values = result.device.read(at, start, end - start).tolist()
        yield _plain(read), {"type": "uint8", "values": values, "tolerance": 0}
