"""The sixteen words of a block-scaled product, and the sizes that follow from them."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.layout import Field, Span, effective, formula, operand

WARP_SIZE = 64


class CDNA4F8F6F4MatrixFormat(IntEnum):
    """The element format of A and B, numbered as the MFMA instruction selects it."""

    FLOAT8_E4M3 = 0
    FLOAT8_E5M2 = 1
    FLOAT6_E2M3 = 2
    FLOAT6_E3M2 = 3
    FLOAT4_E2M1 = 4

    def bits_per_element(self) -> int:
        """8, 6 or 4."""
        return _element_bits(self.value)

    @property
    def elements(self) -> str:
        """Its name in `tilewire.formats.mx` and on the command line, such as `e2m1`."""
        return self.name.partition("_")[2].lower()


class CacheOperation(IntEnum):
    """A hint for the loads of B. It changes no value."""

    ALWAYS = 0
    GLOBAL = 1
    STREAMING = 2
    LAST_USE = 4
    VOLATILE = 8
    WRITE_BACK = 16
    WRITE_THROUGH = 32
    WORKGROUP = 64


class OutputType(IntEnum):
    """What C's float32 accumulators are cast to."""

    FLOAT32 = 0
    BFLOAT16 = 1
    FLOAT16 = 2


def _element_bits(selector: int) -> int:
    return 8 if selector < 2 else 6 if selector < 4 else 4


@formula
def padded_row_bytes(row_bytes: int) -> int:
    """The least power of two that holds a row of up to 2**16 bytes."""
    # Set every bit below the highest. A traced formula cannot call int.bit_length.
    below = row_bytes - 1
    for shift in (1, 2, 4, 8):
        below |= below >> shift
    return below + 1


@formula
def _ceiling(size: int, step: int) -> int:
    # The usual (size + step - 1) // step could wrap at 32 bits.
    return size // step + (size % step != 0) if step else 0


def _address(word_index: int, what: str) -> Field:
    return Field(word_index, f"Address of {what}", kind="address")


