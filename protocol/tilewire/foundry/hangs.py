"""Diagnose why a queue is not finishing its work, as far as one dump can show it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tilewire.families import queue
from tilewire.families.opcodes import PROCESSOR_COUNTS, Opcode
from tilewire.families.queue import POISON, QUEUE_BASE, ErrorCode, NormRoleRefusal, State
from tilewire.foundry.ring import COUNTER_RANGE, Ring, RingEntry, ahead, name_in
from tilewire.layout import Level

_PULL_COUNT_MASK, _PULL_SKIP = (1 << 30) - 1, 1 << 31

_ERRORS = {
    ErrorCode.BAD_MAGIC: "The kernel did not find the magic at its control address.",
    ErrorCode.BAD_OPCODE: "The loaded program does not implement the opcode.",
    ErrorCode.IDLE_TIMEOUT: "The queue stayed empty until the idle limit ran out.",
    ErrorCode.SEM_WAIT_TIMEOUT: "A semaphore wait, a precondition or a pull ran out.",
    ErrorCode.BAD_CAPACITY: "The launch arguments disagree with the control block's capacity.",
    ErrorCode.CB_WAIT_TIMEOUT: "A wait on a circular buffer, or on another processor, ran out.",
    ErrorCode.BAD_PARAMETERS: "The kernel refused a descriptor's parameters, or its launch.",
    ErrorCode.COOP_ROLE_MISMATCH: "The block's cooperation differs from the core's launch role.",
    ErrorCode.COOP_WRITE_POINTER: "The cooperating cores' buffer positions drifted apart.",
    ErrorCode.COOP_RENDEZVOUS: "A cooperating core did not arrive in time.",
    ErrorCode.COOP_ISSUE: "The NoC refused a multicast.",
    ErrorCode.COOP_BAD_PARTITION: "The cooperative set-up was illegal at launch.",
    ErrorCode.MOE_EXPERT_INDEX: "An expert index is out of range, or has no routing slot.",
}
_NORM_ROLE_REASONS = {
    NormRoleRefusal.BAD_MAGIC: "the block's magic is wrong",
    NormRoleRefusal.BAD_TABLE: "the schedule table's magic, member or checksum is wrong",
    NormRoleRefusal.BAD_STEP: "the step is not the one that is due, counted from the launch",
    NormRoleRefusal.BAD_KIND: "the kind is not the schedule's, or only step 0 may be a LOAD",
    NormRoleRefusal.BAD_SHAPE: "the table's counts are out of range, or the block's differ",
}
_HAS_RUN = set(State) - {State.POISON}
_RUNNING = _HAS_RUN - {State.EXIT}


class Diagnosis(NamedTuple):
    """Something wrong with a queue."""

    name: str
    meaning: str
    remedy: str


def diagnose(ring: Ring) -> list[Diagnosis]:
    """Every finding, the likeliest cause of a hang first. Empty if all published work is done."""
    if damage := list(_damage(ring)):
        return damage
    causes = [*_host_faults(ring), *_errors(ring), *_never_ran(ring), *_left_running(ring)]
    if ring.outstanding > 0:
        causes += _waits(ring)
        if not causes:
            causes.append(_still_running(ring))
    return [*causes, *_completion(ring)]


def _damage(ring: Ring) -> Iterator[Diagnosis]:
    """Faults after which nothing else in the dump can be trusted: a wrong magic or capacity."""
    magic = ring.control["magic"]
    if magic != queue.MAGIC:
        is_swapped = magic.to_bytes(4, "big") == queue.MAGIC.to_bytes(4, "little")
        yield Diagnosis(
            "bad-magic",
            f"Word 0 is {magic:#010x}, not the magic {queue.MAGIC:#010x}.",
            "The dump's bytes are reversed; see --byte-order."
            if is_swapped
            else f"Check that the dump starts at {QUEUE_BASE:#x} (see --base), and that the host "
            "initialised the queue.",
        )
    elif not ring.has_legal_capacity:
        yield Diagnosis(
            "bad-capacity",
            f"The capacity is {ring.capacity}, which is not a power of two from 2 up.",
            "Initialise the queue with 8, 16 or 64.",
        )


def _host_faults(ring: Ring) -> Iterator[Diagnosis]:
    """Mistakes that the host made in setting up the queue or publishing descriptors."""
    if ring.capacity > queue.MAX_CAPACITY:
        yield Diagnosis(
            "ring-overlaps-sidecar",
            f"A ring of {ring.capacity} runs into the sidecar, where the reader writes.",
            f"Use a capacity of at most {queue.MAX_CAPACITY}.",
        )
    if ring.outstanding > ring.capacity:
        yield Diagnosis(
            "ring-overrun",
            f"{ring.outstanding} descriptors are outstanding in a ring of {ring.capacity}, so the "
            "host overwrote some before they ran.",
            "Keep head - completed_count at or below the capacity.",
        )
    if ahead(ring.head, ring.tail) < 0 or ahead(ring.tail, ring.completed) < 0:
        yield Diagnosis(
            "counters-out-of-order",
            f"Head {ring.head}, tail {ring.tail} and completed_count {ring.completed} should "
            "never rise in that order.",
            "Stop the kernel before initialising the queue; or dump again, if it was running.",
        )
    yield from _tokens(ring)


def _tokens(ring: Ring) -> Iterator[Diagnosis]:
    """Find stale or unpublished descriptors by their tokens, which all derive from one nonce."""
    tokens = {n: e.descriptor.block.token for n, e in ring.entries.items() if e.descriptor}
    nonces = Counter(token ^ queue.token(0, number) for number, token in tokens.items())
    if not nonces:
        return
    nonce, count = nonces.most_common(1)[0]
    stale = [number for number, token in tokens.items() if token != queue.token(nonce, number)]
    if stale and count > len(stale):
        yield Diagnosis(
            "stale-descriptor",
            f"The token of descriptor {stale[0]} does not follow from the nonce {nonce:#x}, as the "
            "others' do: its slot holds something older, or was overwritten.",
            "Write the block, then the descriptor, and head last.",
        )
    following = ring.descriptor_at(ring.head)
    if following and following.token == queue.token(nonce, ring.head):
        yield Diagnosis(
            "not-published",
            f"Descriptor {ring.head} is in its slot, but head was not moved past it.",
            "Write head after the descriptors.",
        )


def _errors(ring: Ring) -> Iterator[Diagnosis]:
    """The errors that the kernel or one of its processors has reported."""
    code = ring.control["error"]
    if code:
        entry = ring.entries.get(ring.tail)
        is_about_entry = code not in (
            ErrorCode.BAD_MAGIC,
            ErrorCode.IDLE_TIMEOUT,
            ErrorCode.BAD_CAPACITY,
        )
        where = f" at {_called(entry)}" if entry and is_about_entry else ""
        yield Diagnosis(
            "kernel-error",
            f"The kernel exited{where} with {_error(code)}",
            _remedy(ring, code, entry if is_about_entry else None),
        )
    for name, status in ring.processors.items():
        # Before a processor has run, its slot holds whatever was there.
        # Once the reader has refused, the others wait for it until their spin limit.
        follows = code and status["error"] == ErrorCode.CB_WAIT_TIMEOUT
        if status["error"] not in (0, code) and status["state"] in _HAS_RUN and not follows:
            yield Diagnosis(
                "processor-error",
                f"The {name} stopped with {_error(status['error'])} Only the reader's error "
                "reaches the control block.",
                f"Look at descriptor {ring.completed}, the first that is not complete.",
            )


def _left_running(ring: Ring) -> Iterator[Diagnosis]:
    """Find processors that still run after the reader has exited with an error."""
    running = [name for name, status in ring.processors.items() if status["state"] in _RUNNING]
    running = [name for name in running if name != "reader" and name in _processors(ring)]
    if running and ring.control["state"] == State.EXIT and ring.control["error"]:
        yield Diagnosis(
            "processors-still-running",
            f"The reader has exited, and these still wait for it: {', '.join(running)}.",
            "Set stop_request, and wait until every status slot says EXIT. A launch on the core "
            "before then has wedged it.",
        )


def _processors(ring: Ring) -> tuple[str, ...]:
    """The processors that the core's program runs on, as far as the program is known."""
    return queue.PROCESSORS[: PROCESSOR_COUNTS.get(ring.program or "")]


