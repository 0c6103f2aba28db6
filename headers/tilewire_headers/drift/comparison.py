"""The proof that two formulas do the same, or an input on which they do not."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import z3

from tilewire_headers.drift import differences
from tilewire_headers.drift.caller import Caller, result_of, type_changes
from tilewire_headers.drift.differences import Difference, Namer, changed, either
from tilewire_headers.drift.formula import Formula, Run
from tilewire_headers.drift.outcome import NEVER_DEFINED, UNBOUNDED, Outcome, Witness
from tilewire_headers.findings import show_inputs
from tilewire_headers.proof.access import OBJECT_LIMIT_BYTES
from tilewire_headers.proof.actions import RESULT_REGION
from tilewire_headers.proof.integers import SIGNED_SHIFT
from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, as_term, negate
from tilewire_headers.proof.memory import PADDING, UNSET
from tilewire_headers.proof.pointers import ANYWHERE
from tilewire_headers.proof.solver import Example, SolverTimeoutError, find, is_plainly_impossible
from tilewire_headers.proof.world import (
    Step,
    World,
    answer_to,
    can_overlap,
    is_private,
    must_overlap,
)
from tilewire_headers.reader.interface import RESULT, Slot

_MOST_SHOWN = 48


class _Runs(NamedTuple):
    old: Run
    new: Run
    compiles: Condition
    unmodelled: Condition


class Comparison:
    """Two formulas under one caller. Raises `SolverTimeoutError` once its time is up."""

    def __init__(self, old: Formula, new: Formula, names: Sequence[str], seconds: float) -> None:
        self.old, self.new = old, new
        self.seconds, self.deadline = seconds, time.monotonic() + seconds
        self.namer = Namer(names, new.pointer_bits)
        self.caller = Caller(old, new, self.namer)
        ports = enumerate(zip(old.takes, new.takes, strict=True))
        self.restricted = {f"p{n}" for n, (a, b) in ports if a.restrict and b.restrict}
        self.regions = {region for f in (old, new) for region, _ in f.actions() if region}
        self.regions |= {source for f in (old, new) for _, source in f.actions("copy")}

    def outcome(self) -> Outcome:
        """The verdict."""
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
                return Outcome("undecided", f"{why}: {overlapping.why}")
            found = overlapping and found
        return found or self._gaps(runs) or self._types(runs)

    def _run(self, overlaps: Callable[[str, str], bool]) -> _Runs:
        def run(formula: Formula) -> Run:
            def given(name: str) -> Term:
                if name.startswith("overlap/"):
                    return z3.BoolVal(overlaps(*name.split("/")[1:]))
                return self.caller.unknown(formula, name)

            world = World(overlaps, formula.pointer_bits, formula.big_endian, self.deadline)
            return formula.run(world, given)

        old, new = run(self.old), run(self.new)
        compiles = all_of(self.caller.possible, *(negate(r.when("invalid")) for r in (old, new)))
        for a, b in combinations(sorted(r for r in self.regions if r[0] == "l"), 2):
            gap = self.namer.base(a) - self.namer.base(b)
            compiles = all_of(compiles, *(z3.UGE(d, OBJECT_LIMIT_BYTES) for d in (gap, -gap)))
        return _Runs(old, new, compiles, any_of(old.when("unmodelled"), new.when("unmodelled")))

    def _find(self, *conditions: Condition, small: Sequence[Term] = ()) -> Example | None:
        if (condition := all_of(*conditions)) is False:
            return None
        try:
            left = max(self.deadline - time.monotonic(), min(self.seconds / 10, 1))
            return find(condition, small, timeout_seconds=left)
        except SolverTimeoutError:
            raise SolverTimeoutError.after(self.seconds) from None

    def _difference(self, runs: _Runs) -> Outcome | None:
        """A wire break if there is one, else a difference that leaves the matter undecided."""
        old, new = runs.old, runs.new
        results = result_of(self.old, old), result_of(self.new, new)
        values = list(differences.in_memory(old.world, new.world, self.namer))
        if results[0] and results[1]:
            values.insert(0, changed(lambda _: "the result", results[0][0], results[1][0]))
        effects: dict[str, list[Difference]] = {"order": [], "device": [], "timing": []}
        for kind, difference in differences.in_effects(old.world, new.world, self.namer):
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
            *_only_if(goes_on, self._lesser_differences(runs)),
        ]
        values = _only_if(goes_on, values) + effects["device"]
        in_scope = all_of(runs.compiles, negate(runs.unmodelled))
        if not self._find(in_scope, either(new_faults, values, doubts)):
            return None
        sound = negate(any_of(stops, undefined, self._follows_null(old)))
        certain = new_faults + _only_if(negate(any_of(overflows, either(effects["order"]))), values)
        groups = [(True, certain), (False, doubts + new_faults + values)]
        if any(formula.actions("call") for formula in (self.old, self.new)):
            groups.insert(0, (False, effects["order"]))  # what follows other calls is not known
        not_null = all_of(*(pointer != 0 for pointer in self.caller.pointers.values()))
        for is_break, group in groups:
            for preferred in (True,) if not_null is True else (not_null, True):
                wanted = in_scope, preferred, either(group), sound if is_break else True
                if example := self._find(*wanted, small=self._unknowns(runs)):
                    difference = next(d for d in group if example.satisfies(d.when))
                    return self._described(runs, example, difference, is_break=is_break)
        raise AssertionError("a difference was found and then lost")

    def _lesser_differences(self, runs: _Runs) -> list[Difference]:
        worlds = runs.old.world, runs.new.world
        extents = [port.extent_bytes for port in self.old.takes]
        found = list(differences.in_reach(*worlds, extents, self.namer))
        # A function evaluates each argument once.
        for formula, world in zip((self.old, self.new), worlds, strict=True):
            for name in self.caller.open:
                if name.isdecimal() and formula.takes[int(name)].form != "open":
                    world.perform(differences.evaluation_of(name))
        return found + list(differences.in_evaluations(*worlds, list(self.caller.open), self.namer))

    def _follows_null(self, run: Run) -> Condition:
        accesses = (step.action for step in run.world.steps if step.action.region[:1] == "p")
        return any_of(*(all_of(a.when, self.namer.base(a.region) == 0) for a in accesses))

    def _inputs(self, runs: _Runs) -> list[tuple[Step, Term]]:
        """Some accesses to the caller's memory, with what it held before the call."""
        steps = (
            s
            for run in (runs.old, runs.new)
            for s in run.world.steps
            if s.action.kind in ("load", "store")
        )
        found = {
            (step.spot.base.get_id(), step.spot.offset, step.action.size_bytes): (step, step.spot)
            for step in steps
            if step.spot and step.action.region[0] not in ("l", RESULT_REGION)
        }
        initial = runs.new.world.initial
        return [(s, initial(spot, s.action.size_bytes)) for s, spot in found.values()][:_MOST_SHOWN]

    def _unknowns(self, runs: _Runs) -> list[Term]:
        answers = [answer_to(step) for step in _answered(runs.old)]
        return [*self.caller.unknowns(), *(term for _, term in self._inputs(runs)), *answers]

    def _described(
        self, runs: _Runs, example: Example, difference: Difference, *, is_break: bool
    ) -> Outcome:
        numbers, others = self.caller.shown(example)
        for step, term in self._inputs(runs):
            action, value = step.action, example.value(term)
            if value or (action.kind == "load" and example.satisfies(action.when)):
                place = action.region, action.label, action.operands[0], action.size_bytes
                numbers[self.namer.place(*place, example)] = value
        for step in _answered(runs.old):
            if example.satisfies(step.action.when):
                noun = "volatile read" if step.spot else "call"
                numbers[f"{noun} #{example[step.position] + 1}"] = example.value(answer_to(step))
        given = ", ".join([*others, show_inputs(numbers)] if numbers or not others else others)
        text = difference.describe(example)
        before, after = [_junk_in(n.term, example) for n in difference.values or ()] or ("", "")
        if before or after:
            what = text.rpartition(" was ")[0]
            text = f"{what} {f'was {before}' if before else 'was set'} and is now {after or 'set'}"
            is_break = is_break and not before and after == _JUNK[UNSET]
            return Outcome("differs" if is_break else "undecided", f"for {given}, {text}")
        if is_break:
            return Outcome(
                "differs", f"for {given}, {text}", self._witness(example, difference, runs)
            )
        happening = (what for _, what, when in runs.old.faults if example.satisfies(when))
        remark = next(happening, None) if difference.values else None
        return Outcome(
            "undecided", f"for {given}, {text}" + (f" (there {remark})" if remark else "")
        )

    def _witness(self, example: Example, difference: Difference, runs: _Runs) -> Witness | None:
        """The call as compiled C can make it, unless it needs more than its parameters."""
        is_plain = all(region[0] == "p" or is_private(region) for region in self.regions)
        pointers = self.caller.pointers
        if not (is_plain and difference.values and all(map(example.value, pointers.values()))):
            return None
        if self.caller.open or runs.old.world.effects or runs.new.world.effects:
            return None
        output = Slot(RESULT)
        if difference.step:
            region = difference.step.action.region
            position = RESULT if region == RESULT_REGION else int(region[1:])
            output = Slot(position, difference.step.action.label or "?")

        def byte_at(position: int, offset: int) -> int:
            base = self.namer.base(f"{'p' if position in pointers else 'v'}{position}")
            return example.value(runs.new.world.memory(base + offset))

        arguments = {Slot(n): example[number] for n, number in self.caller.numbers.items()}
        before, after = (example[number] for number in difference.values)
        return Witness(arguments, output, before, after, byte_at if self.regions else None)

    def _gaps(self, runs: _Runs) -> Outcome | None:
        """Why finding no difference is no proof, if it is not."""
        if self._find(runs.compiles, runs.unmodelled):
            return Outcome("undecided", UNBOUNDED)
        if not self._find(runs.compiles, negate(runs.old.when("undefined"))):
            return Outcome("undecided", NEVER_DEFINED)
        if caveat := self.new.caveat or self.old.caveat:
            return Outcome("undecided", f"its results are equal, but {caveat}")
        return None

    def _types(self, runs: _Runs) -> Outcome:
        changes = list(type_changes(self.old, self.new, self.namer))
        before, after = result_of(self.old, runs.old), result_of(self.new, runs.new)
        if before and after:
            (_, was_wide, was_signed), (_, is_wide, is_signed) = before, after
            # `~f(x)` clears the upper half of a 64-bit value once f gives an unsigned int.
            matters = any_of(negate(is_signed), self.caller.all_narrow())
            if self._find(runs.compiles, was_wide, negate(is_wide), matters):
                changes.append(
                    Outcome("undecided", "its values are equal, but it lost its 64-bit type")
                )
            elif not changes and self._find(
                runs.compiles,
                any_of(as_term(was_wide) != is_wide, as_term(was_signed) != is_signed),
            ):
                changes.append(Outcome("retyped", "their type changed"))
        worst = max(changes, key=lambda c: c.verdict == "undecided", default=Outcome("equal"))
        return worst._replace(assumes=tuple(dict.fromkeys(self._assumptions(runs))))

    def _assumptions(self, runs: _Runs) -> Iterator[str]:
        for kind, what, when in runs.old.faults:
            matters = kind in ("undefined", "overflow", "stop") and what != SIGNED_SHIFT
            if matters and not is_plainly_impossible(all_of(runs.compiles, when)):
                yield _WRAPS if kind == "overflow" else f"no call is made for which {what}"
        if self.caller.open:
            yield "each argument is an integer or a pointer, with one value throughout the macro"
            yield _WRAPS
        if not all(map(is_private, self.regions)):
            yield "pointers are valid and aligned, and only volatile memory changes meanwhile"
        if self.restricted:
            yield "`restrict` pointers do not overlap"


_NOW_UNDEFINED = "its behaviour is now undefined: {}"
_WRAPS = "signed arithmetic wraps"
_JUNK = {UNSET: "left unset", PADDING: "padding that an initializer need not clear"}


def _faults(run: Run, kind: str, unless: Condition, text: str) -> list[Difference]:
    return [
        Difference(all_of(unless, when), differences.fixed(text.format(what)))
        for found, what, when in run.faults
        if found == kind and what != SIGNED_SHIFT
    ]


def _answered(run: Run) -> list[Step]:
    """The first few volatile reads, and calls that give a value."""
    return [s for s in run.world.effects if s.action.kind != "write" and s.action.size_bytes][:8]


def _only_if(condition: Condition, group: list[Difference]) -> list[Difference]:
    return [difference._replace(when=all_of(condition, difference.when)) for difference in group]


def _junk_in(term: Term, example: Example) -> str:
    """Words for a value that, in this example, depends on bytes that nothing has set."""
    for name, words in _JUNK.items():
        junk = z3.BitVec(name, 8)
        other = z3.substitute(term, (junk, z3.BitVecVal(example.value(junk) ^ 0xFF, 8)))
        if example.value(other) != example.value(term):
            return words
    return ""
