"""The host's interface to the device model: reads, writes, launches, and stepping the cores."""

from collections.abc import Callable
from functools import cache
from typing import Self

from tilewire.errors import CannotCheckError, InputError
from tilewire.families.queue import L1_BYTES, MAGIC, QUEUE_BASE, ControlWord, has_reached
from tilewire.formats.tiles import TileData
from tilewire.formats.words import Bytes
from tilewire.report import Claim, Evidence, Status
from tilewire.staging import Buffer, Endpoint, Program
from tilewire.staging.buffer import as_bytes
from tilewire.staging.image import Advance, Declare, Read, Start, Step, Write, Zero
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.chip import Chip, Launch, check_range
from tilewire_conformance.device.clocks import Clock, join
from tilewire_conformance.device.completion_words import learnt_by_reading
from tilewire_conformance.device.core import Core, Progress
from tilewire_conformance.device.findings import FATAL, DeviceError, Finding, Kind
from tilewire_conformance.device.job import Kernels
from tilewire_conformance.device.ordering import AccessEvent
from tilewire_conformance.device.stray_outputs import review_outputs
from tilewire_conformance.device.trace import Access, Trace
from tilewire_conformance.device.waits import control_address
from tilewire_conformance.precision import Precision

_HEAD = control_address(ControlWord.HEAD)
_KERNEL_WORDS = ControlWord.TAIL, ControlWord.COMPLETED_COUNT, ControlWord.COMPLETED_TOKEN
_FORGET_EVERY = 64