def _relaunch(ring: Ring) -> str:
    """Advice on how to go on after an exit. Only the simple kernel can resume from any tail."""
    if ring.tail == ring.completed or ring.program == "simple":
        return "Launch the kernel again; it resumes where it stopped."
    return (
        f"Initialise the queue again and resend from descriptor {ring.completed}. A launch is "
        f"refused with error 7 while the tail, {ring.tail}, differs from the completed count."
    )


def _error(code: int) -> str:
    meaning = next((text for known, text in _ERRORS.items() if known == code), "")
    return f"error {code}, {name_in(ErrorCode, code)}. {meaning}".rstrip()


def _called(entry: RingEntry) -> str:
    return f"descriptor {entry.number} ({entry.name})"


def _remedy(ring: Ring, code: int, entry: RingEntry | None) -> str:
    if entry is None:
        is_launch = code == ErrorCode.BAD_PARAMETERS and ring.tail != ring.completed
        if code == ErrorCode.IDLE_TIMEOUT or is_launch:
            return _relaunch(ring)
        return "Check the launch arguments."
    if entry.name == "norm-role" and (reason := _norm_role_reason(ring)):
        return reason
    refusals = [p for p in entry.problems if p.level in (Level.HEADER, Level.DEVICE)]
    if refusals:
        return f"It breaks {refusals[0].name}: {refusals[0].meaning} {refusals[0].remedy}"
    if code == ErrorCode.BAD_OPCODE:
        return "Send it to a core that runs its program."
    if code in (ErrorCode.SEM_WAIT_TIMEOUT, ErrorCode.CB_WAIT_TIMEOUT):
        return "Find what it was waiting for; that stopped first."
    if entry.block and entry.block.unevaluated:
        return "No rule that could be evaluated refuses it; pass --build to evaluate the rest."
    if entry.block:
        return "No rule refuses it. Earlier descriptors may have left a buffer off its grid."
    return "Dump the block that it points at too."


