"""Whether a host built from one version of a schema works with a kernel built from another."""

from tilewire_headers.evolution.search import Break, Compatibility
from tilewire_headers.evolution.verdict import compatibility

__all__ = ["Break", "Compatibility", "compatibility"]
