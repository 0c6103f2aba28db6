"""What can be told about a host that declares no buffers, and what is said to be unknown."""

import json

import numpy as np
import pytest

from tests.conformance.device.bench import NOP, SIMPLE
from tilewire import CannotCheckError
from tilewire.families import eltwise
from tilewire.families.queue import DRAM_BANK_BYTES
from tilewire.staging import BANKS, Image, save_image
from tilewire.staging import eltwise as stager
from tilewire.staging.image import Enqueue, Write
from tilewire_conformance.device import Queue
from tilewire_conformance.hosting.session import record_run
from tilewire_conformance.models import open_device

CORE, WRONG_BANK = (1, 2), BANKS[5]


class Host:
    """Computes y = silu(x) and z = silu(y), after it has filled y and z. It declares nothing."""

    def __init__(self, filler=bytes(4)):
        image = Image()
        self.y = stager.stage(image, "silu", image.upload("x", np.ones((32, 32)), "bf16"))
        self.z = stager.stage(image, "silu", self.y)
        self.device = open_device(oracles=True, seed=0)
        self.device.sanitizer.allows_undeclared = True
        self.recording = record_run(self.device)
        self.queue = Queue(self.device, CORE).launch(image.programs[CORE])
        for step in image.steps:
            if isinstance(step, Write):
                self.device.write(*step)
        for buffer in (self.y, self.z):
            self.device.write(buffer.endpoint, buffer.address, filler * (buffer.size_bytes // 4))
        self.blocks = [eltwise.decode(s.block) for s in image.steps if isinstance(s, Enqueue)]

    def compute(self, which, bank=None, **fields):
        if bank:
            fields.update(output_x=bank[0], output_y=bank[1])
        self.queue.submit(eltwise.FAMILY, self.blocks[which]._replace(**fields))
        assert any(self.queue.control().completed_count == self.queue.head for _ in range(100))
        return self

    def read(self, buffer, bank=None):
        self.device.read(bank or buffer.endpoint, buffer.address, buffer.size_bytes)
        return self

    def findings(self):
        return [(f.kind, f.descriptor, f.endpoint) for f in self.device.finish().findings]


@pytest.fixture
def replay(tilewire, tmp_path):
    def run(host, *options):
        save_image(host.recording, tmp_path / "run.twi")
        return tilewire("replay", tmp_path / "run.twi", "--oracles", "--no-trace", *options)

    return run


def test_a_correct_host_passes_and_is_told_what_was_not_checked(replay):
    host = Host().compute(0).compute(1)
    result = replay(host.read(host.z))
    assert result.exit_code == 0
    assert result.stdout.splitlines()[-1] == (
        "not checked: no buffer was declared, so no operand's bounds, bank or format was checked"
    )


@pytest.mark.parametrize("filler", [bytes(4), b"\xef\xbe\xad\xde"])
def test_a_result_that_the_host_reads_from_another_bank_is_a_finding(replay, filler):
    host = Host(filler).compute(0).compute(1, WRONG_BANK)
    assert host.read(host.z).findings() == [("wrong-bank", 1, WRONG_BANK)]
    result = replay(host)
    assert result.exit_code == 1
    assert f"the host reads the same addresses in {host.z.endpoint}" in result.stdout


def test_a_wrong_bank_is_found_even_if_the_host_cleared_that_bank_too():
    host = Host()
    host.device.clear(WRONG_BANK, 0, 1 << 28)
    host.compute(0).compute(1, WRONG_BANK)
    assert host.read(host.z).findings() == [("wrong-bank", 1, WRONG_BANK)]


def test_filler_that_a_descriptor_reads_in_place_of_an_output_is_no_pass(replay):
    host = Host().compute(0, WRONG_BANK).compute(1)
    assert host.read(host.z).findings() == []
    with pytest.raises(CannotCheckError, match="declare the buffers"):
        host.device.check()
    result = replay(host, "--format", "json")
    (found,) = json.loads(result.stdout)["undeclared"]["findings"]
    assert (result.exit_code, found["kind"], found["descriptor"]) == (2, "wrong-bank", 0)


def test_an_output_that_nothing_reads_is_named_and_is_no_finding(replay):
    host = Host().compute(0).compute(1, WRONG_BANK)
    result = replay(host)
    assert result.exit_code == 0
    assert "nothing reads 1 of the 2 outputs, the first being output of descriptor 1" in (
        result.stdout
    )


def test_a_host_may_read_the_same_addresses_of_both_banks():
    host = Host().compute(0).compute(1, WRONG_BANK)
    assert host.read(host.z).read(host.z, WRONG_BANK).findings() == []


def test_a_host_may_check_its_filler_before_the_run():
    host = Host()
    assert host.read(host.z).compute(0).compute(1, WRONG_BANK).findings() == []


def test_a_host_may_read_its_own_data_at_the_addresses_of_an_output():
    host = Host()
    host.device.write(host.z.endpoint, host.z.address, np.arange(512, dtype="<u4"))
    assert host.compute(0).compute(1, WRONG_BANK).read(host.z).findings() == []


def test_an_output_past_the_end_of_a_core_needs_no_declaration_to_be_found():
    host = Host().compute(0, CORE, output_address=DRAM_BANK_BYTES // 2)
    assert host.findings() == [("outside-allocation", 0, CORE)]


def test_replay_saves_outputs_that_lie_in_no_buffer(replay, tmp_path):
    host = Host().compute(0)
    assert replay(host, "-o", tmp_path / "out.npz").exit_code == 0
    saved = np.load(tmp_path / "out.npz")[f"{host.y.x},{host.y.y},{host.y.address:#x}"]
    assert host.y.unpack(saved) == pytest.approx(1 / (1 + np.exp(-1)), abs=4e-3)


def test_a_recording_still_shows_work_for_a_core_that_was_never_launched(replay):
    host = Host()
    Queue(host.device, (5, 5)).launch(SIMPLE).send(NOP)
    Queue(host.device, (6, 6)).enqueue([NOP])
    result = replay(host)
    assert result.exit_code == 1 and "no kernel was launched here" in result.stdout
