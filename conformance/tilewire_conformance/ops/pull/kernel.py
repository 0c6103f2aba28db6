"""PULL: run a program's entries, which write other cores' queues and wait for them.

The completion of a PULL orders the host after only the work that its AWAIT entries waited for. A
write that no flush follows may still be in flight, so the sanitizer orders nothing after it. A
mistake in the program that the card's kernel does not check is a `pull-hazard` finding.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

from tilewire.families import queue
from tilewire.families.puller import program
from tilewire.families.puller.blocks import Pull, RowCopy
from tilewire.families.puller.program import Entry, EntryKind, HeaderWord, PullError
from tilewire.families.queue import COORDINATE_LIMIT, ControlWord
from tilewire.staging import Endpoint
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.device.forwarding import Forwarder
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.memory import on_noc_packed
from tilewire_conformance.device.waits import Wait, control_address
from tilewire_conformance.ops.puller.movers import copy_rows

PULL_HAZARD = "pull-hazard"
_WORD = 1 << 32
_MOST_DESTINATIONS = 4


class _Target(NamedTuple):
    """A queue, or a group of cores that share one queue's nonce and mask."""

    word: int
    """What a dry run logs for it: the queue's xy, or the group's target word."""
    nonce: int = 0
    mask: int = 0
    group: Sequence[int] = ()
    """x low, y low, x high, y high, and the number of destinations."""


def run(job: Job) -> Iterator[Wait]:
    """Execute one descriptor."""
    job.serialize()
    return _Replay(job).segments()


def patched(entry: Entry, step: int) -> list[int]:
    """A copy of an entry's payload, advanced to a step. A patch beyond its end is lost."""
    words = list(entry.payload)
    for index, increment in entry.patches:
        if index < len(words):
            words[index] = (words[index] + increment * step) % _WORD
    return words


