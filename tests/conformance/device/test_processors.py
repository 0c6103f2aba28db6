"""The five processors of a core do not all do the same, and `decode queue` knows it."""

import json
import struct

import pytest

from tests.conformance.device.bench import NOP, SIMPLE, Bench, block_for, kinds, triad
from tilewire.families import eltwise, embedding, matmul, norm_role
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.families.queue import QUEUE_BASE, State, StatusWord
from tilewire.staging import Image, Program
from tilewire.staging import eltwise as eltwise_stager
from tilewire_conformance.device import Queue
from tilewire_conformance.models import open_device

CORE, OTHER = (3, 3), (4, 3)
EXIT, WAITING = State.EXIT, State.CB_WAIT_FRONT


def slots(host, word=StatusWord.STATE):
    return [host.status(processor, word) for processor in range(5)]


@pytest.fixture
def diagnosis(tilewire):
    def run(host, *options, pokes=()):
        region = bytearray(host.device.read(host.core, QUEUE_BASE, 0x10000).tobytes())
        for offset, value in dict(pokes).items():
            struct.pack_into("<I", region, offset, value)
        result = tilewire("decode", "queue", "-", "--format", "json", *options, input=bytes(region))
        return {
            p["name"]: f"{p['meaning']} {p['remedy']}"
            for p in json.loads(result.stdout)[0]["problems"]
        }

    return run


@pytest.fixture
def refused():
    host = Queue(open_device(), CORE).launch(triad())
    host.submit(matmul.FAMILY, matmul.Block())
    host.step()
    return host


def test_after_the_readers_refusal_the_others_wait_for_a_stop(refused, diagnosis):
    assert slots(refused) == [EXIT, *[WAITING] * 4]
    assert list(diagnosis(refused)) == ["kernel-error", "processors-still-running"]
    refused.request_stop()
    refused.device.finish()
    assert (slots(refused), slots(refused, StatusWord.ERROR)) == ([EXIT] * 5, [7, 0, 0, 0, 0])
    Queue(refused.device, CORE).launch(triad())
    assert "launch-too-early" not in kinds(refused.device)


def test_their_spin_limit_leaves_error_6_which_is_no_second_fault(refused, diagnosis):
    refused.device.time_out(CORE)
    assert (slots(refused), slots(refused, StatusWord.ERROR)) == ([EXIT] * 5, [7, 6, 6, 0, 0])
    assert list(diagnosis(refused)) == ["kernel-error"]


def test_a_launch_while_they_wait_is_a_finding(refused):
    Queue(refused.device, CORE).launch(triad())
    assert "launch-too-early" in kinds(refused.device)


def test_no_relaunch_is_advised_while_the_tail_is_ahead(diagnosis):
    bench = Bench.make((1, 1, 1))
    host = Queue(bench.run(), CORE).launch(triad())
    host.write_pull_table([CORE, OTHER])
    host.submit(matmul.FAMILY, block_for(bench.a, bench.b, bench.c), a3=2, a4=1)
    host.step()
    host.request_stop()
    host.step()
    assert (host.control().tail, host.control().completed_count) == (1, 0)
    advice = diagnosis(host)["stop-requested"]
    assert "Initialise the queue again" in advice
    assert "resumes" not in advice


def test_a_stop_during_a_pull_is_no_error_outside_matmul():
    image = Image()
    eltwise_stager.stage(image, "silu", image.upload("x", [[1.0]], "bf16"))
    device = open_device().run(image)
    (trace,) = device.traces
    host = device.queues[trace.core]
    host.write_pull_table([trace.core, OTHER])
    host.submit(eltwise.FAMILY, trace.block, a3=2, a4=5)
    host.step()
    assert host.status(1, StatusWord.STATE) == State.SEM_WAIT
    host.request_stop()
    host.step()
    assert (slots(host), slots(host, StatusWord.ERROR)) == ([EXIT] * 5, [0] * 5)


def test_the_memory_program_has_two_processors(diagnosis):
    build = next(iter(embedding.BUILDS.values()))
    host = Queue(open_device(), CORE).launch(Program("memory", {embedding.FAMILY: build}))
    host.send(NOP)
    host.wait()
    assert slots(host) == [State.IDLE, State.IDLE, 0, 0, 0]
    assert diagnosis(host) == diagnosis(host, "--program", "memory") == {}


def test_the_simple_kernel_writes_its_slot_at_boot_and_exit_only():
    host = Queue(open_device(), CORE).launch(SIMPLE)
    host.send(NOP)
    host.wait()
    assert (slots(host), host.status(0, StatusWord.CURSOR)) == ([State.BOOT, 0, 0, 0, 0], 0)
    assert host.control().state == State.IDLE
    host.send(Descriptor(Opcode.STOP))
    host.wait()
    assert (slots(host)[0], host.status(0, StatusWord.CURSOR)) == (EXIT, 2)


def test_only_the_reader_shows_a_semaphore_wait():
    host = Queue(open_device(), CORE).launch(triad())
    host.send(Descriptor(Opcode.SEM_WAIT, a0=0x26000, a1=1))
    host.step()
    assert slots(host) == [State.SEM_WAIT, *[State.IDLE] * 4]


@pytest.mark.parametrize("left_over", [0, 0xDEADBEEF])
def test_a_processor_that_never_ran_is_found_with_no_poison(diagnosis, left_over):
    host = Queue(open_device(), CORE)
    assert slots(host) == [0] * 5
    host.launch(triad()).send(NOP)
    found = diagnosis(host, pokes={0x40 + 32 * 3: left_over})
    assert "The math never ran" in found["processor-never-started"]


def test_the_norm_roles_reason_is_read_from_word_12(diagnosis):
    host = Queue(open_device(), CORE).launch(triad())
    host.submit(norm_role.FAMILY, norm_role.block(step=3, tile_cols=160, owned_cols=20))
    host.step()
    assert "BAD_STEP" in diagnosis(host, pokes={4 * 9: 7, 4 * 12: 3})["kernel-error"]
