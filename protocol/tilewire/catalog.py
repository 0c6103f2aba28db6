"""Find families by name: built in, from an installed package, or from a user's schema file."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from tilewire.errors import InputError, SchemaError, unknown_name
from tilewire.files import PathLike
from tilewire.layout import Family
from tilewire.schema_files import families_in, load_schemas

_ENTRY_POINTS = "tilewire.families"
_BUILT_IN = {
    "descriptor": "descriptor",
    "matmul": "matmul",
    "gdnc": "gdnc",
    "gdnc@1f9084f": "gdnc.later",
    "gdn": "gdn",
    "eltwise": "eltwise",
    "reduce": "reduce",
    "embedding": "embedding",
    "kv-append": "kv_append",
    "rope": "rope",
    "topk": "topk",
    "sample": "sample",
    "attention": "attention",
}


class Catalog:
    """The families that commands know. Each is imported when it is first asked for.

    Args:
        schemas: Python files or module names. Each family in one is added, and replaces a
            built-in family of the same name.
    """

    def __init__(self, schemas: Iterable[PathLike] = ()):
        self.modules = load_schemas(schemas)
        self.own: dict[str, Family[Any]] = {}
        """The families from `schemas`."""
        for module in self.modules:
            for family in families_in(module):
                if self.own.setdefault(family.name, family) is not family:
                    raise InputError(f"{module.__file__}: a second family is called {family.name}")

    def names(self) -> list[str]:
        """Every family's name. A revision is called `family@revision`."""
        return list(dict.fromkeys([*_BUILT_IN, *self._installed, *self.own]))

    def __iter__(self) -> Iterator[Family[Any]]:
        return map(self.__getitem__, self.names())

    def __getitem__(self, name: str) -> Family[Any]:
        if name in self.own:
            return self.own[name]
        if name in _BUILT_IN:
            target = f"tilewire.families.{_BUILT_IN[name]}:FAMILY"
        elif name in self._installed:
            target = self._installed[name]
        else:
            raise unknown_name("family", name, self.names())
        family = resolve_name(target)
        if not isinstance(family, Family) or family.name != name:
            raise SchemaError(f"the entry point {name} = {target} is not a Family of that name")
        return family

    def for_opcode(self, opcode: int) -> list[Family[Any]]:
        """The families whose blocks a descriptor with this opcode may point at, a user's first."""
        found = [family for family in self if family.opcode == opcode]
        return sorted(found, key=lambda family: family.name not in self.own)

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in sorted(entry_points(group=_ENTRY_POINTS))}
