"""Look things up by name, and import each only when it is first asked for."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pkgutil import resolve_name
from typing import Generic, TypeVar

from tilewire.errors import SchemaError, unknown_name

T = TypeVar("T")

_BUILT_IN = ("tilewire.", "tilewire_conformance.")
"""How the `module:attribute` of a value that comes with tilewire starts."""


class Registry(Generic[T]):
    """Finds families, models or protocols by name.

    A user's own value replaces an installed package's, which replaces a built-in one.

    Args:
        kind: The class of the values. Each has a `name`.
        group: The entry-point group through which a package adds one.
        listed: The name and `module:attribute` of each value that a protocol lists.
        own: The values from the user's schema files, by name.
    """

    def __init__(
        self, kind: type[T], group: str, listed: Iterable[tuple[str, str]], own: dict[str, T]
    ) -> None:
        self._kind, self._group, self.own = kind, group, own
        self._offers = list(listed)

    def names(self) -> list[str]:
        """Every name."""
        return list(dict.fromkeys([*self._targets, *self.own]))

    def suggestions(self) -> list[str]:
        """The names to offer for an unknown one, with the user's own first."""
        return sorted(self.names(), key=lambda name: name not in self.own)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, self.names())

    def knows(self, name: str) -> bool:
        """Whether there is a value of this name. Nothing is imported to find out."""
        return name in self.own or name in self._targets

    def __getitem__(self, name: str) -> T:
        if name in self.own:
            return self.own[name]
        if name not in self._targets:
            raise unknown_name(self._kind.__name__.lower(), name, self.suggestions())
        offered = self._targets[name]
        target, *others = [t for t in offered if not t.startswith(_BUILT_IN)] or offered[:1]
        if others:
            raise SchemaError(
                f"both {target} and {others[0]} are installed as {name}; name the module of the "
                "one that you mean by --schema"
            )
        try:
            value = resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            raise SchemaError(f"the entry point {name} = {target} fails: {error}") from error
        if not isinstance(value, self._kind) or getattr(value, "name", None) != name:
            raise SchemaError(
                f"the entry point {name} = {target} is not a {self._kind.__name__} of that name"
            )
        return value

    @cached_property
    def _targets(self) -> dict[str, list[str]]:
        """For each name, every `module:attribute` that a protocol or an entry point gives it."""
        installed = _entry_points(self._group, tuple(sys.path))
        targets: dict[str, list[str]] = {}
        for name, target in dict.fromkeys([*self._offers, *installed]):
            targets.setdefault(name, []).append(target)
        return targets


@cache
def _entry_points(group: str, _search_path: tuple[str, ...]) -> list[tuple[str, str]]:
    """A group's names and targets. The scan takes milliseconds, so it is done once for a path."""
    from importlib.metadata import entry_points  # slow to load, and host code never needs it

    return sorted((entry.name, entry.value) for entry in entry_points(group=group))
