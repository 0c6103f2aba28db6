"""A rule for several block classes, which only some of them can break."""

from typing import Annotated, NamedTuple

import pytest
from construct import Int32ul

from tilewire import InputError
from tilewire.layout import Family, Field, Level, Rules
from tilewire_conformance.vectors.derive.rules import rule_cases
from tilewire_conformance.witnesses import rule_witnesses


class Read(NamedTuple):
    op: Annotated[int, Int32ul, Field(0, "What to do")] = 1


class Unknown(NamedTuple):
    op: Annotated[int, Int32ul, Field(0, "What to do")] = 0


def family_judging(*classes):
    rules = Rules()
    rules.add(
        "op-is-known", lambda b: b.op == 1, level=Level.HEADER, on=classes, meaning="", remedy=""
    )
    return Family("flash", Unknown, select="op", variants={1: Read}, rules=rules)


def test_it_is_witnessed_in_the_class_that_can_break_it():
    family = family_judging(Read, Unknown)
    (witness,) = rule_witnesses(family)
    assert (type(witness.breaking.block), witness.holding.block) == (Unknown, Read(1))
    assert any("op-is-known/broken" in case.id for case in rule_cases(family))


def test_a_rule_that_no_class_can_break_is_still_an_error():
    with pytest.raises(InputError, match="no block was found that breaks"):
        rule_witnesses(family_judging(Read))
