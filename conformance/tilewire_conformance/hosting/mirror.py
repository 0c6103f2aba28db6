"""Repeats a run of the model on another device, one descriptor at a time, and compares the two.

The other device gets each write and launch as the host made it, except for the heads of the rings.
A head moves only when the model has completed that descriptor. So nothing later can overwrite a
result before it is compared, and the first difference belongs to one descriptor.

The exception is a descriptor that moves other cores' heads itself. It and all that it sends run
freely, and are compared together once the model has completed them all.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tilewire.families.queue import L1_BYTES, QUEUE_BASE, ControlWord, State, has_reached
from tilewire.formats.words import Bytes
from tilewire.report import Claim, Evidence, Status
from tilewire.staging import Endpoint
from tilewire.staging.image import Advance, Declare, Start, Step, Write, Zero
from tilewire_conformance.device import Device, Finding, Trace
from tilewire_conformance.device.host_queue import Control
from tilewire_conformance.device.runs import RunSet, first_shared
from tilewire_conformance.device.waits import control_address
from tilewire_conformance.hosting.difference import first_difference
from tilewire_conformance.hosting.link import started
from tilewire_conformance.hosting.remote import RemoteDevice

DEVICE_DIFFERS = "device-differs"
_HEAD = control_address(ControlWord.HEAD)
_CONTROL_READ_BYTES = 64
_POLLS_BEFORE_SLEEPING = 100
_POLL_SECONDS = 0.001
_STDERR = 2


class Mirror:
    """Repeats each step of the model on the other device, until the first difference."""

    def __init__(self, model: Device, remote: RemoteDevice, tolerance: float | None):
        self._model, self._remote, self._tolerance = model, remote, tolerance
        self._remote_heads: dict[Endpoint, int] = {}
        """How many descriptors each running core of the other device has been given."""
        self._difference: Finding | None = None
        self._model_failed = False
        self._equal_count = 0
        self._last_done: dict[Endpoint, Trace] = {}
        self._uncompared: list[Trace] = []
        """Completed descriptors whose comparison waits until the free-running cores are idle."""
        self._free_running: set[Endpoint] = set()
        """The cores that send descriptors to others, and those that they send to."""
        self._host_heads: dict[Endpoint, int] = {}
        """The head that the host itself last wrote to each core of the model."""

    def follow(self, step: Step) -> None:
        """Do on the other device what has just happened on the model."""
        if self._difference or self._model_failed:
            return
        match step:
            case Write(endpoint, address, data):
                self._write(endpoint, address, data)
            case Zero(endpoint, address, size_bytes):
                self._write(endpoint, address, np.zeros(size_bytes, np.uint8))
            case Declare(buffer):
                self._remote.declare(buffer)
            case Start(core):
                self._set_head(core, self._model.cores[core].completed)
                self._host_heads[core] = self._model.peek_word(core, _HEAD)
                self._remote.launch(step)
            case Advance(core):
                self._advance(core)

    def verdict(self) -> Claim:
        """Compare all the other written memory too, to find stray writes, and return the claim."""
        if not self._difference and not self._model_failed:
            self._difference = self._compare_all_memory()
        how = "bytes" if self._tolerance is None else f"values within {self._tolerance:g}"
        status, summary = Status.HOLDS, f"{self._equal_count} descriptors left the model's {how}"
        if self._difference:
            status, summary = (
                Status.FAILS,
                f"it differs after {self._equal_count} equal descriptors",
            )
        elif self._model_failed or self._uncompared or not self._equal_count:
            status = Status.UNCHECKED
            summary = f"the model stopped after {self._equal_count} descriptors"
        found = (self._difference,) if self._difference else ()
        return Claim("device", "the outside device", status, Evidence.RECORDED, summary, found)

    def _write(self, endpoint: Endpoint, address: int, data: Bytes) -> None:
        """Pass on a write of the host's, leaving out a running core's head word."""
        if endpoint in self._remote_heads and address < _HEAD + 4 and address + data.size > _HEAD:
            self._host_heads[endpoint] = self._model.peek_word(endpoint, _HEAD)
            before, after = max(_HEAD - address, 0), _HEAD + 4 - address
            self._remote.write(endpoint, address, data[:before])
            self._remote.write(endpoint, _HEAD + 4, data[after:])
        else:
            self._remote.write(endpoint, address, data)

    def _set_head(self, core: Endpoint, head: int) -> None:
        self._remote_heads[core] = head
        self._remote.write(core, _HEAD, np.array([head], "<u4").view(np.uint8))

    def _publish(self, trace: Trace) -> None:
        """Move the head past a descriptor, unless it is another core that publishes it."""
        count = (trace.index + 1) % 2**32
        given, published = self._remote_heads[trace.core], self._host_heads[trace.core]
        if has_reached(published, count) and not has_reached(given, count):
            self._set_head(trace.core, count)

    def _advance(self, endpoint: Endpoint) -> None:
        """Follow one step of a core: let the other device run that descriptor, and compare."""
        if endpoint not in self._remote_heads:
            return
        last = next((t for t in reversed(self._model.traces) if t.core == endpoint), None)
        if last and (fed := self._cores_fed_by(last)):
            self._free_running.update([endpoint, *fed])
            self._publish(last)
        if last and last.outcome == "completed" and last is not self._last_done.get(endpoint):
            self._last_done[endpoint] = last
            self._publish(last)
            self._difference = self._await(last)
            self._uncompared.append(last)
        if not any(self._model.cores[core].is_busy for core in self._free_running):
            for trace in self._uncompared:
                self._difference = self._difference or self._compare_writes(trace)
                if not self._difference:
                    self._equal_count += 1
            self._free_running, self._uncompared = set(), []
        if self._model.cores[endpoint].exited and not self._difference:
            self._follow_exit(endpoint, last)

    def _follow_exit(self, endpoint: Endpoint, last: Trace | None) -> None:
        """If the model's kernel has exited cleanly, check that the other device's does too."""
        del self._remote_heads[endpoint]
        error = self._model.peek_word(endpoint, control_address(ControlWord.ERROR))
        self._model_failed = bool(error or (last and last.outcome != "completed"))
        if not self._model_failed and self._poll(endpoint, lambda _: False).state != State.EXIT:
            cause = "the model's kernel has exited, and the device's has not"
            self._difference = Finding(DEVICE_DIFFERS, cause, endpoint)

    def _cores_fed_by(self, trace: Trace) -> list[Endpoint]:
        """The cores whose heads a descriptor wrote, and to which it therefore sent work."""
        return [
            endpoint
            for _, is_write, endpoint, runs in trace.accesses
            if is_write
            and endpoint in self._remote_heads
            and first_shared(runs, [(_HEAD, _HEAD + 4)])
        ]

    def _await(self, trace: Trace) -> Finding | None:
        """Wait for the other device to complete a descriptor. Return a finding if it does not."""
        count = (trace.index + 1) % 2**32

        def is_done(seen: Control) -> bool:
            if trace.core in self._free_running:
                return has_reached(seen.completed_count, count)
            return seen.completed_count == count

        control = self._poll(trace.core, is_done)
        place = trace.core, trace.index
        if not is_done(control):
            how = f"does not complete it within {self._remote.timeout_seconds:g} s"
            if control.state == State.EXIT:
                how = f"exits with error {control.error}"
            return Finding(DEVICE_DIFFERS, f"the model completes it, and the device {how}", *place)
        if control.error and trace.core not in self._free_running:
            cause = f"the device completes it with error {control.error}, and the model with none"
            return Finding(DEVICE_DIFFERS, cause, *place, "error")
        if control.completed_count == count and control.completed_token != trace.descriptor.token:
            cause = (
                f"the device echoes {control.completed_token:#x}, not {trace.descriptor.token:#x}"
            )
            return Finding(DEVICE_DIFFERS, cause, *place, "token")
        return None

    def _compare_writes(self, trace: Trace) -> Finding | None:
        """Compare the memory that a descriptor wrote on the model."""
        place = trace.core, trace.index
        for operand, is_write, endpoint, runs in trace.accesses:
            if not is_write:
                continue
            found = first_difference(self._model, self._remote, endpoint, runs, self._tolerance)
            if found:
                address, message = found
                return Finding(DEVICE_DIFFERS, message, *place, operand, endpoint, address)
        return None

    def _poll(self, core: Endpoint, is_done: Callable[[Control], bool]) -> Control:
        """Poll a core's control block until `is_done`, the kernel's exit or the timeout."""
        deadline, polls = time.monotonic() + self._remote.timeout_seconds, 0
        while True:
            control = self._control(core)
            if is_done(control) or control.state == State.EXIT or time.monotonic() > deadline:
                # A card may change the block during a read, so take it once more as it has settled.
                return self._control(core)
            polls += 1
            if polls > _POLLS_BEFORE_SLEEPING:
                time.sleep(_POLL_SECONDS)

    def _control(self, core: Endpoint) -> Control:
        words = self._remote.read(core, QUEUE_BASE, _CONTROL_READ_BYTES).view("<u4").tolist()
        return Control(*words[: len(Control._fields)])

    def _compare_all_memory(self) -> Finding | None:
        """Compare every byte that anyone wrote, apart from the cores' queue regions."""
        for endpoint, written in list(self._model.sanitizer.written.items()):
            rest = RunSet()
            for run in written.runs():
                rest.add([run])
            if endpoint in self._model.cores:
                rest.discard([(QUEUE_BASE, L1_BYTES)])
            found = first_difference(
                self._model, self._remote, endpoint, rest.runs(), self._tolerance
            )
            if found:
                address, message = found
                cause = f"at the end, though each descriptor's own output was equal, {message}"
                return Finding(DEVICE_DIFFERS, cause, endpoint=endpoint, address=address)
        return None


@contextmanager
def mirrored(
    model: Device, command: Sequence[str], *, tolerance: float | None, timeout_seconds: float
) -> Iterator[Mirror]:
    """Start a program that serves a device, and let it follow whatever the model then does."""
    with started(command, stdout=_STDERR) as link:
        remote = RemoteDevice(link, timeout_seconds)
        mirror, journal = Mirror(model, remote, tolerance), model.journal
        model.journal = mirror.follow
        try:
            yield mirror
            remote.close()
        finally:
            model.journal = journal
