"""The two records that top-k and sampling keep in L1: a result block and the sampler's state."""

from enum import IntEnum
from typing import Any

MAX_SELECT = 64
MAX_ROWS = 4
MAX_TAIL_BINS = 32
TOKEN_SLOT_BYTES = 16
HELPER_BYTES = 9472

RESULT_MAGIC = 0x46544B31
TAIL_MAGIC = 0x46545431
RESULT_BYTES = 816

STATE_MAGIC = 0x46544B53
STATE_BYTES = 1360
RECENT_CAPACITY = 64
EOS_CAPACITY = 4
EMITTED_CAPACITY = 256


class ResultWord(IntEnum):
    """Word indices in a result block. A pair is an index, then a value as fp32 bits."""

    MAGIC = 0
    COUNT = 1
    SEQUENCE = 2
    TOKEN_VALID = 3
    TOKEN = 4
    PAIRS = 8
    TAIL_KEYS = 136
    TAIL_COUNTS = 168
    TAIL_STATUS = 203


class StateWord(IntEnum):
    """Word indices in the sampler's state. The last three start arrays."""

    MAGIC = 0
    RNG_STATE = 1
    TEMPERATURE_BITS = 2
    TOP_P_BITS = 3
    REPEAT_PENALTY_BITS = 4
    TOP_K = 5
    REPEAT_WINDOW = 6
    RECENT_CURSOR = 7
    RECENT_COUNT = 8
    EMITTED_COUNT = 9
    EOS_COUNT = 10
    STOPPED = 11
    TOKEN_BUDGET = 12
    LAST_TOKEN = 13
    RECENT = 16
    EOS = 80
    EMITTED = 84


def rank_keys(bits: Any) -> Any:
    """The 16-bit keys by which bf16 words are ordered, for an int or a wider integer array."""
    return bits ^ (0x8000 + (bits >> 15) * 0x7FFF)


def next_rng_state(state: int) -> int:
    """One step of the sampler's 32-bit xorshift generator."""
    state ^= state << 13 & 0xFFFFFFFF
    state ^= state >> 17
    return state ^ state << 5 & 0xFFFFFFFF
