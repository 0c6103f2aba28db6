"""Judging the bytes that a testee reads back after an execution vector has run."""

import math
import struct
from collections.abc import Mapping
from typing import Any

from tilewire_conformance.precision import Precision

ELEMENT_BYTES = {"fp32": 4, "bf16": 2, "fp64": 8, "uint32": 4, "uint16": 2, "uint8": 1}
_CODES = {"fp32": "f", "fp64": "d", "uint32": "I", "uint16": "H", "uint8": "B"}


def elements(data: bytes, kind: str) -> tuple[float, ...]:
    """Little-endian bytes as numbers."""
    if kind == "bf16":
        data, kind = b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2)), "fp32"
    return struct.unpack(f"<{len(data) // ELEMENT_BYTES[kind]}{_CODES[kind]}", data)


def _tolerances(wanted: Mapping[str, Any]) -> list[Any]:
    given = wanted.get("tolerance")
    return given if isinstance(given, list) else [given] * len(wanted["values"])


def check_expected(request: Mapping[str, Any], expect: Mapping[str, Any]) -> None:
    """Raise `ValueError` unless every range that is read has finite values and tolerances."""
    reads, expected = request.get("read"), expect.get("read")
    if not (
        isinstance(reads, list) and isinstance(expected, list) and 0 < len(reads) == len(expected)
    ):
        raise ValueError("request.read and expect.read must be lists of one length, at least 1")
    for index, (read, wanted) in enumerate(zip(reads, expected, strict=True)):
        place = f"expect.read[{index}]"
        if not (isinstance(read, dict) and {"name", "at", "address", "size_bytes"} <= read.keys()):
            raise ValueError(f"request.read[{index}] needs name, at, address and size_bytes")
        if not isinstance(wanted, dict) or wanted.get("type") not in list(ELEMENT_BYTES):
            raise ValueError(f"{place}.type must be one of {', '.join(ELEMENT_BYTES)}")
        values = wanted.get("values")
        count = len(values) if isinstance(values, list) else 0
        if not count or count * ELEMENT_BYTES[wanted["type"]] != read["size_bytes"]:
            raise ValueError(
                f"{place}.values must fill the {read['size_bytes']} bytes of the range"
            )
        numbers = [*wanted["values"], *_tolerances(wanted)]
        if len(numbers) != 2 * count or not all(
            type(n) in (int, float) and abs(n) < 1e300 for n in numbers
        ):
            raise ValueError(f"{place}: each value needs a tolerance, and all must be finite")
        factors = wanted.get("tolerance_factors", {})
        if not isinstance(factors, dict) or not all(
            name in tuple(Precision) and type(factor) in (int, float) and 0 <= factor <= 1
            for name, factor in factors.items()
        ):
            raise ValueError(
                f"{place}.tolerance_factors must give a number from 0 to 1 for some of "
                f"{', '.join(Precision)}"
            )


def held_precision(request: Mapping[str, Any], answered: Mapping[str, str]) -> str:
    """The precision that was asked for, or else the one that the testee states, or else none."""
    return str(request.get("precision") or answered.get("precision", ""))


def memory_differences(
    request: Mapping[str, Any], expect: Mapping[str, Any], answered: Mapping[str, str]
) -> list[str]:
    """One line for each range that is missing, malformed or out of tolerance."""
    found, precision = [], held_precision(request, answered)
    if precision and precision not in tuple(Precision):
        return [f"precision: {precision[:40]!r} is none of {', '.join(Precision)}"]
    for index, (read, wanted) in enumerate(zip(request["read"], expect["read"], strict=True)):
        key, kind = f"read.{index}", wanted["type"]
        try:
            data = bytes.fromhex(answered[key])
        except (KeyError, ValueError):
            data = b""
        if len(data) != read["size_bytes"]:
            found.append(f"{key}: expected {read['size_bytes']} bytes in hex, got {len(data)}")
            continue
        factor = wanted.get("tolerance_factors", {}).get(precision, 1)
        tolerances = [factor * tolerance for tolerance in _tolerances(wanted)]
        rows = enumerate(zip(elements(data, kind), wanted["values"], tolerances, strict=True))
        wrong = [
            (at, *row)
            for at, row in rows
            if not (math.isfinite(row[0]) and abs(row[0] - row[1]) <= row[2])
        ]
        if wrong:
            at, got, value, tolerance = wrong[0]
            address = read["address"] + at * ELEMENT_BYTES[kind]
            found.append(
                f"{read['name']} at {address:#x} of {read['at']}: expected {value:.10g} within "
                f"{tolerance:g}{f' at {precision}' if factor < 1 else ''}, got {got:.10g} "
                f"({len(wrong)} of {len(wanted['values'])} are off)"
            )
    return found
