"""The opcode registry. What a number means depends on the program that the core runs."""

from collections.abc import Iterable
from enum import IntEnum

from tilewire.protocol import Meaning


class Opcode(IntEnum):
    """Word 0 of a descriptor. `REGISTRY` has the second meanings of 0x0B and 0x16."""

    NOP = 0x01
    WRITE_WORD = 0x02
    L1_COPY = 0x03
    SEM_POST = 0x04
    SEM_WAIT = 0x05
    DELAY = 0x06
    STOP = 0x07
    MATMUL = 0x08
    ELTWISE = 0x09
    SOFTMAX = 0x0A
    REDUCE = 0x0B
    EMBEDDING = 0x0C
    KV_APPEND = 0x0D
    ROPE = 0x0E
    TOPK = 0x0F
    SAMPLE = 0x10
    ATTENTION = 0x11
    GDN = 0x12
    GDN_CHUNK = 0x13
    PULL = 0x14
    ROW_COPY = 0x15
    GDN_GATE = 0x16
    COPY = 0x17


FIRST_EXTENSION = 0x80
"""Numbers from here to 0xFF are for extensions and users' families. No card reads them."""
NORM_ROLE_MAGIC = 0x4E524C31
"""Word 0 of a norm-role block, which tells it from a reduce block."""


_QUEUE = "resident_queue_protocol.h"
_PULLER = "resident_puller.c"
_BASIC = ("simple", "matmul")
_EVERY = (
    *_BASIC,
    *("eltwise", "reduce", "norm-role", "memory", "rope", "topk", "attention"),
    *("gdn", "gdnc", "gdn-gate", "puller"),
)

# fmt: off
REGISTRY = (
    Meaning(0x01, "nop", "kOpNop", _QUEUE, _EVERY, "Do nothing"),
    Meaning(0x02, "write-word", "kOpWriteWord", _QUEUE, _BASIC, "Store a1 at local address a0"),
    Meaning(0x03, "l1-copy", "kOpL1Copy", _QUEUE, _BASIC,
            "Copy a4 bytes from local a3 to address a2 of core (a0, a1)"),
    Meaning(0x04, "sem-post", "kOpSemPost", _QUEUE, _BASIC,
            "Add a3 to the word at a2 of core (a0, a1)"),
    Meaning(0x05, "sem-wait", "kOpSemWait", _QUEUE, _BASIC,
            "Wait until the local word at a0 reaches a1, for at most a2 spins"),
    Meaning(0x06, "delay", "kOpDelay", _QUEUE, _BASIC, "Spin a0 times"),
    Meaning(0x07, "stop", "kOpStop", _QUEUE, _EVERY, "Complete, then end the kernel"),
    Meaning(0x08, "matmul", "kOpMatmul", _QUEUE, ("matmul",), "Multiply tiled matrices"),
    Meaning(0x09, "eltwise", "kOpEltwise", _QUEUE, ("eltwise",), "Apply an elementwise function"),
    Meaning(0x0A, "softmax", "kOpSoftmax", _QUEUE, (), "Retired: reduce computes softmax"),
    Meaning(0x0B, "reduce", "kOpReduce", _QUEUE, ("reduce",), "Softmax or a norm along rows"),
    Meaning(0x0B, "norm-role", "kOpReduce", "resident_norm_role_protocol.h", ("norm-role",),
            "Residual add and RMS norm over several cores, with a block of its own"),
    Meaning(0x0C, "embedding", "kOpEmbedding", _QUEUE, ("memory",), "Gather rows of a table"),
    Meaning(0x0D, "kv-append", "kOpKvAppend", _QUEUE, ("memory",), "Append rows to a KV cache"),
    Meaning(0x0E, "rope", "kOpRope", _QUEUE, ("rope",), "Apply the rotary embedding"),
    Meaning(0x0F, "topk", "kOpTopk", _QUEUE, ("topk",), "Select the largest logits"),
    Meaning(0x10, "sample", "kOpSample", _QUEUE, ("topk",), "Draw a token from those logits"),
    Meaning(0x11, "attention", "kOpAttention", _QUEUE, ("attention",), "Attend over one KV head"),
    Meaning(0x12, "gdn", "kOpGdn", _QUEUE, ("gdn",), "Gated delta net, a position at a time"),
    Meaning(0x13, "gdnc", "kOpGdnChunk", "resident_gdnc_protocol.h", ("gdnc",),
            "Gated delta net, a chunk at a time"),
    Meaning(0x14, "pull", "kOpPull", _PULLER, ("puller",),
            "Replay recorded queue traffic into other cores"),
    Meaning(0x15, "row-copy", "kOpRowCopy", _PULLER, ("puller",),
            "Copy one row of each bf16 tile between strips"),
    Meaning(0x16, "gdn-gate", "kOpGdnGate", "resident_gdngate_protocol.h", ("gdn-gate",),
            "Compute the decay and beta gates"),
    Meaning(0x16, "fill", "kOpFill", _PULLER, ("puller",), "Fill DRAM with one word"),
    Meaning(0x17, "copy", "kOpCopy", _PULLER, ("puller",), "Copy DRAM to DRAM"),
)
# fmt: on
PROGRAMS = _EVERY
PROCESSOR_COUNTS = {"simple": 1, "puller": 1, "memory": 2, "gdn-gate": 2}
"""The programs that have no compute threads. Every other one runs on all five processors."""


def meanings(number: int, *, program: str | None = None) -> list[Meaning]:
    """What an opcode means to one kind of program, or to any."""
    return [
        meaning
        for meaning in REGISTRY
        if meaning.number == number and (program is None or program in meaning.programs)
    ]


def assigned_twice(registry: Iterable[Meaning] = REGISTRY) -> dict[int, list[Meaning]]:
    """The numbers that have more than one meaning."""
    by_number: dict[int, list[Meaning]] = {}
    for meaning in registry:
        by_number.setdefault(meaning.number, []).append(meaning)
    return {number: found for number, found in by_number.items() if len(found) > 1}
