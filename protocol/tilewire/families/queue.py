"""The resident queue's map of L1, its control words, states, errors and tokens."""

from enum import IntEnum
from typing import Any

from tilewire.errors import InputError
from tilewire.layout import formula

L1_BYTES = 0x180000
L1_WRITABLE_BASE = 0x9100
L1_ALIGNMENT = 16
DRAM_BANK_BYTES = 0xFF000000
DRAM_ALIGNMENT = 64
COORDINATE_LIMIT = 64
"""A NoC coordinate has six bits."""

ARENA_BASE = 0x26000
"""Circular buffers are placed from here up to the queue region."""
QUEUE_BASE = 0x170000
QUEUE_BYTES = 0x10000
ARENA_BYTES = QUEUE_BASE - ARENA_BASE

# Offsets from QUEUE_BASE.
STATUS_OFFSET = 0x40
RING_OFFSET = 0x100
SIDECAR_OFFSET = 0x900
CACHE_OVERFLOW_OFFSET = 0x2000
SLOT_OFFSET = 0x9000
CACHE_OFFSET = 0xA000
GROUP_OFFSET = 0xF000
PULL_TABLE_OFFSET = 0xF900

STATUS_BYTES = 32
DESCRIPTOR_BYTES = 32
BLOCK_BYTES = 64
PRECONDITION_BYTES = 16
ROTATING_SLOTS = 64
PRIMARY_CACHE_SLOTS = 320
CACHE_SLOTS = 768
MAX_CAPACITY = (SIDECAR_OFFSET - RING_OFFSET) // DESCRIPTOR_BYTES
"""A longer ring runs into the precondition sidecar."""

MAGIC = 0x46545131
GROUP_MAGIC = 0x46545147
PULL_MAGIC = 0x46545150
PRECONDITION_TAG = 0x5C1D
"""The high half of the word by which a sidecar entry names its producer."""
POISON = 0x7B1B1B1B
DEFAULT_NONCE = 0x1234
"""What tokens are derived from on the rings that run an image."""
NORM_ROLE_REASON_WORD = 12
PROCESSORS = ("reader", "writer", "unpack", "math", "pack")
"""The owners of the status slots, in order."""


class ControlWord(IntEnum):
    """Word indices from the start of the queue region."""

    MAGIC = 0
    CAPACITY = 1
    HEAD = 2
    TAIL = 3
    STOP_REQUEST = 4
    COMPLETED_COUNT = 5
    COMPLETED_TOKEN = 6
    STATE = 7
    LAST_OPCODE = 8
    ERROR = 9
    IDLE_SPINS = 10
    HEARTBEAT = 11
    GROUP_DONE = 56
    IDLE_CLOCK = 60


class StatusWord(IntEnum):
    """Word indices within one processor's status slot."""

    STATE = 0
    CURSOR = 1
    HEARTBEAT = 2
    ERROR = 3
    LAST_OPCODE = 4
    SPINS = 5
    PAYLOAD = 6


class State(IntEnum):
    """What a kernel is doing. The host writes POISON, so that "never ran" is not 0."""

    POISON = POISON
    BOOT = 0x51010001
    IDLE = 0x51010002
    EXEC = 0x51010003
    SEM_WAIT = 0x51010004
    EXIT = 0x51010005
    CB_WAIT_FRONT = 0x51010006
    CB_RESERVE_BACK = 0x51010007


class ErrorCode(IntEnum):
    """Why a kernel exited."""

    NONE = 0
    BAD_MAGIC = 1
    BAD_OPCODE = 2
    IDLE_TIMEOUT = 3
    SEM_WAIT_TIMEOUT = 4
    BAD_CAPACITY = 5
    CB_WAIT_TIMEOUT = 6
    BAD_PARAMETERS = 7
    COOP_ROLE_MISMATCH = 8
    COOP_WRITE_POINTER = 9
    COOP_RENDEZVOUS = 10
    COOP_ISSUE = 11
    COOP_BAD_PARTITION = 12
    MOE_EXPERT_INDEX = 13


