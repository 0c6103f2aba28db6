"""Hand-written vectors for the embedding: the checks of its token ids, and a real model's sizes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tilewire.families import embedding
from tilewire.families.memory.blocks import Block
from tilewire.formats.words import encode_bf16
from tilewire.staging import BANKS, Image
from tilewire.staging import embedding as stager
from tilewire.staging.operands import pointing
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded
from tilewire_conformance.ops.high_addresses import allocate_high

_GROUP_STRIDE, _ROW_STRIDE = 0x60000000, 0x10000000


def _gather(
    image: Image, *, ids: Sequence[int], groups: int, start: int, is_refused: bool
) -> list[Expected]:
    """Look ids up in tables of three rows, whose rows and groups lie far apart."""
    scratch = Image()
    stager.stage(scratch, stager.upload_table(scratch, np.zeros((1, 32)), "bf16"), [0])
    (program,) = scratch.programs.values()
    core, address = image.load(program), program.builds[embedding.FAMILY].index_address
    image.upload_bytes("ids", np.array(ids, "<u4"), at=core, address=address)
    y = image.allocate("y", (groups, len(ids), 32), "bf16", at=BANKS[6], zero=True)
    rows = np.arange(groups * len(ids) * 32.0).reshape(groups, len(ids), 32)
    expected = [Expected(y, rows)]
    if is_refused:  # with several groups, the first may already have been written
        expected = ended(core) + ([guarded(image, y.part(0, 64))] if groups == 1 else [])
    for group, row in () if is_refused else np.ndindex(groups, len(ids)):
        halves = (rows[group, row].astype("<f4").view("<u4") >> 16).astype("<u2")
        at = start + group * _GROUP_STRIDE + ids[row] * _ROW_STRIDE
        image.upload_bytes("row", halves, at=BANKS[1], address=at)
    block = Block(gather=1, rows=len(ids), groups=groups, group_tiles=1, source_row_limit=3)
    block = block._replace(source_x=BANKS[1][0], source_y=BANKS[1][1], source_address=start)
    block = block._replace(source_row_stride=_ROW_STRIDE, source_group_stride=_GROUP_STRIDE)
    block = block._replace(destination_group_stride=2048, **pointing("destination", y))
    image.enqueue(core, embedding.FAMILY, block, strict=False)
    image.wait()
    return expected


def _large_vocabulary(image: Image) -> list[Expected]:
    """An id of 17 bits, with a source_row that a gather must ignore."""
    token, row = 2**16 + 5, np.arange(1.0, 33)[None]
    table = stager.upload_table(image, np.zeros((1, 32)), "bf16", at=BANKS[1])
    halves = encode_bf16(row.astype("<f4").view("<u4"))
    whole = image.allocate_bytes("whole table", (token + 2) * halves.nbytes, at=BANKS[2], zero=True)
    image.write_bytes(whole, halves, offset=token * halves.nbytes)
    y = stager.stage(image, table._replace(buffer=whole, rows=token + 2), [token])
    parts.with_fields(embedding.FAMILY, source_row=1)(image)
    return [Expected(y, row)]


def _prefill_then_decode(image: Image) -> list[Expected]:
    """Rows of 48 tiles. The second lookup has one token, and must clear the first one's others."""
    allocate_high(image)
    values = np.zeros((3, 48 * 32))
    values[:, -32:] = np.arange(1.0, 97).reshape(3, 32)
    table = stager.upload_table(image, values, "bf16", at=BANKS[1])
    expected = []
    for ids in ([2, 0], [1]):
        last_tile = stager.stage(image, table, ids).view((2, 32), first_tile=47)
        expected.append(Expected(last_tile, np.pad(values[ids, -32:], [(0, 2 - len(ids)), (0, 0)])))
    return expected


SCENARIOS = (
    Scenario("prefill-then-decode", _prefill_then_decode),
    Scenario("large-vocabulary", _large_vocabulary),
    Scenario(
        "id-past-the-table",
        partial(_gather, ids=[0, 3, 1], groups=1, start=0x1000000, is_refused=True),
        ["refused"],
    ),
    Scenario(
        "last-row-below-4-gib",
        partial(_gather, ids=[2, 0], groups=3, start=0x1E000000, is_refused=False),
        ["other-operand"],
    ),
    Scenario(
        "last-row-at-4-gib",
        partial(_gather, ids=[0, 2], groups=3, start=0x20000000, is_refused=True),
        ["refused", "source-in-bank"],
    ),
)