class Machine(Chip):
    """A chip with the operations of a host. `Device` adds polling and running images."""

    def __init__(
        self, kernels: Kernels, *, precision: Precision | str = "fp32", budget: Budget | None = None
    ):
        super().__init__(precision, budget or Budget())
        self.cores: dict[Endpoint, Core] = {}
        self.journal: Callable[[Step], None] = lambda step: None
        """Called after each step of the host or of a core. It must copy any data that it keeps."""
        self.undeclared: Claim | None = None
        """What `finish` could tell of the outputs of a host that has declared no buffers."""
        self._host_reads: dict[Read, int] = {}
        self._kernels = cache(kernels)
        self._next_forgetting = 0

    @property
    def findings(self) -> list[Finding]:
        """Every refusal, deadlock and sanitizer finding so far."""
        return [*self.sanitizer.findings, *self.sanitizer.suspicions.values()]

    @property
    def verdicts(self) -> list[Claim]:
        """The oracles' verdict on each descriptor, or nothing if the oracles are off."""
        return [_verdict(trace) for trace in self.traces] if self.judge else []

    def check(self) -> Self:
        """Raise a `DeviceError` for any finding, or a `CannotCheckError` for work not judged."""
        if self.findings:
            raise DeviceError(self.findings)
        claims = [*self.verdicts, self.undeclared]
        if unjudged := [claim for claim in claims if claim and claim.status == Status.UNCHECKED]:
            raise CannotCheckError("\n".join(f"{c.subject}: {c.summary}" for c in unjudged))
        return self

    def finish(self) -> Self:
        """Run until no core can go on. A core that is still waiting then is deadlocked.

        This is not a wait of the host's: a later access of the host's can still race with that
        work.
        """
        while self._step_all():
            pass
        self.report_stuck()
        for core in self.cores.values():
            if core.exited and core.has_work:
                self.explain(core.endpoint, "the kernel has exited, so this never runs")
        if self.watches_host:
            self._report_unlaunched_queues()
        if self.sanitizer.allows_undeclared:
            self._report_stray_outputs()
        return self

    def declare(self, buffer: Buffer) -> None:
        """Tell the sanitizer of an allocation. An access outside all of them is a finding."""
        check_range(buffer.endpoint, buffer.address, buffer.size_bytes)
        self.banks[buffer.endpoint].reserve(buffer.address, buffer.size_bytes)
        self.sanitizer.declare(buffer)
        self.journal(Declare(buffer))

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """Read as the host. Reading a completion word orders the host after the work it shows."""
        check_range(endpoint, address, size_bytes)
        end = address + size_bytes
        in_queue = endpoint in self.sanitizer.cores and address >= QUEUE_BASE and end <= L1_BYTES
        # The bytes of one read arrive in no order, so a completion word does not cover the rest.
        if self.watches_host and not in_queue:
            self._host_accessed(Access("host data", False, endpoint, [(address, end)]))
        self.learn(learnt_by_reading(self, self.cores.get(endpoint), endpoint, range(address, end)))
        read = Read(endpoint, address, size_bytes)
        if self.sanitizer.allows_undeclared:
            self._host_reads[read] = len(self.traces)
        self.journal(read)
        return self.banks.read(endpoint, address, size_bytes)

    def read_words(self, endpoint: Endpoint, address: int, count: int) -> list[int]:
        """Read `count` little-endian 32-bit words as the host."""
        words: list[int] = self.read(endpoint, address, 4 * count).view("<u4").tolist()
        return words

    def read_word(self, endpoint: Endpoint, address: int) -> int:
        """Read one little-endian 32-bit word as the host."""
        return self.read_words(endpoint, address, 1)[0]

    def write(self, endpoint: Endpoint, address: int, data: TileData) -> None:
        """Write as the host. Writing a core's head publishes its descriptors."""
        raw = as_bytes(data)
        check_range(endpoint, address, raw.size)
        may_signal = raw.size == 4 and endpoint in self.sanitizer.cores and address < QUEUE_BASE
        before = self.peek_word(endpoint, address) if may_signal else 0
        self.banks[endpoint].write(address, raw)
        self._host_wrote(endpoint, address, raw.size)
        if may_signal:
            after = self.peek_word(endpoint, address)
            self.semaphores[endpoint, address].change(None, before, after, self.host_clock)
        self.journal(Write(endpoint, address, raw))

    def clear(self, endpoint: Endpoint, address: int, size_bytes: int) -> None:
        """Write zeros as the host."""
        check_range(endpoint, address, size_bytes)
        self.banks[endpoint].clear(address, size_bytes)
        self._host_wrote(endpoint, address, size_bytes)
        self.journal(Zero(endpoint, address, size_bytes))

    def launch(self, core: Endpoint, program: Program, launch: Launch) -> None:
        """Start a kernel on a core. It takes its place in the ring from the control block."""
        before = self.cores.get(core)
        if before and not before.exited:
            raise InputError(f"core {core} is still running {before.program.kind}; stop it first")
        if before and before.stragglers:
            cause = (
                "a launch while the last program's writer and compute threads still wait, which "
                "has wedged a core; request a stop first, and wait until every slot says EXIT"
            )
            self.sanitizer.report(Finding(Kind.LAUNCH_TOO_EARLY, cause, core))
        self.cores[core] = Core(self, core, program, launch, self._kernels)
        self.journal(Start(core, program, launch.to_words()))

    def step(self, core: Endpoint) -> Progress:
        """Let one core run for one descriptor. It never hangs: a wait gives `BLOCKED`."""
        running = self._core(core)
        was_busy, wait = running.is_busy, running.wait
        progress = running.step()
        if was_busy and (progress != Progress.BLOCKED or running.wait != wait):
            self.journal(Advance(core))
        return progress

    def time_out(self, core: Endpoint) -> Progress:
        """Let the spin limit of an idle or a blocked core run out."""
        progress = self._core(core).time_out()
        self.journal(Advance(core, times_out=True))
        return progress

    def advance(self, core: Core) -> bool:
        """Step a core that has work, and return whether it got any further."""
        wait = core.wait
        # Reaching a new wait counts: the descriptor may have written what another waits for.
        return self.step(core.endpoint) != Progress.BLOCKED or core.wait != wait

    def learn(self, known: Clock) -> None:
        """Record that the host has seen the work in `known` complete, and cannot race with it."""
        if known:
            join(self.host_clock, known)
            self._drop_old_accesses()

    def drive(self, endpoint: Endpoint, count: int) -> bool:
        """Run a core until it has completed `count` descriptors, and return whether it did.

        The other cores run only while this one is blocked. On success the host is ordered after
        those descriptors, as it is by a wait.
        """
        core = self.cores.get(endpoint)
        if core is None:
            return False
        while not has_reached(core.completed, count):
            progress = self.step(endpoint)
            if core.exited and progress != Progress.COMPLETED:
                return False
            if progress != Progress.COMPLETED and not self._step_all():
                self.report_stuck()
                return False
        self.learn(core.clock_at(count))
        return True

    def explain(self, core: Endpoint, cause: str) -> list[Finding]:
        """Return the findings that stopped any core. If this core has none, report `cause`."""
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
        busy = [core for core in self.cores.values() if core.is_busy]
        advanced = [self.advance(core) for core in busy]
        return any(advanced)

    def report_stuck(self) -> None:
        """End the waits of blocked cores: a bounded wait times out, and any other deadlocks."""
        for core in self.cores.values():
            if core.wait and core.wait.bounded:
                self.time_out(core.endpoint)
            elif core.wait:
                message = f"it {core.wait.cause}, and no core can go on"
                self.sanitizer.report(core.finding(Kind.DEADLOCK, message, core.wait.field))

    def _report_unlaunched_queues(self) -> None:
        """Report descriptors that were published to a core on which no kernel was launched."""
        for endpoint in sorted(self.sanitizer.from_host.keys() - self.cores.keys()):
            magic, _, head, tail = self.peek_words(endpoint, QUEUE_BASE, 4)
            if magic == MAGIC and head != tail:
                self.explain(endpoint, f"the head is {head}, and no kernel was launched here")

    def _report_stray_outputs(self) -> None:
        self.undeclared = review_outputs(self, self._host_reads)
        if self.undeclared and self.undeclared.status == Status.FAILS:
            for finding in self.undeclared.findings:
                if isinstance(finding, Finding):
                    self.sanitizer.report(finding)

    def _drop_old_accesses(self) -> None:
        """Every so often, drop the accesses that the host and all cores are ordered after."""
        if len(self.traces) < self._next_forgetting:
            return
        self._next_forgetting = len(self.traces) + _FORGET_EVERY
        floor = dict(self.host_clock)
        for core in self.cores.values():
            if (oldest := core.oldest_clock()) is not None:
                floor = {actor: min(count, oldest.get(actor, 0)) for actor, count in floor.items()}
        self.sanitizer.history.forget(floor)

    def _host_wrote(self, endpoint: Endpoint, address: int, size_bytes: int) -> None:
        self._host_accessed(Access("host data", True, endpoint, [(address, address + size_bytes)]))
        core, written = self.cores.get(endpoint), range(address, address + size_bytes)
        if core and _HEAD in written:
            core.publish(self.host_clock)
        if not (core and not core.exited and self.watches_host):
            return
        for word in _KERNEL_WORDS:
            if (at := control_address(word)) in written:
                cause = f"the host writes the {word.name.lower()} word, which a running kernel owns"
                place = endpoint, None, "control block", endpoint, at
                self.sanitizer.report(Finding(Kind.QUEUE_OVERWRITTEN, cause, *place))

    def _host_accessed(self, access: Access) -> None:
        if access.size_bytes:
            event = AccessEvent(None, self.host_clock[None], access, None)
            self.host_clock[None] += 1
            self.sanitizer.host_accessed(event, self.host_clock)


def _verdict(trace: Trace) -> Claim:
    """A descriptor's verdict from its judge, or else a claim that says why it has none."""
    if trace.verdict:
        return trace.verdict
    status, summary = Status.UNCHECKED, f"not judged: it is {trace.outcome}"
    if trace.outcome == "completed":  # an opcode with no family, such as NOP or SEM_POST
        status, summary = Status.SKIPPED, f"{trace.name} computes nothing"
    return Claim("oracles", str(trace), status, Evidence.ORACLE, summary)
