"""The puller against the recorded results of upstream's C, and its hazards."""

import json

import numpy as np
import pytest

from tilewire.families import fill, pull, queue
from tilewire.families.descriptor import Descriptor
from tilewire.families.puller.blocks import RowCopy
from tilewire.families.puller.program import PROGRAM_ADDRESS, Entry, EntryKind
from tilewire.staging import BANKS, Image, puller
from tilewire_conformance.device import Queue
from tilewire_conformance.device.memory import Bank
from tilewire_conformance.models import open_device, run_op

CORE, BLOCK_ADDRESS = (60, 60), queue.slot_address(0)


@pytest.fixture(scope="module")
def recorded(golden):
    return dict(np.load(golden / "gdn_gate" / "puller.npz"))


def endpoint(xy):
    return xy & 0x3F, xy >> 16 & 0x3F


def dram_words(xy, address, count):
    return ((address + 4 * np.arange(count)) * 0x9E3779B1 + xy).astype("<u4")


def sources(opcode, block, program):
    """Where a row's movers may read: x, y, address and size."""
    if opcode == 0x17:
        yield *block[:3], block[6]
    starts = [n + 1 for n, word in enumerate(program) if word & 0xFF == 7] if opcode == 0x14 else []
    for words in [block] * (opcode == 0x15) + [program[n : n + 9] for n in starts]:
        if len(words) >= 9 and max(words[:2]) < 64 and words[8] < 1000:
            yield *words[:2], words[2] & ~31, 2048 * words[8]


def word_stores(writes):
    """Writes of any size as one (endpoint, address, value) for each word."""
    return [(at, start + 4 * n, int(w)) for at, start, words in writes for n, w in enumerate(words)]


