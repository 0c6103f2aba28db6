"""Declare a family: its fields, rules and address arithmetic. Everything else is derived.

The names here are the public ones. The modules behind them use these words:

- A *leaf* (`leaves.Slot`) is one number in a block, with its bits, sign and byte order.
- A *tail* is an array at the end of a block whose length varies.
- A *variant* (`variant.Variant`) is one block class of a family, with its traced rules.
- The *selector* is the field whose value, the *tag*, picks the variant.

`fields` and `lowering` turn a declaration into a tree of leaves (`shapes`). `values` moves leaves
to and from bytes and words the errors, while `codec`, `builders` and `batch` are compiled fast
paths for the same jobs. `header`, `binding` and `counterparts` say what a C header must contain.
"""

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
