"""Declare a family: fields, rules and address arithmetic. Everything else is derived."""

from tilewire.expr.tracing import int32, int64, known, no_wrap, uint32, uint64
from tilewire.layout.family import Family
from tilewire.layout.fields import Field
from tilewire.layout.formulas import effective, formula
from tilewire.layout.header import (
    Configuration,
    Decoder,
    Encoder,
    Getter,
    Header,
    OnWords,
    Packer,
    Setter,
    Verdict,
)
from tilewire.layout.operands import Region, Span, operand
from tilewire.layout.rules import Level, Problem, RefusedError, Rules

__all__ = [
    "Configuration",
    "Decoder",
    "Encoder",
    "Family",
    "Field",
    "Getter",
    "Header",
    "Level",
    "OnWords",
    "Packer",
    "Problem",
    "RefusedError",
    "Region",
    "Rules",
    "Setter",
    "Span",
    "Verdict",
    "effective",
    "formula",
    "int32",
    "int64",
    "known",
    "no_wrap",
    "operand",
    "uint32",
    "uint64",
]
