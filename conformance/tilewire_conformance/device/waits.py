"""How cores wait for one another: semaphores, preconditions, pulls and group posts."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from tilewire.families import queue
from tilewire.families.queue import POISON, QUEUE_BASE, ControlWord, has_reached
from tilewire.staging import Endpoint
from tilewire_conformance.device.clocks import Clock, join
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.memory import on_noc, on_noc_packed
from tilewire_conformance.device.trace import Access

GROUP_HEADER_WORDS = 16
MOST_GROUP_MEMBERS = 256
MOST_PULLED = 64
_PULL_COUNT_MASK = (1 << 30) - 1
_PULL_SKIP = 1 << 31


class Wait(NamedTuple):
    """The reason for which a descriptor is blocked."""

    cause: str
    field: str
    bounded: bool = False
    """Whether the descriptor gives its own spin bound, and so means to time out."""
    by_writer: bool = False
    give_up: Callable[[], NoReturn] | None = None
    """Refuses the descriptor, for a wait whose end is not the usual timeout."""


def control_address(word: int) -> int:
    """The L1 address of a control word."""
    return QUEUE_BASE + 4 * word


def status_address(processor: int, word: int) -> int:
    """The L1 address of a word of a processor's status slot."""
    return QUEUE_BASE + queue.status_offset(processor) + 4 * word


def precondition_address(index: int, capacity: int) -> int:
    """The L1 address of a descriptor's precondition, which is in a table beside the ring."""
    return QUEUE_BASE + queue.precondition_offset(index % capacity)


def signal(job: Job, field: str, target: Endpoint, address: int, value: int) -> None:
    """Store a semaphore word. Whoever waits for it is ordered after this core's earlier work."""
    chip, clock = job.state.chip, dict(job.monitor.clock)
    _touch_word(job, Access(field, True, target, [(address, address + 4)]))
    before = chip.peek_word(target, address)
    job.state.serialize(clock)
    semaphore, after = chip.semaphores[target, address], value % (1 << 32)
    semaphore.change(job.core, before, after, clock)
    join(clock, semaphore.needed_for(after))
    chip.store_word(target, address, after, clock)


def semaphore_post(job: Job) -> None:
    """Add a3 to the word at a2 of core (a0, a1)."""
    d = job.descriptor
    target = on_noc(d.a0, d.a1)
    _touch_word(job, Access("a2", False, target, [(d.a2, d.a2 + 4)]))
    signal(job, "a2", target, d.a2, job.state.chip.peek_word(target, d.a2) + d.a3)


def semaphore_wait(job: Job) -> Iterator[Wait]:
    """Wait until the word at a0 reaches a1."""
    d = job.descriptor
    _touch_word(job, Access("a0", False, job.core, [(d.a0, d.a0 + 4)]))
    while (value := job.state.chip.peek_word(job.core, d.a0)) < d.a1:
        cause = f"waits for the word at {d.a0:#x}, now {value}, to reach {d.a1}"
        yield Wait(cause, "a0", bounded=d.a2 != 0)
    join(job.monitor.clock, job.state.chip.semaphores[job.core, d.a0].needed_for(d.a1))


def _touch_word(job: Job, access: Access) -> None:
    """Trace an access to a semaphore, and check that it was initialised. It cannot race."""
    job.trace.accesses.append(access)
    job.monitor.report_issues(access, job.sanitizer.check_contents(access))


def precondition(job: Job) -> Iterator[Wait]:
    """Wait for the producer core that the descriptor's precondition names, if it has one."""
    address = precondition_address(job.trace.index, job.state.capacity)
    index, packed, count, nonce = job.state.chip.peek_words(job.core, address, 4)
    if packed >> 16 != queue.PRECONDITION_TAG or index != job.trace.index:
        return
    producer = queue.producer_of(packed)
    if not queue.is_valid_precondition(packed, count, nonce):
        job.refuse(f"bad precondition: core {producer}, count {count}, nonce {nonce:#x}")
    seen = 0
    while True:
        start = control_address(ControlWord.COMPLETED_COUNT)
        done, token, state = job.state.chip.peek_words(producer, start, 3)
        if state == POISON or (seen and not has_reached(done, seen)):
            job.refuse(f"the producer {producer} never started, or its count went back")
        if has_reached(done, count):
            break
        seen = done
        yield Wait(f"waits for core {producer} to complete {count}, now {done}", "precondition")
    if token != queue.token(nonce, (done - 1) % (1 << 32)):
        job.refuse(f"the token of producer {producer} is not from nonce {nonce:#x}")
    if producer in job.state.chip.cores:
        join(job.monitor.clock, job.state.chip.cores[producer].clock_at(count))


def pull(job: Job, learnt: Clock) -> Iterator[Wait]:
    """Delay completion until the other cores of the pull table have reached sequence a4.

    The work that this waits for is merged into the clock `learnt`.
    """
    wanted, target = job.descriptor.a3 & _PULL_COUNT_MASK, job.descriptor.a4
    if wanted <= 1 or job.descriptor.a3 & _PULL_SKIP:
        return
    table = QUEUE_BASE + queue.PULL_TABLE_OFFSET
    magic, listed, *packed = job.state.chip.peek_words(job.core, table, 2 + MOST_PULLED)
    if magic != queue.PULL_MAGIC or wanted > min(listed, MOST_PULLED):
        cause = f"a pull of {wanted} members, from a table with magic {magic:#x} and {listed}"
        job.refuse(cause, field="a3", by_writer=True)
    for member in map(on_noc_packed, packed[1:wanted]):
        address = control_address(ControlWord.GROUP_DONE)
        while not has_reached(done := job.state.chip.peek_word(member, address), target):
            cause = f"pulls core {member} for sequence {target}, now {done}"
            yield Wait(cause, "a4", by_writer=True)
        _learn_from_member(job, member, learnt)


def _learn_from_member(job: Job, member: Endpoint, learnt: Clock) -> None:
    """Order a pull after a member's work, or report that its sequence word is stale."""
    other = job.state.chip.cores.get(member)
    address = control_address(ControlWord.GROUP_DONE)
    if other and other.group_done == job.state.chip.peek_word(member, address):
        join(learnt, other.completions.reaching(job.descriptor.a4))
        return
    job.report(
        Kind.STALE_GROUP,
        f"the pull passes on a word 56 that no completion of core {member} wrote",
        at=job.port("a4", *member, address),
    )


def post(job: Job) -> None:
    """Write this completion's token and then its sequence number to the group's first core."""
    launch, descriptor = job.state.launch, job.descriptor
    if launch.group_address and descriptor.a5:
        slot = launch.group_address + 4 * (GROUP_HEADER_WORDS + 2 * launch.member)
        known = job.state.clock_at(job.state.completed)
        job.state.chip.store_word(on_noc(*launch.group), slot + 4, descriptor.token, known)
        job.state.chip.store_word(on_noc(*launch.group), slot, descriptor.a5, known)
