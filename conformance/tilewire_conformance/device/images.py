"""The device that users open: a machine that can also play the host of an image."""

from itertools import islice

from tilewire.errors import InputError
from tilewire.families.queue import ControlWord
from tilewire.staging import Endpoint, Image
from tilewire.staging.image import Await, Enqueue, Step, Write, Zero
from tilewire_conformance.device.budget import Budget
from tilewire_conformance.device.findings import DeviceError
from tilewire_conformance.device.host import Queue
from tilewire_conformance.device.job import Kernels
from tilewire_conformance.device.machine import Machine
from tilewire_conformance.device.waits import control_address
from tilewire_conformance.precision import Precision


class Device(Machine):
    """A card. `tilewire_conformance.models.open_device` makes one that knows every kernel.

    Nothing runs until the host waits or steps, so a run is the same every time.

    Args:
        kernels: Gives the kernel for a family's name.
        precision: How it computes.
        budget: What it may spend.
    """

    def __init__(
        self, kernels: Kernels, *, precision: Precision | str = "fp32", budget: Budget | None = None
    ):
        super().__init__(kernels, precision=precision, budget=budget)
        self.queues: dict[Endpoint, Queue] = {}
        """The queues that `run` opened."""
        self._image: Image | None = None
        self._buffers_done = self._steps_done = 0
        self._halted = False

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

    def _do(self, step: Step) -> None:
        match step:
            case Write(endpoint, address, data):
                self.write(endpoint, address, data)
            case Zero(endpoint, address, size_bytes):
                self.clear(endpoint, address, size_bytes)
            case Enqueue(core, descriptor, block):
                self.queues[core].send(descriptor, block=block)
            case Await(cores):
                for core in cores:
                    self.queues[core].wait()
                    # An image may also publish by writing the ring and the head itself.
                    if not self.drive(
                        core, self.read_word(core, control_address(ControlWord.HEAD))
                    ):
                        raise DeviceError(self.explain(core, "the await never ends"))
