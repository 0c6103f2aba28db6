"""Whatever the bytes, a run ends in completion, a refusal or a finding, and within its budget."""

import random
import struct
from collections import Counter

import pytest

from tests.conformance.device.bench import SIMPLE, Bench, kinds, triad
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.staging.image import Enqueue
from tilewire_conformance.device import Budget, BudgetError, NotModelledError, Queue
from tilewire_conformance.models import Models, open_device, run_op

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


def mutated(word, rng):
    flipped = word ^ 1 << rng.randrange(32)
    nudged = (word + rng.choice((-1, 1)) * (1 << 8 * rng.randrange(4))) % 2**32
    return rng.choice((flipped, flipped, nudged, rng.choice(EDGES), rng.getrandbits(32)))


def outcome(run):
    try:
        device = run()
    except (BudgetError, NotModelledError) as error:
        return type(error).__name__
    assert device.findings or all(trace.outcome != "pending" for trace in device.traces)
    return "refused" if "refused" in kinds(device) else "finding" if device.findings else "clean"


def with_mutated_block(step, rng):
    words = list(struct.unpack(f"<{len(step.block) // 4}I", step.block))
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(words))
        words[at] = mutated(words[at], rng)
    word = rng.choice(["a1", "a2", "a3", "a4", *["a5"] * 8])
    descriptor = step.descriptor._replace(**{word: mutated(getattr(step.descriptor, word), rng)})
    return Enqueue(step.core, descriptor, struct.pack(f"<{len(words)}I", *words))


def fuzz_blocks(model, rounds, seed=0):
    rng, models, outcomes = random.Random(seed), Models(), Counter()
    cases = [case for case in model.cases if case.tiny] or model.cases[:1]
    for case in cases:
        image = run_op(model.op(case.op), case.arrays(), options=case.options).image
        staged = list(image.steps)
        blocks = [at for at, step in enumerate(staged) if isinstance(step, Enqueue) and step.block]
        for _ in range(rounds // len(cases)):
            at = rng.choice(blocks)
            image.steps = [*staged[:at], with_mutated_block(staged[at], rng), *staged[at + 1 :]]
            device = open_device(budget=SMALL, models=models)
            outcomes[outcome(lambda: device.run(image))] += 1  # noqa: B023
    return outcomes


@pytest.mark.parametrize("family", Models().names())
def test_fuzzed_blocks(family):
    outcomes = fuzz_blocks(Models()[family], 600 if family == "matmul" else 150)
    assert outcomes["refused"] > 0
    assert outcomes["finding"] > 0


def fuzzed_ring(rng):
    bench = Bench.make((1, 1, 1))
    device = bench.run(budget=SMALL)
    cores = [(3, 3), (4, 3)]
    for core in cores:
        host = Queue(device, core, capacity=rng.choice((2, 8))).launch(
            rng.choice((SIMPLE, triad()))
        )
        host.write_parameters(0, matmul.encode(bench.block()))
        host.write_pull_table(cores)
        pool = rng.choice(((0, 1, 3, 4, *L1_PLACES), EDGES + L1_PLACES))
        for _ in range(rng.randrange(6)):
            arguments = [rng.choice(pool) for _ in range(6)]
            if (opcode := rng.randint(1, 9)) in (Opcode.SEM_POST, Opcode.L1_COPY):
                arguments[:2] = rng.choice(cores)
            elif opcode == Opcode.MATMUL:
                arguments[0] = rng.choice((0x179000, arguments[0]))
            host.enqueue([Descriptor(opcode, 0, *arguments)])
        if rng.random() < 0.3:
            address = 0x170000 + 4 * rng.choice((*range(10), 56, 0x240, 0x241))
            device.write(core, address, struct.pack("<I", rng.choice(EDGES)))
    return device.finish()


def test_fuzzed_rings():
    rng = random.Random(0)
    outcomes = Counter(outcome(lambda: fuzzed_ring(rng)) for _ in range(600))
    assert min(outcomes[name] for name in ("clean", "refused", "finding")) > 10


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
