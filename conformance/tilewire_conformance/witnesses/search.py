"""Find a block that breaks exactly some rules: by small steps if they get there, else by Z3."""

import heapq
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName, Operator
from tilewire.layout.family import with_build
from tilewire_conformance.witnesses.space import Sample, Space

# A count of solver steps, not a time, so that a busy machine finds the same blocks.
_SOLVER_STEPS = 700_000
# By default Z3 skips a simplifying pass while the whole process holds 300 MB of Z3's memory. The
# same query would then take another course, and could run out of steps, in a long-lived process.
_ANY_MEMORY_MEGABYTES = 1 << 30
_CLIMB_STEPS = 12
_SMALL = 7
_OTHER_BUILDS = 4


class _Failed(Enum):
    IMPOSSIBLE = auto()
    TOO_HARD = auto()


def climb(space: Space, start: Sample, breaking: frozenset[str], *, context: bool) -> Sample:
    """Search, one coordinate at a time, for the sample nearest to breaking exactly `breaking`.

    Mending one rule often breaks another, so worse samples are followed too, but only the first
    to show each new set of failures.
    """

    def distance(failures: tuple[str, ...]) -> int:
        return 2 * len(breaking.difference(failures)) + sum(n not in breaking for n in failures)

    first = tuple(space.failures(start))
    seen = {first: start}
    frontier = [(distance(first), 0, first)]
    for _ in range(_CLIMB_STEPS):
        if not frontier or not frontier[0][0]:
            break
        *_, failures = heapq.heappop(frontier)
        wrong = breaking.symmetric_difference(failures)
        rules = (rule for rule in space.rules.values() if rule.name in wrong)
        coordinates = (c for rule in rules for c in space.coordinates(rule, context=context))
        for coordinate in dict.fromkeys(coordinates):
            for moved in space.moves(seen[failures], coordinate):
                found = tuple(space.failures(moved))
                if not distance(found):
                    return moved
                if seen.setdefault(found, moved) is moved:
                    heapq.heappush(frontier, (distance(found), len(seen), found))
    return seen[min(seen, key=distance)]


def find(space: Space, start: Sample, breaking: frozenset[str], *, context: bool) -> Sample | None:
    """A sample near `start` that breaks these rules and no others, if one can be found.

    With `context`, the build and the descriptor may change too.
    """
    near = climb(space, start, breaking, context=context)
    if space.broken(near) == breaking:
        return near
    tried = set()
    for origin in _origins(space, near, breaking, context=context):
        goal = _goal(space, origin, breaking, space.rules)
        if goal is e.FALSE or goal in tried:
            continue
        tried.add(goal)
        if found := solve(space, origin, goal, context=context):
            return settle(space, found, start)
        if len(tried) > _OTHER_BUILDS:
            break
    return None


def find_among_others(space: Space, start: Sample, rule: str, *, context: bool) -> Sample | None:
    """A sample that breaks a rule, and few others, for a rule that cannot be broken alone."""
    breaking = frozenset([rule])
    # A hazard is best shown by a block that every other level accepts.
    other_levels = {n for n, r in space.rules.items() if r.level is not space.rules[rule].level}
    # A rule with no witness is an error, so the last try gets far longer.
    tries = (breaking | other_levels, 1), (breaking, 1), (breaking, 30)
    for among, patience in tries:
        for origin in _origins(space, start, breaking, context=context):
            if found := solve(
                space,
                origin,
                _goal(space, origin, breaking, among),
                context=context,
                patience=patience,
            ):
                return settle(space, found, start, breaking)
    return None


def _origins(
    space: Space, start: Sample, breaking: frozenset[str], *, context: bool
) -> Iterator[Sample]:
    """`start`, then the same block under each other build that changes what the rules say."""
    yield start
    rules = [space.rules[name] for name in sorted(breaking)] or list(space.rules.values())
    reads = e.all_of(rule.expr for rule in rules)
    seen = {with_build(reads, start.build)}
    coordinates = (c for rule in rules for c in space.coordinates(rule, context=context))
    for coordinate in dict.fromkeys(c for c in coordinates if c.owner == "build"):
        for moved in space.moves(start, coordinate):
            if (read := with_build(reads, moved.build)) not in seen:
                seen.add(read)
                yield moved


def _goal(space: Space, origin: Sample, breaking: frozenset[str], among: Collection[str]) -> Expr:
    """The condition that, of the rules in `among`, exactly those in `breaking` are broken."""
    wanted = [
        e.negate(rule.expr) if name in breaking else rule.expr
        for name, rule in space.rules.items()
        if name in among and rule.can_evaluate(origin.build, origin.descriptor)
    ]
    return with_build(e.all_of([space.variant.selected, *wanted]), origin.build)


