"""Recovers TABLE gates from memory for a judge, one code at a time."""

import numpy as np
from numpy.typing import NDArray

from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.memory import on_noc
from tilewire_conformance.models.execution import Execution, differs


def looked_up(run: Execution, rows: slice, band: int) -> NDArray[np.float32]:
    """The owned heads' decays and betas, [2, row, head]. Beta's table must hold a sigmoid.

    The decay's tables have each head's A and dt built in, so they are taken as they are.
    """
    block, lookup = run.block, run.operand("gates").read_bytes(run.before).view("<u4").tolist()

    def place(name: str, word: int, offset: int) -> Buffer:
        endpoint = on_noc(lookup[word] & 0xFFFF, lookup[word] >> 16)
        return Buffer(name, *endpoint, (lookup[word + 1] + offset) % 2**32, 0)

    band_bytes, stripes, slot_bytes = lookup[5:8]
    alpha, beta = (
        run.tensor(start, (TILE_ROWS, block.v_heads), TileFormat.BF16).read(run.before)[rows]
        for start in (place("alpha", 1, band * band_bytes), place("beta", 3, band * band_bytes))
    )
    gates = []
    for head in range(block.first_owned_head, block.first_owned_head + block.owned_heads):
        word = 16 + 4 * (head % stripes)
        decays = place("decay table", word, head // stripes * slot_bytes)
        betas = place("beta table", word + 2, 0)
        decay = [_value(run, decays, x) for x in alpha[:, head]]
        gates.append([decay, [_sigmoid_in(run, betas, x, head) for x in beta[:, head]]])
    return np.array(gates, np.float32).transpose(1, 2, 0)


def _sigmoid_in(run: Execution, table: Buffer, x: np.float32, head: int) -> float:
    value, sigmoid = _value(run, table, x), np.exp(-np.logaddexp(0, -float(x)))
    if differs(value, sigmoid, relative=2.0**-20, absolute=2.0**-100):
        cause = f"head {head}'s beta table gives {value:.9g} for {x:g}, and must give {sigmoid:.9g}"
        run.wrong_operand(table, 0, cause)
    return value


def _value(run: Execution, table: Buffer, x: np.float32) -> float:
    def word(index: int) -> NDArray[np.uint32]:
        return run.before.read(table.endpoint, table.address + 4 * index, 4).view("<u4")

    sign, magnitude = divmod(int(x.view(np.uint32)) >> 16, 0x8000)
    first, end, negative_start = (word(index).item() for index in (2 * sign, 2 * sign + 1, 8))
    if magnitude < first:
        index = 4 + 2 * sign
    elif magnitude >= end:
        index = 5 + 2 * sign
    else:
        index = 16 + sign * negative_start + magnitude - first
    return float(word(index).view("<f4").item())
