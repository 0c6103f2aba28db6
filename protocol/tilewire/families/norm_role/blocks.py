"""The sixteen words of a norm-role block. Its addresses are in a schedule table on the core."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Int32ul

from tilewire.families.opcodes import NORM_ROLE_MAGIC
from tilewire.layout import Field


class Kind(IntEnum):
    """What a step does with its input before the norm."""

    LOAD = 1
    ADD = 2


def _unused(word_index: int) -> Field:
    return Field(word_index, "Unassigned", kind="reserved")


class Block(NamedTuple):
    """One step of a token: load or add to the residual stream, and write its RMS norm."""

    # fmt: off
    magic: Annotated[int, Int32ul, Field(
        0, "Tells this block from a reduce block", kind="address",
        c_word="kNrParamMagic")] = NORM_ROLE_MAGIC
    step: Annotated[int, Int32ul, Field(1, "Its place in the schedule", c_word="kNrParamStep")] = 0
    kind: Annotated[int, Int32ul, Field(
        2, "Whether the input replaces the stream or is added to it", names=Kind,
        c_word="kNrParamKind")] = 0
    tile_cols: Annotated[int, Int32ul, Field(3, "T: tiles in a row", c_word="kNrParamTileCols")] = 0
    owned_cols: Annotated[int, Int32ul, Field(
        4, "V: the tiles of a row that each core owns", c_word="kNrParamSliceTiles")] = 0
    # fmt: on
    unused_5: Annotated[int, Int32ul, _unused(5)] = 0
    unused_6: Annotated[int, Int32ul, _unused(6)] = 0
    unused_7: Annotated[int, Int32ul, _unused(7)] = 0
    unused_8: Annotated[int, Int32ul, _unused(8)] = 0
    unused_9: Annotated[int, Int32ul, _unused(9)] = 0
    unused_10: Annotated[int, Int32ul, _unused(10)] = 0
    unused_11: Annotated[int, Int32ul, _unused(11)] = 0
    unused_12: Annotated[int, Int32ul, _unused(12)] = 0
    unused_13: Annotated[int, Int32ul, _unused(13)] = 0
    unused_14: Annotated[int, Int32ul, _unused(14)] = 0
    unused_15: Annotated[int, Int32ul, _unused(15)] = 0
