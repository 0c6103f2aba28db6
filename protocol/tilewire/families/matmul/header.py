"""What the matmul headers must contain."""

from tilewire.families.matmul.blocks import Cooperation
from tilewire.families.matmul.build import (
    FULL_DST_TILES,
    HALF_DST_TILES,
    Build,
    DstSync,
    section_tiles,
)
from tilewire.families.matmul.rules import fits_dst, fits_section
from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.transcribed import transcribed
from tilewire.layout import Configuration, Getter, Header, Packer

_SYNC = "FT_TT_MATMUL_DST_SYNC"
_SECTION = "FT_TT_MATMUL_DST_SECTION_TILES"


def _configuration(name: str, mode: DstSync, defines: dict[str, str]) -> Configuration:
    build = Build(mode)
    return Configuration(name, defines, {_SYNC: mode, _SECTION: build.dst_tiles}, build)


HEADERS = (
    Header(
        "resident_matmul_block_protocol.h",
        prefixes=("FT_TT_MATMUL_BLOCK_",),
        constants={
            f"{_SECTION}_HALF": HALF_DST_TILES,
            f"{_SECTION}_FULL": FULL_DST_TILES,
            **{f"{_SYNC}_{mode.name}": mode for mode in DstSync},
        },
        configurations=[
            # With no -D the header must choose HALF itself.
            _configuration("default", DstSync.HALF, {}),
            *(_configuration(mode.name, mode, {_SYNC: str(mode.value)}) for mode in DstSync),
        ],
        functions={
            "ftmm_column_block": Getter("pass_columns", from_word=True),
            "ftmm_row_block": Getter("pass_rows", from_word=True),
            "ftmm_block_word": Packer(["row_block", "column_block"]),
            "ftmm_dst_section_tiles": section_tiles,
            "ftmm_block_fits_section": fits_section,
            "ftmm_block_fits_dst": fits_dst,
        },
        verdict_call=("ftmm_block_fits_dst", "ftmm_row_block", "ftmm_column_block"),
    ),
    transcribed("resident_queue_protocol.h", "kMatmul", kMatmulWords=BLOCK_BYTES // 4),
    transcribed("resident_matmul_swiglu_protocol.h", "FT_TT_MATMUL_SWIGLU_"),
    transcribed("resident_matmul_resadd_protocol.h", "FT_TT_MATMUL_RESADD_"),
    transcribed("resident_matmul_moe_protocol.h", "FT_TT_MOE_"),
    transcribed(
        "resident_matmul_multicast_protocol.h",
        "FT_TT_RESIDENT_COOP_",
        **{f"FT_TT_RESIDENT_COOP_DESCRIPTOR_{mode.name}": mode for mode in Cooperation},
    ),
)
