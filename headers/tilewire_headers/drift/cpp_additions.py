"""Finds the added C++ declarations that change what existing code means.

Most additions are compatible. A constructor, an operator, or a name that hides another is not.
"""

from functools import cached_property

from tilewire_headers.drift.passage import identifier_of
from tilewire_headers.drift.properties import CLASSES
from tilewire_headers.drift.snapshot import Snapshot


class CppAdditions:
    """Judges the names that only the new snapshot has."""

    def __init__(self, old: Snapshot, new: Snapshot) -> None:
        self.old, self.new = old, new

    def effect_of(self, name: str) -> str | None:
        """What a new name does to code that compiled before, or None if it does nothing."""
        old, new = self.old, self.new
        scope, _, last = name.rpartition(" ")[2].rpartition("::")
        if "::using::" in f"::{name}":  # `using a::N;` or `using namespace a;`
            scope, _, source = f"::{name}".partition("::using::")
            return self._effect_of_using(source, scope.removeprefix("::"))
        if (
            last == "operator"
            and name not in new.constants
            and (not scope or scope in self._scopes)
        ):
            return "existing expressions may call it in place of a built-in or a default operator"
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
        if has_base and name in new.routines:
            for other in self._namesakes.get(last, ()):
                if other in old.routines:
                    return f"it may hide or override {other}"
        is_enumerator = scope in new.types and not record
        return None if is_enumerator else self._hidden_name(name, scope, has_base=has_base)

    def _effect_of_using(self, source: str, scope: str) -> str | None:
        """What a `using` of the name or namespace `source` does to the code in `scope`."""
        if source in self._scopes and (not scope or scope in self._scopes):
            for names in self._namesakes.values():
                inside = [name for name in names if _scope_of(name) == source]
                rivals = [name for name in names if _is_visible(name, scope) and name not in inside]
                if inside and rivals:
                    return f"code that names {rivals[0]} may find {inside[0]} as well"
        return self._hidden_name(source, scope, has_base=False)

    def _hidden_name(self, name: str, scope: str, *, has_base: bool) -> str | None:
        """Say which old name the code in an existing scope stops finding, if there is one."""
        old, new = self.old.constants, self.new.constants
        identifier = identifier_of(name)
        if scope not in self._scopes or identifier.startswith("unnamed"):
            return None
        for other in self._namesakes.get(identifier, ()):
            if name in new and other in old:
                is_visible = has_base or _is_visible(other, scope)
                if is_visible and old[other].value != new[name].value:
                    return f"within {scope} it hides {other}, which has another value"
            elif other != name and _scope_of(other) != scope and _is_visible(other, scope):
                return f"within {scope} it hides {other}"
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


def _scope_of(name: str) -> str:
    """The namespace or class around a name: `a::b` for `struct a::b::job`."""
    return name.rpartition(" ")[2].rpartition("::")[0]


def _is_visible(name: str, scope: str) -> bool:
    """Whether code in `scope` finds a name without qualifying it, through the scopes around it."""
    outer = _scope_of(name)
    return not outer or f"{scope}::".startswith(f"{outer}::")
