"""Hypothesis strategies for every family, a user's own included."""

from tilewire_conformance.strategies.blocks import (
    blocks_breaking,
    edge_bytes,
    rule_samples,
    valid_blocks,
)
from tilewire_conformance.strategies.programs import Workload, workloads
from tilewire_conformance.witnesses import Sample

__all__ = [
    "Sample",
    "Workload",
    "blocks_breaking",
    "edge_bytes",
    "rule_samples",
    "valid_blocks",
    "workloads",
]
