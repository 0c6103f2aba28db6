"""The gate op (opcode 0x16): a gated delta net's decays and betas, from their bf16 projections."""

from tilewire.families.gdn_gate import addresses, rules
from tilewire.families.gdn_gate.blocks import MAX_BANDS, MAX_HEADS, Compact, Flat
from tilewire.families.gdn_gate.build import BUILDS, Build
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.transcribed import transcribed
from tilewire.layout import Family, Rules
from tilewire.tiles import FACE_ROWS, TILE_ROWS

__all__ = [
    "BUILDS",
    "FAMILY",
    "Build",
    "Compact",
    "Flat",
    "accepts_many",
    "compact",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "flat",
    "problems",
    "schema",
]


def for_heads(name: str, summary: str, max_heads: int, **constants: int) -> Family[Compact | Flat]:
    """The family of a kernel that is compiled for this many heads, with its further constants."""
    operands = addresses.operands(max_heads)
    header = transcribed(
        "resident_gdngate_protocol.h",
        "kGg",
        kOpGdnGate=Opcode.GDN_GATE,
        kGgWords=BLOCK_BYTES // 4,
        kGgTileRows=TILE_ROWS,
        kGgFaceRows=FACE_ROWS,
        kGgMaxHeads=max_heads,
        kGgMaxBands=MAX_BANDS,
        kGgHeaderWords=addresses.block_bytes(0) // 4,
        kGgHeadWords=2 * TILE_ROWS,
        kGgConstWords=2 * max_heads,
        kGgBlockBytes=addresses.block_bytes(max_heads),
        **constants,
    )
    placement = placement_rules(operands, alignments={"output": rules.WRITE_ALIGNMENT})
    return Family(
        name,
        Compact,
        summary=summary,
        opcode=Opcode.GDN_GATE,
        select="flat",
        variants={1: Flat},
        rules=Rules(rules.RULES, rules.limits(max_heads), placement),
        operands=operands,
        derive={"band_count": addresses.bands},
        build=Build,
        builds=BUILDS,
        headers=[header],
    )


FAMILY = for_heads(
    "gdn-gate",
    "The decays and betas of a gated delta net",
    MAX_HEADS,
    kGgTileHeads=TILE_ROWS,
    kGgTileElements=TILE_ROWS**2,
    kGgMaxTiles=MAX_HEADS // TILE_ROWS,
)
compact, flat = FAMILY.builder(Compact), FAMILY.builder(Flat)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
