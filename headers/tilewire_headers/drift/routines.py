"""Functions and function-like macros, in the form in which they are compared and locked."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from tilewire_headers.drift.formula import Meaning, dump_meaning, load_meaning, meaning_of
from tilewire_headers.findings import Place
from tilewire_headers.proof.behaviour import lower, signature_of
from tilewire_headers.reader.declarations import Declaration, UnsupportedError
from tilewire_headers.reader.fingerprint import fingerprint
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import RESULT
from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.scope import Function
from tilewire_headers.reader.tokens import Token
from tilewire_headers.reader.traits import unlike_a_function
from tilewire_headers.reader.types import CType, Integer


class Routine(NamedTuple):
    """A function, or a function-like macro taken as a function of unsigned integers."""

    signature: str
    parameters: tuple[str, ...]
    fingerprint: str
    meaning: Callable[[], Meaning | str]
    """Gives its meaning, or the reason why it has none that tilewire can prove."""
    place: Place
    wide_meaning: Callable[[], Meaning | str] | None = None
    """A macro's meaning for 64-bit arguments."""
    caveat: str | None = None
    """Why equal results would not show that two versions of it do the same."""


def function_routine(header: CHeader, name: str) -> Routine:
    """A function that the header defines."""
    function = signature_of(header, name)
    meaning = cache(partial(_meaning, header, function))
    found = meaning() if "volatile" in header.scope.reachable({function.name}) else ""
    writes = not isinstance(found, str) and any(s.position != RESULT for s in found.outputs)
    return Routine(
        function.signature,
        tuple(function.parameters),
        fingerprint(header, function.declaration),
        meaning,
        function.place,
        caveat="the order and number of its volatile writes may not be" if writes else None,
    )


def macro_routine(header: CHeader, macro: Macro, expansion: list[str]) -> Routine:
    """A function-like macro."""
    narrow, wide = (_as_function(macro, expansion, bits) for bits in (32, 64))
    return Routine(
        f"macro of {len(narrow.parameters)}",
        macro.parameters or (),
        fingerprint(header, narrow.declaration),
        cache(partial(_meaning, header, narrow)),
        macro.place,
        cache(partial(_meaning, header, wide)),
        unlike_a_function(macro),
    )


def _meaning(header: CHeader, function: Function) -> Meaning | str:
    try:
        return meaning_of(lower(header, function))
    except UnsupportedError as error:
        return error.reason


def _as_function(macro: Macro, expansion: list[str], bits: int) -> Function:
    parameters: dict[str, CType] = {
        f"tilewire_{n}": Integer(bits) for n in range(len(macro.parameters or ()))
    }
    head = ["int", "tilewire_macro", "(", ")"]
    texts = [*head, "{", "return", "(", *expansion, ")", ";", "}"]
    declaration = Declaration([Token(text, macro.place) for text in texts], len(head))
    return Function(macro.name, macro.place, Integer(64, signed=True), parameters, declaration)


def dump_routine(routine: Routine) -> dict[str, Any]:
    """A routine as JSON, for a lock."""
    return {
        "signature": routine.signature,
        "parameters": routine.parameters,
        "fingerprint": routine.fingerprint,
        **_dump_meaning(routine.meaning()),
        **({"wide": _dump_meaning(routine.wide_meaning())} if routine.wide_meaning else {}),
        **({"caveat": routine.caveat} if routine.caveat else {}),
    }


def _dump_meaning(meaning: Meaning | str) -> dict[str, str]:
    return {"unproved": meaning} if isinstance(meaning, str) else {"formula": dump_meaning(meaning)}


def load_routine(stored: Mapping[str, Any], place: Place) -> Routine:
    """The inverse of `dump_routine`. It also reads what a lock of version 1 holds.

    Raises LookupError, TypeError or ValueError if it is damaged.
    """
    meaning = _load_meaning(stored)
    wide = _load_meaning(stored["wide"]) if "wide" in stored else None
    texts = [stored["signature"], stored["fingerprint"], *stored["parameters"]]
    if not all(isinstance(text, str) for text in [*texts, stored.get("caveat", "")]):
        raise TypeError("a function's signature or hash is no string")
    return Routine(
        stored["signature"],
        tuple(stored["parameters"]),
        stored["fingerprint"],
        lambda: meaning,
        place,
        None if wide is None else lambda: wide,
        stored.get("caveat"),
    )


def _load_meaning(stored: Mapping[str, Any]) -> Meaning | str:
    return str(stored["unproved"]) if "unproved" in stored else load_meaning(stored["formula"])
