"""Stage the gate op, which turns two bf16 projections into the gates that a DELTA reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import gdn, gdn_gate
from tilewire.families.gdn_gate import addresses
from tilewire.families.gdn_gate.blocks import MAX_BANDS, MAX_HEADS
from tilewire.formats.faces import tile_count
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint, Memory
from tilewire.staging.image import Image
from tilewire.staging.operands import BF16_ONLY, matrix_shape, pointing, require_within
from tilewire.staging.program import Program
from tilewire.tiles import FACE_ROWS, TILE_ROWS

_PROGRAM = Program("gdn-gate", {gdn_gate.FAMILY: gdn_gate.Build()})
_SLICE_HEADS = 4
"""A FLAT slice is a multiple of this many heads, so that each of its writes is 16 bytes or more."""


class Constants(NamedTuple):
    """One layer's A and dt, in an image."""

    buffer: Buffer
    v_heads: int


class Gates(NamedTuple):
    """The buffer that the gate op writes, and where each gate lies in it."""

    buffer: Buffer
    offsets: NDArray[np.int64]
    """[2, positions, v_heads]: the byte offset of each decay, and of each beta."""
    stride: int
    """The bytes from slot to slot in the COMPACT form, or from row to row in the FLAT form."""

    def read(self, memory: Memory) -> NDArray[np.float32]:
        """The decays and the betas, [2, positions, v_heads]."""
        return self.buffer.read_bytes(memory).view("<f4")[self.offsets // addresses.FLOAT_BYTES]


def upload_constants(
    image: Image, a: ArrayLike, dt: ArrayLike, *, at: Endpoint = BANKS[0]
) -> Constants:
    """Upload each head's A, which is negative in a real model, and its dt."""
    if np.ndim(a) != 1 or np.shape(a) != np.shape(dt):
        raise InputError(f"gdn-gate: a and dt must be [heads], got {np.shape(a)}, {np.shape(dt)}")
    v_heads = np.size(a)
    require_within("gdn-gate", "the number of heads", v_heads, 1, MAX_HEADS)
    words = np.zeros((2, MAX_HEADS), "<f4")
    words[:, :v_heads] = a, dt
    return Constants(image.upload_bytes("gate constants", words, at=at), v_heads)


def projection_shape(alpha: Buffer, beta: Buffer, v_heads: int) -> tuple[int, int]:
    """The positions of both projections, and the bytes from one of their bands to the next."""
    shape = matrix_shape("gdn-gate", alpha, BF16_ONLY)
    if matrix_shape("gdn-gate", beta, BF16_ONLY) != shape or shape[1] < v_heads:
        raise InputError(
            f"gdn-gate: {alpha.name} and {beta.name} must both be [positions, {v_heads}], "
            f"got {alpha.shape} and {beta.shape}"
        )
    return shape[0], addresses.band_bytes(shape[1])


def stage_compact(
    image: Image,
    alpha: Buffer,
    beta: Buffer,
    constants: Constants,
    *,
    scale: float,
    sub_rows: int = TILE_ROWS,
    cores: int = 1,
    at: Endpoint = BANKS[0],
) -> Gates:
    """Enqueue and await COMPACT blocks for gdnc. Band b's are in slots 2b and 2b + 1.

    Args:
        image: Where it all goes.
        alpha: bf16 [positions, v_heads].
        beta: The same.
        constants: From `upload_constants`.
        scale: What DELTA multiplies y by.
        sub_rows: The rows of one DELTA, 16 or 32.
        cores: How many share the bands.
        at: The output's bank, which must be that of the DELTA's constants.
    """
    if sub_rows not in (FACE_ROWS, TILE_ROWS):
        raise InputError(f"gdn-gate: sub_rows must be 16 or 32, got {sub_rows}")
    require_within("gdn-gate", "cores", cores, 1)
    positions, band_stride = projection_shape(alpha, beta, constants.v_heads)
    bands, stride = tile_count(positions), addresses.block_bytes(constants.v_heads)
    out = image.allocate_bytes("gates", 2 * bands * stride, at=at)
    share = min(-(-bands // cores), MAX_BANDS)
    firsts = range(0, bands, share)
    loaded = image.cores_for(_PROGRAM, min(cores, len(firsts)))
    for number, first in enumerate(firsts):
        block = gdn_gate.compact(
            rows=min(positions - first * TILE_ROWS, share * TILE_ROWS),
            sub_rows=sub_rows,
            v_heads=constants.v_heads,
            band_stride=band_stride,
            slot_stride=stride,
            scale_bits=int(np.float32(scale).view(np.uint32)),
            **pointing("alpha", alpha.part(first * band_stride, 0)),
            **pointing("beta", beta.part(first * band_stride, 0)),
            **pointing("constant", constants.buffer),
            **pointing("output", out.part(2 * first * stride, 0)),
        )
        image.enqueue(loaded[number % len(loaded)], gdn_gate.FAMILY, block)
    image.wait()
    run, position, head = np.ogrid[:2, :positions, : constants.v_heads]
    band, row = divmod(position, TILE_ROWS)
    within = addresses.block_bytes.many(head) + 4 * (run * TILE_ROWS + row % sub_rows)
    return Gates(out, (2 * band + row // sub_rows) * stride + within, stride)


def stage_flat(
    image: Image,
    alpha: Buffer,
    beta: Buffer,
    constants: Constants,
    *,
    cores: int = 1,
    at: Endpoint = BANKS[0],
) -> Gates:
    """Enqueue and await a row of gates for each position, for gdn. The cores share the heads."""
    require_within("gdn-gate", "cores", cores, 1)
    v_heads = constants.v_heads
    positions, band_stride = projection_shape(alpha, beta, v_heads)
    stride = gdn.addresses.gate_stride(v_heads)
    # gdn reads whole rows, and the op does not write their padding.
    out = image.allocate_bytes("gates", positions * stride, at=at, zero=True)
    even_splits = [
        n for n in range(1, min(cores, v_heads) + 1) if v_heads % (n * _SLICE_HEADS) == 0
    ]
    loaded = image.cores_for(_PROGRAM, max(even_splits, default=1))
    count = v_heads // len(loaded)
    for band, first in enumerate(range(0, positions, TILE_ROWS)):
        for number, core in enumerate(loaded):
            block = gdn_gate.flat(
                rows=min(positions - first, TILE_ROWS),
                head_first=number * count,
                head_count=count,
                v_heads=v_heads,
                row_stride=stride,
                **pointing("alpha", alpha.part(band * band_stride, 0)),
                **pointing("beta", beta.part(band * band_stride, 0)),
                **pointing("constant", constants.buffer),
                **pointing("output", out.part(first * stride, 0)),
            )
            image.enqueue(core, gdn_gate.FAMILY, block)
    image.wait()
    run, position, head = np.ogrid[:2, :positions, :v_heads]
    return Gates(out, position * stride + 4 * (run * v_heads + head), stride)