def solve(
    space: Space, origin: Sample, goal: Expr, *, context: bool, patience: int = 1
) -> Sample | None:
    """A sample for which `goal` holds, with as much of `origin` kept as is easy.

    `patience` multiplies the steps that the solver may take.
    """
    # The arms of a union are not independent, so the solver is asked for their words.
    slots, words = space.variant.slots, space.family.words
    read = (slots[name] for name in e.inputs_of("", goal))
    arms = {slot.name: slot.value(words) for slot in read if slot.arms}
    goal = e.substitute(goal, arms) if arms else goal
    inputs: dict[Any, Expr] = {variable.name: variable for variable in e.variables(goal)}
    held = space.family.to_words(origin.block) if arms else []
    before = {word.name: value for word, value in zip(words, held, strict=False)}
    values = {name: before[name] if name in before else space.get(origin, name) for name in inputs}
    movable = {name for name in inputs if context or not name.owner}
    unmet = [part for part in e.conjuncts(goal) if not e.evaluate(part, values)]
    closest = {variable.name for variable in e.variables(*unmet)} | set(space.family.derive)
    numbers = {n for n, slot in space.variant.slots.items() if slot.field.kind == "number"}
    near = closest & movable

    def attempt(free: set[str], small: set[str]) -> dict[InputName, int] | _Failed:
        narrowed = {n: _narrowed(inputs[n], values[n]) for n in small & inputs.keys()}
        kept = {name: e.const(value) for name, value in values.items() if name not in free}
        return _model(e.substitute(goal, narrowed | kept), patience * _SOLVER_STEPS)

    # Narrow inputs first: the solver's work grows with the square of a multiplier's width.
    attempts = [(movable, numbers), (near, set[str]()), (movable, numbers - near), (movable, set())]
    for free, small in attempts:
        model = attempt(free, small)
        if isinstance(model, dict):
            fields = {str(name): value for name, value in model.items() if name in slots}
            shared = {name: e.evaluate(value, before | model) for name, value in arms.items()}
            given = {name.member: value for name, value in model.items() if name.owner}
            descriptor = origin.descriptor and origin.descriptor._replace(**given)
            with suppress(InputError):  # its tail would be too long, or have no length
                block = space.family.changed(origin.block, {**fields, **shared})
                return Sample(block, origin.build, descriptor)
        if model is _Failed.TOO_HARD and (free, small) == attempts[-2]:
            break  # the last is wider still
    return None


def _narrowed(variable: Expr, value: int) -> Expr:
    """The same input, narrowed to one bit more than `value` needs, and to at least three bits."""
    most = _SMALL | (2 << value.bit_length()) - 1
    return e.var(variable.name, variable.bound & most, variable.type, max(variable.low, -most - 1))


@lru_cache(maxsize=1024)  # attempts can coincide, and families that share rules ask the same
def _model(condition: Expr, steps: int) -> dict[InputName, int] | _Failed:
    """Values of the inputs that satisfy a condition, found by Z3 within this many steps."""
    if condition.op is Operator.CONST:
        return {} if condition.bound else _Failed.IMPOSSIBLE
    import z3

    from tilewire_headers.terms import to_z3

    inputs = {v.name: v for v in e.variables(condition)}
    fields = {n: z3.BitVec(n, v.bound.bit_length() + v.type.signed) for n, v in inputs.items()}
    words = {
        n: (z3.SignExt if v.type.signed else z3.ZeroExt)(v.type.bits - fields[n].size(), fields[n])
        for n, v in inputs.items()
    }
    # A context of its own keeps earlier queries from steering this one.
    own = z3.Context()
    solver = z3.SolverFor("QF_BV", ctx=own)
    solver.set("rlimit", steps, "qfbv.aig.max_memory", _ANY_MEMORY_MEGABYTES)
    solver.add(to_z3(condition, words).translate(own))
    if (answer := solver.check()) != z3.sat:
        return _Failed.IMPOSSIBLE if answer == z3.unsat else _Failed.TOO_HARD
    model = solver.model()
    found = {
        n: model.eval(term.translate(own), model_completion=True) for n, term in fields.items()
    }
    return {
        n: v.as_signed_long() if inputs[n].type.signed else v.as_long() for n, v in found.items()
    }


def settle(
    space: Space, sample: Sample, toward: Sample, keeping: frozenset[str] = frozenset()
) -> Sample:
    """Simplify a sample: reset each coordinate to its value in `toward`, or else make it smaller.

    No further rule may break. With `keeping`, only those must stay broken; else all that are.
    """
    keeping = keeping or space.broken(sample)
    words = [InputName(name, "descriptor") for name in getattr(sample.descriptor, "_fields", ())]
    # Twice, because simplifying one coordinate can free an earlier one.
    for coordinate in [*space.slots, *words] * 2:
        now, home = space.get(sample, coordinate), space.get(toward, coordinate)
        if now == home:
            continue
        smaller = [value for value in space.edges(coordinate) if abs(value) < abs(now)]
        for value in [home, *smaller]:
            moved = space.move(sample, coordinate, value)
            if moved and keeping <= space.broken(moved) <= space.broken(sample):
                sample = moved
                break
    return sample
