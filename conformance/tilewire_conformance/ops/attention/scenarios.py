"""Hand-written vectors for attention: given operands, mixed modes and a long context."""

from typing import Any

import numpy as np

from tilewire.families import attention
from tilewire.families.attention.addresses import CONSTANT_TILES, ConstantTile
from tilewire.families.attention.blocks import MAX_PARTIALS
from tilewire.staging import BANKS, Buffer, Image, Program
from tilewire.staging.attention import MASKED, cache_capacity, constant_tiles
from tilewire.staging.operands import pointing
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.sparse_tensors import element

_TILE = TILE_ROWS, TILE_ROWS


def _merge(image: Image) -> list[Expected]:
    """Fix the layout of a partial. The other vectors only merge what the same kernel wrote.

    Head 0 has equal maxima. Head 1's differ by 11/16, so its first part counts about half.
    That head's mean is 64.05, which is stored as 64 whichever steps before it are rounded.
    """
    partials = np.zeros((MAX_PARTIALS, 2, 3 * TILE_ROWS))  # [part, head, values, maximum, total]
    partials[..., TILE_ROWS] = -256  # all but the first part and the last have no weight
    partials[[0, -1], 0, ::TILE_ROWS] = (8, 5, 1), (4, 5, 3)
    partials[[0, -1], 1, ::TILE_ROWS] = (256, -2.6875, 2), (-0.75, -2, 127 / 128)
    sums = image.upload("partials", partials, "bf16")
    y = image.allocate("y", (2, 1, TILE_ROWS), "bf16", at=BANKS[6], zero=True)
    shape: dict[str, Any] = {"q_rows": 2, "dim_tiles": 1, "block_tiles": 1}
    build = attention.Build(TileFormat.BF16, TileFormat.BF16, split=True)._replace(**shape)
    core = image.load(Program("attention", {attention.FAMILY: build}))
    places = pointing("q", sums) | pointing("output", y)
    block = attention.block(merge=1, kv_positions=MAX_PARTIALS, capacity_tiles=2, **shape, **places)
    image.enqueue(core, attention.FAMILY, block)
    image.wait()
    means = [(8 + 4) / (1 + 3), 64]
    return [Expected(y.view((2, 1, 1)), np.reshape(means, (2, 1, 1)))]


def _upload_constants(image: Image, scale: float, *masks: int) -> Buffer:
    """Upload the ones, this scale, and these masks, counted from the one that hides all."""
    tiles = np.zeros((CONSTANT_TILES, *_TILE))
    used = [ConstantTile.SCALER, *(ConstantTile.MASK + mask for mask in (0, *masks))]
    tiles[used], tiles[ConstantTile.SCALE] = constant_tiles(TILE_ROWS)[used], scale
    return image.upload("constants", tiles, "bf16", at=BANKS[3])


def _upload_head(
    image: Image, build: attention.Build, capacity: int, cached: dict[int, tuple[float, float]]
) -> dict[str, int]:
    """Upload a query of 16 and, by position, a key and a value. Each has only feature 0.

    Returns the fields of a block with these operands.
    """
    k, v = np.zeros((2, capacity, TILE_ROWS), np.float32)
    k[list(cached), 0], v[list(cached), 0] = zip(*cached.values(), strict=True)
    return {
        "q_rows": 1,
        "dim_tiles": 1,
        "capacity_tiles": capacity // TILE_ROWS,
        **pointing("q", image.upload("q", [[16.0]], "bf16")),
        **pointing("k", image.upload("k", k, str(build.keys), at=BANKS[1])),
        **pointing("v", image.upload("v", v, str(build.values), at=BANKS[4])),
    }


def _decode(image: Image, build: attention.Build, mean: float, **fields: int) -> Expected:
    """Send one block, and expect this mean in feature 0 of an output of its own."""
    (core,) = image.cores_for(Program("attention", {attention.FAMILY: build}))
    y = image.allocate("y", (1, 1), "bf16", at=BANKS[6], zero=True)
    image.enqueue(core, attention.FAMILY, attention.block(**fields, **pointing("output", y)))
    image.wait()
    return Expected(y, np.array([[mean]], np.float32))


def _given_scale_and_mask(image: Image) -> list[Expected]:
    """The scale is 2, and the mask lowers the first score from 256 to the second's 0.

    An earlier descriptor finds a scale of 0 there, and so sees only the second key.
    """
    build = attention.BUILDS["k16v16"]._replace(q_rows=1, dim_tiles=1, block_tiles=1)
    fields = _upload_head(image, build, 2 * TILE_ROWS, {0: (8, 2), 1: (0, 4)})
    constants, bias = _upload_constants(image, 0), np.full((1, TILE_ROWS), MASKED)
    bias[0, :2] = -256, 0
    mask = image.upload("mask", bias, "bf16", at=constants.endpoint)
    fields |= {"rows": 1, "positions": 1, "mask_address": mask.address}
    fields |= {"kv_positions": 2, "block_tiles": 1, **pointing("constant", constants)}
    unscaled = _decode(image, build, 4, **fields)
    image.write(constants.view(_TILE, first_tile=ConstantTile.SCALE), np.full(_TILE, 2))
    return [unscaled, _decode(image, build, (2 + 4) / 2, **fields)]


