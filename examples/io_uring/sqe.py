"""io_uring's submission entry as reads and writes use it, bound to <linux/io_uring.h>.

    tilewire check /usr/include/linux/io_uring.h --schema sqe.py
    tilewire encode sqe opcode=22 fd=3 off=0x100000000 addr=0x7f0000001000 len=512 --schema sqe.py

The C struct has unions. This schema takes one arm of each, and `check` lists the others.
"""

from construct import Enum, Int8ul, Int16ul, Int32sl, Int32ul, Int64ul, Padding, Struct

from tilewire.layout import Family, Field, Header, Rules

OPS = {"IORING_OP_NOP": 0, "IORING_OP_READ": 22, "IORING_OP_WRITE": 23}

SQE = Struct(
    "opcode" / Enum(Int8ul, **OPS) * "What to do",
    "flags" / Int8ul,
    "ioprio" / Int16ul,
    "fd" / Int32sl * "The file",
    "off" / Int64ul * "Where in the file to start",
    "addr" / Int64ul * Field("The buffer", kind="address"),
    "len" / Int32ul * "The buffer's size in bytes",
    "rw_flags" / Int32ul,
    "user_data" / Int64ul * "What the completion will carry",
    "buf_index" / Int16ul,
    "personality" / Int16ul,
    "splice_fd_in" / Int32sl,
    "addr3" / Int64ul,
    Padding(8),
)

RULES = Rules()


@RULES.host("Check the result of open() before you submit.")
def has_a_file(b: SQE) -> bool:
    """Anything but a no-op names a file."""
    return b.opcode == OPS["IORING_OP_NOP"] or b.fd >= 0


@RULES.host("Shorten the buffer.")
def buffer_does_not_wrap(b: SQE) -> bool:
    """The buffer ends within the 64-bit address space."""
    return b.addr + b.len >= b.addr


HEADER = Header("io_uring.h", layout="struct io_uring_sqe", constants=OPS)
FAMILY = Family("sqe", SQE, summary="Submit a read or a write", rules=RULES, headers=[HEADER])
