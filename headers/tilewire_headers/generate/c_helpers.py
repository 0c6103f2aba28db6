"""The helper functions through which generated C does what a bare operator leaves undefined."""

from typing import NamedTuple

from tilewire.expr.integers import int_type
from tilewire.expr.nodes import I32, I64, U32, U64, Expr, IntType, Operator

_NAMES = {
    Operator.DIV: "div",
    Operator.MOD: "mod",
    Operator.SHL: "shl",
    Operator.SHR: "shr",
    Operator.MUL_FITS: "mul_fits",
}
_SHIFTS = (Operator.SHL, Operator.SHR)


class Helper(NamedTuple):
    """One operator on a parameter `a` of one type and a parameter `b` of another."""

    op: Operator
    left: IntType
    right: IntType

    @property
    def name(self) -> str:
        """Its name after the family's prefix, such as `div`, `div_i64` or `shl_u32_u64`."""
        types = () if self.left == self.right == U32 else dict.fromkeys((self.left, self.right))
        return "_".join([_NAMES[self.op], *map(rust_type, types)])

    @property
    def result(self) -> str:
        """The C type that it returns."""
        return "bool" if self.op is Operator.MUL_FITS else str(self.left)

    @property
    def value(self) -> str:
        """The C expression that it returns."""
        kind, bits, unsigned = self.left, self.left.bits, int_type(self.left.bits, False)
        if self.op is Operator.MUL_FITS:
            return _PRODUCT_FITS[kind]
        if not kind.signed:
            return {
                Operator.DIV: f"b != 0u ? a / b : 0x{kind.maximum:X}u",
                Operator.MOD: "b != 0u ? a % b : a",
                Operator.SHL: f"b < {bits}u ? a << b : 0u",
                Operator.SHR: f"b < {bits}u ? a >> b : 0u",
            }[self.op]
        return {
            Operator.DIV: f"b == 0 ? -1 : b == -1 ? ({kind})(0u - ({unsigned})a) : a / b",
            Operator.MOD: "b == 0 ? a : b == -1 ? 0 : a % b",
            Operator.SHL: f"b < {bits}u ? ({kind})(({unsigned})a << b) : 0",
            Operator.SHR: f"a >> (b < {bits}u ? b : {bits - 1}u)",
        }[self.op]


_PRODUCT_FITS = {
    U32: "(uint64_t)a * b <= 0xFFFFFFFFu",
    I32: "(int64_t)a * b >= INT32_MIN && (int64_t)a * b <= INT32_MAX",
    U64: "a == 0u || b <= UINT64_MAX / a",
    I64: "a == 0 || (a == -1 ? b != INT64_MIN : (int64_t)((uint64_t)a * (uint64_t)b) / a == b)",
}

HELPERS = [
    Helper(op, left, right)
    for left in (U32, I32, U64, I64)
    for op in _NAMES
    for right in ((U32, U64) if op in _SHIFTS else (left,))
]


def rust_type(kind: IntType) -> str:
    """`u32`, `i64` and so on."""
    return f"{'i' if kind.signed else 'u'}{kind.bits}"


def needs_guard(node: Expr) -> bool:
    """Whether the plain operator could be undefined. A member may be out of its range."""
    if node.op not in _NAMES:
        return False
    right = node.args[1]
    if node.op is Operator.MUL_FITS or right.op is not Operator.CONST:
        return True
    return right.bound >= node.type.bits if node.op in _SHIFTS else right.bound in (0, -1)
