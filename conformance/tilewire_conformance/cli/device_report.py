"""The report of a run on the device model, which `replay` and `host` share."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from tilewire.cli.output import plain, print_claims
from tilewire.report import Claim, Status, exit_code

if TYPE_CHECKING:
    from tilewire_conformance.device import Access, Device, Trace

trace_option = click.option(
    "--trace/--no-trace", default=True, help="List each descriptor's reads and writes."
)
_MOST_UNJUDGED_SHOWN = 20


def seconds_option(flag: str, default: float, meaning: str) -> Callable[[Any], Any]:
    """An option that takes a time limit."""

    def checked(_context: click.Context, _parameter: click.Parameter, seconds: float) -> float:
        if not 0 < seconds < inf:
            raise click.BadParameter("it must be a finite number above 0")
        return seconds

    return click.option(
        flag,
        metavar="SECONDS",
        type=float,
        default=default,
        show_default=True,
        callback=checked,
        help=meaning,
    )


class DeviceReport(NamedTuple):
    """A finished run: the device, why it stopped early if it did, and any further claims."""

    device: "Device"
    stopped: str
    claims: Sequence[Claim] = ()

    @property
    def exit_code(self) -> int:
        """1 for any finding, else 2 if anything went unchecked, else 0."""
        own = Status.UNCHECKED if self.stopped else Status.HOLDS
        claims = (*self.claims, *self.device.verdicts, self.device.undeclared)
        others = (claim.status for claim in claims if claim)
        return exit_code([Status.FAILS if self.device.findings else own, *others])

    def to_json(self, *, trace: bool) -> dict[str, Any]:
        """The report as JSON."""
        device = self.device
        return {
            "status": (Status.HOLDS, Status.FAILS, Status.UNCHECKED)[self.exit_code],
            "precision": device.precision,
            "descriptors": len(device.traces),
            "trace": [record.to_json() for record in device.traces if trace],
            "findings": [finding.to_json() for finding in device.findings],
            "oracles": [verdict.to_json() for verdict in device.verdicts],
            "undeclared": device.undeclared.to_json() if device.undeclared else None,
            "stopped": self.stopped or None,
        }

    def print(self, *, trace: bool) -> None:
        """Print the trace, a summary, the findings and the claims."""
        device = self.device
        lines = [line for record in device.traces if trace for line in _trace_lines(record)]
        completed = sum(record.outcome == "completed" for record in device.traces)
        lines.append(
            f"descriptors: {completed} of {len(device.traces)} completed, "
            f"cores: {len(device.cores)}, precision: {device.precision}, "
            f"findings: {len(device.findings)}"
        )
        lines += _verdict_lines(device.verdicts) if device.judge else []
        if device.undeclared and device.undeclared.status != Status.FAILS:
            lines += [f"not checked: {device.undeclared.summary}", *device.undeclared.details]
        click.echo(plain("\n".join([*lines, *map(str, device.findings)])))
        if self.claims:
            print_claims(self.claims)

    def exit(self, context: click.Context) -> None:
        """End the command, with the cause if the run stopped early."""
        if self.stopped:
            click.echo(f"Error: {plain(self.stopped)}", err=True)
        context.exit(self.exit_code)


def _trace_lines(trace: "Trace") -> list[str]:
    counts = "".join(f", {name}={count}" for name, count in trace.counts.items())
    lines = [f"{trace}: {trace.name}, {trace.outcome}{counts}", *map(_access_line, trace.accesses)]
    if trace.verdict:
        lines.append(f"  oracle: {trace.verdict.status}: {trace.verdict.summary}")
    return lines


def _access_line(access: "Access") -> str:
    span = f"{access.runs[0][0]:#x}..{access.runs[-1][1]:#x}"
    pieces = f" in {len(access.runs)} pieces" if len(access.runs) > 1 else ""
    verb = "write" if access.is_write else "read "
    return f"  {verb} {access.operand}: {access.endpoint} {span}, {access.size_bytes} bytes{pieces}"


def _verdict_lines(verdicts: Sequence[Claim]) -> list[str]:
    counts = Counter(verdict.status for verdict in verdicts)
    summary = (
        f"oracles: {counts[Status.HOLDS] + counts[Status.WARNING]} hold, "
        f"{counts[Status.FAILS]} fail, {counts[Status.UNCHECKED]} not judged"
    )
    if counts[Status.SKIPPED]:
        summary += f", {counts[Status.SKIPPED]} compute nothing"
    notable = [v for v in verdicts if v.status in (Status.UNCHECKED, Status.WARNING)]
    lines = [f"{v.subject}: {v.summary}" for v in notable[:_MOST_UNJUDGED_SHOWN]]
    if len(notable) > len(lines):
        lines.append(f"and {len(notable) - len(lines)} more, which --format json lists")
    remarks = (remark for v in verdicts for remark in v.findings if isinstance(remark, str))
    return [summary, *lines, *dict.fromkeys(remarks)]
