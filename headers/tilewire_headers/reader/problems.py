"""The problems that the reader reports, and the checks for those that lie in directives."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from tilewire_headers.findings import Place
from tilewire_headers.reader.conditionals import Arm
from tilewire_headers.reader.pragmas import leaked_pragmas
from tilewire_headers.reader.preprocess import Preprocessed


class ReadProblem(NamedTuple):
    """Something in a header that could not be read, or that is wrong in itself."""

    kind: Literal["unreadable", "assertion", "shadowed", "pragma-leak", "undefined-constant"]
    name: str
    place: Place
    reason: str


def pragma_leaks(source: Preprocessed) -> Iterator[ReadProblem]:
    """The layout pragmas that the header leaves in force."""
    reason = "this pragma is still in force at the end, so it changes the includer's structs"
    for name, place in leaked_pragmas(token for token in source.tokens if token.text[0] == "#"):
        yield ReadProblem("pragma-leak", name, place, reason)


def arms_on_missing_macros(arms: Iterable[Arm], source: Preprocessed) -> Iterator[ReadProblem]:
    """Conditionals on a macro that nothing defines, though a missing include might."""
    seen, missing = set(source.macros), ", ".join(source.missing)
    for arm in arms:
        unknown = sorted(name for name in arm.tested - seen if not name.startswith("__"))
        if unknown and arm.matters():
            seen.update(unknown)
            reason = f"`{arm.directive}` tests it, and the missing {missing} may define it"
            yield ReadProblem("unreadable", unknown[0], arm.place, reason)
