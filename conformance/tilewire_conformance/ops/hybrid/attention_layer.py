"""The attention layer: a norm for each head, RoPE, and a KV cache."""

from tilewire.staging import BANKS, Buffer, Image, attention, kv_append, rope
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.ops.hybrid.parameters import UploadedWeights
from tilewire_conformance.ops.hybrid.weights import HEAD_DIM, KV_HEADS, QUERY_HEADS, ROPE_DIM, THETA

# The smallest block, so that a short text already spans several.
_BLOCK_TILES = 1
_PARTS = 2


class AttentionLayer:
    """Stages the attention layer, with KV caches that have room for `positions` positions."""

    def __init__(self, image: Image, parameters: UploadedWeights, *, positions: int):
        self._image, self._parameters = image, parameters
        capacity = attention.cache_capacity(positions, block_tiles=_BLOCK_TILES)
        keys, values = (
            kv_append.allocate_cache(
                image, name, heads=KV_HEADS, head_dim=HEAD_DIM, capacity=capacity, banks=banks
            )
            for name, banks in (("keys", BANKS[2:4]), ("values", BANKS[4:5]))
        )
        self._layer = attention.load(
            image, keys, values, heads=QUERY_HEADS, block_tiles=_BLOCK_TILES, cores=KV_HEADS
        )

    def stage(self, h: Buffer, positions: range, *, is_decode: bool) -> Buffer:
        """Stage the layer for the normed inputs `h`, whose row 0 is the first of `positions`."""
        image, parameters, layer = self._image, self._parameters, self._layer
        first = positions.start
        covered = positions if is_decode else range(first, first + TILE_ROWS)
        angles = rope.upload_table(image, covered, rope_dim=ROPE_DIM, theta=THETA, at=BANKS[5])

        def rotated(name: str) -> Buffer:
            normed = parameters.norm(parameters.project(h, name), f"{name}_norm")
            return rope.stage(image, normed, angles, head_dim=HEAD_DIM, position=first)

        q = rotated("attention_q")
        kv_append.stage(image, rotated("attention_k"), layer.keys, position=first)
        kv_append.stage(image, parameters.project(h, "attention_v"), layer.values, position=first)
        if is_decode:
            mixed = attention.decode(image, q, layer, length=positions.stop, parts=_PARTS)
        else:
            mixed = attention.prefill(image, q, layer, position=first)
        return parameters.project(mixed, "attention_out")
