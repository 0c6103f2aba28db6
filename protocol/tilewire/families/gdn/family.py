"""The gdn family, put together for any revision."""

from tilewire.families.gdn.addresses import OPERANDS, out_tiles, scale_bits
from tilewire.families.gdn.blocks import Conv, Delta, Unknown
from tilewire.families.gdn.build import BUILDS, Build
from tilewire.families.gdn.header import HEADER
from tilewire.families.gdn.rules import RULES
from tilewire.families.gdnc.blocks import Phase
from tilewire.families.opcodes import Opcode
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Rules


def gdn_family(name: str, *more_rules: Rules) -> Family[Conv | Delta | Unknown]:
    """The family under a name, with the rules that a revision adds."""
    return Family(
        name,
        Unknown,
        summary="The gated delta net, a position at a time",
        opcode=Opcode.GDN,
        select="phase",
        variants={Phase.CONV: Conv, Phase.DELTA: Delta},
        rules=Rules(
            RULES, *more_rules, placement_rules(OPERANDS, in_place=[("state", "state-out")])
        ),
        operands=OPERANDS,
        derive={
            "scale_bits": lambda block: scale_bits(block.state_tiles),
            "state_out": lambda block: block.state_out_address != 0,
            "tile_count": out_tiles,
        },
        canonical={"row_count": lambda count: 0 if count == 1 else count},
        split={
            "first_col": ("first_col_low", "first_col_high"),
            "col_count": ("col_count_low", "col_count_high"),
        },
        build=Build,
        builds=BUILDS,
        headers=[HEADER],
    )
