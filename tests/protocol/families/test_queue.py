import pytest

from tests.families import CATALOG, broken
from tilewire import InputError
from tilewire.families import descriptor, opcodes, queue
from tilewire.families.descriptor import Descriptor


@pytest.mark.parametrize(
    ("nonce", "index", "token"),
    [
        (0xABCD, 0, 0x9E37D274),
        (0xABCD, 7, 0xF1BB6605),
        (0x55AA, 17, 0x1FE6DAA8),
        (0x9E3779B9, 0, 0x9E3779B9 ^ 0xA5A5A5A5),
        (0x9E3779B9 ^ 0x7B1B1B1B, 0, 0x9E3779B9 ^ 0x7B1B1B1B ^ 0xA5A5A5A5),
    ],
)
def test_tokens_avoid_zero_and_poison(nonce, index, token):
    assert queue.token(nonce, index) == token


def test_the_map_of_l1():
    assert [queue.ring_address(index, 16) for index in (0, 17)] == [0x170100, 0x170120]
    assert [queue.cache_address(slot) for slot in (0, 319, 320)] == [0x17A000, 0x17EFC0, 0x172000]
    for address, slot in ((queue.slot_address, 64), (queue.cache_address, 768)):
        with pytest.raises(InputError, match=f"slot {slot} is outside"):
            address(slot)


def copy(to=0x9100, source=0x20000, size=16):
    return Descriptor(3, a2=to, a3=source, a4=size)


@pytest.mark.parametrize(
    ("rule", "accepted", "refused"),
    [
        ("opcode-is-implemented", Descriptor(1), Descriptor(0)),
        ("opcode-is-implemented", Descriptor(0x17, a0=0x179000), Descriptor(0x18, a0=0x179000)),
        ("opcode-is-implemented", Descriptor(0x0B, a0=0x179000), Descriptor(0x0A, a0=0x179000)),
        ("copy-has-bytes", copy(size=1), copy(size=0)),
        ("copy-stays-in-l1", copy(source=0x17FFF0), copy(source=0x17FFF0, size=17)),
        ("copy-stays-in-l1", copy(), copy(size=0xFFFFFFF0)),
        ("copy-spares-firmware", copy(to=0x9100), copy(to=0x90F0)),
        ("copy-is-aligned", copy(to=0x9104, source=4), copy(to=0x9104)),
        ("block-is-in-l1", Descriptor(8, a0=0x17FFC0), Descriptor(8, a0=0x17FFC4)),
        ("word-is-in-l1", Descriptor(5, a0=0x26000), Descriptor(5, a0=0x26002)),
        ("token-is-not-poison", Descriptor(1, 0x7B1B1B1A), Descriptor(1, 0x7B1B1B1B)),
    ],
)
def test_both_sides_of_each_rule(rule, accepted, refused):
    assert (broken(descriptor, accepted), broken(descriptor, refused)) == ([], [rule])


def test_the_program_decides_what_a_shared_number_means():
    assert list(opcodes.assigned_twice()) == [0x0B, 0x16]
    assert [m.name for m in opcodes.meanings(0x16)] == ["gdn-gate", "fill"]
    assert [m.name for m in opcodes.meanings(0x16, program="puller")] == ["fill"]
    assert opcodes.meanings(0x13, program="matmul") == []


def test_each_family_has_the_registrys_opcode():
    numbers = {meaning.name: meaning.number for meaning in opcodes.REGISTRY}
    for family in CATALOG:
        name = family.name.partition("@")[0]
        if name in numbers:
            assert family.opcode == numbers[name]
        else:
            assert family.opcode is None or family.opcode >= opcodes.FIRST_EXTENSION