class Block(NamedTuple):
    """C = A B' in an MX format, where A is m x k, and B is n x k and preshuffled."""

    # fmt: off
    m: Annotated[int, Int32ul, Field(0, "Rows of A and C")] = 0
    n: Annotated[int, Int32ul, Field(1, "Rows of B, and columns of C")] = 0
    k: Annotated[int, Int32ul, Field(2, "Elements in a row of A or B")] = 0
    a_x: Annotated[int, Int8ul, Field(3, "NoC x of A")] = 0
    a_y: Annotated[int, Int8ul, Field(3, "NoC y of A", bit=8)] = 0
    b_x: Annotated[int, Int8ul, Field(3, "NoC x of B", bit=16)] = 0
    b_y: Annotated[int, Int8ul, Field(3, "NoC y of B", bit=24)] = 0
    sfa_x: Annotated[int, Int8ul, Field(4, "NoC x of A's scales")] = 0
    sfa_y: Annotated[int, Int8ul, Field(4, "NoC y of A's scales", bit=8)] = 0
    sfb_x: Annotated[int, Int8ul, Field(4, "NoC x of B's scales", bit=16)] = 0
    sfb_y: Annotated[int, Int8ul, Field(4, "NoC y of B's scales", bit=24)] = 0
    c_x: Annotated[int, Int8ul, Field(5, "NoC x of C")] = 0
    c_y: Annotated[int, Int8ul, Field(5, "NoC y of C", bit=8)] = 0
    matrix_format: Annotated[int, Int8ul, Field(
        5, "The elements of A and B", bit=16, names=CDNA4F8F6F4MatrixFormat)] = 4
    out_type: Annotated[int, Int8ul, Field(5, "The elements of C", bit=24, names=OutputType)] = 0
    a_address: Annotated[int, Int32ul, _address(6, "A, in packed rows")] = 0
    b_address: Annotated[int, Int32ul, _address(7, "B, preshuffled")] = 0
    sfa_address: Annotated[int, Int32ul, _address(8, "A's scales, preshuffled")] = 0
    sfb_address: Annotated[int, Int32ul, _address(9, "B's scales, preshuffled")] = 0
    c_address: Annotated[int, Int32ul, _address(10, "C, in rows")] = 0
    bm: Annotated[int, Int16ul, Field(11, "BM: rows of C in a workgroup")] = 64
    bn: Annotated[int, Int16ul, Field(11, "BN: columns of C in a workgroup", bit=16)] = 128
    bk_elems: Annotated[int, Int16ul, Field(12, "BK_ELEMS: elements in an outer K tile")] = 512
    wn: Annotated[int, Int16ul, Field(12, "WN: columns of C in a warp", bit=16)] = 64
    b_prefetch: Annotated[int, Bit, Field(13, "Load later tiles while multiplying")] = 0
    dram_to_lds: Annotated[int, Bit, Field(13, "Copy A to LDS without registers", bit=1)] = 0
    cluster_drain_sched: Annotated[int, Bit, Field(
        13, "Load the next tile of B between the K steps", bit=2)] = 0
    b_addr_split: Annotated[int, Bit, Field(
        13, "Address B by a lane's part plus a tile's part", bit=3)] = 0
    unused_flags: Annotated[int, BitsInteger(4), Field(
        13, "Unassigned", bit=4, kind="reserved")] = 0
    b_cache_policy: Annotated[int, Int8ul, Field(
        13, "A hint for the loads of B", bit=8, names=CacheOperation)] = 0
    mfma_cluster: Annotated[int, Int8ul, Field(
        13, "K steps in a priority group of a drained last tile", bit=16)] = 4
    scale_group: Annotated[int, Int8ul, Field(13, "Tiles whose scales load together", bit=24)] = 1
    pipeline_depth: Annotated[int, Int32ul, Field(14, "Slots in B's ring when prefetching")] = 2
    first_workgroup: Annotated[int, Int16ul, Field(
        15, "The first workgroup to run, counting along rows of the grid")] = 0
    workgroup_count: Annotated[int, Int16ul, Field(
        15, "How many workgroups to run", bit=16, zero_means="all the rest",
        effective="own_workgroups")] = 0
    # fmt: on

    @effective
    def element_bits(self) -> int:
        """The size of an element of A or B."""
        return _element_bits(self.matrix_format)

    @effective
    def bk_bytes(self) -> int:
        """The bytes of a row in one outer K tile."""
        return self.bk_elems * self.element_bits // 8

    @effective
    def k_tiles(self) -> int:
        """The number of outer K tiles."""
        return self.k // self.bk_elems if self.bk_elems else 0

    @effective
    def warps(self) -> int:
        """The warps in a workgroup."""
        return self.bn // self.wn if self.wn else 0

    @effective
    def lds_bytes(self) -> int:
        """A's ring, and with scale groups a strip of 1024 bytes for each warp and 32 rows."""
        pitch = self.bk_bytes if self.dram_to_lds else padded_row_bytes(self.bk_bytes)
        packs = (self.bm + 16) // 32 + (self.wn + 16) // 32
        strips = 1024 * self.warps * packs if self.scale_group == 4 else 0
        return (1 + self.b_prefetch) * self.bm * pitch + strips

    @effective
    def grid_workgroups(self) -> int:
        """The workgroups that cover C."""
        return _ceiling(self.m, self.bm) * _ceiling(self.n, self.bn)

    @effective
    def own_workgroups(self) -> int:
        """The workgroups that this block runs."""
        return self.workgroup_count or self.grid_workgroups - self.first_workgroup


@formula
def row_bytes(b: Block) -> int:
    """The size of a row of A or B."""
    return b.k // 8 * b.element_bits


@formula
def _scale_bytes(b: Block, rows: int) -> int:
    # A pack of 32 rows has k / 32 scales in each.
    return _ceiling(rows, 32) * b.k


@operand("a", "read")
def _a(b: Block) -> Span:
    return Span(b.a_x, b.a_y, b.a_address, b.m * row_bytes(b))


@operand("b", "read")
def _b(b: Block) -> Span:
    return Span(b.b_x, b.b_y, b.b_address, b.n * row_bytes(b))


@operand("sfa", "read")
def _sfa(b: Block) -> Span:
    return Span(b.sfa_x, b.sfa_y, b.sfa_address, _scale_bytes(b, b.m))


@operand("sfb", "read")
def _sfb(b: Block) -> Span:
    return Span(b.sfb_x, b.sfb_y, b.sfb_address, _scale_bytes(b, b.n))


@operand("c", "write")
def _c(b: Block) -> Span:
    value_bytes = 4 if b.out_type == OutputType.FLOAT32 else 2
    return Span(b.c_x, b.c_y, b.c_address, b.m * b.n * value_bytes)


OPERANDS = (_a, _b, _sfa, _sfb, _c)
