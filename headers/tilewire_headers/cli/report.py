"""Print a header command's report as text, JSON, JUnit, SARIF or GitHub annotations."""

from collections.abc import Sequence
from typing import Any, NoReturn

import click

from tilewire.cli.junit import junit_xml
from tilewire.cli.output import plain, print_json
from tilewire.report import Claim, Evidence, Status, exit_code
from tilewire_headers.cli.text_report import level_of, print_findings, print_rows
from tilewire_headers.findings import HeaderFinding, Place, Section

VERBOSE = "tilewire.verbose"
"""The key under which Click's context says that no part of the report is to be shortened."""

_ERRORS_IN_MESSAGE = 3


def finish(command: str, sections: Sequence[Section], output_format: str) -> NoReturn:
    """Print the report, and exit with its status."""
    code = exit_code(section.status for section in sections)
    # A change to an include is found once for each header that includes it.
    findings = list(
        {(f.identity, f.configurations): f for s in sections for f in s.findings}.values()
    )
    builds = list(dict.fromkeys(build for section in sections for build in section.builds))
    context = click.get_current_context(silent=True)
    verbose = bool(context and context.meta.get(VERBOSE))
    if output_format == "json":
        rows, listed = list(map(_row, sections)), [finding.to_json() for finding in findings]
        print_json({"exit_code": code, "builds": builds, "checks": rows, "findings": listed})
    elif output_format == "junit":
        click.echo(junit_xml(f"tilewire {command}", list(map(_junit_case, sections))), nl=False)
    elif output_format == "sarif":
        from tilewire_headers.cli.sarif import sarif

        print_json(sarif(findings, code, builds))
    else:
        if output_format == "github":
            _print_annotations(findings, verbose=verbose)
        else:
            print_findings(findings, verbose=verbose)
        print_rows(sections, verbose=verbose)
    raise SystemExit(code)


def finish_unchecked(command: str, error: Exception, output_format: str) -> NoReturn:
    """Report an error that stopped the whole check, since CI expects a file in any case."""
    click.echo(f"Error: {plain(str(error))}", err=True)
    file, separator, _ = str(error).partition(":")
    place = Place(file if separator else ".")
    finding = HeaderFinding("cannot-check", place.file, Status.UNCHECKED, place, str(error))
    row = Section(f"tilewire {command}", Evidence.COMPILED, "nothing was checked", (finding,))
    finish(command, [row], output_format)


def _row(section: Section) -> dict[str, Any]:
    return {
        "subject": section.subject,
        "status": section.status,
        "evidence": section.evidence,
        "summary": section.summary,
        "checked": section.checked,
        "builds": section.builds,
    }


def _junit_case(section: Section) -> Claim:
    """A row as a JUnit case. Its message lists the errors, since CI systems show that first."""
    errors = [str(finding) for finding in section.findings if level_of(finding) == "error"]
    if len(errors) > _ERRORS_IN_MESSAGE:
        errors[_ERRORS_IN_MESSAGE:] = [f"and {len(errors) - _ERRORS_IN_MESSAGE} more"]
    claim = section.claim()
    builds = (f"read for {build}" for build in section.builds)
    details = (*([section.summary] if errors else []), *map(str, section.findings), *builds)
    return claim._replace(summary="; ".join(errors) or claim.summary, findings=details)


def _print_annotations(findings: Sequence[HeaderFinding], *, verbose: bool) -> None:
    """Print findings as GitHub annotations. It shows few, so skipped names go in the log."""
    from tilewire_headers.cli.sarif import repository_path

    def escaped(text: str, more: str = "") -> str:
        text = text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
        return plain(text.translate({ord(c): f"%{ord(c):02X}" for c in more}))

    for finding in findings:
        if finding.status is not Status.SKIPPED:
            file = escaped(str(repository_path(finding.place.file)), ":,")
            line = f",line={finding.place.line}" if finding.place.line else ""
            level, text = level_of(finding).replace("note", "notice"), escaped(finding.describe())
            click.echo(f"::{level} file={file}{line},title={finding.rule}::{text}")
    print_findings([f for f in findings if f.status is Status.SKIPPED], verbose=verbose)
