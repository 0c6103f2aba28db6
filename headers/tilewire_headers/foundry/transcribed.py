"""Read the constants that were copied from upstream's source, and compare the schemas with them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tilewire.documents import StoredFormat
from tilewire.files import bundled
from tilewire.layout.binding import Constant, field_constants
from tilewire.report import Evidence, Status
from tilewire_headers.check.constants import changed
from tilewire_headers.check.contracts import AnyFamily, contracts_of
from tilewire_headers.findings import HeaderFinding, Place, Section, count, show

FORMAT = StoredFormat("tilewire-transcribed")


class Transcription(NamedTuple):
    """Constants by file name, and pairs of a device name and a host name."""

    headers: dict[str, dict[str, int]]
    pairs: list[tuple[str, str]]

    def values(self) -> dict[str, tuple[int, Place]]:
        """Every constant with its file."""
        return {
            n: (v, Place(file)) for file, table in self.headers.items() for n, v in table.items()
        }


def read_transcription(paths: Sequence[Path]) -> Transcription:
    """Read several files as one transcription. They must agree where they overlap."""
    headers: dict[str, dict[str, int]] = {}
    pairs: dict[tuple[str, str], None] = {}
    for path in paths:
        with FORMAT.opening(path) as content:
            for file, table in content["headers"].items():
                for name, value in table.items():
                    if headers.setdefault(file, {}).setdefault(name, int(value)) != value:
                        raise ValueError(f"{name} has another value elsewhere")
            pairs |= dict.fromkeys((device, host) for device, host in content["pairs"])
    return Transcription(headers, list(pairs))


@cache
def transcription() -> Transcription:
    """The transcription that comes with tilewire."""
    return read_transcription(
        sorted(bundled("tilewire_headers", "locks").glob("transcribed/*.json"))
    )


def schemas_section(
    families: Collection[AnyFamily], known: Transcription, recorded: Mapping[str, int]
) -> Section:
    """Every family's C names against the transcription, and its pairs against each other.

    `recorded` has the constants of the headers that were compiled and not transcribed.
    """
    values = known.values()
    findings: list[HeaderFinding] = []
    equal: set[str] = set()
    for name, constant, file in _stated_constants(families, known):
        if name in values and values[name][0] != constant.value:
            findings.append(changed(name, values[name][0], constant, values[name][1], "the schema"))
        elif name in values:
            equal.add(name)
        elif file and name not in recorded:
            message = f"the schema has {name} = {show(constant.value)}, which was not transcribed"
            findings.append(
                HeaderFinding("constant-missing", name, Status.FAILS, Place(file), message)
            )
    # A later revision's names are in no recorded header: the host's side is their only witness.
    numbers = {n: c.value for n, c, _ in _stated_constants(families, known)} | dict(recorded)
    numbers |= {name: value for name, (value, _) in values.items()}
    pairs = [pair for pair in known.pairs if set(pair) <= numbers.keys()]
    for device, host in pairs:
        if numbers[device] != numbers[host]:
            message = f"{device} is {show(numbers[device])} but {host} is {show(numbers[host])}"
            place = values.get(host, (0, Place(host)))[1]
            findings.append(HeaderFinding("pair-differs", device, Status.FAILS, place, message))
    summary = f"{count(len(equal), 'C name')} of the schemas equal upstream's"
    summary += f"; {count(len(pairs), 'host and device pair')} compared"
    return Section(
        "transcribed constants",
        Evidence.TRANSCRIBED,
        summary,
        tuple({(f.rule, f.name): f for f in findings}.values()),
        tuple(sorted(equal)),
    )


def _stated_constants(
    families: Collection[AnyFamily], known: Transcription
) -> Iterator[tuple[str, Constant, str | None]]:
    """Each C name that a family states, with its value.

    The third item is the header's file name, if nothing but the transcription can confirm it.
    """
    for family in families:
        for name, constant in field_constants(family).items():
            fields = tuple(f"{family.name}.{field}" for field in constant.fields)
            yield name, constant._replace(fields=fields), None
        for file, contract in contracts_of([family]).items():
            alone = file if file in known.headers and not contract.complete else None
            for name, constant in next(iter(contract.expected.values())).constants.items():
                yield name, constant, alone
