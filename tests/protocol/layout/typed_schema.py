"""Families with every kind of leaf, for the tests of all that is derived from a schema."""

from typing import Annotated, NamedTuple

import construct as c

from tilewire.layout import Family, Field, Rules, effective, formula, no_wrap, uint64

ENTRY = c.Struct(
    "magic" / c.Const(0xA5, c.Int8ul),
    "op" / c.Enum(c.Int8ul, nop=0, read=1, write=2),
    "from" / c.Int16sb,
    "_anonymous0" / c.Union(1, "small" / c.Int16ul, "address" / c.Int64ul * Field(kind="address")),
    "bits" / c.BitStruct("last" / c.Flag, "skew" / c.BitsInteger(11, signed=True), c.Padding(4)),
    "scale" / c.Float32b,
    c.Padding(1),
    "tag" / c.Bytes(3),
    "spare" / c.Int8ul[80] * Field(kind="reserved"),
)
entry_rules = Rules()


@entry_rules.device("Use a lower address.")
def ends_below_1_tib(b: ENTRY) -> bool:
    """The moved address is below 1 TiB."""
    return no_wrap(b.address + b.from_) and b.address + b.from_ < 1 << 40


@entry_rules.device("Skew less.")
def skew_is_small(b: ENTRY) -> bool:
    """Only the last entry may skew back by more than 100."""
    return b.bits.skew >= -100 or b.bits.last


@entry_rules.host("Choose other low bits.")
def arms_are_not_the_marker(b: ENTRY) -> bool:
    """No address of 4 GiB or more ends in the marker."""
    return b.small * 3 != 3 * 0x1234 or b.address >> 32 == 0


entry = Family("entry", ENTRY, rules=entry_rules)

HEAD = c.Struct("head" / c.ByteSwapped(c.BitStruct("n" / c.BitsInteger(12), "op" / c.Nibble)))
FENCE = "Fence" / (HEAD + c.Struct("value" / c.Int32ub))
WRITE = "Write" / (HEAD + c.Struct("data" / c.Int16sl[c.this.head.n - 1]))
ring_rules = Rules()


@ring_rules.device("Write in several packets.")
def is_short(b: WRITE) -> bool:
    """A write has fewer than 500 elements."""
    return b.head.n <= 500


ring = Family("ring", select="head.op", variants={1: FENCE, 2: WRITE}, rules=ring_rules)


class Extent(NamedTuple):
    pages: Annotated[int, c.Int32ub] = 1
    shift: Annotated[int, c.BitsInteger(5), Field("The page size's logarithm")] = 12
    bias: Annotated[int, c.BitsInteger(11, signed=True)] = -1


class Mapping(NamedTuple):
    base: Annotated[int, c.Int64ul]
    extent: Extent = Extent()
    gains: Annotated[tuple[float, ...], c.Float16l[2]] = (1.0, 0.5)

    @effective
    def size_bytes(self) -> int:
        """All its pages."""
        return uint64(self.extent.pages) << self.extent.shift


@formula
def page_address(b: Mapping, page: int) -> int:
    """Where a page starts."""
    return b.base + (uint64(page) << b.extent.shift) + b.extent.bias


mapping_rules = Rules()


@mapping_rules.device("Map fewer pages.")
def does_not_wrap(b: Mapping) -> bool:
    """It ends within 64 bits."""
    return no_wrap(b.base + b.size_bytes)


mapping = Family("mapping", Mapping, rules=mapping_rules)
