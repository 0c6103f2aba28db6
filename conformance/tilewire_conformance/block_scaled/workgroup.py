"""One workgroup's registers and LDS, through which a schedule moves the real bytes.

All warps and lanes advance together, as the axes of arrays. Operands move in 8-byte words, the
largest unit that every format's lanes are aligned to, and scales in 4-byte words.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.extensions.block_scaled.blocks import WARP_SIZE
from tilewire.formats import mx
from tilewire.formats.mx_shuffle import Indices, b_offset, run_bytes, scale_offset
from tilewire.formats.words import Bytes
from tilewire_conformance.block_scaled import schedule as op
from tilewire_conformance.block_scaled.mfma import Float32, Float64, multiply_accumulate
from tilewire_conformance.block_scaled.parameters import KernelParameters

Array = NDArray[Any]

_LANE_ROW, _LANE_QUARTER = np.arange(WARP_SIZE) % 16, np.arange(WARP_SIZE) // 16
_WORD_BYTES = 8


class Operands(NamedTuple):
    """The four flat buffers that a kernel reads, and the length of a row of A or B."""

    a: Bytes
    b_pre: Bytes
    sfa: Bytes
    sfb: Bytes
    row_bytes: int


def lds_offset(row: Indices, byte: Indices, *, row_bytes: int) -> Indices:
    """Where a byte of a row of A lies in its LDS slot. Only power-of-two rows are swizzled."""
    if row_bytes & (row_bytes - 1):
        return row * row_bytes + byte
    return row * row_bytes + (byte ^ 16 * (row % (row_bytes // 16)))


def _buffer_load(buffer: Bytes, offsets: Indices, word: str) -> Array:
    """The words at these byte offsets. As in the GPU's buffer loads, those past the end are 0."""
    words = buffer.view(word)
    index = np.asarray(offsets) // words.itemsize
    values: Array = words.take(index, mode="clip")
    values[index >= len(words)] = 0
    return values


def _poisoned_ring(slots: int, shape: tuple[int, ...], word: str) -> Array:
    """Slots that start as all ones, so that a read before the load spoils the result."""
    return np.full((slots, *shape), np.iinfo(word).max, word)


