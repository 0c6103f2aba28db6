"""A wait orders only what it waited for, however far ahead the model has run the other cores."""

import pytest

from tests.conformance.device.bench import NOP, SIMPLE, Bench, block_for, kinds, only, triad
from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire_conformance.device import Queue
from tilewire_conformance.models import open_device

CORES = [(3, 3), (4, 3), (5, 3)]
WORD = 0x20000


class Trio:
    """Three matmul cores. Each product writes its own tile of C."""

    def __init__(self):
        self.bench = Bench.make((1, 1, 3))
        self.device = self.bench.run()
        self.hosts = [Queue(self.device, core, nonce=core[0]).launch(triad()) for core in CORES]
        self.device.write(CORES[0], WORD, bytes(4))

    def multiply(self, host, column, *, by_column=None, **words):
        a = self.bench.a if by_column is None else self._tile(by_column)
        block = block_for(a, self.bench.b.view((32, 32)), self._tile(column))
        host.submit(matmul.FAMILY, block, **words)

    def overwrite(self, column):
        self.device.write(self.bench.c.endpoint, self._tile(column).address, bytes(2048))

    def _tile(self, column):
        return self.bench.c.view((32, 32), first_tile=column)


def post(core=CORES[0]):
    return Descriptor(Opcode.SEM_POST, a0=core[0], a1=core[1], a2=WORD, a3=1)


@pytest.mark.parametrize(("target", "found"), [(1, {"unordered-write"}), (2, set())])
def test_a_pull_does_not_order_a_members_later_sequences(target, found):
    trio = Trio()
    leader, member, _ = trio.hosts
    leader.write_pull_table(CORES)
    for sequence in (1, 2):
        trio.multiply(member, sequence, a5=sequence)
        member.step()
    trio.multiply(leader, 0, a3=2, a4=target)
    leader.wait()
    trio.overwrite(1)
    assert not trio.device.findings
    trio.overwrite(2)
    assert kinds(trio.device) == found


@pytest.mark.parametrize(("count", "found"), [(1, {"unordered-write"}), (2, set())])
def test_an_await_does_not_order_what_a_later_descriptor_waited_for(count, found):
    trio = Trio()
    consumer, producer, _ = trio.hosts
    trio.multiply(producer, 1)
    consumer.send(NOP)
    consumer.require(producer)
    consumer.send(NOP)
    for host in (producer, consumer, consumer):
        host.step()
    consumer.wait(count)
    trio.overwrite(1)
    assert kinds(trio.device) == found


@pytest.mark.parametrize("second_producer", [1, 2], ids=["one producer", "two"])
@pytest.mark.parametrize(("threshold", "found"), [(1, {"unordered-read"}), (2, set())])
def test_a_semaphore_orders_only_the_posts_that_it_needed(second_producer, threshold, found):
    trio = Trio()
    for column, producer in ((1, trio.hosts[1]), (2, trio.hosts[second_producer])):
        trio.multiply(producer, column)
        producer.send(post())
        assert [producer.step(), producer.step()] == ["completed"] * 2
    trio.hosts[0].send(Descriptor(Opcode.SEM_WAIT, a0=WORD, a1=threshold))
    trio.multiply(trio.hosts[0], 0, by_column=2)
    assert kinds(trio.device.finish()) == found


@pytest.mark.parametrize(
    ("descriptor", "field"), [(post(), "a2"), (Descriptor(Opcode.SEM_WAIT, a0=WORD), "a0")]
)
def test_a_semaphore_that_nobody_cleared(descriptor, field):
    host = Queue(open_device(), CORES[0]).launch(SIMPLE)
    host.send(descriptor)
    found = only(host.device.finish(), "never-written")
    assert (found.field, found.address) == (field, WORD)


@pytest.mark.parametrize("awaited", [False, True])
def test_a_result_in_a_cores_own_l1_needs_an_await_too(awaited):
    bench = Bench.make()
    bench.c = bench.image.allocate("near", (64, 64), "bf16", at=bench.core, address=0x100000)
    bench.send()
    if awaited:
        bench.image.wait()
    out = bench.image.allocate("out", (64, 64), "bf16")
    bench.image.enqueue(bench.core, matmul.FAMILY, block_for(bench.c, bench.b, out))
    assert kinds(bench.run()) == (set() if awaited else {"unordered-read"})