def _norm_role_reason(ring: Ring) -> str:
    word = queue.NORM_ROLE_REASON_WORD
    (code,) = ring.l1.words(QUEUE_BASE + 4 * word, 1) or (0,)
    text = next((text for known, text in _NORM_ROLE_REASONS.items() if known == code), "")
    return text and f"Control word {word} has reason {code}, {NormRoleRefusal(code).name}: {text}."


def _never_ran(ring: Ring) -> Iterator[Diagnosis]:
    """Find a kernel, or single processors, that never started."""
    states = {name: status["state"] for name, status in ring.processors.items()}
    if ring.control["state"] == POISON:
        yield Diagnosis(
            "never-started",
            "The state is still the host's poison, so the kernel never ran on this core.",
            "Check that the program was loaded and the core released from reset.",
        )
    elif any(state in _HAS_RUN for name, state in states.items() if name != "reader"):
        # Nothing poisons the status slots, so one that never ran holds whatever was there. Unless
        # the program is known to have compute threads, one of those must show that it has them.
        has_compute = ring.program or any(states.get(n) in _HAS_RUN for n in queue.PROCESSORS[2:])
        expected = _processors(ring) if has_compute else queue.PROCESSORS[:2]
        for name in (n for n in expected if n in states and states[n] not in _HAS_RUN):
            yield Diagnosis(
                "processor-never-started",
                f"The {name} never ran, although other processors did.",
                "Check that its binary was loaded and that it was released from reset.",
            )


def _waits(ring: Ring) -> Iterator[Diagnosis]:
    """Reasons why published descriptors have not completed."""
    waiting, reading = ring.entries.get(ring.completed), ring.entries.get(ring.tail)
    previous = ring.entries.get((ring.completed - 1) % COUNTER_RANGE)
    has_exited = ring.control["state"] == State.EXIT and not ring.control["error"]
    ran_stop = previous is not None and previous.name == "stop"
    if ring.control["state"] == POISON:
        return
    if ring.control["stop_request"]:
        yield Diagnosis(
            "stop-requested",
            f"The host asked for a stop, which left {ring.outstanding} descriptors unfinished.",
            f"Wait for completion before stopping. To go on, clear the word. {_relaunch(ring)}",
        )
    elif has_exited and previous and ran_stop:
        yield Diagnosis(
            "published-after-stop",
            f"Descriptor {previous.number} ended the kernel, so those after it never ran.",
            _relaunch(ring),
        )
    for entry in (waiting,) if waiting is reading else (waiting, reading):
        if entry and entry.descriptor:
            yield from _waits_of(ring, entry)
    if has_exited and not ring.control["stop_request"] and not ran_stop:
        yield Diagnosis(
            "exited", "The kernel exited with no error and with work to do.", _relaunch(ring)
        )


