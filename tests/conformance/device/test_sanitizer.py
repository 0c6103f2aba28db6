"""Each finding beside the correct program that it is one step from."""

import struct

import numpy as np
import pytest

from tests.conformance.device.bench import NOP, SIMPLE, Bench, block_for, kinds, only, triad
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.staging import BANKS, Image
from tilewire.staging import matmul as stager
from tilewire_conformance.device import DeviceError, Queue
from tilewire_conformance.models import open_device

TILE = 2048


def place(finding):
    return finding.descriptor, finding.field, finding.endpoint, finding.address


def test_a_correct_program_raises_nothing():
    bench = Bench.make().send()
    assert (bench.c.read(bench.run().check()) == bench.product).all()


def test_a_read_of_bytes_never_written():
    bench = Bench.make()
    bench.a = bench.image.allocate("half", (64, 64), "bf16")
    bench.image.write_bytes(bench.a, bytes(3 * TILE + 10))
    bench.image.send(bench.core, NOP)
    device = bench.send().run()
    assert kinds(device) == {"never-written"}
    assert place(device.findings[0]) == (1, "a_address", BANKS[0], bench.a.address + 3 * TILE + 10)
    with pytest.raises(DeviceError, match=r"core \(1, 2\), descriptor 1, a_address, 0x1"):
        device.check()


def test_an_access_past_its_allocation():
    bench = Bench.make()
    device = bench.send(words={"a2": 3}).run()
    assert kinds(device) == {"outside-allocation"}
    assert place(device.findings[0]) == (0, "c_address", BANKS[2], bench.c.end)


def test_an_access_into_another_operand():
    bench = Bench.make()
    after = bench.image.allocate("next", (32, 32), "bf16", at=BANKS[2], address=bench.c.end + 64)
    found = only(bench.send(words={"a2": 3}).run(), "other-operand")
    assert (found.address, "into next" in found.message) == (after.address, True)


def test_an_address_in_no_allocation():
    found = only(Bench.make().send(c_address=0x40).run(), "outside-allocation")
    assert place(found) == (0, "c_address", BANKS[2], 0x40)


def test_a_wrong_bank():
    bench = Bench.make()
    found = only(bench.send(c_y=BANKS[0][1]).run(), "wrong-bank")
    assert place(found) == (0, "c_address", BANKS[0], bench.c.address)
    assert f"c has this address in {BANKS[2]}" in found.message


def test_a_wrong_tile_format():
    bench = Bench.make(program=triad("rtriad_bfp8"))
    device = bench.send().run()
    assert kinds(device) == {"wrong-format"}
    assert "read as bfp8 tiles, and b holds bf16" in device.findings[0].message


@pytest.mark.parametrize(("offset", "cause"), [(32, "not 64-aligned"), (64, "middle of a tile")])
def test_misalignment(offset, cause):
    bench = Bench.make()
    device = bench.send(tile_rows=1, a_address=bench.a.address + offset).run()
    assert cause in only(device, "misaligned").message


@pytest.mark.parametrize("same_core", [False, True])
@pytest.mark.parametrize("second_from", [1, 2])
def test_overlapping_slices(same_core, second_from):
    bench = Bench.make((2, 1, 4))
    other = bench.core if same_core else bench.image.load(triad())
    bench.send(tile_cols=2, words={"a2": 4})
    start = bench.c.address + second_from * TILE
    device = bench.send(core=other, tile_cols=2, c_address=start, words={"a2": 4}).run()
    if second_from == 2:
        assert not device.findings
    else:
        assert kinds(device) == {"overlapping-slices"}
        assert (device.findings[0].core, device.findings[0].address) == (other, start)


@pytest.mark.parametrize("same_core", [False, True])
@pytest.mark.parametrize("awaited", [False, True])
def test_a_result_is_read_only_after_an_await(same_core, awaited):
    bench = Bench.make().send()
    if awaited:
        bench.image.wait()
    core = bench.core if same_core else bench.image.load(triad())
    out = bench.image.allocate("out", (64, 64), "bf16")
    bench.image.enqueue(core, matmul.FAMILY, block_for(bench.c, bench.b, out))
    device = bench.run()
    assert kinds(device) == (set() if awaited else {"unordered-read"})
    if not awaited:
        assert place(device.findings[0])[1:] == ("a_address", BANKS[2], bench.c.address)


def test_a_race_is_found_whichever_side_the_model_runs_first():
    bench = Bench.make()
    bench.image.write(bench.c, bench.product)
    consumer = bench.image.load(triad())
    bench.send()
    out = bench.image.allocate("out", (64, 64), "bf16")
    bench.image.enqueue(consumer, matmul.FAMILY, block_for(bench.c, bench.b, out))
    bench.image.wait([consumer])
    assert only(bench.run(), "unordered-write").core == bench.core


def test_a_race_is_remembered_across_waits_for_other_work():
    bench = Bench.make().send()
    consumer, bystander = bench.image.load(triad()), bench.image.load(SIMPLE)
    out = bench.image.allocate("out", (64, 64), "bf16")
    bench.image.enqueue(consumer, matmul.FAMILY, block_for(bench.c, bench.b, out))
    bench.image.wait([bench.core])
    for _ in range(200):
        bench.image.send(bystander, NOP)
    bench.image.wait([bystander])
    assert kinds(bench.run()) == {"unordered-read"}


