"""The constants of resident_gdn_protocol.h that the schema binds. They are transcribed."""

from tilewire.families.gdn.build import DST_TILES, GATE_PAGES
from tilewire.families.gdn.rules import MAX_ROWS
from tilewire.families.gdnc.addresses import WINDOW_ROW, Stream
from tilewire.families.gdnc.blocks import Phase
from tilewire.families.queue import BLOCK_BYTES, DRAM_ALIGNMENT, c_spelling
from tilewire.families.streaming import BF16_BYTES
from tilewire.layout import Header
from tilewire.report import Evidence
from tilewire.tiles import FACE_ROWS

HEADER = Header(
    "resident_gdn_protocol.h",
    evidence=Evidence.TRANSCRIBED,
    constants={
        "kGdnWords": BLOCK_BYTES // 4,
        **{c_spelling("kGdnPhase", phase): phase for phase in Phase},
        **{c_spelling("kGdnStream", stream): stream for stream in Stream},
        "kGdnStripRow": WINDOW_ROW,
        "kGdnMultiRowMax": MAX_ROWS,
        "kGdnConvBatchRowLimit": FACE_ROWS,
        "kGdnFaceRowElements": FACE_ROWS,
        "kGdnBf16TileBytes": BF16_BYTES,
        "kGdnDramReadWindow": DRAM_ALIGNMENT,
        "kGdnVectorConstants": GATE_PAGES,
        "kGdnDstBatchCeiling": DST_TILES,
    },
)
