"""TABLE mode, in which the readers of gdnc and gdn look their gates up and compute none.

The host has evaluated its gate functions on every bf16 code. The descriptor points at a lookup
block, which points at the two bf16 projections (alpha and beta) and at the tables.
"""

import numpy as np
from numpy.typing import NDArray

from tilewire.families.gdnc import tables
from tilewire.families.gdnc.addresses import LOOKUP_BYTES
from tilewire.families.gdnc.tables import LookupWord, TableWord
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.device.job import Job
from tilewire_conformance.device.memory import on_noc_packed
from tilewire_conformance.device.port import Port
from tilewire_conformance.ops.gdn_gate import WRONG_GATE
from tilewire_conformance.ops.rows import BF16_PIECE_BYTES, piece_numbers

Ints = NDArray[np.int64]
Words = NDArray[np.uint32]

_SIGN_BIT = 0x8000


def for_chunk(job: Job, heads: Ints, rows: range, band: int) -> Words:
    """Look up gdnc's gates, and return them as a COMPACT gate block with only these heads."""
    lookup = _lookup_block(job, may_have_no_slots=False)
    runs = np.zeros((len(heads), 2, TILE_ROWS), "<u4")
    runs[..., : len(rows)] = _gates(job, lookup, heads, rows, band).transpose(2, 0, 1)
    header = np.zeros(tables.HEADER_WORDS, "<u4")
    header[0] = lookup[LookupWord.SCALE]
    return np.concatenate([header, runs.reshape(-1)])


def for_rows(job: Job, heads: Ints, rows: range) -> Words:
    """Look up gdn's decays and betas, [2, rows, heads]. gdn always reads band 0."""
    lookup = _lookup_block(job, may_have_no_slots=True)
    if not 1 <= len(heads) <= tables.MAX_DECODE_HEADS or heads[-1] >= tables.MAX_HEADS:
        cause = f"TABLE looks up 1 to {tables.MAX_DECODE_HEADS} of the first 64 heads"
        job.refuse(cause, field="head_count", rule="table-heads-fit-scratch")
    if not rows or rows.stop > TILE_ROWS:
        job.refuse("TABLE looks up rows of one band", field="row", rule="table-rows-fit-band")
    return _gates(job, lookup, heads, rows, 0)


def _lookup_block(job: Job, *, may_have_no_slots: bool) -> list[int]:
    """Read the lookup block's words, and refuse the descriptor if they are malformed."""
    lookup: list[int] = job.operand("gates").read(LOOKUP_BYTES).view("<u4").tolist()
    stripes, slot_bytes = lookup[LookupWord.STRIPE_COUNT], lookup[LookupWord.SLOT_BYTES]
    if not 1 <= stripes <= tables.MAX_STRIPES:
        cause = f"the lookup block has {stripes} stripes, and not 1 to {tables.MAX_STRIPES}"
        job.refuse(cause, field="gate_address", rule="table-has-stripes")
    if slot_bytes % tables.SLOT_ALIGNMENT or not (slot_bytes or may_have_no_slots):
        cause = f"the lookup block's slots are {slot_bytes} bytes, and not a multiple of 64"
        job.refuse(cause, field="gate_address", rule="table-slots-are-aligned")
    return lookup


def _port(job: Job, name: str, lookup: list[int], word: int) -> Port:
    """The memory that two words of the lookup block point at."""
    return job.port(name, *on_noc_packed(lookup[word]), lookup[word + 1])


def _gates(job: Job, lookup: list[int], heads: Ints, rows: range, band: int) -> Words:
    """The fp32 words of the decays and the betas, [2, rows, heads]."""
    offset, stripes = band * lookup[LookupWord.BAND_BYTES], lookup[LookupWord.STRIPE_COUNT]
    alpha = _codes(job, _port(job, "alpha", lookup, LookupWord.ALPHA), offset, heads, rows)
    beta = _codes(job, _port(job, "beta", lookup, LookupWord.BETA), offset, heads, rows)
    gates = np.empty((2, *alpha.shape), "<u4")
    beta_header = None
    for column, head in enumerate(heads.tolist()):
        word = LookupWord.STRIPES + 4 * (head % stripes)
        start = head // stripes * lookup[LookupWord.SLOT_BYTES]
        decays = _port(job, "decay table", lookup, word)
        betas = _port(job, "beta table", lookup, word + 2)
        header = decays.read_words(tables.HEADER_WORDS, offset=start)
        # Every stripe has a copy of beta's table, but only the first head's header is read.
        if beta_header is None:
            beta_header = betas.read_words(tables.HEADER_WORDS)
        gates[0, :, column] = _look_up(job, decays, start, header, alpha[:, column])
        gates[1, :, column] = _look_up(job, betas, 0, beta_header, beta[:, column])
    return gates


def _codes(job: Job, strip: Port, offset: int, heads: Ints, rows: range) -> Ints:
    """The bf16 codes [rows, heads] of the band that starts at `offset`."""
    tile, column = np.divmod(heads, TILE_ROWS)
    half, lane = np.divmod(column, FACE_ROWS)
    pieces = piece_numbers(np.array(rows))[:, half]
    offsets = offset + tile * TileFormat.BF16.size_bytes + pieces * BF16_PIECE_BYTES
    unique, places = np.unique(offsets, return_inverse=True)
    data = strip.read_pieces(unique, BF16_PIECE_BYTES, tile_format=TileFormat.BF16).view("<u2")
    codes: Ints = data[places.reshape(offsets.shape), lane].astype(np.int64)
    is_nan = codes % _SIGN_BIT > tables.INFINITY_CODE
    if is_nan.any():
        row, head = np.argwhere(is_nan)[0]
        cause = f"{strip.name} of head {heads[head]} is NaN, which TABLE reads as an infinity"
        job.report(WRONG_GATE, cause, at=strip, offset=offsets[row, head] + 2 * lane[head])
    return codes


def _look_up(job: Job, table: Port, start: int, words: Words, codes: Ints) -> Words:
    """Look bf16 codes up in the table that begins at byte `start`, whose header is `words`."""
    header = words.astype(np.int64)
    sign, magnitude = np.divmod(codes, _SIGN_BIT)
    bounds, constants = words[: TableWord.FIRST_NEGATIVE_ENTRY].reshape(2, 2, 2)
    (first, end), (below, above) = bounds[sign].T, constants[sign].T
    is_below = magnitude < first
    values: Words = np.where(is_below, below, above)
    is_listed = ~is_below & (magnitude < end)
    entries = (magnitude - first + sign * header[TableWord.FIRST_NEGATIVE_ENTRY])[is_listed]
    if (entries >= header[TableWord.ENTRY_COUNT]).any():
        cause = f"the {table.name}'s bounds lead past its {header[TableWord.ENTRY_COUNT]} entries"
        job.report(WRONG_GATE, cause, at=table, offset=start)
    offsets = start + 4 * (tables.HEADER_WORDS + entries)
    values[is_listed] = table.read_pieces(offsets, 4).view("<u4").reshape(-1)
    return values