class Workgroup:
    """The state of the warps that compute one BM x BN tile of C."""

    def __init__(
        self, p: KernelParameters, operands: Operands, n_tile_idx: int, m_tile_idx: int
    ) -> None:
        self.p, self.operands = p, operands
        self.element = mx.Element(p.matrix_format.elements)
        self.first_row, self.first_column = m_tile_idx * p.BM, n_tile_idx * p.BN
        self._map_operand_lanes()
        self._map_scale_lanes()

        # A slot that no tile reaches is never touched, so a very deep ring costs nothing.
        tiles = operands.row_bytes // p.BK_BYTES
        self.a_landing = _poisoned_ring(min(p.num_a_load_slots, tiles), self.a_source.shape, "<u8")
        self.a_lds = _poisoned_ring(
            p.num_a_slots, (p.BM * p.A_SMEM_ROW_BYTES // _WORD_BYTES,), "<u8"
        )
        self.b_registers = _poisoned_ring(
            min(p.num_b_slots, tiles), (p.num_k_mmas, *self.b_voffset.shape), "<u8"
        )
        packs = len(self.sfa_source) + len(self.sfb_source)
        self.scale_registers = _poisoned_ring(
            min(p.num_scale_slots, tiles), (p.num_k_mmas // 2, packs, WARP_SIZE), "<u4"
        )
        self.scale_landing, self.scale_strip = _poisoned_ring(
            2, (p.scale_group, packs, WARP_SIZE), "<u4"
        )
        self.accumulators: Float32 = np.zeros((p.BM, p.num_warps * p.WN), np.float32)
        self.lds_reads: set[int] = set()
        self.lds_writes: set[int] = set()

    def _map_operand_lanes(self) -> None:
        """Work out where each lane's words of A and B lie, in memory and in LDS."""
        p, row_bytes, run = self.p, self.operands.row_bytes, run_bytes(self.element)
        # [lane, word]: what a lane holds of one K step. FP8 lanes hold two runs, 64 bytes apart.
        self.runs = p.MMA_K_BYTES // (4 * run)
        within = (4 * run * np.arange(self.runs)[:, None] + np.arange(0, run, _WORD_BYTES)).ravel()
        self.lane_bytes = run * _LANE_QUARTER[:, None] + within

        rows, columns = np.arange(p.BM)[:, None], np.arange(0, p.BK_BYTES, _WORD_BYTES)
        self.a_source = (self.first_row + rows) * row_bytes + columns
        self.a_place = lds_offset(rows, columns, row_bytes=p.A_SMEM_ROW_BYTES) // _WORD_BYTES

        def lane_rows(blocks: int) -> Array:
            return 16 * np.arange(blocks)[:, None, None] + _LANE_ROW[:, None]

        # [step, row block, lane, word]
        step_bytes = p.MMA_K_BYTES * np.arange(p.num_k_mmas).reshape(-1, 1, 1, 1) + self.lane_bytes
        places = lds_offset(lane_rows(p.num_m_mmas), step_bytes, row_bytes=p.A_SMEM_ROW_BYTES)
        self.a_fragments = np.asarray(places) // _WORD_BYTES
        # [column block of any warp, lane, word]
        self.b_rows = self.first_column + lane_rows(p.num_warps * p.num_n_mmas)
        self.b_voffset = self._b_address(self.lane_bytes)

    def _b_address(self, byte: Array) -> Array:
        row_bytes = self.operands.row_bytes
        return np.asarray(b_offset(self.b_rows, byte, row_bytes=row_bytes, element=self.element))

    def _map_scale_lanes(self) -> None:
        """Work out where each lane's scales lie.

        A lane's scale word has four bytes, for two blocks of 16 rows and two K steps. A pack is the
        64 words of a warp.
        """
        p = self.p
        blocks = 8 * self.operands.row_bytes // p.bits_per_element // mx.BLOCK_ELEMENTS
        warp_columns = [self.first_column + warp * p.WN for warp in range(p.num_warps)]
        tiles = [(self.first_row, p.BM)] + [(column, p.WN) for column in warp_columns]
        pack_rows: list[int] = []
        pack_of_block, byte_of_block = [], []
        for first, size in tiles:
            # A 16-row tile that is the odd half of its pack shifts its words down by a byte.
            shift = first // 16 % 2 if size == 16 else 0
            for block in range(size // 16):
                pack_of_block.append(len(pack_rows) + block // 2)
                byte_of_block.append(block % 2 + shift)
            pack_rows += [row // 32 * 32 for row in range(first, first + size, 32)]
        self.scale_pack = np.array(pack_of_block)
        self.scale_byte = np.array(byte_of_block)[:, None]
        rows = np.array(pack_rows)[:, None] + _LANE_ROW
        offsets = np.asarray(scale_offset(rows, _LANE_QUARTER, blocks=blocks))
        self.sfa_source, self.sfb_source = np.split(offsets, [-(-p.BM // 32)])

    def _read_a(self, tile: int) -> Array:
        return _buffer_load(self.operands.a, self.a_source + tile * self.p.BK_BYTES, "<u8")

    def _write_lds(self, slot: int, words: Array) -> None:
        self.a_lds[slot, self.a_place] = words
        self.lds_writes.add(slot)

    def _read_b(self, tile: int, step: int) -> Array:
        start = tile * self.p.BK_BYTES + step * self.p.MMA_K_BYTES
        if self.p.b_addr_split:
            return _buffer_load(self.operands.b_pre, self.b_voffset + 16 * start, "<u8")
        return _buffer_load(self.operands.b_pre, self._b_address(self.lane_bytes + start), "<u8")

    def _read_scales(self, first_tile: int, tiles: int) -> Array:
        """Load the scale words of some tiles, as [pair of K steps, pack, lane]."""
        pairs = self.p.num_k_mmas // 2
        along = 4 * WARP_SIZE * (first_tile * pairs + np.arange(tiles * pairs))[:, None, None]
        of_a = _buffer_load(self.operands.sfa, self.sfa_source + along, "<u4")
        of_b = _buffer_load(self.operands.sfb, self.sfb_source + along, "<u4")
        return np.concatenate([of_a, of_b], axis=1)

    def _decode_fragments(self, fragments: Array, scales: Array) -> Float64:
        """Decode the lanes' registers as the matrix core does, to rows of 128 scaled elements."""
        by_lane = fragments.reshape(len(fragments), 4, 16, self.runs, -1)
        packed = by_lane.transpose(0, 2, 3, 1, 4).reshape(16 * len(fragments), -1).view(np.uint8)
        # Lane quarter q gives the scale of K block q, even in FP8, whose data it does not hold.
        by_row = scales.reshape(-1, 4, 16).transpose(0, 2, 1).reshape(-1, 4)
        return mx.dequantize(packed, by_row, self.element)

    def _multiply(self, step: int, lds_slot: int, b_slot: int, scale_slot: int) -> None:
        """Run one K step. Each accumulator takes one MFMA, so the order of blocks is irrelevant."""
        words = self.scale_registers[scale_slot, step // 2, self.scale_pack]
        scales = (words >> 8 * (2 * (step % 2) + self.scale_byte)).astype(np.uint8)
        a = self._decode_fragments(
            self.a_lds[lds_slot, self.a_fragments[step]], scales[: self.p.num_m_mmas]
        )
        b = self._decode_fragments(self.b_registers[b_slot, step], scales[self.p.num_m_mmas :])
        self.accumulators = multiply_accumulate(self.accumulators, a, b)
        self.lds_reads.add(lds_slot)

    def _barrier(self) -> None:
        # On a GPU, warps drift apart between barriers, so reading and writing one LDS slot there is
        # a race. This model's warps move in step and would hide it, so it spoils the result.
        if self.lds_reads & self.lds_writes:
            self.accumulators.fill(np.nan)
        self.lds_reads, self.lds_writes = set(), set()

    def execute(self, operations: Iterable[op.Operation]) -> Float32:
        """Run a schedule, in which every load lands at once. Returns the accumulators."""
        for operation in operations:
            match operation:
                case op.FetchA(tile, slot):
                    self.a_landing[slot] = self._read_a(tile)
                case op.StoreA(slot, lds_slot):
                    self._write_lds(lds_slot, self.a_landing[slot])
                case op.CopyA(tile, lds_slot):
                    self._write_lds(lds_slot, self._read_a(tile))
                case op.LoadB(tile, step, slot):
                    self.b_registers[slot, step] = self._read_b(tile, step)
                case op.LoadScales(tile, slot):
                    self.scale_registers[slot] = self._read_scales(tile, 1)
                case op.FetchScaleGroup(first_tile):
                    self.scale_landing[...] = self._read_scales(first_tile, self.p.scale_group)
                case op.StoreScaleGroup():
                    self.scale_strip[...] = self.scale_landing
                case op.ReadScaleStrip(member, slot):
                    self.scale_registers[slot] = self.scale_strip[member]
                case op.Multiply():
                    self._multiply(*operation)
                case op.Barrier():
                    self._barrier()
        self._barrier()  # a race after the last barrier is still a race
        return self.accumulators
