"""`tilewire decode queue`, on regions dumped from the device model."""

import json
import struct

import pytest

from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.staging import BANKS, Program
from tilewire_conformance.device import Queue
from tilewire_conformance.models import open_device

CORE, OTHER, Q = (1, 2), (2, 2), 0x170000
NOP = Descriptor(Opcode.NOP)
BUILD = "rtriad,a_pages=8,b_pages=8"
PROGRAM = Program("matmul", {matmul.FAMILY: matmul.FAMILY.resolve_build(BUILD)})
PRODUCT = matmul.block(
    tile_rows=1,
    tile_inner=2,
    tile_cols=1,
    **{f"{name}_{axis}": BANKS[0][n] for name in "abc" for n, axis in enumerate("xy")},
    a_address=0x10000,
    b_address=0x20000,
    c_address=0x30000,
)


@pytest.fixture
def ring():
    return Queue(open_device(), CORE, capacity=8).launch(PROGRAM)


def dumped(ring, address=Q, size_bytes=0x10000, *, steps=12):
    for _ in range(steps):
        ring.step()
    return ring.device.read(CORE, address, size_bytes).tobytes()


def poked(region, **words):
    """With `at_10=1`, the word at offset 0x10 set to 1."""
    region = bytearray(region)
    for name, value in words.items():
        struct.pack_into("<I", region, int(name.removeprefix("at_"), 16), value)
    return bytes(region)


@pytest.fixture
def decode(tilewire):
    def run(region, *options):
        result = tilewire("decode", "queue", "-", "--format", "json", *options, input=region)
        (record,) = json.loads(result.stdout)
        text = tilewire("decode", "queue", "-", *options, input=region)
        causes = [problem["name"] for problem in record["problems"]]
        assert text.exit_code == result.exit_code
        assert not causes or (result.exit_code, f"likely cause: {causes[0]}" in text.stdout) == (
            1,
            True,
        )
        return record | {"status": result.exit_code, "text": text.stdout, "causes": causes}

    return run


def progress(record):
    return [(entry["number"], entry["name"], entry["progress"]) for entry in record["descriptors"]]


def test_a_finished_ring_that_has_wrapped(ring, decode):
    for _ in range(10):
        ring.send(NOP)
    ring.submit(matmul.FAMILY, PRODUCT)
    record = decode(dumped(ring))
    assert (record["status"], record["causes"], record["program"]) == (0, [], "matmul")
    assert progress(record) == [(n, "nop", "done") for n in range(3, 10)] + [(10, "matmul", "done")]
    assert record["descriptors"][-1]["block"]["fields"] == PRODUCT._asdict()
    assert "tile_inner" not in record["text"]
    assert "tile_inner" in decode(dumped(ring), "--show", "all")["text"]


def test_a_refused_block_is_blamed_by_rule(ring, decode):
    ring.send(NOP)
    ring.submit(matmul.FAMILY, PRODUCT._replace(column_block=8))
    ring.send(NOP)
    region = dumped(ring)
    record = decode(region)
    assert progress(record) == [(0, "nop", "done"), (1, "matmul", "refused"), (2, "nop", "pending")]
    assert (record["state"], record["error"]) == ("EXIT", "BAD_PARAMETERS")
    assert "--build" in record["problems"][0]["remedy"]
    assert "pass-fits-dst" in decode(region, "--build", BUILD)["problems"][0]["remedy"]


def test_an_opcode_of_another_program(ring, decode):
    ring.send(Descriptor(0x16, a0=0x179000))
    region = dumped(ring)
    record = decode(region)
    assert (record["error"], progress(record)) == (
        "BAD_OPCODE",
        [(0, "gdn-gate or fill", "refused")],
    )
    assert progress(decode(region, "--program", "puller"))[0][1] == "fill"


def test_a_norm_role_block_is_told_from_a_reduce_block(ring, decode):
    ring.send(Descriptor(Opcode.REDUCE), block=struct.pack("<I60x", 0x4E524C31))
    ring.send(Descriptor(Opcode.REDUCE), block=bytes(64))
    entries = decode(dumped(ring))["descriptors"]
    assert [(e["name"], e["block"] is None) for e in entries] == [
        ("norm-role", False),
        ("reduce", False),
    ]


def semaphore(ring):
    ring.send(Descriptor(Opcode.SEM_WAIT, a0=0x26000, a1=1))


def starved(ring):
    ring.submit(matmul.FAMILY, PRODUCT, a1=1)


def stopped(ring):
    ring.send(NOP)
    ring.request_stop()


def after_stop(ring):
    ring.enqueue([Descriptor(Opcode.STOP), NOP])


