"""Stage an op, execute it, read it back and compare it with its oracle."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewire.errors import CannotCheckError, SchemaError
from tilewire.report import Claim, Evidence, Status
from tilewire.staging import Image
from tilewire_conformance.device import Budget, Device, Finding
from tilewire_conformance.models.comparison import Comparison
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.inputs import checked_arrays, checked_options
from tilewire_conformance.models.judging import judge_output
from tilewire_conformance.models.model import Arrays, Op, Options, Staged, Trial
from tilewire_conformance.models.registry import Models, open_device
from tilewire_conformance.models.revisions import move_to_revision
from tilewire_conformance.precision import Precision


@dataclass(frozen=True)
class Result:
    """The outcome of one run of an op: its image, device, outputs and comparisons."""

    op: str
    options: Options
    image: Image
    device: Device
    outputs: Arrays
    comparisons: list[Comparison]
    expected_findings: Sequence[str] = ()

    @property
    def findings(self) -> list[Finding]:
        """The device's refusals and the sanitizer's findings, except those that the op expects."""
        return [f for f in self.device.findings if (f.rule or f.kind) not in self.expected_findings]

    @property
    def problems(self) -> list[str]:
        """A line for each finding and for each output that is out of tolerance."""
        return [*map(str, self.findings), *(c.mismatch for c in self.comparisons if c.mismatch)]

    @property
    def drifts(self) -> list[str]:
        """A line for each output that the card's own arithmetic takes out of tolerance."""
        return [comparison.drift for comparison in self.comparisons if comparison.drift]

    @property
    def holds(self) -> bool:
        """Whether every output is within its tolerance, or only drifts, and there is no finding."""
        return not self.problems

    def claim(self, subject: str) -> Claim:
        """The result as a claim, which shows the output that is nearest to its limit."""
        worst = max(
            self.comparisons, key=lambda c: (bool(c.mismatch), c.error / (c.tolerance or 1))
        )
        count = len(self.device.traces)
        noun = "descriptor" if count == 1 else "descriptors"
        summary = (
            f"{count} {noun}, {len(self.findings)} findings; "
            f"{worst.output} is off by {worst.error:.1e} of {worst.tolerance:.1e} allowed"
        )
        if worst.drift:
            summary += ", by the card's own drift"
        status = Status.HOLDS if self.holds else Status.FAILS
        remarks = [line for c in self.comparisons if (line := c.mismatch or c.drift)]
        found: tuple[Finding | str, ...] = (*self.findings, *remarks)
        numbers = worst.error, worst.tolerance
        return Claim("device", subject, status, Evidence.ORACLE, summary, found, *numbers)


@np.errstate(all="ignore")  # what is not finite shows in the comparison
def run_op(
    op: Op | str,
    arrays: Mapping[str, Any],
    *,
    options: Options | None = None,
    precision: Precision | str = Precision.FP32,
    models: Models | None = None,
    budget: Budget | None = None,
    fault: Fault | None = None,
    image: Image | None = None,
) -> Result:
    """Run an op through real descriptors.

    Args:
        op: The op, or its name.
        arrays: Its inputs. Others are ignored.
        options: Its settings.
        precision: How the device computes.
        models: Where ops and kernels are found.
        budget: What the device may spend.
        fault: A fault to seed. The oracle never sees it.
        image: An empty image to stage into, for a caller who wants it even if the run raises.
    """
    models = models or Models()
    op = models.op(op) if isinstance(op, str) else op
    given, options = checked_arrays(op, arrays), checked_options(op, options or {})
    device = open_device(precision=precision, budget=budget, models=models)
    image = image or Image()
    clean = op.stage(Image(), given, options) if fault else None
    with fault.patched() if fault else nullcontext():
        staged = op.stage(image, given, options)
        if fault and clean:
            staged = staged._replace(stored=clean.stored)
            fault.tamper(image)
        is_moved = move_to_revision(image, models)
        device.run(image)
        if staged.resume:
            if not is_moved:
                staged.resume(device)
            # Cores that have started cannot be given another revision's program.
            if is_moved or move_to_revision(image, models):
                raise CannotCheckError(
                    f"{op.name} stages part of its work during the run, so it cannot be moved to "
                    f"revision {models.catalog.revision}"
                )
            device.run(image)
    if not staged.outputs or not device.traces:
        raise SchemaError(f"{op.name} staged no output or no descriptor, so nothing was checked")
    outputs = {name: output.read(device) for name, output in staged.outputs.items()}
    comparisons = _judge(op, given, options, staged, outputs, device.precision)
    if absent := set(op.expected_findings) - {f.rule or f.kind for f in device.findings}:
        raise SchemaError(f"{op.name} expects the finding {min(absent)}, and it was not raised")
    return Result(op.name, options, image, device, outputs, comparisons, op.expected_findings)


def _judge(
    op: Op, given: Arrays, options: Options, staged: Staged, outputs: Arrays, precision: Precision
) -> list[Comparison]:
    """Compare each output that was read back with the oracle's."""
    given = {**given, **{name: outputs[name] for name in op.feedback}}
    stored = {**given, **staged.stored}
    expected = op.oracle(stored, options)
    if missing := outputs.keys() ^ expected.keys():
        raise SchemaError(f"{op.name}: only one of its stager and its oracle has {min(missing)}")
    is_exact = all(np.array_equal(stored[name], given[name]) for name in given)
    unquantised = {} if is_exact else op.oracle(given, options)
    return [
        judge_output(
            op,
            Trial(name, precision, options, stored, expected[name]),
            staged.outputs[name],
            got,
            unquantised=unquantised.get(name),
        )
        for name, got in outputs.items()
    ]
