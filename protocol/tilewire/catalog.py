"""Find families by name: a protocol's, an installed package's, or those of a user's schema file."""

from collections.abc import Iterable
from typing import Any

from tilewire.errors import InputError, unknown_name
from tilewire.family_names import FamilyName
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
        revision: With one, a plain name stands for the family's form at that revision.
    """

    def __init__(self, schemas: Iterable[PathLike] = (), *, revision: str | None = None):
        self.modules = load_schemas(schemas)
        own: dict[str, Family[Any]] = {}
        for module in self.modules:
            for family in families_in(module):
                if own.setdefault(family.name, family) is not family:
                    raise InputError(f"{module.__file__}: a second family is called {family.name}")
        protocols = installed_protocols()
        self._older = {name: target for p in protocols for name, target in p.older.items()}
        listed = [item for p in protocols for item in p.families.items()]
        super().__init__(Family, "tilewire.families", [*listed, *self._older.items()], own)
        self.revision = revision
        self.require_revision(revision)

    def require_revision(self, revision: str | None) -> None:
        """Refuse a revision that no protocol and no family has."""
        if revision is not None and revision not in self._revisions():
            raise unknown_name("revision", revision, self._revisions())

    def names(self) -> list[str]:
        """Every family's name.

        With a revision, each family is listed once, in its form at that one.
        """
        names = [name for name in super().names() if name not in self._older or name in self.own]
        if self.revision is None:
            return names
        parts = map(FamilyName.parse, names)
        bases = [base for base, revision in parts if revision in (None, self.revision)]
        return list(dict.fromkeys(map(self._resolved, bases)))

    def knows(self, name: str) -> bool:
        return super().knows(self._resolved(name))

    def __getitem__(self, name: str) -> Family[Any]:
        if not self.knows(name):
            raise self.unknown(self._resolved(name))
        return super().__getitem__(self._resolved(name))

    def unknown(self, name: str, also_known: Iterable[str] = ()) -> InputError:
        """The error for a name that no family has. It says how to load a family of one's own."""
        error = unknown_name("family", name, [*self.suggestions(), *also_known])
        if self.own:
            return error
        return InputError(f"{error} (a family of your own needs --schema FILE)")

    def _resolved(self, name: str) -> str:
        """The name under which the family that `name` stands for is registered."""
        base, given = FamilyName.parse(name)
        revision = given or self.revision
        if revision is None:
            return name
        exact = f"{base}@{revision}"
        if exact in self.own or (super().knows(exact) and (given or base not in self.own)):
            return exact
        for protocol in installed_protocols():
            if (
                base in protocol.families
                and base not in self.own
                and revision in protocol.revisions
            ):
                return protocol.name_at(base, revision)
        return name

    def _revisions(self) -> list[str]:
        tags = (FamilyName.parse(name).revision for name in super().names())
        listed = (name for protocol in installed_protocols() for name in protocol.revisions)
        return list(dict.fromkeys([*listed, *filter(None, tags)]))

    def chosen(self, names: Iterable[str] = ()) -> list[Family[Any]]:
        """The named families.

        With no names: the user's own families, or all if the user has none.
        """
        own = [name for name in self.names() if name in self.own] if self.own else []
        return list(dict.fromkeys(self[name] for name in list(names) or own or self.names()))

    def for_opcode(self, opcode: int) -> list[Family[Any]]:
        """The families whose blocks a descriptor with this opcode may point at, a user's first."""
        found = [family for family in self if family.opcode == opcode]
        return sorted(found, key=lambda family: family.name not in self.own)
