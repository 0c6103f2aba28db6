"""The codec against compiled Construct, and the batch verdict against the header's own C."""

import ctypes
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import construct
import numpy as np
from numpy.typing import NDArray

from benchmarks.measure import Cost, NotMeasuredError, Row, against, side_by_side
from tilewire.families import gdnc
from tilewire.layout.fields import by_word, is_bytewise

ORNITH = (
    *(0x4041002, 0x100020, 0, 1, 0x10000000, 0x10200000, 2, 0x20000000),
    *(3, 0x30000000, 0x1000, 0, 0x280, 0x20800000, 0x10, 0),
)
BLOCK = gdnc.FAMILY.from_words(ORNITH)
RAW = gdnc.encode(BLOCK)
_MILLION = 1_000_000

_JUDGE_ALL = """
#include <stddef.h>
#define FTQ_L1_PTR
#include "resident_gdnc_protocol.h"
void judge_all(uint32_t *words, size_t count, unsigned char *verdicts) {
    for (size_t i = 0; i < count; i++) {
        ftgc_shape shape = ftgc_decode(words + 16 * i);
        verdicts[i] = ftgc_shape_is_supported(&shape);
    }
}
"""


def compiled_construct() -> Any:
    """DELTA's fields in the form that Construct runs fastest: no BitStruct and no switch."""
    members = []
    for word in by_word(gdnc.Delta):
        if is_bytewise(word):
            members += [slot.name / slot.construct for slot in word]
            continue
        packed = sum(construct.this[slot.name] << slot.bit_offset for slot in word)
        members.append("packed" / construct.Rebuild(construct.Int32ul, packed))
        members += [
            slot.name / construct.Computed(construct.this.packed >> slot.bit_offset & slot.maximum)
            for slot in word
        ]
    return construct.Struct(*members).compile()


def mixed_blocks(count: int) -> NDArray[np.uint32]:
    """Blocks of both phases and of none, some of them refused."""
    rng = np.random.default_rng(0)
    words = np.tile(np.array(ORNITH, np.uint32), (count, 1))
    words[:, 0] = 0x4040000 + rng.integers(0, 34, count) * 256 + rng.choice([0, 1, 2, 2], count)
    words[:, 14] = rng.choice([0, 0, 16, 8], count)
    return words


def single(_headers: Path | None) -> Iterator[Row]:
    """One block at a time."""
    peer, fields = compiled_construct(), BLOCK._asdict()
    if peer.build(fields) != RAW or {name: peer.parse(RAW)[name] for name in fields} != fields:
        raise AssertionError("the peer does not do the same work")
    timed = partial(side_by_side, rounds=200, number=200)
    ours, theirs = timed(partial(gdnc.decode, RAW), partial(peer.parse, RAW))
    yield against("gdnc.decode, one block", ours, "compiled Construct", theirs, 6)
    ours, theirs = timed(partial(gdnc.encode, BLOCK), partial(peer.build, fields))
    yield against("gdnc.encode, every rule", ours, "compiled Construct, no rule", theirs, 4)


def batch(headers: Path | None) -> Iterator[Row]:
    """A million blocks."""
    words, peer, share = mixed_blocks(_MILLION), compiled_construct(), 500
    some = [row.tobytes() for row in words[: _MILLION // share]]
    judge = partial(gdnc.accepts_many, words)
    ours, theirs = side_by_side(judge, lambda: [peer.parse(raw) and None for raw in some])
    work = "accepts_many, a million blocks"
    theirs = Cost(theirs.seconds * share, theirs.peak_bytes)
    yield against(work, ours, "compiled Construct, from 2,000", theirs, 150)
    if headers is None:
        raise NotMeasuredError("the header's C needs HEADERS=dir")
    with tempfile.TemporaryDirectory() as folder:
        build = [
            "cc",
            "-O2",
            "-shared",
            "-fPIC",
            f"-I{headers}",
            "-xc",
            "-",
            "-o",
            f"{folder}/j.so",
        ]
        subprocess.run(build, input=_JUDGE_ALL, text=True, check=True)
        judge_all = ctypes.CDLL(f"{folder}/j.so").judge_all
    verdicts = np.empty(_MILLION, np.bool_)
    in_c = partial(judge_all, words.ctypes, ctypes.c_size_t(_MILLION), verdicts.ctypes)
    ours, theirs = side_by_side(judge, in_c)
    if not np.array_equal(judge(), verdicts):
        raise AssertionError("the verdicts differ")
    yield against(work, ours, "the header's C, -O2", theirs)
