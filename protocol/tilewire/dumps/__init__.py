"""Read memory as debuggers, hex dumpers and people write it down."""

from tilewire.dumps.notation import Hints
from tilewire.dumps.reader import Chunk, Dump

__all__ = ["Chunk", "Dump", "Hints"]
