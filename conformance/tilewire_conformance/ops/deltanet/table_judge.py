"""Recovers TABLE gates from memory for a judge, and checks the tables that the host built.

Beta's table must hold a sigmoid. A decay table must hold exp(A softplus(alpha + dt)) for one
negative A and one dt. No byte states those two numbers, so they are fitted to the table itself.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.families.gdnc.tables import HEADER_WORDS, INFINITY_CODE, LookupWord, TableWord
from tilewire.staging import Buffer
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.memory import ADDRESS_SPACE, on_noc_packed
from tilewire_conformance.models.execution import Execution, differs

_MAGNITUDES = 0x8000
_CODES = np.arange(2 * _MAGNITUDES, dtype=np.uint32)
_FINITE_CODES = _CODES[_CODES % _MAGNITUDES < INFINITY_CODE]
_FINITE_VALUES = (_FINITE_CODES << 16).view(np.float32).astype(np.float64)
_DECAY_SLACK = 2.0**-12
"""The relative error allowed in a decay, or in its logarithm. A card reads only 10 bits of it."""
_SMALLEST_DECAY = 2.0**-100
"""A host may flush anything below this to zero."""


class _GateTable(NamedTuple):
    """The bytes of one table: its header, and the entries for positive and for negative codes."""

    header: bytes
    entries: tuple[bytes, ...]

    def look_up(self, codes: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """The value for each bf16 code, and the index of the table's word that holds it."""
        header = np.frombuffer(self.header, "<u4").astype(np.int64)
        sign, magnitude = np.divmod(codes.astype(np.int64), _MAGNITUDES)
        first, end = header[2 * sign], header[2 * sign + 1]
        is_listed = (first <= magnitude) & (magnitude < end)
        constant = TableWord.CONSTANTS + 2 * sign + (magnitude >= first)
        entry = HEADER_WORDS + magnitude - first
        floats = np.frombuffer(b"".join([self.header, *self.entries]), "<f4")
        values = floats[np.where(is_listed, entry + sign * (len(self.entries[0]) // 4), constant)]
        entry += sign * header[TableWord.FIRST_NEGATIVE_ENTRY]
        return values, np.where(is_listed, entry, constant)


def looked_up(run: Execution, rows: slice, band: int) -> NDArray[np.float32]:
    """The owned heads' decays and betas, [2, row, head]. Wrong tables are reported."""
    block, lookup = run.block, run.operand("gates").read_bytes(run.before).view("<u4").tolist()
    run.take_on_trust("that the A and dt built into each decay table are those of its head")

    def place(name: str, word: int, offset: int) -> Buffer:
        address = (lookup[word + 1] + offset) % ADDRESS_SPACE
        return Buffer(name, *on_noc_packed(lookup[word]), address, 0)

    def codes(name: str, word: int) -> NDArray[np.uint32]:
        start = place(name, word, band * lookup[LookupWord.BAND_BYTES])
        tiles = run.tensor(start, (TILE_ROWS, block.v_heads), TileFormat.BF16)
        return np.asarray(tiles.read(run.before)[rows].view(np.uint32) >> 16)

    alpha, beta = codes("alpha", LookupWord.ALPHA), codes("beta", LookupWord.BETA)
    gates = []
    for head in range(block.first_owned_head, block.first_owned_head + block.owned_heads):
        slot, stripe = divmod(head, lookup[LookupWord.STRIPE_COUNT])
        word = LookupWord.STRIPES + 4 * stripe
        decay_table = place("decay table", word, slot * lookup[LookupWord.SLOT_BYTES])
        decays = _checked_decays(run, decay_table, alpha[:, head], head)
        betas = _checked_betas(run, place("beta table", word + 2, 0), beta[:, head], head)
        gates.append([decays, betas])
    return np.array(gates, np.float32).transpose(1, 2, 0)


def _read_table(run: Execution, place: Buffer) -> _GateTable:
    def read(first_word: int, count: int) -> bytes:
        address = (place.address + 4 * first_word) % ADDRESS_SPACE
        size_bytes = min(4 * count, ADDRESS_SPACE - address)
        data = run.before.read(place.endpoint, address, size_bytes).tobytes()
        return data.ljust(4 * count, b"\0")

    header = read(0, HEADER_WORDS)
    words, entries = np.frombuffer(header, "<u4").tolist(), []
    for sign in (0, 1):
        count = max(min(words[2 * sign + 1], _MAGNITUDES) - words[2 * sign], 0)
        entries.append(read(HEADER_WORDS + sign * words[TableWord.FIRST_NEGATIVE_ENTRY], count))
    return _GateTable(header, tuple(entries))


def _checked_betas(run: Execution, place: Buffer, codes: NDArray[Any], head: int) -> NDArray[Any]:
    values, words = _read_table(run, place).look_up(codes)
    x = (codes << 16).view(np.float32).astype(np.float64)
    sigmoid = np.exp(-np.logaddexp(0, -x))
    is_wrong = differs(values, sigmoid, relative=2.0**-20, absolute=2.0**-100)
    if is_wrong.any():
        at = is_wrong.argmax()
        cause = (
            f"head {head}'s beta table gives {values[at]:.9g} for {x[at]:g}, "
            f"and must give {sigmoid[at]:.9g}"
        )
        run.wrong_operand(place, 4 * int(words[at]), cause)
    return values


def _checked_decays(run: Execution, place: Buffer, codes: NDArray[Any], head: int) -> NDArray[Any]:
    table = _read_table(run, place)
    mistake = _mistake_in_decays(table)
    if mistake:
        word, cause = mistake
        run.wrong_operand(place, 4 * word, f"head {head}'s decay table {cause}")
    return table.look_up(codes)[0]


@lru_cache(maxsize=1024)  # a model reads the same tables at every position
def _mistake_in_decays(table: _GateTable) -> tuple[int, str] | None:
    """The index of a word that no A and dt explain, and what is wrong with it."""
    (values, words), alpha = table.look_up(_FINITE_CODES), _FINITE_VALUES
    is_outside = ~((values >= 0) & (values <= 1))
    if is_outside.any():
        at = np.where(is_outside, np.abs(alpha), np.inf).argmin()
        cause = f"gives {values[at]:.9g} for {alpha[at]:g}, and a decay must be from 0 to 1"
        return int(words[at]), f"{cause}; A must be negative"
    rates = -np.log(np.maximum(values.astype(np.float64), _SMALLEST_DECAY))
    a, dt = _fit(alpha, rates)
    wanted = np.minimum(-a * np.logaddexp(0, alpha + dt), -np.log(_SMALLEST_DECAY))
    errors = np.abs(rates - wanted) / (1 + wanted)
    at = errors.argmax()
    if errors[at] <= _DECAY_SLACK:
        return None
    return int(words[at]), (
        f"is not exp(A softplus(alpha + dt)) for any A and dt: it gives {values[at]:.9g} for "
        f"{alpha[at]:g}, where the closest fit, A = {a:.6g} and dt = {dt:.6g}, gives "
        f"{np.exp(-wanted[at]):.9g}"
    )


def _fit(alpha: NDArray[Any], rates: NDArray[Any]) -> tuple[float, float]:
    """The A and dt for which -A softplus(alpha + dt) best gives the rates, -log(decay).

    Each of a few pairs of entries, one with a slow decay and one with a fast one, fixes both
    numbers. The pair that explains the most entries wins, so one damaged entry spoils no fit.
    """
    usable = np.flatnonzero((rates > 0.01) & (rates < 60))
    if usable.size < 2:
        return 0.0, 0.0  # a table of ones is right for A = 0, and any other step is wrong
    usable = usable[np.argsort(alpha[usable])]
    pairs = min(3, usable.size // 2)
    # The host's rounding disturbs the slowest rates most, so rates near 1 are tried as well.
    near_one = min(int((rates[usable] < 1).sum()), usable.size - 2 * pairs)
    slow = np.concatenate([usable[:pairs], usable[near_one : near_one + pairs]])
    fast = np.tile(usable[::-1][:pairs], 2)
    # The ratio of the two softplus values falls as dt grows, so bisection finds dt.
    low, high = -600 - alpha[slow], np.full(slow.size, 1e4)
    for _ in range(80):
        dt = (low + high) / 2
        ratio = np.logaddexp(0, alpha[fast] + dt) / np.logaddexp(0, alpha[slow] + dt)
        is_too_low = ratio > rates[fast] / rates[slow]
        low, high = np.where(is_too_low, dt, low), np.where(is_too_low, high, dt)
    a = -rates[fast] / np.logaddexp(0, alpha[fast] + dt)
    fitted = -a[:, None] * np.logaddexp(0, alpha[usable] + dt[:, None])
    best = (np.abs(fitted - rates[usable]) <= _DECAY_SLACK * (1 + fitted)).sum(axis=1).argmax()
    return float(a[best]), float(dt[best])
