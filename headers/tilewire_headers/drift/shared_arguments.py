"""The unknown arguments on which both versions of a function are run, and their declared types."""

import random
from collections.abc import Collection, Iterator, Sequence

import z3

from tilewire.number_text import show_number
from tilewire_headers.drift.equivalence_result import EquivalenceResult
from tilewire_headers.drift.formula import FormulaRun, RoutineFormula
from tilewire_headers.drift.run_differences import InputNamer
from tilewire_headers.proof.integers import Number, convert
from tilewire_headers.proof.logic import Condition, Term, all_of, choose
from tilewire_headers.proof.macros import ARGUMENT_TYPES, any_argument
from tilewire_headers.proof.open_types import WORD
from tilewire_headers.proof.procedure import PassedType
from tilewire_headers.proof.solver import Example
from tilewire_headers.reader.types import Integer

_TRIAL_CALLS = 160
_TRIAL_VALUES = (
    1, 0, 2, 3, -1, 7, 16, 100, -5, 255, 4096, 65535, 2**31 - 1, 2**31, 2**32, 2**63 - 1
)  # fmt: skip


class SharedArguments:
    """The arguments that an unchanged caller would pass to both of two formulas."""

    def __init__(self, old: RoutineFormula, new: RoutineFormula, namer: InputNamer) -> None:
        self.namer = namer
        self.numbers: dict[int, Number] = {}
        self.pointers: dict[int, Term] = {}
        self.open: dict[str, tuple[Term, Term]] = {}
        """For each argument of a macro: its value, and the number of its type."""
        self.possible: Condition = True
        """The condition that each macro argument's value fits its type."""
        self._unknowns: dict[str, Term] = {}
        for position, (a, b) in enumerate(zip(old.takes, new.takes, strict=True)):
            if "open" in (a.form, b.form):
                self._add_open(str(position), may_point=a.form == b.form)
            elif a.form == "integer":
                # A caller may pass a value that the narrower of the two parameters cuts.
                ctype = (b if b.bits > a.bits else a).integer()
                self.numbers[position] = Number(z3.BitVec(f"in{position}", ctype.bits), ctype)
            elif a.form == "pointer":
                self.pointers[position] = namer.base(f"p{position}")
        for name in sorted(members_read(old) | members_read(new)):
            self._add_open(name, may_point=True)

    def unknown(self, formula: RoutineFormula, name: str) -> Term:
        """The term for one of a formula's named unknowns, or None if it is not an argument."""
        number = name.removeprefix("in")
        if number.isdecimal() and (passed := formula.takes[int(number)]).form == "integer":
            value = self.numbers.get(int(number)) or Number(self.open[number][0], WORD)
            return convert(value, passed.integer()).term
        return self._unknowns.get(name)

    def unknowns(self) -> list[Term]:
        """The terms that the solver should make small, so that an example is easy to read."""
        types = [number for _, number in self.open.values()]
        values = [value for value, _ in self.open.values()]
        return [*types, *(number.term for number in self.numbers.values()), *values]

    def trial_inputs(self) -> Iterator[list[tuple[Term, int]]]:
        """Concrete arguments to try when the solver is slow. They are the same on every run."""
        draw = random.Random(0).random

        def pick(values: Sequence[int]) -> int:
            return values[int(draw() * len(values))]

        for attempt in range(_TRIAL_CALLS):
            values = _TRIAL_VALUES[: 2 + attempt // 8]
            trial = [(number.term, pick(values)) for number in self.numbers.values()]
            trial += [(p, n + 1 << p.size() - 8) for n, p in self.pointers.items()]
            for value, number in self.open.values():
                index = pick(range(4))
                trial += [
                    (number, index),
                    (value, (ARGUMENT_TYPES[index] or WORD).wrap(pick(values))),
                ]
            yield trial

    def all_narrow(self) -> Condition:
        """The condition that no argument of a macro has 64 bits."""
        return all_of(*(z3.Not(self._unknowns[f"in{name}/wide"]) for name in self.open))

    def shown(
        self, example: Example, followed: Collection[str]
    ) -> tuple[dict[str, int], list[str]]:
        """The arguments in an example: plain integers by name, and words for the others.

        The address in a pointer is left out if its region is among those `followed`.
        """
        numbers = {self.namer.parameters[n]: example[x] for n, x in self.numbers.items()}
        others = [
            f"{self.namer.parameters[n]}={f'{address:#x}' if address else 'NULL'}"
            for n, pointer in self.pointers.items()
            if not (address := example.value(pointer)) or f"p{n}" not in followed
        ]
        for name, (value, number) in self.open.items():
            ctype = ARGUMENT_TYPES[example.value(number)]
            text = show_number((ctype or WORD).wrap(example.value(value)))
            others.append(f"{self.namer.argument(name)}=({ctype or 'uint32_t *'}){text}")
        return numbers, others

    def _add_open(self, name: str, *, may_point: bool) -> None:
        """Add a macro argument, whose type is unknown too. `may_point` lets it be a pointer."""
        unknowns, number, fits = any_argument(name)
        self._unknowns |= unknowns
        self.open[name] = unknowns[f"in{name}"], number
        is_allowed = may_point or z3.Not(unknowns[f"in{name}/pointer"])
        self.possible = all_of(self.possible, fits, is_allowed)


def members_read(formula: RoutineFormula) -> set[str]:
    """The members and elements of its arguments that a macro uses."""
    names = (words[1].partition("/")[0] for words, _ in formula.nodes if words[0] == "unknown")
    used = {name[2:] for name in names if name.startswith("in")}
    used |= {label for _, label in formula.actions("evaluate")}
    return {name for name in used if not name.isdecimal()}


def incomparable(old: RoutineFormula, new: RoutineFormula, change: str) -> EquivalenceResult | None:
    """A result if the two formulas take or return different kinds of value, or else None."""
    pairs = list(zip(old.takes, new.takes, strict=True))
    if old.gives.form != "void":
        pairs.append((old.gives, new.gives))
    is_macro = any(passed.form == "open" for pair in pairs for passed in pair)
    for forms in ({a.form, b.form} for a, b in pairs):
        if len(forms) > 1 and forms != {"open", "integer"}:
            what = f"what it takes or gives changed{change}"
            return EquivalenceResult("undecided" if is_macro else "differs", what)
    uses_memory = any(region for formula in (old, new) for region, _ in formula.actions())
    has_pointers = any(passed.form == "pointer" for pair in pairs for passed in pair)
    same_target = (old.pointer_bits, old.big_endian) == (new.pointer_bits, new.big_endian)
    if not same_target and (uses_memory or has_pointers):
        return EquivalenceResult(
            "undecided", "it uses memory, and the two were read for different targets"
        )
    if others := members_read(old) ^ members_read(new):
        member = min(others).lstrip("0123456789").replace("[0].", "->")
        return EquivalenceResult("undecided", f"only one of the two uses `{member}` of an argument")
    return None


def type_changes(
    old: RoutineFormula, new: RoutineFormula, namer: InputNamer
) -> Iterator[EquivalenceResult]:
    """Judge the changes in the declared types of two formulas that are otherwise equal."""
    names = [*(f"`{name}`" for name in namer.parameters), "its result"]
    for name, a, b in zip(names, (*old.takes, old.gives), (*new.takes, new.gives), strict=True):
        if b.restrict and not a.restrict and len({region for region, _ in new.actions()}) > 1:
            yield EquivalenceResult(
                "undecided", f"{name} became `restrict`, so it must not overlap anything"
            )
        if "open" in (a.form, b.form) or _spelled(a) == _spelled(b):
            continue
        is_result = name == names[-1]
        same_layout = a.shape == b.shape and (a.shape or not a.name)
        # What a parameter points to may become `void`, or change its sign, with no caller noticing.
        is_akin = "void" in (a.name, b.name) or a.name.removeprefix("u") == b.name.removeprefix("u")
        harmless = same_layout or a.form == "void" or (is_akin and not is_result)
        if a.form != "integer" and same_layout:
            continue  # a struct with another name, which the comparison of layouts reports
        why = f"{name} was `{_spelled(a)}` and is now `{_spelled(b)}`"
        yield (
            EquivalenceResult("retyped", why)
            if harmless
            else EquivalenceResult("undecided", f"its bytes are equal, but {why}")
        )


def result_of(
    formula: RoutineFormula, run: FormulaRun
) -> tuple[Number, Condition, Condition] | None:
    """The result as a number, whether it has 64 bits, and whether it is signed once promoted."""
    passed = formula.gives
    if passed.form == "open":
        term, wide, signed = run.result
        exact = choose(signed, z3.SignExt(1, term), z3.ZeroExt(1, term))
        return Number(exact, Integer(65, signed=True)), wide, signed
    if not run.result:
        return None
    return (
        Number(run.result[0], passed.integer()),
        passed.bits > 32,
        passed.signed or passed.bits < 32,
    )


def _spelled(passed: PassedType) -> str:
    if passed.form == "integer":
        return str(passed.integer())
    return f"{passed.name} *" if passed.form == "pointer" else passed.name or "void"
