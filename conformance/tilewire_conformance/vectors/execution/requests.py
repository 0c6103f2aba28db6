"""An image, and the ranges to read back, as the request of an execution vector."""

import re
from collections.abc import Sequence
from typing import Any

from tilewire.staging import Image
from tilewire.staging.image import Await, Write
from tilewire.staging.image_file import describe_image
from tilewire_conformance.vectors.execution.expected import Range

_NONZERO_PIECE = re.compile(rb"[^\0](?:\0{0,63}[^\0])*")


def _protocol_json(value: Any) -> Any:
    """JSON with no null and no booleans, which the protocol's lines do not have."""
    if isinstance(value, dict):
        return {key: _protocol_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return list(map(_protocol_json, value))
    return str(value) if isinstance(value, str) else int(value)


def execution_request(image: Image, ranges: Sequence[Range]) -> dict[str, Any]:
    """The programs to load, the host's steps, and what to read afterwards."""
    described = describe_image(image)
    programs = [
        {**program, "families": list(program["builds"])} for program in described["programs"]
    ]
    steps = []
    for step, entry in zip(image.steps, described["steps"], strict=True):
        if isinstance(step, Write):
            steps += _writes(step)
        elif isinstance(step, Await):
            steps += [{"do": "await", "at": core} for core in step.cores]
        else:
            steps.append(entry)
    reads = [{**each._asdict(), "contents": None} for each in ranges]
    request: dict[str, Any] = _protocol_json({"programs": programs, "steps": steps, "read": reads})
    return request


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
