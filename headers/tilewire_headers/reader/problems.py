"""Problems of a header that show in its directives."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from tilewire_headers.findings import Place
from tilewire_headers.reader.conditionals import Arm
from tilewire_headers.reader.pragmas import leaked_pragmas
from tilewire_headers.reader.preprocess import Source


class Problem(NamedTuple):
    """Something in a header that could not be read, or that is wrong in itself."""

    kind: Literal["unreadable", "assertion", "shadowed", "pragma-leak", "undefined-constant"]
    name: str
    place: Place
    reason: str


def leaks(source: Source) -> Iterator[Problem]:
    """The layout pragmas that the header leaves in force."""
    reason = "this pragma is still in force at the end, so it changes the includer's structs"
    for name, place in leaked_pragmas(token for token in source.tokens if token.text[0] == "#"):
        yield Problem("pragma-leak", name, place, reason)


def undecided_arms(arms: Iterable[Arm], source: Source) -> Iterator[Problem]:
    """Conditionals on a macro that nothing defines, though a missing include might."""
    seen, missing = set(source.macros), ", ".join(source.missing)
    for arm in arms:
        unknown = sorted(name for name in arm.tested - seen if not name.startswith("__"))
        if unknown and arm.matters():
            seen.update(unknown)
            reason = f"`{arm.directive}` tests it, and the missing {missing} may define it"
            yield Problem("unreadable", unknown[0], arm.place, reason)
