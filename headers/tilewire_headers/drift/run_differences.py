"""Lists the ways in which two runs can differ, each as a solver condition with a message."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import z3

from tilewire.number_text import show_number
from tilewire_headers.drift.formula import FormulaRun
from tilewire_headers.proof.actions import LASTING, RESULT_REGION, ObservableAction
from tilewire_headers.proof.integers import Number, constant
from tilewire_headers.proof.logic import Condition, Term, all_of, any_of, as_term
from tilewire_headers.proof.pointers import ANYWHERE
from tilewire_headers.proof.procedure import FAULT_KINDS
from tilewire_headers.proof.solver import Example, differ
from tilewire_headers.proof.world import (
    COUNT,
    PerformedAction,
    SplitAddress,
    World,
    incremented_if,
    is_local_variable,
    split_address,
)
from tilewire_headers.reader.types import Integer


class RunDifference(NamedTuple):
    """One way to differ: the condition for it, and a function that describes an example."""

    when: Condition
    describe: Callable[[Example], str]
    values: tuple[Number, Number] | None = None
    step: PerformedAction | None = None
    """For a difference in memory: the write whose bytes differ."""


def any_difference(*groups: Sequence[RunDifference]) -> Condition:
    """The condition that at least one of these differences shows."""
    return any_of(*(difference.when for group in groups for difference in group))


class InputNamer:
    """Names arguments and places in memory for messages, using the parameters' names."""

    def __init__(self, parameters: Sequence[str], pointer_bits: int) -> None:
        self.parameters, self.pointer_bits = parameters, pointer_bits

    def argument(self, name: str) -> str:
        """A macro argument's internal name as C spells it: `p->length` for `0[0].length`."""
        path = name.lstrip("0123456789")
        return self.parameters[int(name.removesuffix(path))] + path.replace("[0].", "->")

    def base(self, region: str) -> Term:
        """The address at which a region begins."""
        if region == ANYWHERE:
            return z3.BitVecVal(0, self.pointer_bits)
        if region[0] == "l":  # far apart, since no function may depend on where they lie
            number, bits = int(region[1:].rstrip(LASTING)), self.pointer_bits
            return z3.BitVecVal((3 << bits - 2) + (number << bits // 2 + 1), bits)
        return z3.BitVec(f"in{region[1:]}" if region[0] == "p" else f"&{region}", self.pointer_bits)

    def place(self, region: str, label: str, address: Term, size: int, example: Example) -> str:
        """Describe a place in memory, as `m.w[0]`, or as `byte 8 of m` if no member is known."""
        if region[0] in "pv":
            name = self.parameters[int(region[1:])]
        else:
            known = {RESULT_REGION: "the result", ANYWHERE: ""}
            local = "a local variable" if is_local_variable(region) else "a string or a constant"
            name = known.get(region, region[2:] if region[0] == "g" else local)
        offset = example.value(address - self.base(region))
        if label or (region[0] == "g" and not offset):
            return name + label
        where = f"byte {Integer(self.pointer_bits, signed=True).wrap(offset)} of {name}"
        where = where if name else f"address {offset:#x}"
        return where if size == 1 else f"the {size}-byte word at {where}"


def number_difference(
    what: Callable[[Example], str], old: Number, new: Number, when: Condition = True
) -> RunDifference:
    """The difference between two numbers that should be equal wherever `when` holds."""

    def describe(example: Example) -> str:
        was, now = show_number(example[old]), show_number(example[new])
        return f"{what(example)} was {was} and is now {now}"

    gap = False if old.type == new.type and old.term.eq(new.term) else differ(old, new)
    return RunDifference(all_of(when, gap), describe, (old, new))


def lockstep_difference(old: FormulaRun, new: FormulaRun) -> Condition:
    """The condition that two runs with the same sequence of actions differ in any detail.

    If it never holds, they are equal whatever memory holds and however pointers overlap.
    """
    gaps = [as_term(old.when(kind)) != new.when(kind) for kind in FAULT_KINDS]
    gaps += [a != b for a, b in zip(old.result, new.result, strict=True)]
    for first, second in zip(old.world.steps, new.world.steps, strict=True):
        a, b = first.action, second.action
        if [term.size() for term in a.operands] != [term.size() for term in b.operands]:
            return True
        operands = (x != y for x, y in zip(a.operands, b.operands, strict=True) if not x.eq(y))
        gaps += [as_term(a.when) != b.when, all_of(a.when, any_of(*operands))]
    return any_of(*gaps)


def memory_differences(old: World, new: World, namer: InputNamer) -> Iterator[RunDifference]:
    """A difference for each place that either run writes, comparing the bytes left there."""
    lasting = [
        [w for w in world.writes if not is_local_variable(w.action.region)] for world in (old, new)
    ]
    seen = set()
    # The narrowest writes come first, since they name a single member.
    for step in sorted(lasting[0] + lasting[1], key=lambda step: step.action.size_bytes or 9):
        action, spot = step.action, step.spot
        if spot is None:
            continue
        if not action.size_bytes:
            spot = _any_address(namer)
        key = action.region, spot.key, spot.offset, action.size_bytes
        if key not in seen:
            seen.add(key)
            size = action.size_bytes or 1
            was, now = (
                _unsigned(world.load(action.region, spot, size, writes))
                for world, writes in zip((old, new), lasting, strict=True)
            )
            label = action.label if action.size_bytes else ""
            yield number_difference(
                _place(namer, action.region, label, spot, size), was, now
            )._replace(step=step)


def effect_differences(
    old: World, new: World, namer: InputNamer
) -> Iterator[tuple[str, RunDifference]]:
    """Compare the nth volatile access or external call of one run with the nth of the other.

    Each difference comes with a label. "device" is a volatile access with another address or value.
    "timing" is a plain write that moved across a volatile access. "order" is everything else.
    """
    counts = old.effect_count, new.effect_count
    yield "order", number_difference(lambda _: "the number of volatile accesses and calls", *counts)
    for a, b in product(old.effects, new.effects):
        if a.latest < b.earliest or b.latest < a.earliest:
            continue
        new.check_deadline()
        aligned = True if a.position is b.position else a.position.term == b.position.term
        both = all_of(a.action.when, b.action.when, aligned)
        was, now = _effect(a), _effect(b)
        sizes = [[term.size() for term in step.action.operands] for step in (a, b)]
        if was != now or sizes[0] != sizes[1] or a.action.size_bytes != b.action.size_bytes:
            text = f"{now} takes the place of {was}" if was != now else f"{was} has other types"
            yield "order", RunDifference(both, fixed_text(text))
            continue
        is_call = a.spot is None
        for n, (x, y) in enumerate(zip(a.action.operands, b.action.operands, strict=True)):
            part = f"argument {n + 1}" if is_call else ("the address", "the value")[n]
            difference = number_difference(
                fixed_text(f"{part} of {was}"), _unsigned(x), _unsigned(y), both
            )
            yield "order" if is_call else "device", difference
        earlier = old.writes[: a.writes_before], new.writes[: b.writes_before]
        plain = (
            w.action for w in earlier[0] + earlier[1] if w.action.kind not in ("write", "call")
        )
        for region in dict.fromkeys(action.region for action in plain):
            spot = _any_address(namer)
            seen = [
                w.load(region, spot, 1, log) for w, log in zip((old, new), earlier, strict=True)
            ]
            place = _place(namer, region, "", spot, 1, f"at {was}, ")
            difference = number_difference(place, _unsigned(seen[0]), _unsigned(seen[1]), both)
            yield "order" if is_call else "timing", difference
    locals_ = [
        [s.action.size_bytes for s in w.steps if s.action.kind == "local"] for w in (old, new)
    ]
    if locals_[0] != locals_[1] and any(step.spot is None for step in old.effects):
        yield (
            "order",
            RunDifference(True, fixed_text("the variables that a call can reach have other sizes")),
        )


def evaluation_differences(
    old: World, new: World, names: Sequence[str], namer: InputNamer
) -> Iterator[RunDifference]:
    """Compare how often two macros evaluate each argument, which matters for one like `*p++`."""
    for name in names:
        was, now = (_evaluations(world, name) for world in (old, new))
        yield number_difference(
            fixed_text(f"the number of times that `{namer.argument(name)}` is evaluated"), was, now
        )


def _evaluations(world: World, name: str) -> Number:
    """How often a run evaluates an argument."""
    count = constant(0, COUNT)
    for step in world.steps:
        if step.action.kind == "evaluate" and step.action.label == name:
            count = incremented_if(count, step.action.when)
    return count


def extent_differences(
    old: World, new: World, extents: Sequence[int], namer: InputNamer
) -> Iterator[RunDifference]:
    """Find new accesses beyond a parameter's declared type and all that the old run touches."""

    def spans(world: World, region: str) -> Iterator[tuple[PerformedAction, int]]:
        origin = split_address(namer.base(region))
        for step in world.steps:
            if step.spot and step.action.region == region:
                distance = step.spot.distance_from(origin)
                if distance is not None:
                    yield step, distance

    for position, extent in enumerate(extents):
        region = f"p{position}"
        known = list(spans(old, region))
        fixed_size = [step for step, _ in known if step.action.size_bytes]
        if len(fixed_size) < sum(step.action.region == region for step in old.steps):
            continue  # the old one's reach depends on its input
        low = min([0, *(start for _, start in known)])
        high = max([extent, *(start + step.action.size_bytes for step, start in known)])
        for step, start in spans(new, region):
            if start < low or start + step.action.size_bytes > high:
                name = namer.parameters[position]
                text = f"it reaches {name}{start:+}, outside the bytes that it was known to need"
                yield RunDifference(step.action.when, fixed_text(text))


def _effect(step: PerformedAction) -> str:
    """A volatile access or an external call, in words."""
    action = step.action
    if action.kind != "call":
        order = "" if action.ordered else ", in no fixed order,"
        return f"a volatile {action.kind} of {action.size_bytes} byte(s){order}"
    if action.label.startswith("asm:"):
        return f"the `asm` statement with the hash {action.label[4:]}"
    return "a call through a pointer" if action.label == "(*)" else f"a call to `{action.label}`"


def _any_address(namer: InputNamer) -> SplitAddress:
    return split_address(z3.BitVec("any address", namer.pointer_bits))


def _place(
    namer: InputNamer, region: str, label: str, spot: SplitAddress, size: int, prefix: str = ""
) -> Callable[[Example], str]:
    return lambda example: prefix + namer.place(region, label, spot.term(), size, example)


def fixed_text(text: str) -> Callable[[Example], str]:
    """A description that is the same for every example."""
    return lambda _: text


def _unsigned(term: Term) -> Number:
    return Number(term, Integer(term.size()))


def evaluation_of(name: str) -> ObservableAction:
    """The action of evaluating an argument on every path."""
    return ObservableAction("evaluate", "", 0, name, True)
