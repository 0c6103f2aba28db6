"""The queue, against the literal words and outcomes of upstream's tests."""

import struct

import pytest

from tests.conformance.device.bench import NOP, SIMPLE, Bench, kinds, only, triad
from tilewire import InputError
from tilewire.families import matmul, queue
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.families.queue import ErrorCode, State, StatusWord
from tilewire.staging import Image, Program
from tilewire_conformance.device import DeviceError, Launch, NotModelledError, Progress, Queue
from tilewire_conformance.models import open_device

CORE, OTHER = (1, 2), (2, 2)
Q, WORD = 0x170000, 0x26000


def start(program=SIMPLE, *, device=None, core=CORE, **settings):
    return Queue(device or open_device(), core, **settings).launch(program)


def entry(host, address):
    return host.device.read_words(host.core, address, 8)


def poke(host, word, value):
    host.device.write(host.core, Q + 4 * word, struct.pack("<I", value))


def test_example_eight_nops():
    host = start(nonce=0xABCD)
    host.enqueue([NOP] * 8)
    assert entry(host, 0x170100) == [1, 0x9E37D274, 0, 0, 0, 0, 0, 0]
    host.wait()
    assert host.control()[2:] == (8, 8, 0, 8, 0xF1BB6605, State.IDLE, 1, 0)


def test_example_the_ring_wraps():
    host = start(nonce=0x55AA)
    for _ in range(17):
        host.send(NOP)
    host.send(NOP._replace(a0=0xBEEF))
    assert entry(host, 0x170120) == [1, 0x1FE6DAA8, 0xBEEF, 0, 0, 0, 0, 0]
    host.wait()
    assert (host.control().head, host.control().completed_count) == (18, 18)
    assert not host.device.findings


def test_example_a_stop_request_ends_a_wait():
    host = start(nonce=0x2222)
    host.enqueue([NOP, Descriptor(Opcode.SEM_WAIT, a0=0x26000, a1=1)])
    assert entry(host, 0x170120) == [5, 0x3C6ED150, 0x26000, 1, 0, 0, 0, 0]
    assert [host.step() for _ in range(3)] == ["completed", "blocked", "blocked"]
    assert host.control().state == State.SEM_WAIT
    host.request_stop()
    assert host.step() == Progress.EXITED
    control = host.control()
    assert (control.completed_count, control.tail, control.state) == (1, 1, State.EXIT)
    assert control.error == 0


def test_example_stop_completes_then_exits():
    host = start(nonce=0x3333)
    host.enqueue([NOP, NOP, Descriptor(Opcode.STOP)])
    assert entry(host, 0x170140) == [7, 0xDAA65E18, 0, 0, 0, 0, 0, 0]
    host.wait()
    assert (host.control().completed_count, host.control().state) == (3, State.EXIT)


def test_a_new_control_block_is_poisoned():
    host = Queue(open_device(), CORE, capacity=8)
    assert host.control() == (0x46545131, 8, 0, 0, 0, 0, 0x7B1B1B1B, 0x7B1B1B1B, 0, 0)


def test_a_core_that_never_started_is_not_done():
    host = Queue(open_device(), CORE)
    host.enqueue([NOP])
    with pytest.raises(DeviceError, match="never started"):
        host.wait()


def test_a_foreign_token_fails_the_completion_check():
    host = start()
    host.enqueue([NOP])
    host.device.write(CORE, 0x170104, struct.pack("<I", 5))
    with pytest.raises(DeviceError, match="token 0x5 is not that of descriptor 0"):
        host.wait()


def test_a_stop_request_pre_empts_published_work_and_a_launch_resumes():
    host = start()
    host.enqueue([NOP, NOP, NOP])
    host.step()
    host.request_stop()
    assert host.step() == Progress.EXITED
    assert host.control().completed_count == 1
    poke(host, 4, 0)
    host.launch(SIMPLE).wait()
    assert [trace.index for trace in host.device.traces] == [0, 1, 2]
    assert not host.device.findings


def test_counters_wrap_at_32_bits():
    host = Queue(open_device(), CORE, capacity=4)
    host.head = first = 2**32 - 3
    for word in (2, 3, 5):
        poke(host, word, first)
    poke(host, 6, queue.token(host.nonce, first - 1))
    host.launch(triad())
    for _ in range(7):
        host.send(NOP)
    host.wait()
    assert host.control().completed_count == 4
    assert not host.device.findings


