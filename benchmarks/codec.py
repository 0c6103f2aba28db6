"""The host's calls, as the manual shows them, against the tools that could do the same."""

import ctypes
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import peers
from benchmarks.measure import Cost, NotMeasuredError, Row, against, side_by_side
from tilewire.families import gdnc

REQUEST = {
    "chunk_rows": 16, "first_row": 16, "v_heads": 32, "k_heads": 16, "state_tiles": 4,
    "activation_x": 1, "input_address": 0x10000000, "output_address": 0x10200000,
    "constant_x": 2, "constant_address": 0x20000000, "gate_address": 0x20800000,
    "state_x": 3, "state_address": 0x30000000,
}  # fmt: skip
ORNITH = (
    *(0x4001002, 0x100020, 0, 1, 0x10000000, 0x10200000, 2, 0x20000000),
    *(3, 0x30000000, 0x1000, 0, 0x280, 0x20800000, 0x10, 0),
)
BLOCK = gdnc.FAMILY.from_words(ORNITH)
FIELDS = BLOCK._asdict()
RAW = gdnc.encode(BLOCK)
_MILLION = 1_000_000
_SAMPLE = 2000
"""Construct's time for a million blocks is scaled from this many."""
_CONSTRUCT = "compiled Construct"
_one_block = partial(side_by_side, rounds=100, number=200)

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


def mixed_blocks(count: int) -> NDArray[np.uint32]:
    """Blocks of both phases and of none, some of them refused.

    No large array is freed here. That would tune the allocator in our favour, as a user's fresh
    process does not.
    """
    rng = np.random.default_rng(0)
    words = np.tile(np.array(ORNITH, np.uint32), (1000, 1))
    words[:, 0] = 0x4040000 + rng.integers(0, 34, 1000) * 256 + rng.choice([0, 1, 2, 2], 1000)
    words[:, 14] = rng.choice([0, 0, 16, 8], 1000)
    return np.tile(words, (count // 1000, 1))


def _construct() -> Any:
    schema = peers.compiled_construct()
    peer = peers.Peer(_CONSTRUCT, lambda **fields: schema.build(fields), schema.parse)
    peer.require_same_work(FIELDS, RAW)
    return schema


def _against_peers(
    work: str,
    ours: Callable[[], object],
    in_construct: Callable[[], object],
    target: float,
    in_peer: Callable[[peers.Peer], Callable[[], object]],
) -> Iterator[Row]:
    ours_cost, theirs = _one_block(ours, in_construct)
    yield against(work, ours_cost, _CONSTRUCT, theirs, target)
    for make in (peers.with_ctypes, peers.by_hand, peers.with_cstruct):
        peer = make()
        peer.require_same_work(FIELDS, RAW)
        ours_cost, theirs = _one_block(ours, in_peer(peer))
        yield against(work, ours_cost, peer.name, theirs)


def build_and_encode(_headers: Path | None) -> Iterator[Row]:
    """From a request to bytes, with every rule that the build allows."""

    def ours() -> bytes:
        return gdnc.encode(gdnc.delta(**REQUEST), build="ornith")

    if ours() != RAW:
        raise AssertionError("the request does not give the block")
    yield from _against_peers(
        'gdnc.delta(...) and encode(build="ornith")',
        ours,
        partial(_construct().build, FIELDS),
        2,
        lambda peer: partial(peer.encode, **FIELDS),
    )


def encode(_headers: Path | None) -> Iterator[Row]:
    """A block that is already made."""
    ours, theirs = _one_block(partial(gdnc.encode, BLOCK), partial(_construct().build, FIELDS))
    yield against("gdnc.encode, every rule", ours, _CONSTRUCT, theirs, 4)


def problems(_headers: Path | None) -> Iterator[Row]:
    """The rules alone, on a good block."""
    for build in (None, "ornith"):
        calls = (partial(call, BLOCK, build=build) for call in (gdnc.problems, gdnc.encode))
        ours, theirs = _one_block(*calls)
        yield against(f"gdnc.problems(build={build!r})", ours, "our encode", theirs, 0.5)


def decode(_headers: Path | None) -> Iterator[Row]:
    """One block."""
    yield from _against_peers(
        "gdnc.decode, one block",
        partial(gdnc.decode, RAW),
        partial(_construct().parse, RAW),
        7.5,
        lambda peer: partial(peer.decode, RAW),
    )


def _a_million(
    work: str, ours: Callable[[], object], on_sample: Callable[[], object], target: float
) -> Iterator[Row]:
    first = Cost(timeit.timeit(ours, number=1), None)
    best, theirs = side_by_side(ours, on_sample, rounds=7)
    theirs = Cost(theirs.seconds * _MILLION / _SAMPLE, None)
    yield against(f"{work}, a million blocks", best, _CONSTRUCT, theirs, target)
    yield against(f"{work}, its first call", first, _CONSTRUCT, theirs)


def _parsing(words: NDArray[np.uint32]) -> Callable[[], object]:
    schema, sample = _construct(), [row.tobytes() for row in words[:_SAMPLE]]
    return lambda: [schema.parse(raw) and None for raw in sample]


def accepts_many(_headers: Path | None) -> Iterator[Row]:
    """The header's verdict on each block."""
    words = mixed_blocks(_MILLION)
    yield from _a_million("accepts_many", partial(gdnc.accepts_many, words), _parsing(words), 200)


def decode_many(_headers: Path | None) -> Iterator[Row]:
    """A column for each field."""
    words = mixed_blocks(_MILLION)
    yield from _a_million("decode_many", partial(gdnc.decode_many, words), _parsing(words), 50)


def encode_many(_headers: Path | None) -> Iterator[Row]:
    """Columns to bytes, with every rule."""
    columns = {name: np.full(_MILLION, value, np.uint32) for name, value in FIELDS.items()}
    schema, ours = _construct(), partial(gdnc.encode_many, columns)
    yield from _a_million(
        "encode_many", ours, lambda: [schema.build(FIELDS) and None for _ in range(_SAMPLE)], 40
    )
    if ours() != RAW * _MILLION:
        raise AssertionError("the bytes differ")


def accepts_many_in_c(headers: Path | None) -> Iterator[Row]:
    """The same verdict from the header's own predicate."""
    words = mixed_blocks(_MILLION)
    judge = partial(gdnc.accepts_many, words)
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
    yield against("accepts_many, a million blocks", ours, "the header's C, -O2", theirs)
