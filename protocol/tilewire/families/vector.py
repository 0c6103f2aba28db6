"""What the eltwise and reduce families share: most of their fields, and the replica table.

The replica table, in L1, lists further places to which a kernel writes copies of its output.
"""

from typing import Annotated

from construct import Bit, BitsInteger, Int32ul

from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.transcribed import flag_names, transcribed
from tilewire.layout import Field, Header

REPLICA_TABLE = 0x14800
"""In L1: the magic, a count of records, and for each a head word and eight (x, y, address)."""
REPLICA_MAGIC = 0x52504C43
REPLICA_RANGE_UNIT = 2048
MAX_REPLICA_RECORDS = 8
MAX_REPLICAS = 8

# fmt: off
TileCount = Annotated[int, Int32ul, Field(1, "Tiles of the input", c_word="kVecTileCount")]
Depth = Annotated[int, BitsInteger(23), Field(
    3, "Tiles in one fetch; the device takes 1 unless it divides the run", zero_means="1",
    effective="fetch_depth", c_word="kVecDepth")]
ProbeNoRead = Annotated[int, Bit, Field(3, "Timing: no reads", bit=24, c_shift="kVecProbeShift")]
ProbeNoWrite = Annotated[int, Bit, Field(3, "Timing: no writes", bit=25)]
ProbeBarrier = Annotated[int, Bit, Field(3, "Timing: a write barrier after each tile", bit=26)]
AX = Annotated[int, Int32ul, Field(4, "NoC x of the input", c_word="kVecAX")]
AY = Annotated[int, Int32ul, Field(5, "NoC y of the input", c_word="kVecAY")]
AAddress = Annotated[int, Int32ul, Field(6, "The input", kind="address", c_word="kVecABase")]
OutputX = Annotated[int, Int32ul, Field(10, "NoC x of the output", c_word="kVecCX")]
OutputY = Annotated[int, Int32ul, Field(11, "NoC y of the output", c_word="kVecCY")]
OutputAddress = Annotated[int, Int32ul, Field(12, "The output", kind="address", c_word="kVecCBase")]
# fmt: on


def vector_header(block_type: type, **constants: int) -> Header:
    """The header of these words, with one family's further constants."""
    probes = flag_names(
        block_type,
        kVecProbeNoRead="probe_no_read",
        kVecProbeNoWrite="probe_no_write",
        kVecProbeLegacyBarrier="probe_barrier",
    )
    return transcribed(
        "resident_vector_protocol.h", "kVec", kVecWords=BLOCK_BYTES // 4, **probes, **constants
    )
