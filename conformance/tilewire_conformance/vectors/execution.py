"""Execution vectors, from the models' tiny cases: the host's steps, and the memory afterwards."""

import math
import re
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError
from tilewire.report import Evidence
from tilewire.staging import Endpoint, Image
from tilewire.staging.image import Write, Zero
from tilewire.staging.image_file import describe_image
from tilewire_conformance import models
from tilewire_conformance.precision import Precision
from tilewire_conformance.vectors.case import Case, Source
from tilewire_conformance.vectors.expected import Range, exact_range, output_ranges

ORACLE = Source(
    "oracle",
    Evidence.ORACLE,
    "Plain float64 mathematics on the inputs as they are stored. Where the values lie in memory, "
    "and which bytes beside them are kept, follows tilewire's schema. Tolerances allow for the "
    "modelled arithmetic. No card ran it.",
)
_NONZERO_PIECE = re.compile(rb"[^\0](?:\0{0,63}[^\0])*")
_PAGE_BYTES = 2048
_LARGE_WRITE_BYTES = 8 * _PAGE_BYTES
_LARGEST_GUARDED_BYTES = 32 * _PAGE_BYTES
_GUARD_BYTES = 64
_GUARD = np.array([7], "<u4").view(np.uint8)
"""Fills what a kernel must leave alone. It is not zero, and is short in JSON."""

Span = tuple[Endpoint, int, int]


def executions_of(catalog: Catalog, family: str) -> list[Case]:
    """One vector for each tiny case of the family's model, if it has one."""
    known = models.Models(catalog)
    if family not in known.names() or known[family].family is not catalog[family]:
        return []
    return list(_cases(known[family], known))


def _cases(model: models.Model, known: models.Models) -> Iterator[Case]:
    for case in model.cases:
        if case.tiny:
            op = model.op(case.op)
            result = models.run_op(
                case.adapted(op, Precision.FP32), case.arrays(), options=case.options, models=known
            )
            if not result.holds:
                raise CannotCheckError(f"{case.id} cannot be published: {result.problems[0]}")
            yield execution_case(model.family.name, op, case, result)


def execution_case(family: str, op: models.Op, case: models.Case, result: models.Result) -> Case:
    """The vector for one run of an op."""
    ranges, image = list(output_ranges(op, case, result)), copy(result.image)
    image.steps = list(image.steps)
    ranges += _guard_outputs(image, result, ranges)
    used = [*_spans(ranges), *_accessed(result, is_write=False)]
    image.steps = [_only_used(s, used) if isinstance(s, Write) else s for s in image.steps]
    reads = [_protocol_json({**each._asdict(), "contents": None}) for each in ranges]
    request, expect = (
        {**_setup_request(image), "read": reads},
        {"read": [r.contents for r in ranges]},
    )
    source = ORACLE
    if case.recording:
        source = Source(case.recording.name, Evidence.ORACLE, case.recording.description)
    return Case(
        f"{family}/execute/{case.id}", "execute", family, request, expect, (case.op,), source
    )


def _spans(ranges: Iterable[Range]) -> list[Span]:
    return [(each.at, each.address, each.address + each.size_bytes) for each in ranges]


def _accessed(result: models.Result, *, is_write: bool) -> list[Span]:
    accesses = (access for trace in result.device.traces for access in trace.accesses)
    return [(a.endpoint, *run) for a in accesses if a.is_write == is_write for run in a.runs]


def _covered(spans: Iterable[Span], at: Endpoint, address: int, size: int) -> NDArray[np.bool_]:
    """For each of `size` bytes from an address on, whether a span holds it."""
    covered = np.zeros(size, bool)
    for endpoint, start, end in spans:
        if endpoint == at and end > address:
            covered[max(start - address, 0) : end - address] = True
    return covered


def _guard_outputs(image: Image, result: models.Result, outputs: list[Range]) -> list[Range]:
    """Ranges for the bytes that no descriptor owns in each tensor that holds an output.

    Where the host put nothing there but zeros, a step is added that writes `_GUARD` first.
    """
    guards, spans = [], _spans(outputs)
    for buffer in image.buffers.values():
        place = buffer.endpoint, buffer.address, buffer.size_bytes
        if not buffer.shape or buffer.size_bytes > _LARGEST_GUARDED_BYTES:
            continue
        if not (is_output := _covered(spans, *place)).any():
            continue
        is_kept = ~(is_output | _covered(_accessed(result, is_write=True), *place))
        own = {
            number: step
            for number, step in enumerate(image.steps)
            if isinstance(step, Write | Zero)
            and step.endpoint == buffer.endpoint
            and buffer.address <= step.address < buffer.end
        }
        is_blank = all(isinstance(step, Zero) for step in own.values())
        is_blank &= not _covered(_accessed(result, is_write=False), *place).any()
        data = (
            np.resize(_GUARD, buffer.size_bytes) if is_blank else buffer.read_bytes(result.device)
        )
        for start, end in _ends_of_runs(is_kept):
            address, kept = buffer.address + start, data[start:end]
            guards.append(
                exact_range(f"beside {buffer.name}", buffer.endpoint, address, kept.tobytes())
            )
            if is_blank:
                image.steps.insert(max(own, default=-1) + 1, Write(buffer.endpoint, address, kept))
    return guards


def _ends_of_runs(is_kept: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """The (start, end) of each run of True. A long run gives only its ends, where overruns land."""
    edges = np.flatnonzero(np.diff(is_kept, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2).tolist():
        if end - start > 4 * _GUARD_BYTES:
            yield start, start + _GUARD_BYTES
            start = end - _GUARD_BYTES
        yield start, end


def _only_used(step: Write, used: list[Span]) -> Write:
    """A large write with zeros for the pages that nothing reads, such as most constant tiles."""
    if step.data.size <= _LARGE_WRITE_BYTES:
        return step
    page_bytes = math.gcd(step.data.size, _PAGE_BYTES)
    pages = _covered(used, step.endpoint, step.address, step.data.size).reshape(-1, page_bytes)
    return step._replace(data=step.data * pages.any(axis=1).repeat(page_bytes))


def _protocol_json(value: Any) -> Any:
    """JSON with no null and no booleans, which the protocol's lines do not have."""
    if isinstance(value, dict):
        return {key: _protocol_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_protocol_json, value))
    return str(value) if isinstance(value, str) else int(value)


def _setup_request(image: Image) -> dict[str, Any]:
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
    return {"programs": _protocol_json(programs), "steps": _protocol_json(steps)}


def _writes(step: Write) -> list[dict[str, Any]]:
    """The steps for one write: all its bytes or, if much shorter, a zero fill and the rest."""
    data = step.data.tobytes()
    spans = [(m.start() // 4 * 4, -(-m.end() // 4) * 4) for m in _NONZERO_PIECE.finditer(data)]
    sparse = sum(end - start + 32 for start, end in spans) < len(data) * 3 // 4
    zero = {"do": "zero", "at": step.endpoint, "address": step.address, "size_bytes": len(data)}
    writes = [
        {
            "do": "write",
            "at": step.endpoint,
            "address": step.address + start,
            "data": data[start:end].hex(),
        }
        for start, end in (spans if sparse else [(0, len(data))])
    ]
    return [zero, *writes] if sparse else writes