def test_words_copies_and_semaphores_cross_cores():
    sender = start()
    receiver = start(device=sender.device, core=OTHER)
    sender.device.write(OTHER, WORD + 64, bytes(4))
    receiver.enqueue(
        [
            Descriptor(Opcode.SEM_WAIT, a0=WORD + 64, a1=5),
            Descriptor(Opcode.L1_COPY, a0=1, a1=2, a2=WORD + 256, a3=WORD + 16, a4=4),
        ]
    )
    post = Descriptor(Opcode.SEM_POST, a0=2, a1=2, a2=WORD + 64, a3=3)
    copy = Descriptor(Opcode.L1_COPY, a0=2, a1=2, a2=WORD + 16, a3=WORD, a4=4)
    store = Descriptor(Opcode.WRITE_WORD, a0=WORD, a1=0xC0FFEE)
    sender.enqueue([store, Descriptor(Opcode.DELAY, a0=2**32 - 1), post, copy, post])
    receiver.wait()
    assert sender.device.read_word(CORE, WORD + 256) == 0xC0FFEE
    assert sender.device.read_word(OTHER, WORD + 64) == 6, "a wait consumes nothing"
    assert not sender.device.findings


@pytest.mark.parametrize(
    ("words", "rule"),
    [
        ({"a4": 0}, "copy-has-bytes"),
        ({"a2": 0x17FFF0, "a4": 17}, "copy-stays-in-l1"),
        ({"a3": 0xFFFFFFF0, "a4": 32}, "copy-stays-in-l1"),
        ({"a2": 0x90F0}, "copy-spares-firmware"),
        ({"a2": WORD + 4}, "copy-is-aligned"),
    ],
)
def test_a_refusal_sets_the_error_and_nothing_after_it_runs(words, rule):
    host = start()
    copy = Descriptor(Opcode.L1_COPY, a0=1, a1=2, a2=WORD, a3=WORD + 64, a4=16)._replace(**words)
    host.enqueue([NOP, copy, Descriptor(Opcode.WRITE_WORD, a0=WORD, a1=9)])
    with pytest.raises(DeviceError, match=rule) as raised:
        host.wait()
    assert [(f.kind, f.descriptor, f.rule) for f in raised.value.findings] == [("refused", 1, rule)]
    control = host.control()
    assert (control.tail, control.completed_count, control.last_opcode) == (1, 1, 3)
    assert (control.error, control.state) == (7, State.EXIT)
    assert host.step() == Progress.EXITED
    assert host.device.read_word(CORE, WORD) == 0


@pytest.mark.parametrize(
    ("program", "opcode"),
    [(SIMPLE, 0), (SIMPLE, 8), (triad(), 9), (triad(), 0x0A), (Program("gdnc"), 2), (SIMPLE, 0x80)],
)
def test_a_program_knows_only_its_own_opcodes(program, opcode):
    host = start(program)
    host.enqueue([Descriptor(opcode)])
    assert host.step() == Progress.EXITED
    assert (host.control().error, host.control().last_opcode) == (2, opcode)


def test_an_opcode_that_only_a_card_has_is_named():
    host = start(Program("puller"))
    host.enqueue([Descriptor(0x17)])
    with pytest.raises(NotModelledError, match="opcode 0x17 of program puller"):
        host.wait()


@pytest.mark.parametrize(
    ("program", "words", "launch", "error"),
    [
        (SIMPLE, {0: 0, 1: 3}, Launch(15), 1),
        (SIMPLE, {1: 1}, Launch(0), 5),
        (SIMPLE, {1: 6}, Launch(5), 5),
        (SIMPLE, {}, Launch(7), 5),
        (SIMPLE, {}, Launch(15, idle_limit=0), 5),
        (SIMPLE, {}, Launch(15, cb_limit=0), 0),
        (triad(), {}, Launch(15, idle_limit=0), 7),
        (triad(), {}, Launch(15, cb_limit=0), 7),
        (triad(), {3: 1}, Launch(15), 7),
    ],
)
def test_launch_refusals(program, words, launch, error):
    host = Queue(open_device(), CORE)
    for word, value in words.items():
        poke(host, word, value)
    host.device.launch(CORE, program, launch)
    assert host.control().error == error
    assert host.step() == (Progress.EXITED if error else Progress.IDLE)


