"""Functions and function-like macros, in the form in which they are compared and locked."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from tilewire_headers.drift.formula import RoutineFormula, dump_formula, formula_of, load_formula
from tilewire_headers.drift.v1_formula import SlotMeaning, load_slot_meaning, slot_meaning_of
from tilewire_headers.findings import Place
from tilewire_headers.proof.behaviour import lower, signature_of
from tilewire_headers.proof.budget import ProofBudget
from tilewire_headers.proof.macros import in_a_function, lower_macro, why_unlike_a_function
from tilewire_headers.proof.procedure import lower_function
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.fingerprint import fingerprint
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.preprocess import Macro
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.types import CType, Integer

_BUDGETS: WeakKeyDictionary[CHeader, ProofBudget] = WeakKeyDictionary()


class HeaderRoutine(NamedTuple):
    """A function, or a function-like macro."""

    signature: str
    parameters: tuple[str, ...]
    fingerprint: str
    meaning: Callable[[], RoutineFormula | SlotMeaning | str]
    """Returns its formula, or the reason why the prover cannot make one."""
    place: Place
    budget: ProofBudget
    slot_meanings: Callable[[], list[SlotMeaning | str]]
    """Its meaning as a lock of version 1 has it. A macro has one for 32 bits and one for 64."""
    caveat: str | None = None
    """From a lock of version 1: why equal results would not show that it does the same."""
    is_stub: bool = False
    """It stands for C++ that is held by its text, so `parameters` are not its real ones."""


def function_routine(header: CHeader, name: str) -> HeaderRoutine:
    """The routine for a function that the header defines."""
    function, budget = signature_of(header, name), _BUDGETS.setdefault(header, ProofBudget())
    return HeaderRoutine(
        function.signature,
        tuple(function.parameters),
        fingerprint(header, function.declaration),
        _lazily(lambda: formula_of(lower_function(header, function, budget))),
        function.place,
        budget,
        partial(_slot_meanings, header, function),
        is_stub=bool(function.declaration.stub),
    )


def macro_routine(header: CHeader, macro: Macro, expansion: list[str]) -> HeaderRoutine:
    """The routine for a function-like macro."""
    macro = macro._replace(expansion=tuple(expansion))
    budget = _BUDGETS.setdefault(header, ProofBudget())
    narrow, wide = (_as_function(macro, bits) for bits in (32, 64))

    def formula() -> RoutineFormula:
        procedure, caveat = lower_macro(header, macro, budget)
        return formula_of(procedure, why_unlike_a_function(macro) or caveat)

    return HeaderRoutine(
        f"macro of {len(narrow.parameters)}",
        macro.parameters or (),
        fingerprint(header, narrow.declaration),
        _lazily(formula),
        macro.place,
        budget,
        partial(_slot_meanings, header, narrow, wide),
    )


def dump_routine(routine: HeaderRoutine) -> dict[str, Any]:
    """A routine as JSON, for a lock."""
    meaning = routine.meaning()
    if isinstance(meaning, SlotMeaning):
        meaning = "it was copied from a lock of version 1"
    return {
        "signature": routine.signature,
        "parameters": routine.parameters,
        "fingerprint": routine.fingerprint,
        **({"unproved": meaning} if isinstance(meaning, str) else dump_formula(meaning)),
    }


def load_routine(stored: Mapping[str, Any], place: Place) -> HeaderRoutine:
    """The inverse of `dump_routine`. It also reads what a lock of version 1 holds.

    Raises LookupError, TypeError or ValueError if it is damaged.
    """
    texts = [stored["signature"], stored["fingerprint"], *stored["parameters"]]
    if not all(isinstance(text, str) for text in [*texts, stored.get("caveat", "")]):
        raise TypeError("a function's signature or hash is no string")
    meaning: RoutineFormula | SlotMeaning | str
    if "nodes" in stored:
        meaning = load_formula(stored)
        if len(meaning.takes) != len(stored["parameters"]):
            raise ValueError("a formula does not take its function's parameters")
        older: list[SlotMeaning | str] = ["only one of the two locks is of version 1"]
    else:
        parts = [stored, stored["wide"]] if "wide" in stored else [stored]
        older = [
            str(p["unproved"]) if "unproved" in p else load_slot_meaning(p["formula"])
            for p in parts
        ]
        meaning = older[0]
    return HeaderRoutine(
        stored["signature"],
        tuple(stored["parameters"]),
        stored["fingerprint"],
        lambda: meaning,
        place,
        ProofBudget(),
        lambda: older,
        stored.get("caveat"),
    )


def _lazily(make: Callable[[], RoutineFormula]) -> Callable[[], RoutineFormula | str]:
    """Make a formula on first use. For C that is not supported, the reason takes its place."""

    @cache
    def meaning() -> RoutineFormula | str:
        try:
            return make()
        except UnsupportedError as error:
            return error.reason

    return meaning


def _slot_meanings(header: CHeader, *functions: CFunction) -> list[SlotMeaning | str]:
    try:
        return [slot_meaning_of(lower(header, function)) for function in functions]
    except UnsupportedError as error:
        return [error.reason]


def _as_function(macro: Macro, bits: int) -> CFunction:
    parameters: dict[str, CType] = {
        f"tilewire_{n}": Integer(bits) for n in range(len(macro.parameters or ()))
    }
    declaration = in_a_function(macro, ["return", "(", *(macro.expansion or ()), ")"])
    return CFunction(macro.name, macro.place, Integer(64, signed=True), parameters, declaration)
