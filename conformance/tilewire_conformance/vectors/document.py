"""Vector files. conformance/vectors/schema.json states the same format for other languages."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilewire.documents import StoredFormat
from tilewire.errors import InputError, unknown_name
from tilewire.expr.integers import I64, U32, U64
from tilewire.files import PathLike, display_name, write_text
from tilewire.report import Evidence
from tilewire_conformance.testees.wire import flattened
from tilewire_conformance.vectors.case import EXECUTING_KINDS, KINDS, VectorCase, VectorSource
from tilewire_conformance.vectors.memory import check_expected

FORMAT = StoredFormat("tilewire-vectors", 2)
"""Version 2 has negative and 64-bit numbers, and refusals. A file with none is of version 1."""
_CASE_KEYS = {
    "id": str,
    "kind": str,
    "family": str,
    "source": str,
    "tags": list,
    "request": dict,
    "expect": dict,
}


def vectors_text(cases: Sequence[VectorCase]) -> str:
    """A file with one case on each line, so that its diffs can be read."""
    sources = {
        case.source.name: {k: v for k, v in case.source._asdict().items() if v and k != "name"}
        for case in cases
    }
    blocks = (case for case in cases if not case.executes)
    numbers = (n for case in blocks for part in (case.request, case.expect) for n in _numbers(part))
    fits_words = all(U32.holds(number, number) for number in numbers)
    version = 1 if fits_words and all(case.kind != "refusal" for case in cases) else 2
    head = json.dumps(FORMAT._replace(version=version).stamped(sources=sources), indent=1)
    stored = ({**case._asdict(), "source": case.source.name} for case in cases)
    rows = (json.dumps({k: c[k] for k in _CASE_KEYS}, separators=(",", ":")) for c in stored)
    body = ",\n".join(rows)
    return f'{head[:-2]},\n "cases": [\n{body}\n]}}\n'


def _numbers(values: Mapping[str, Any]) -> Iterator[int]:
    for _, value in flattened(values):
        yield from (n for n in (value if isinstance(value, list) else [value]) if type(n) is int)


def save_vectors(path: PathLike, cases: Sequence[VectorCase]) -> None:
    """Write a file that `tilewire vectors run FILE` replays."""
    write_text(path, vectors_text(cases))


def load_vectors(path: PathLike) -> list[VectorCase]:
    """The cases of one file. Anything that would weaken a check unseen is an error."""
    name, document = display_name(path), FORMAT.read(path)
    listed, stored = document.get("sources"), document.get("cases")
    if not isinstance(listed, dict) or not isinstance(stored, list) or not stored:
        raise InputError(f'{name}: needs an object "sources" and a list of at least one "cases"')
    sources = {key: _source(f"{name}: source {key}", key, value) for key, value in listed.items()}
    cases = []
    for index, item in enumerate(stored):
        try:
            cases.append(_case(item, sources, document["version"]))
        except ValueError as error:
            label = item.get("id", index) if isinstance(item, dict) else index
            raise InputError(f"{name}: case {label}: {error}") from error
    require_distinct(cases, name)
    return cases


def require_distinct(cases: Sequence[VectorCase], where: str) -> None:
    """Refuse duplicate ids, since reports and known failures name a case by its id alone."""
    for case_id, count in Counter(case.id for case in cases).items():
        if count > 1:
            raise InputError(f"{where}: {count} cases have the id {case_id}")


def _source(place: str, name: str, stored: Any) -> VectorSource:
    if not isinstance(stored, dict) or stored.get("evidence") not in list(Evidence):
        raise InputError(f'{place}: "evidence" must be one of {", ".join(Evidence)}')
    texts = (str(stored.get(key, "")) for key in ("description", "sha256"))
    return VectorSource(name, Evidence(stored["evidence"]), *texts)


def _case(stored: Any, sources: Mapping[str, VectorSource], version: int) -> VectorCase:
    if not isinstance(stored, dict):
        raise ValueError("expected an object")
    if unknown := stored.keys() - _CASE_KEYS.keys():
        raise unknown_name("key", min(unknown), _CASE_KEYS)
    for key, kind in _CASE_KEYS.items():
        if not isinstance(stored.get(key), kind) or not (stored[key] or key == "tags"):
            wanted = {str: "string", list: "list", dict: "object"}[kind]
            raise ValueError(f'"{key}" must be a {"" if kind is list else "non-empty "}{wanted}')
    if stored["kind"] not in KINDS:
        raise unknown_name("kind", stored["kind"], KINDS)
    if stored["source"] not in sources:
        raise unknown_name("source", stored["source"], sources)
    _check_values("request", {"kind": stored["kind"], **stored["request"]}, version)
    if stored["kind"] in EXECUTING_KINDS:
        check_expected(stored["request"], stored["expect"])
    else:
        _check_values("expect", stored["expect"], version)
    return VectorCase(
        **{**stored, "tags": tuple(map(str, stored["tags"])), "source": sources[stored["source"]]}
    )


def _check_values(place: str, values: Mapping[str, Any], version: int) -> None:
    leaves = list(flattened(values))
    if not leaves:
        raise ValueError(f"{place} holds no value, so it would check nothing")
    for key, value in leaves:
        is_wide = version > 1 and key.partition(".")[0] not in ("words", "steps", "read")
        low, high = (I64.minimum, U64.maximum) if is_wide else (0, U32.maximum)
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, str) and not (type(item) is int and low <= item <= high):
                bits = high.bit_length()
                raise ValueError(f"{place}.{key}: {item!r:.40} is no name and no {bits}-bit number")