class NormRoleRefusal(IntEnum):
    """Why the norm role's reader refused. It leaves this in `NORM_ROLE_REASON_WORD`."""

    NONE = 0
    BAD_MAGIC = 1
    BAD_TABLE = 2
    BAD_STEP = 3
    BAD_KIND = 4
    BAD_SHAPE = 5


@formula
def token(nonce: int, index: int) -> int:
    """The token of descriptor number `index`, counted from 0."""
    mixed = nonce ^ (index + 1) * 0x9E3779B9
    return nonce ^ 0xA5A5A5A5 if mixed in (0, POISON) else mixed


@formula
def ring_address(index: int, capacity: int) -> int:
    """The L1 address of descriptor number `index`."""
    return QUEUE_BASE + RING_OFFSET + DESCRIPTOR_BYTES * (index % capacity)


def slot_address(slot: int) -> int:
    """The L1 address of a rotating parameter slot."""
    if not 0 <= slot < ROTATING_SLOTS:
        raise InputError(f"parameter slot {slot} is outside 0..{ROTATING_SLOTS - 1}")
    return QUEUE_BASE + slot_offset(slot)


def slot_offset(slot: int) -> int:
    """Where a rotating parameter slot lies in the queue region."""
    return SLOT_OFFSET + BLOCK_BYTES * slot


def status_offset(processor: int) -> int:
    """Where a processor's status slot lies in the queue region."""
    return STATUS_OFFSET + STATUS_BYTES * processor


def precondition_offset(ring_slot: int) -> int:
    """Where the sidecar entry for one slot of the ring lies in the queue region."""
    return SIDECAR_OFFSET + PRECONDITION_BYTES * ring_slot


def producer_word(x: int, y: int) -> int:
    """The word by which a sidecar entry names the core that a descriptor waits for."""
    return x | y << 8 | PRECONDITION_TAG << 16


def producer_of(word: int) -> tuple[int, int]:
    """The x and the y that `producer_word` put in a word."""
    return word & 0xFF, word >> 8 & 0xFF


def is_valid_precondition(word: int, count: int, nonce: int) -> bool:
    """Whether a sidecar entry's producer word, count and nonce are ones that a kernel accepts."""
    return max(producer_of(word)) < COORDINATE_LIMIT and count != 0 and nonce not in (0, POISON)


def has_reached(count: int, target: int) -> bool:
    """Whether a running total, which wraps at 32 bits, is at or past a target."""
    return (count - target) & 0xFFFFFFFF < 1 << 31


def pack_xy(x: int, y: int) -> int:
    """One word with x in its low half and y in its high half."""
    return x & 0xFFFF | y << 16


def unpack_xy(word: Any) -> tuple[Any, Any]:
    """The x and the y that `pack_xy` put in a word."""
    return word & 0xFFFF, word >> 16


def cache_address(slot: int) -> int:
    """The L1 address of a parameter cache slot."""
    if not 0 <= slot < CACHE_SLOTS:
        raise InputError(f"parameter cache slot {slot} is outside 0..{CACHE_SLOTS - 1}")
    return QUEUE_BASE + cache_offset(slot)


@formula
def cache_offset(slot: int) -> int:
    """Where a parameter cache slot lies in the queue region. The later slots lie lower down."""
    if slot < PRIMARY_CACHE_SLOTS:
        return CACHE_OFFSET + BLOCK_BYTES * slot
    return CACHE_OVERFLOW_OFFSET + BLOCK_BYTES * (slot - PRIMARY_CACHE_SLOTS)


def c_spelling(prefix: str, member: IntEnum) -> str:
    """The device header's name for a member of one of these enums, such as `kErrBadMagic`."""
    return prefix + member.name.title().replace("_", "")
