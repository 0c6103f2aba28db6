"""The new version of the word in before.py, with the number of rows in its upper bits.

Old hosts leave those bits zero, so zero means one row.
"""

from typing import Annotated, NamedTuple

from construct import Int8ul, Int16ul

from tilewire.layout import Family, Field, Rules, effective

COLUMNS = Field(0, "Columns of tiles in one pass", zero_means="1", effective="pass_columns")
ROWS = Field(0, "Rows of tiles in one pass", bit=16, zero_means="1", effective="pass_rows")


class Block(NamedTuple):
    column_block: Annotated[int, Int16ul, COLUMNS] = 0
    row_block: Annotated[int, Int8ul, ROWS] = 0
    spare: Annotated[int, Int8ul, Field(0, "Unassigned", bit=24, kind="reserved")] = 0

    @effective
    def pass_columns(self) -> int:
        return self.column_block or 1

    @effective
    def pass_rows(self) -> int:
        return self.row_block or 1


rules = Rules()


@rules.header("Lower row_block or column_block.")
def pass_fits_dst(b: Block) -> bool:
    """A pass fits the four tiles of the destination register."""
    return 1 <= b.pass_rows * b.pass_columns <= 4


FAMILY = Family("block-word", Block, rules=rules)
