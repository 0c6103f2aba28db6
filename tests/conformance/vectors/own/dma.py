"""The schema of dma.h."""

from typing import Annotated, NamedTuple

from construct import Int16ul, Int32ul

from tilewire.layout import (
    Decoder,
    Encoder,
    Family,
    Field,
    Header,
    OnWords,
    Rules,
    Verdict,
    formula,
)


class Copy(NamedTuple):
    source: Annotated[int, Int32ul, Field(0, "Where it starts", kind="address")] = 0
    length: Annotated[int, Int16ul, Field(1, "Bytes in a row")] = 0
    rows: Annotated[int, Int16ul, Field(1, "Rows", bit=16)] = 0


@formula
def row_address(row: int, b: Copy) -> int:
    return b.source + row * b.length


RULES = Rules()


@RULES.header("Shorten it.")
def row_fits_page(b: Copy) -> bool:
    """A row is at most a page."""
    return b.length <= 4096


HEADER = Header(
    "dma.h",
    struct={name: name for name in Copy._fields},
    functions={
        "dma_read": Decoder(fills=True),
        "dma_write": Encoder(),
        "dma_ok": OnWords(Verdict()),
        "dma_row_address": row_address,
    },
)
FAMILY = Family("dma", Copy, rules=RULES, headers=[HEADER])
