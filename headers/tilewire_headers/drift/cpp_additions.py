"""C++ declarations that are no mere addition, because they change what existing code gets."""

from tilewire_headers.drift.properties import CLASSES
from tilewire_headers.drift.snapshot import Snapshot


def effect_of_adding(name: str, old: Snapshot, new: Snapshot) -> str | None:
    """What a new name does to code that compiled before, if it does anything."""
    scope, _, last = name.rpartition("::")
    if "::using::" in name:  # `using a::N;` within a namespace
        scope, _, source = name.partition("::using::")
        return _hidden_constant(source, scope, old, new, has_base=False)
    if not scope:
        return None
    # The members of an anonymous struct or union count as those of the class around it.
    owner = scope.partition("::unnamed")[0]
    spellings = (f"struct {owner}", f"union {owner}", owner)
    record = next((spelled for spelled in spellings if spelled in old.layouts), None)
    if record and last == owner.rpartition("::")[2]:
        return f"a constructor decides the bytes of each new {owner}"
    members = old.layouts[record].members if record else ()
    if name not in new.constants and any(path.rpartition(".")[2] == last for path in members):
        return f"a default value decides the bytes of each new {owner}"
    has_base = bool(old.details and CLASSES in old.details.properties.get(record or "", {}))
    if has_base and name in new.routines and last != "operator":
        others = (other for other in old.routines if other.endswith(f"::{last}"))
        return next((f"it may hide or override {other}" for other in others), None)
    is_enumerator = scope in new.types and not record
    return None if is_enumerator else _hidden_constant(name, scope, old, new, has_base=has_base)


def _hidden_constant(
    name: str, scope: str, old: Snapshot, new: Snapshot, *, has_base: bool
) -> str | None:
    """Says which constant the code in an existing scope no longer finds, if there is one."""
    last = name.rpartition("::")[2]
    for other, item in old.constants.items() if name in new.constants else ():
        outer, _, tail = other.rpartition("::")
        is_visible = has_base or not outer or scope.startswith(f"{outer}::")
        differs = tail == last and is_visible and item.value != new.constants[name].value
        if differs and (has_base or any(_is_within(scope, known) for known in old.places())):
            return f"within {scope} it hides {other}, which has another value"
    return None


def _is_within(scope: str, name: str) -> bool:
    return f"{name.rpartition(' ')[2]}::".startswith(f"{scope}::")
