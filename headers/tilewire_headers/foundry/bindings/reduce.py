"""The functions of resident_reduce_protocol.h, and of the vector header that it includes."""

from enum import IntEnum
from functools import partial
from typing import Any

from tilewire.families import eltwise, reduce
from tilewire.families.reduce import Block, Map
from tilewire_headers.check.contracts import Alias
from tilewire_headers.foundry.bindings.counterparts import (
    Struct,
    bound,
    byte,
    read,
    rules_hold,
    takes,
    value_for_fields,
)
from tilewire_headers.foundry.bindings.faces import face_bytes, fetch_depth

_read = partial(read, reduce.FAMILY, Block)
# The indices of the block's words that the header's functions take one at a time.
_SCHEDULE, _TILE_COLS, _DEPTH, _FIRST_PASS, _FINAL = 0, 2, 3, 13, 15
_PASS_MEMBERS = ("pool", "map", "verb", "add_eps")
_STEPS = ("center", "gamma", "scale", "beta", "unknown_steps")
_FIELDS = {
    "pass_count": "pass_count",
    "source": "source",
    **{f"pass[{number}].{name}": f"{name}{number}" for number in (0, 1) for name in _PASS_MEMBERS},
}
"""The block's field for each member of the header's struct, but for `chain`, which holds five."""
_PROGRAM_MEMBERS = (*_FIELDS, "chain")
_PREDICATE_RULES = (
    "one-or-two-passes chain-is-known source-is-known pools-are-known maps-are-known "
    "verbs-are-known epsilon-needs-sum first-map-subtracts-nothing"
)
_STREAMED_BLOCKS = 4
_FEW_PASSES = "there are at most two passes; with more, it reads past its struct"


class _Action(IntEnum):
    ISSUE = 0
    RETIRE = 1
    RESERVE = 2
    DONE = 3


def _fields(program: Struct) -> Struct:
    steps = {name: _read(name, {_FINAL: program["chain"] << 16}) for name in _STEPS}
    return {field: program[member] for member, field in _FIELDS.items()} | steps


def _passes(program: Struct, member: str) -> list[Any]:
    """One member of each pass that is in use."""
    return [program[f"pass[{n}].{member}"] for n in (0, 1) if n < program["pass_count"]]


def _decode_pass(word: int) -> Struct:
    return {name: _read(f"{name}0", {_FIRST_PASS: word}) for name in _PASS_MEMBERS}


@takes(words=16)
def _decode(words: list[int]) -> Struct:
    chain = sum(_read(name, words) << bit for bit, name in enumerate(_STEPS))
    return {member: _read(field, words) for member, field in _FIELDS.items()} | {"chain": chain}


@takes(first=1, count=1)
def _slice(final: int, tile_cols: int, first: list[int], count: list[int]) -> None:
    words = {_FINAL: final, _TILE_COLS: tile_cols}
    first[0], count[0] = _read("first_owned_col", words), _read("owned_cols", words)


@takes(
    lambda p: all(p[m] <= 0xFF for m in _PROGRAM_MEMBERS),
    "each member is a byte, as decoded",
    program=_PROGRAM_MEMBERS,
)
def _is_valid(program: Struct) -> bool:
    return bool(rules_hold(reduce.FAMILY, Block, _PREDICATE_RULES, _fields(program)))


_on_program = takes(
    lambda *given: given[-1]["pass_count"] <= 2, _FEW_PASSES, program=_PROGRAM_MEMBERS
)


def _has_epsilon(program: Struct) -> bool:
    return any(_passes(program, "add_eps"))


def _has_map(program: Struct) -> bool:
    return any(chosen != Map.NONE for chosen in _passes(program, "map"))


def _block_reads_half(program: Struct, half_read: Any, half_tile: Any) -> bool:
    """The block's `reads_half`. The header also refuses a program with no pass."""
    fields = _fields(program) | {"half_read": half_read, "half_tile": half_tile}
    reads_half = value_for_fields(reduce.FAMILY, Block, "reads_half", fields)
    return bool(program["pass_count"] and reads_half)


def _is_a_norm(program: Struct) -> bool:
    """Whether the program is one that may read half tiles, as a norm is."""
    return _block_reads_half(program, 1, 1)


def _reads_half(schedule: int, depth_word: int, program: Struct) -> bool:
    words = {_SCHEDULE: schedule, _DEPTH: depth_word}
    return _block_reads_half(program, _read("half_read", words), _read("half_tile", words))


def _chain_tiles(schedule: int, scratch_pages: int) -> Any:
    """The tiles that the chain takes at a time, or 0 if more than one do not fit."""
    tiles = _read("chain_tiles", {_SCHEDULE: schedule})
    return tiles if tiles <= max(scratch_pages, 1) else 0


def _bytes_read(tile_bytes: int, reads_half: int, schedule: int) -> int:
    if reads_half and _read("red_face0", {_SCHEDULE: schedule}):
        return face_bytes(tile_bytes)
    return tile_bytes >> 1 if reads_half else tile_bytes


def _next_action(issued: int, retired: int, total: int, free_pages: int, depth: int) -> int:
    """A reader issues while it has room, and never blocks while it holds a block."""
    pending = issued - retired
    has_room = pending < _STREAMED_BLOCKS and (pending + 1) * depth <= free_pages
    if total <= retired:
        return _Action.DONE
    if has_room and issued < total:
        return _Action.ISSUE
    return _Action.RETIRE if pending else _Action.RESERVE


def _reads_operand_b(function: int) -> Any:
    return read(eltwise.FAMILY, eltwise.Block, "reads_b", {0: function})


BINDINGS = [
    bound(
        reduce.FAMILY,
        "resident_reduce_protocol.h",
        {
            "ftr_byte": byte,
            "ftr_decode_pass": _decode_pass,
            "ftr_slice": _slice,
            "ftr_decode": _decode,
            "ftr_program_is_valid": _is_valid,
            "ftr_program_has_eps": _on_program(_has_epsilon),
            "ftr_program_has_mid": _on_program(_has_map),
            "ftr_chain_chunk": _chain_tiles,
            "ftr_program_is_norm_shaped": _on_program(_is_a_norm),
            "ftr_half_read": _on_program(_reads_half),
            "ftr_tile_read_bytes": _bytes_read,
            "ftr_stream_action": _next_action,
        },
        aliases={
            "ftr_program_valid": Alias("ftr_program_is_valid"),
            "ftr_program_uses_eps": Alias("ftr_program_has_eps"),
            "ftr_program_uses_mid": Alias("ftr_program_has_mid"),
        },
    ),
    bound(
        eltwise.FAMILY,
        "resident_vector_protocol.h",
        {
            "ftv_depth_word": lambda word: _read("depth", {_DEPTH: word}),
            "ftv_half_tile": lambda word: _read("half_tile", {_DEPTH: word}),
            "ftv_probe_bits": lambda word: byte(word, 3),
            "ftv_function_is_binary": _reads_operand_b,
            "ftv_function_uses_scratch": lambda function: function == eltwise.Function.SILU_MUL,
            "ftv_block_depth": fetch_depth,
        },
    ),
]
