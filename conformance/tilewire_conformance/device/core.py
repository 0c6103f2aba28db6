"""A core's resident kernel: it boots, takes descriptors off the ring, completes them and exits.

A core takes these steps for each descriptor:

1. It honours a stop request first. Otherwise it has work while the head differs from its count.
2. Unless its program is `simple`, it waits for the descriptor's precondition.
3. An opcode that the program lacks is error 2. A broken `header` or `device` rule is that rule's
   error. After the rules, a span off its circular buffer's page grid is error 7.
4. The kernel runs. The core then advances the tail, waits for the group pull, and writes control
   word 56, the token, the count and the group post, in that order.

An error that only the writer sees stays in the writer's status slot, and control word 9 stays 0.
After a matmul refusal only the reader exits. The writer and the compute threads wait for a stop
request, or until their spin limit leaves error 6. The memory and gate programs have two processors,
and nothing poisons the status slots.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from enum import StrEnum

from tilewire.families import descriptor as descriptors
from tilewire.families import queue
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import PROCESSOR_COUNTS, Opcode
from tilewire.families.queue import (
    QUEUE_BASE,
    ControlWord,
    ErrorCode,
    State,
    StatusWord,
    has_reached,
)
from tilewire.staging import Endpoint, Program
from tilewire_conformance.device import dispatch, waits
from tilewire_conformance.device.chip import Chip, CoreState, Launch
from tilewire_conformance.device.clocks import Clock, join
from tilewire_conformance.device.findings import Finding, Kind
from tilewire_conformance.device.job import Job, Kernel, Kernels, Refusal
from tilewire_conformance.device.sanitizer import RING
from tilewire_conformance.device.trace import Trace
from tilewire_conformance.device.waits import Wait

_WORD = 1 << 32
_DESCRIPTOR_WORDS = len(Descriptor._fields)
_READER, _WRITER, _UNPACK = 0, 1, 2
_BASIC_OPCODES = Kernel(lambda job: None)
"""Stands for the kernel of a descriptor that has no block, with every option off."""


class Progress(StrEnum):
    """The outcome of one step of a core."""

    COMPLETED = "completed"
    IDLE = "idle"
    BLOCKED = "blocked"
    EXITED = "exited"


class Core(CoreState):
    """One launch of one program on one core. The host sees it only through the core's L1."""

    def __init__(
        self, chip: Chip, endpoint: Endpoint, program: Program, launch: Launch, kernels: Kernels
    ):
        super().__init__(chip, endpoint, program, launch)
        self._kernels = kernels
        self.wait: Wait | None = None
        self.exited = False
        self.stragglers = range(0)
        """The processors that still wait for a reader which has refused and exited."""
        self._processors = range(PROCESSOR_COUNTS.get(program.kind, len(queue.PROCESSORS)))
        self.completed_token: int | None = None
        self._words = chip.queue_region(endpoint)
        self._is_simple = len(self._processors) == 1
        self._is_puller = program.kind == "puller"
        self._pulls = any(kernels(family.name).pulls for family in program.builds)
        self._clock: Clock = {}
        self._writer_clock: Clock = {}
        self._published: deque[tuple[int, Clock]] = deque()
        self._backlog = 0
        self._entries: dict[int, Descriptor] = {}
        self._job: Job | None = None
        self._work: Iterator[Wait] = iter(())
        self.completed = self._words[
            ControlWord.TAIL if self._is_simple else ControlWord.COMPLETED_COUNT
        ]
        self._boot()

    @property
    def has_work(self) -> bool:
        """Whether a descriptor is published and has not completed."""
        return self._job is not None or self._words[ControlWord.HEAD] != self.completed

    @property
    def is_busy(self) -> bool:
        """Whether the core has work or a stop request, so that a step would do something."""
        must_stop = self._words[ControlWord.STOP_REQUEST] != 0
        return bool(self.stragglers and must_stop) if self.exited else self.has_work or must_stop

    @property
    def has_writer(self) -> bool:
        """Whether a reader moves the tail and a separate writer completes the descriptor."""
        return not self._is_simple

    def show_life(self) -> None:
        """Advance a running kernel's heartbeat words, and show it as idle if it has no work."""
        if self.exited:
            return
        if not self.has_work:
            self._show(State.IDLE)
        slots = (waits.status_address(p, StatusWord.HEARTBEAT) for p in self._processors)
        words = [(address - QUEUE_BASE) // 4 for address in slots]
        for word in [ControlWord.HEARTBEAT] if self._is_simple else words:
            self._words[word] = (self._words[word] + 1) % _WORD

    def step(self) -> Progress:
        """Run until one descriptor completes, or there is none, or it has to wait."""
        if self.exited:
            if self._words[ControlWord.STOP_REQUEST]:
                self._release_stragglers(ErrorCode.NONE)
            return Progress.EXITED
        if self._words[ControlWord.STOP_REQUEST]:
            return self._give_up("a stop request", ErrorCode.NONE)
        if not self.has_work:
            self._show(State.IDLE)
            return Progress.IDLE
        job = self._job or self._pick_up()
        try:
            self.wait = next(self._work, None)
        except Refusal as refusal:
            return self._refused(job, refusal)
        except BaseException:
            self.exited = True  # the descriptor is half done, so nothing more can be trusted
            raise
        if self.wait:
            self._show(State.IDLE)
            self._show(State.SEM_WAIT, [_WRITER if self.wait.by_writer else _READER])
            return Progress.BLOCKED
        return self._complete(job)

    def time_out(self) -> Progress:
        """Let the spin limit of an idle or blocked core run out."""
        if self.exited:
            self._release_stragglers(ErrorCode.CB_WAIT_TIMEOUT)
            return Progress.EXITED
        error = ErrorCode.SEM_WAIT_TIMEOUT if self.wait else ErrorCode.IDLE_TIMEOUT
        return self._give_up("its spin limit", error)

    def finding(self, kind: str, message: str, field: str = "") -> Finding:
        """Make a finding about the descriptor that this core is at."""
        return Finding(kind, message, self.endpoint, self.completed, field)

    def publish(self, clock: Clock) -> None:
        """Record a write of the head. The descriptors that it publishes come after `clock`."""
        head = self._words[ControlWord.HEAD]
        if self.chip.watches_host and not self.exited:
            self._check_entries(self._published[-1][0] if self._published else self.completed, head)
        self._published.append((head, dict(clock)))
        self._backlog = 0

    def oldest_clock(self) -> Clock | None:
        """The vector clock of the oldest pending descriptor, or None if there is none."""
        return self._published[0][1] if self._published and not self.exited else None

    def is_written(self, index: int) -> bool:
        """Whether a descriptor's ring entry is fresh: neither zeros nor what last ran from it."""
        address = queue.ring_address(index, self.capacity)
        entry = Descriptor(*self.chip.peek_words(self.endpoint, address, _DESCRIPTOR_WORDS))
        return entry not in (Descriptor(), self._entries.get(address))

    def _check_entries(self, first: int, head: int) -> None:
        """Find entries that the head publishes before the host has written them."""
        if not has_reached(head, first):
            return
        count = min((head - first) % _WORD, self.capacity, self.chip.budget.backlog)
        for index in range(first, first + count):
            if not self.is_written(index % _WORD):
                address = queue.ring_address(index % _WORD, self.capacity)
                message = f"the head is set to {head} before this descriptor is in the ring"
                place = self.endpoint, index % _WORD, RING, self.endpoint, address
                self.chip.sanitizer.report(Finding(Kind.HEAD_BEFORE_DESCRIPTOR, message, *place))

    def _boot(self) -> None:
        self._words[ControlWord.STATE] = State.BOOT
        for processor in self._processors:
            self._set_status(processor, StatusWord.ERROR, ErrorCode.NONE)
        self._show(State.BOOT)
        if refusal := self._launch_refusal():
            error, cause = refusal
            message = f"at launch, {cause} (error {error.value}, {error.name})"
            self.chip.sanitizer.report(Finding(Kind.REFUSED, message, self.endpoint))
            self._exit(error)
        elif self.has_work:
            self.publish(self.chip.host_clock)

    def _launch_refusal(self) -> tuple[ErrorCode, str] | None:
        """The error code and the cause with which the kernel refuses to start, if it does."""
        words, launch = self._words, self.launch
        if words[ControlWord.MAGIC] != queue.MAGIC:
            error = ErrorCode.BAD_CAPACITY if self._is_puller else ErrorCode.BAD_MAGIC
            return error, f"the magic is {words[ControlWord.MAGIC]:#x}"
        is_power_of_two = launch.capacity_mask > 0 and not self.capacity & launch.capacity_mask
        if not is_power_of_two or words[ControlWord.CAPACITY] != self.capacity:
            cause = f"the mask is {launch.capacity_mask} and word 1 {words[ControlWord.CAPACITY]}"
            return ErrorCode.BAD_CAPACITY, cause
        if self._is_simple:
            return None if launch.idle_limit else (ErrorCode.BAD_CAPACITY, "the idle limit is 0")
        if not launch.idle_limit or not launch.cb_limit:
            return ErrorCode.BAD_PARAMETERS, "a spin limit is 0"
        if words[ControlWord.TAIL] != words[ControlWord.COMPLETED_COUNT]:
            return ErrorCode.BAD_PARAMETERS, "the tail differs from the completed count"
        return None

    def _pick_up(self) -> Job:
        """Fetch the next descriptor from the ring, and set up its execution."""
        self._backlog += 1
        self.chip.budget.require("backlog", self._backlog, f"the ring of core {self.endpoint}")
        address = queue.ring_address(self.completed, self.capacity)
        raw = self.chip.banks[self.endpoint].read(address, queue.DESCRIPTOR_BYTES)
        trace = Trace(self.endpoint, self.completed, descriptors.decode(raw.tobytes()))
        self.chip.traces.append(trace)
        self._drop_spent_heads()  # a host may write the same head twice
        if self._published:
            join(self._clock, self._published[0][1])
        job = self._job = Job(self, trace, self._clock)
        job.monitor.fetch(RING, address, raw.size)
        if self._entries.get(address) == trace.descriptor:
            cause = "the head has passed an entry that already ran, token and all"
            job.report(Kind.STALE_ENTRY, cause, at=job.local(RING, address))
        self._entries[address] = trace.descriptor
        self._words[ControlWord.LAST_OPCODE] = trace.descriptor.opcode
        if not self._is_simple:
            self._set_status(_READER, StatusWord.LAST_OPCODE, trace.descriptor.opcode)
        self._show(State.EXEC)
        self._work = self._run(job)
        return job

    def _run(self, job: Job) -> Iterator[Wait]:
        if not self._is_simple:
            yield from waits.precondition(job)
        yield from dispatch.execute(job, self._kernels)
        self._advance_tail()
        if self._kernel(job).pulls:
            yield from waits.pull(job, self._writer_clock)

    def _drop_spent_heads(self) -> None:
        """Forget each write of the head whose descriptors have all completed."""
        while self._published and has_reached(self.completed, self._published[0][0]):
            self._published.popleft()

    def _advance_tail(self) -> None:
        self._words[ControlWord.TAIL] = (self.completed + 1) % _WORD

    def _complete(self, job: Job) -> Progress:
        self._job, job.trace.outcome = None, "completed"
        self.completed, self.serial = (self.completed + 1) % _WORD, self.serial + 1
        join(self._writer_clock, job.monitor.clock)
        self.completions.add(job.descriptor.a5, {**self._writer_clock, self.endpoint: self.serial})
        self._drop_spent_heads()
        if self._pulls:
            self._words[ControlWord.GROUP_DONE] = self.group_done = job.descriptor.a5
        self._words[ControlWord.COMPLETED_TOKEN] = self.completed_token = job.descriptor.token
        self._words[ControlWord.COMPLETED_COUNT] = self.completed
        if not self._is_puller:
            waits.post(job)
        if not self._is_simple:
            self._show_cursor()
        self._show(State.IDLE)
        if job.descriptor.opcode == Opcode.STOP:
            self._exit(ErrorCode.NONE)
        return Progress.COMPLETED

    def _refused(self, job: Job, refusal: Refusal) -> Progress:
        job.trace.outcome = "refused" if refusal.error else "abandoned"
        self.chip.sanitizer.report(refusal.finding)
        self._exit(refusal.error, by_writer=refusal.by_writer)
        is_verdict = refusal.error not in (ErrorCode.NONE, ErrorCode.CB_WAIT_TIMEOUT)
        if is_verdict and not refusal.by_writer and self._kernel(job).only_reader_validates:
            self.stragglers = self._processors[_WRITER:]
            self._show(State.CB_WAIT_FRONT, self.stragglers)
        return Progress.EXITED

    def _give_up(self, why: str, error: ErrorCode) -> Progress:
        """Exit on a stop request or a timeout, abandoning any descriptor that is waiting."""
        if self._job and self.wait and self.wait.give_up:
            try:
                self.wait.give_up()
            except Refusal as refusal:
                return self._refused(self._job, refusal)
        if self._job:
            self._job.trace.outcome = "abandoned"
        by_writer = bool(self.wait and self.wait.by_writer)
        if by_writer and self._job and self._kernel(self._job).stop_fails_pull:
            error = ErrorCode.SEM_WAIT_TIMEOUT
        if error:
            doing = self.wait.cause if self.wait else "is idle"
            message = f"{doing} until {why} (error {error.value}, {error.name})"
            self.chip.sanitizer.report(self.finding(Kind.REFUSED, message))
        return self._exit(error, by_writer=by_writer)

    def _exit(self, error: int, *, by_writer: bool = False) -> Progress:
        self.exited, self.wait = True, None
        if by_writer:
            self._advance_tail()
        self._set_status(_WRITER if by_writer else _READER, StatusWord.ERROR, error)
        self._words[ControlWord.ERROR] = ErrorCode.NONE if by_writer else error
        self._words[ControlWord.STATE] = State.EXIT
        self._show_cursor()
        self._show(State.EXIT)
        return Progress.EXITED

    def _release_stragglers(self, error: ErrorCode) -> None:
        """Let the processors exit that outlived the reader. Two of them can time out."""
        for processor in self.stragglers:
            if processor in (_WRITER, _UNPACK):
                self._set_status(processor, StatusWord.ERROR, error)
        self._show(State.EXIT, self.stragglers)
        self.stragglers = range(0)

    def _kernel(self, job: Job) -> Kernel:
        return self._kernels(job.family.name) if job.family else _BASIC_OPCODES

    def _show_cursor(self) -> None:
        for processor in self._processors:
            self._set_status(processor, StatusWord.CURSOR, self.completed)

    def _show(self, state: State, processors: Iterable[int] | None = None) -> None:
        """Write a state where the host can read it: in the status slots of these processors.

        The simple kernel uses its slot only at boot and exit, and otherwise the control block.
        """
        if self._is_simple:
            self._words[ControlWord.STATE] = state
        if not self._is_simple or state in (State.BOOT, State.EXIT):
            for processor in self._processors if processors is None else processors:
                self._set_status(processor, StatusWord.STATE, state)

    def _set_status(self, processor: int, word: int, value: int) -> None:
        self._words[(waits.status_address(processor, word) - QUEUE_BASE) // 4] = value
