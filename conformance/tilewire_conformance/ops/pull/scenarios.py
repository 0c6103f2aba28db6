"""Hand-written vectors for PULL: what each entry writes, when heads go out, flags and errors.

Most programs write to cores that run nothing, so that what lands there stays to be read back.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewire.families import eltwise, fill, pull, queue
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.families.puller.blocks import RowCopy
from tilewire.families.puller.program import (
    GROUP_FLAG,
    MAGIC,
    PROGRAM_ADDRESS,
    Entry,
    EntryKind,
    HeaderWord,
    PullError,
)
from tilewire.families.queue import POISON, QUEUE_BASE, ErrorCode, State, pack_xy, token
from tilewire.staging import BANKS, Endpoint, Image, puller
from tilewire.staging import eltwise as eltwise_stager
from tilewire.staging.image import Enqueue
from tilewire_conformance.models.scenario import (
    GUARD_WORD,
    Expected,
    Scenario,
    ended,
    guarded,
    words_at,
)

Stores = Sequence[tuple[Endpoint, int, Sequence[int]]]
"""For each write: a core, an address and words."""

_PULLER, _FIRST, _SECOND, _THIRD, _FOURTH = (3, 4), (1, 2), (2, 2), (1, 3), (2, 3)
_NONCE, _OTHER_NONCE, _STEP = 0xABCD, 0x5678, 3
_QUEUES = {_FIRST: (_NONCE, 16), _SECOND: (_OTHER_NONCE, 8)}
_HEAD, _COUNT = QUEUE_BASE + 0x8, QUEUE_BASE + 0x14
_RING, _SIDECAR, _SLOT = QUEUE_BASE + 0x100, QUEUE_BASE + 0x900, QUEUE_BASE + 0x9000
_LOG_ADDRESS = 0x26000
_NOP = list(Descriptor(Opcode.NOP))
_KEPT = [GUARD_WORD]
_FAULT = "no-deliberate-fault"
_UNPLACED = "outside-allocation"


def _write(address: int, words: Sequence[int], *patches: tuple[int, int]) -> Entry:
    return Entry(EntryKind.WRITE, {"xy": pack_xy(*_FIRST), "address": address}, words, patches)


def _ring(target: int, index: int = 0, count: int = 1, *patches: tuple[int, int]) -> Entry:
    operands = {"target": target, "index": index, "index_step": 0}
    return Entry(EntryKind.RING, operands, _NOP * count, patches)


def _head(target: int, head: int) -> Entry:
    return Entry(EntryKind.HEAD, {"target": target, "head": head, "head_step": 0})


def _await(number: int, count: int) -> Entry:
    return Entry(EntryKind.AWAIT, {"queue": number, "count": count, "count_step": 0})


def _precondition(target: int, index: int, producer: int, count: int) -> Entry:
    operands = {"target": target, "index": index, "producer": producer, "count": count}
    return Entry(EntryKind.PRECOND, {**operands, "index_step": 0, "count_step": 0})


def _copy_no_tiles(row: int, to_row: int) -> Entry:
    return Entry(EntryKind.ROW_COPY, RowCopy(source_row=row, destination_row=to_row)._asdict())


def _completed(count: int, *, nonce: int = _OTHER_NONCE, state: int = State.IDLE) -> Stores:
    """The control words that the second queue's core shows before the PULL."""
    return [(_SECOND, _COUNT, [count, token(nonce, (count - 1) % 2**32), state])]


