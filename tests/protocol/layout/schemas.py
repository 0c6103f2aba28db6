"""Hypothesis strategies for Construct schemas of every kind that a family accepts."""

import construct as c
from hypothesis import strategies as st

NAMES = ["a", "from", "count", "index", "__pad", "_x", "type", "raw", "f0", "class", "len"]
NUMBERS = [
    *(getattr(c, f"Int{n}{s}{o}") for n in (8, 16, 24, 32, 64) for s in "us" for o in "lb"),
    c.BytesInteger(5, signed=True),
    c.BytesInteger(7, swapped=True),
    c.ByteSwapped(c.Int32ul),
]
FLOATS = [getattr(c, f"Float{n}{order}") for n in (16, 32, 64) for order in "lb"]


EXACT = [*NUMBERS, *(c.Enum(number, none=0, one=1, also_one=1) for number in NUMBERS[::3])]
OTHERS = [*FLOATS, c.Flag, c.Padding(3), c.Bytes(0), c.Bytes(3), c.Default(c.Int16ub, 7)]
CONSTANTS = [c.Const(0, c.Int8ul), c.Const(b"\0\0")]


class Drawing:
    """Draws the parts of one schema."""

    def __init__(self, draw, with_unions):
        self.number = lambda low, high: draw(st.integers(low, high))
        self.with_unions = with_unions

    def pick(self, options):
        return options[self.number(0, len(options) - 1)]

    def named(self, types):
        start = self.number(0, len(NAMES) - 1)
        may_be_bare = [t in CONSTANTS or getattr(t, "subcon", None) is c.Pass for t in types]
        return [
            t if may_be_bare[n] and n % 2 else NAMES[start - n] / t for n, t in enumerate(types)
        ]

    def bit_struct(self):
        types, total = [], 0
        for _ in range(self.number(1, 4)):
            width = self.number(1, self.pick([3, 13, 64]))
            bits = c.BitsInteger(width, signed=self.pick([False, True]))
            flags = c.Flag[width] if width < 4 else bits
            types.append(self.pick([bits, flags, c.Padding(width), c.Enum(bits, zero=0)]))
            total += width
        if total % 8:
            types += [c.Flag, c.Padding(7 - total % 8)]
        packed = c.BitStruct(*self.named(types))
        return self.pick([packed, c.ByteSwapped(packed)])

    def union(self, arms):
        size = max(arm.sizeof() for arm in arms) + self.number(0, 2)
        return c.Padded(size, c.Union(None, *arms))

    def members(self, depth):
        return [self.member(depth) for _ in range(self.number(1, 4))]

    def member(self, depth):
        match self.number(0, 3 if not depth else 8 if self.with_unions else 6):
            case 0 | 1:
                return self.pick(EXACT)
            case 2:
                return self.pick(OTHERS + CONSTANTS)
            case 3:
                return self.bit_struct()
            case 4:
                return c.Struct(*self.named(self.members(depth - 1)))
            case 5:
                return self.member(depth - 1)[self.number(0, 3)]
            case 6:
                return c.Aligned(4, self.member(depth - 1))
        return self.union([n / arm for n, arm in zip(NAMES, self.members(depth - 1), strict=False)])


@st.composite
def blocks(draw, *, with_unions=False, with_tail=False):
    """A Struct of at least one byte. It may have an anonymous member, and end in a tail."""
    drawing = Drawing(draw, with_unions)
    members = [*drawing.named(drawing.members(2)), "n" / c.Int8ul]
    if drawing.number(0, 1):
        inner = ["p" / drawing.member(1), "q" / drawing.member(1)]
        lifted = drawing.union(inner) if with_unions else c.Struct(*inner)
        members.insert(drawing.number(0, len(members)), "_anonymous0" / lifted)
    if with_tail:
        length = drawing.pick([c.this.n, c.this.n + 1, lambda this: this.n - 1])
        element = drawing.pick([drawing.pick(EXACT), drawing.bit_struct(), c.Int16ub[2]])
        members.append("tail" / drawing.pick([c.Array(length, element), c.Bytes(length)]))
    return c.Struct(*members)


def comparable(value):
    """A decoded block, or what Construct parses, as plain values. A NaN equals a NaN."""
    if hasattr(type(value), "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        found = {key: comparable(value[key]) for key in value if key != "_io"}
        lifted = found.pop("_anonymous0", {})
        return {k: v for k, v in (found | lifted).items() if not k.startswith("const_at_")}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    return repr(value) if isinstance(value, float | bool) else value
