"""Ten times the work, against the work itself."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.codec import mixed_blocks
from benchmarks.delta import ornith, through_descriptors
from benchmarks.measure import Cost, Row, command, side_by_side
from tilewire.families import gdnc

_MOST_GROWTH = 13


def _row(work: str, tenfold: Cost, once: Cost) -> Row:
    met = tenfold.seconds <= _MOST_GROWTH * once.seconds
    return Row(work, tenfold, "a tenth of it", once, "about 0.1x", met)


def _header(groups: int, step: str) -> str:
    return "#include <stdint.h>\n" + "".join(
        f"enum {{ kShift{n} = {n % 24} }};\n#define MASK{n} 0x{n % 255 + 1:X}u\n"
        f"static inline uint32_t get{n}(uint32_t w) {{ return ({step} kShift{n}) & MASK{n}; }}\n"
        for n in range(groups)
    )


def growth(_headers: Path | None) -> Iterator[Row]:
    """In blocks, in positions and in the size of a header."""
    judges = (partial(gdnc.accepts_many, mixed_blocks(count)) for count in (10**7, 10**6))
    yield _row("accepts_many, ten million blocks", *side_by_side(*judges, rounds=5))
    runs = (through_descriptors(ornith(positions)) for positions in (5120, 512))
    yield _row("DELTA, 5120 positions", *side_by_side(*runs, rounds=5))
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old.h"), Path(folder, "new.h")
        for groups in (1000, 100):
            old.write_text(_header(groups, "w >>"))
            new.write_text(_header(groups, "(w | 0u) >>"))
            costs.append(command(["diff", old, new], rounds=2))
    yield _row("tilewire diff, 1000 functions", *costs)