def _program(
    name: str,
    entries: Sequence[Entry],
    after: Stores = (),
    *,
    before: Stores = (),
    error: PullError = PullError.NONE,
    header: Mapping[HeaderWord, int] = {},
    changed_header: Mapping[HeaderWord, int] = {},
    queues: Mapping[Endpoint, tuple[int, int]] = _QUEUES,
    groups: Sequence[Sequence[int]] = (),
    findings: Sequence[str] = (),
    **fields: int,
) -> Scenario:
    """One PULL of one segment, at step 3.

    Args:
        name: The scenario's.
        entries: The segment's.
        after: What must lie in memory afterwards. It all holds guard words before.
        before: What else the host writes first.
        error: What header word 8 must show.
        header: Further words of the header that are checked.
        changed_header: Words of the header that the host overwrites first.
        queues: Each one's core, nonce and capacity.
        groups: The group table.
        findings: The scenario's, besides a refusal.
        fields: Of the block.
    """

    def stage(image: Image) -> list[Expected]:
        core = image.load(puller.PROGRAM, core=_PULLER)
        log = image.allocate_bytes("log", 256, at=core, address=_LOG_ADDRESS)
        held = puller.upload_program(image, core, queues, [entries], groups=groups, log=log)
        outputs = {HeaderWord.ERROR: error, HeaderWord.LOGGED_BYTES: 0, **header}
        for word, value in (dict.fromkeys(outputs, GUARD_WORD + 2) | dict(changed_header)).items():
            image.write_bytes(held, np.array([value], "<u4"), offset=4 * word)
        expected = [
            words_at(f"header word {word:d}", core, held.address + 4 * word, [value])
            for word, value in outputs.items()
        ]
        for at, address, words in after:
            expected.append(words_at("written", at, address, words))
            guarded(image, expected[-1].buffer)
        for at, address, words in before:
            image.write_bytes(*words_at("control", at, address, words))
        block = pull.Pull(program_address=held.address, step=_STEP, **fields)
        image.enqueue(core, pull.FAMILY, block, strict=False)
        image.wait()
        return expected + (ended(core) if error else ended(core, ErrorCode.NONE, completed=1))

    # The model knows of no allocation on a core that runs nothing.
    unplaced = (
        [_UNPLACED] if any(at != _PULLER and words != _KEPT for at, _, words in after) else []
    )
    return Scenario(name, stage, [*findings, *unplaced, *(["refused"] if error else [])])


def _sent(nonce: int, index: int, a0: int = 0) -> list[int]:
    """A NOP as it lands in a ring."""
    return list(Descriptor(Opcode.NOP, token(nonce, index), a0))


def _first_word_after(name: str, entries: Sequence[Entry], winner: int, **more: Any) -> Scenario:
    """A HEAD of 1 and a later WRITE of 2 go to one word, which keeps whichever went out last."""
    program = [_head(0, 1), *entries, _write(_HEAD, [2])]
    # The model takes a core that runs nothing for a bank of DRAM, with its stricter alignment.
    more["findings"] = [*more.get("findings", ()), "misaligned"]
    return _program(f"heads-{name}", program, [(_FIRST, _HEAD, [winner])], **more)


def _bad_group(name: str, group: Sequence[int], entry: Entry, error: PullError) -> Scenario:
    kept = [(_FIRST, address, _KEPT) for address in (_HEAD, _RING, _SIDECAR)]
    return _program(f"group-{name}", [entry], kept, error=error, groups=[(0, *group)])


def _held_back(image: Image) -> list[Expected]:
    """A PRECOND holds an ELTWISE that is published first until a FILL has made its input."""
    x = image.upload("x", np.zeros((1, 32)), "bf16", at=BANKS[1])
    y = eltwise_stager.stage(image, "add", x, x)
    sum_step = next(step for step in image.steps if isinstance(step, Enqueue))
    del image.steps[image.steps.index(sum_step) :]  # the puller sends it in the host's place
    consumer, producer, bystander, core = (
        sum_step.core,
        *(image.load(puller.PROGRAM) for _ in range(3)),
    )
    ones = fill.Fill(x.x, x.y, x.address, x.size_bytes, 0x3F803F80)
    entries = [_precondition(0, 0, 1, 1)]
    for number, opcode, words in (
        (0, eltwise.FAMILY.opcode, np.frombuffer(sum_step.block, "<u4").tolist()),
        (2, Opcode.NOP, [0]),  # waiting for this gives the consumer time to start too early
        (1, fill.FAMILY.opcode, fill.FAMILY.to_words(ones)),
    ):
        xy = pack_xy(*(consumer, producer, bystander)[number])
        entries.append(Entry(EntryKind.WRITE, {"xy": xy, "address": _SLOT}, words))
        entries.append(_ring(number)._replace(payload=list(Descriptor(int(opcode or 0), a0=_SLOT))))
        entries += [_head(number, 1), _await(number, 1) if number else Entry(EntryKind.FLUSH)]
    queues = dict.fromkeys((consumer, producer, bystander), (queue.DEFAULT_NONCE, image.capacity))
    held = puller.upload_program(image, core, queues, [[*entries, _await(0, 1)]])
    image.enqueue(core, pull.FAMILY, pull.block(program_address=held.address))
    image.wait([core])
    return [Expected(y, np.full((1, 32), 2.0))]