@pytest.mark.parametrize("row", range(98))
def test_every_recorded_descriptor(recorded, row, monkeypatch):
    opcode, block, program = (
        recorded[name][row].tolist() for name in ("opcode", "block", "program")
    )
    device = open_device()
    ring = Queue(device, CORE).launch(puller.PROGRAM)
    device.write(CORE, PROGRAM_ADDRESS, recorded["program"][row])
    for xy, *control in recorded["targets"][row].tolist():
        device.write(endpoint(xy), queue.QUEUE_BASE + 16, np.array(control, "<u4"))
    for x, y, address, size_bytes in sources(opcode, block, program):
        device.write((x, y), address, dram_words(x | y << 16, address, size_bytes // 4))
    ring.send(Descriptor(opcode), block=recorded["block"][row].tobytes())

    writes, store = [], Bank.write

    def write(bank, address, data):
        (at,) = (place for place, own in device.banks.items() if own is bank)
        if at != CORE:
            writes.append((at, int(address), data.view("<u4")))
        store(bank, address, data)

    monkeypatch.setattr(Bank, "write", write)
    monkeypatch.setattr(Bank, "scatter", lambda b, at, data: list(map(b.write, at.tolist(), data)))
    device.finish()

    expected, flat = [], recorded["writes"][slice(*recorded["writes_at"][row : row + 2])].tolist()
    while flat:
        xy, address, count = flat[:3]
        expected.append((endpoint(xy), address, flat[3 : 3 + count]))
        flat = flat[3 + count :]
    assert word_stores(writes) == word_stores(expected)
    control = ring.control()
    assert control.completed_count == recorded["completed"][row]
    assert control.error == recorded["queue_error"][row]
    header = device.read_words(CORE, PROGRAM_ADDRESS, 16)
    assert header == recorded["header"][row].tolist()
    log = recorded["log"][slice(*recorded["log_at"][row : row + 2])].tolist()
    assert device.read_words(CORE, header[6], len(log)) == log


def pulled(*entries, capacity=16, oracles=False, **flags):
    """A puller that runs one segment, whose queue 0 is a second puller's."""
    image = Image()
    target, core = image.load(puller.PROGRAM), image.load(puller.PROGRAM)
    out = image.allocate_bytes("out", 64, at=BANKS[0], zero=True)
    block = fill.block(
        destination_x=out.x,
        destination_y=out.y,
        destination_address=out.address,
        size_bytes=64,
        value=7,
    )
    write = Entry(
        EntryKind.WRITE,
        {"xy": target[0] | target[1] << 16, "address": BLOCK_ADDRESS},
        fill.FAMILY.to_words(block),
    )
    segment = [write if entry == "write" else entry for entry in entries]
    program = puller.upload_program(
        image, core, {target: (queue.DEFAULT_NONCE, capacity)}, [segment]
    )
    image.enqueue(core, pull.FAMILY, pull.block(program_address=program.address, **flags))
    image.wait()
    return open_device(oracles=oracles).run(image), out, core


def ring(index=0, count=1):
    payload = list(Descriptor(fill.FAMILY.opcode, a0=BLOCK_ADDRESS)) * count
    return Entry(EntryKind.RING, {"target": 0, "index": index, "index_step": 0}, payload)


HEAD = Entry(EntryKind.HEAD, {"target": 0, "head": 1, "head_step": 0})
AWAIT = Entry(EntryKind.AWAIT, {"queue": 0, "count": 1, "count_step": 0})


@pytest.mark.parametrize("order", [("write", ring(), HEAD, AWAIT), (HEAD, ring(), "write", AWAIT)])
def test_a_head_goes_out_after_the_writes_around_it(order):
    device, out, _ = pulled(*order, oracles=True)
    assert device.findings == []
    assert out.read_bytes(device).view("<u4").tolist() == [7] * 16


@pytest.mark.parametrize(
    ("entries", "kind", "cause"),
    [
        ((ring(15, 2),), "pull-hazard", "beyond the ring"),
        ((ring()._replace(patches=[(8, 1)]),), "pull-hazard", "beyond the entry's payload"),
        ((ring(0, 0),), "pull-hazard", "no bytes"),
        (
            (ring(), HEAD, Entry(EntryKind.FLUSH), "write", AWAIT),
            "slot-overwritten",
            "parameter block",
        ),
        (("write", ring(), AWAIT), "refused", "AWAIT_TIMEOUT"),
    ],
)
def test_a_wrong_program_is_named(entries, kind, cause):
    assert [f for f in pulled(*entries)[0].findings if f.kind == kind and cause in f.message]


def test_the_judge_names_a_mask_that_is_not_the_rings():
    device, _, _ = pulled("write", ring(), HEAD, AWAIT, capacity=8, oracles=True)
    assert ["has mask 7" in finding.message for finding in device.findings] == [True]


def test_a_pull_is_not_said_to_hold_as_it_computes_nothing():
    copy_entry = Entry(EntryKind.ROW_COPY, RowCopy()._asdict())
    for entries, trusted in [
        ((), ()),
        ((copy_entry,), ("the rows that its ROWCOPY entries copy",)),
    ]:
        (verdict,) = pulled(*entries, oracles=True)[0].verdicts
        assert (verdict.status, verdict.summary) == ("skipped", "pull computes nothing")
        assert verdict.details == tuple(f"taken on trust: {what}" for what in trusted)


def test_decode_queue_explains_the_program(tilewire, tmp_path):
    device, _, core = pulled("write", ring(), AWAIT)
    device.read(core, 0, queue.L1_BYTES).tofile(tmp_path / "l1.bin")
    result = tilewire("decode", "queue", tmp_path / "l1.bin")
    assert result.exit_code == 1
    for text in ("error AWAIT_TIMEOUT", "RING target (1, 2), index=0, opcodes 0x16", "count=1"):
        assert text in " ".join(result.stdout.split())


def test_decode_queue_tells_a_fill_from_the_gate_op(tilewire, tmp_path):
    runs = {
        "fill": {"words": np.arange(16)},
        "gdn-gate": {"alpha": [[1.0]], "beta": [[1.0]], "a": [-1.0], "dt": [0.0]},
    }
    for name, arrays in runs.items():
        device = run_op(name, arrays).device
        (core,) = device.cores
        device.read(core, queue.QUEUE_BASE, queue.QUEUE_BYTES).tofile(tmp_path / "ring.bin")
        result = tilewire("decode", "queue", tmp_path / "ring.bin", "--format", "json")
        assert json.loads(result.stdout)[0]["descriptors"][0]["block"]["family"] == name
