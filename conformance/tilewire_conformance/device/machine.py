"""The device: memory, cores and the sanitizer, as the host sees them."""

from functools import cache
from typing import Self

from tilewire.errors import InputError
from tilewire.families.queue import QUEUE_BASE, ControlWord
from tilewire.formats.tiles import TileData
from tilewire.formats.words import Bytes
from tilewire.staging import Buffer, Endpoint, Program
from tilewire.staging.buffer import as_bytes
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.chip import Chip, Launch, check_range
from tilewire_conformance.device.clocks import has_reached, join
from tilewire_conformance.device.core import Core, Progress
from tilewire_conformance.device.findings import FATAL, DeviceError, Finding, Kind
from tilewire_conformance.device.job import Kernels
from tilewire_conformance.device.ordering import Event
from tilewire_conformance.device.trace import Access
from tilewire_conformance.device.waits import control_address
from tilewire_conformance.precision import Precision

_HEAD = control_address(ControlWord.HEAD)
_FORGET_EVERY = 64


class Machine(Chip):
    """The part of a `Device` that a host touches: it reads, writes, launches, steps and waits."""

    def __init__(
        self, kernels: Kernels, *, precision: Precision | str = "fp32", budget: Budget | None = None
    ):
        super().__init__(precision, budget or Budget())
        self.cores: dict[Endpoint, Core] = {}
        self._kernels = cache(kernels)
        self._next_forgetting = 0

    @property
    def findings(self) -> list[Finding]:
        """Every refusal, deadlock and sanitizer finding so far."""
        return [*self.sanitizer.findings, *self.sanitizer.suspicions.values()]

    def check(self) -> Self:
        """Raise a `DeviceError` if there is any finding."""
        if self.findings:
            raise DeviceError(self.findings)
        return self

    def finish(self) -> Self:
        """Run until no core can go on. A wait that is left is a deadlock."""
        while self._step_all():
            pass
        self._report_stuck()
        for core in self.cores.values():
            if core.exited and core.has_work:
                self.explain(core.endpoint, "the kernel has exited, so this never runs")
            join(self.host_clock, core.clock_at(core.completed))
        self._forget()
        return self

    def declare(self, buffer: Buffer) -> None:
        """Tell the sanitizer of an allocation. An access outside all of them is a finding."""
        self.banks[buffer.endpoint].reserve(buffer.address, buffer.size_bytes)
        self.sanitizer.declare(buffer)

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """A copy of some bytes, as they are now."""
        check_range(endpoint, address, size_bytes)
        return self.banks[endpoint].read(address, size_bytes).copy()

    def write(self, endpoint: Endpoint, address: int, data: TileData) -> None:
        """Write as the host. Writing a core's head publishes its descriptors."""
        raw = as_bytes(data)
        check_range(endpoint, address, raw.size)
        may_signal = raw.size == 4 and endpoint in self.sanitizer.cores and address < QUEUE_BASE
        before = self.read_word(endpoint, address) if may_signal else 0
        self.banks[endpoint].write(address, raw)
        self._host_wrote(endpoint, address, raw.size)
        if may_signal:
            after = self.read_word(endpoint, address)
            self.semaphores[endpoint, address].change(None, before, after, self.host_clock)

    def clear(self, endpoint: Endpoint, address: int, size_bytes: int) -> None:
        """Write zeros as the host."""
        check_range(endpoint, address, size_bytes)
        self.banks[endpoint].clear(address, size_bytes)
        self._host_wrote(endpoint, address, size_bytes)

    def launch(self, core: Endpoint, program: Program, launch: Launch) -> None:
        """Start a kernel, whatever its control block holds. It resumes where the last one left."""
        before = self.cores.get(core)
        if before and not before.exited:
            raise InputError(f"core {core} is still running {before.program.kind}; stop it first")
        self.cores[core] = Core(self, core, program, launch, self._kernels)

    def step(self, core: Endpoint) -> Progress:
        """Let one core run for one descriptor. It never hangs: a wait gives `BLOCKED`."""
        return self._core(core).step()

    def time_out(self, core: Endpoint) -> Progress:
        """Let the spin limit of an idle or a blocked core run out."""
        return self._core(core).time_out()

    def drive(self, endpoint: Endpoint, count: int) -> bool:
        """Run until a core has completed `count`, if it ever will. Others run only if it waits."""
        core = self.cores.get(endpoint)
        if core is None:
            return False
        while not has_reached(core.completed, count):
            progress = core.step()
            if core.exited and progress != Progress.COMPLETED:
                return False
            if progress != Progress.COMPLETED and not self._step_all():
                self._report_stuck()
                return False
        join(self.host_clock, core.clock_at(count))
        self._forget()
        return True

    def explain(self, core: Endpoint, cause: str) -> list[Finding]:
        """The findings that stopped a core. If there are none, `cause` becomes one."""
        if not any(f.core == core and f.kind in FATAL for f in self.findings):
            index = self.cores[core].completed if core in self.cores else None
            self.sanitizer.report(Finding(Kind.INCOMPLETE, cause, core, index))
        return [finding for finding in self.findings if finding.kind in FATAL]

    def _core(self, core: Endpoint) -> Core:
        if core not in self.cores:
            raise InputError(f"no kernel was launched on {core}")
        return self.cores[core]

    def _step_all(self) -> bool:
        """Give every core with work a step, and say whether anything changed."""
        busy = [(core, core.wait) for core in self.cores.values() if core.is_busy]
        # Reaching a new wait counts: the descriptor may have written what another waits for.
        return sum(core.step() != Progress.BLOCKED or core.wait != wait for core, wait in busy) > 0

    def _report_stuck(self) -> None:
        for core in self.cores.values():
            if core.wait and core.wait.bounded:
                core.time_out()
            elif core.wait:
                message = f"it {core.wait.cause}, and no core can go on"
                self.sanitizer.report(core.finding(Kind.DEADLOCK, message, core.wait.field))

    def _forget(self) -> None:
        """Now and then, free the history of what nothing can race with any more."""
        if len(self.traces) < self._next_forgetting:
            return
        self._next_forgetting = len(self.traces) + _FORGET_EVERY
        floor = dict(self.host_clock)
        for core in self.cores.values():
            if (oldest := core.oldest_clock()) is not None:
                floor = {actor: min(count, oldest.get(actor, 0)) for actor, count in floor.items()}
        self.sanitizer.history.forget(floor)

    def _host_wrote(self, endpoint: Endpoint, address: int, size_bytes: int) -> None:
        if not size_bytes:
            return
        access = Access("host data", True, endpoint, [(address, address + size_bytes)])
        event = Event(None, self.host_clock[None], access, None)
        self.host_clock[None] += 1
        self.sanitizer.host_wrote(event, self.host_clock)
        if endpoint in self.cores and address <= _HEAD < address + size_bytes:
            self.cores[endpoint].publish(self.host_clock)
