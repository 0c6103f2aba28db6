"""Make execution vectors from the models' tiny cases, with guards on what must not change."""

import math
from collections.abc import Iterable, Iterator
from copy import copy

import numpy as np
from numpy.typing import NDArray

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError
from tilewire.report import Evidence
from tilewire.staging import Endpoint, Image
from tilewire.staging.image import Write, Zero
from tilewire_conformance import models
from tilewire_conformance.models.scenario import GUARD_WORD
from tilewire_conformance.precision import Precision
from tilewire_conformance.vectors.case import VectorCase, VectorSource
from tilewire_conformance.vectors.execution.expected import Range, exact_range, output_ranges
from tilewire_conformance.vectors.execution.requests import execution_request
from tilewire_conformance.vectors.execution.scenarios import scenario_cases

ORACLE = VectorSource(
    "oracle",
    Evidence.ORACLE,
    "Plain float64 mathematics on the inputs as they are stored. Where the values lie in memory, "
    "and which bytes beside them are kept, follows tilewire's schema. Tolerances allow for the "
    "modelled arithmetic. No card ran it.",
)
_PAGE_BYTES = 2048
_LARGE_WRITE_BYTES = 8 * _PAGE_BYTES
_LARGEST_GUARDED_BYTES = 32 * _PAGE_BYTES
_GUARD_BYTES = 64
_SAMPLE_BYTES = 8
_GUARD = np.array([GUARD_WORD], "<u4").view(np.uint8)

Span = tuple[Endpoint, int, int]


def executions_of(catalog: Catalog, family: str) -> list[VectorCase]:
    """The vectors of kinds `execute` and `refusal` that a family's model gives, if it has one."""
    known = models.Models(catalog)
    if family not in known.names() or known[family].family is not catalog[family]:
        return []
    return [*_cases(known[family], known), *scenario_cases(known[family], known)]


def _cases(model: models.Model, known: models.Models) -> Iterator[VectorCase]:
    for case in model.cases:
        if case.tiny:
            op = model.op(case.op)
            result = models.run_op(
                case.adapted(op, Precision.FP32), case.arrays(), options=case.options, models=known
            )
            if not result.holds:
                raise CannotCheckError(f"{case.id} cannot be published: {result.problems[0]}")
            if any(trace.outcome != "completed" for trace in result.device.traces):
                raise CannotCheckError(f"{case.id} does not complete; write it as a Scenario")
            yield execution_case(model.family.name, op, case, result)


def execution_case(
    family: str, op: models.Op, case: models.Case, result: models.Result
) -> VectorCase:
    """The vector for one run of an op."""
    ranges, image = list(output_ranges(op, case, result)), copy(result.image)
    image.steps = list(image.steps)
    beside, beyond = _guard_outputs(image, result, ranges), _guard_ends(image, result, ranges)
    ranges += [*beside, *beyond, *_guard_inputs(result)]
    used = [*_spans(ranges), *_accessed(result, is_write=False)]
    image.steps = [_only_used(s, used) if isinstance(s, Write) else s for s in image.steps]
    request, expect = execution_request(image, ranges), {"read": [r.contents for r in ranges]}
    source, tags = ORACLE, (case.op, *case.adapted(op, Precision.FP32).expected_findings)
    if case.recording:
        source = VectorSource(case.recording.name, Evidence.ORACLE, case.recording.description)
    return VectorCase(
        f"{family}/execute/{case.id}", "execute", family, request, expect, tags, source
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


def _guard_ends(image: Image, result: models.Result, outputs: list[Range]) -> list[Range]:
    """Ranges just past each tensor that holds an output, with steps that write `_GUARD` there."""
    taken = [(b.endpoint, b.address, b.end) for b in image.buffers.values()]
    taken += _accessed(result, is_write=False) + _accessed(result, is_write=True)
    guards, spans, data = [], _spans(outputs), np.resize(_GUARD, _SAMPLE_BYTES)
    for buffer in image.buffers.values():
        at, end = buffer.endpoint, buffer.end
        has_output = any(own == at and buffer.address <= start < end for own, start, _ in spans)
        if buffer.shape and has_output and not _covered(taken, at, end, data.size).any():
            image.steps.insert(0, Write(at, end, data))
            guards.append(exact_range(f"beside {buffer.name}", at, end, data.tobytes()))
    return guards


def _guard_inputs(result: models.Result) -> Iterator[Range]:
    """A range in each tensor that is only read, to fail a kernel that uses it as scratch.

    It holds the first bytes that are read and are not zero.
    """
    reads, writes = _accessed(result, is_write=False), _accessed(result, is_write=True)
    for buffer in result.image.buffers.values():
        place = buffer.endpoint, buffer.address, buffer.size_bytes
        if not buffer.shape or _covered(writes, *place).any():
            continue
        data = buffer.read_bytes(result.device)
        if (used := np.flatnonzero(data * _covered(reads, *place))).size:
            start = int(used[0]) // _SAMPLE_BYTES * _SAMPLE_BYTES
            kept = data[start : start + _SAMPLE_BYTES].tobytes()
            name = f"unwritten {buffer.name}"
            yield exact_range(name, buffer.endpoint, buffer.address + start, kept)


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
