"""Interprets a function's actions: what its loads see, and what memory holds afterwards.

Memory is one unknown function from addresses to bytes, with a log of writes laid over it. An
"effect" is a volatile access or an external call. Its result is an unknown function of how many
effects came before it, so two runs get the same results if they make the same effects in order.
"""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import z3

from tilewire_headers.proof.actions import LASTING, RESULT_REGION, ObservableAction
from tilewire_headers.proof.integers import Number, constant, from_test, resize
from tilewire_headers.proof.logic import Condition, Term, all_of, choose
from tilewire_headers.proof.pointers import ANYWHERE
from tilewire_headers.proof.solver import SolverTimeoutError
from tilewire_headers.reader.types import Integer

COUNT = Integer(16)


class SplitAddress(NamedTuple):
    """An address as `base + offset`. Two with the same base are a known distance apart."""

    base: Term
    offset: int
    key: int
    """The number that Z3 gives the base, which is quicker to compare than the term."""
    signed: Integer
    """The type of a distance."""

    def term(self, further: int = 0) -> Term:
        """The address, or one some bytes further on."""
        return self.base + (self.offset + further)

    def distance_from(self, other: "SplitAddress") -> int | None:
        """`self - other`, if that is the same for every input."""
        if self.key != other.key:
            return None
        return self.signed.wrap(self.offset - other.offset)


class PerformedAction(NamedTuple):
    """An action, with its place in the order of writes and effects."""

    action: ObservableAction
    spot: SplitAddress | None
    writes_before: int
    position: Number
    """How many effects came before it. An effect is a volatile access or a call."""
    earliest: int
    """The least value that `position` can have. `latest` is the greatest."""
    latest: int


def split_address(address: Term) -> SplitAddress:
    """Split an address into a symbolic base and a constant offset."""
    base, offset = z3.simplify(address), 0
    if z3.is_bv_value(base):
        base, offset = z3.BitVecVal(0, base.size()), base.as_long()
    elif z3.is_app_of(base, z3.Z3_OP_BADD) and z3.is_bv_value(base.arg(0)):
        number, first, *rest = base.children()
        base, offset = sum(rest, first), number.as_long()
    return SplitAddress(base, offset, base.get_id(), Integer(base.size(), signed=True))


def is_passed_by_value(region: str) -> bool:
    """Whether a region holds a struct that is passed or returned by value."""
    return region[:1] in ("v", RESULT_REGION)


def is_local_variable(region: str) -> bool:
    """Whether a region is a local variable, whose final contents the caller cannot see."""
    return region[0] == "l" and not region.endswith(LASTING)


def must_overlap(one: str, other: str) -> bool:
    """Whether two regions can share bytes even if the caller's pointers are all far apart."""
    return one == other or {one[0], other[0]} == {ANYWHERE, "l"}


def can_overlap(one: str, other: str, restricted: Iterable[str]) -> bool:
    """Whether C lets two regions share bytes."""
    if one == other or is_passed_by_value(one) or is_passed_by_value(other):
        return one == other
    kinds = {one[0], other[0]}
    return ANYWHERE in kinds or (kinds in ({"p"}, {"p", "g"}) and not {one, other} & {*restricted})


