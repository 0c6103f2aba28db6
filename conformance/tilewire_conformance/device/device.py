"""`Device`, which users open: it runs cores for a host that polls, and runs saved images."""

from itertools import islice

from tilewire.errors import InputError
from tilewire.families.queue import ControlWord
from tilewire.formats.tiles import TileData
from tilewire.formats.words import Bytes
from tilewire.staging import Endpoint, Image
from tilewire.staging.image import Advance, Await, Declare, Enqueue, Read, Start, Step, Write, Zero
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.chip import Launch, check_range
from tilewire_conformance.device.core import Progress
from tilewire_conformance.device.findings import DeviceError
from tilewire_conformance.device.host_queue import Queue
from tilewire_conformance.device.job import Kernels
from tilewire_conformance.device.machine import Machine
from tilewire_conformance.device.polling import Scheduler, report_endless_poll
from tilewire_conformance.device.waits import control_address
from tilewire_conformance.precision import Precision

_TAIL, _COUNT = control_address(ControlWord.TAIL), control_address(ControlWord.COMPLETED_COUNT)


class Device(Machine):
    """A model of one card. `models.open_device` makes one that knows every kernel.

    Nothing runs until the host waits, steps or polls, so a run is the same every time.

    Args:
        kernels: Gives the kernel for a family's name.
        precision: How it computes.
        budget: What it may spend.
        seed: Opens it for a host that polls. Cores then run as the host reads and writes, in an
            order that the seed fixes, and the host's reads are checked for races.
    """

    def __init__(
        self,
        kernels: Kernels,
        *,
        precision: Precision | str = Precision.FP32,
        budget: Budget | None = None,
        seed: int | None = None,
    ):
        super().__init__(kernels, precision=precision, budget=budget)
        self.queues: dict[Endpoint, Queue] = {}
        """The queues that `run` opened."""
        self.scheduler = Scheduler(self, seed)
        self._image: Image | None = None
        self._buffers_done = self._steps_done = 0
        self._halted = False

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """Read a copy of some bytes as the host. A hopeless poll raises a `DeviceError`."""
        check_range(endpoint, address, size_bytes)
        read, core = Read(endpoint, address, size_bytes), self.cores.get(endpoint)
        spans_tail_and_count = address <= _TAIL and address + size_bytes > _COUNT
        if not (core and core.has_writer and self.watches_host and spans_tail_and_count):
            self.scheduler.before_read(read)
            return super().read(endpoint, address, size_bytes)
        # A card's reader moves the tail before its writer is done. Show the host that moment, or
        # one that waits for the tail would be ordered by the count that it reads beside it.
        earlier, serial = super().read(endpoint, address, size_bytes).copy(), core.serial
        self.scheduler.before_read(read)
        if core.serial != serial + 1 or core.exited:
            return super().read(endpoint, address, size_bytes)
        earlier[_TAIL - address :][:4] = self.banks.read(endpoint, _TAIL, 4)
        self.scheduler.forget(read)
        return earlier

    def write(self, endpoint: Endpoint, address: int, data: TileData) -> None:
        """Write as the host. Writing a core's head publishes its descriptors."""
        super().write(endpoint, address, data)
        self.scheduler.after_write()

    def step(self, core: Endpoint) -> Progress:
        """Let one core run for one descriptor. It never hangs: a wait gives `BLOCKED`."""
        self.scheduler.note_step()
        return super().step(core)

    def run(self, image: Image) -> "Device":
        """Do what an image's host does, and run to completion. Read `findings` afterwards.

        The image may grow and be run again: only what is new is done. A failed wait ends it.
        """
        if (self._image or image) is not image:
            raise InputError("this device has run another image; open a new one")
        self._image = image
        if image.is_recording:
            return self._replay(image)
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
        return self._finish_and_wait()

    def _replay(self, recording: Image) -> "Device":
        """Repeat a recorded run. It lists each step of each core, so the scheduler is idle."""
        watched, self.watches_host = self.watches_host, True
        if not self._steps_done:
            self.sanitizer.allows_undeclared = True
        for step in islice(recording.steps, self._steps_done, None):
            self._steps_done += 1
            self._do(step)
        self._finish_and_wait()
        self.watches_host = watched  # the caller's own reads are no part of the recorded run
        return self

    def _finish_and_wait(self) -> "Device":
        """Run all remaining work and order the host after it, so that results can be read."""
        self.finish()
        for core in self.cores.values():
            self.learn(core.clock_at(core.completed))
        return self

    def _do(self, step: Step) -> None:
        """Carry out one step of an image as its host."""
        match step:
            case Write(endpoint, address, data):
                super().write(endpoint, address, data)
            case Zero(endpoint, address, size_bytes):
                self.clear(endpoint, address, size_bytes)
            case Enqueue(core, descriptor, block):
                self.queues[core].send(descriptor, block=block)
            case Await(cores):
                for core in cores:
                    self.queues[core].wait()
                    # An image may also publish by writing the ring and the head itself.
                    head = self.peek_word(core, control_address(ControlWord.HEAD))
                    if not self.drive(core, head):
                        raise DeviceError(self.explain(core, "the await never ends"))
            case Read(endpoint, address, size_bytes, never_changes=False):
                self.budget.require("descriptor_bytes", size_bytes, "a read of the host's")
                super().read(endpoint, address, size_bytes)
            case Read():
                report_endless_poll(self, step)
            case Declare(buffer):
                self.declare(buffer)
            case Start(core, program, arguments):
                self.launch(core, program, Launch.from_words(arguments))
            case Advance(core, times_out):
                (self.time_out if times_out else self.step)(core)