class _Replay:
    """The state of one PULL while it runs its segments."""

    def __init__(self, job: Job):
        self._job, self._noc = job, Forwarder(job)
        self._block: Pull = job.block
        self._program = job.local("program", self._block.program_address)
        self._header = self._read(0, program.HEADER_BYTES // 4)
        self._offset = self._logged_bytes = 0
        self._awaited = ""
        self._heads: list[tuple[_Target, int]] = []
        # Each of these two faults happens at most once in a PULL.
        self._spoils_token = bool(self._block.red_token)
        self._shortens_group = bool(self._block.red_short_group)

    def segments(self) -> Iterator[Wait]:
        if self._header[HeaderWord.MAGIC] != program.MAGIC:
            self._fail(PullError.MAGIC, f"the magic is {self._header[HeaderWord.MAGIC]:#x}")
        for number in range(self._block.first_segment, self._block.last_segment + 1):
            if number >= self._header[HeaderWord.SEGMENT_COUNT]:
                self._fail(PullError.SEGMENT, f"the program has no segment {number}")
            (start,) = self._read(self._header[HeaderWord.SEGMENT_TABLE] + 4 * number, 1)
            yield from self._segment(start)
        self._finish(PullError.NONE)

    def _segment(self, start: int) -> Iterator[Wait]:
        ends_with_wait = bool(self._block.lazy_heads)
        for offset, entry in program.entries(self._read, start):
            self._offset = offset
            self._store(HeaderWord.LAST_ENTRY, self._offset)
            if any(index >= len(entry.payload) for index, _ in entry.patches):
                self._hazard("a patch lies beyond the entry's payload")
            match entry.kind:
                case EntryKind.WRITE | EntryKind.WRITE_DIRECT:
                    self._write(entry)
                    ends_with_wait |= entry.kind == EntryKind.WRITE_DIRECT
                case EntryKind.RING:
                    self._ring(entry)
                case EntryKind.PRECOND:
                    self._precondition(entry)
                case EntryKind.HEAD:
                    self._head(entry)
                case EntryKind.AWAIT:
                    self._flush()
                    yield from self._await(entry)
                case EntryKind.ROW_COPY:
                    self._row_copy(RowCopy(**entry.operands))
                case EntryKind.FLUSH | EntryKind.SEGMENT | EntryKind.END:
                    self._flush()
                case _:
                    self._fail(PullError.ENTRY, f"there is no entry of type {entry.kind}")
        if ends_with_wait:
            self._noc.wait_for_writes()

    def _write(self, entry: Entry) -> None:
        words = patched(entry, 0 if self._block.red_no_patches else self._block.step)
        xy, address = entry.operands["xy"], entry.operands["address"]
        if address % 4 or (len(words) > 1 and address % queue.L1_ALIGNMENT):
            self._hazard(f"{address:#x} is not aligned for a NoC write")
        if entry.kind == EntryKind.WRITE or not self._block.dry_run:
            self._send(EntryKind.WRITE, _Target(xy), address, words)

    def _ring(self, entry: Entry) -> None:
        target = self._target(entry.operands["target"])
        first = entry.counter("index", self._block.step)
        words = patched(entry, self._block.step)
        count = 4 * len(words) // queue.DESCRIPTOR_BYTES
        words[1::8] = [queue.token(target.nonce, first + n) for n in range(count)]
        if self._spoils_token and words:
            words[1] ^= 1
        self._spoils_token = False
        if self._shortens_group and target.group and target.group[-1] >= 2:
            x_low, y_low, x_high, y_high, size = target.group
            target = target._replace(group=(x_low, y_low, x_high - 1, y_high, size - 1))
            self._shortens_group = False
        if (first & target.mask) + count > target.mask + 1:
            self._hazard("a RING does not wrap, so its last descriptors land beyond the ring")
        if 4 * len(words) > program.SCRATCH_BYTES:
            self._hazard("the descriptors overrun the scratch")
        offset = queue.RING_OFFSET + queue.DESCRIPTOR_BYTES * (first & target.mask)
        self._send(EntryKind.RING, target, (queue.QUEUE_BASE + offset) % _WORD, words)

    def _precondition(self, entry: Entry) -> None:
        target = self._target(entry.operands["target"])
        producer = self._queue(entry.operands["producer"])
        x, y = queue.unpack_xy(producer.word)
        if max(x, y) >= COORDINATE_LIMIT:
            self._fail(PullError.ENTRY, f"a PRECOND's producer is at ({x}, {y})")
        index, count = (entry.counter(name, self._block.step) for name in ("index", "count"))
        words = [index, queue.producer_word(x, y), count, producer.nonce]
        offset = queue.precondition_offset(index & target.mask)
        self._send(EntryKind.PRECOND, target, (queue.QUEUE_BASE + offset) % _WORD, words)

    def _head(self, entry: Entry) -> None:
        if len(self._heads) == program.MOST_PENDING_HEADS:
            self._flush()
        target = self._target(entry.operands["target"])
        self._heads.append((target, entry.counter("head", self._block.step)))

    def _flush(self) -> None:
        """Heads go out only once the blocks and descriptors before them have landed."""
        if not self._heads:
            return
        self._noc.wait_for_writes()
        for target, head in self._heads:
            self._send(EntryKind.HEAD, target, control_address(ControlWord.HEAD), [head])
        self._heads.clear()
        if not self._block.lazy_heads:
            self._noc.wait_for_writes()

    def _await(self, entry: Entry) -> Iterator[Wait]:
        if self._block.red_no_await:
            return
        target = self._queue(entry.operands["queue"])
        wanted = entry.counter("count", self._block.step)
        if self._block.dry_run:
            address = control_address(ControlWord.COMPLETED_COUNT)
            self._log(EntryKind.AWAIT, target, address, [wanted])
            return
        core = on_noc_packed(target.word)
        while True:
            count, token, state = self._noc.completion(core)
            self._store(HeaderWord.AWAITED_COUNT, count)
            if count >= wanted:  # unlike a precondition, this does not survive a counter's wrap
                break
            cause = f"waits for core {core} to complete {wanted}, now {count}"
            self._awaited = cause
            yield Wait(cause, "program_address", bounded=True, give_up=self._time_out)
        if state == queue.POISON:
            self._fail(PullError.AWAIT_POISON, f"core {core} never started")
        if token != queue.token(target.nonce, (count - 1) % _WORD):
            self._fail(PullError.AWAIT_TOKEN, f"core {core}'s token is not from {target.nonce:#x}")
        self._noc.learn_of(core, wanted)

    def _time_out(self) -> NoReturn:
        self._fail(PullError.AWAIT_TIMEOUT, f"an AWAIT {self._awaited}")

    def _row_copy(self, block: RowCopy) -> None:
        self._flush()
        if self._block.dry_run:
            return
        if max(block.source_row, block.destination_row) >= TILE_ROWS:
            self._fail(PullError.ENTRY, "a ROWCOPY has a row above 31")
        self._noc.wait_for_writes()
        copy_rows(self._job, block)

    def _send(self, kind: EntryKind, target: _Target, address: int, words: list[int]) -> None:
        if self._block.dry_run:
            self._log(kind, target, address, words)
            return
        cores = (
            self._members(kind, target.group, words)
            if target.group
            else [on_noc_packed(target.word)]
        )
        if not words:
            self._hazard("a write of no bytes, which is suspected of crashing a card")
        for core in cores:
            self._noc.write(kind.name.lower(), core, address, words)

    def _members(self, kind: EntryKind, group: Sequence[int], words: list[int]) -> list[Endpoint]:
        x_low, y_low, x_high, y_high, size = group
        is_rectangle = x_low <= x_high < COORDINATE_LIMIT and y_low <= y_high < COORDINATE_LIMIT
        if not (is_rectangle and size and words):
            error = PullError.INLINE if kind == EntryKind.HEAD else PullError.ENTRY
            self._fail(error, f"the multicast of a {kind.name} is refused")
        places = ((x, y) for y in range(y_low, y_high + 1) for x in range(x_low, x_high + 1))
        cores = [core for core in places if core != self._job.core]
        if size != len(cores) or size > _MOST_DESTINATIONS:
            self._hazard(f"a group of {len(cores)} cores counts {size}; they must agree, up to 4")
        return cores

    def _log(self, kind: EntryKind, target: _Target, address: int, words: list[int]) -> None:
        record = [kind, target.word, address, len(words), *words]
        if self._logged_bytes + 4 * len(record) > self._header[HeaderWord.LOG_BYTES]:
            error = PullError.INLINE if kind == EntryKind.HEAD else PullError.LOG_FULL
            self._fail(error, "the log is full")
        log = self._job.local("log", self._header[HeaderWord.LOG_ADDRESS])
        log.write(
            b"".join(word.to_bytes(4, "little") for word in record), offset=self._logged_bytes
        )
        self._logged_bytes += 4 * len(record)

    def _target(self, word: int) -> _Target:
        if not word & program.GROUP_FLAG:
            return self._queue(word)
        index, *group, _, _ = self._row(HeaderWord.GROUP_COUNT, word & 0xFFFF, program.GROUP_WORDS)
        return self._queue(index)._replace(word=word, group=group)

    def _queue(self, index: int) -> _Target:
        xy, nonce, mask, _ = self._row(HeaderWord.QUEUE_COUNT, index, program.QUEUE_WORDS)
        return _Target(xy, nonce, mask)

    def _row(self, count_word: HeaderWord, index: int, width: int) -> list[int]:
        """A row of the table whose length and offset are at `count_word` and after it."""
        if index >= self._header[count_word]:
            self._hazard(f"index {index} is beyond the {count_word.name.lower()}")
        return self._read(self._header[count_word + 1] + 4 * width * index, width)

    def _read(self, offset: int, count: int) -> list[int]:
        words: list[int] = self._program.read_words(count, offset=offset).tolist()
        return words

    def _store(self, word: HeaderWord, value: int) -> None:
        self._program.write(value.to_bytes(4, "little"), offset=4 * word)

    def _hazard(self, cause: str) -> None:
        self._job.report(PULL_HAZARD, cause, at=self._program, offset=self._offset)

    def _finish(self, error: PullError) -> None:
        self._store(HeaderWord.ERROR, error)
        self._store(HeaderWord.LOGGED_BYTES, self._logged_bytes)

    def _fail(self, error: PullError, cause: str) -> NoReturn:
        """End the kernel. The writes so far stay, and the pending heads are dropped."""
        self._finish(error)
        where = f"pull error {error.value}, {error.name}, at offset {self._offset:#x}"
        self._job.refuse(f"{cause} ({where})", field="program_address")


KERNEL = Kernel(run)
