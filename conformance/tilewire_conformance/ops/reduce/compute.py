"""The arithmetic of a reduce block, on an input of the shape [row blocks, 32, width]."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from tilewire.families.reduce import Block, Map, Pool, Source, Verb
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat
from tilewire_conformance.device.arithmetic import Arithmetic, Array


class Pass(NamedTuple):
    """One pass over a row."""

    pool: int
    map: int
    verb: int
    add_eps: int


class ConstantOperands(NamedTuple):
    """A block's constants. Gamma and beta cover the owned columns, and are None if not used."""

    scaler: float
    epsilon: Array
    gamma: Array | None
    beta: Array | None


def passes(b: Block) -> list[Pass]:
    """The passes in use."""
    both = [Pass(b.pool0, b.map0, b.verb0, b.add_eps0), Pass(b.pool1, b.map1, b.verb1, b.add_eps1)]
    return both[: b.pass_count]


def owned_columns(b: Block) -> slice:
    """The columns that the block writes."""
    return slice(b.first_owned_col * TILE_ROWS, (b.first_owned_col + b.owned_cols) * TILE_ROWS)


@dataclass(frozen=True)
class Reducer:
    """Runs one block. Each step leaves its result in a buffer of the program's format."""

    unit: Arithmetic
    block: Block
    tile_format: TileFormat
    constants: ConstantOperands

    def run(self, x: Array) -> Array:
        """Compute the owned columns of the output."""
        first_pass, *second_pass = passes(self.block)
        mapped = self.mapped(first_pass, x)
        first = last = self.pooled(first_pass, mapped)
        for step in second_pass:
            mapped = self.mapped(step, x, first)
            last = self.pooled(step, mapped)
        source = mapped if self.block.source == Source.MID else x
        return self.chain(source[..., owned_columns(self.block)], first, last)

    def mapped(self, step: Pass, x: Array, first: ArrayLike = 0) -> Array:
        """Apply a pass's map. Only a second pass may subtract `first`, the first pass's result."""
        if step.map == Map.NONE:
            return x
        if step.map == Map.SQUARE_SELF:
            return self._product(x, x)
        centred = self.unit.subtract(x, first)
        if step.map == Map.SUB_EXP:
            return self._store(self.unit.exp(centred))
        return self._store(self.unit.multiply(centred, centred))

    def pooled(self, step: Pass, mapped: Array) -> Array:
        """Pool each row into one number, and apply the pass's verb to it."""
        unit, scaler = self.unit, self.constants.scaler
        if step.pool == Pool.MAX:
            value = unit.row_max(mapped)
        else:
            value = unit.row_sum(mapped, scale=scaler)
            if step.add_eps:
                value = unit.row_sum(self.constants.epsilon, scale=scaler, into=value)
        if step.verb != Verb.NONE:
            value = unit.recip(value) if step.verb == Verb.RECIP else unit.rsqrt(value)
        return self._store(value)

    def chain(self, y: Array, first: Array, last: Array) -> Array:
        """Apply the elementwise steps. `first` and `last` are the results of those passes."""
        if self.block.center:
            y = self._store(self.unit.subtract(y, first))
        if self.constants.gamma is not None:
            y = self._product(y, self.constants.gamma)
        if self.block.scale:
            y = self._product(y, last)
        if self.constants.beta is not None:
            y = self._store(self.unit.add(y, self.constants.beta))
        return y

    def _product(self, left: Array, right: Array) -> Array:
        dst = self.unit.multiply(left, right)
        if self.block.half_tile:
            dst[..., FACE_ROWS:, :] = 0  # assumed: the lower faces keep DST's cleared value
        return self._store(dst)

    def _store(self, dst: Array) -> Array:
        return self.unit.store(dst, self.tile_format)
