"""A header check's report for a terminal. Errors are given in full, and the rest is kept short."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import click

from tilewire.cli.output import plain, print_table, styled_status
from tilewire.report import Status
from tilewire_headers.findings import HeaderFinding, Place, Section, count

NOTE_LINES = 22
"""The most lines that warnings and notes take, so that a green run fits on a screen."""
TABLE_ROWS = 16

_LEVELS = {Status.FAILS: "error", Status.UNCHECKED: "error", Status.WARNING: "warning"}
_COMMAND = re.compile(r"(?<!\w)::")
"""How a workflow command begins. The colons inside a C++ name cannot begin one."""
_EXCERPT_WIDTH = 160
_LISTED_NAMES = 12


def level_of(finding: HeaderFinding) -> str:
    """`error`, `warning` or `note`."""
    return "note" if finding.accepted else _LEVELS.get(finding.status, "note")


def print_findings(findings: Sequence[HeaderFinding], *, verbose: bool) -> None:
    """Print each finding with its source line, shortening all but errors if they are many."""
    minor = [finding for finding in findings if level_of(finding) != "error"]
    if verbose or sum(len(list(_in_full(f))) for f in minor[: NOTE_LINES + 1]) <= NOTE_LINES:
        lines = [line for finding in findings for line in _in_full(finding)]
    else:
        errors = (finding for finding in findings if level_of(finding) == "error")
        lines = [*_shortened(minor), "", *(line for f in errors for line in _in_full(f))]
    if lines:
        click.echo("\n".join(lines))


def print_rows(sections: Sequence[Section], *, verbose: bool) -> None:
    """Print the table of what was checked, and the compilers and targets."""
    rows = sections if verbose or len(sections) <= TABLE_ROWS else list(_merged_rows(sections))
    print_table(
        ("subject", "result", "evidence", "what was checked"),
        [(_line(s.subject), styled_status(s.status), s.evidence, _line(s.summary)) for s in rows],
    )
    for build in dict.fromkeys(build for section in sections for build in section.builds):
        click.echo(f"read for {_line(build)}")


def _shortened(findings: Sequence[HeaderFinding]) -> Iterator[str]:
    """One line for each finding. If that is too many, the commonest rules get one line each."""
    groups: dict[tuple[str, str], list[HeaderFinding]] = {}
    for finding in findings:
        groups.setdefault((level_of(finding), finding.rule), []).append(finding)
    lines, folded = len(findings), set()
    for key in sorted(groups, key=lambda key: (key[0] == "warning", -len(groups[key]))):
        if lines >= NOTE_LINES and len(groups[key]) > 1:
            lines -= len(groups[key]) - 1
            folded.add(key)
    for key, group in groups.items():
        yield from [_folded(group)] if key in folded else map(_headline, group)
    yield "Pass --verbose to see each of these in full."


def _folded(group: Sequence[HeaderFinding]) -> str:
    """One line for all the findings of one rule."""
    first, names = group[0], list(dict.fromkeys(finding.name for finding in group))
    files = {finding.place.file for finding in group}
    listed = ", ".join(names[:_LISTED_NAMES])
    if len(names) > _LISTED_NAMES:
        listed += f" and {len(names) - _LISTED_NAMES:,} more"
    what = "accepted" if first.accepted else "found"
    if first.status is Status.SKIPPED:
        what = "not checked"
    place = Place(first.place.file if len(files) == 1 else count(len(files), "file"))
    message = f"{len(group):,} {what}: {listed}"
    return _headline(
        HeaderFinding(
            first.rule, "", Status.HOLDS if first.accepted else first.status, place, message
        )
    )


def _merged_rows(sections: Sequence[Section]) -> Iterator[Section]:
    """The rows, with those of one kind that need no action merged into one for all headers."""
    groups: dict[object, list[Section]] = {}
    for number, section in enumerate(sections):
        kind = _kind(section)
        is_error = section.status in (Status.FAILS, Status.UNCHECKED)
        is_alone = is_error or not (kind or " -> " in section.subject)
        key = number if is_alone else (kind, section.status, section.evidence)
        groups.setdefault(key, []).append(section)
    for first, *others in groups.values():
        if not others:
            yield first
            continue
        subject = ": ".join(filter(None, (count(len(others) + 1, "header"), _kind(first))))
        names = sum(len(section.checked) for section in (first, *others))
        findings = sum(len(section.findings) for section in (first, *others))
        summary = f"{count(names, 'name')} checked"
        if findings:
            summary += f"; {count(findings, 'remark')} above"
        yield first._replace(subject=subject, summary=summary)


def _kind(section: Section) -> str:
    """What follows the header's name in a row's subject, such as `constants`."""
    return section.subject.rpartition(": ")[2] if ": " in section.subject else ""


def _line(text: str) -> str:
    """A user's text on one line, where a CI runner cannot take it for a command."""
    text = plain(text).replace("\n", "\\n")
    return _COMMAND.sub(": :", text)


def _headline(finding: HeaderFinding) -> str:
    level = level_of(finding)
    word = "not checked" if finding.status is Status.UNCHECKED and level == "error" else level
    colour = {"error": "red", "warning": "yellow"}.get(level, "cyan")
    place = click.style(_line(str(finding.place)), bold=True)
    return f"{place}: {click.style(word, fg=colour)}: {_line(finding.describe())} [{finding.rule}]"


def _in_full(finding: HeaderFinding) -> Iterator[str]:
    yield _headline(finding)
    if level_of(finding) != "note":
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