def test_a_semaphore_orders_two_cores():
    bench = Bench.make()
    (x, y) = consumer = bench.image.load(triad())
    out = bench.image.allocate("out", (64, 64), "bf16")
    word = bench.image.allocate_bytes("semaphore", 4, at=consumer, zero=True).address
    bench.image.send(consumer, Descriptor(Opcode.SEM_WAIT, a0=word, a1=1))
    bench.image.enqueue(consumer, matmul.FAMILY, block_for(bench.c, bench.b, out))
    bench.send().image.send(bench.core, Descriptor(Opcode.SEM_POST, a0=x, a1=y, a2=word, a3=1))
    bench.image.wait([consumer])
    assert not bench.run().findings


@pytest.mark.parametrize("awaited", [False, True])
def test_the_host_may_not_change_an_input_under_a_pending_descriptor(awaited):
    bench = Bench.make().send()
    if awaited:
        bench.image.wait()
    bench.image.write(bench.a, np.zeros((64, 64)))
    assert kinds(bench.run()) == (set() if awaited else {"unordered-read"})


@pytest.mark.parametrize("has_run", [False, True])
def test_a_ring_entry_overwritten_while_pending(has_run):
    host = Queue(open_device(), (1, 2), capacity=2).launch(SIMPLE)
    host.enqueue([NOP, NOP])
    if has_run:  # the model got there first, but the host has not looked
        host.step()
    host.enqueue([NOP])
    found = only(host.device.finish(), "ring-overwritten")
    assert (found.core, found.descriptor, found.address) == ((1, 2), 0, 0x170100)


@pytest.mark.parametrize("awaited", [False, True])
def test_a_parameter_slot_overwritten_while_pending(awaited):
    bench = Bench.make()
    host = bench.run().queues[bench.core]
    raw = matmul.encode(bench.block())
    host.enqueue([Descriptor(Opcode.MATMUL, a0=host.write_parameters(3, raw))])
    if awaited:
        host.wait()
    host.write_parameters(3, raw)
    found = [(f.kind, f.descriptor, f.address) for f in host.device.finish().findings]
    assert found == ([] if awaited else [("slot-overwritten", 0, 0x1790C0)])


def test_a_head_that_passes_entries_that_were_not_rewritten():
    host = Queue(open_device(), (1, 2), capacity=2).launch(SIMPLE)
    host.enqueue([NOP, NOP])
    host.wait()
    host.device.write(host.core, 0x170008, struct.pack("<I", 3))
    assert only(host.device.finish(), "stale-entry").descriptor == 2


def test_a_ring_that_runs_into_the_sidecar():
    assert not Queue(open_device(), (1, 2), capacity=64).device.findings
    assert only(Queue(open_device(), (1, 2), capacity=128).device, "ring-overwritten").address == (
        0x170900
    )


def test_a_descriptor_that_writes_into_the_queue_region():
    host = Queue(open_device(), (1, 2)).launch(SIMPLE)
    host.send(Descriptor(Opcode.WRITE_WORD, a0=0x1700E0, a1=1))
    assert place(only(host.device.finish(), "queue-overwritten")) == (0, "a0", (1, 2), 0x1700E0)


def test_a_block_that_was_never_written():
    host = Queue(open_device(), (1, 2)).launch(triad())
    host.send(Descriptor(Opcode.MATMUL, a0=0x179040))
    assert only(host.device.finish(), "never-written").address == 0x179040


def test_stagers_compose_over_many_cores_with_no_finding():
    bench = Bench.make((2, 4, 4), weights="bfp8")
    image, x, expected = bench.image, bench.a, bench.image.uploaded(bench.a)
    shuffle = np.eye(128)[np.random.default_rng(0).permutation(128)]
    weights = image.upload("shuffle", shuffle, "bfp4", column_major=True)
    for layer in range(6):
        x = stager.stage(image, x, weights, cores=1 + layer % 4, a_reuse=layer % 2 == 1)
        expected = expected @ shuffle
    assert (x.read(bench.run().check()) == expected).all()


@pytest.mark.parametrize(("size_bytes", "found"), [(64, set()), (80, {"outside-allocation"})])
def test_a_copy_that_runs_out_of_its_allocation(size_bytes, found):
    image = Image()
    (x, y) = core = image.load(SIMPLE)
    source = image.upload_bytes("source", bytes(128), at=core)
    target = image.allocate_bytes("target", 64, at=core)
    words = {"a2": target.address, "a3": source.address, "a4": size_bytes}
    image.send(core, Descriptor(Opcode.L1_COPY, a0=x, a1=y, **words))
    assert kinds(open_device().run(image)) == found


@pytest.mark.parametrize(
    ("rows", "band", "fields", "dropped"),
    [
        (16, 0, {}, None),
        (17, 0, {"full_height": 1}, "rows 16..16"),
        (48, 0, {}, "rows 16..31"),
        (48, 1, {}, None),
        (50, 1, {}, "rows 48..49"),
    ],
)
def test_row0_over_live_rows_in_any_band(rows, band, fields, dropped):
    bench = Bench.make((1, 2, 1))
    whole = bench.image.upload("x", np.ones((rows, 64)), "bf16")
    bench.a = whole.view((32, 64), first_tile=2 * band)
    messages = [f.message for f in bench.send(pipelined=1, row0=1, **fields).run().findings]
    assert messages == ([f"row0 drops {dropped} of x"] if dropped else [])
