"""Proves that two formulas do the same, or finds an input on which they differ."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import z3

from tilewire_headers.drift import run_differences
from tilewire_headers.drift.counterexample import CounterexampleDescriber
from tilewire_headers.drift.equivalence_result import NEVER_DEFINED, UNBOUNDED, EquivalenceResult
from tilewire_headers.drift.formula import FormulaRun, RoutineFormula
from tilewire_headers.drift.run_differences import (
    InputNamer,
    RunDifference,
    any_difference,
    number_difference,
)
from tilewire_headers.drift.shared_arguments import SharedArguments, result_of, type_changes
from tilewire_headers.proof.actions import LASTING
from tilewire_headers.proof.integers import SIGNED_SHIFT
from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, as_term, negate
from tilewire_headers.proof.pointers import ANYWHERE
from tilewire_headers.proof.solver import Example, SolverTimeoutError, find, is_plainly_impossible
from tilewire_headers.proof.world import (
    ActionListing,
    World,
    can_overlap,
    is_passed_by_value,
    must_overlap,
)

_NOW_UNDEFINED = "its behaviour is now undefined: {}"
_WRAPS = "signed arithmetic wraps"


class _Runs(NamedTuple):
    """The old and the new formula, run on the same arguments."""

    old: FormulaRun
    new: FormulaRun
    compiles: Condition
    """The condition that both macros compile for the arguments' types."""
    unmodelled: Condition
    """The condition that either run goes past a limit of the prover."""


