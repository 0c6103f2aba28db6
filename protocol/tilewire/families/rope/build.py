"""What a loaded rope program fixes: the depth of its buffers."""

from typing import NamedTuple

from tilewire.families.streaming import double_buffered


class Build(NamedTuple):
    """A rope program on a core. A rule that reads a value left as None is not evaluated."""

    depth: int | None = None
    """The depth that the input buffers were placed for."""

    @property
    def input_pages(self) -> int | None:
        """The pages of each of the four input buffers."""
        return double_buffered(self.depth)


BUILDS = {"rope": Build()}
