"""What a loaded gate program fixes: the size of its output page."""

from typing import NamedTuple

from tilewire.families.gdn_gate.blocks import MAX_HEADS


class Build(NamedTuple):
    """A gate program on a core."""

    page_heads: int = MAX_HEADS
    """The heads of the COMPACT block that one output page was placed to hold."""


BUILDS = {"gdngate": Build(), "ornith": Build(32)}
"""`ornith` has the 32 heads of Ornith, the language model that upstream ships."""
