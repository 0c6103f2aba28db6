"""A blocked float64 product (opcode 0x80). A tilewire extension: no card reads it.

A block holds one shape and one candidate of `tune_gemm`, with its workspace limit.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.families.opcodes import FIRST_EXTENSION
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Field, Rules, Span, effective, no_wrap, operand

__all__ = [
    "FAMILY",
    "Allocation",
    "Block",
    "Microkernel",
    "Timing",
    "accepts_many",
    "block",
    "decode",
    "decode_many",
    "encode",
    "encode_many",
    "problems",
    "schema",
]

VALUE_BYTES = 8


class Microkernel(IntEnum):
    """The inner kernel. The model runs all three alike."""

    SCALAR = 0
    SCALAR_F64 = 1
    AUTO = 2


class Allocation(IntEnum):
    """Where buffers come from."""

    FRESH = 0
    REUSE_OUTPUT = 1
    WORKSPACE = 2
    PREPACKED_A = 3
    PREPACKED_B = 4
    PREPACKED_AB = 5


class Timing(IntEnum):
    """What a timing of the block includes. It changes no value."""

    COMPUTE = 0
    END_TO_END = 1
    AMORTIZED = 2
    STEADY_STATE = 3


class Block(NamedTuple):
    """`batch` products C = A B, where A is m x k and B is k x n, stored one after another."""

    # fmt: off
    m: Annotated[int, Int32ul, Field(0, "Rows of A and C")] = 0
    n: Annotated[int, Int32ul, Field(1, "Columns of B and C")] = 0
    k: Annotated[int, Int32ul, Field(2, "Terms in each sum")] = 0
    batch: Annotated[int, Int32ul, Field(3, "How many products")] = 1
    a_x: Annotated[int, Int8ul, Field(4, "NoC x of A")] = 0
    a_y: Annotated[int, Int8ul, Field(4, "NoC y of A", bit=8)] = 0
    b_x: Annotated[int, Int8ul, Field(4, "NoC x of B", bit=16)] = 0
    b_y: Annotated[int, Int8ul, Field(4, "NoC y of B", bit=24)] = 0
    c_x: Annotated[int, Int8ul, Field(5, "NoC x of C")] = 0
    c_y: Annotated[int, Int8ul, Field(5, "NoC y of C", bit=8)] = 0
    a_column_major: Annotated[int, Bit, Field(5, "A is stored by columns", bit=16)] = 0
    b_column_major: Annotated[int, Bit, Field(5, "B is stored by columns", bit=17)] = 0
    c_column_major: Annotated[int, Bit, Field(5, "C is stored by columns", bit=18)] = 0
    pack_a: Annotated[int, Bit, Field(5, "Copy A to row-major order first", bit=19)] = 1
    pack_b: Annotated[int, Bit, Field(5, "Copy B to row-major order first", bit=20)] = 1
    unused_flags: Annotated[int, BitsInteger(11), Field(
        5, "Unassigned", bit=21, kind="reserved")] = 0
    a_address: Annotated[int, Int32ul, Field(6, "Address of A", kind="address")] = 0
    b_address: Annotated[int, Int32ul, Field(7, "Address of B", kind="address")] = 0
    c_address: Annotated[int, Int32ul, Field(8, "Address of C", kind="address")] = 0
    mc: Annotated[int, Int16ul, Field(9, "Rows in a cache block")] = 64
    nc: Annotated[int, Int16ul, Field(9, "Columns in a cache block", bit=16)] = 64
    kc: Annotated[int, Int16ul, Field(10, "Terms in a cache block")] = 32
    mr: Annotated[int, Int8ul, Field(10, "Rows in a register tile", bit=16)] = 4
    nr: Annotated[int, Int8ul, Field(10, "Columns in a register tile", bit=24)] = 4
    loop_order: Annotated[int, Int8ul, Field(11, "0 for m, n, k, the only order")] = 0
    microkernel: Annotated[int, Int8ul, Field(11, "The inner kernel", bit=8, names=Microkernel)] = 0
    allocation: Annotated[int, Int8ul, Field(
        11, "Where buffers come from", bit=16, names=Allocation)] = 2
    timing: Annotated[int, Int8ul, Field(11, "What a timing includes", bit=24, names=Timing)] = 0
    amortized_uses: Annotated[int, Int32ul, Field(12, "Uses that share an amortized set-up")] = 0
    reuse_count: Annotated[int, Int32ul, Field(13, "How often the operands are reused")] = 1
    max_workspace_bytes: Annotated[int, Int32ul, Field(14, "The workspace limit")] = 262144
    unused: Annotated[int, Int32ul, Field(15, "Unassigned", kind="reserved")] = 0
    # fmt: on

    @effective
    def workspace_bytes(self) -> int:
        """One cache block each of A, B and C."""
        return VALUE_BYTES * (self.mc * self.kc + self.kc * self.nc + self.mc * self.nc)


@operand("a", "read")
def _a(b: Block) -> Span:
    return Span(b.a_x, b.a_y, b.a_address, b.batch * b.m * b.k * VALUE_BYTES)


@operand("b", "read")
def _b(b: Block) -> Span:
    return Span(b.b_x, b.b_y, b.b_address, b.batch * b.k * b.n * VALUE_BYTES)


@operand("c", "write")
def _c(b: Block) -> Span:
    return Span(b.c_x, b.c_y, b.c_address, b.batch * b.m * b.n * VALUE_BYTES)


OPERANDS = (_a, _b, _c)
RULES = Rules()


@RULES.device("Set each to 1 or more.")
def has_shape(b: Block) -> bool:
    """m, n, k, batch and reuse_count are positive."""
    return 0 not in (b.m, b.n, b.k, b.batch, b.reuse_count)


@RULES.device("Set each to 1 or more.")
def has_blocks(b: Block) -> bool:
    """mc, nc, kc, mr and nr are positive."""
    return 0 not in (b.mc, b.nc, b.kc, b.mr, b.nr)


@RULES.device("Lower mr or nr.")
def tile_fits_block(b: Block) -> bool:
    """A register tile is no larger than a cache block."""
    return b.mr <= b.mc and b.nr <= b.nc


@RULES.device("Set loop_order to 0.")
def known_loop_order(b: Block) -> bool:
    """The loops run over m, then n, then k."""
    return b.loop_order == 0


@RULES.device("Use one of the named values.")
def known_modes(b: Block) -> bool:
    """microkernel, allocation and timing each have a named value."""
    known_kernel = b.microkernel <= max(Microkernel)
    return known_kernel and b.allocation <= max(Allocation) and b.timing <= max(Timing)


@RULES.device("Set amortized_uses.")
def amortized_has_uses(b: Block) -> bool:
    """An amortized timing has at least one use."""
    return b.timing != Timing.AMORTIZED or b.amortized_uses != 0


@RULES.device("Set pack_a or pack_b, or choose another allocation.")
def prepacked_is_packed(b: Block) -> bool:
    """An operand that the allocation calls prepacked is packed."""
    if not b.pack_a and b.allocation in (Allocation.PREPACKED_A, Allocation.PREPACKED_AB):
        return False
    return b.pack_b == 1 or b.allocation not in (Allocation.PREPACKED_B, Allocation.PREPACKED_AB)


@RULES.device("Lower mc, nc or kc, or raise max_workspace_bytes.")
def workspace_fits(b: Block) -> bool:
    """The workspace is within the limit."""
    return no_wrap(b.workspace_bytes) and b.workspace_bytes <= b.max_workspace_bytes


FAMILY = Family(
    "gemm",
    Block,
    summary="A blocked float64 product (a tilewire extension that no card reads)",
    opcode=FIRST_EXTENSION,
    rules=Rules(RULES, placement_rules(OPERANDS)),
    operands=OPERANDS,
)
block = FAMILY.builder(Block)
schema, problems, accepts_many = FAMILY.schema, FAMILY.problems, FAMILY.accepts_many
encode, encode_many = FAMILY.encode, FAMILY.encode_many
decode, decode_many = FAMILY.decode, FAMILY.decode_many
