"""The device: memory, cores and the sanitizer, as the host sees them."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Any

from tilewire.errors import InputError
from tilewire.families.queue import QUEUE_BASE, QUEUE_BYTES, ControlWord
from tilewire.formats.tiles import TileData
from tilewire.formats.words import Bytes
from tilewire.layout import Family
from tilewire.staging import Buffer, Endpoint, Image, Program
from tilewire.staging.buffer import as_bytes
from tilewire.staging.image import Await, Enqueue, Step, Write, Zero
from tilewire_conformance.device.arithmetic import arithmetic_for
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.clocks import Clock, Semaphore, has_reached, join
from tilewire_conformance.device.core import Core, Launch, Progress
from tilewire_conformance.device.findings import FATAL, DeviceError, Finding, Kind
from tilewire_conformance.device.host import Queue
from tilewire_conformance.device.job import Kernel
from tilewire_conformance.device.memory import ADDRESS_SPACE, Banks, on_noc
from tilewire_conformance.device.ordering import Event
from tilewire_conformance.device.sanitizer import Sanitizer
from tilewire_conformance.device.trace import Access, Trace
from tilewire_conformance.device.waits import control_address
from tilewire_conformance.precision import Precision

_HEAD = control_address(ControlWord.HEAD)
_FORGET_EVERY = 64


class Device:
    """A card. `tilewire_conformance.models.open_device` makes one that knows every kernel.

    Nothing runs until the host waits or steps, so a run is the same every time.

    Args:
        kernels: Gives the kernel for a family's name.
        precision: How it computes.
        budget: What it may spend.
    """

    def __init__(
        self,
        kernels: Callable[[str], Kernel],
        *,
        precision: Precision | str = Precision.FP32,
        budget: Budget | None = None,
    ):
        self.precision = arithmetic_for(precision).precision
        self.budget = budget or Budget()
        self.banks, self.sanitizer = Banks(self.budget), Sanitizer()
        self.cores: dict[Endpoint, Core] = {}
        self.queues: dict[Endpoint, Queue] = {}
        """The queues that `run` opened."""
        self.traces: list[Trace] = []
        """Every descriptor that was picked up, in order."""
        self.host_clock: Clock = {None: 0}
        self.semaphores: defaultdict[tuple[Endpoint, int], Semaphore] = defaultdict(Semaphore)
        self._find_kernel, self._kernels = kernels, dict[str, Kernel]()
        self._image: Image | None = None
        self._buffers_done = self._steps_done = self._next_forgetting = 0
        self._halted = False

    @property
    def findings(self) -> list[Finding]:
        """Every refusal, deadlock and sanitizer finding so far."""
        return [*self.sanitizer.findings, *self.sanitizer.suspicions.values()]

    def check(self) -> "Device":
        """Raise a `DeviceError` if there is any finding."""
        if self.findings:
            raise DeviceError(self.findings)
        return self

    def run(self, image: Image) -> "Device":
        """Do what an image's host does, and run to completion. Read `findings` afterwards.

        The image may grow and be run again: only what is new is done. A failed wait ends it.
        """
        if (self._image or image) is not image:
            raise InputError("this device has run another image; open a new one")
        self._image = image
        for core, program in image.programs.items():
            if core not in self.queues:
                self.queues[core] = Queue(self, core, capacity=image.capacity).launch(program)
        for buffer in islice(image.buffers.values(), self._buffers_done, None):
            self.declare(buffer)
            self._buffers_done += 1
        try:
            while not self._halted and self._steps_done < len(image.steps):
                self._steps_done += 1
                self._do(image.steps[self._steps_done - 1])
        except DeviceError:
            self._halted = True  # the cause is among the findings
        return self.finish()

    def finish(self) -> "Device":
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
        _check_range(endpoint, address, size_bytes)
        return self.banks[endpoint].read(address, size_bytes).copy()

    def read_words(self, endpoint: Endpoint, address: int, count: int) -> list[int]:
        """Some 32-bit words."""
        words: list[int] = self.banks[endpoint].read(address, 4 * count).view("<u4").tolist()
        return words

    def read_word(self, endpoint: Endpoint, address: int) -> int:
        """One 32-bit word."""
        return self.read_words(endpoint, address, 1)[0]

    def write(self, endpoint: Endpoint, address: int, data: TileData) -> None:
        """Write as the host. Writing a core's head publishes its descriptors."""
        raw = as_bytes(data)
        _check_range(endpoint, address, raw.size)
        may_signal = raw.size == 4 and endpoint in self.sanitizer.cores and address < QUEUE_BASE
        before = self.read_word(endpoint, address) if may_signal else 0
        self.banks[endpoint].write(address, raw)
        self._host_wrote(endpoint, address, raw.size)
        if may_signal:
            after = self.read_word(endpoint, address)
            self.semaphores[endpoint, address].change(None, before, after, self.host_clock)

    def launch(self, core: Endpoint, program: Program, launch: Launch) -> None:
        """Start a kernel, whatever its control block holds. It resumes where the last one left."""
        before = self.cores.get(core)
        if before and not before.exited:
            raise InputError(f"core {core} is still running {before.program.kind}; stop it first")
        self.cores[core] = Core(self, core, program, launch, serial=before.serial if before else 0)

    def step(self, core: Endpoint) -> Progress:
        """Let one core run for one descriptor. It never hangs: a wait gives `BLOCKED`."""
        return self._core(core).step()

    def time_out(self, core: Endpoint) -> Progress:
        """Let the spin limit of an idle or a blocked core run out."""
        return self._core(core).time_out()

    # The rest serves the cores and the queues.

    def kernel_for(self, family: Family[Any]) -> Kernel:
        """A family's kernel."""
        if family.name not in self._kernels:
            self._kernels[family.name] = self._find_kernel(family.name)
        return self._kernels[family.name]

    def queue_region(self, core: Endpoint) -> memoryview:
        """The words of a core's queue region."""
        _check_range(core, QUEUE_BASE, QUEUE_BYTES)
        self.sanitizer.cores.add(core)
        return self.banks[core].pin(QUEUE_BASE, QUEUE_BYTES).data.cast("I")

    def store_word(self, endpoint: Endpoint, address: int, value: int) -> None:
        """Store a word that is meant to be raced on. The value wraps at 32 bits."""
        self.banks[endpoint].write(address, as_bytes((value % (1 << 32)).to_bytes(4, "little")))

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

    def _do(self, step: Step) -> None:
        match step:
            case Write(endpoint, address, data):
                self.write(endpoint, address, data)
            case Zero(endpoint, address, size_bytes):
                _check_range(endpoint, address, size_bytes)
                self.banks[endpoint].clear(address, size_bytes)
                self._host_wrote(endpoint, address, size_bytes)
            case Enqueue(core, descriptor, block):
                self.queues[core].send(descriptor, block=block)
            case Await(cores):
                for core in cores:
                    self.queues[core].wait()
                    # An image may also publish by writing the ring and the head itself.
                    if not self.drive(core, self.read_word(core, _HEAD)):
                        raise DeviceError(self.explain(core, "the await never ends"))

    def _step_all(self) -> bool:
        """Give every core with work a step, and say whether anything changed."""
        busy = [core for core in self.cores.values() if core.is_busy]
        # Reaching a new wait counts: the descriptor may have written what another waits for.
        return any([(core.wait, Progress.BLOCKED) != _stepped(core) for core in busy])  # noqa: C419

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


def _stepped(core: Core) -> tuple[object, Progress]:
    progress = core.step()
    return core.wait, progress


def _check_range(endpoint: Endpoint, address: int, size_bytes: int) -> None:
    if on_noc(*endpoint) != endpoint or not 0 <= address <= address + size_bytes <= ADDRESS_SPACE:
        raise InputError(f"the device has no {size_bytes} bytes at {address:#x} of {endpoint}")
