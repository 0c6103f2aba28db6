"""Check the macros through which kernels call a proved function.

The function's proof does not cover such a macro, so the macro may only pass its arguments on.
"""

from collections.abc import Iterator, Mapping, Sequence

from tilewire.report import Evidence, Status
from tilewire_headers.check.contracts import Alias
from tilewire_headers.check.reading import Reading
from tilewire_headers.findings import HeaderFinding, Section, count, merge_configurations
from tilewire_headers.reader import CHeader


def alias_sections(readings: Sequence[Reading], aliases: Mapping[str, Alias]) -> list[Section]:
    """A row for those of the `aliases` that a header defines."""
    names = {name for name in aliases for reading in readings if name in reading.header.macros}
    if not names:
        return []
    findings = merge_configurations({r.label: list(_changed(r.header, aliases)) for r in readings})
    plain = tuple(sorted(names - {finding.name for finding in findings}))
    summary = f"{len(plain)} of {count(len(names), 'macro')} only call their function"
    subject = f"{readings[0].header.name}: aliases"
    return [Section(subject, Evidence.COMPILED, summary, findings, plain)]


def _changed(header: CHeader, aliases: Mapping[str, Alias]) -> Iterator[HeaderFinding]:
    """A finding for each alias that does more than call its function."""
    for name, alias in aliases.items():
        if not (macro := header.macros.get(name)):
            continue
        switched = (f for switch, f in alias.by_switch.items() if switch in header.source.macros)
        function = next(switched, alias.function)
        arguments = " , ".join(f"tilewire_{n}" for n in range(len(macro.parameters or ())))
        tokens = [token for token in macro.expansion or () if token not in ("(", ")")]
        if tokens != [function, *arguments.split()]:
            message = f"{name} must only pass its arguments to {function}, and is `{macro.body}`"
            yield HeaderFinding("function-differs", name, Status.FAILS, macro.place, message)
