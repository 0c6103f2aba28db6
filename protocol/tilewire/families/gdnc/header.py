"""What resident_gdnc_protocol.h must contain."""

from tilewire.families.gdnc import addresses as at
from tilewire.families.gdnc.addresses import ConstantTile, GateRun, Stream
from tilewire.families.gdnc.blocks import Phase
from tilewire.families.gdnc.build import CC_SPAN, GATE_SPAN, WORK_GROUPS
from tilewire.families.gdnc.rules import depth_agrees
from tilewire.families.opcodes import Opcode
from tilewire.families.queue import BLOCK_BYTES, c_spelling
from tilewire.layout import Decoder, Getter, Header, Verdict, formula
from tilewire.tiles import FACE_ROWS, TILE_ROWS


@formula
def _byte(word: int, index: int) -> int:
    return word >> index * 8 & 0xFF


HEADER = Header(
    "resident_gdnc_protocol.h",
    constants={
        "kOpGdnChunk": Opcode.GDN_CHUNK,
        "kGdncWords": BLOCK_BYTES // 4,
        "kGdncTileRows": TILE_ROWS,
        "kGdncFaceRows": FACE_ROWS,
        "kGdncStripRow": at.WINDOW_ROW,
        **{c_spelling("kGdncPhase", phase): phase for phase in Phase},
        **{c_spelling("kGdncStream", stream): stream for stream in Stream},
        **{c_spelling("kGdncDeltaConst", tile): tile for tile in ConstantTile},
        "kGdncDeltaConstTiles": len(ConstantTile),
        "kGdncDeltaConstDecay": len(ConstantTile),
        **{f"kGdncGate{run.name}": run for run in GateRun},
        "kGdncGateRuns": len(GateRun),
        "kGdncGateStride": at.GATE_STRIDE_FLOATS,
        "kGdncDeltaVectorSpan": GATE_SPAN,
        "kGdncDeltaCcSpan": CC_SPAN,
        "kGdncDeltaWorkPerRow": WORK_GROUPS,
    },
    struct={
        "phase": "phase",
        "chunk_rows": "chunk_rows",
        "conv_taps": "conv_taps",
        "conv_tile_cols": "conv_tile_cols",
        "first_col": "first_owned_col",
        "col_count": "owned_cols",
        "state_tiles": "state_tiles",
        "v_heads": "v_heads",
        "k_heads": "k_heads",
        "head_first": "first_owned_head",
        "head_count": "owned_heads",
        "first_row": "first_row",
        "tile_bytes": "tile_bytes",
        "tile_count": "tile_count",
        "declared_conv_depth": "conv_depth",
    },
    functions={
        "ftgc_byte": _byte,
        "ftgc_xy_x": Getter("activation_x", from_word=True),
        "ftgc_xy_y": Getter("activation_y", from_word=True),
        "ftgc_decode": Decoder(),
        "ftgc_shape_is_supported": Verdict(),
        "ftgc_conv_depth_agrees": depth_agrees,
        "ftgc_out_tiles": at.out_tiles,
        "ftgc_band_tiles": at.band_tiles,
        "ftgc_band_base_tile": at.band_base_tile,
        "ftgc_plane_tile": at.plane_tile,
        "ftgc_constant_tiles": at.conv_constant_tiles,
        "ftgc_roll_source_row": at.roll_source_row,
        "ftgc_delta_stream_base": at.stream_base_tile,
        "ftgc_delta_k_head": at.key_head,
        "ftgc_delta_head_tile": at.head_tile,
        "ftgc_delta_input_tiles": at.input_tiles,
        "ftgc_delta_y_tiles": at.y_tiles,
        "ftgc_y_tile": at.y_tile,
        "ftgc_y_write_offset": at.y_write_offset,
        "ftgc_state_tile": at.state_tile,
        "ftgc_delta_state_tiles": at.all_state_tiles,
        "ftgc_delta_constant_tiles": at.delta_constant_tiles,
        "ftgc_delta_decay_tile": at.decay_tile,
        "ftgc_gate_offset": at.gate_offset,
    },
)
