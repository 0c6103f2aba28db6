"""Write the recordings of real headers that `recorded` reads.

Run it as `python -m tilewire_headers.check.record HEADERS headers/locks`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError, TilewireError
from tilewire.expr.nodes import Expr
from tilewire.report import Status
from tilewire_headers.check.contracts import Contract
from tilewire_headers.check.execution import run_rows
from tilewire_headers.check.header_sections import constants_section, function_sections
from tilewire_headers.check.reading import Reading, read_as_planned, reading_plans
from tilewire_headers.check.recorded import FORMAT, spell_slot
from tilewire_headers.check.recorded_forms import member_bits, qualifiers_of
from tilewire_headers.check.revisions import HeaderHistory
from tilewire_headers.check.samples import sample
from tilewire_headers.check.signature import Match, match
from tilewire_headers.config import Config
from tilewire_headers.reader.compiled import CompiledFunctions
from tilewire_headers.reader.fingerprint import line_digests
from tilewire_headers.reader.preprocess import load
from tilewire_headers.toolchain.finder import FileIndex

_ROWS = 48
_VERDICT_ROWS = 4000


def record(path: Path, contract: Contract, copy_of: str | None = None) -> dict[str, Any]:
    """The content of one header's recording. The header must first pass the check."""
    config, data = Config(), load(path)
    readings = [
        read_as_planned(p, str(path), data, contract, FileIndex(()))
        for p in reading_plans(contract, config.configurations)
    ]
    sections = [] if copy_of else [constants_section(readings)]
    sections += function_sections(readings, contract, config)
    for finding in (finding for section in sections for finding in section.findings):
        # A recording would silently lack a hazard for which the search ran out of time.
        if finding.status in (Status.FAILS, Status.UNCHECKED) or finding.rule == "hazard-undecided":
            raise CannotCheckError(f"not recorded, since it does not pass: {finding}")
    tables: list[dict[str, Any]] = []
    configurations = {reading.label: _configuration(reading, tables) for reading in readings}
    content = {
        "header": path.name,
        "sha256": readings[0].header.sha256,
        "configurations": configurations,
        "calls": tables,
        "members": {name: bits for name, (bits, _) in member_bits(readings[0].header).items()},
        "qualifiers": {n: sorted(q) for n, (q, _) in qualifiers_of(readings[0].header).items()},
        "lines": _line_hashes(readings),
        "hazards": [
            {"function": f.name, "line": f.place.line, "message": f.message, "witness": f.facts}
            for section in sections
            for f in section.findings
            if f.rule == "hazard"
        ],
    }
    return _without_text_details(content, copy_of) if copy_of else content


def _without_text_details(content: dict[str, Any], commit: str) -> dict[str, Any]:
    """Remove the hashes and line numbers from a recording that was made from a retyped copy."""
    for entry in (*content["calls"], *content["hazards"]):
        entry["line"] = 0
    for configuration in content["configurations"].values():
        configuration["constants"] = {}
    return content | {"sha256": "", "qualifiers": {}, "lines": {}, "copy_of": commit}


def _configuration(reading: Reading, tables: list[dict[str, Any]]) -> dict[str, Any]:
    """One configuration's entry. Its tables of calls are added to `tables` unless there already."""
    _, header, expected = reading
    matches = {name: match(header.functions[name], c) for name, c in expected.functions.items()}
    program = CompiledFunctions(header, [m.interface for m in matches.values()])
    numbers = {}
    for name, found in matches.items():
        table = _table_of_calls(program, found)
        if table not in tables:
            tables.append(table)
        numbers[name] = tables.index(table)
    constants = {n: header.visible[n] for n in sorted(expected.constants) if n in header.visible}
    return {
        "constants": {n: [c.value, c.place.line] for n, c in constants.items()},
        "functions": numbers,
    }


def _table_of_calls(program: CompiledFunctions, found: Match) -> dict[str, Any]:
    """Call one compiled function on sample inputs, and give the inputs and results as a table."""
    function, returns = found.interface.function, found.counterpart.returns
    is_verdict = isinstance(returns, Expr) and returns.is_bool
    rows = sample(found.counterpart, 20_000)
    rows = rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
    # A verdict has many edges, the more so the more inputs it has, and gives only one bit a call.
    rows = rows[: min(_VERDICT_ROWS, _ROWS * len(found.inputs) * 3) if is_verdict else _ROWS]
    outputs: Mapping[Any, Any] = run_rows(program, {function.name: (found, rows)})[function.name]
    table = np.column_stack([rows, *(outputs[slot] for slot in found.outputs.values())])
    return {
        "function": function.name,
        "line": function.place.line,
        "inputs": " ".join(map(spell_slot, found.inputs.values())),
        "outputs": " ".join(map(spell_slot, found.outputs.values())),
        "rows": ",".join(" ".join(f"{value:x}" for value in row) for row in table.tolist()),
    }


def _line_hashes(readings: Sequence[Reading]) -> dict[str, list[str]]:
    """For each function, the hashes of its lines in each form that a configuration gives it."""
    forms: dict[str, dict[str, None]] = {}
    for reading in readings:
        for name, function in reading.header.functions.items():
            digests = " ".join(digest for _, digest in line_digests(function.declaration))
            forms.setdefault(name, {})[digests] = None
    return {name: list(found) for name, found in forms.items()}


@click.command()
@click.argument("headers", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("locks", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--copy-of",
    metavar="COMMIT",
    help="Record the functions of headers that are bound in part, from copies of this commit's.",
)
def main(headers: Path, locks: Path, copy_of: str | None) -> None:
    """Record each header in HEADERS that a built-in family binds whole, under LOCKS/recorded."""
    history = HeaderHistory(list(Catalog()), None)
    contracts = {
        name: history.with_binding(contract)
        for name, contract in history.contracts(None).items()
        if (headers / name).is_file() and contract.complete == (copy_of is None)
    }
    found = [name for name, c in contracts.items() if any(h.functions for _, h in c.bindings)]
    if not found:
        raise click.UsageError(f"{headers} has no header with functions to record")
    for name in found:
        target = locks / "recorded" / f"{name}.json"
        try:
            FORMAT.write(target, record(headers / name, contracts[name], copy_of))
        except TilewireError as error:
            raise click.ClickException(str(error)) from error
        click.echo(target)


if __name__ == "__main__":
    main()
