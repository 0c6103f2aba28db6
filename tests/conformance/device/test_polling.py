"""A host that learns of completion by reading, as any C host does."""

import numpy as np
import pytest

from tests.conformance.device.bench import NOP, SIMPLE, kinds, only
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.families.queue import QUEUE_BASE, ControlWord, State, StatusWord, ring_address
from tilewire.staging import Buffer, Image, eltwise
from tilewire.staging.image import Enqueue, Write
from tilewire_conformance.device import Device, DeviceError, Queue
from tilewire_conformance.device.waits import status_address
from tilewire_conformance.models import Models

CORE, OTHER, WORD = (1, 2), (5, 5), 0x26000
SEEDS = range(6)


def opened(seed=None):
    return Device(Models().kernel, seed=seed)


class Chain:
    """Two descriptors, of which the second reads what the first writes."""

    def __init__(self, seed=None, *, declare=True, **launch):
        image = Image()
        self.x = image.upload("x", np.ones((32, 32)), "bf16")
        self.y = eltwise.stage(image, "silu", self.x)
        self.z = eltwise.stage(image, "silu", self.y)
        self.device, self.program = opened(seed), image.programs[CORE]
        self.queue = Queue(self.device, CORE, capacity=4).launch(self.program, **launch)
        for buffer in image.buffers.values() if declare else ():
            self.device.declare(buffer)
        for step in image.steps:
            if isinstance(step, Write):
                self.device.write(*step)
        self.work = [step for step in image.steps if isinstance(step, Enqueue)]

    def publish(self, which, *, slot=None, queue=None, **words):
        queue, work = queue or self.queue, self.work[which]
        a0 = queue.write_parameters(which if slot is None else slot, work.block)
        queue.enqueue([work.descriptor._replace(a0=a0, **words)])

    def poll(self, word, value, core=CORE):
        poll(self.device, core, QUEUE_BASE + 4 * word, value)


def poll(device, core, address, value):
    assert any(device.read_word(core, address) >= value for _ in range(1000))


@pytest.mark.parametrize("how", ["read-only", "step", "finish", *SEEDS])
def test_a_correct_host_completes_with_no_finding(how):
    chain = Chain(how if isinstance(how, int) else None)
    for number in range(4):
        chain.publish(number % 2, slot=0)
        {"step": chain.queue.step, "finish": chain.device.finish}.get(how, lambda: None)()
        chain.poll(ControlWord.COMPLETED_COUNT, number + 1)
    assert chain.z.read(chain.device)[0, 0] == pytest.approx(0.4934, abs=4e-3)
    assert chain.device.findings == []


def test_a_few_reads_run_nothing_on_a_device_with_no_seed():
    chain = Chain()
    chain.publish(0)
    assert {chain.queue.control().completed_count for _ in range(200)} == {0}


@pytest.mark.parametrize("how", ["wait", "finish", "poll"])
def test_another_cores_completion_hides_no_race(how):
    chain = Chain(0 if how == "poll" else None)
    other = Queue(chain.device, OTHER).launch(SIMPLE)
    chain.publish(0)
    other.send(NOP)
    if how == "poll":
        chain.queue.step()
        chain.poll(ControlWord.COMPLETED_COUNT, 1, OTHER)
    else:
        {"wait": other.wait, "finish": chain.device.finish}[how]()
    chain.publish(1)
    chain.queue.wait()
    assert kinds(chain.device) == {"unordered-read"}


@pytest.mark.parametrize(
    ("word", "value", "found"),
    [
        (ControlWord.COMPLETED_COUNT, 1, set()),
        (ControlWord.GROUP_DONE, 7, set()),
        (ControlWord.TAIL, 1, {"read-before-completion"}),
        (ControlWord.LAST_OPCODE, 1, {"read-before-completion"}),
    ],
)
def test_only_completion_words_order_the_host(word, value, found):
    chain = Chain(0)
    chain.publish(0, a5=7)
    chain.poll(word, value)
    chain.y.read(chain.device)
    assert kinds(chain.device) == found


