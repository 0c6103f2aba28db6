"""What is loaded on a core."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from tilewire.errors import CannotCheckError, InputError
from tilewire.expr import nodes as e
from tilewire.families.descriptor import Descriptor
from tilewire.layout import Family, Problem
from tilewire.layout.rules import BlockExpression, context_value
from tilewire.layout.variant import Variant
from tilewire.tiles import TileFormat


@dataclass(frozen=True)
class Program:
    """A compiled program, which fixes a core's opcodes, formats, DST limit and depth.

    Args:
        kind: Its name in the opcode registry, which says which of 0x01-0x07 it implements.
            Every program has NOP and STOP. `simple` is the one with a single processor.
        builds: The families that it runs, each with its build (or None if it takes none).
        fidelity: The multiplier phases that it runs, from 1 (LoFi) to 4 (HiFi4).
        dst_format: What its accumulators hold, fp32 or bf16.
    """

    kind: str
    builds: Mapping[Family[Any], Any] = field(default_factory=dict)
    fidelity: int = field(default=4, kw_only=True)
    dst_format: TileFormat = field(default=TileFormat.FP32, kw_only=True)

    def __post_init__(self) -> None:
        builds = {family: family.resolve_build(build) for family, build in self.builds.items()}
        object.__setattr__(self, "builds", builds)
        opcodes = [family.opcode for family in builds]
        if None in opcodes or len(set(opcodes)) < len(opcodes):
            raise InputError(f"program {self.kind}: each of its families needs its own opcode")
        if self.fidelity not in range(1, 5):
            raise InputError(f"program {self.kind}: fidelity is 1..4, got {self.fidelity!r}")
        if self.dst_format not in (TileFormat.FP32, TileFormat.BF16):
            raise InputError(f"program {self.kind}: DST holds fp32 or bf16, not {self.dst_format}")

    def family_for(self, opcode: int) -> Family[Any] | None:
        """The family whose block a descriptor with this opcode points at."""
        return next((family for family in self.builds if family.opcode == opcode), None)

    def problems(self, family: Family[Any], block: Any, descriptor: Descriptor) -> list[Problem]:
        """Every rule that a block breaks under this program's build.

        Raises `CannotCheckError` if a rule reads a value that the build does not fix.
        """
        build, variant = self.builds[family], family.variant_of(block)
        all_rules = all_rules_of(variant)
        if not all_rules.can_evaluate(build, descriptor):
            missing = [n for n in all_rules.needs if context_value(n, build, descriptor) is None]
            raise CannotCheckError(
                f"program {self.kind}: the rules of {family.name} read {', '.join(missing)}, "
                "which its build does not fix"
            )
        if all_rules.evaluate(block, build, descriptor):
            return []
        return family.problems(block, build=build, descriptor=descriptor)


@lru_cache(maxsize=256)
def all_rules_of(variant: Variant) -> BlockExpression:
    """All the rules as one expression, which is a quick test for the usual, valid block."""
    return BlockExpression(e.all_of(rule.expr for rule in variant.rules))
