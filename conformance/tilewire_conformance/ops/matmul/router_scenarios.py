"""Hand-written vectors for the router build, whose slot and scales are defined to the last bit."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.files import read_toml
from tilewire.staging import BANKS, Buffer, Endpoint, Image
from tilewire.staging.operands import pointing
from tilewire.tiles import FACE_ROWS, TILE_ROWS, element_index
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded
from tilewire_conformance.ops.matmul import oracle
from tilewire_conformance.ops.matmul import sparse_products as sparse

_TILE_BYTES = 2048
_LIST_WORDS, _LENGTH_WORD = 272, 256
_BAND_TILES, _SHARED_TILE = 4096, 16384
_STRIP_TILES = 17408
_PIECE_ROWS = [0, 8, 16]
"""The matrix unit adds eight products at a time with few bits, and those sums in fp32."""


class _Router(NamedTuple):
    """A core with the router build, and where it publishes."""

    image: Image
    core: Endpoint
    slot: Buffer
    strip: Buffer

    def send(self, a: ArrayLike, b: ArrayLike, **values: int) -> None:
        """Route the logits a b."""
        image, shape = self.image, (len(np.asarray(a)), np.shape(b)[1])
        sparse.Operands(
            image.upload("a", a, "bf16"),
            image.upload("b", b, "bf16", at=BANKS[1], column_major=True),
            image.allocate("c", shape, "fp32", at=BANKS[6]),
        ).send(image, self.core, **values)

    def slot_words(self, first: int, words: ArrayLike) -> Expected:
        """Expect words of the slot, over guard words."""
        held = np.asarray(words, "<u4")
        return guarded(self.image, self.slot.part(4 * first, held.nbytes))._replace(contents=held)

    def scale(self, tile: int, row: int, weight: float | None, *, half: int = 0) -> Expected:
        """Expect half a row of a scale tile to hold a weight or, for None, to be left alone."""
        offset = tile * _TILE_BYTES + 2 * element_index(row, half * FACE_ROWS)
        kept = guarded(self.image, self.strip.part(offset, 2 * FACE_ROWS))
        if weight is None:
            return kept
        return kept._replace(contents=np.full(FACE_ROWS, np.float32(weight), ml_dtypes.bfloat16))


def _launch(image: Image, *, strip_tiles: int = 32, **arguments: int) -> _Router:
    slot = image.allocate_bytes("slot", 2048, at=BANKS[3])
    strip = image.allocate_bytes("scales", strip_tiles * _TILE_BYTES, at=BANKS[4])
    places = pointing("slot", slot) | pointing("scale", strip)
    return _Router(image, sparse.load(image, "rtriad_router", **places, **arguments), slot, strip)


def _pieces(values: ArrayLike) -> NDArray[np.float32]:
    """[32, n]: three rows of bf16 numbers whose sum is exactly these n fp32 values."""
    rest, rows = np.array(values, np.float32), np.zeros((TILE_ROWS, np.size(values)), np.float32)
    for row in _PIECE_ROWS:
        rows[row] = (rest.view(np.uint32) & 0xFFFF0000).view(np.float32)
        rest = np.subtract(rest, rows[row], out=np.zeros_like(rest), where=np.isfinite(rest))
    return rows


def _ones(count: int = 1) -> NDArray[np.float32]:
    """[32, count]: the factor that adds up `_pieces`."""
    return np.repeat(np.isin(np.arange(TILE_ROWS), _PIECE_ROWS)[:, None], count, 1).astype("f4")


def _sigmoid(logit: float) -> float:
    """In fp32, and flushed to zero."""
    value = float(np.float32(oracle.sigmoid(np.array(logit, np.float64))))
    return value if value >= 2.0**-126 else 0.0


def _decode_slot(router: _Router, experts: Sequence[int], weights: ArrayLike) -> Expected:
    words = np.zeros((2, 8), "<u4")
    words[:, : len(experts)] = experts, np.asarray(weights, np.float32).view("<u4")
    return router.slot_words(0, words.ravel())


def _decode(
    name: str,
    logits: Mapping[int, float],
    experts: Sequence[int],
    *,
    shared: float = 0,
    weights: Sequence[int] = (),
    shared_scale: float | None = None,
    **arguments: int,
) -> Scenario:
    """One row must choose these experts, by rank. Columns that `logits` lacks hold 0.

    `shared` is the logit that counts as the shared expert's. `weights`, as fp32 words, and
    `shared_scale` replace the oracle's.
    """
    row = np.zeros(max(logits) + 1, np.float32)
    row[list(logits)] = list(logits.values())
    arguments = {"top_k": len(experts), "expert_tiles": 1, "shared_tiles": 1, **arguments}

    def stage(image: Image) -> list[Expected]:
        router = _launch(image, **arguments)
        shares = np.array(weights, np.uint32).view(np.float32)
        if experts and not weights:
            ranked = sorted(row[list(experts)], reverse=True)
            shares = oracle.softmax_bits(ranked, normalised=not arguments.get("router_red", 0) & 2)
            shares = shares[::-1] if arguments.get("router_red", 0) & 4 else shares
        scales = [*shares.repeat(arguments["expert_tiles"])]
        scales += [shared_scale or _sigmoid(shared)] * arguments["shared_tiles"]
        expected = [_decode_slot(router, experts, shares), router.slot_words(16, [7])]
        expected += [router.scale(n, 0, scale, half=n % 2) for n, scale in enumerate(scales)]
        expected += [router.scale(len(scales), 0, None), router.scale(0, 1, None)]
        router.send(_ones().T, _pieces(row), a4=0xFFFFFFFF)
        image.wait()
        return expected

    return Scenario(f"router-{name}", stage)


def _two_bands(image: Image) -> list[Expected]:
    """Decode offers row 0 of each tile as it is written, and takes the last shared logit."""
    a, b = np.zeros((65, 3), np.float32), np.zeros((3, 34), np.float32)
    a[[0, 32, 64], [0, 1, 2]] = 1
    b[0, 32] = b[1, 5] = b[2, 3] = b[2, 5] = 2
    b[:, 33] = -1, 1, 3
    router = _launch(image, candidates=33, shared_column=33, top_k=4, shared_tiles=1)
    expected = [_decode_slot(router, [5, 32, 3, 5], oracle.softmax_bits([2] * 4))]
    expected.append(router.scale(0, 0, _sigmoid(3)))
    router.send(a, b, row_block=2)
    image.wait()
    return expected


def _list(router: _Router, experts: Sequence[int]) -> list[Expected]:
    """The list with the zero after it, its length with the zeros after that, and a guard word."""
    tail = [len(experts), *[0] * (_LIST_WORDS - _LENGTH_WORD - 1), 7]
    return [router.slot_words(0, [*experts, 0]), router.slot_words(_LENGTH_WORD, tail)]


def _concatenated(image: Image) -> list[Expected]:
    """Two rows list two experts each, and may name one above 255. The third row is not routed."""
    logits = np.zeros((3, 258), np.float32)
    logits[0, [256, 1, 257]], logits[1, [1, 2, 257]] = (2, 1, 9), (3, 0.5, -1)
    logits[2, [3, 257]] = 9, 2
    arguments = {"candidates": 257, "shared_column": 257, "top_k": 2, "expert_tiles": 3}
    router = _launch(image, strip_tiles=_STRIP_TILES, **arguments)
    first, second = oracle.softmax_bits([2, 1]), oracle.softmax_bits([3, 0.5])
    shared_tile = _SHARED_TILE + 63 * 3
    scales = [
        *((0, 0, first[0]), (2, 0, first[0]), (2, 1, 0), (3, 0, first[1]), (5, 1, 0)),
        *((6, 0, 0), (6, 1, second[0]), (11, 1, second[1]), (11, 31, 0), (12, 0, None)),
        *((shared_tile, 0, _sigmoid(9)), (shared_tile + 2, 2, _sigmoid(2))),
        *((shared_tile + 1, 31, 0.5), (shared_tile + 3, 0, None)),
    ]
    expected = _list(router, [256, 1, 1, 2])
    expected += [router.scale(*scale, half=scale[0] % 2) for scale in scales]
    router.send(np.eye(3), logits, moe_route_rows=1, a4=2 << 16 | 63)
    image.wait()
    return expected


def _union(image: Image) -> list[Expected]:
    """Rows 17 and 127 have logits. Every other row has zeros, and so chooses experts 0 and 1."""
    a, b = np.zeros((128, 2), np.float32), np.zeros((2, 258), np.float32)
    a[17, 0] = a[127, 1] = 1
    b[0, [255, 256, 257]], b[1, [40, 1, 257]] = (1, 2, -3), (3, 0.5, 2)
    arguments = {"candidates": 257, "shared_column": 257, "top_k": 2, "expert_tiles": 16}
    router = _launch(image, strip_tiles=_STRIP_TILES, **arguments)
    first, second = oracle.softmax_bits([2, 1]), oracle.softmax_bits([3, 0.5])
    last_band, shared_tile = 3 * _BAND_TILES, _SHARED_TILE + 60 * 16
    scales = [
        *((0, 0, 0.5), (15, 17, 0), (16, 31, 0.5), (32, 17, 0), (63, 17, first[1]), (64, 0, None)),
        *((_BAND_TILES, 17, 0.5), (_BAND_TILES + 48, 17, 0), (last_band, 31, 0)),
        *((last_band + 16, 31, second[1]), (last_band + 47, 31, second[0])),
        *((shared_tile, 17, _sigmoid(-3)), (shared_tile + 63, 31, _sigmoid(2))),
    ]
    expected = _list(router, [0, 1, 40, 255])
    expected += [router.scale(*scale, half=scale[0] % 2) for scale in scales]
    router.send(a, b, moe_route_rows=1, a4=60)
    image.wait()
    return expected


def _second_union(image: Image) -> list[Expected]:
    """A union lists none of the last one's experts. Bands lie as far apart whatever the run."""
    arguments = {"candidates": 8, "shared_column": 8, "top_k": 2, "expert_tiles": 2}
    router = _launch(image, strip_tiles=_STRIP_TILES, **arguments)
    a, first, second = np.zeros((33, 1), np.float32), np.zeros((1, 9)), np.zeros((1, 9))
    a[32], first[0, [3, 4]], second[0, [7, 1]] = 1, (2, 1), (3, 0.5)
    expected = _list(router, [0, 1, 7])
    expected.append(router.scale(_BAND_TILES + 5, 0, oracle.softmax_bits([3, 0.5])[0]))
    for b in (first, second):
        router.send(a, b, moe_route_rows=1)
        image.wait()
    return expected


