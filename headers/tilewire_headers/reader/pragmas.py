"""Find a `#pragma` that is still in force when the header ends."""

import re
from collections.abc import Iterable, Iterator

from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import Token, split

_SETTING = re.compile(r"#\s*pragma\s+(pack|scalar_storage_order|ms_struct)\b(.*)")


def leaked_pragmas(tokens: Iterable[Token]) -> Iterator[tuple[str, Place]]:
    """The pragmas that go on to change the layout of whatever the includer declares next."""
    in_force: dict[str, Place | None] = {}
    saved: list[tuple[set[str], Place | None]] = []
    for text, place in tokens:
        if not (match := _SETTING.match(text)):
            continue
        name, words = match[1], set(split(match[2])) - {"(", ")", ","}
        labels = {word for word in words if word.isidentifier()} - {"push", "pop"}
        if name != "pack":
            in_force[name] = None if words & {"default", "off", "reset"} else place
            continue
        if "push" in words:
            saved.append((labels, in_force.get(name)))
        while "pop" in words and saved:
            pushed, in_force[name] = saved.pop()
            if labels <= pushed:
                break
        if any(word.isdigit() and word != "0" for word in words):
            in_force[name] = place
        elif not words - {"0"}:
            in_force[name] = None
    return ((name, place) for name, place in in_force.items() if place)
