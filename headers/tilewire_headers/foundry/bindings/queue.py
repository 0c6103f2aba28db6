"""The functions of the queue's headers: the kernels', the preconditions' and the host's."""

from enum import IntEnum

from tilewire.families import descriptor, queue
from tilewire.families.queue import COORDINATE_LIMIT, POISON, token
from tilewire_headers.foundry.bindings.counterparts import Struct, bound, byte, high_half, takes

_TAG = 0x5C1D
_ENTRY_BYTES = 16
_CONTEXT = "it works through the pointers of a context, on words that other processors write"
_HARDWARE = "it uses the core's registers, its clock or its network"


class _Entry(IntEnum):
    ABSENT = 0
    VALID = 1
    MALFORMED = 2


class _Producer(IntEnum):
    BEHIND = 0
    DONE = 1
    FOREIGN = 2
    GONE = 3


def _producer_word(x: int, y: int) -> int:
    return _TAG << 16 | y << 8 | x if max(x, y) < COORDINATE_LIMIT else 0


@takes(words=4, entry=("x", "y", "count", "nonce"))
def _parse(words: list[int], index: int, entry: Struct) -> int:
    owner, producer, count, nonce = words
    x, y = byte(producer, 0), byte(producer, 1)
    if owner != index or high_half(producer) != _TAG:
        return _Entry.ABSENT
    if max(x, y) >= COORDINATE_LIMIT or not count or nonce in (0, POISON):
        return _Entry.MALFORMED
    entry.update(x=x, y=y, count=count, nonce=nonce)
    return _Entry.VALID


@takes(entry=("count", "nonce"), control=4)
def _compare(entry: Struct, control: list[int]) -> int:
    """`control` is four of the producer's words, from its stop request on. Counts wrap."""
    _, completed, last_token, state = control
    if state == POISON:
        return _Producer.GONE
    if not completed or (completed - entry["count"]) >> 31:
        return _Producer.BEHIND
    return (
        _Producer.DONE if last_token == token(entry["nonce"], completed - 1) else _Producer.FOREIGN
    )


def _slot_address(base: int, slot: int) -> int:
    return base + queue.SLOT_OFFSET + queue.BLOCK_BYTES * slot


def _cache_address(base: int, slot: int) -> int:
    return base + queue.cache_offset(slot)


BINDINGS = [
    bound(
        descriptor.FAMILY,
        "resident_queue_protocol.h",
        {},
        {
            **dict.fromkeys(
                (
                    "ftq_status_set",
                    "ftq_status_opcode",
                    "ftq_stop_requested",
                    "ftq_abort",
                    "ftq_check_control",
                    "ftq_descriptor",
                    "ftq_parameters",
                    "ftq_wait_for_work",
                    "ftq_wait_until_reaches",
                ),
                _CONTEXT,
            ),
            **dict.fromkeys(
                (
                    "ftq_context_init",
                    "ftq_wait_account",
                    "ftq_group_post",
                    "ftq_cb_wait_front_stoppable",
                    "ftq_cb_reserve_back_stoppable",
                    "ftq_llk_wait_tiles_body",
                    "ftq_llk_wait_for_free_tiles_body",
                ),
                _HARDWARE,
            ),
        },
    ),
    bound(
        descriptor.FAMILY,
        "resident_precondition_protocol.h",
        {
            "ftq_pre_token": token,
            "ftq_pre_xy_word": _producer_word,
            "ftq_pre_entry_offset": lambda index, mask: (
                queue.SIDECAR_OFFSET + (index & mask) * _ENTRY_BYTES
            ),
            "ftq_pre_parse": _parse,
            "ftq_pre_compare": _compare,
        },
    ),
    bound(
        descriptor.FAMILY,
        "ft_tt_queue.h",
        {
            "FT_TT_QUEUE_STATUS_ADDRESS": lambda base, slot: (
                base + queue.STATUS_OFFSET + queue.STATUS_BYTES * slot
            ),
            "FT_TT_QUEUE_MATMUL_PARAM_ADDRESS": _slot_address,
            "FT_TT_QUEUE_PARAM_ADDRESS": _slot_address,
            "FT_TT_QUEUE_PARAM_CACHE_ADDRESS": _cache_address,
        },
        layout="struct ft_tt_queue_descriptor",
    ),
]