def _every_mode_in_turn(image: Image) -> list[Expected]:
    """One core runs every mode on eight heads of 256, of which only the last feature is used.

    Positions 3 and 288 tie, with values of 2 and 4. Position 289 outscores them, with a value of 7.
    """
    heads, dim_tiles, width = 8, 8, 256
    k, v = np.zeros((2, 10 * TILE_ROWS, width))
    k[[3, 288, 289], -1], v[[3, 288, 289], -1] = (64, 64, 128), (2, 4, 7)
    queries = np.zeros((TILE_ROWS, heads * width))
    queries[[0, 1, 5, 15], -1] = 64
    q = image.upload("q", queries, "bf16")
    constants = _upload_constants(image, width**-0.5, 1, 2, TILE_ROWS + 1)
    no_mask = image.allocate("mask", _TILE, "bf16", at=constants.endpoint, zero=True)
    shape = {"q_rows": heads, "dim_tiles": dim_tiles, "block_tiles": 1}
    build = attention.Build(TileFormat.BFP4, TileFormat.BFP4, True, heads, dim_tiles, 1)
    core = image.load(Program("attention", {attention.FAMILY: build}))
    cached = {
        **pointing("q", q),
        **pointing("k", image.upload("k", k, TileFormat.BFP4, at=BANKS[1])),
        **pointing("v", image.upload("v", v, TileFormat.BFP4, at=BANKS[4])),
        **pointing("constant", constants),
    }
    last_head = cached | pointing("q", q, first_tile=(heads - 1) * dim_tiles)

    def send(columns: int, operands: dict[str, int], **fields: int) -> Buffer:
        y = image.allocate("y", (TILE_ROWS, columns), "bf16", at=BANKS[6], zero=True)
        block = attention.block(
            capacity_tiles=10, **shape | fields, **operands, **pointing("output", y)
        )
        image.enqueue(core, attention.FAMILY, block)
        image.wait()
        return y

    partial = send(width + 2 * TILE_ROWS, cached, partial=1, query_row=5, kv_positions=289)
    merged = send(heads * width, pointing("q", partial), merge=1, query_row=5, kv_positions=1)
    chunk = send(width, last_head, chunk=1, q_rows=2, kv_positions=290)
    sixteen = {"rows": 1, "positions": 16, "mask_address": no_mask.address}
    rows = send(width, last_head, q_rows=1, kv_positions=304, **sixteen)
    decoded = send(heads * width, cached, kv_positions=290)
    return [
        element(partial, (heads - 1, width - 1), 2 + 4),
        element(partial, (heads - 1, width), 64 * 64 / 16),
        element(partial, (heads - 1, width + TILE_ROWS), 2),
        element(merged, (5, heads * width - 1), (2 + 4) / 2),
        element(chunk, (0, width - 1), (2 + 4) / 2),
        element(chunk, (1, width - 1), 7),
        element(rows, (15, width - 1), 7),
        element(decoded, (0, heads * width - 1), 7),
    ]


def _long_context(image: Image) -> list[Expected]:
    """Two steps of a decode past 2**16 positions, in the blocks of 16 tiles that real models use.

    In the first, two keys tie far above the rest, one of them late in its block. The second step
    adds a key that outscores them, and the padding ends with a higher one still. The buffers were
    placed for wider heads in smaller blocks.
    """
    length = 2**16 + 9 * TILE_ROWS + 5
    capacity = cache_capacity(length, block_tiles=16)
    cached = {400: (64.0, 2.0), length - 1: (64, 4), length: (128, 7), capacity - 1: (256, -1)}
    build = attention.BUILDS["k16v8"]._replace(q_rows=1, dim_tiles=2, block_tiles=8)
    fields = _upload_head(image, build, capacity, cached)
    fields |= pointing("constant", _upload_constants(image, TILE_ROWS**-0.5, 5, 6))
    return [
        _decode(image, build, mean, kv_positions=live, block_tiles=16, **fields)
        for live, mean in ((length, (2 + 4) / 2), (length + 1, 7))
    ]


SCENARIOS = (
    Scenario("merge-of-given-partials", _merge),
    Scenario("given-scale-and-mask", _given_scale_and_mask),
    Scenario("every-mode-in-turn", _every_mode_in_turn),
    Scenario("long-context", _long_context),
)
