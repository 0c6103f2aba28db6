"""Vectors of the gate op whose every bit is fixed: special values, limits and the fault flag."""

import numpy as np
from numpy.typing import NDArray

from tilewire.families import gdn_gate
from tilewire.families.gdn_gate.blocks import MAX_BANDS, MAX_HEADS
from tilewire.formats import tilize
from tilewire.staging import BANKS, Buffer, Image
from tilewire.staging import gdn_gate as stager
from tilewire.staging.gates import compact_size_bytes
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.scenario import Expected, Scenario
from tilewire_conformance.ops.gdn_gate import WRONG_GATE
from tilewire_conformance.ops.gdn_gate.tiny_cases import RECORDED

Words = NDArray[np.uint32]


def _one_row(image: Image, alpha: Words, beta: Words, a: Words, dt: Words) -> Buffer:
    """Send one FLAT row from fp32 words, NaNs' payloads and all. Returns its decays and betas."""
    projections = []
    for name, words in (("alpha", alpha), ("beta", beta)):
        buffer = image.allocate(name, (1, len(words)), "bf16")
        image.write_bytes(buffer, tilize((words >> 16).astype("<u2")[None]))
        projections.append(buffer)
    constants = stager.upload_constants(image, a.view("<f4"), dt.view("<f4"), at=BANKS[2])
    gates = stager.stage_flat(image, projections[0], projections[1], constants, at=BANKS[3])
    return gates.buffer.part(0, 8 * len(alpha))


def _special_values(image: Image) -> list[Expected]:
    """NaNs, infinities, and upstream's two faults, as its own C gave them."""
    with np.load(RECORDED) as recorded:
        given = {name: recorded[f"special/{name}"] for name in ("alpha", "beta", "a", "dt")}
        words = np.concatenate([recorded[f"special-out/{name}"] for name in ("decay", "beta")])
    return [Expected(_one_row(image, **given), words)]


def _beta_as_decay(image: Image) -> list[Expected]:
    """The decays would be 1, since A is 0. The betas are those of 0 and of 200."""
    zeros, beta = np.zeros(2, "<u4"), np.array([0, 200], "<f4").view("<u4")
    row = _one_row(image, zeros, beta, zeros, zeros)
    parts.with_fields(gdn_gate.FAMILY, red_beta_as_decay=1)(image)
    return [Expected(row, np.array([0.5, 1, 0.5, 1], "<f4"))]


def _only_beta(
    image: Image, shape: tuple[int, int], v_heads: int, place: tuple[int, int]
) -> tuple[Buffer, Buffer, stager.Constants]:
    """Projections and constants for which every decay is 1, and beta is 1/2 but for a single 1."""
    alpha, beta = np.zeros((2, *shape), np.float32)
    beta[place] = 200
    constants = stager.upload_constants(image, np.zeros(v_heads), np.zeros(v_heads), at=BANKS[2])
    return image.upload("alpha", alpha, "bf16"), image.upload("beta", beta, "bf16"), constants


def _every_other_band(image: Image) -> list[Expected]:
    """The bands of the projections lie twice their size apart, so row 64 is position 32."""
    gates = stager.stage_compact(image, *_only_beta(image, (65, 1), 1, (64, 0)), scale=1)
    two_bands = {"rows": 33, "band_count": 2}
    parts.with_fields(gdn_gate.FAMILY, **two_bands, band_stride=lambda b: 2 * b.band_stride)(image)
    first_beta = 2 * gates.stride + compact_size_bytes(0) + 4 * TILE_ROWS
    return [Expected(gates.buffer.part(first_beta, 4), np.ones(1, "<f4"))]


def _every_other_row(image: Image) -> list[Expected]:
    """The rows of FLAT lie twice their size apart."""
    gates = stager.stage_flat(image, *_only_beta(image, (3, 1), 1, (1, 0)))
    parts.with_fields(gdn_gate.FAMILY, rows=2, row_stride=2 * gates.stride)(image)
    return [Expected(gates.buffer.part(2 * gates.stride, 8), np.ones(2, "<f4"))]


def _last_gates(gates: stager.Gates) -> list[Expected]:
    """Expect the last head's decay and beta at the last position to be 1."""
    offsets = gates.offsets[:, -1, -1].tolist()
    return [Expected(gates.buffer.part(offset, 4), np.ones(1, "<f4")) for offset in offsets]


def _most_bands(image: Image) -> list[Expected]:
    """All 64 bands, whose last slot lies far past 2**16 bytes."""
    operands = _only_beta(image, (MAX_BANDS * TILE_ROWS, 3), 3, (-1, -1))
    return _last_gates(stager.stage_compact(image, *operands, scale=1, sub_rows=16))


def _wide_strides(image: Image) -> list[Expected]:
    """The heads are the first columns of wide projections, and both strides pass 2**16."""
    gates = stager.stage_compact(image, *_only_beta(image, (33, 1056), 1, (32, 0)), scale=1)
    stride = 2**16 + gates.stride
    slots = image.allocate_bytes("slots", 4 * stride, at=gates.buffer.endpoint)
    parts.with_fields(gdn_gate.FAMILY, output_address=slots.address, slot_stride=stride)(image)
    slot, within = np.divmod(gates.offsets, gates.stride)
    return _last_gates(stager.Gates(slots, slot * stride + within, stride))


def _largest_flat(image: Image) -> list[Expected]:
    """All 32 rows of 64 heads, in four slices."""
    operands = _only_beta(image, (TILE_ROWS, MAX_HEADS), MAX_HEADS, (-1, -1))
    return _last_gates(stager.stage_flat(image, *operands, cores=4))


SCENARIOS = (
    Scenario("most-bands", _most_bands),
    Scenario("wide-strides", _wide_strides),
    Scenario("largest-flat", _largest_flat),
    Scenario("every-other-band", _every_other_band),
    Scenario("every-other-row", _every_other_row),
    Scenario("special-values-recorded-from-c", _special_values, [WRONG_GATE]),
    Scenario("red-beta-as-decay", _beta_as_decay, ["no-deliberate-fault"]),
)