class FormulaComparison:
    """Compares two formulas on the same unknown arguments.

    `names` are the parameters' names, for messages. Raises `SolverTimeoutError` after `seconds`.
    """

    def __init__(
        self, old: RoutineFormula, new: RoutineFormula, names: Sequence[str], seconds: float
    ) -> None:
        self.old, self.new = old, new
        self.seconds, self.deadline = seconds, time.monotonic() + seconds
        self.namer = InputNamer(names, new.pointer_bits)
        self.caller = SharedArguments(old, new, self.namer)
        passed_types = enumerate(zip(old.takes, new.takes, strict=True))
        self.restricted = {f"p{n}" for n, (a, b) in passed_types if a.restrict and b.restrict}
        self.regions = {region for f in (old, new) for region, _ in f.actions() if region}
        self.regions |= {source for f in (old, new) for _, source in f.actions("copy")}

    def outcome(self) -> EquivalenceResult:
        """Compare them with the pointers apart, and then with pointers that may overlap."""
        if runs := self._prove_in_lockstep():
            return self._proof_gap(runs) or self._types(runs)
        runs = self._run(must_overlap)
        found = self._difference(runs)
        may_overlap = partial(can_overlap, restricted=self.restricted)
        writes = ("store", "write", "fill", "copy")
        written = {region for f in (self.old, self.new) for region, _ in f.actions(*writes)}
        # A pointer from memory may be a parameter by another name, which would undo a difference.
        if (not found or ANYWHERE in self.regions) and any(
            may_overlap(a, b) for a in written for b in self.regions - {a}
        ):
            runs = self._run(may_overlap)
            overlapping = self._difference(runs)
            if overlapping and not found:
                why = "they are equal unless pointers overlap, which `restrict` would rule out"
                return EquivalenceResult("undecided", f"{why}: {overlapping.why}")
            found = overlapping and found
        return found or self._proof_gap(runs) or self._types(runs)

    def _prove_in_lockstep(self) -> _Runs | None:
        """Try a quick proof for an edit that keeps every access in its place.

        None means "not proved", and the full comparison follows.
        """
        old, new = self.old, self.new
        if (
            not self.regions
            or old.gives != new.gives
            or old.action_sequence() != new.action_sequence()
        ):
            return None
        runs = self._run(partial(can_overlap, restricted=self.restricted), ActionListing)
        gap = any_of(runs.unmodelled, run_differences.lockstep_difference(runs.old, runs.new))
        try:
            return (
                None if find(all_of(runs.compiles, gap), timeout_seconds=self.seconds / 3) else runs
            )
        except SolverTimeoutError:
            return None

    def _run(self, overlaps: Callable[[str, str], bool], kind: type[World] = World) -> _Runs:
        def run(formula: RoutineFormula) -> FormulaRun:
            def given(name: str) -> Term:
                if name.startswith("overlap/"):
                    return z3.BoolVal(overlaps(*name.split("/")[1:]))
                if name.startswith("&l"):
                    return self.namer.base(name[1:])
                return self.caller.unknown(formula, name)

            world = kind(overlaps, formula.pointer_bits, formula.big_endian, self.deadline)
            return formula.run(world, given)

        old, new = run(self.old), run(self.new)
        compiles = all_of(self.caller.possible, *(negate(r.when("invalid")) for r in (old, new)))
        return _Runs(old, new, compiles, any_of(old.when("unmodelled"), new.when("unmodelled")))

    def _find(self, *conditions: Condition, small: Sequence[Term] = ()) -> Example | None:
        if (condition := all_of(*conditions)) is False:
            return None
        try:
            left = max(self.deadline - time.monotonic(), min(self.seconds / 10, 1))
            return find(
                condition, small, timeout_seconds=left, trial_inputs=self.caller.trial_inputs()
            )
        except SolverTimeoutError:
            raise SolverTimeoutError.after(self.seconds) from None

    def _difference(self, runs: _Runs) -> EquivalenceResult | None:
        """Find a wire break, or else an undecided difference. None if there is neither."""
        old, new = runs.old, runs.new
        results = result_of(self.old, old), result_of(self.new, new)
        values = list(run_differences.memory_differences(old.world, new.world, self.namer))
        if results[0] and results[1]:
            values.insert(
                0, number_difference(lambda _: "the result", results[0][0], results[1][0])
            )
        effects: dict[str, list[RunDifference]] = {"order": [], "device": [], "timing": []}
        for kind, difference in run_differences.effect_differences(
            old.world, new.world, self.namer
        ):
            effects[kind].append(difference)
        stops, undefined = old.when("stop"), old.when("undefined")
        overflows = old.when("overflow", but=SIGNED_SHIFT)
        goes_on = negate(any_of(stops, new.when("stop")))
        new_faults = [
            *_faults(new, "stop", negate(stops), "it now stops: {}"),
            *_faults(new, "undefined", all_of(goes_on, negate(undefined)), _NOW_UNDEFINED),
        ]
        if not self.caller.open:
            was_exact = all_of(goes_on, negate(old.when("overflow")))
            new_faults += _faults(new, "overflow", was_exact, _NOW_UNDEFINED)
        is_defined = all_of(goes_on, negate(new.when("undefined")))
        doubts = [
            *effects["order"],
            *effects["timing"],
            *_faults(
                old, "stop", negate(new.when("stop")), "the old one stops ({}), and it goes on"
            ),
            *_faults(old, "undefined", is_defined, "only the old one is undefined ({})"),
            *_restricted_to(goes_on, self._extent_and_evaluation_differences(runs)),
        ]
        values = _restricted_to(goes_on, values) + effects["device"]
        in_scope = all_of(runs.compiles, negate(runs.unmodelled))
        if not self._find(in_scope, any_difference(new_faults, values, doubts)):
            return None
        sound = negate(any_of(stops, undefined, self._follows_null(old)))
        certain = new_faults + _restricted_to(
            negate(any_of(overflows, any_difference(effects["order"]))), values
        )
        if any(region.endswith(LASTING) for region in self.regions):
            certain = []  # the same string may lie at another address in each version
        groups = [(True, certain), (False, doubts + new_faults + values)]
        if any(formula.actions("call") for formula in (self.old, self.new)):
            groups.insert(0, (False, effects["order"]))  # what follows other calls is not known
        describer = CounterexampleDescriber(self.caller, old, new)
        not_null = all_of(*(pointer != 0 for pointer in self.caller.pointers.values()))
        for is_break, group in groups:
            for preferred in (True,) if not_null is True else (not_null, True):
                wanted = in_scope, preferred, any_difference(group), sound if is_break else True
                if example := self._find(*wanted, small=describer.unknowns()):
                    difference = next(d for d in group if example.satisfies(d.when))
                    return describer.outcome(example, difference, is_break=is_break)
        raise AssertionError("a difference was found and then lost")

    def _extent_and_evaluation_differences(self, runs: _Runs) -> list[RunDifference]:
        worlds = runs.old.world, runs.new.world
        extents = [passed.extent_bytes for passed in self.old.takes]
        found = list(run_differences.extent_differences(*worlds, extents, self.namer))
        # A function evaluates each argument once.
        for formula, world in zip((self.old, self.new), worlds, strict=True):
            for name in self.caller.open:
                if name.isdecimal() and formula.takes[int(name)].form != "open":
                    world.perform(run_differences.evaluation_of(name))
        return found + list(
            run_differences.evaluation_differences(*worlds, list(self.caller.open), self.namer)
        )

    def _follows_null(self, run: FormulaRun) -> Condition:
        """The condition that a run accesses memory through a parameter that is NULL."""
        accesses = (step.action for step in run.world.steps if step.action.region[:1] == "p")
        return any_of(*(all_of(a.when, self.namer.base(a.region) == 0) for a in accesses))

    def _proof_gap(self, runs: _Runs) -> EquivalenceResult | None:
        """An undecided result if finding no difference proves nothing, as past a loop's limit."""
        if self._find(runs.compiles, runs.unmodelled):
            return EquivalenceResult("undecided", UNBOUNDED)
        if not self._find(runs.compiles, negate(runs.old.when("undefined"))):
            return EquivalenceResult("undecided", NEVER_DEFINED)
        if caveat := self.new.caveat or self.old.caveat:
            return EquivalenceResult("undecided", f"its results are equal, but {caveat}")
        return None

    def _types(self, runs: _Runs) -> EquivalenceResult:
        """The result for two formulas with equal values, which depends on whether types changed."""
        changes = list(type_changes(self.old, self.new, self.namer))
        before, after = result_of(self.old, runs.old), result_of(self.new, runs.new)
        if before and after:
            (_, was_wide, was_signed), (_, is_wide, is_signed) = before, after
            # `~f(x)` clears the upper half of a 64-bit value once f gives an unsigned int.
            matters = any_of(negate(is_signed), self.caller.all_narrow())
            if self._find(runs.compiles, was_wide, negate(is_wide), matters):
                changes.append(
                    EquivalenceResult(
                        "undecided", "its values are equal, but it lost its 64-bit type"
                    )
                )
            elif not changes and self._find(
                runs.compiles,
                any_of(as_term(was_wide) != is_wide, as_term(was_signed) != is_signed),
            ):
                changes.append(EquivalenceResult("retyped", "their type changed"))
        worst = max(
            changes, key=lambda c: c.verdict == "undecided", default=EquivalenceResult("equal")
        )
        return worst._replace(assumes=tuple(dict.fromkeys(self._assumptions(runs))))

    def _assumptions(self, runs: _Runs) -> Iterator[str]:
        """What the proof takes for granted, for the `precondition` note."""
        for kind, what, when in runs.old.faults:
            matters = kind in ("undefined", "overflow", "stop") and what != SIGNED_SHIFT
            if matters and not is_plainly_impossible(all_of(runs.compiles, when)):
                yield _WRAPS if kind == "overflow" else f"no call is made for which {what}"
        if self.caller.open:
            yield "each argument is an integer or a pointer, with one value throughout the macro"
            yield _WRAPS
        if not all(map(is_passed_by_value, self.regions)):
            yield "pointers are valid and aligned, and only volatile memory changes meanwhile"
            yield f"memory is {'big' if self.new.big_endian else 'little'}-endian"
        if self.restricted:
            yield "`restrict` pointers do not overlap"


def _faults(run: FormulaRun, kind: str, unless: Condition, text: str) -> list[RunDifference]:
    """A difference for each fault of one kind in a run, where the condition `unless` also holds."""
    return [
        RunDifference(all_of(unless, when), run_differences.fixed_text(text.format(what)))
        for found, what, when in run.faults
        if found == kind and what != SIGNED_SHIFT
    ]


def _restricted_to(condition: Condition, group: list[RunDifference]) -> list[RunDifference]:
    return [difference._replace(when=all_of(condition, difference.when)) for difference in group]
