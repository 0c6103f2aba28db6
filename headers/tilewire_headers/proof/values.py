"""Typed values: reading and assigning objects, conversions, and the operators on any operands."""

import z3

from tilewire_headers.proof.access import Accessor
from tilewire_headers.proof.integers import (
    COMPARISONS,
    Number,
    constant,
    convert,
    from_test,
    select,
)
from tilewire_headers.proof.logic import Condition, all_of, choose, negate
from tilewire_headers.proof.machine import Value
from tilewire_headers.proof.memory import Aggregate, ValuePiece
from tilewire_headers.proof.open_types import (
    WORD,
    OpenNumber,
    OpenType,
    common_type,
    open_binary,
    opened,
)
from tilewire_headers.proof.pointers import (
    ANYWHERE,
    INDEX_BITS,
    Address,
    Location,
    Type,
    Variable,
    address_from,
    either_address,
)
from tilewire_headers.reader.types import VOID, Array, CRecord, Integer, Opaque, Pointer


class Values(Accessor):
    """The executor's layer that gives bits their C types, and converts and operates on values."""

    def read(self, location: Location) -> Value:
        """The value of an lvalue. An array or a function becomes a pointer."""
        root, ctype = location.root, location.type
        if isinstance(ctype, Array):
            address = self.address_of(location)._replace(target=ctype.element)
            # An array of 0 or 1 elements is how C spells one that runs on past its struct.
            if isinstance(root, Variable) and ctype.length > (1 if root.open_ended else 0):
                bounds = (*location.bounds, (location.offset, self.size_of(ctype), ctype.length))
                return address._replace(bounds=bounds)
            return address
        if isinstance(ctype, Opaque) and ctype.signature:
            return self.address_of(location)
        if not (bits := self.width_of(location)):
            raise self.unsupported(f"a value of the empty type `{ctype}`")
        pieces = self.read_bits(location, bits)
        if isinstance(ctype, CRecord):
            return Aggregate(ctype, pieces, location)
        defined = all_of(*(piece.defined for piece in pieces))
        if defined is not True:
            what = f"`{getattr(root, 'name', root)}` is read before it is set"
            self.report("undefined", what, lambda: negate(defined))
        value = pieces[0].value if len(pieces) == 1 else None
        if self.has_world and defined is not True and isinstance(value, Number):
            value = None  # so that where it is unset, it is not taken for the other paths' value
        if value is None or (isinstance(value, Address) and not isinstance(ctype, Pointer)):
            value = self.memory.joined(pieces)
        if isinstance(ctype, OpenType):
            return OpenNumber(self.integer(value).term, ctype)
        if isinstance(ctype, Integer) and isinstance(value, Number):
            if ctype.boolean and isinstance(root, Variable) and value.type.bits > 1:
                self.report("undefined", "a bool is neither 0 nor 1", lambda: z3.UGT(value.term, 1))
            return convert(value, ctype)
        return self.cast(value, ctype)

    def write(self, location: Location, value: Value) -> Value:
        """Assign a value, converted as C does. Return the value that was stored."""
        value = self.cast(value, location.type)
        if isinstance(value, Aggregate):
            if value.source:
                length = z3.BitVecVal(self.size_of(value.type), self.pointer_bits)
                self.refuse_overlap(location, value.source, length, "it")
            self.write_bits(location, value.pieces)
            return value._replace(source=None)
        stored = value.bits() if isinstance(value, OpenNumber) else value
        self.write_bits(location, [ValuePiece(0, self.width_of(location), stored, True)])
        return value

    def address_of(self, location: Location) -> Address:
        """A pointer to an lvalue."""
        if isinstance(location.type, OpenType):
            raise self.unsupported("the address of a macro's argument")
        root, ctype, offset, qualifiers, bounds, _ = location
        return Address(root, ctype, offset, qualifiers, bounds)  # type: ignore[arg-type]

    def cast(self, value: Value, to: Type) -> Value:
        """Convert a value, as a cast or an assignment does."""
        if to == VOID:
            return None
        if isinstance(value, Aggregate) and value.type is to:
            return value
        if isinstance(value, Address):
            if isinstance(to, Pointer):
                # As another type it may cover its neighbours, as in `container_of`.
                bounds = value.bounds if to.target == value.target else ()
                return Address(value.root, to.target, value.offset, to.qualifiers, bounds)
            if isinstance(to, Integer) and to.boolean:
                return from_test(self.truth(value), to)
            value = value.number(self.pointer_bits)
            if isinstance(to, Integer) and to.bits > self.pointer_bits:
                # GCC extends the sign of a pointer here, and Clang does not.
                extends_sign = "__clang__" not in self.header.source.macros
                value = convert(value, Integer(self.pointer_bits, extends_sign))
        if isinstance(value, OpenNumber):
            value = value.bits()
        if isinstance(value, Number):
            if isinstance(to, Integer):
                return self.arithmetic.cast(value, to)
            if isinstance(to, OpenType):
                return OpenNumber(to.wrap(convert(value, WORD).term), to)
            if isinstance(to, Pointer):
                address = address_from(value, to.target, self.pointer_bits)
                return address._replace(qualifiers=to.qualifiers)
        raise self.unsupported(f"this conversion to `{to}`")

    def integer(self, value: Value) -> Number:
        """Require an integer operand. A macro's argument is returned as its 64 bits."""
        if isinstance(value, OpenNumber):
            return value.bits()
        if not isinstance(value, Number):
            raise self.unsupported("this use of a pointer or a struct")
        if value.type.bits > self.arithmetic.int.bits and value.type.bits not in (32, 64):
            raise self.unsupported("a bit-field wider than int, on which compilers differ,")
        return value

    def truth(self, value: Value) -> Condition:
        """Whether a value is not zero, or not a null pointer."""
        if isinstance(value, Address):
            may_be_null = isinstance(value.root, str) and value.root[0] != "l"
            return value.number(self.pointer_bits).truth() if may_be_null else True
        return (value if isinstance(value, Number) else self.integer(value)).truth()

    def operate(self, op: str, left: Value, right: Value) -> Value:
        """Any binary operator that evaluates both operands."""
        if isinstance(right, Address) and op == "+":
            left, right = right, left
        if isinstance(left, Address) or isinstance(right, Address):
            return self._on_pointers(op, left, right)
        if isinstance(left, OpenNumber) or isinstance(right, OpenNumber):
            return open_binary(op, self._opened(left), self._opened(right), self.report)
        return self.arithmetic.binary(op, self.integer(left), self.integer(right))

    def either(self, condition: Condition, then: Value, otherwise: Value) -> Value:
        """The value of `?:`, in the type that both sides are converted to."""
        if then is None or otherwise is None:
            return None
        if isinstance(then, Aggregate) and isinstance(otherwise, Aggregate):
            pieces = self.memory.either(condition, then.pieces, otherwise.pieces)
            return Aggregate(then.type, otherwise.pieces if condition is False else pieces)
        if isinstance(then, Address) or isinstance(otherwise, Address):
            return self._either_pointer(condition, then, otherwise)
        if isinstance(then, OpenNumber) or isinstance(otherwise, OpenNumber):
            a, b = self._opened(then), self._opened(otherwise)
            open_type = common_type(a.type, b.type)
            return OpenNumber(open_type.wrap(choose(condition, a.term, b.term)), open_type)
        x, y = self.integer(then), self.integer(otherwise)
        ctype = self.arithmetic.common(x.type, y.type)
        return select(condition, convert(x, ctype), convert(y, ctype))

    def _opened(self, value: Value) -> OpenNumber:
        return opened(value if isinstance(value, OpenNumber) else self.integer(value))

    def _pointer(self, value: Value) -> Address:
        if isinstance(value, Address):
            return value
        return address_from(self.integer(value), VOID, self.pointer_bits)

    def _either_pointer(self, condition: Condition, then: Value, otherwise: Value) -> Address:
        if isinstance(then, OpenNumber) or isinstance(otherwise, OpenNumber):
            raise self.unsupported("`?:` between a pointer and a macro's argument")
        a, b = self._pointer(then), self._pointer(otherwise)
        typed = [side for side in (a, b) if not _is_null(side)] or [a]
        target = typed[0].target if typed[0].target == typed[-1].target else VOID
        if isinstance(condition, bool):
            chosen = a if condition else b
        else:
            chosen = either_address(condition, a, b, self.pointer_bits)
        return chosen._replace(target=target, qualifiers=a.qualifiers | b.qualifiers)

    def _on_pointers(self, op: str, left: Value, right: Value) -> Value:
        if op in COMPARISONS:
            return self._compare(op, self._pointer(left), self._pointer(right))
        if not isinstance(left, Address) or op not in ("+", "-"):
            raise self.unsupported("this use of a pointer")
        stride = 1 if left.target == VOID else self.size_of(left.target)
        if isinstance(right, Address):
            gap = self._gap(left, right)
            if gap.type.bits == INDEX_BITS:
                gap = convert(gap, Integer(self.pointer_bits, signed=True))
            return self.arithmetic.binary("/", gap, constant(stride, gap.type))
        if isinstance(right, OpenNumber) and (is_pointer := right.type.pointer) is not False:
            if op == "-":
                raise self.unsupported("subtracting a macro's argument from a pointer")
            self.report("invalid", "it does not compile for a pointer", lambda: is_pointer)
        count = self.integer(right)
        if isinstance(right, OpenNumber):
            count = convert(count, Integer(64, signed=True))
        bits = INDEX_BITS if isinstance(left.root, Variable) else self.pointer_bits
        return left._replace(offset=left.offset.plus(count, stride if op == "+" else -stride, bits))

    def _gap(self, left: Address, right: Address) -> Number:
        """The distance in bytes between two pointers, `left - right`."""
        local = isinstance(left.root, Variable) and left.root is right.root
        ctype = Integer(INDEX_BITS if local else self.pointer_bits, signed=True)
        if (
            left.root == right.root
            and (known := left.offset.distance_from(right.offset)) is not None
        ):
            return constant(known, ctype)
        if local:
            return Number(left.offset.term(ctype.bits) - right.offset.term(ctype.bits), ctype)
        return Number(left.number(ctype.bits).term - right.number(ctype.bits).term, ctype)

    def _compare(self, op: str, left: Address, right: Address) -> Number:
        if op in ("==", "!=") and (_is_null(left) or _is_null(right)):
            is_set = self.truth(right if _is_null(left) else left)
            return from_test(is_set if op == "!=" else negate(is_set), self.arithmetic.int)
        if left.root == right.root != ANYWHERE:
            gap = self._gap(left, right)  # no object wraps round the end of the address space
            return self.arithmetic.binary(op, gap, constant(0, gap.type))
        bits = self.pointer_bits
        return self.arithmetic.binary(op, left.number(bits), right.number(bits))


def _is_null(address: Address) -> bool:
    offset = address.offset
    is_zero = address.root == ANYWHERE and offset.varying is None and offset.fixed == 0
    return is_zero and address.target == VOID
