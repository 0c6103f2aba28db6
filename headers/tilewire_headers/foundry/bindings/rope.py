"""The functions of resident_rope_protocol.h."""

from tilewire.families import rope
from tilewire_headers.foundry.bindings.counterparts import bound, rules_hold
from tilewire_headers.foundry.bindings.faces import fetch_depth


def _shape_is_supported(head_tiles: int, rot_tiles: int) -> bool:
    fields = {"head_tiles": head_tiles, "rot_tiles": rot_tiles, "tile_count": 1, "heads": 1}
    names = "has-tiles rotation-fits-head halves-are-whole-tiles"
    return bool(rules_hold(rope.FAMILY, rope.Block, names, fields))


def _partner_tile(tile: int, rot_tiles: int) -> int:
    """The tile in the other half of the rotated ones. A test holds the model's roll to this."""
    distance = rot_tiles >> 1
    return tile - distance if tile >= distance else tile + distance


BINDINGS = [
    bound(
        rope.FAMILY,
        "resident_rope_protocol.h",
        {
            "ftr_block_depth": fetch_depth,
            "ftr_shape_is_supported": _shape_is_supported,
            "ftr_partner_tile": _partner_tile,
        },
    )
]
