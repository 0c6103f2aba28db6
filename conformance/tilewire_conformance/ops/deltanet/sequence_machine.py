"""A Hypothesis state machine that cuts one delta-net sequence in every legal way."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from numpy.typing import ArrayLike

from tilewire.families import gdn
from tilewire.staging import BANKS, Buffer, Image
from tilewire.staging.deltanet import (
    ConvLayer,
    DeltaLayer,
    Plan,
    Programs,
    Slice,
    Step,
    delta_steps,
    upload_strips,
)
from tilewire.tiles import FACE_ROWS, TILE_ROWS
from tilewire_conformance.models import Models, open_device
from tilewire_conformance.models.comparison import scaled_errors
from tilewire_conformance.ops.deltanet import oracle
from tilewire_conformance.ops.deltanet.cases import conv_data, delta_data
from tilewire_conformance.ops.deltanet.tolerances import FP32_LIMIT

_CHUNK_ROWS = st.integers(0, TILE_ROWS) | st.sampled_from([FACE_ROWS, FACE_ROWS + 1, TILE_ROWS])
_DECODE_ROWS = st.lists(st.integers(1, 5), max_size=2)
_CUTS = st.lists(st.integers(1, 7), max_size=3, unique=True)


class SequenceMachine(RuleBasedStateMachine):
    """Each rule adds a strip to the sequence: a chunk through gdnc, then a few rows through gdn.

    After every step, the rows so far and the window or state must equal the oracle's at fp32, and
    the sanitizer must be silent. Run it with `hypothesis.stateful.run_state_machine_as_test`.

    Args:
        models: Where the kernels come from. By default the built-in ones.
    """

    def __init__(self, *, models: Models | None = None):
        super().__init__()
        self._image, self._device = Image(), open_device(models=models)

    @initialize(
        taps=st.integers(2, 8),
        granules=st.integers(1, 4),
        k_heads=st.integers(1, 3),
        repeats=st.integers(1, 3),
        state_tiles=st.integers(1, 2),
        compact=st.booleans(),
        seed=st.integers(0, 2**32 - 1),
    )
    def start(
        self,
        taps: int,
        granules: int,
        k_heads: int,
        repeats: int,
        state_tiles: int,
        compact: bool,
        seed: int,
    ) -> None:
        """Choose the layer. Its two phases share their cores, as they do upstream."""
        programs = Programs(taps, state_tiles)
        depth = programs.build(gdn.FAMILY).conv_depth
        self._granule = gdn.slice_granule(conv_taps=taps, state_tiles=state_tiles, conv_depth=depth)
        self._columns, self._rng = granules * self._granule, np.random.default_rng(seed)
        self._heads = k_heads * repeats, k_heads, state_tiles * TILE_ROWS
        first = conv_data(1, self._columns * TILE_ROWS, taps)(self._rng)
        self._weight, self._window = first["weight"], first["window"]
        self._state = delta_data(1, *self._heads)(self._rng)["state"]
        self._conv = ConvLayer(
            self._image, self._weight, window=self._window, programs=programs, state_at=BANKS[5]
        )
        self._delta = DeltaLayer(
            self._image,
            v_heads=self._heads[0],
            k_heads=k_heads,
            head_size=self._heads[2],
            state=self._state,
            compact=compact,
            programs=programs,
            constants_at=BANKS[2],
        )

    @rule(chunk_rows=_CHUNK_ROWS, decode_rows=_DECODE_ROWS, batch=st.booleans(), cuts=_CUTS)
    def convolve(
        self, chunk_rows: int, decode_rows: list[int], batch: bool, cuts: list[int]
    ) -> None:
        """Run a strip of CONV. A chunk too short to refill the window goes through gdn."""
        chunk = [Step(0, chunk_rows, decode=chunk_rows < self._conv.taps - 1)] if chunk_rows else []
        steps = _with_decodes(chunk, decode_rows)
        x = conv_data(_end(steps[-1]), *self._weight.shape)(self._rng)["x"]
        source, out = self._strips([x], x.shape[1])
        for step in steps:
            slices = _slices(self._columns, cuts, self._granule if step.decode else 1)
            is_batch = batch and step.decode and step.rows > 1 and _end(step) <= FACE_ROWS
            self._conv.stage(source, out=out, plan=[step._replace(slices=slices, batch=is_batch)])
            y, window = oracle.conv(x[: _end(step)], self._weight, self._window)
            self._compare(step, out, y, self._conv.state, window)
        self._window = window
        assert not self._device.findings, self._device.findings[0]

    @rule(chunk_rows=_CHUNK_ROWS, sub_chunks=st.booleans(), decode_rows=_DECODE_ROWS, cuts=_CUTS)
    def advance(
        self, chunk_rows: int, sub_chunks: bool, decode_rows: list[int], cuts: list[int]
    ) -> None:
        """Run a strip of DELTA."""
        v_heads, _, size = self._heads
        plan, tiles = Plan(sub_chunks=sub_chunks), size // TILE_ROWS
        chunk = (
            delta_steps(chunk_rows, plan, v_heads=v_heads, state_tiles=tiles) if chunk_rows else []
        )
        steps = _with_decodes(chunk, decode_rows)
        arrays = delta_data(_end(steps[-1]), *self._heads, state=False)(self._rng)
        source, out = self._strips([arrays[name] for name in "qkv"], v_heads * size)
        for step in steps:
            sliced = step._replace(slices=_slices(v_heads, cuts, 1))
            self._delta.stage(source, arrays["decay"], arrays["beta"], out=out, plan=[sliced])
            so_far = {name: array[: _end(step)] for name, array in arrays.items()}
            y, state = oracle.delta(**so_far, state=self._state, scale=None)
            self._compare(step, out, y, self._delta.state, state)
        self._state = state
        assert not self._device.findings, self._device.findings[0]

    def _strips(self, parts: Sequence[ArrayLike], width: int) -> tuple[Buffer, Buffer]:
        rows = np.shape(parts[0])[0]
        source = upload_strips(self._image, "input", *parts, chunk_rows=rows)
        return source, self._image.allocate("output", (1, rows, width), "fp32", zero=True)

    def _compare(
        self, step: Step, out: Buffer, y: ArrayLike, held: Buffer, state: ArrayLike
    ) -> None:
        device = self._device.run(self._image)
        # Not `device.findings`, which would also report the rows that a later step will own.
        assert not device.sanitizer.findings, device.sanitizer.findings[0]
        pairs = {"y": (out.read(device)[0, : _end(step)], y), held.name: (held.read(device), state)}
        for name, (got, expected) in pairs.items():
            errors = scaled_errors(got.reshape(np.shape(expected)), expected, None)
            worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
            place, error = f"{name}{list(worst)}", errors[worst]
            assert error <= FP32_LIMIT, f"{place} is off by {error:.1e} after {step}"


def _end(step: Step) -> int:
    return step.first_row + step.rows


def _with_decodes(chunk: Sequence[Step], decode_rows: Sequence[int]) -> list[Step]:
    """Append the decode steps that still fit the strip. The result has at least one step."""
    steps = list(chunk)
    for rows in decode_rows:
        first = _end(steps[-1]) if steps else 0
        if first + rows <= TILE_ROWS:
            steps.append(Step(first, rows, decode=True))
    return steps or [Step(0, 1, decode=True)]


def _slices(total: int, cuts: Collection[int], granule: int) -> tuple[Slice, ...]:
    """Cut into uneven slices, listed backwards so that no kernel can rely on their order."""
    bounds = sorted({0, total, *(min(cut * granule, total) for cut in cuts)})
    if not cuts:
        return (Slice(),)
    return tuple(Slice(first, end - first) for first, end in pairwise(bounds))[::-1]
