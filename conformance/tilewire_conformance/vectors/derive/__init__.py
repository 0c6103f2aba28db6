"""Every block vector of a family, worked out from its schema."""

from functools import cache
from typing import Any

from tilewire.layout import Family
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.derive.arithmetic import arithmetic_cases
from tilewire_conformance.vectors.derive.codec import codec_cases
from tilewire_conformance.vectors.derive.examples import example_cases
from tilewire_conformance.vectors.derive.rules import rule_cases

__all__ = ["derive_cases"]


@cache
def derive_cases(family: Family[Any]) -> tuple[VectorCase, ...]:
    """Decode, encode, verdicts, rules and formulas. The same schema gives the same cases."""
    makers = (example_cases, codec_cases, rule_cases, arithmetic_cases)
    return tuple(case for make in makers for case in make(family))
