"""`replay --device`: an image on another device, which here is our own, whole or damaged."""

import json
import re
import shlex
import socket
import sys
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest

from tests.conformance.device.bench import SIMPLE, Bench
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.staging import Image, save_image
from tilewire_conformance.hosting.link import PeerSocket
from tilewire_conformance.hosting.mirror import Mirror
from tilewire_conformance.hosting.remote import RemoteDevice
from tilewire_conformance.hosting.server import Server
from tilewire_conformance.models import Models, open_device, run_op
from tilewire_conformance.ops.deltanet.cases import delta_data

MODELS = Models()


def compared(image, *, models=MODELS, tolerance=None, **settings):
    """Run an image on the model and on a second device, which a thread serves."""
    ours, theirs = socket.socketpair()
    server = Server(PeerSocket(theirs), open_device(models=models, **settings), models.catalog)

    def serve():
        while server.answer():
            pass

    thread = Thread(target=serve)
    with theirs:
        thread.start()
        with ours:
            model = open_device()
            mirror = Mirror(model, RemoteDevice(PeerSocket(ours), 60), tolerance)
            model.journal = mirror.follow
            model.run(image)
            verdict = mirror.verdict()
        thread.join()
    return verdict


def damaged(family, damage):
    """Models in which `damage(job)` follows each descriptor of a family."""
    models = Models()
    kernel = models.kernel(family)

    def run(job):
        kernel.run(job)
        damage(job)

    models.own[family] = replace(models[family], kernel=kernel._replace(run=run))
    return models


def flip(job, endpoint, address):
    job.banks[endpoint].write(address, job.banks.read(endpoint, address, 1) ^ 1)


def delta():
    arrays = delta_data(96, 2, 1, 64)(np.random.default_rng(0))
    return run_op("gdnc-delta", arrays, options={"sub_chunks": False, "serialize": True}).image


@pytest.mark.parametrize("model", list(MODELS), ids=lambda model: model.name)
def test_our_own_device_agrees_on_every_family(model):
    case = next(case for case in model.cases if not case.real and not case.overrides)
    image = run_op(case.op, case.arrays(), options=case.options).image
    assert compared(image, seed=3).status == "holds"


def test_cores_that_wait_for_each_other_and_stop():
    image = Image()
    waiter, poster = image.load(SIMPLE), image.load(SIMPLE)
    word = image.allocate_bytes("word", 4, at=waiter, zero=True)
    image.send(waiter, Descriptor(Opcode.SEM_WAIT, a0=word.address, a1=1))
    image.send(waiter, Descriptor(Opcode.STOP))
    image.send(poster, Descriptor(Opcode.SEM_POST, a0=1, a1=2, a2=word.address, a3=1))
    image.wait()
    assert compared(image, seed=0).summary == "3 descriptors left the model's bytes"


def test_the_first_descriptor_and_element_are_named():
    """The state is updated in place, so the next descriptor would hide where it began."""
    image = delta()
    state = image.buffers["state"]
    address = state.address_of((1, 37, 5))
    models = damaged(
        "gdnc", lambda job: job.trace.index == 1 and flip(job, state.endpoint, address)
    )
    (found,) = compared(image, models=models, seed=0).findings
    assert (found.descriptor, found.field, found.address) == (1, "state", address)
    assert found.message.startswith("state[matrix 1, row 37, column 5]: the device has")
    assert compared(image, models=models, seed=0, tolerance=1e-5).status == "holds"


def test_a_tolerance_admits_another_precision_only_so_far():
    image = delta()
    tight, loose = (compared(image, seed=0, precision="tf32", tolerance=t) for t in (1e-6, 0.05))
    assert (tight.status, loose.status) == ("fails", "holds")
    (found,) = tight.findings
    assert found.descriptor == 0
    assert re.match(r"(y|state)\[matrix .*\]: the device has", found.message)


def test_a_stray_write_is_found_at_the_end():
    bench = Bench.make().send()
    models = damaged("matmul", lambda job: flip(job, bench.b.endpoint, bench.b.address_of((3, 40))))
    (found,) = compared(bench.image, models=models, seed=0).findings
    assert "b[row 3, column 40]" in found.message


def test_a_refusal_is_a_difference():
    models = damaged("matmul", lambda job: job.refuse("no"))
    (found,) = compared(Bench.make().send().image, models=models, seed=0).findings
    assert found.message == "the model completes it, and the device exits with error 7"


@pytest.fixture
def replay(tilewire, tmp_path):
    save_image(Bench.make().send().image, tmp_path / "p.twi")
    return lambda command, *options: tilewire(
        "replay", tmp_path / "p.twi", "--device", shlex.join([sys.executable, *command]), *options
    )


def test_the_command_reaches_our_served_device(replay):
    result = replay(["-m", "tilewire", "host", "--serve"], "--format", "json")
    assert result.exit_code == 0 and json.loads(result.stdout)["device"]["status"] == "holds"


PRELUDE = """
import os, socket, struct, time
link = socket.socket(fileno=int(os.environ["TILEWIRE_FD"]))
def serve(read):
    while request := link.recv(28, socket.MSG_WAITALL):
        _, verb, x, y, address, size = struct.unpack("<4sIIIQI", request)
        data = read(size) if verb == 1 else link.recv(size, socket.MSG_WAITALL)[:0]
        link.sendall(struct.pack("<4sII", b"TWD1", 0, len(data)) + data)
"""


@pytest.mark.parametrize(
    ("code", "seconds", "status", "words"),
    [
        ("os._exit(4)", 60, 2, "exited with status 4 before it answered a write of 64 bytes"),
        ("time.sleep(600)", 0.2, 2, "gave no answer within 0.2 s"),
        ("link.send(b'Welcome!'); time.sleep(600)", 60, 2, "starts with b'Welc'"),
        (
            "link.send(b'TWD1\\1\\0\\0\\0\\7\\0\\0\\0no card'); time.sleep(600)",
            60,
            2,
            "error: no card",
        ),
        ("serve(lambda size: b'')", 60, 2, "with 0 bytes, not 64"),
        ("serve(lambda size: b'\\5\\0\\1Q' * (size // 4))", 60, 1, "the device exits with error"),
    ],
)
def test_a_broken_device_program_gets_a_clear_report(replay, code, seconds, status, words):
    result = replay(["-ISc", PRELUDE + code], "--timeout", seconds)
    assert result.exit_code == status and words in result.output


def test_descriptors_that_a_core_sends_are_compared_too():
    case = MODELS["pull"].case("pull/twice-round-the-ring")
    result = run_op(case.adapted(MODELS.op(case.op), "fp32"), case.arrays(), options=case.options)
    for seed in (0, 3):
        summary = compared(result.image, seed=seed).summary
        assert summary == f"{len(result.device.traces)} descriptors left the model's bytes"
    *_, sent = (trace for trace in result.device.traces if trace.name != "pull")
    _, _, endpoint, runs = sent.accesses[-1]
    models = damaged(
        sent.name,
        lambda job: flip(job, endpoint, runs[0][0]) if job.trace.index == sent.index else None,
    )
    assert compared(result.image, models=models, seed=0).findings[0].address == runs[0][0]


def test_a_device_that_completes_with_an_error_differs():
    models = damaged("gdnc", lambda job: flip(job, job.core, 0x170024))
    (found,) = compared(delta(), models=models, seed=0).findings
    assert (found.descriptor, found.field) == (0, "error") and "with error 1" in found.message
