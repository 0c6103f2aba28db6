"""The big-endian control segment of an mlx5 work request, bound to <infiniband/mlx5dv.h>.

    tilewire check /usr/include/infiniband/mlx5dv.h --schema ctrl.py
    tilewire encode ctrl qpn_ds.qpn=0x123456 qpn_ds.ds=2 --schema ctrl.py

Two members of the C struct each hold several values. The schema divides them, and `check` proves
that the header's own setter puts every value where the schema reads it.
"""

from construct import BitsInteger, BitStruct, Int8ub, Int16ub, Int32ub, Octet, Struct

from tilewire.layout import Family, Header, Rules, Setter

CTRL = Struct(
    "opmod_idx_opcode" / BitStruct("opmod" / Octet, "idx" / BitsInteger(16), "opcode" / Octet),
    "qpn_ds" / BitStruct("qpn" / BitsInteger(24), "ds" / Octet),
    "signature" / Int8ub,
    "dci_stream_channel_id" / Int16ub,
    "fm_ce_se" / Int8ub,
    "imm" / Int32ub,
)

RULES = Rules()


@RULES.host("Count this segment too.")
def counts_itself(b: CTRL) -> bool:
    """A request is at least one 16-byte segment long."""
    return b.qpn_ds.ds >= 1


SET = Setter(
    [
        *("opmod_idx_opcode.idx", "opmod_idx_opcode.opcode", "opmod_idx_opcode.opmod"),
        *("qpn_ds.qpn", "fm_ce_se", "qpn_ds.ds", "signature", "imm"),
    ],
    as_stored=["imm"],  # its caller swaps this one
)
HEADER = Header(
    "mlx5dv.h", layout="struct mlx5_wqe_ctrl_seg", functions={"mlx5dv_set_ctrl_seg": SET}
)
FAMILY = Family("ctrl", CTRL, summary="Start a work request", rules=RULES, headers=[HEADER])
