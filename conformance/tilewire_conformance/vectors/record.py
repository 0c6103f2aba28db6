"""Replace the schema's answers by those of the compiled real headers, wherever they have one."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilewire.errors import CannotCheckError
from tilewire.files import PathLike
from tilewire.layout import Family
from tilewire.report import Evidence
from tilewire_conformance.testees import open_testee, wire
from tilewire_conformance.testees.real import find_headers
from tilewire_conformance.vectors.case import VectorCase, VectorSource


def record(
    family: Family[Any],
    cases: Sequence[VectorCase],
    headers: PathLike,
    include_dirs: Sequence[str] = (),
) -> list[VectorCase]:
    """Return the cases, with the real header's answer and source wherever it gives an answer."""
    found = find_headers(headers, [family])
    source = VectorSource(
        " and ".join(real.path.name for real in found),
        Evidence.RECORDED,
        "Recorded from this header's own functions, compiled unedited.",
        " ".join(real.sha256 for real in found),
    )
    recorded = []
    with open_testee("c", families=[family], headers=headers, include_dirs=include_dirs) as testee:
        for case in cases:
            try:
                values = testee.ask(case.kind, case.family, case.request).values
            except wire.BreakdownError as error:
                raise CannotCheckError(f"{case.id} could not be recorded: {error}") from error
            if values.get("by") == "header":
                case = case._replace(expect=_answered(case.expect, values), source=source)
            recorded.append(case)
    return recorded


def _answered(shape: Mapping[str, Any], values: Mapping[str, str], prefix: str = "") -> Any:
    def read(key: str, like: Any) -> Any:
        if isinstance(like, Mapping):
            return _answered(like, values, f"{key}.")
        numbers = [wire.number(item) for item in wire.items(values[key])]
        return numbers if isinstance(like, list) else numbers[0]

    return {key: read(prefix + key, like) for key, like in shape.items()}
