"""`compatibility` on typed leaves, unions and streams."""

import construct as c
import pytest

from tilewire.layout import Family, Field, Rules
from tilewire_headers.evolution import compatibility


def verdict(host, kernel, **options):
    host, kernel = (s if isinstance(s, Family) else Family("x", s) for s in (host, kernel))
    result = compatibility(host=host, kernel=kernel, **options)
    return result.verdict, [found.subject for found in result.breaks]


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (c.Int32ul, c.Int32sl),
        (c.Int64sl, c.Int64ul),
        (c.Int32ul, c.Int32ub),
        (c.Int64ul, c.Padded(8, c.Int32ul)),
        (c.Padded(8, c.Int32sl), c.Int64sl),
        (c.Float32l, c.Int32ul),
        (c.Padded(4, c.Float16l), c.Float32l),
        (c.Int8ul, c.Flag),
        (c.Enum(c.Int8ul, go=1), c.Enum(c.Int8ul, go=2)),
    ],
)
def test_another_type_in_the_same_place_is_a_break(sent, read):
    outcome, subjects = verdict(c.Struct("a" / sent), c.Struct("a" / read))
    assert (outcome, subjects[0][0]) == ("incompatible", "a")


def test_padding_may_hold_anything_unless_it_is_declared_reserved():
    kernel = c.Struct("a" / c.Int64ul)
    assert verdict(c.Struct("a" / c.Int32ul, c.Padding(4)), kernel) == ("incompatible", ["a"])
    host = c.Struct("a" / c.Int32ul, "spare" / c.Bytes(4) * Field(kind="reserved"))
    assert verdict(host, kernel) == ("compatible", [])


def test_a_sign_is_harmless_under_a_rule_that_keeps_values_small():
    rules = Rules()

    @rules.host("")
    def is_small(b) -> bool:
        """It is below 2**63."""
        return b.a < 1 << 63

    host = Family("x", c.Struct("a" / c.Int64ul), rules=rules)
    assert verdict(host, c.Struct("a" / c.Int64sl)) == ("compatible", [])


def test_sizes_are_compared_in_bytes():
    assert verdict(c.Struct("a" / c.Byte), c.Struct("a" / c.Byte, c.Padding(1)))[1] == ["size"]


def test_a_tail_must_keep_its_length_and_its_elements():
    def packet(length=c.this.n, element=c.Int16ul):
        return c.Struct("n" / c.Byte, "data" / c.Array(length, element))

    assert verdict(packet(), packet()) == ("compatible", [])
    assert verdict(packet(), packet(length=c.this.n + 1))[1] == ["length of data"]
    assert verdict(packet(), packet(element=c.Int16sl))[1] == ["data"]
    assert verdict(packet(), c.Struct("n" / c.Byte))[1] == ["data"]
