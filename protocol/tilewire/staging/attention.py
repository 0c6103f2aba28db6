"""Stage attention over a KV cache: prefill by chunks, and decode in one pass or in parts."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import attention
from tilewire.families.attention.addresses import STATISTIC_TILES
from tilewire.families.attention.blocks import MAX_PARTIALS
from tilewire.families.streaming import BF16_BYTES
from tilewire.formats.faces import tile_count
from tilewire.staging.allocator import BANKS, place_circular_buffers
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import Image
from tilewire.staging.kv_append import Cache
from tilewire.staging.operands import (
    BF16_ONLY,
    matrix_shape,
    output_like,
    pointing,
    require_within,
)
from tilewire.staging.program import Program
from tilewire.tiles import TILE_ROWS, TileFormat

MASKED = -1e30


class Layer(NamedTuple):
    """One attention layer: its caches, its constants and the cores that run it."""

    keys: Cache
    values: Cache
    constants: Buffer
    group: int
    """The query heads that share a KV head."""
    block_tiles: int
    cores: tuple[Endpoint, ...]


def mask_tiles(visible: ArrayLike) -> NDArray[np.float32]:
    """[..., 32, 32] masks, given how many leading columns each row [..., 32] may see."""
    is_seen = np.arange(TILE_ROWS) < np.asarray(visible)[..., None]
    return np.where(is_seen, np.float32(0), np.float32(MASKED))


def constant_tiles(head_dim: int) -> NDArray[np.float32]:
    """The constant tiles, [66, 32, 32]: ones, the scale, 32 column masks and 32 causal masks."""
    counts = np.arange(TILE_ROWS)
    factors = np.full((TILE_ROWS, TILE_ROWS, 2), [1, head_dim**-0.5], np.float32).T
    by_columns = mask_tiles(counts[:, None].repeat(TILE_ROWS, axis=1))
    causal = mask_tiles(np.minimum.outer(counts, counts) + 1)
    return np.concatenate([factors, by_columns, causal])


def rows_mask(length: int, positions: int, group: int) -> NDArray[np.float32]:
    """The causal mask of the cache's last live tile, in a decode of several positions.

    The queries are the last `positions` of `length`, and each takes `group` rows of the mask.
    """
    visible = np.full(TILE_ROWS, TILE_ROWS)
    query_columns = np.arange(length - positions, length) % TILE_ROWS
    visible[: positions * group] = query_columns.repeat(group) + 1
    return mask_tiles(visible)


def cache_capacity(positions: int, *, block_tiles: int) -> int:
    """Round `positions` up to whole pairs of blocks, since the kernel always reads those."""
    require_within("attention", "block_tiles", block_tiles, 1)
    return positions + -positions % (2 * block_tiles * TILE_ROWS)


def load(
    image: Image,
    keys: Cache,
    values: Cache,
    *,
    heads: int,
    block_tiles: int = 16,
    cores: int = 1,
    at: Endpoint = BANKS[0],
) -> Layer:
    """Load the program for these caches and `heads` query heads, and upload its constants."""
    k_shape, v_shape = ((cache.heads, cache.head_dim, cache.capacity) for cache in (keys, values))
    if k_shape != v_shape:
        raise InputError(f"attention: the caches differ in shape: {k_shape} and {v_shape}")
    if heads < 1 or heads % keys.heads:
        raise InputError(f"attention: {heads} query heads cannot share {keys.heads} KV heads")
    require_within("attention", "block_tiles", block_tiles, 1)
    require_within("attention", "cores", cores, 1)
    build = attention.Build(keys.tile_format, values.tile_format, split=True)
    if build not in attention.BUILDS.values():
        formats = f"{keys.tile_format} keys with {values.tile_format} values"
        names = ", ".join(name for name in attention.BUILDS if "_" not in name)
        raise InputError(f"attention: no program takes {formats}; there are {names}")
    group, dim_tiles = heads // keys.heads, tile_count(keys.head_dim)
    build = build._replace(q_rows=group, dim_tiles=dim_tiles, block_tiles=block_tiles)
    pages = 2 * block_tiles * dim_tiles
    place_circular_buffers(
        {
            "q": group * dim_tiles * BF16_BYTES,
            "k": pages * keys.tile_format.size_bytes,
            "v": pages * values.tile_format.size_bytes,
        }
    )
    loaded = image.cores_for(Program("attention", {attention.FAMILY: build}), cores)
    tiles = constant_tiles(keys.head_dim)
    constants = image.upload("attention-constants", tiles, TileFormat.BF16, at=at)
    return Layer(keys, values, constants, group, block_tiles, tuple(loaded))


def prefill(
    image: Image, q: Buffer, layer: Layer, *, position: int = 0, out: Buffer | None = None
) -> Buffer:
    """Enqueue and await causal attention for every row of `q`, and return the output.

    `q` is [rows, heads x head_dim] in bf16, and its row 0 has `position`, a multiple of 32. The
    caches must already hold these rows' own keys and values.
    """
    rows = _query_rows(q, layer)
    if position < 0 or position % TILE_ROWS:
        raise InputError(f"attention: a prefill starts at a multiple of 32, got {position}")
    out, cores = output_like("attention", image, q, out), cycle(layer.cores)
    dim_tiles, heads = tile_count(layer.keys.head_dim), layer.keys.heads * layer.group
    for band, first in enumerate(range(0, rows, TILE_ROWS)):
        count = min(rows - first, TILE_ROWS)
        for head in range(heads):
            tile = (band * heads + head) * dim_tiles
            block = _cache_block(layer, head // layer.group, range(position + first + count))
            places = pointing("q", q, first_tile=tile) | pointing("output", out, first_tile=tile)
            block = block._replace(chunk=1, q_rows=count, **places)
            image.enqueue(next(cores), attention.FAMILY, block)
    image.wait()
    return out


def decode(
    image: Image,
    q: Buffer,
    layer: Layer,
    *,
    length: int,
    row: int = 0,
    positions: int = 1,
    parts: int = 1,
    out: Buffer | None = None,
) -> Buffer:
    """Enqueue and await attention for the newest positions, and return the output.

    Args:
        image: Where it all goes.
        q: [at most 32 rows, heads x head_dim], bf16.
        layer: From `load`.
        length: How many positions the caches hold, including those of the queries.
        row: The row of `q`, and of the output, that holds the first query.
        positions: The number of queries, which are in consecutive rows.
        parts: Split each head's cache among up to this many descriptors, and merge their results.
        out: By default a new tensor of zeros beside `q`. Its other rows are kept.
    """
    rows = min(_query_rows(q, layer), TILE_ROWS)
    require_within("attention", "length", length, 1, layer.keys.capacity)
    require_within("attention", "positions", positions, 1, min(rows, TILE_ROWS // layer.group))
    require_within("attention", "row", row, 0, rows - positions)
    require_within("attention", "parts", parts, 1, MAX_PARTIALS)
    out, cores = output_like("attention", image, q, out, zero=True), cycle(layer.cores)
    size = cache_capacity(-(-length // parts), block_tiles=layer.block_tiles)
    spans = [range(first, min(first + size, length)) for first in range(0, length, size)]
    masks = _mask_addresses(image, layer, length, positions, len(spans))
    mode = {"q_rows": layer.group, "query_row": row}
    if positions > 1:
        mode |= {"rows": 1, "positions": positions}
    merges = []
    for head in range(layer.keys.heads):
        tile = head * layer.group * tile_count(layer.keys.head_dim)
        queries = mode | pointing("q", q, first_tile=tile)
        output = pointing("output", out, first_tile=tile)
        blocks = [
            _cache_block(layer, head, span)._replace(**queries, **output, mask_address=mask)
            for span, mask in zip(spans, masks, strict=True)
        ]
        if parts > 1:
            blocks, merge = _as_partials(image, blocks, out.endpoint)
            merges.append(merge._replace(**mode, **output))
        for block in blocks:
            image.enqueue(next(cores), attention.FAMILY, block)
    image.wait()
    for merge in merges:
        image.enqueue(next(cores), attention.FAMILY, merge)
    image.wait()
    return out


def _query_rows(q: Buffer, layer: Layer) -> int:
    rows, width = matrix_shape("attention", q, BF16_ONLY)
    heads = layer.keys.heads * layer.group
    if width != heads * layer.keys.head_dim:
        wanted = f"{heads} heads of {layer.keys.head_dim}"
        raise InputError(f"attention: {q.name} is {width} wide, which is not {wanted}")
    return rows


def _cache_block(layer: Layer, head: int, span: range) -> attention.Block:
    """A block with the cache and constant fields set for a span of one KV head's positions."""
    dim_tiles, skipped = tile_count(layer.keys.head_dim), tile_count(span.start)
    return attention.block(
        dim_tiles=dim_tiles,
        kv_positions=len(span),
        block_tiles=layer.block_tiles,
        capacity_tiles=tile_count(layer.keys.capacity) - skipped,
        **pointing("k", layer.keys.head(head), first_tile=skipped * dim_tiles),
        **pointing("v", layer.values.head(head), first_tile=skipped * dim_tiles),
        **pointing("constant", layer.constants),
    )


