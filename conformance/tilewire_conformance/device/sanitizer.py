"""The sanitizer: it finds stray, uninitialised and racing accesses, which a card lets pass.

It only watches, and never changes a result.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator
from operator import attrgetter
from typing import Any

from tilewire.families import queue
from tilewire.staging import Buffer, Endpoint
from tilewire.tiles import TileFormat
from tilewire_conformance.device.clocks import Clock
from tilewire_conformance.device.findings import FATAL, Finding, Kind
from tilewire_conformance.device.ordering import AccessEvent, AccessHistory
from tilewire_conformance.device.runs import RunSet
from tilewire_conformance.device.trace import Access

Issue = tuple[str, int, str]
"""A kind, an address and a message. Whoever made the access adds the descriptor and field."""

RING, BLOCK = "ring entry", "parameter block"
"""The operand names of a core's own reads of a descriptor and of its block."""
_MOST_FINDINGS = 1000
_start = attrgetter("address")
_RACES = {RING: Kind.RING_OVERWRITTEN, BLOCK: Kind.SLOT_OVERWRITTEN}


class Sanitizer:
    """Tracks the allocations, who wrote which bytes, and the accesses that may still race."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.suspicions: dict[Hashable, Finding] = {}
        """Findings that a later access may still withdraw, by the key that withdraws each."""
        self.notes: dict[Hashable, Any] = {}
        """What kernels remember between descriptors. Each has it as `Job.notes`."""
        self.cores: set[Endpoint] = set()
        """The endpoints that have a queue region, and so are cores and not DRAM banks."""
        self.allows_undeclared = False
        """Whether accesses may go anywhere, as they may until an outside host declares a buffer."""
        self.history = AccessHistory()
        self.written: defaultdict[Endpoint, RunSet] = defaultdict(RunSet)
        self.from_host: defaultdict[Endpoint, RunSet] = defaultdict(RunSet)
        """The written bytes whose last writer was the host."""
        self.tile_outputs: defaultdict[tuple[Endpoint, TileFormat], RunSet] = defaultdict(RunSet)
        """What descriptors have written as tiles. It is kept only while the host is watched."""
        self._buffers: defaultdict[Endpoint, list[Buffer]] = defaultdict(list)
        self._seen: set[Hashable] = set()

    def report(self, finding: Finding) -> None:
        """Record a finding, unless it is a repeat, or is not fatal and there are too many."""
        key = (finding.kind, finding.core, finding.descriptor, finding.field, finding.rule)
        if key not in self._seen and (finding.kind in FATAL or len(self.findings) < _MOST_FINDINGS):
            self._seen.add(key)
            self.findings.append(finding)

    def declare(self, buffer: Buffer) -> None:
        """Record an allocation. It replaces any that it overlaps, as when memory is reused."""
        buffers = self._buffers[buffer.endpoint]
        first = bisect_right(buffers, buffer.address, key=attrgetter("end"))
        last = bisect_left(buffers, buffer.end, key=_start)
        earlier: list[Hashable] = [buffer.endpoint, *(old.name for old in buffers[first:last])]
        self.history.inherit(buffer.name, earlier, [(buffer.address, buffer.end)])
        buffers[first:last] = [buffer]
        self.allows_undeclared = False

    def buffer_at(self, endpoint: Endpoint, address: int) -> Buffer | None:
        """The allocation that holds an address, or None."""
        buffers = self._buffers[endpoint]
        at = bisect_right(buffers, address, key=_start)
        return buffers[at - 1] if at and address < buffers[at - 1].end else None

    def check_place(
        self, access: Access, base: int, tile_format: TileFormat | None
    ) -> Iterator[Issue]:
        """Check an access's alignment, bounds and tile format against its operand's allocation.

        That is the allocation which holds `base`, the address at which the operand starts.
        """
        endpoint, verb = access.endpoint, _verb(access)
        if base % (alignment := self._alignment(access)):
            yield Kind.MISALIGNED, base, f"{verb} from an address that is not {alignment}-aligned"
        home = self.buffer_at(endpoint, base)
        if home is None:
            if not self.allows_undeclared:
                yield self._unallocated(access, base)
            elif (stray := first_outside(access, 0, self._memory_bytes(endpoint))) is not None:
                yield Kind.OUTSIDE_ALLOCATION, stray, f"{verb} past the end of that memory"
            return
        if (stray := first_outside(access, home.address, home.end)) is not None:
            if other := self._first_other(access, home):
                yield Kind.OTHER_OPERAND, other[1], f"{verb} past {home.name}, into {other[0]}"
            else:
                limits = f"{home.address:#x}..{home.end:#x}"
                yield Kind.OUTSIDE_ALLOCATION, stray, f"{verb} outside {home.name} ({limits})"
        if tile_format is None or home.tile_format is None:
            return
        if tile_format != home.tile_format:
            held = f"{home.name} holds {home.tile_format}"
            yield Kind.WRONG_FORMAT, base, f"{verb} as {tile_format} tiles, and {held}"
        elif (base - home.address) % tile_format.size_bytes:
            yield Kind.MISALIGNED, base, f"{verb} from the middle of a tile of {home.name}"

    def host_accessed(self, event: AccessEvent, clock: Clock) -> None:
        """Record a read or a write of the host's, and report the descriptors that race with it."""
        endpoint, runs = event.access.endpoint, event.access.runs
        if event.access.is_write:
            self.written[endpoint].add(runs)
            self.from_host[endpoint].add(runs)
        elif not self.written[endpoint].touches(*runs[0]):
            self._suspect_unwritten(endpoint, *runs[0])
        elif self.written[endpoint].first_missing(runs) is not None:
            self._suspect_missing_tiles(endpoint, *runs[0])
        for (kind, address, message), other in self.races(event, clock, exclusive=False):
            index = other.trace.index if other.trace else None
            field = other.access.operand
            core = other.trace.core if other.trace else None
            self.report(Finding(kind, message, core, index, field, endpoint, address))

    def check_contents(self, access: Access) -> Iterator[Issue]:
        """Check that a read finds only written bytes, or record the bytes of a write."""
        endpoint, runs = access.endpoint, access.runs
        if not access.is_write:
            if (address := self.written[endpoint].first_missing(runs)) is not None:
                yield Kind.NEVER_WRITTEN, address, f"{_verb(access)} where nothing was ever written"
            return
        self.written[endpoint].add(runs)
        self.from_host[endpoint].discard(runs)
        if (
            endpoint in self.cores
            and runs[-1][1] > queue.QUEUE_BASE
            and runs[0][0] < queue.L1_BYTES
        ):
            address = max(runs[0][0], queue.QUEUE_BASE)
            yield Kind.QUEUE_OVERWRITTEN, address, f"{_verb(access)} in a core's queue region"

    def races(
        self, event: AccessEvent, clock: Clock, exclusive: bool
    ) -> Iterator[tuple[Issue, AccessEvent]]:
        """Yield an issue for each earlier access that this one races with, and then record it."""
        for place in self._places(event.access):
            for other, address in self.history.conflicts(place, event, clock):
                if race := _race(event, other, exclusive=exclusive):
                    if race[0] == Kind.READ_BEFORE_COMPLETION:  # which explains an empty read
                        self.suspicions.pop((other.access.endpoint, *other.access.runs[0]), None)
                    yield (race[0], address, race[1]), other
            self.history.record(place, event)

    def _suspect_unwritten(self, endpoint: Endpoint, start: int, end: int) -> None:
        """Note a read of the host's that finds no written byte. A race may yet explain it."""
        is_in_queue_region = queue.QUEUE_BASE <= start < end <= queue.L1_BYTES
        if is_in_queue_region and not self.buffer_at(endpoint, start):
            return  # a look at a core's queue before any launch
        message = f"the host reads {end - start} bytes, and nothing ever wrote any of them"
        self._suspect(endpoint, (start, end), (start, end), message)

    def _suspect_missing_tiles(self, endpoint: Endpoint, start: int, end: int) -> None:
        """Note a gap of a tile or more in a result, as a wrong pitch or a lost slice leaves."""
        sizes = [
            tile_format.size_bytes
            for (at, tile_format), outputs in self.tile_outputs.items()
            if at == endpoint and outputs.touches(start, end)
        ]
        if not sizes:
            return
        gaps = RunSet()
        gaps.add([(start, end)])
        gaps.discard(self.written[endpoint].runs())
        if gap := next((run for run in gaps.runs() if run[1] - run[0] >= max(sizes)), None):
            message = f"the host reads a result with {gap[1] - gap[0]} bytes that nothing wrote"
            self._suspect(endpoint, (start, end), gap, message)

    def _suspect(
        self, endpoint: Endpoint, read: tuple[int, int], gap: tuple[int, int], message: str
    ) -> None:
        for other, written in self.written.items():
            if written.touches(*gap) and not self.from_host[other].touches(*gap):
                message += f"; a descriptor wrote these addresses in {other}"
        if len(self.suspicions) < _MOST_FINDINGS:
            finding = Finding(Kind.NEVER_WRITTEN, message, endpoint=endpoint, address=gap[0])
            self.suspicions[endpoint, *read] = finding

    def _places(self, access: Access) -> list[Hashable]:
        """The places under which an access is recorded: its allocations, or its queue slots.

        Only accesses of one place are compared with each other, which keeps the search short.
        """
        endpoint, low, high = access.endpoint, access.runs[0][0], access.runs[-1][1]
        slots: list[Hashable] = []
        if endpoint in self.cores:
            first = max(low, queue.QUEUE_BASE) // queue.BLOCK_BYTES
            last = (min(high, queue.L1_BYTES) - 1) // queue.BLOCK_BYTES
            slots = [(endpoint, slot) for slot in range(first, last + 1)]
            if low >= queue.QUEUE_BASE and high <= queue.L1_BYTES:
                return slots
        home = self.buffer_at(endpoint, low)
        if home and high <= home.end:
            return [home.name]
        touched = [b.name for b in self._buffers[endpoint] if b.address < high and low < b.end]
        return [endpoint, *touched, *slots]

    def _alignment(self, access: Access) -> int:
        if access.endpoint in self.cores:
            return 4
        return queue.L1_ALIGNMENT if access.is_write else queue.DRAM_ALIGNMENT

    def _memory_bytes(self, endpoint: Endpoint) -> int:
        return queue.L1_BYTES if endpoint in self.cores else queue.DRAM_BANK_BYTES

    def _unallocated(self, access: Access, base: int) -> Issue:
        """The issue of an operand that starts in no allocation, or in another bank's."""
        for endpoint in list(self._buffers):
            if meant := self.buffer_at(endpoint, base):
                elsewhere = f"{meant.name} has this address in {endpoint}"
                return Kind.WRONG_BANK, base, f"{_verb(access)} in no allocation; {elsewhere}"
        return Kind.OUTSIDE_ALLOCATION, base, f"{_verb(access)} in no allocation"

    def _first_other(self, access: Access, home: Buffer) -> tuple[str, int] | None:
        """The name of the first other allocation that an access reaches, and the address there."""
        for other in self._buffers[access.endpoint]:
            if other is home:
                continue
            for start, end in access.runs:
                if start < other.end and other.address < end:
                    return other.name, max(start, other.address)
        return None