def test_a_count_says_nothing_of_later_descriptors():
    chain = Chain(0)
    chain.publish(0)
    chain.work[1] = chain.work[0]._replace(descriptor=NOP)
    chain.publish(1)
    chain.publish(0, slot=2)
    chain.poll(ControlWord.COMPLETED_COUNT, 2)
    chain.y.read(chain.device)
    assert only(chain.device.finish(), "read-before-completion").descriptor == 2


@pytest.mark.parametrize("ran_first", [False, True])
def test_an_early_read_is_found_whichever_side_ran_first(ran_first):
    chain = Chain(0)
    chain.publish(0)
    if ran_first:
        chain.queue.step()
    chain.y.read(chain.device)
    (found,) = chain.device.finish().findings
    assert (found.kind, found.descriptor, found.address) == (
        "read-before-completion",
        0,
        chain.y.address,
    )


def test_a_read_of_the_wrong_bank_names_the_right_one():
    chain = Chain(0)
    chain.publish(0)
    chain.poll(ControlWord.COMPLETED_COUNT, 1)
    chain.device.read((18, 21), chain.y.address, 64)
    assert f"in {chain.y.endpoint}" in only(chain.device, "never-written").message


def test_a_race_is_found_across_a_later_declaration():
    chain = Chain(0, declare=False)
    chain.device.sanitizer.allows_undeclared = True
    chain.publish(0)
    chain.queue.step()
    chain.device.declare(chain.y)
    chain.device.declare(Buffer("reused", *chain.y.endpoint, chain.y.address, 4096))
    chain.y.read(chain.device)
    assert kinds(chain.device) == {"read-before-completion"}


def test_a_group_post_orders_the_host():
    chain = Chain(0, group=OTHER, group_address=QUEUE_BASE + 0xF000)
    first = Queue(chain.device, OTHER)
    first.write_group(1)
    chain.publish(0, a5=3)
    assert any(first.read_group()[0][0] == 3 for _ in range(100))
    chain.y.read(chain.device)
    assert chain.device.findings == []


@pytest.mark.parametrize("start", [0, 0xFFFFFFFF])
def test_a_flag_that_a_core_sets_orders_the_host(start):
    device = opened(0)
    queue = Queue(device, CORE).launch(SIMPLE)
    device.write(CORE, WORD, start.to_bytes(4, "little"))
    device.write(CORE, 0x30000, bytes(range(16)))
    queue.send(Descriptor(Opcode.L1_COPY, a0=1, a1=2, a2=0x40000, a3=0x30000, a4=16))
    queue.send(Descriptor(Opcode.WRITE_WORD, a0=WORD, a1=1))
    assert any(device.read_word(CORE, WORD) == 1 for _ in range(100))
    assert device.read(CORE, 0x40000, 16).tolist() == list(range(16))
    assert device.findings == []


def test_the_head_may_not_run_ahead_of_the_ring():
    chain = Chain(0)
    chain.device.write(CORE, QUEUE_BASE + 4 * ControlWord.HEAD, (1).to_bytes(4, "little"))
    assert only(chain.device, "head-before-descriptor").address == ring_address(0, 4)


def test_a_look_before_the_launch_and_a_repeated_head_are_harmless():
    chain = Chain(0)
    chain.device.read(OTHER, QUEUE_BASE, 64)
    for number in range(2):
        chain.device.write(CORE, QUEUE_BASE + 4 * ControlWord.HEAD, np.array([number], "<u4"))
        chain.publish(number)
        chain.poll(ControlWord.COMPLETED_COUNT, number + 1)
    assert chain.device.findings == []


def interleaving(seed):
    device = opened(seed)
    queues = [Queue(device, core).launch(SIMPLE) for core in (CORE, OTHER)]
    for queue in queues * 4:
        queue.enqueue([NOP])
    for queue in queues:
        poll(device, queue.core, QUEUE_BASE + 4 * ControlWord.COMPLETED_COUNT, 4)
    return tuple(trace.core for trace in device.traces)


