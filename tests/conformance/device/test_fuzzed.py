"""Whatever the bytes, a run ends in completion, a refusal or a finding, and within its budget."""

import struct
from copy import copy
from functools import cache

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from tests.conformance.device.bench import SIMPLE, Bench, kinds, triad
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.staging.image import Enqueue
from tilewire_conformance.device import Budget, BudgetError, NotModelledError, Queue
from tilewire_conformance.models import Models, open_device
from tilewire_conformance.strategies import Workload

EDGES = (
    0,
    1,
    2,
    3,
    4,
    7,
    8,
    16,
    31,
    32,
    33,
    255,
    256,
    0xFFFF,
    0x10000,
    2**31,
    2**32 - 64,
    2**32 - 1,
)
L1_PLACES = (0x26000, 0x26010, 0x170008, 0x170010, 0x170014, 0x170100, 0x179000, 0x17FFFC, 0x180000)
SMALL = Budget(descriptor_bytes=1 << 22, descriptor_products=1 << 11, backlog=64)


MODELS = Models()
UNSHRUNK = settings(max_examples=500, phases=[Phase.generate])


def mutations(word):
    flipped = st.integers(0, 31).map(lambda bit: word ^ 1 << bit)
    steps = [sign << shift for sign in (1, -1) for shift in (0, 8, 16, 24)]
    nudged = st.sampled_from([(word + step) % 2**32 for step in steps])
    return flipped | nudged | st.sampled_from(EDGES) | st.integers(0, 2**32 - 1)


def outcome(run):
    """How a run ended. Anything that is not among `ENDINGS` is a fault of the model."""
    try:
        device = run()
    except (BudgetError, NotModelledError) as error:
        return type(error).__name__
    outcomes = {trace.outcome for trace in device.traces}
    if "refused" in kinds(device):
        return "refused"
    if "refused" in outcomes:
        return "a refusal that nothing reports"
    if device.findings:
        return "finding"
    # A stop request abandons a descriptor that waits, and that is no mistake.
    return "clean" if outcomes <= {"completed", "abandoned"} else "a hang that nothing reports"


@cache
def staged(family, case_id):
    model = MODELS[family]
    case = model.case(case_id)
    return Workload(model.op(case.op), case.arrays(), case.options).image()


@st.composite
def mutated_programs(draw, family):
    """The outcome of a small case in which up to three words of one block are changed."""
    cases = MODELS[family].cases
    small = [case.id for case in cases if case.tiny] or [cases[0].id]
    image = copy(staged(family, draw(st.sampled_from(small))))
    sends = [at for at, step in enumerate(image.steps) if isinstance(step, Enqueue) and step.block]
    core, descriptor, block = image.steps[at := draw(st.sampled_from(sends))]
    words = list(struct.unpack(f"<{len(block) // 4}I", block))
    for index in draw(st.lists(st.integers(0, len(words) - 1), min_size=1, max_size=3)):
        words[index] = draw(mutations(words[index]))
    name = draw(st.sampled_from(["a5"] * 8 + ["a1", "a2", "a3", "a4"]))
    descriptor = descriptor._replace(**{name: draw(mutations(getattr(descriptor, name)))})
    changed = Enqueue(core, descriptor, struct.pack(f"<{len(words)}I", *words))
    image.steps = [*image.steps[:at], changed, *image.steps[at + 1 :]]
    return outcome(lambda: open_device(budget=SMALL, models=MODELS).run(image))


@st.composite
def fuzzed_rings(draw):
    """The outcome of two cores' rings of any descriptors, perhaps with a control word changed."""

    def one_of(values):
        return draw(st.sampled_from(values))

    def run():
        bench = Bench.make((1, 1, 1))
        device = bench.run(budget=SMALL)
        cores = [(3, 3), (4, 3)]
        for core in cores:
            host = Queue(device, core, capacity=one_of((2, 8))).launch(one_of((SIMPLE, triad())))
            host.write_parameters(0, matmul.encode(bench.block()))
            host.write_pull_table(cores)
            pool = st.sampled_from(one_of(((0, 1, 3, 4, *L1_PLACES), EDGES + L1_PLACES)))
            for _ in range(draw(st.integers(0, 5))):
                arguments = list(draw(st.tuples(*[pool] * 6)))
                if (opcode := draw(st.integers(1, 9))) in (Opcode.SEM_POST, Opcode.L1_COPY):
                    arguments[:2] = one_of(cores)
                elif opcode == Opcode.MATMUL:
                    arguments[0] = one_of((0x179000, arguments[0]))
                host.enqueue([Descriptor(opcode, 0, *arguments)])
            if one_of((False, False, True)):
                address = 0x170000 + 4 * one_of((*range(10), 56, 0x240, 0x241))
                device.write(core, address, struct.pack("<I", one_of(EDGES)))
        return device.finish()

    return outcome(run)


ENDINGS = ("clean", "refused", "finding", "BudgetError", "NotModelledError")


@pytest.mark.parametrize("family", MODELS.names())
@settings(max_examples=25)
@given(data=st.data())
def test_fuzzed_blocks(family, data):
    assert data.draw(mutated_programs(family)) in ENDINGS


@settings(max_examples=120)
@given(fuzzed_rings())
def test_fuzzed_rings(ending):
    assert ending in ENDINGS


@pytest.mark.parametrize("family", [*MODELS.names(), "rings"])
def test_the_examples_reach_refusals_and_findings(family):
    strategy = fuzzed_rings() if family == "rings" else mutated_programs(family)
    for ending in ("refused", "finding"):
        assert find(strategy, ending.__eq__, settings=UNSHRUNK) == ending


@pytest.mark.parametrize(
    "shape",
    [
        (2**20, 2**20, 2**20),
        (2**32 - 1,) * 3,
        (2**21, 2048, 1),
        (1, 2**16, 2**16),
        (1000, 1000, 1000),
    ],
)
def test_a_descriptor_that_asks_for_terabytes_is_refused_against_the_budget(shape):
    fields = dict(zip(("tile_rows", "tile_inner", "tile_cols"), shape, strict=True))
    bench = Bench.make().send(**fields)
    device = open_device()
    with pytest.raises(
        BudgetError, match=r"descriptor 0 of core \(1, 2\).*descriptor_bytes = 2,147"
    ):
        device.run(bench.image)
    assert not device.traces[0].accesses


def test_operands_far_outside_their_allocations_get_a_smaller_budget():
    device = open_device()
    with pytest.raises(BudgetError, match="stray_bytes"):
        device.run(Bench.make().send(tile_rows=100_000).image)
    assert "outside-allocation" in kinds(device)


def test_a_budget_can_be_changed():
    bench = Bench.make().send()
    assert not bench.run(budget=Budget(descriptor_products=8, stray_bytes=0)).findings
    with pytest.raises(BudgetError, match="asks for 8, over the budget descriptor_products = 7"):
        bench.run(budget=Budget(descriptor_products=7))


def test_a_ring_that_publishes_itself_for_ever_is_stopped():
    host = Queue(open_device(budget=SMALL), (1, 2), capacity=2).launch(SIMPLE)
    host.enqueue([Descriptor(Opcode.SEM_POST, a0=1, a1=2, a2=0x170008, a3=1)] * 2)
    with pytest.raises(BudgetError, match="backlog = 64"):
        host.device.finish()
