"""A user's own family, which takes the same path through `check` as the built-in ones."""

from typing import Annotated, NamedTuple

from construct import Int16ul, Int32ul

from tilewire.layout import Configuration, Family, Field, Getter, Header, Packer, formula


class Blit(NamedTuple):
    source: Annotated[int, Int32ul, Field(0, "where from", c_word="kBlitSource")] = 0
    target: Annotated[int, Int32ul, Field(1, "where to", c_word="kBlitTarget")] = 0
    columns: Annotated[int, Int16ul, Field(2, "width", c_word="kBlitSize")] = 0
    rows: Annotated[int, Int16ul, Field(2, "height", bit=16, c_shift="BLIT_ROW_SHIFT")] = 0


@formula
def cells(b: Blit) -> int:
    return b.rows * b.columns


@formula
def per_lane(total: int, lanes: int) -> int:
    return total // lanes


FAMILY = Family(
    "blit",
    Blit,
    headers=[
        Header(
            "blit.h",
            constants={"kBlitUrgent": 0x80000101},
            configurations=[
                Configuration("default", {}, {"BLIT_LANES": 2}),
                Configuration("wide", {"BLIT_WIDE": "1"}, {"BLIT_LANES": 4}),
            ],
            functions={
                "blit_rows": Getter("rows", from_word=True),
                "blit_size": Packer(["columns", "rows"]),
                "blit_cells": cells,
                "blit_per_lane": per_lane,
            },
        )
    ],
)
