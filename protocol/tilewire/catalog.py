"""Find families by name: a protocol's, an installed package's, or those of a user's schema file."""

from collections.abc import Iterable
from typing import Any

from tilewire.errors import InputError
from tilewire.files import PathLike
from tilewire.layout import Family
from tilewire.protocol import installed_protocols
from tilewire.registry import Registry
from tilewire.schema_files import families_in, load_schemas


class Catalog(Registry[Family[Any]]):
    """The families that commands know. A revision of one is called `family@revision`.

    Args:
        schemas: Python files or module names. Each family in one is added, and replaces an
            installed family of the same name.
    """

    def __init__(self, schemas: Iterable[PathLike] = ()):
        self.modules = load_schemas(schemas)
        own: dict[str, Family[Any]] = {}
        for module in self.modules:
            for family in families_in(module):
                if own.setdefault(family.name, family) is not family:
                    raise InputError(f"{module.__file__}: a second family is called {family.name}")
        listed = {n: target for p in installed_protocols() for n, target in p.families.items()}
        super().__init__(Family, "tilewire.families", listed, own)

    def chosen(self, names: Iterable[str] = ()) -> list[Family[Any]]:
        """The named families. With no names, the user's own if there are any, and else all."""
        return [self[name] for name in dict.fromkeys(names) or self.own or self.names()]

    def for_opcode(self, opcode: int) -> list[Family[Any]]:
        """The families whose blocks a descriptor with this opcode may point at, a user's first."""
        found = [family for family in self if family.opcode == opcode]
        return sorted(found, key=lambda family: family.name not in self.own)
