"""The property `in-bounds`: nothing that header and device accept writes outside its buffers.

An example is a correct program with a field or two of one block changed, such that the block is
still accepted and still names the same buffers. The device model then shows where it writes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from hypothesis import strategies as st

from tilewire.families.queue import QUEUE_BASE, QUEUE_BYTES
from tilewire.layout import Family, Level, Region
from tilewire.report import Evidence
from tilewire.staging import Buffer, Endpoint, Image
from tilewire.staging.image import Enqueue
from tilewire_conformance import models
from tilewire_conformance.device import BudgetError, NotModelledError
from tilewire_conformance.device.trace import Access
from tilewire_conformance.fuzz.target import FailingExample, FuzzTarget, Tally, hex_words
from tilewire_conformance.models.revisions import NotInRevisionError, move_to_revision
from tilewire_conformance.strategies import Sample, Workload, workloads
from tilewire_conformance.testees import Testee
from tilewire_conformance.vectors import VectorCase, VectorResult, VectorSource
from tilewire_conformance.vectors.cases import verdict_case
from tilewire_conformance.witnesses.space import space_of

_LARGEST_VALUES = 2
_WRITES_OUTSIDE = VectorSource(
    "fuzz",
    Evidence.ASSUMED,
    "The device model writes outside this block's buffers, so a predicate should refuse it.",
)


class Tampering(NamedTuple):
    """A program, and what one of its steps sends in place of the correct block."""

    workload: Workload
    step_index: int
    correct: Any
    sent: Sample


class InBounds(FuzzTarget):
    """An op's programs, each with one block changed in a way that header and device accept."""

    evidence = Evidence.ASSUMED

    def __init__(
        self, family: Family[Any], op: models.Op, known: models.Models, testee: Testee | None
    ):
        super().__init__(op.name, family)
        self.op, self.models, self.testee = op, known, testee
        self._moves = lru_cache(maxsize=1024)(self._accepted_moves)  # shrinking revisits blocks

    def examples(self) -> st.SearchStrategy[Tampering | None]:
        @st.composite
        def tampering(draw: st.DrawFn) -> Tampering | None:
            workload = draw(workloads(self.op))
            try:
                sent = list(self._enqueued_blocks(self._staged(workload)))
            except NotInRevisionError:
                return None
            if not sent:
                return None
            index, sample = draw(st.sampled_from(sent))
            correct = sample.block
            for _ in range(draw(st.integers(1, 2))):
                names = list(sample.block._fields)
                while names:
                    name = draw(st.sampled_from(tuple(names)))
                    if moves := self._moves(sample, name):
                        # Sums wrap at a field's largest values, so those get half of the draws.
                        largest = st.sampled_from(moves[-_LARGEST_VALUES:])
                        sample = draw(st.sampled_from(moves) | largest)
                        break
                    names.remove(name)
            return Tampering(workload, index, correct, sample)

        return tampering()

    def judge(self, example: Tampering | None) -> FailingExample | Tally:
        if example is None:
            return Tally.PASSED_OVER
        if self.testee:
            case = verdict_case(self.family, "fuzz", *example.sent)
            outcome = self.ask(self.testee, case)
            if outcome.breakdown:  # which is no refusal
                words = hex_words(self.family, example.sent.block)
                return FailingExample((f"verdict: {outcome.message}", words), [case].copy)
            if outcome.result is not VectorResult.PASSED:
                return Tally.PASSED_OVER
        image, family, block = self._staged(example.workload), self.family, example.sent.block
        step: Any = image.steps[example.step_index]
        earlier = image.steps[: example.step_index]
        number = sum(isinstance(each, Enqueue) and each.core == step.core for each in earlier)
        correct_writes, correct_operands = self._writes(image, step.core, number)
        regions = self._regions(example.sent)
        # A PULL writes to the queues of other cores, and its step decides which slots it fills.
        others = [core for core in image.programs if core != step.core]
        queues = [Buffer("queue", *core, QUEUE_BASE, QUEUE_BYTES) for core in others]
        owned = _writable([*image.buffers.values(), *queues], correct_writes, regions)
        raw = family.encode(block, strict=False) + step.block[family.size_bytes :]
        # What follows the changed descriptor is correct, so it need not run again.
        image.steps[example.step_index :] = [step._replace(block=raw)]
        try:
            writes, operands = self._writes(image, step.core, number)
        except (BudgetError, NotModelledError):
            return Tally.PASSED_OVER
        slots, before = family.variant_of(block).slots, example.correct._asdict()
        changed = {name: value for name, value in block._asdict().items() if value != before[name]}
        # `regions` leaves out places in L1, whose operands are named after their address field,
        # and those that words after the block give. A change that moves or adds one names
        # another buffer, and is no hazard.
        listed = {region.name for region in regions}
        moved = changed.keys() | {name.removesuffix("_address") for name in changed}
        if operands - listed - (correct_operands - moved):
            return Tally.PASSED_OVER
        self.note_rules(*example.sent)
        if (stray := next(_stray_writes(writes, owned), None)) is None:
            return Tally.CHECKED
        changes = [f"{name}={slots[name].show(value)}" for name, value in changed.items()]
        problems = family.problems(block, build=example.sent.build)
        lines = (
            f"{example.workload!r}, with {' and '.join(changes)}, is accepted and {stray}",
            hex_words(family, block),
            *(f"tilewire's encoder refuses it: {problem}" for problem in problems),
        )
        return FailingExample(lines, lambda: [self._refusal(example.sent)], image)

    def _staged(self, workload: Workload) -> Image:
        image = workload.image()
        move_to_revision(image, self.models)
        return image

    def _enqueued_blocks(self, image: Image) -> Iterator[tuple[int, Sample]]:
        for index, step in enumerate(image.steps):
            if isinstance(step, Enqueue) and step.descriptor.opcode == self.family.opcode:
                builds = image.programs[step.core].builds
                if self.family in builds:
                    block = self.family.decode(step.block[: self.family.size_bytes])
                    yield index, Sample(block, builds[self.family], step.descriptor)

    def _accepted_moves(self, sample: Sample, name: str) -> list[Sample]:
        """The changes of one field that nothing on the card refuses and that move no buffer."""
        space = space_of(self.family, self.family.variant_of(sample.block))
        refusing = {n for n, r in space.rules.items() if r.level in (Level.HEADER, Level.DEVICE)}

        buffers = self._regions(sample)
        return [
            moved
            for value in space.edges(name)
            if (moved := space.move(sample, name, value))
            and moved != sample
            and refusing.isdisjoint(space.failures(moved))
            and self._regions(moved) == buffers
        ]

    def _regions(self, sample: Sample) -> Sequence[Region]:
        return self.family.regions(sample.block, build=sample.build, descriptor=sample.descriptor)

    def _refusal(self, sample: Sample) -> VectorCase:
        """The vector which demands that a testee refuse a block that writes out of bounds."""
        case = verdict_case(self.family, "fuzz", *sample)
        return case._replace(expect={"accepted": 0}, tags=("hazard",), source=_WRITES_OUTSIDE)

    def _writes(self, image: Image, core: Endpoint, number: int) -> tuple[list[Access], set[str]]:
        """Every write of a run, and the operands that one descriptor of one core wrote."""
        traces = models.open_device(models=self.models).run(image).traces
        writes = [(t.core, t.index, a) for t in traces for a in t.accesses if a.is_write]
        own = {access.operand for *sender, access in writes if sender == [core, number]}
        return [access for *_, access in writes], own


def _writable(
    buffers: list[Buffer], writes: list[Access], regions: Sequence[Region]
) -> list[Buffer]:
    """The buffers that the correct program writes, or in which a written operand starts.

    A correct block may leave such an operand alone, as when it sends a new state elsewhere.
    """
    written = [(access.endpoint, *run) for access in writes for run in access.runs]
    named = [
        ((region.x, region.y), region.address, region.address + 1)
        for region in regions
        if region.access != "read" and region.address is not None
    ]
    return [
        b
        for b in buffers
        if any(
            at == b.endpoint and b.address < end and start < b.end
            for at, start, end in [*written, *named]
        )
    ]


def _stray_writes(writes: list[Access], buffers: list[Buffer]) -> Iterator[str]:
    """Describe each write that is not wholly within these buffers."""
    for access in writes:
        spans = sorted((b.address, b.end) for b in buffers if b.endpoint == access.endpoint)
        for start, end in access.runs:
            for low, high in spans:
                if low <= start < high:
                    start = high
            if start < end:
                place = f"{start:#x} of {access.endpoint}"
                yield f"writes {access.operand} at {place}, outside its buffers"
