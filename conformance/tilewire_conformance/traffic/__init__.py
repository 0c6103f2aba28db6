"""Predict the bytes that a matmul reads under each blocking (MB x NB), and rank the blockings."""

from tilewire_conformance.traffic.law import (
    Optimum,
    Reads,
    Shape,
    blockings,
    bytes_per_product,
    continuous_optimum,
    l1_bytes,
    most_rows_in_l1,
    reads,
)
from tilewire_conformance.traffic.ranking import Blocking, rank

__all__ = [
    "Blocking",
    "Optimum",
    "Reads",
    "Shape",
    "blockings",
    "bytes_per_product",
    "continuous_optimum",
    "l1_bytes",
    "most_rows_in_l1",
    "rank",
    "reads",
]
