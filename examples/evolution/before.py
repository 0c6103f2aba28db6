"""The old version of a word that says how much of a matrix product one pass computes.

It holds only the number of columns. after.py is the next version.
"""

from typing import Annotated, NamedTuple

from construct import Int32ul

from tilewire.layout import Family, Field, Rules, effective

COLUMNS = Field(0, "Columns of tiles in one pass", zero_means="1", effective="pass_columns")


class Block(NamedTuple):
    column_block: Annotated[int, Int32ul, COLUMNS] = 0

    @effective
    def pass_columns(self) -> int:
        return self.column_block or 1


rules = Rules()


@rules.header("Lower column_block.")
def pass_fits_dst(b: Block) -> bool:
    """A pass fits the four tiles of the destination register."""
    return b.pass_columns <= 4


FAMILY = Family("block-word", Block, rules=rules)
