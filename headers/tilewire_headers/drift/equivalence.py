"""Decides whether two versions of a function or a macro do the same."""

from typing import Protocol

from tilewire.errors import CannotCheckError
from tilewire.number_text import show_number
from tilewire_headers.drift.equivalence_result import DifferingCall, EquivalenceResult
from tilewire_headers.drift.formula import RoutineFormula
from tilewire_headers.drift.formula_comparison import FormulaComparison
from tilewire_headers.drift.routines import HeaderRoutine
from tilewire_headers.drift.shared_arguments import incomparable
from tilewire_headers.drift.v1_equivalence import equivalent_to_v1
from tilewire_headers.proof.behaviour import signature_of
from tilewire_headers.proof.solver import SolverTimeoutError
from tilewire_headers.reader.compiled import CompiledFunctions
from tilewire_headers.reader.header import CHeader
from tilewire_headers.reader.interface import CallSlot, Interface, interface_of
from tilewire_headers.reader.types import Integer, scalars_of


class _HasHeader(Protocol):
    @property
    def header(self) -> CHeader | None: ...


def equivalent(
    old: HeaderRoutine, new: HeaderRoutine, *, timeout_seconds: float
) -> EquivalenceResult:
    """Compare two routines by their results, the bytes that they write, and their effects.

    A timeout gives the verdict "undecided".
    """
    if old.fingerprint == new.fingerprint:
        return EquivalenceResult("equal")
    if len(old.parameters) != len(new.parameters) and not (old.is_stub or new.is_stub):
        return EquivalenceResult(
            "differs", f"it takes {len(new.parameters)} parameter(s), not {len(old.parameters)}"
        )
    before, after = old.meaning(), new.meaning()
    if isinstance(before, str) or isinstance(after, str):
        return EquivalenceResult("undecided", before if isinstance(before, str) else str(after))
    with new.budget.comparison(timeout_seconds) as seconds:
        try:
            if not isinstance(before, RoutineFormula) or not isinstance(after, RoutineFormula):
                return equivalent_to_v1(old, new, seconds)
            same = old.signature == new.signature
            change = "" if same else f": {old.signature} is now {new.signature}"
            return incomparable(before, after, change) or (
                FormulaComparison(before, after, new.parameters, seconds).outcome()
            )
        except SolverTimeoutError as error:
            spent = (
                ", since the time for this header is used up" if seconds < timeout_seconds else ""
            )
            return EquivalenceResult("undecided", f"{error}{spent}")
        except ValueError as error:
            return EquivalenceResult("undecided", f"the lock is damaged: {error}")


def replay(
    name: str, outcome: EquivalenceResult, old: _HasHeader, new: _HasHeader
) -> EquivalenceResult:
    """Confirm a counterexample by running it through each version's compiled C.

    The result becomes undecided if the compiled code disagrees. A lock has no code to run.
    """
    witness, replayed = outcome.witness, False
    if witness is None:
        return outcome
    for header, predicted in ((old.header, witness.before), (new.header, witness.after)):
        if header is None or name not in header.functions:
            continue
        try:
            interface = interface_of(signature_of(header, name))
            if witness.output not in interface.outputs:
                continue
            inputs = _inputs(witness, interface)
            got = CompiledFunctions(header, [interface]).call(name, inputs)[witness.output]
        except CannotCheckError:
            continue
        agrees = got == interface.outputs[witness.output].wrap(predicted)
        # Padding, and bytes outside the objects that the program sets up, are not passed to it.
        if not agrees and not witness.byte_at and interface.inputs.keys() == inputs.keys():
            return EquivalenceResult(
                "undecided", f"{outcome.why}, but the compiled C gives {show_number(got)}"
            )
        replayed |= agrees
    if replayed:
        return outcome._replace(why=f"{outcome.why} (replayed through the compiled C)")
    return outcome


def _inputs(witness: DifferingCall, interface: Interface) -> dict[CallSlot, int]:
    """The call's integer arguments, and the members of the objects that its pointers lead to."""
    inputs = dict(witness.arguments)
    if byte_at := witness.byte_at:
        for position, ctype in enumerate(interface.objects):
            for path, scalar, offset_bits in scalars_of(ctype):
                if path and isinstance(scalar, Integer):
                    span = range(offset_bits // 8, (offset_bits + scalar.bits + 7) // 8)
                    number = int.from_bytes(bytes(byte_at(position, n) for n in span), "little")
                    inputs[CallSlot(position, path)] = (
                        number >> offset_bits % 8 & (1 << scalar.bits) - 1
                    )
    return inputs
