"""The named-tuple classes that Construct Structs decode to.

`collections.namedtuple` will not do, since C members may be called `from` or `__pad`.
"""

import keyword
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from tilewire.errors import SchemaError
from tilewire.layout.pickling import picklable
from tilewire.layout.shapes import Group, Node, is_anonymous, leaves, path_name
from tilewire.layout.values import as_flat_dict, as_mappings, collect, members, unpack, write

_TAKEN = (
    "_fields",
    "_field_defaults",
    "_replace",
    "_asdict",
    "_make",
    "_record_members",
    "_record_group",
    "_io",
)


class Record(tuple[Any, ...]):
    """A decoded struct: a named tuple.

    A member such as `from` is `block.from_` or `block["from"]`.
    """

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]
    _record_group: ClassVar[Group]

    def __new__(cls, *values: Any, **named: Any) -> Self:
        given = dict(zip(cls._fields, values, strict=False))
        given |= members(cls._record_group, named, cls.__name__)
        if len(given) != len(values) + len(named):
            raise TypeError(f"{cls.__name__} takes each of {', '.join(cls._fields)} once")
        return tuple.__new__(cls, map(given.get, cls._fields))

    def __getitem__(self, key: Any) -> Any:
        return self._record_members()[key] if isinstance(key, str) else tuple.__getitem__(self, key)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self._record_members().items())
        return f"{type(self).__name__}({shown})"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Mapping):  # such as the Container that Construct parses
            return self._record_members() == {
                n: item for n, item in as_flat_dict(other).items() if _is_own(n)
            }
        return tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__

    def _asdict(self) -> dict[str, Any]:
        """Its fields, with a dict for each nested struct and a list for each array."""
        fields: dict[str, Any] = as_mappings(self)
        return fields

    def _record_members(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, /, **changes: Any) -> Self:
        """A changed copy. Changing one arm of a union changes the arms that share its bits."""
        group, label = self._record_group, f"{type(self).__name__}: "
        changes = dict(members(group, changes, label))
        values = self._record_members() | changes
        may_share = any(slot.arms for name in changes for slot in leaves(group.members[name]))
        arms = _union_members(group) if may_share else {}
        if changed := {name: changes[name] for name in arms if changes.get(name) is not None}:
            raw = bytearray(max(slot.span[1] for slot in leaves(group)))
            kept = {name: self[name] for name in arms if changes.get(name, True) is not None}
            for layer in (kept, changed):
                write(raw, dict(collect(group, layer, label)), label)
            values |= {name: unpack(node, raw) for name, node in arms.items()}
        return tuple.__new__(type(self), values.values())


def _union_members(group: Group) -> dict[str, Node]:
    """The members of `group` that share a union with another of its members."""
    arms = {name: {a for s in leaves(node) for a in s.arms} for name, node in group.members.items()}
    everywhere = set().union(*arms.values())
    return {
        name: group.members[name]
        for name, own in arms.items()
        if {union for union, _ in own} & {union for union, _ in everywhere - own}
    }


def _is_own(key: str) -> bool:
    return key != "_io" and not is_anonymous(key)


def _getter(index: int) -> property:
    return property(lambda record: tuple.__getitem__(record, index))


def is_field_name(name: str) -> bool:
    """Whether a decoded block can have an attribute of this name."""
    is_dunder = name.startswith("__") and name.endswith("__")
    return name.isidentifier() and name not in _TAKEN and not is_dunder


def record_class(name: str, group: Group) -> type:
    """Make the class that a group decodes to."""
    names = tuple(group.members)
    for member in names:
        if not is_field_name(member):
            raise SchemaError(f"{path_name((*group.path, member))!r} cannot be a field's name")
    getters = {member: _getter(index) for index, member in enumerate(names)}
    respelt = {f"{member}_": getters[member] for member in names if keyword.iskeyword(member)}
    own = {"__slots__": (), "_fields": names, "_field_defaults": {}, "_record_group": group}
    own["_make"] = classmethod(lambda cls, values: cls(*values))
    return picklable(type(name, (Record,), {**respelt, **getters, **own, "__doc__": ""}), names)