def first_outside(access: Access, low: int, high: int) -> int | None:
    """The lowest address of an access that is outside `low` up to `high`, or None."""
    if access.runs[0][0] < low:
        return access.runs[0][0]
    if access.runs[-1][1] <= high:
        return None
    return next(max(start, high) for start, end in access.runs if end > high)


def _verb(access: Access) -> str:
    return f"{access.operand} is {'written' if access.is_write else 'read'}"


def _race(event: AccessEvent, other: AccessEvent, *, exclusive: bool) -> tuple[str, str] | None:
    """The kind and message for two unordered accesses, or None if one core does them in order."""
    access, both_write = event.access, event.access.is_write and other.access.is_write
    for fetch in (event, other):
        if fetch.access.operand in _RACES and not fetch.access.is_write:
            what = f"the {fetch.access.operand} of {fetch.trace}"
            return _RACES[fetch.access.operand], f"{what} is overwritten before it has completed"
    for read, write in ((event, other), (other, event)):
        if read.actor is None and not read.access.is_write:
            what = f"the {write.access.operand} of {write.trace}"
            return Kind.READ_BEFORE_COMPLETION, f"the host reads {what} before it sees it complete"
    if event.actor == other.actor:
        # The reader runs ahead of the writer, but neither overtakes itself or a plain store.
        repeats = access.runs == other.access.runs
        in_order = access.is_write and not (exclusive and both_write and not repeats)
        if in_order or (access.endpoint == event.actor and not other.is_streamed):
            return None
    if both_write and event.trace and other.trace:
        return Kind.OVERLAPPING_SLICES, f"{_verb(access)} over bytes that {other}"
    kind = Kind.UNORDERED_WRITE if access.is_write else Kind.UNORDERED_READ
    wait = "SERIALIZE or await" if event.actor == other.actor else "await"
    return kind, f"{_verb(access)} with no {wait} to order it against what {other}"