def _sigmoids(image: Image, *, logits: Sequence[float], top_k: int) -> list[Expected]:
    """Up to 32 shared logits, one in each row. All the rows are routed, among tied experts."""
    arguments = {"candidates": 8, "shared_column": 8, "top_k": top_k, "expert_tiles": 1}
    router = _launch(image, strip_tiles=_STRIP_TILES, **arguments)
    expected = [router.slot_words(_LENGTH_WORD, [TILE_ROWS * min(top_k, 8)])]
    for row, logit in enumerate(logits):
        scale = router.scale(_SHARED_TILE, row, _sigmoid(logit))
        expected.append(Expected(scale.buffer.part(0, 4), scale.contents[:2]))
    b = np.hstack([np.zeros((TILE_ROWS, 8)), _ones()])
    router.send(_pieces(logits).T, b, moe_route_rows=1, a4=TILE_ROWS << 16)
    image.wait()
    return expected


def _weights(image: Image, *, rows: Iterable[Sequence[float]]) -> list[Expected]:
    """A core for each row of logits, which are in falling order and are all chosen."""
    expected = []
    for logits in rows:
        router = _launch(image, candidates=len(logits), top_k=len(logits), shared_column=99)
        expected.append(_decode_slot(router, range(len(logits)), oracle.softmax_bits(logits)))
        router.send(_ones().T, _pieces(logits))
    image.wait()
    return expected


