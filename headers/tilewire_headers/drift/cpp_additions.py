"""C++ declarations that are no mere addition, because they change what existing code gets."""

from functools import cached_property

from tilewire_headers.drift.passage import identifier_of
from tilewire_headers.drift.properties import CLASSES
from tilewire_headers.drift.snapshot import Snapshot


class CppAdditions:
    """Judges the names that only the new snapshot has."""

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.old, self.new = old, new

    def effect_of(self, name: str) -> str | None:
        """What a new name does to code that compiled before, if it does anything."""
        old, new = self.old, self.new
        scope, _, last = name.rpartition("::")
        if "::using::" in name:  # `using a::N;` within a namespace
            scope, _, source = name.partition("::using::")
            return self._hidden_constant(source, scope, has_base=False)
        if not scope:
            return None
        # The members of an anonymous struct or union count as those of the class around it.
        owner = scope.partition("::unnamed")[0]
        spellings = (f"struct {owner}", f"union {owner}", owner)
        record = next((spelled for spelled in spellings if spelled in old.layouts), None)
        if record and last == identifier_of(owner):
            return f"a constructor decides the bytes of each new {owner}"
        members = old.layouts[record].members if record else ()
        if name not in new.constants and any(path.rpartition(".")[2] == last for path in members):
            return f"a default value decides the bytes of each new {owner}"
        has_base = bool(old.details and CLASSES in old.details.properties.get(record or "", {}))
        if has_base and name in new.routines and last != "operator":
            others = filter(old.routines.__contains__, self._namesakes.get(last, ()))
            return next((f"it may hide or override {other}" for other in others), None)
        is_enumerator = scope in new.types and not record
        return None if is_enumerator else self._hidden_constant(name, scope, has_base=has_base)

    def _hidden_constant(self, name: str, scope: str, *, has_base: bool) -> str | None:
        """Says which constant the code in an existing scope no longer finds, if there is one."""
        old, new = self.old.constants, self.new.constants
        if name not in new or scope not in self._scopes:
            return None
        for other in filter(old.__contains__, self._namesakes.get(identifier_of(name), ())):
            outer = other.rpartition("::")[0]
            is_visible = has_base or not outer or scope.startswith(f"{outer}::")
            if is_visible and old[other].value != new[name].value:
                return f"within {scope} it hides {other}, which has another value"
        return None

    @cached_property
    def _namesakes(self) -> dict[str, list[str]]:
        """The old names by their last parts."""
        found: dict[str, list[str]] = {}
        for name in self.old.places():
            found.setdefault(identifier_of(name), []).append(name)
        return found

    @cached_property
    def _scopes(self) -> set[str]:
        """The namespaces and classes of the old snapshot."""
        paths = (name.rpartition(" ")[2].split("::") for name in self.old.places())
        return {"::".join(path[: n + 1]) for path in paths for n in range(len(path))}