def test_a_triad_shows_its_state_only_in_the_status_slots():
    host = start(triad())
    host.enqueue([NOP._replace(a5=9), Descriptor(Opcode.STOP)])
    host.step()
    assert host.control().state == State.BOOT
    assert host.status(0, StatusWord.STATE) == State.IDLE
    assert host.device.read_word(CORE, Q + 0xE0) == 9
    host.step()
    assert {host.status(processor, StatusWord.STATE) for processor in range(5)} == {State.EXIT}
    assert host.device.read_word(CORE, Q + 0xE0) == 0


def test_the_simple_kernel_leaves_word_56_alone():
    host = start()
    host.send(NOP._replace(a5=9))
    host.wait()
    assert host.device.read_word(CORE, Q + 0xE0) == 0


def test_spin_limits():
    idle = start()
    assert idle.step() == Progress.IDLE
    idle.device.time_out(CORE)
    assert idle.control().error == ErrorCode.IDLE_TIMEOUT
    bounded = start()
    bounded.send(Descriptor(Opcode.SEM_WAIT, a0=WORD, a1=1, a2=1000))
    with pytest.raises(DeviceError, match="error 4"):
        bounded.wait()
    assert (bounded.control().error, bounded.control().tail) == (4, 0)


def test_cores_that_wait_for_each_other_are_a_deadlock():
    image = Image()
    cores = image.cores_for(SIMPLE, 2)
    for core, (x, y) in zip(cores, cores[::-1], strict=True):
        image.allocate_bytes("semaphore", 4, at=core, address=WORD, zero=True)
        image.send(core, Descriptor(Opcode.SEM_WAIT, a0=WORD, a1=1))
        image.send(core, Descriptor(Opcode.SEM_POST, a0=x, a1=y, a2=WORD, a3=1))
    image.wait()
    findings = open_device().run(image).findings
    assert [(f.kind, f.core, f.descriptor) for f in findings] == [("deadlock", c, 0) for c in cores]
    assert "0x26000, now 0, to reach 1" in findings[0].message


def test_work_after_a_stop_is_reported_and_not_passed():
    image = Image()
    core = image.load(SIMPLE)
    image.send(core, Descriptor(Opcode.STOP))
    image.send(core, NOP)
    assert only(open_device().run(image), "incomplete").descriptor == 1


@pytest.mark.parametrize("capacity", [2, 64])
def test_the_safe_host_waits_for_room_in_the_ring_and_the_slots(capacity):
    bench = Bench.make((1, 1, 1), capacity=capacity)
    for _ in range(70):
        bench.image.enqueue(bench.core, matmul.FAMILY, bench.block(), extension=bytes(128))
    device = bench.run()
    assert [trace.outcome for trace in device.traces] == ["completed"] * 70
    assert not kinds(device)


def test_an_image_may_grow_between_runs():
    bench = Bench.make()
    device = bench.send().run()
    bench.image.write(bench.a, -bench.image.uploaded(bench.a))
    bench.send()
    assert (bench.c.read(device.run(bench.image).check()) == bench.product).all()
    assert len(device.traces) == 2
    with pytest.raises(InputError, match="another image"):
        device.run(Image())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda host: Queue(host.device, OTHER, capacity=1), "power of two"),
        (lambda host: Queue(host.device, OTHER, capacity=12), "power of two"),
        (lambda host: Queue(host.device, OTHER, nonce=0), "nonce"),
        (lambda host: Queue(host.device, OTHER, nonce=0x7B1B1B1B), "nonce"),
        (lambda host: Queue(host.device, (64, 0)), r"\(64, 0\)"),
        (lambda host: host.enqueue([]), "cannot enqueue 0"),
        (lambda host: host.enqueue([NOP] * 17), "cannot enqueue 17"),
        (lambda host: host.write_parameters(64, bytes(64)), "slot 64"),
        (lambda host: host.write_parameters(768, bytes(64), cached=True), "slot 768"),
        (lambda host: host.launch(SIMPLE, idle_limit=0), "spin limit"),
        (lambda host: host.launch(SIMPLE, group_address=Q, member=256), "member 256"),
        (lambda host: host.launch(SIMPLE), "still running"),
        (lambda host: host.write_group(0), "1..256"),
        (lambda host: host.write_group(257), "1..256"),
        (lambda host: host.read_group(), "no group block"),
        (lambda host: host.status(5, StatusWord.STATE), "processor"),
    ],
)
def test_host_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call(start())
