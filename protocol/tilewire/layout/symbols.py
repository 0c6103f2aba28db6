"""Symbolic records: what a traced function gets in place of a block, a build or an array."""

from typing import Any, NoReturn

from tilewire.errors import unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName, Operator
from tilewire.expr.tracing import Term, as_expr
from tilewire.layout.leaves import Slot
from tilewire.layout.shapes import Group, Node, Repeated, path_name


class Computed(property):
    """The base of `@effective`: a property that can be traced. Its `formula` takes the block."""

    formula: Any


def effective_values(block_type: type) -> list[str]:
    """The names of a class's `@effective` properties, inherited ones included."""
    names = dict.fromkeys(name for base in reversed(block_type.__mro__) for name in vars(base))
    return [name for name in names if isinstance(getattr(block_type, name, None), Computed)]


class Symbols:
    """A symbolic block, nested struct or build. Reading a field gives a `Term` for that input.

    `isinstance` sees the class that it stands for, so a rule can branch on the variant. `group` is
    None for a build, whose values are all `uint32_t`. `owner` prefixes the inputs' names, as in
    `build.depth`.
    """

    def __init__(self, record_type: Any, group: Group | None, owner: str):
        self.__type, self.__group, self.__owner = record_type, group, owner

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__type

    def __getattr__(self, name: str) -> Any:
        found = self.__dict__[name] = self[name]
        return found

    def __getitem__(self, name: str) -> Any:
        kind, group, owner = self.__type, self.__group, self.__owner
        if not isinstance(name, str):
            raise TypeError("read a block's fields by name, not by position")
        member = getattr(kind, name, None)
        if group and member is not None:
            for spelling in (name, name.removesuffix("_")):  # `from_` stands for `from`
                if spelling in group.members:
                    return _symbolic(group.members[spelling], owner, spelling)
        if isinstance(member, Computed):
            path = (*(group.path if group else ()), name)
            value = as_expr(member.formula(self))
            return Term(e.named(InputName(path_name(path), owner, path=path), value))
        if not group and (name in kind._fields or isinstance(member, property)):
            return Term(e.var(InputName(name, owner)))
        if isinstance(member, property):
            raise AttributeError(f"declare {name} with @effective, not @property")
        known = [*kind._fields, *effective_values(kind)]
        raise AttributeError(str(unknown_name(f"{kind.__name__} field", name, known)))

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a struct cannot be compared whole; compare its fields")

    __hash__ = object.__hash__


class Elements(tuple[Any, ...]):
    """A symbolic array. `==` compares it with a sequence or bytes, element by element."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return Elements(found) if isinstance(key, slice) else found

    # A plain tuple would compare unequal to any bytes, whatever the fields hold.
    def __add__(self, other: Any) -> "Elements":
        return Elements((*self, *other))

    def __radd__(self, other: Any) -> "Elements":
        return Elements((*other, *self))

    def __mul__(self, count: Any) -> "Elements":
        return Elements(tuple(self) * count)

    __rmul__ = __mul__

    def __eq__(self, other: Any) -> Any:
        if len(other) != len(self):
            raise ValueError(f"an array of {len(self)} can never equal one of {len(other)}")
        same = [as_expr(own == given) for own, given in zip(self, other, strict=True)]
        return Term(e.negate(e.any_of(map(e.negate, same))))

    def __ne__(self, other: Any) -> Any:
        return Term(e.negate((self == other).expr))

    def __hash__(self) -> int:
        return id(self)


def _symbolic(node: Node, owner: str, name: str) -> Any:
    """The symbolic value of one member: a `Term`, or `Symbols` or `Elements` for a nested one."""
    if isinstance(node, Group):
        return Symbols(node.type, node, owner)
    if isinstance(node, Repeated):
        return Elements(_symbolic(item, owner, name) for item in node.items)
    if not isinstance(node, Slot):
        raise AttributeError(f"{name} is padding or a tail, which no expression can read")
    if node.kind == "float":
        raise AttributeError(f"{node.name} is a float; a Union can give its bits as an integer")
    variable = e.var(
        InputName(node.name, owner, path=node.path), node.maximum, node.type, node.minimum
    )
    return Term(variable, node.field.names if node.named_values else None)


def all_equal(slots: list[Slot], values: list[int]) -> Expr:
    """The condition that each leaf equals its value. There may be thousands of leaves."""
    pairs = zip(slots, values, strict=True)
    tests = [
        e.binary(Operator.NE, slot.variable, e.const(value, slot.type)) for slot, value in pairs
    ]
    return e.negate(e.any_of(tests))
