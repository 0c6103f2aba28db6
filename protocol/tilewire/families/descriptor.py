"""The 8-word ring entry. For most opcodes `a0` is the L1 address of a parameter block."""

from typing import Annotated, NamedTuple

from construct import Int32ul

from tilewire.families import queue
from tilewire.families.opcodes import FIRST_EXTENSION, REGISTRY, Opcode
from tilewire.families.queue import L1_ALIGNMENT, L1_BYTES, L1_WRITABLE_BASE, ErrorCode
from tilewire.layout import Family, Field, Header, Rules, effective, formula, no_wrap
from tilewire.report import Evidence

__all__ = [
    "FAMILY",
    "Descriptor",
    "accepts_many",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

_A0 = Field(2, "The parameter block's L1 address, or argument 0", kind="address", c_word="kDescA0")
_A3 = Field(5, "Argument 3; for an op, the group members to wait for", c_word="kDescA3")
_A4 = Field(6, "Argument 4; for an op, the sequence that they must reach", c_word="kDescA4")


class Descriptor(NamedTuple):
    """One entry of the ring."""

    opcode: Annotated[int, Int32ul, Field(0, "What to do", names=Opcode, c_word="kDescOpcode")] = 0
    token: Annotated[
        int, Int32ul, Field(1, "Echoed on completion", kind="address", c_word="kDescToken")
    ] = 0
    a0: Annotated[int, Int32ul, _A0] = 0
    a1: Annotated[int, Int32ul, Field(3, "Argument 1", c_word="kDescA1")] = 0
    a2: Annotated[
        int, Int32ul, Field(4, "Argument 2; for matmul, C's row pitch", c_word="kDescA2")
    ] = 0
    a3: Annotated[int, Int32ul, _A3] = 0
    a4: Annotated[int, Int32ul, _A4] = 0
    a5: Annotated[
        int, Int32ul, Field(7, "The group sequence", zero_means="post nothing", c_word="kDescA5")
    ] = 0

    @effective
    def has_block(self) -> bool:
        """Whether `a0` points at a parameter block."""
        return self.opcode >= Opcode.MATMUL


@formula
def _in_l1(address: int, size_bytes: int) -> bool:
    return no_wrap(address + size_bytes) and address + size_bytes <= L1_BYTES


@formula
def _is_l1_word(address: int) -> bool:
    return address % 4 == 0 and address < L1_BYTES


_rules = Rules()


@_rules.device("Use an opcode from the registry.", error_code=ErrorCode.BAD_OPCODE)
def opcode_is_implemented(d: Descriptor) -> bool:
    """Some program implements the opcode, or it lies in the range kept for extensions."""
    foundry = Opcode.NOP <= d.opcode <= max(Opcode) and d.opcode != Opcode.SOFTMAX
    return foundry or FIRST_EXTENSION <= d.opcode <= 0xFF


@_rules.device("Leave the copy out, or give a4 its length.")
def copy_has_bytes(d: Descriptor) -> bool:
    """An L1 copy moves at least one byte."""
    return d.opcode != Opcode.L1_COPY or d.a4 != 0


@_rules.device("Shorten a4, or move a2 or a3 down.")
def copy_stays_in_l1(d: Descriptor) -> bool:
    """Both spans of an L1 copy end within L1."""
    return d.opcode != Opcode.L1_COPY or (_in_l1(d.a2, d.a4) and _in_l1(d.a3, d.a4))


@_rules.device(f"Move a2 to {L1_WRITABLE_BASE:#x} or above.")
def copy_spares_firmware(d: Descriptor) -> bool:
    """An L1 copy does not land in the read-only bottom of L1."""
    return d.opcode != Opcode.L1_COPY or d.a2 >= L1_WRITABLE_BASE


@_rules.device("Give a2 and a3 the same low four bits.")
def copy_is_aligned(d: Descriptor) -> bool:
    """The two addresses of an L1 copy agree modulo 16."""
    return d.opcode != Opcode.L1_COPY or d.a2 % L1_ALIGNMENT == d.a3 % L1_ALIGNMENT


@_rules.hazard("Point a0 at a parameter slot; the first is at 0x179000.")
def block_is_in_l1(d: Descriptor) -> bool:
    """The parameter block is word-aligned and lies in writable L1. No kernel checks this."""
    if not d.has_block:
        return True
    return d.a0 % 4 == 0 and L1_WRITABLE_BASE <= d.a0 <= L1_BYTES - queue.BLOCK_BYTES


@_rules.hazard("Use a multiple of 4 below 0x180000.")
def word_is_in_l1(d: Descriptor) -> bool:
    """A store, post or wait names an aligned word of L1. No kernel checks this."""
    if d.opcode in (Opcode.WRITE_WORD, Opcode.SEM_WAIT):
        return _is_l1_word(d.a0)
    return d.opcode != Opcode.SEM_POST or _is_l1_word(d.a2)


@_rules.hazard("Take tokens from queue.token.")
def token_is_not_poison(d: Descriptor) -> bool:
    """The token differs from the value that means "nothing has completed"."""
    return d.token != queue.POISON


_QUEUE_HEADER = "resident_queue_protocol.h"
_ENUMS = {
    "kField": queue.ControlWord,
    "kStatus": queue.StatusWord,
    "kState": queue.State,
    "kErr": ErrorCode,
}
_HEADER = Header(
    _QUEUE_HEADER,
    evidence=Evidence.TRANSCRIBED,
    constants={
        "kMagic": queue.MAGIC,
        "kPullMagic": queue.PULL_MAGIC,
        "kPullTableOffset": queue.PULL_TABLE_OFFSET,
        "kDescriptorWords": len(Descriptor._fields),
        **{m.c_name: Opcode(m.number) for m in REGISTRY if m.declared_in == _QUEUE_HEADER},
        **{
            queue.c_spelling(prefix, member): member
            for prefix, members in _ENUMS.items()
            for member in members
            if member is not ErrorCode.MOE_EXPERT_INDEX  # declared with the MoE build
        },
    },
)

FAMILY = Family("descriptor", Descriptor, summary="A ring entry", rules=_rules, headers=[_HEADER])
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
