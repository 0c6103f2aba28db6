"""Families with every kind of typed field, and every operator on every type."""

from typing import Annotated

import construct as c

from tilewire.layout import Family, Header, Rules, formula, int64, uint32, uint64

MIXED = c.Struct(
    "op" / c.Enum(c.Int8sl, BACK=-1, ON=1),
    "ready" / c.Flag,
    "port" / c.Int16ub,
    "bits" / c.BitStruct("top" / c.BitsInteger(5, signed=True), "rest" / c.BitsInteger(11)),
    "addr" / c.Int64ul,
    "delta" / c.Int64sb,
    "view" / c.Union(0, "raw" / c.Int32ul, "gain" / c.Float32l, "halves" / c.Int16sl[2]),
    c.Padding(1),
)
RULES = Rules()


@RULES.host("Lower it.")
def ends_in_range(b: MIXED) -> bool:
    """The shifted address is below 2**40."""
    return b.addr + uint64(b.delta) < 1 << 40 and b.bits.top >= -3 and b.view.halves[1] != 5


I32, U64, I64 = (Annotated[int, kind] for kind in (c.Int32sl, c.Int64ul, c.Int64sl))


@formula
def signed_ops(a: I32, b: I32, n: int) -> int:
    return (a << n) ^ (b >> n) ^ (a - b * 3)


@formula
def wide_ops(a: U64, b: U64) -> int:
    return (a << b) ^ (a >> b) ^ (uint32(a) >> b) ^ (a + 0x100000000)


@formula
def wide_signed_ops(a: I64, b: I64, n: I32) -> int:
    return (a >> uint32(n)) ^ (int64(n) * -5 if a < b else a // -1)


def divisions(kind, label):
    def divide(a: kind, b: kind, rest: int) -> int:
        return a % b if rest else a // b

    divide.__name__ = f"divide_{label}"
    return formula(divide)


DIVISIONS = [divisions(I32, "i32"), divisions(U64, "u64"), divisions(I64, "i64")]
FUNCTIONS = {f.name: f for f in (signed_ops, wide_ops, wide_signed_ops, *DIVISIONS)}
FAMILY = Family("mixed", MIXED, rules=RULES, headers=[Header("mixed.h", functions=FUNCTIONS)])

PACKETS = Family(
    "packets",
    select="op",
    variants={
        1: "Short" / c.Struct("op" / c.Int16ub, "tag" / c.Const(7, c.Int8ul)),
        2: "Long"
        / c.Struct(
            "op" / c.Int16ub, "n" / c.Int8ul, "at" / c.Int64ub, "data" / c.Int16ul[c.this.n]
        ),
    },
)

SEGMENT = Family(
    "segment",
    c.Struct("kind" / c.Int16ub, "lanes" / c.Int8ul[2], "key" / c.Int32ub),
    headers=[Header("segment.h", layout="struct segment")],
)