def _large_program(image: Image) -> list[Expected]:
    """A program with the sizes of a real replay, at a late step, and then another in its place.

    The first has its tables and entries past 64 KiB, and uses queue 200. Its first segment closes
    with an END, which must not keep the second from running.
    """
    core, step = image.load(puller.PROGRAM, core=_PULLER), 2**16 + 259
    held = image.allocate_bytes("pull program", 0x20000, at=core, address=PROGRAM_ADDRESS)
    far = image.allocate_bytes("far", 4 * 4000, at=BANKS[2], address=0xD0000000)
    queues, segments, first, second = 0x1A000, 0x1B000, 0x10008, 0x11000

    def put(offset: int, words: Sequence[int]) -> None:
        image.write_bytes(held, np.array(words, "<u4"), offset=offset)

    def run(**fields: int) -> None:
        image.enqueue(core, pull.FAMILY, pull.block(program_address=held.address, **fields))
        image.wait()

    def direct(address: int, padding: int, words: Sequence[int]) -> list[int]:
        start = EntryKind.WRITE_DIRECT | len(words) << 8 | padding << 20
        return [start, pack_xy(*_FIRST), address, *[0] * padding, *words]

    place = {"xy": pack_xy(*far.endpoint), "address": far.address}
    long_write = Entry(EntryKind.WRITE, place, [0] * 3999 + [9], [(3998, 1)] * 257)
    head = Entry(EntryKind.HEAD, {"target": 200, "head": 5, "head_step": 3})
    put(0, [MAGIC, 1, 201, queues, 2, segments, *[0] * 10])
    put(queues + 16 * 200, [pack_xy(*_SECOND), _NONCE, 15, 0])
    put(segments, [first, second])
    # Each padding puts its payload on a 16-byte boundary.
    put(first, [*direct(_SLOT, 3, [1, 2, 3]), *direct(_SLOT + 64, 2, [4]), EntryKind.END])
    put(second, [*long_write.to_words(), *head.to_words(), EntryKind.SEGMENT])
    run(step=step, last_segment=1)
    put(0, [MAGIC, 1, 0, 64, 1, 64, *[0] * 10, 68, *direct(_SLOT + 128, 0, [6]), EntryKind.END])
    run()
    return [
        words_at("written", _FIRST, _SLOT, [1, 2, 3]),
        words_at("written", _FIRST, _SLOT + 64, [4]),
        words_at("written", far.endpoint, far.end - 8, [257 * step, 9]),
        words_at("head", _SECOND, _HEAD, [5 + 3 * step]),
        words_at("written", _FIRST, _SLOT + 128, [6]),
    ]


