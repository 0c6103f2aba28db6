"""The functions of the queue's headers: the kernels', the preconditions' and the host's."""

from enum import IntEnum

from tilewire.families import descriptor, queue
from tilewire.families.queue import COORDINATE_LIMIT, POISON, token
from tilewire_headers.foundry.bindings.counterparts import Struct, bound, high_half, takes

_CONTEXT = "it works through the pointers of a context, on words that other processors write"
_HARDWARE = "it uses the core's registers, its clock or its network"


class _EntryState(IntEnum):
    ABSENT = 0
    VALID = 1
    MALFORMED = 2


class _ProducerState(IntEnum):
    BEHIND = 0
    DONE = 1
    FOREIGN = 2
    GONE = 3


def _producer_word(x: int, y: int) -> int:
    return queue.producer_word(x, y) if max(x, y) < COORDINATE_LIMIT else 0


@takes(words=4, entry=("x", "y", "count", "nonce"))
def _parse(words: list[int], index: int, entry: Struct) -> int:
    owner, producer, count, nonce = words
    x, y = queue.producer_of(producer)
    if owner != index or high_half(producer) != queue.PRECONDITION_TAG:
        return _EntryState.ABSENT
    if not queue.is_valid_precondition(producer, count, nonce):
        return _EntryState.MALFORMED
    entry.update(x=x, y=y, count=count, nonce=nonce)
    return _EntryState.VALID


@takes(entry=("count", "nonce"), control=4)
def _compare(entry: Struct, control: list[int]) -> int:
    """How far a producer is. `control` is its four control words from the stop request on."""
    _, completed, last_token, state = control
    if state == POISON:
        return _ProducerState.GONE
    if not completed or not queue.has_reached(completed, entry["count"]):
        return _ProducerState.BEHIND
    return (
        _ProducerState.DONE
        if last_token == token(entry["nonce"], completed - 1)
        else _ProducerState.FOREIGN
    )


def _slot_address(base: int, slot: int) -> int:
    return base + queue.slot_offset(slot)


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
            "ftq_pre_entry_offset": lambda index, mask: queue.precondition_offset(index & mask),
            "ftq_pre_parse": _parse,
            "ftq_pre_compare": _compare,
        },
    ),
    bound(
        descriptor.FAMILY,
        "ft_tt_queue.h",
        {
            "FT_TT_QUEUE_STATUS_ADDRESS": lambda base, slot: base + queue.status_offset(slot),
            "FT_TT_QUEUE_MATMUL_PARAM_ADDRESS": _slot_address,
            "FT_TT_QUEUE_PARAM_ADDRESS": _slot_address,
            "FT_TT_QUEUE_PARAM_CACHE_ADDRESS": _cache_address,
        },
        layout="struct ft_tt_queue_descriptor",
    ),
]
