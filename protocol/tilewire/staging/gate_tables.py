"""Stage TABLE gates: the host's own gate function, evaluated on every bf16 code."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families.gdnc import tables
from tilewire.families.gdnc.addresses import LOOKUP_BYTES
from tilewire.families.gdnc.tables import LookupWord, TableWord
from tilewire.families.queue import pack_xy
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.gdn_gate import projection_shape
from tilewire.staging.image import Image
from tilewire.staging.operands import require_within

Words = NDArray[np.uint32]

_CODES = 1 << 16


class Tables(NamedTuple):
    """One layer's tables, in an image. Head h is in stripe h mod the number of stripes."""

    stripes: Sequence[tuple[Buffer, Buffer]]
    """The decay tables of each stripe, and its copy of the beta table."""
    slot_bytes: int
    v_heads: int


@np.errstate(all="ignore")
def table_of(values: ArrayLike) -> Words:
    """The table of a function, from its fp32 value at each of the 65,536 bf16 codes.

    A gate is constant near 0 and near infinity, so only the codes between get an entry.
    """
    bits = np.ascontiguousarray(values, "<f4").view("<u4")
    if bits.shape != (_CODES,):
        raise InputError(f"a gate table is made from {_CODES} values, got shape {bits.shape}")
    header, entries = np.zeros(tables.HEADER_WORDS, "<u4"), []
    for sign, side in enumerate(bits.reshape(2, -1)[:, : tables.INFINITY_CODE + 1]):
        end = np.flatnonzero(side != side[-1]).max(initial=-1) + 1
        start = np.flatnonzero(side != side[0]).min(initial=end)
        bounds, constants = TableWord.BOUNDS + 2 * sign, TableWord.CONSTANTS + 2 * sign
        header[bounds : bounds + 2] = start, end
        header[constants : constants + 2] = side[0], side[-1]
        entries.append(side[start:end])
    header[TableWord.FIRST_NEGATIVE_ENTRY] = len(entries[0])
    header[TableWord.ENTRY_COUNT] = sum(map(len, entries))
    return np.concatenate([header, *entries])


def bf16_values() -> NDArray[np.float32]:
    """The value of each of the 65,536 codes, on which to evaluate a gate function."""
    return (np.arange(_CODES, dtype=np.uint32) << 16).view(np.float32)


def upload_tables(
    image: Image, decays: ArrayLike, betas: ArrayLike, *, banks: Sequence[Endpoint] = BANKS[:1]
) -> Tables:
    """One layer's tables, with a stripe in each bank.

    Args:
        image: Where they go.
        decays: [v_heads, 65536]: each head's decay for each of `bf16_values`.
        betas: [65536]: the same for beta.
        banks: At most eight.
    """
    beta, by_head = table_of(betas), [table_of(values) for values in np.atleast_2d(decays)]
    v_heads = len(by_head)
    require_within("gate tables", "the number of heads", v_heads, 1, tables.MAX_HEADS)
    require_within("gate tables", "the number of banks", len(banks), 1, tables.MAX_STRIPES)
    largest = max(table.nbytes for table in by_head)
    slot_bytes = largest + -largest % tables.SLOT_ALIGNMENT
    stripes = []
    for number, bank in enumerate(banks[:v_heads]):
        slots = [
            np.pad(table, (0, slot_bytes // 4 - len(table)))
            for table in by_head[number :: len(banks)]
        ]
        decay_tables = image.upload_bytes("decay tables", np.concatenate(slots), at=bank)
        stripes.append((decay_tables, image.upload_bytes("beta table", beta, at=bank)))
    return Tables(stripes, slot_bytes, v_heads)


def upload_lookup(
    image: Image,
    alpha: Buffer,
    beta: Buffer,
    layer: Tables,
    *,
    scale: float,
    first_band: int = 0,
    at: Endpoint = BANKS[0],
) -> Buffer:
    """Upload the lookup block, which tells the kernel where the tables and the projections are.

    A band is 32 rows. The kernel sees band `first_band` of the projections as its band 0.
    """
    _, band_bytes = projection_shape(alpha, beta, layer.v_heads)
    words = np.zeros(LOOKUP_BYTES // 4, "<u4")
    words[LookupWord.SCALE] = np.float32(scale).view(np.uint32)
    words[LookupWord.BAND_BYTES] = band_bytes
    words[LookupWord.STRIPE_COUNT] = len(layer.stripes)
    words[LookupWord.SLOT_BYTES] = layer.slot_bytes
    words[LookupWord.BETA_TABLE_BYTES] = layer.stripes[0][1].size_bytes
    places: dict[int, Buffer] = {
        LookupWord.ALPHA: alpha.part(first_band * band_bytes, 0),
        LookupWord.BETA: beta.part(first_band * band_bytes, 0),
    }
    for number, buffer in enumerate(buffer for stripe in layer.stripes for buffer in stripe):
        places[LookupWord.STRIPES + 2 * number] = buffer
    for word, buffer in places.items():
        words[word : word + 2] = pack_xy(buffer.x, buffer.y), buffer.address
    return image.upload_bytes("gate lookup", words, at=at)
