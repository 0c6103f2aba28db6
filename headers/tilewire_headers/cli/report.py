"""A header check's rows and findings as text, JSON, JUnit, SARIF or GitHub annotations."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import click

from tilewire.cli.junit import junit_xml
from tilewire.cli.output import plain, print_json, print_table, styled_status
from tilewire.report import Status, exit_code
from tilewire_headers.findings import Finding, Place, Section

_LEVELS = {Status.FAILS: "error", Status.UNCHECKED: "error", Status.WARNING: "warning"}
_EXCERPT_WIDTH = 160
_SARIF_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def finish(command: str, sections: Sequence[Section], output_format: str) -> NoReturn:
    """Print the report, and exit with its status."""
    code = exit_code(section.status for section in sections)
    findings = [finding for section in sections for finding in section.findings]
    if output_format == "json":
        rows = [_row(section) for section in sections]
        print_json({"exit_code": code, "checks": rows, "findings": [f.to_json() for f in findings]})
    elif output_format == "junit":
        click.echo(junit_xml(f"tilewire {command}", [s.claim() for s in sections]), nl=False)
    elif output_format == "sarif":
        print_json(_sarif(findings, code))
    else:
        for finding in findings:
            click.echo(
                _annotation(finding) if output_format == "github" else "\n".join(_text(finding))
            )
        print_table(
            ("subject", "result", "evidence", "what was checked"),
            [
                (_line(s.subject), styled_status(s.status), s.evidence, _line(s.summary))
                for s in sections
            ],
        )
    raise SystemExit(code)


def _row(section: Section) -> dict[str, Any]:
    subject, evidence, summary, _, checked, builds = section
    return {
        "subject": subject,
        "status": section.status,
        "evidence": evidence,
        "summary": summary,
        "checked": checked,
        "builds": builds,
    }


def _level(finding: Finding) -> str:
    return "note" if finding.accepted else _LEVELS.get(finding.status, "note")


def _line(text: str) -> str:
    """A user's text on one line, where a CI runner cannot take it for a command."""
    return plain(text).replace("\n", "\\n").replace("::", ": :")


def _text(finding: Finding) -> Iterator[str]:
    level = _level(finding)
    word = "not checked" if finding.status is Status.UNCHECKED and level == "error" else level
    colour = {"error": "red", "warning": "yellow"}.get(level, "cyan")
    place = click.style(_line(str(finding.place)), bold=True)
    yield f"{place}: {click.style(word, fg=colour)}: {_line(finding.describe())} [{finding.rule}]"
    if level != "note":
        yield from _excerpt(finding.place)
        for other in finding.related:
            if other.line:
                yield f"  {_line(str(other))}:"
                yield from _excerpt(other)
    yield ""


def _excerpt(place: Place) -> Iterator[str]:
    lines = _lines(place.file) if place.line else []
    if 0 < place.line <= len(lines):
        text = lines[place.line - 1].decode("utf-8-sig", errors="replace").expandtabs(4).rstrip()
        yield f"{place.line:7} | {plain(text[:_EXCERPT_WIDTH])}"


@lru_cache(maxsize=8)
def _cached_lines(file: str, _modified: int) -> list[bytes]:
    return Path(file).read_bytes().splitlines()


def _lines(file: str) -> list[bytes]:
    path = Path(file)
    try:
        return (
            _cached_lines(str(path.absolute()), path.stat().st_mtime_ns) if path.is_file() else []
        )
    except OSError:
        return []


def _annotation(finding: Finding) -> str:
    def escaped(text: str, more: str = "") -> str:
        text = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
        return plain(text.translate({ord(c): f"%{ord(c):02X}" for c in more}))

    line = f",line={finding.place.line}" if finding.place.line else ""
    where = f"file={escaped(finding.place.file, ':,')}{line},title={finding.rule}"
    return f"::{_level(finding).replace('note', 'notice')} {where}::{escaped(finding.describe())}"


def _sarif(findings: Sequence[Finding], code: int) -> dict[str, Any]:
    from importlib.metadata import version

    rules = sorted({finding.rule for finding in findings})
    driver = {
        "name": "tilewire",
        "version": version("tilewire"),
        "rules": [{"id": r} for r in rules],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": code != 2, "exitCode": code}],
        "results": [_sarif_result(finding) for finding in findings],
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }


def _sarif_result(finding: Finding) -> dict[str, Any]:
    result = {
        "ruleId": finding.rule,
        "level": _level(finding),
        # SARIF reads brackets as links and braces as placeholders.
        "message": {"text": finding.describe().translate(_SARIF_ESCAPES)},
        "locations": [_sarif_location(finding.place)],
        "relatedLocations": [_sarif_location(place) for place in dict.fromkeys(finding.related)],
    }
    if finding.accepted:
        result["suppressions"] = [{"kind": "external", "justification": finding.accepted}]
    return result


def _sarif_location(place: Place) -> dict[str, Any]:
    path = Path(place.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"region": {"startLine": place.line}} if place.line else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}