def _refused(name: str, *, top_k: int = 2, expert_tiles: int = 1, **values: int) -> Scenario:
    """The writer refuses a descriptor that routes each row, and leaves the slot alone."""

    def stage(image: Image) -> list[Expected]:
        arguments = {"candidates": 8, "shared_column": 8, "expert_tiles": expert_tiles}
        router = _launch(image, strip_tiles=_STRIP_TILES, top_k=top_k, **arguments)
        kept = router.slot_words(_LENGTH_WORD, [7])
        a = np.zeros((TILE_ROWS * values.get("tile_rows", 1), 1))
        router.send(a, np.zeros((1, 9)), moe_route_rows=1, **values)
        image.wait()
        return [kept, *ended(router.core, by_writer=True)]

    return Scenario(f"router-{name}", stage, ["refused"])


def _count_wraps(image: Image) -> list[Expected]:
    """The writer's product of the rows and top_k wraps to 0, and top_k then acts as 8."""
    router = _launch(image, candidates=9, shared_column=9, top_k=1 << 31)
    expected = _list(router, [*range(8)] * 2)
    router.send(np.zeros((2, 1)), np.zeros((1, 10)), moe_route_rows=1, a4=2 << 16)
    image.wait()
    return expected


def _floats(words: str) -> list[float]:
    values: list[float] = np.array([int(w, 16) for w in words.split()], "<u4").view("<f4").tolist()
    return values


