"""Posts, pulls and preconditions, and the incidents that upstream had with them."""

import struct

import pytest

from tests.conformance.device.bench import NOP, SIMPLE, Bench, block_for, kinds, only, triad
from tilewire.families import matmul, queue
from tilewire.families.queue import StatusWord
from tilewire_conformance.device import DeviceError, Progress, Queue
from tilewire_conformance.models import open_device

CORES = [(3, 3), (4, 3), (5, 3)]
WORD_56 = 0x1700E0


@pytest.fixture
def group():
    """Three matmul cores, and a block for each that writes its own column of C."""
    bench = Bench.make((1, 1, 3))
    device = bench.run()
    hosts = [Queue(device, core, nonce=core[0]).launch(triad()) for core in CORES]
    hosts[0].write_pull_table(CORES)
    columns = [[t.view((32, 32), first_tile=n) for t in (bench.b, bench.c)] for n in range(3)]
    return bench, hosts, [block_for(bench.a, *column) for column in columns]


def test_members_post_their_sequence_and_token():
    device = open_device()
    hosts = [Queue(device, core, nonce=core[0]) for core in CORES]
    address = hosts[0].write_group(3)
    for member, host in enumerate(hosts):
        host.launch(SIMPLE, group=CORES[0], group_address=address, member=member)
        host.enqueue([NOP._replace(a5=member), NOP])
    device.finish().check()
    assert address == 0x17F000
    assert hosts[0].read_group() == [(0, 0), (1, 4 ^ 0x9E3779B9), (2, 5 ^ 0x9E3779B9)]
    assert device.read_words(CORES[0], address + 4 * 18, 2) == [1, 4 ^ 0x9E3779B9]


def test_a_pull_holds_completion_and_orders_the_members_work(group):
    bench, (leader, *members), blocks = group
    leader.submit(matmul.FAMILY, blocks[0], a3=3, a4=7, a5=7)
    assert leader.step() == Progress.BLOCKED
    assert (leader.control().tail, leader.control().completed_count) == (1, 0)
    for member, block in zip(members, blocks[1:], strict=True):
        member.submit(matmul.FAMILY, block, a5=7)
    leader.wait()
    assert (bench.c.read(leader.device) == bench.product).all()
    leader.device.write(bench.c.endpoint, bench.c.address, bytes(bench.c.size_bytes))
    assert not leader.device.findings


def test_without_the_pull_the_same_write_is_a_race(group):
    bench, (leader, member, _), blocks = group
    leader.submit(matmul.FAMILY, blocks[0], a3=3 | 1 << 31, a4=7)
    member.submit(matmul.FAMILY, blocks[1], a5=7)
    member.step()
    leader.wait()
    leader.device.write(bench.c.endpoint, bench.c.address, bytes(bench.c.size_bytes))
    assert only(leader.device, "unordered-write").core == member.core


def test_sequences_compare_as_signed_differences(group):
    _, (leader, member, _), blocks = group
    leader.submit(matmul.FAMILY, blocks[0], a3=2, a4=0xFFFFFFFF)
    member.submit(matmul.FAMILY, blocks[1], a5=1)
    member.wait()
    leader.wait()
    assert not leader.device.findings


def test_incident_a_clock_in_word_56_completes_a_pull_early(group):
    _, (leader, member, _), blocks = group
    leader.device.write(member.core, WORD_56, struct.pack("<I", 123456))
    leader.submit(matmul.FAMILY, blocks[0], a3=2, a4=7)
    leader.wait()
    found = only(leader.device, "stale-group")
    assert (found.endpoint, found.address, found.field) == (member.core, WORD_56, "a4")


def test_incident_a_target_from_before_a_re_arm_never_comes(group):
    _, (leader, member, _), blocks = group
    leader.submit(matmul.FAMILY, blocks[0], a3=2, a4=900)
    member.submit(matmul.FAMILY, blocks[1], a5=1)
    with pytest.raises(DeviceError, match=r"deadlock.*core \(4, 3\) for sequence 900, now 1"):
        leader.wait()
    leader.request_stop()
    leader.step()
    assert (leader.control().error, leader.status(1, StatusWord.ERROR)) == (0, 4)


@pytest.mark.parametrize("core", [0, 1], ids=["more than are listed", "no table"])
def test_a_bad_pull_shows_only_in_the_writers_slot(group, core):
    _, hosts, blocks = group
    host = hosts[core]
    host.submit(matmul.FAMILY, blocks[0], a3=4, a4=1)
    with pytest.raises(DeviceError, match="writer's status slot"):
        host.wait()
    control = host.control()
    assert (control.error, control.tail, control.completed_count) == (0, 1, 0)
    assert host.status(1, StatusWord.ERROR) == 7


@pytest.mark.parametrize("ordered", [True, False])
def test_a_precondition_orders_a_consumer_after_its_producer(group, ordered):
    bench, (producer, consumer, _), blocks = group
    made, out = (bench.c.view((32, 32), first_tile=n) for n in (0, 1))
    producer.submit(matmul.FAMILY, blocks[0])
    if ordered:
        consumer.require(producer)
        assert consumer.device.read_words(consumer.core, 0x170900, 4) == [0, 0x5C1D0303, 1, 3]
    consumer.submit(matmul.FAMILY, block_for(made, bench.b.view((32, 32)), out))
    assert consumer.step() == (Progress.BLOCKED if ordered else Progress.COMPLETED)
    device = producer.device.finish()
    assert kinds(device) == (set() if ordered else {"never-written", "unordered-write"})


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ((0, 0x5C1D0340, 1, 3), 7),
        ((0, 0x5C1D0303, 0, 3), 7),
        ((0, 0x5C1D0303, 1, 0), 7),
        ((0, 0x5C1D0303, 1, queue.POISON), 7),
        ((0, 0x5C1D0303, 1, 99), 7),
        ((0, 0x5C1D0909, 1, 3), 7),
        ((0, 0x5C1D0303, 1, 3), 0),
        ((16, 0x5C1D0303, 0, 0), 0),
        ((0, 0x5C1E0303, 0, 0), 0),
    ],
)
def test_precondition_entries(group, entry, error):
    _, (producer, consumer, _), _ = group
    Queue(producer.device, (9, 9))
    producer.send(NOP)
    producer.wait()
    consumer.device.write(consumer.core, 0x170900, struct.pack("<4I", *entry))
    consumer.send(NOP)
    consumer.step()
    assert (consumer.control().error, consumer.control().completed_count) == (error, not error)