def _waits_of(ring: Ring, entry: RingEntry) -> Iterator[Diagnosis]:
    """What one outstanding descriptor may be waiting for."""
    assert entry.descriptor is not None
    sent = entry.descriptor.block
    if any(problem.name == "reader-is-not-starved" for problem in entry.problems):
        yield Diagnosis(
            "reader-starved",
            f"In {_called(entry)}, a1 = {sent.a1} withholds fetches, so it never completes.",
            "Set a1 to 0.",
        )
    if sent.opcode == Opcode.SEM_WAIT and entry.number == ring.tail:
        held = ring.l1.words(sent.a0, 1)
        if held is None or held[0] < sent.a1:
            now = f"it holds {held[0]}" if held else "the dump does not hold that word"
            yield Diagnosis(
                "semaphore-wait",
                f"Descriptor {entry.number} waits for the word at {sent.a0:#x} to reach "
                f"{sent.a1}; {now}.",
                "Look at the core that should post to it.",
            )
    members = sent.a3 & _PULL_COUNT_MASK
    if sent.has_block and entry.number != ring.tail and members > 1 and not sent.a3 & _PULL_SKIP:
        yield Diagnosis(
            "pull-wait",
            f"The writer holds {_called(entry)} until {members - 1} other members reach sequence "
            f"{sent.a4}.",
            "Compare group_done on each member. A target from before a re-arm never comes.",
        )
    slot = entry.number % ring.capacity
    sidecar = ring.l1.words(QUEUE_BASE + queue.precondition_offset(slot), 4)
    if (
        sidecar
        and entry.number == ring.tail == sidecar[0]
        and sidecar[1] >> 16 == queue.PRECONDITION_TAG
    ):
        yield Diagnosis(
            "precondition-wait",
            f"Before {_called(entry)}, the reader waits for core ({sidecar[1] & 0xFF}, "
            f"{sidecar[1] >> 8 & 0xFF}) to complete {sidecar[2]} descriptors.",
            "Decode that core's queue.",
        )


def _still_running(ring: Ring) -> Diagnosis:
    """The diagnosis when work is outstanding and nothing else explains it."""
    entry = ring.entries.get(ring.completed)
    blocked = [
        f"the {name} is in {name_in(State, status['state'])}"
        for name, status in ring.processors.items()
        if status["state"] in (State.CB_WAIT_FRONT, State.CB_RESERVE_BACK)
    ]
    subject = _called(entry) if entry else f"descriptor {ring.completed}"
    if blocked:
        return Diagnosis(
            "buffer-wait",
            f"On {subject}, {' and '.join(blocked)}.",
            "If a second dump shows the same, the processors disagree on a count of pages.",
        )
    return Diagnosis(
        "in-progress",
        f"The kernel has not completed {subject}, and shows no error.",
        "Dump again: if the counters and heartbeats have not moved, it hangs there.",
    )


def _completion(ring: Ring) -> Iterator[Diagnosis]:
    """Check that the completed token belongs to the last completed descriptor."""
    last = ring.entries.get((ring.completed - 1) % COUNTER_RANGE)
    if last is None or last.descriptor is None:
        return
    # The token is written before the count, so a dump may catch it one ahead.
    current = ring.entries.get(ring.completed)
    allowed = [e.descriptor.block.token for e in (last, current) if e and e.descriptor]
    if ring.control["completed_token"] not in allowed:
        yield Diagnosis(
            "wrong-token",
            f"The completed token is {ring.control['completed_token']:#x}, but {_called(last)} "
            f"carries {allowed[0]:#x}, so the host's check fails.",
            "Look for a count left from an earlier run, or a slot that was rewritten.",
        )
