"""Look things up by name, and import each only when it is first asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Generic, TypeVar

from tilewire.errors import SchemaError, unknown_name

T = TypeVar("T")


class Registry(Generic[T]):
    """Values of one class. A user's own come first, then a protocol's, then an entry point's.

    Args:
        kind: The class of the values. Each has a `name`.
        group: The entry-point group through which a package adds one.
        listed: The `module:attribute` of each value that a protocol lists, by name.
        own: The values from the user's schema files, by name.
    """

    def __init__(
        self, kind: type[T], group: str, listed: Mapping[str, str], own: dict[str, T]
    ) -> None:
        self._kind, self._group, self._listed, self.own = kind, group, listed, own

    def names(self) -> list[str]:
        """Every name."""
        return list(dict.fromkeys([*self._listed, *self._installed, *self.own]))

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, self.names())

    def knows(self, name: str) -> bool:
        """Whether there is a value of this name. Nothing is imported to find out."""
        return name in self.own or name in self._listed or name in self._installed

    def __getitem__(self, name: str) -> T:
        if name in self.own:
            return self.own[name]
        target = self._listed.get(name) or self._installed.get(name)
        if target is None:
            raise unknown_name(self._kind.__name__.lower(), name, self.names())
        value = resolve_name(target)
        if not isinstance(value, self._kind) or getattr(value, "name", None) != name:
            raise SchemaError(
                f"the entry point {name} = {target} is not a {self._kind.__name__} of that name"
            )
        return value

    @cached_property
    def _installed(self) -> dict[str, str]:
        return {entry.name: entry.value for entry in sorted(entry_points(group=self._group))}
