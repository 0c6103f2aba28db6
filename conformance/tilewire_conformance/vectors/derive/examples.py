"""Realistic blocks, whose hex words are in the `examples.toml` of each op's folder.

They are assembled from the literals in upstream's tests; no card produced them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tilewire.files import read_toml
from tilewire.layout import Family
from tilewire.protocol import protocol_of
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.cases import cases_for
from tilewire_conformance.vectors.derive.seed_blocks import tagged, verdicts
from tilewire_conformance.witnesses import Sample


def _words(text: str) -> list[int]:
    return [int(word, 16) for word in text.split()]


def example_cases(family: Family[Any]) -> Iterator[VectorCase]:
    """Every question about each example. A user's family of the same name has none."""
    tables = map(read_toml, Path(__file__).parents[2].glob("ops/*/examples.toml"))
    listed: dict[str, Any] = next((t[family.name] for t in tables if family.name in t), {})
    for name, example in listed.items() if listed and protocol_of(family) else ():
        block = family.from_words(_words(example["words"]))
        descriptor = None
        if family.descriptor_type and "descriptor" in example:
            descriptor = family.descriptor_type(*_words(example["descriptor"]))
        sample = Sample(block, family.resolve_build(example.get("build")), descriptor)
        label = f"example/{name}"
        cases = cases_for(family, block, build=sample.build, descriptor=descriptor, label=label)
        others = (case for case in cases if case.kind != "verdict")
        yield from tagged([*verdicts(family, label, sample), *others], "example")
