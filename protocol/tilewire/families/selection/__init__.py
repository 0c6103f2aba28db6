"""The block that the topk and sample families share. One program serves both."""

from tilewire.families.queue import BLOCK_BYTES
from tilewire.families.selection import records
from tilewire.families.selection.records import ResultWord, StateWord
from tilewire.families.transcribed import transcribed, value_names
from tilewire.layout import formula

HEADER = transcribed(
    "resident_topk_protocol.h",
    "kTopk",
    kTopkWords=BLOCK_BYTES // 4,
    kTopkMaxSelect=records.MAX_SELECT,
    kTopkMaxRows=records.MAX_ROWS,
    **value_names("kTopkResult", [word for word in ResultWord if word < ResultWord.PAIRS]),
    kTopkResultHeaderWords=ResultWord.PAIRS,
    kTopkResultMagicValue=records.RESULT_MAGIC,
    kTopkResultBytes=records.RESULT_BYTES,
    kTopkTokenSlotBytes=records.TOKEN_SLOT_BYTES,
    kTopkTokenOutAlignment=records.TOKEN_SLOT_BYTES,
    kTopkTailMaxBins=records.MAX_TAIL_BINS,
    kTopkTailKeysOffset=ResultWord.TAIL_KEYS,
    kTopkTailCountsOffset=ResultWord.TAIL_COUNTS,
    kTopkTailStatusWord=ResultWord.TAIL_STATUS - ResultWord.TAIL_COUNTS,
    kTopkTailStatusMagic=records.TAIL_MAGIC,
    kTopkHelperBytes=records.HELPER_BYTES,
    **value_names("kSampleState", [word for word in StateWord if word < StateWord.RECENT]),
    kSampleStateMagicValue=records.STATE_MAGIC,
    kSampleStateBytes=records.STATE_BYTES,
    kSampleRecentOffsetWords=StateWord.RECENT,
    kSampleRecentCapacity=records.RECENT_CAPACITY,
    kSampleEosOffsetWords=StateWord.EOS,
    kSampleEosCapacity=records.EOS_CAPACITY,
    kSampleEmittedOffsetWords=StateWord.EMITTED,
    kSampleEmittedCapacity=records.EMITTED_CAPACITY,
)


@formula
def wire_rows(rows: int) -> int:
    """One row is written as 0, which is what hosts sent before the field existed."""
    return rows if rows > 1 else 0