_SQUARE = (1, *_FIRST, *_FOURTH, 4)
_PAIR = (0, *_FIRST, *_SECOND, 2)
_LAST = 2**32 - 1
_FLUSH = Entry(EntryKind.FLUSH)
_TWO_WRITES = [_write(_SLOT, [1]), _write(_SLOT + 16, [2, 3])]
_FIRST_RECORD = [(_PULLER, _LOG_ADDRESS, [1, 0x20001, _SLOT, 1, 1, GUARD_WORD])]
_DRY: dict[str, Any] = {"dry_run": 1}
SCENARIOS = (
    _program(
        "patches-wrap-and-add-up",
        [_write(_SLOT, [_LAST, 2**31, 5], (0, 2), (2, 1), (2, 10), (3, 1))],
        [(_FIRST, _SLOT, [5, 2**31, 38, GUARD_WORD])],
        header={HeaderWord.LAST_ENTRY: 0x9C},
        findings=["pull-hazard"],
    ),
    _program(
        "ring-index-wraps",
        [_ring(1, 2**31 + 13, 2, (1, 1), (10, 4)), _ring(0, _LAST), _precondition(1, 13, 0, 9)],
        [
            (_SECOND, _RING + 5 * 32, _sent(0x5678, 2**31 + 13) + _sent(0x5678, 2**31 + 14, 12)),
            (_FIRST, _RING + 15 * 32, _sent(_NONCE, _LAST)),
            (_SECOND, _SIDECAR + 5 * 16, [13, 0x5C1D0201, 9, _NONCE]),
        ],
    ),
    _program(
        "addresses-wrap",
        [_ring(0, 2**27 + 1), _precondition(0, 2**28 + 1, 0, 9)],
        [
            (_FIRST, _RING + 32, _sent(_NONCE, 2**27 + 1)),
            (_FIRST, _SIDECAR + 16, [2**28 + 1, 0x5C1D0201, 9, _NONCE]),
        ],
        queues={_FIRST: (_NONCE, 2**32)},
    ),
    _program(
        "second-group",
        [_ring(GROUP_FLAG | 0x10001, 9), _precondition(GROUP_FLAG | 1, 9, 0, 2)],
        [
            *((at, _RING + 32, _sent(_OTHER_NONCE, 9)) for at in (_FIRST, _SECOND, _THIRD)),
            (_FOURTH, _SIDECAR + 16, [9, 0x5C1D0201, 2, _NONCE]),
            *((at, _RING + 32, _KEPT) for at in ((3, 2), (1, 4), (0, 2), (1, 1))),
        ],
        groups=[_PAIR, _SQUARE],
    ),
    _program(
        "group-leaves-out-the-puller",
        [_precondition(GROUP_FLAG, 9, 0, 2)],
        [((3, 3), _SIDECAR + 144, [9, 0x5C1D0201, 2, _NONCE]), (_PULLER, _SIDECAR + 144, _KEPT)],
        groups=[(0, 3, 3, *_PULLER, 1)],
    ),
    _program(
        "last-coordinates",
        [_precondition(GROUP_FLAG, 0, 0, 1)],
        [((63, 63), _SIDECAR, [0, 0x5C1D3F3F, 1, _NONCE])],
        queues={(63, 63): (_NONCE, 16)},
        groups=[(0, 63, 63, 63, 63, 1)],
    ),
    Scenario("large-program", _large_program, [_UNPLACED, "misaligned"]),
    Scenario("precondition-holds-a-consumer", _held_back),
    _first_word_after("wait-for-the-end", [], 1),
    _first_word_after("wait-for-the-end-lazily", [], 1, lazy_heads=1),
    _first_word_after("go-at-a-flush", [_FLUSH], 2),
    _first_word_after("go-at-a-row-copy", [_copy_no_tiles(31, 31)], 2),
    _first_word_after("go-at-an-await", [_await(1, 4)], 2, before=_completed(4)),
    _first_word_after("wait-among-32", [_head(1, 0)] * 31, 1),
    _first_word_after("go-at-the-33rd", [_head(1, 0)] * 32, 2),
    _program(
        "await-of-less-than-is-done",
        [_await(1, 5)],
        before=_completed(2**31 + 7),
        header={HeaderWord.AWAITED_COUNT: 2**31 + 7},
    ),
    _program("await-of-a-wrapped-count", [_await(1, 0)], before=_completed(0)),
    _program(
        "fault-no-patches",
        [_write(_SLOT, [5], (0, 1)), _ring(0, 0, 1, (2, 1))],
        [(_FIRST, _SLOT, [5]), (_FIRST, _RING, _sent(_NONCE, 0, _STEP))],
        findings=[_FAULT],
        red_no_patches=1,
    ),
    *(
        _program(
            f"fault-token-{index}",
            [_ring(0, index, 4), _ring(0, 9)],
            [
                (_FIRST, _RING + 32 * index, [Opcode.NOP, token(_NONCE, index) ^ 1, 0]),
                (_FIRST, _RING + 32 * index + 32, _sent(_NONCE, index + 1)),
                (_FIRST, _RING + 32 * 9, _sent(_NONCE, 9)),
            ],
            findings=[_FAULT],
            red_token=1,
        )
        for index in (0, 1)
    ),
    _program(
        "fault-token-of-an-empty-ring",
        [_ring(0, 0, 0), _ring(0)],
        [(_PULLER, _LOG_ADDRESS, [2, 0x20001, _RING, 0, 2, 0x20001, _RING, 8, *_sent(_NONCE, 0)])],
        header={HeaderWord.LOGGED_BYTES: 64},
        findings=[_FAULT],
        red_token=1,
        **_DRY,
    ),
    _first_word_after(
        "go-at-a-skipped-await", [_await(1, 9)], 2, findings=[_FAULT], red_no_await=1
    ),
    _program(
        "fault-short-group",
        [_ring(0, 0), _ring(GROUP_FLAG | 1, 1), _ring(GROUP_FLAG, 2), _ring(GROUP_FLAG, 3)],
        [
            (_FIRST, _RING, [word for index in range(4) for word in _sent(_NONCE, index)]),
            (_SECOND, _RING + 64, _KEPT),
            (_SECOND, _RING + 96, _sent(_NONCE, 3)),
        ],
        groups=[_PAIR, (0, *_FIRST, *_FIRST, 1)],
        findings=[_FAULT],
        red_short_group=1,
    ),
    _program(
        "fault-short-group-at-the-edge",
        [_ring(GROUP_FLAG)],
        error=PullError.ENTRY,
        groups=[(0, 0, 2, 0, 3, 2)],
        findings=[_FAULT],
        red_short_group=1,
    ),
    _program(
        "dry-run-checks-no-rows",
        [_copy_no_tiles(32, 32), *_TWO_WRITES],
        header={HeaderWord.LOGGED_BYTES: 44},
        changed_header={HeaderWord.LOG_BYTES: 44},
        **_DRY,
    ),
    _program(
        "log-full",
        _TWO_WRITES,
        _FIRST_RECORD,
        error=PullError.LOG_FULL,
        header={HeaderWord.LOGGED_BYTES: 20},
        changed_header={HeaderWord.LOG_BYTES: 43},
        **_DRY,
    ),
    _program(
        "log-full-at-a-head",
        [_head(0, 1)],
        error=PullError.INLINE,
        changed_header={HeaderWord.LOG_BYTES: 16},
        **_DRY,
    ),
    _program("wrong-magic", [], error=PullError.MAGIC, changed_header={HeaderWord.MAGIC: 1}),
    _program(
        "no-such-segment",
        [_write(_SLOT, [1])],
        [(_FIRST, _SLOT, [1])],
        error=PullError.SEGMENT,
        last_segment=1,
    ),
    _program(
        "unknown-entry-drops-the-heads",
        [_head(0, 1), Entry(11)],
        [(_FIRST, _HEAD, _KEPT)],
        error=PullError.ENTRY,
        header={HeaderWord.LAST_ENTRY: 0x74},
    ),
    _program("source-row-32", [_copy_no_tiles(32, 0)], error=PullError.ENTRY),
    _program("destination-row-32", [_copy_no_tiles(0, 32)], error=PullError.ENTRY),
    *(
        _program(
            f"producer-at-{x}-{y}",
            [_precondition(0, 0, 1, 1)],
            error=PullError.ENTRY,
            queues={_FIRST: (_NONCE, 16), (x, y): (_NONCE, 16)},
        )
        for x, y in ((64, 2), (1, 64))
    ),
    _bad_group("x-reversed", (2, 2, 1, 2, 1), _ring(GROUP_FLAG), PullError.ENTRY),
    _bad_group("y-reversed", (1, 3, 1, 2, 1), _precondition(GROUP_FLAG, 0, 0, 1), PullError.ENTRY),
    _bad_group("x-too-high", (1, 2, 64, 2, 1), _head(GROUP_FLAG, 1), PullError.INLINE),
    _bad_group("y-too-high", (1, 2, 1, 64, 1), _ring(GROUP_FLAG), PullError.ENTRY),
    _bad_group("of-none", (1, 2, 1, 2, 0), _ring(GROUP_FLAG), PullError.ENTRY),
    _bad_group("of-no-words", (1, 2, 1, 2, 1), _ring(GROUP_FLAG, 0, 0), PullError.ENTRY),
    _program(
        "await-times-out",
        [_await(1, 2**31 + 5)],
        before=_completed(4),
        error=PullError.AWAIT_TIMEOUT,
        header={HeaderWord.AWAITED_COUNT: 4},
    ),
    _program(
        "await-of-another-nonce",
        [_await(1, 4)],
        before=_completed(4, nonce=_NONCE),
        error=PullError.AWAIT_TOKEN,
    ),
    _program(
        "await-of-a-poisoned-core",
        [_await(1, 4)],
        before=_completed(4, state=POISON),
        error=PullError.AWAIT_POISON,
    ),
)
