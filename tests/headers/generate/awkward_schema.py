"""A user's three-word family, with every name and sentence that could upset a compiler."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from construct import Bit, BitsInteger, Int8ul, Int16ul, Int32ul

from tilewire.layout import Family, Field, Rules, effective, formula, no_wrap, uint32

TEXT = 'ends */ #error no /* ??/ ``` "quoted" [link] <b> \u202e \x1b[31m \n#error no \\'


class Mode(IntEnum):
    new = 1
    NEW = 2


class Context(NamedTuple):
    """*/ #error a docstring \\"""

    type: Annotated[int, Int8ul, Field(0, TEXT, names=Mode)] = 1
    register: Annotated[int, Int8ul, Field(0, "", bit=8, zero_means=TEXT)] = 0
    größe: Annotated[int, Int16ul, Field(0, "größe", bit=16)] = 0
    self: Annotated[int, Int32ul, Field(1, "Any value")] = 0
    new: Annotated[int, Bit, Field(2, "A C++ keyword")] = 0
    NEW: Annotated[int, Bit, Field(2, "The same in lower case", bit=1)] = 0
    uint32_t: Annotated[int, BitsInteger(30), Field(2, "A type's name", bit=2)] = 0

    @effective
    def decode(b) -> int:
        return b.register or 1

    @effective
    def linux(b) -> bool:
        return b.decode > b.größe


class Self(NamedTuple):
    type: Annotated[int, Int8ul, Field(0, TEXT, names=Mode)] = 0
    block: Annotated[int, BitsInteger(24), Field(0, "A parameter's name", bit=8)] = 0
    words: Annotated[int, Int32ul, Field(1, "Another")] = 0
    fn: Annotated[int, Int32ul, Field(2, "A Rust keyword")] = 0


class Build(NamedTuple):
    match: int | None = None


@formula
def div(a: int, b: int) -> int:
    return a // b


@formula
def mod(a: int, b: int) -> int:
    return a % b


@formula
def left(a: int, b: int) -> int:
    return a << b


@formula
def right(a: int, b: int) -> int:
    return a >> b


@formula
def fits(a: int, b: int) -> bool:
    return no_wrap(a * b)


@formula
def constants_first(a: int, b: int) -> int:
    return (7 - a) * (100 // b) + (1 << b) + (0x80000000 >> a) + 9 % b


@formula
def constant_traps(a: int, b: int) -> int:
    return a // 0 ^ a % 0 ^ uint32(b << 32) ^ b >> 40


@formula
def precedence(a: int, b: int) -> int:
    return a - (b - 3) + a * (b // 3) + (a & b | 5 ^ b) + (a + b << 2) + (a < b) + a * b % 7


@formula
def choices(a: int, b: int) -> int:
    return ((3 if a > 5 else 4 if b > 5 else 0xFFFFFFFF) >> 1) + b


@formula
def always(a: int, b: int) -> bool:
    return a >= 0 and b <= 0xFFFFFFFF and a == a


@formula
def overlaps(a: int, b: int) -> bool:
    return (a == 0 or a >= 1) and not (a < 3 and a > 7) and (b > 3 or b == 1)


@formula
def accepts(b: Context, build: Build, block: int, context: int, t1: int, unused: int) -> int:
    return (b.self + b.größe + block) * (b.self + b.größe + block) + context * t1 + build.match


RULES = Rules()


@RULES.header("-")
def self(b: Context) -> bool:
    """*/ #error in a rule /*"""
    return b.self % b.register == 0 and b.größe < 1000


@RULES.header("-")
def within_build(b: Context, build: Build) -> bool:
    """It fits the build."""
    return b.decode <= build.match


@RULES.device("-")
def words_are_few(b: Self) -> bool:
    """There are few."""
    return b.words <= 3


RULES.add(
    'a "rule", = ??/ é',
    lambda b: b.fn != 7,
    level=next(iter(RULES)).level,
    on=[Self],
    meaning=TEXT,
    remedy="-",
)

FAMILY = Family(
    "3 wörds/mod",
    Self,
    summary=TEXT,
    select="type",
    variants={1: Context},
    rules=RULES,
    build=Build,
)


class Bare(NamedTuple):
    value: Annotated[int, Int32ul, Field(0, "The only field")] = 0


BARE = Family("crate", Bare)
