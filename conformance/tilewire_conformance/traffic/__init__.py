"""What a matmul's block word costs in bytes read, and which word to send."""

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