def test_a_seed_fixes_the_interleaving():
    orders = [interleaving(seed) for seed in SEEDS]
    assert orders == [interleaving(seed) for seed in SEEDS]
    assert orders[0] == (CORE,) * 4 + (OTHER,) * 4 and len(set(orders)) >= 4


def never_published(device, queue):
    device.write(CORE, ring_address(0, queue.capacity), np.array(NOP, "<u4"))


def blocked(device, queue, spin_bound=0):
    device.write(CORE, WORD, bytes(4))
    queue.send(Descriptor(Opcode.SEM_WAIT, a0=WORD, a1=1, a2=spin_bound))


@pytest.mark.parametrize(
    ("mistake", "core", "cause"),
    [
        (never_published, CORE, "the head was not moved past it"),
        (never_published, OTHER, r"no kernel was launched on \(5, 5\)"),
        (blocked, CORE, "waits for the word at 0x26000"),
        (lambda device, queue: blocked(device, queue, 100), CORE, "exited, with 4 in its error"),
        (lambda _, queue: queue.send(Descriptor(Opcode.ROPE)), CORE, "has no opcode 0xe"),
    ],
)
def test_a_poll_that_cannot_succeed_is_a_deadlock(mistake, core, cause):
    device = opened(1)
    mistake(device, Queue(device, CORE).launch(SIMPLE))
    with pytest.raises(DeviceError, match=cause):
        poll(device, core, QUEUE_BASE + 4 * ControlWord.COMPLETED_COUNT, 1)
    assert "deadlock" in kinds(device)


@pytest.mark.parametrize(
    ("word", "found"), [("completed_count", set()), ("tail", {"read-before-completion"})]
)
def test_the_count_beside_the_tail_does_not_excuse_a_wait_for_the_tail(word, found):
    chain = Chain(0)
    chain.publish(0)
    assert any(getattr(chain.queue.control(), word) == 1 for _ in range(10))
    chain.y.read(chain.device)
    assert kinds(chain.device) == found


def test_an_idle_kernel_shows_that_it_lives():
    chain = Chain(0)
    poll(chain.device, CORE, status_address(0, StatusWord.STATE), State.IDLE)
    poll(chain.device, CORE, status_address(1, StatusWord.HEARTBEAT), 20)
    Queue(chain.device, OTHER).launch(SIMPLE)
    chain.poll(ControlWord.HEARTBEAT, 20, OTHER)
    assert chain.device.findings == []
    with pytest.raises(DeviceError, match="can never change"):
        any(chain.device.read_words(OTHER, QUEUE_BASE, 16)[5] for _ in range(10**6))


@pytest.mark.parametrize(("more_bytes", "found"), [(2047, []), (2048, ["never-written"])])
def test_a_result_may_be_read_with_padding_but_not_with_a_tile_missing(more_bytes, found):
    chain = Chain(0)
    chain.publish(0)
    chain.poll(ControlWord.COMPLETED_COUNT, 1)
    chain.device.read(chain.y.endpoint, chain.y.address, 2048 + more_bytes)
    assert [(f.kind, f.address) for f in chain.device.findings] == [
        (kind, chain.y.address + 2048) for kind in found
    ]


def test_a_wide_write_of_the_head_may_not_cover_the_tail():
    device = Chain(0).device
    device.write(CORE, QUEUE_BASE, device.read(CORE, QUEUE_BASE, 16))
    assert only(device, "queue-overwritten").address == QUEUE_BASE + 4 * ControlWord.TAIL


def test_work_for_a_core_that_was_never_launched_is_incomplete():
    device = opened(0)
    queue = Queue(device, OTHER)
    assert device.finish().findings == []
    queue.enqueue([NOP])
    assert "no kernel was launched" in only(device.finish(), "incomplete").message