def _near_ties(kind: str) -> Any:
    return read_toml(Path(__file__).with_name("router_logits.toml"))[kind]


_TIES = dict(enumerate([0.5, 2, -1, 2, 1, 0.5]))
_NAN, _NEGATIVE_NAN = 0x7FC00000, 0xFFC00000
_INFINITE = {0: 1, 1: np.inf, 2: -np.inf, 3: np.inf}
SCENARIOS = (
    _decode(
        "ties",
        {**_TIES, 6: 9, 7: -2.5},
        [1, 3, 4, 0],
        shared=-2.5,
        candidates=6,
        shared_column=7,
        expert_tiles=2,
        shared_tiles=3,
    ),
    _decode("last-wins-ties", _TIES, [3, 1, 4, 5], candidates=6, shared_column=5, router_red=1),
    _decode("unnormalised", _TIES, [1, 3, 4], candidates=6, shared_column=32, router_red=2),
    _decode("reversed", _TIES, [4, 3, 1], candidates=6, shared_column=99, router_red=4),
    _decode(
        "at-most-eight",
        {0: 1, 31: 3, 32: 4, 63: 2, 64: 5, 65: 6},
        [64, 32, 31, 63, 0, 1, 2, 3],
        shared=6,
        candidates=65,
        shared_column=65,
        top_k=9,
        expert_tiles=0,
    ),
    _decode(
        "256-candidates",
        {5: 1, 128: 2, 255: 3, 256: 4},
        [255, 128, 5],
        shared=4,
        candidates=256,
        shared_column=256,
    ),
    _decode("few-candidates", {0: -3, 1: -2}, [1, 0], candidates=2, top_k=3, shared_tiles=0),
    _decode("no-candidates", {0: 1}, [], shared=1, top_k=2),
    _decode("no-scales", {0: 1}, [0], candidates=1, expert_tiles=0, shared_tiles=0),
    _decode(
        "vanishing",
        {0: -np.inf, 1: -87, 2: -88, 3: 0, 4: np.inf},
        [3, 1, 2, 0],
        shared=np.inf,
        candidates=4,
        shared_column=4,
    ),
    _decode("infinite", _INFINITE, [1, 3, 0], weights=[_NEGATIVE_NAN] * 2 + [_NAN], candidates=4),
    _decode(
        "infinite-unnormalised",
        _INFINITE,
        [1, 3, 0],
        weights=[_NEGATIVE_NAN] * 2 + [0],
        candidates=4,
        router_red=2,
    ),
    # For these two logits the router's last bit is not that of the mathematics. The values come
    # from a separate C program, written from the definitions of its exponential and its sigmoid.
    _decode(
        "last-bits",
        dict(enumerate(_floats("0 BA9BC8B0 C21FC21F"))),
        [0, 1],
        weights=[0x3F800000, 0x3F7FB227],
        shared_scale=_floats("22A60000")[0],
        candidates=2,
        shared_column=2,
        router_red=2,
    ),
    Scenario("router-two-bands", _two_bands),
    Scenario("router-concatenated", _concatenated),
    Scenario("router-union", _union, ["union-holds-expert"]),
    Scenario("router-second-union", _second_union),
    Scenario("router-count-wraps", _count_wraps),
    Scenario(
        "router-sigmoids",
        lambda image: _sigmoids(image, logits=_floats(_near_ties("sigmoids")), top_k=8),
    ),
    Scenario(
        "router-weights", lambda image: _weights(image, rows=map(_floats, _near_ties("rows")))
    ),
    _refused("five-bands", tile_rows=5),
    _refused("two-bands-of-counted-rows", tile_rows=2, a4=1 << 16),
    _refused("row-block", row_block=2),
    _refused("column-block", column_block=2),
    _refused("seventeen-tiles", expert_tiles=17),
    _refused("past-the-last-band", tile_rows=2, a4=63),
    _refused("thirty-three-rows", a4=33 << 16),
    _refused("too-many-entries", top_k=9, a4=29 << 16),
    _refused("half-the-wrap", top_k=1 << 30, a4=2 << 16),
)