def precondition(ring):
    ring.require(Queue(ring.device, OTHER).launch(PROGRAM), 3)
    ring.send(NOP)


def pull(ring):
    Queue(ring.device, OTHER).launch(PROGRAM)
    ring.write_pull_table([CORE, OTHER])
    ring.submit(matmul.FAMILY, PRODUCT, a3=2, a4=5)


def pull_with_no_table(ring):
    ring.submit(matmul.FAMILY, PRODUCT, a3=2, a4=5)


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (semaphore, "semaphore-wait"),
        (starved, "reader-starved"),
        (stopped, "stop-requested"),
        (after_stop, "published-after-stop"),
        (precondition, "precondition-wait"),
        (pull, "pull-wait"),
        (pull_with_no_table, "processor-error"),
    ],
)
def test_the_likely_cause_of_a_hang(ring, decode, scene, cause):
    scene(ring)
    assert decode(dumped(ring))["causes"][0] == cause


def test_a_kernel_that_never_ran(decode):
    ring = Queue(open_device(), CORE)
    ring.enqueue([NOP])
    assert decode(dumped(ring, steps=0))["causes"] == ["never-started"]


def test_an_overrun(ring, decode):
    ring.enqueue([NOP] * 8)
    ring.enqueue([NOP])
    assert decode(dumped(ring, steps=0))["causes"][0] == "ring-overrun"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ({"at_0": 0}, "bad-magic"),
        ({"at_4": 12}, "bad-capacity"),
        ({"at_4": 1 << 31}, "ring-overlaps-sidecar"),
        ({"at_8": 3, "at_c": 3, "at_14": 3}, "not-published"),
        ({"at_8": 5}, "stale-descriptor"),
        ({"at_c": 9}, "counters-out-of-order"),
        ({"at_18": 77}, "wrong-token"),
        ({"at_24": 3}, "kernel-error"),
        ({"at_80": 0x7B1B1B1B}, "processor-never-started"),
        ({"at_c": 3, "at_14": 3}, "in-progress"),
        ({"at_c": 3, "at_14": 3, "at_60": 0x51010006}, "buffer-wait"),
    ],
)
def test_damage(ring, decode, words, cause):
    ring.enqueue([NOP] * 4)
    assert decode(poked(dumped(ring), **words))["causes"][0] == cause


def test_counters_that_have_wrapped(ring, decode):
    region = poked(dumped(ring), at_8=1, at_c=2**32 - 1, at_14=2**32 - 1)
    last = progress(decode(region))[-3:]
    assert [(n, state) for n, _, state in last] == [
        (2**32 - 2, "done"),
        (2**32 - 1, "pending"),
        (0, "pending"),
    ]


def test_a_reused_slot_is_not_shown_as_the_old_block(ring, decode):
    ring.enqueue(
        [Descriptor(Opcode.MATMUL, a0=ring.write_parameters(0, matmul.encode(PRODUCT)))] * 2
    )
    first, second = decode(dumped(ring))["descriptors"]
    assert (first["block"], "descriptor 1" in first["remark"]) == (None, True)
    assert second["block"]["fields"] == PRODUCT._asdict()


def gdb(ring, address, size_bytes):
    rows = struct.iter_unpack("<4I", dumped(ring, address, size_bytes))
    return "".join(
        f"{address + 16 * n:#x}:\t" + "\t".join(f"{word:#010x}" for word in row) + "\n"
        for n, row in enumerate(rows)
    )


def test_a_paste_of_some_parts_or_all_of_l1(ring, decode):
    ring.submit(matmul.FAMILY, PRODUCT)
    semaphore(ring)
    expected = [(0, "matmul", "done"), (1, "sem-wait", "pending")]
    whole = decode(dumped(ring, 0, 0x180000))
    assert (progress(whole), "it holds 0" in whole["problems"][0]["meaning"]) == (expected, True)
    assert progress(decode(dumped(ring, Q - 64, 0x400), "--base", hex(Q - 64))) == expected

    parts = gdb(ring, Q, 64) + "(gdb) x/16xw 0x170100\n" + gdb(ring, Q + 0x100, 64)
    assert "not in the dump" in decode(parts)["descriptors"][0]["remark"]
    record = decode(gdb(ring, Q + 0x9000, 64) + parts)
    assert progress(record) == expected
    assert record["descriptors"][0]["block"]["fields"] == PRODUCT._asdict()


def test_a_dump_with_no_control_block(ring, tilewire):
    result = tilewire("decode", "queue", "-", input=gdb(ring, Q + 0x100, 64))
    assert (result.exit_code, "lacks the control block" in result.stderr) == (2, True)
