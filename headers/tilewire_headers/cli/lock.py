"""`tilewire lock`: record what a header means, or check it against that record."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tilewire.cli.output import plain
from tilewire.errors import CannotCheckError, InputError
from tilewire.report import Evidence, Status, exit_code
from tilewire_headers.cli.options import compile_options, report_format, timeout_option
from tilewire_headers.cli.report import finish
from tilewire_headers.findings import HeaderFinding, Section, count

if TYPE_CHECKING:
    from tilewire_headers.config import Config

_EXAMPLES = """\b
Examples:
  tilewire lock include/proto.h            writes include/proto.h.lock
  tilewire lock include/proto.h --check    exit 1 if the header has drifted
  tilewire check include/                  checks every header that has a lock beside it
"""


@click.command(short_help="Record what a header means, to detect later changes.", epilog=_EXAMPLES)
@click.argument("header")
@click.option("-o", "--lock", "lock_path", metavar="FILE", help="The lock.  [default: HEADER.lock]")
@click.option("--check", is_flag=True, help="Compare with the lock, and write nothing.")
@timeout_option
@report_format
@compile_options
def command(
    header: str,
    lock_path: str | None,
    check: bool,
    output_format: str,
    config: "Config",
    **_: object,
) -> None:
    """Record the constants, layouts and functions of any C HEADER, with no schema.

    Functions are kept as formulas, so a later rewrite is proved equal or given a counterexample.
    """
    from tilewire_headers.config import judge
    from tilewire_headers.drift import LOCK_SUFFIX
    from tilewire_headers.drift.lock import check_lock

    if lock_path is None and header == "-":
        raise InputError("a header on standard input needs --lock FILE")
    if Path(header).is_dir():
        raise InputError(
            f"{header}: is a folder; lock each header in it, and `tilewire check {header}` then "
            "checks them all"
        )
    lock_path = lock_path or header + LOCK_SUFFIX
    section = check_lock(header, lock_path, config) if check else _write(header, lock_path, config)
    if lock_path == "-" and not check:
        for finding in section.findings:
            click.echo(plain(str(finding)), err=True)
        raise SystemExit(exit_code([section.status]))
    finish("lock", judge([section], config._replace(strict=False)), output_format)


def _write(header: str, lock_path: str, config: "Config") -> Section:
    from tilewire_headers.drift.lock import configurations_to_lock
    from tilewire_headers.drift.lock_file import read_lock, write_lock
    from tilewire_headers.drift.version import read_version
    from tilewire_headers.layout_findings import layout_findings
    from tilewire_headers.reading_findings import builds_of

    configurations = config.configurations
    if Path(lock_path).is_file() and Path(lock_path).stat().st_size:
        # Reading it first keeps its configurations, and keeps a slip from replacing another file.
        configurations = configurations_to_lock(read_lock(lock_path), config)
    version = read_version(header, configurations)
    names = version.names()
    if not names:
        cause = f" ({version.read_problems[0]})" if version.read_problems else ""
        raise CannotCheckError(f"{version.name}: declares nothing to lock{cause}")
    write_lock(lock_path, version)
    notes = {
        name: HeaderFinding(
            "hashed-only", name, Status.SKIPPED, routine.place,
            f"{name} is locked by its hash, so any edit to it is a change: {reason}",
        )
        for snapshot in version.snapshots.values()
        for name, routine in snapshot.routines.items()
        if isinstance(reason := routine.meaning(), str)
    }  # fmt: skip
    summary = f"{count(len(names), 'name')} written to {lock_path}"
    findings = (*version.read_problems, *notes.values(), *layout_findings(version.headers()))
    builds = builds_of(version.headers().values())
    return Section(
        f"{version.name}: lock", Evidence.COMPILED, summary, findings, tuple(names), builds
    )
