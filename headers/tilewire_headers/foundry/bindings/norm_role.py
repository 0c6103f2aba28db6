"""The functions of resident_norm_role_protocol.h."""

from enum import IntEnum
from typing import Any

from tilewire.families import norm_role
from tilewire.families.norm_role import Kind
from tilewire.families.norm_role.rules import MAX_MEMBERS, MAX_STEPS
from tilewire.families.opcodes import NORM_ROLE_MAGIC
from tilewire.families.queue import NormRoleRefusal as Refusal
from tilewire.families.streaming import BF16_BYTES
from tilewire_headers.foundry.bindings.counterparts import bound, byte, item, rules_hold, takes

_TABLE_MAGIC = 0x4E525431
_HEAD_WORDS, _ENTRY_WORDS, _CHECKSUM = 16, 8, 15
_MOST_TARGETS = 4
_HALF_TILES, _STAGGER = 1, 2
_FIRST_STAGE_WORD = 8
_POLLS_BETWEEN_LOOKS = 1024
_PROVED_STEPS = 2
_TABLE_WORDS = _HEAD_WORDS + _PROVED_STEPS * _ENTRY_WORDS
_SHORT = f"the schedule has at most {_PROVED_STEPS} steps"


class _Wait(IntEnum):
    READY = 0
    SPIN = 1
    STOP = 2
    TIMEOUT = 3


def _checksum(table: list[int], steps: int) -> Any:
    """An FNV-style fold of the head and the entries, which leaves out its own word and is not 0."""
    total: Any = 0x9E3779B9
    after = []
    for index, word in enumerate(table):
        total = total if index == _CHECKSUM else (total ^ word) * 0x01000193 + index
        after.append(total)
    return item(after[_HEAD_WORDS - 1 :: _ENTRY_WORDS], steps) or 1


@takes(
    lambda table, member: table[1] <= _PROVED_STEPS or table[1] > MAX_STEPS,
    f"{_SHORT}, or too many",
    table=_TABLE_WORDS,
)
def _table_refusal(table: list[int], member: int) -> int:
    magic, steps, columns, group, owned, targets = table[:6]
    members = byte(group, 0)
    counts = ((steps, MAX_STEPS), (members, MAX_MEMBERS), (targets, _MOST_TARGETS))
    if magic != _TABLE_MAGIC:
        return Refusal.BAD_TABLE
    if not (all(1 <= n <= most for n, most in counts) and owned and members * owned == columns):
        return Refusal.BAD_SHAPE
    if not byte(group, 1) == member < members:
        return Refusal.BAD_TABLE
    if group >> 16 > _HALF_TILES | _STAGGER:
        return Refusal.BAD_SHAPE
    return Refusal.NONE if _checksum(table, steps) == table[_CHECKSUM] else Refusal.BAD_TABLE


def _due_step(sequence: int, steps: int) -> int:
    return (sequence - 1) % steps


@takes(
    lambda block, table, sequence: table[1] <= _PROVED_STEPS, _SHORT, block=5, table=_TABLE_WORDS
)
def _block_refusal(block: list[int], table: list[int], sequence: int) -> int:
    magic, step, kind, columns, owned = block
    if magic != NORM_ROLE_MAGIC:
        return Refusal.BAD_MAGIC
    if table[1] == 0 or step != _due_step(sequence, table[1]):
        return Refusal.BAD_STEP
    if kind not in (Kind.LOAD, Kind.ADD) or kind != item(table[_HEAD_WORDS::_ENTRY_WORDS], step):
        return Refusal.BAD_KIND
    if columns != table[2] or owned != table[4]:
        return Refusal.BAD_SHAPE
    fields = {"step": step, "kind": kind}
    is_right = rules_hold(norm_role.FAMILY, norm_role.Block, "only-first-step-loads", fields)
    return Refusal.NONE if is_right else Refusal.BAD_KIND


@takes(sources=2, targets=2, sizes=2)
def _runs(
    start: int, ring: int, pages: int, sources: list[int], targets: list[int], sizes: list[int]
) -> int:
    """Pages of a ring as one run, or as two where the ring wraps."""
    if not (start < ring and 1 <= pages <= ring):
        return 0
    before_end = ring - start
    sources[0], targets[0], sizes[0] = start, 0, min(pages, before_end)
    if pages <= before_end:
        return 1
    sources[1], targets[1], sizes[1] = 0, before_end, pages - before_end
    return 2


def _target(turn: int, member: int, targets: int, mode: int) -> int:
    if not targets:
        return 0
    return (turn + member) % targets if mode & _STAGGER else turn % targets


def _next_poll(flag: int, sequence: int, polls: int, must_exit: int, most_polls: int) -> int:
    looks = polls % _POLLS_BETWEEN_LOOKS == 0
    if flag == sequence:
        return _Wait.READY
    if looks and must_exit:
        return _Wait.STOP
    return _Wait.TIMEOUT if looks and polls >= most_polls else _Wait.SPIN


BINDINGS = [
    bound(
        norm_role.FAMILY,
        "resident_norm_role_protocol.h",
        {
            "ftnr_x": lambda word: byte(word, 0),
            "ftnr_y": lambda word: byte(word, 1),
            "ftnr_flag_stage_word": lambda member: member + _FIRST_STAGE_WORD,
            "ftnr_checksum": takes(
                lambda table, steps: steps <= _PROVED_STEPS, _SHORT, table=_TABLE_WORDS
            )(_checksum),
            "ftnr_table_check": _table_refusal,
            "ftnr_next_step": lambda step, steps: step + 1 if step + 1 < steps else 0,
            "ftnr_expected_step": _due_step,
            "ftnr_descriptor_check": _block_refusal,
            "ftnr_sqall_offset": lambda member, tile, owned, size: (member * owned + tile) * size,
            "ftnr_ring_page": lambda start, pages, ring: (start + pages) % ring,
            "ftnr_exchange_runs": _runs,
            "ftnr_exchange_mode": takes(table=4)(lambda table: byte(table[3], 2) % 4),
            "ftnr_exchange_target": _target,
            "ftnr_exchange_writes": lambda pages, mode: (
                pages if mode & _HALF_TILES else min(pages, 1)
            ),
            "ftnr_exchange_write_bytes": lambda pages, size, mode: (
                BF16_BYTES // 2 if mode & _HALF_TILES else pages * size
            ),
            "ftnr_flag_ready": lambda flag, sequence: flag == sequence,
            "ftnr_exchange_wait_action": _next_poll,
        },
        {"ftnr_entry": "it gives a pointer; it is proved as a part of ftnr_descriptor_check"},
    )
]
