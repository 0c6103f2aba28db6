"""C++ declarations that are no mere addition, because they change what existing code gets."""

from tilewire_headers.drift.properties import CLASSES
from tilewire_headers.drift.snapshot import Snapshot


def effect_of_adding(name: str, old: Snapshot, new: Snapshot) -> str | None:
    """What a new name does to code that compiled before, if it does anything."""
    scope, _, last = name.rpartition("::")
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
    is_enumerator = scope in new.types and not record
    if name not in new.constants or is_enumerator:
        return None
    has_base = old.details and CLASSES in old.details.properties.get(record or "", {})
    is_known = record or any(f"{scope}::" in other for other in old.places())
    for other, item in old.constants.items() if is_known else ():
        outer, _, tail = other.rpartition("::")
        is_visible = has_base or not outer or scope.startswith(f"{outer}::")
        if tail == last and is_visible and item.value != new.constants[name].value:
            return f"within {scope} it hides {other}, which has another value"
    return None
