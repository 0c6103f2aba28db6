"""One run of a user's host program against the device model."""

import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire.staging import Image
from tilewire.staging.image import Declare, Read, Step, Write
from tilewire_conformance.device import Budget, Device, Finding
from tilewire_conformance.device.polling import report_endless_poll
from tilewire_conformance.hosting.link import PeerSocket, describe_exit, started
from tilewire_conformance.hosting.server import Server
from tilewire_conformance.models import Models, open_device
from tilewire_conformance.precision import Precision

HOST_FAILED, HOST_HUNG, BAD_REQUEST = "host-failed", "host-hung", "bad-request"
TIMEOUT_SECONDS = 30.0
POLL_TIMEOUT_SECONDS = 2.0
# Enough for a core with a spin bound of its own to give up first.
_IDLE_POLLS_OF_A_DEADLOCK = 100
_IDLE_POLLS_THAT_EXPLAIN_A_FAILURE = 3
_GOODBYE_SECONDS = 1.0


class HostRun(NamedTuple):
    """How a host program's run ended."""

    device: Device
    """Its `findings` include the program's own failure, and its `verdicts` are the oracles'."""
    stopped: str
    """Why the run could not be checked to its end, if it could not."""
    image: Image | None
    """The recording, if one was asked for."""


def run_host(
    command: Sequence[str],
    *,
    seed: int = 0,
    precision: Precision | str = Precision.FP32,
    oracles: bool = True,
    record: bool = False,
    models: Models | None = None,
    budget: Budget | None = None,
    timeout_seconds: float = TIMEOUT_SECONDS,
    poll_timeout_seconds: float = POLL_TIMEOUT_SECONDS,
    stdout: int | None = None,
) -> HostRun:
    """Run a program that speaks the host protocol, and then finish any work that it had queued.

    Args:
        command: The program and its arguments.
        seed: Fixes when the cores run.
        precision: How the device computes.
        oracles: Whether each descriptor is judged.
        record: Whether to keep an image of the run.
        models: Where families, kernels and judges are found.
        budget: What the device may spend.
        timeout_seconds: How long the program may go on while no descriptor runs.
        poll_timeout_seconds: How long it may poll a device on which no core can make progress.
        stdout: The file descriptor for the program's output. By default it shares ours.
    """
    if isinstance(command, str) or not command:
        raise InputError(f"expected a program and its arguments as a list, got {command!r}")
    models = models or Models()
    # While one of the host's threads polls an idle device, another may be about to send work. So a
    # deadlock is decided by `poll_timeout_seconds`, and not by the model's count of polls.
    budget = (budget or Budget())._replace(idle_polls=sys.maxsize)
    device = open_device(
        precision=precision, budget=budget, models=models, oracles=oracles, seed=seed
    )
    image = record_run(device) if record else None
    try:
        with started(command, stdout=stdout) as link:
            server = Server(link, device, models.catalog)
            _supervise(server, link, device, timeout_seconds, poll_timeout_seconds)
        device.journal = lambda step: None
        device.finish()
    except CannotCheckError as error:
        return HostRun(device, str(error), image)
    idle = f"{command[0]} ran no descriptor, so nothing was checked"
    return HostRun(device, "" if device.traces or device.findings else idle, image)


def _supervise(
    server: Server, link: PeerSocket, device: Device, timeout: float, poll_timeout: float
) -> None:
    """Serve the program until it ends, and report it if it ends badly."""
    link.allow(timeout)
    descriptors, idle_since = 0, time.monotonic()
    try:
        while server.answer():
            if len(device.traces) > descriptors:
                descriptors = len(device.traces)
                link.allow(timeout)
            if not device.scheduler.idle_polls:
                idle_since = time.monotonic()
            elif device.scheduler.idle_polls >= _IDLE_POLLS_OF_A_DEADLOCK and (
                time.monotonic() - idle_since > poll_timeout
            ):
                _explain_idle_polls(device)
                return
    except InputError as error:
        which = "" if server.is_in_request else f" ({server.last_request})"
        _report(device, BAD_REQUEST, f"request {server.answered + 1}{which}: {error}")
        link.hang_up(_GOODBYE_SECONDS)
        return
    except TimeoutError:
        status = None
    else:
        status = link.hang_up(link.deadline - time.monotonic())
    if status != 0:
        _explain_idle_polls(device)
    where = _progress(server)
    if status is None:
        cause = f"the program was stopped after {timeout:g} s in which no descriptor ran"
        _report(device, HOST_HUNG, f"{cause}, {where}")
    elif status or server.is_in_request:
        _report(device, HOST_FAILED, f"the program {describe_exit(status)} {where}")


def _progress(server: Server) -> str:
    """Say how far the program got, for the message about its failure."""
    if server.is_in_request:
        return f"in the middle of request {server.answered + 1}"
    if server.last_request is None:
        return "before any request"
    return f"after {server.answered} requests, the last being {server.last_request}"


def _explain_idle_polls(device: Device) -> None:
    """If the program ended while it polled an idle device, report why nothing changed."""
    scheduler = device.scheduler
    if scheduler.last_poll and scheduler.idle_polls >= _IDLE_POLLS_THAT_EXPLAIN_A_FAILURE:
        report_endless_poll(device, scheduler.last_poll)


def _report(device: Device, kind: str, message: str) -> None:
    device.sanitizer.findings.append(Finding(kind, message))


def record_run(device: Device) -> Image:
    """Return an image to which everything that happens on the device from now on is added."""
    image = Image()
    image.is_recording = True
    reads_since_a_change: set[Read] = set()

    def keep(step: Step) -> None:
        # A polling loop is recorded once: a repeated read is dropped until something else happens.
        if not isinstance(step, Read):
            reads_since_a_change.clear()
        elif step in reads_since_a_change:
            return
        else:
            reads_since_a_change.add(step)
        if isinstance(step, Declare):
            image.buffers[step.buffer.name] = step.buffer
        image.steps.append(
            step._replace(data=step.data.copy()) if isinstance(step, Write) else step
        )

    device.journal = keep
    return image