class World:
    """The memory and effects of one run of a function. `overlaps` says which regions may alias."""

    def __init__(
        self, overlaps: Callable[[str, str], bool], bits: int, big_endian: bool, deadline: float
    ) -> None:
        self.overlaps, self.big_endian, self.deadline = overlaps, big_endian, deadline
        self.steps: list[PerformedAction] = []
        self.writes: list[PerformedAction] = []
        self.effects: list[PerformedAction] = []
        self.effect_count = constant(0, COUNT)
        self._certain_effects = 0
        address, byte = z3.BitVecSort(bits), z3.BitVecSort(8)
        self.memory = z3.Function(f"memory{bits}", address, byte)
        self._after_call = z3.Function(f"memory{bits} after", z3.BitVecSort(16), address, byte)

    def perform(self, action: ObservableAction) -> Term:
        """Perform an action, and return its result if it has one."""
        kind, size_bytes = action.kind, action.size_bytes
        spot = None if kind in ("call", "evaluate", "local") else split_address(action.operands[0])
        bounds = self._certain_effects, len(self.effects)
        step = PerformedAction(action, spot, len(self.writes), self.effect_count, *bounds)
        self.steps.append(step)
        if kind in ("store", "write", "fill", "copy", "call"):
            self.writes.append(step)
        if kind in ("read", "write", "call"):
            self.effects.append(step)
            self._certain_effects += action.when is True
            self.effect_count = incremented_if(self.effect_count, action.when)
            if kind != "write" and size_bytes:
                return external_result(step)
        if kind == "load" and spot:
            return self.load(action.region, spot, size_bytes, self.writes)
        return None

    def check_deadline(self) -> None:
        """Raise `SolverTimeoutError` once the deadline has passed."""
        if time.monotonic() > self.deadline:
            raise SolverTimeoutError("it makes too many accesses to compare in the time allowed")

    def initial(self, spot: SplitAddress, size_bytes: int) -> Term:
        """The bytes at an address as they were before the call."""
        return self._joined([self.memory(spot.term(n)) for n in range(size_bytes)])

    def load(
        self, region: str, spot: SplitAddress, size_bytes: int, writes: Iterable[PerformedAction]
    ) -> Term:
        """The bytes at an address after the given writes."""
        self.check_deadline()
        value = self.initial(spot, size_bytes)
        for write in writes:
            action = write.action
            if write.spot is None:
                if not is_passed_by_value(region):
                    after = partial(self._after_call, write.position.term)
                    changed = self._joined([after(spot.term(n)) for n in range(size_bytes)])
                    value = choose(action.when, changed, value)
            elif self.overlaps(region, action.region):
                value = self._overwritten(value, spot, write)
        return value

    def _overwritten(self, value: Term, spot: SplitAddress, write: PerformedAction) -> Term:
        """`value`, which was read at `spot`, with the bytes that one write covers replaced."""
        action, size_bytes = write.action, value.size() // 8
        assert write.spot is not None
        distance, is_bulk = spot.distance_from(write.spot), action.kind in ("fill", "copy")
        if distance is not None and not is_bulk:
            if not -size_bytes < distance < action.size_bytes:
                return value
            if distance == 0 and size_bytes == action.size_bytes:
                return choose(action.when, action.operands[1], value)
        self.check_deadline()
        result = []
        for n in range(size_bytes):
            old = self._byte(value, n)
            if distance is None or is_bulk:
                index = spot.term(n) - write.spot.term()
                covered = z3.ULT(index, action.operands[1] if is_bulk else action.size_bytes)
                result.append(z3.If(all_of(action.when, covered), self._at(write, index), old))
            elif 0 <= distance + n < action.size_bytes:
                result.append(
                    choose(action.when, self._byte(action.operands[1], distance + n), old)
                )
            else:
                result.append(old)
        return self._joined(result)

    def _at(self, write: PerformedAction, index: Term) -> Term:
        """The byte that a write puts at a distance from its start."""
        action = write.action
        if action.kind == "fill":
            return action.operands[2]
        if action.kind == "copy":
            earlier = self.writes[: write.writes_before]
            return self.load(action.label, split_address(action.operands[2] + index), 1, earlier)
        byte, low = self._byte(action.operands[1], 0), resize(index, False, 3)
        for n in range(1, action.size_bytes):
            byte = z3.If(low == n, self._byte(action.operands[1], n), byte)
        return byte

    def _byte(self, value: Term, n: int) -> Term:
        low = value.size() - 8 - n * 8 if self.big_endian else n * 8
        return value if value.size() == 8 else z3.Extract(low + 7, low, value)

    def _joined(self, parts: list[Term]) -> Term:
        ordered = parts if self.big_endian else parts[::-1]
        return z3.Concat(*ordered) if len(parts) > 1 else parts[0]


class ActionListing(World):
    """A world that only lists the actions. The nth returns the same unknown in every run."""

    def perform(self, action: ObservableAction) -> Term:
        position = constant(len(self.steps), COUNT)
        self.steps.append(PerformedAction(action, None, 0, position, 0, 0))
        gives = action.kind in ("load", "read", "call") and action.size_bytes
        return z3.BitVec(f"action{len(self.steps)}", action.size_bytes * 8) if gives else None


def external_result(step: PerformedAction) -> Term:
    """The unknown value that a volatile read or an external call returns."""
    size_bytes = step.action.size_bytes
    sorts = z3.BitVecSort(COUNT.bits), z3.BitVecSort(size_bytes * 8)
    return z3.Function(f"answer{size_bytes}", *sorts)(step.position.term)


def incremented_if(count: Number, when: Condition) -> Number:
    """A count, plus one where the condition holds."""
    step = from_test(when, COUNT)
    if count.known is not None and step.known is not None:
        return constant(count.known + step.known, COUNT)
    return Number(count.term + step.term, COUNT)