def _mask_addresses(
    image: Image, layer: Layer, length: int, positions: int, parts: int
) -> list[int]:
    """Upload the masks of a decode of several positions, and return each part's mask address.

    Only the last part has anything to hide. With the ROWS flag the kernel reads a mask in every
    part, so the others get a tile of zeros.
    """
    if positions == 1:
        return [0] * parts
    last = rows_mask(length, positions, layer.group)
    tiles = np.stack([np.zeros_like(last), last])
    masks = image.upload("attention-masks", tiles, TileFormat.BF16, at=layer.constants.endpoint)
    return [masks.address] * (parts - 1) + [masks.address + BF16_BYTES]


def _as_partials(
    image: Image, blocks: list[attention.Block], at: Endpoint
) -> tuple[list[attention.Block], attention.Block]:
    """Make the blocks write partial results to a new buffer.

    Returns them, and the block that merges those results, whose output the caller must set.
    """
    first = blocks[0]
    tiles = first.dim_tiles + STATISTIC_TILES
    shape = len(blocks), TILE_ROWS, tiles * TILE_ROWS
    sums = image.allocate("attention-partials", shape, TileFormat.BF16, at=at)
    partials = [
        block._replace(partial=1, **pointing("output", sums, first_tile=number * tiles))
        for number, block in enumerate(blocks)
    ]
    return partials, attention.block(
        merge=1,
        kv_positions=len(blocks),
        dim_tiles=first.dim_tiles,
        block_tiles=first.block_tiles,
        capacity_tiles=first.capacity_tiles,
        **pointing("q", sums),
    )
