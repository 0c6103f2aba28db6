"""Hand-written vectors for `block-scaled`: the tiles and schedules of real shapes, and rare codes.

The operands are zero but for a few elements, so a vector stays short. Every sum is exact, so none
depends on how an MFMA rounds.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from tilewire.extensions.block_scaled import FAMILY, Block, CacheOperation, OutputType
from tilewire.extensions.block_scaled import CDNA4F8F6F4MatrixFormat as Format
from tilewire.formats import mx, mx_shuffle
from tilewire.staging import BANKS, Buffer, Image
from tilewire.staging.extensions import stage_block_scaled
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.block_scaled import oracle
from tilewire_conformance.ops.block_scaled.kernel import OUT_DTYPES
from tilewire_conformance.ops.high_addresses import allocate_high

_STEP_ELEMENTS = 128
_UNWRITTEN = -1.0
_PREFETCHING = Block(bk_elems=256, b_prefetch=1, pipeline_depth=2, scale_group=1, mfma_cluster=4)


def _sparse_operands(
    shape: Sequence[int], rows: Sequence[int], columns: Sequence[int], elements: str
) -> Arrays:
    """These rows of A and of B have one element in each K step, which is 1, 2 or 3.

    A step's scales are far from 1, but the product of one of A's and one of B's is 1 to 64.
    """
    m, n, k = shape
    rng, arrays = np.random.default_rng(0), {}
    steps = k // _STEP_ELEMENTS
    places = _STEP_ELEMENTS * np.arange(steps) + rng.integers(0, _STEP_ELEMENTS, steps)
    powers = rng.integers(-50, 50, steps)
    for name, height, live, sign in (("a", m, rows, 1), ("b", n, columns, -1)):
        values = np.zeros((height, k))
        values[np.ix_(np.array(live), places)] = rng.integers(1, 4, (len(live), steps))
        scales = np.zeros((height, k // mx.BLOCK_ELEMENTS), np.uint8)
        biased = mx.SCALE_BIAS + sign * powers + rng.integers(0, 4, (len(live), steps))
        scales[np.ix_(np.array(live), places // mx.BLOCK_ELEMENTS)] = biased
        arrays[name] = mx.pack(mx.encode_elements(values, elements), elements)
        arrays[f"sf{name}"] = scales
    return arrays


def _product(arrays: Arrays, elements: str) -> oracle.Matrix:
    return oracle.product(arrays["a"], arrays["b"], arrays["sfa"], arrays["sfb"], elements)


def _upload(image: Image, arrays: Arrays, elements: str, first_bank: int = 0) -> list[Buffer]:
    """A, B and their scales as the kernel reads them, each in the bank after the last one's."""
    stored = {
        "a": arrays["a"],
        "b": mx_shuffle.preshuffle_b(arrays["b"], elements),
        "sfa": mx_shuffle.preshuffle_scales(arrays["sfa"]),
        "sfb": mx_shuffle.preshuffle_scales(arrays["sfb"]),
    }
    return [
        image.upload_bytes(name, data, at=BANKS[number % len(BANKS)])
        for number, (name, data) in enumerate(stored.items(), first_bank)
    ]


def _sparse(
    name: str, *, rows: Sequence[int], columns: Sequence[int], first_bank: int, **fields: int
) -> Scenario:
    """Check C where these rows and columns meet. Before the first workgroup it must not change."""
    block = _PREFETCHING._replace(**fields)
    elements = Format(block.matrix_format).elements

    def stage(image: Image) -> list[Expected]:
        allocate_high(image)
        arrays = _sparse_operands((block.m, block.n, block.k), rows, columns, elements)
        inputs = _upload(image, arrays, elements, first_bank)
        c = _product(arrays, elements).astype(OUT_DTYPES[block.out_type])
        out = image.allocate_bytes("c", c.nbytes, at=BANKS[(first_bank + len(inputs)) % len(BANKS)])
        expected = []
        for row, column in product(rows, columns):
            place = out.part((row * block.n + column) * c.itemsize, c.itemsize)
            value = c[row, column : column + 1]
            workgroup = row // block.bm * (block.n // block.bn) + column // block.bn
            if workgroup < block.first_workgroup:
                value = np.full_like(value, _UNWRITTEN)
                image.write_bytes(place, value)
            expected.append(Expected(place, value))
        stage_block_scaled(image, block, *inputs, out=out)
        parts.with_fields(FAMILY, first_workgroup=block.first_workgroup)(image)
        return expected

    return Scenario(name, stage)


def _rare_codes(image: Image, *, matrix_format: Format) -> list[Expected]:
    """Each entry of C is one product. The factors are the format's least and greatest values."""
    elements, k = matrix_format.elements, _PREFETCHING.bk_elems
    values = oracle.code_values(elements)
    positive = np.flatnonzero(np.isfinite(values) & (values > 0))
    ends = np.concatenate([positive[:8], positive[-8:]])
    arrays = {}
    for name, codes in (("a", ends[[0, -1]]), ("b", np.append(ends, ends + len(values) // 2))):
        arrays[name] = np.zeros((len(codes), k), np.uint8)
        arrays[name][:, 0] = codes
        arrays[f"sf{name}"] = np.full((len(codes), k // mx.BLOCK_ELEMENTS), mx.SCALE_BIAS, np.uint8)
    block = _PREFETCHING._replace(m=2, n=32, k=k, bm=16, bn=32, wn=32, matrix_format=matrix_format)
    c = stage_block_scaled(image, block, *_upload(image, arrays, elements))
    return [Expected(c, _product(arrays, elements).astype("<f4"))]


SCENARIOS = (
    # A tile has several packs of scales each way, and the cluster does not divide its K steps.
    _sparse(
        "large-tiles",
        rows=[50, 127, 139],
        columns=[40, 250, 307],
        first_bank=2,
        matrix_format=Format.FLOAT8_E4M3,
        m=140,
        n=384,
        k=1536,
        first_workgroup=2,
        bm=128,
        bn=128,
        bk_elems=512,
        wn=64,
        dram_to_lds=1,
        b_addr_split=1,
        cluster_drain_sched=1,
        mfma_cluster=3,
    ),
    # Six tiles go round a ring of four. The sums need more bits than bfloat16 has.
    _sparse(
        "ring-of-four",
        rows=[3, 19],
        columns=[7, 30],
        first_bank=4,
        matrix_format=Format.FLOAT6_E2M3,
        out_type=OutputType.FLOAT16,
        m=20,
        n=32,
        k=1536,
        bm=16,
        bn=32,
        wn=16,
        pipeline_depth=4,
        b_addr_split=1,
    ),
    _sparse(
        "two-scale-groups",
        rows=[17, 33],
        columns=[1, 63],
        first_bank=7,
        matrix_format=Format.FLOAT4_E2M1,
        m=34,
        n=64,
        k=2048,
        bm=64,
        bn=64,
        wn=32,
        scale_group=4,
        b_cache_policy=CacheOperation.STREAMING,
    ),
    Scenario("e4m3-rare-codes", partial(_rare_codes, matrix_format=Format.FLOAT8_E4M3)),
    Scenario("e5m2-rare-codes", partial(_rare_codes, matrix_format=Format.FLOAT8_E5M2)),
)
