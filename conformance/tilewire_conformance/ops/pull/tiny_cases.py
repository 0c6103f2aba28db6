"""The programs that are published as execution vectors, to reach every kind of entry."""

import numpy as np

from tilewire.families import descriptor, pull, queue, row_copy
from tilewire.families.descriptor import Descriptor
from tilewire.families.puller.program import GROUP_FLAG, PROGRAM_ADDRESS, Entry, HeaderWord
from tilewire.families.puller.program import EntryKind as Kind
from tilewire.staging import BANKS, Buffer, Image, puller
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.model import Arrays, Options, Staged

_SQUARE = (1, 2), (2, 2), (1, 3), (2, 3)
_SLOT = queue.slot_address(0)
_FIRST_GROUP = GROUP_FLAG
_UNUSED = (0,) * (queue.BLOCK_BYTES // 4 - len(row_copy.RowCopy._fields))


def _matrices(image: Image, arrays: Arrays) -> tuple[Buffer, Buffer]:
    x = image.upload("x", arrays["x"], "bf16", at=BANKS[1])
    return x, image.allocate("y", arrays["x"].shape, "bf16", at=BANKS[4], zero=True)


def _row_copy_entry(x: Buffer, row: int, y: Buffer, to_row: int) -> Entry:
    return Entry(Kind.ROW_COPY, puller.row_copy_block(x, row, y, to_row)._asdict())


def _stage_group(image: Image, arrays: Arrays, _options: Options) -> Staged:
    """Reverse 17 rows. Four cores copy two rows in each of two steps, and the puller the last."""
    x, y = _matrices(image, arrays)
    queues = {
        image.load(puller.PROGRAM, core=core): (queue.DEFAULT_NONCE, image.capacity)
        for core in _SQUARE
    }
    # Each FLUSH shifts what follows by a word, so that each payload is on a 16-byte boundary.
    flush, write_blocks = Entry(Kind.FLUSH), list[Entry]()
    for number, core in enumerate(_SQUARE):
        blocks = [puller.row_copy_block(x, 16 - row, y, row) for row in range(number, 16, 4)]
        words = [word for block in blocks for word in (*row_copy.FAMILY.to_words(block), *_UNUSED)]
        write_blocks += (
            flush,
            Entry(Kind.WRITE_DIRECT, {"xy": queue.pack_xy(*core), "address": _SLOT}, words),
        )
    sent = ({"opcode": row_copy.FAMILY.opcode, "a0": queue.slot_address(n)} for n in (0, 1))
    pair = list(map(descriptor.FAMILY.make, sent))
    patches = [(8 * n + Descriptor._fields.index("a0"), 2 * queue.BLOCK_BYTES) for n in (0, 1)]
    ring = {"target": _FIRST_GROUP, "index": 0, "index_step": 2}
    run_pair = [
        Entry(Kind.RING, ring, [*pair[0], *pair[1]], patches),
        Entry(Kind.HEAD, {"target": _FIRST_GROUP, "head": 2, "head_step": 2}),
        *(Entry(Kind.AWAIT, {"queue": n, "count": 2, "count_step": 2}) for n in range(4)),
    ]
    last_row, never_run = [_row_copy_entry(x, 0, y, 16)], [_row_copy_entry(x, 0, y, 0)]
    core = image.load(puller.PROGRAM)
    segments = [write_blocks, run_pair, last_row, never_run]
    groups = [(0, *_SQUARE[0], *_SQUARE[-1], 4)]
    program = puller.upload_program(image, core, queues, segments, groups=groups)
    for step, first, last in ((0, 0, 1), (1, 1, 1), (2, 2, 2)):
        block = pull.block(
            program_address=program.address, step=step, first_segment=first, last_segment=last
        )
        image.enqueue(core, pull.FAMILY, block)
    image.wait()
    return Staged({"x": image.uploaded(x)}, {"y": Output.of(y)})


_NONCES, _STEP = (0xABCD, 0x5678), 3
_DRY_PAYLOAD = [1, 0, _SLOT, 0, 0, 0, 0, 0]
# Written by hand. A record is an entry's kind, where it would write, a word count and the words.
_RECORDS = (
    (1, 0x20001, _SLOT, 2, 0x10, 0x2C),
    (10, 0x20002, 0x170910, 4, 17, 0x5C1D0201, 11, 0xABCD),
    (2, 0x20001, 0x170120, 8, 1, 0x1FE624CF, _SLOT, 0, 0, 0, 0, 0),
    (3, 0x20001, 0x170008, 1, 18),
    (3, 0x80000000, 0x170008, 1, 5),
    (4, 0x20002, 0x170014, 1, 18),
)
_LOG = np.array([word for record in _RECORDS for word in record])


def _stage_dry_run(image: Image, arrays: Arrays, _options: Options) -> Staged:
    """Segment 1 has an entry of each kind. The puller must log them, and leave y as zeros."""
    x, y = _matrices(image, arrays)
    queues = {
        image.load(puller.PROGRAM, core=core): (nonce, image.capacity)
        for core, nonce in zip(_SQUARE, _NONCES, strict=False)
    }
    waits = {"index": 14, "index_step": 1, "producer": 0, "count": 5, "count_step": 2}
    entries = [
        Entry(
            Kind.WRITE, {"xy": queue.pack_xy(*_SQUARE[0]), "address": _SLOT}, [0x10, 0x20], [(1, 4)]
        ),
        Entry(Kind.HEAD, {"target": 0, "head": 15, "head_step": 1}),
        Entry(Kind.PRECOND, {"target": 1, **waits}),
        Entry(Kind.RING, {"target": 0, "index": 14, "index_step": 1}, _DRY_PAYLOAD),
        Entry(Kind.HEAD, {"target": _FIRST_GROUP, "head": 5, "head_step": 0}),
        Entry(
            Kind.WRITE_DIRECT,
            {"xy": queue.pack_xy(*y.endpoint), "address": y.address},
            [0x3F803F80],
        ),
        Entry(Kind.AWAIT, {"queue": 1, "count": 15, "count_step": 1}),
        _row_copy_entry(x, 0, y, 0),
    ]
    core = image.load(puller.PROGRAM)
    log = image.allocate_bytes("log", 256, at=core, address=PROGRAM_ADDRESS, zero=True)
    groups = [(0, *_SQUARE[0], *_SQUARE[1], 2)]
    program = puller.upload_program(
        image, core, queues, [entries[:1], entries], groups=groups, log=log
    )
    block = pull.block(
        program_address=program.address, step=_STEP, first_segment=1, last_segment=1, dry_run=1
    )
    image.enqueue(core, pull.FAMILY, block)
    image.wait()
    outputs = {
        "log": parts.words_of(log.part(0, 4 * len(_LOG))),
        "logged bytes": parts.words_of(program.part(4 * HeaderWord.LOGGED_BYTES, 4)),
        "y": Output.of(y),
    }
    return Staged({"x": image.uploaded(x)}, outputs)


def _dry_run_oracle(arrays: Arrays, _options: Options) -> Arrays:
    return {
        "log": _LOG,
        "logged bytes": np.array([4 * len(_LOG)]),
        "y": np.zeros(arrays["x"].shape),
    }


BY_A_GROUP = {**parts.TINY, **parts.overriding(stage=_stage_group)}
"""The keywords of a case of 17 rows, which a group of cores reverses."""
DRY_RUN = {**parts.TINY, **parts.overriding(stage=_stage_dry_run, oracle=_dry_run_oracle)}
"""The keywords of a case that checks the log of a dry run."""
