"""The kv-append family's op, cases and seeded faults."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.families import kv_append
from tilewire.families.memory.blocks import MAX_BANKS
from tilewire.formats import quantize
from tilewire.staging import BANKS, Image
from tilewire.staging import kv_append as stager
from tilewire.staging.operands import require_within
from tilewire.tiles import TILE_ROWS, TileFormat
from tilewire_conformance.device.arithmetic import arithmetic_for
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
)
from tilewire_conformance.ops.kv_append import oracle
from tilewire_conformance.ops.kv_append.judge import judge
from tilewire_conformance.ops.kv_append.scenarios import SCENARIOS
from tilewire_conformance.ops.kv_append.tiny_cases import tiny_cases
from tilewire_conformance.ops.memory import kernel
from tilewire_conformance.precision import Precision

_FORMATS = ("bf16", "bfp8", "bfp4", "fp32")
_MAGNITUDE_BITS = {"bfp8": 7, "bfp4": 3}
_OPTIONS = (
    Option("cache_format", _FORMATS, "bf16", "The format in which the cache is stored."),
    Option("position", int, None, "Where the first row goes; by default after the given cache."),
    Option("capacity", int, None, "The cache's positions; by default just enough."),
    Option("source_row", int, 0, "The row of the source that holds the first token."),
    Option("banks", int, 1, "How many banks share the heads."),
)


def _extent(arrays: Arrays, options: Options) -> tuple[int, int]:
    """The first position that is written, and how many positions hold anything afterwards."""
    earlier = len(arrays.get("cache", ()))
    position = earlier if options["position"] is None else options["position"]
    return position, max(earlier, position + len(arrays["x"]))


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    (_, heads, head_dim), (position, length) = arrays["x"].shape, _extent(arrays, options)
    cache_format, row = options["cache_format"], options["source_row"]
    require_within("kv-append", "source_row", row, 0, 1 << 16)
    require_within("kv-append", "position", position, 0)
    require_within("kv-append", "banks", options["banks"], 1, MAX_BANKS)
    source_format = "fp32" if cache_format == "fp32" else "bf16"
    x = image.upload("x", parts.as_rows(arrays["x"], first_row=row), source_format)
    cache = stager.allocate_cache(
        image,
        "cache",
        heads=heads,
        head_dim=head_dim,
        capacity=length if options["capacity"] is None else options["capacity"],
        tile_format=cache_format,
        banks=BANKS[3 : 3 + options["banks"]],
    )
    stored = {"x": image.uploaded(x)[row:].reshape(-1, heads, head_dim)}
    if "cache" in arrays:
        stager.write_cache(image, cache, arrays["cache"])
        stored["cache"] = quantize(arrays["cache"].swapaxes(0, 1), cache_format).swapaxes(0, 1)
    stager.stage(image, x, cache, position=position, source_row=row)

    def locate(index: tuple[int, ...]) -> Any:
        head = cache.head(index[1])
        return head.endpoint, head.address_of(index[::2])

    axes = "position", "head", "feature"
    output = Output(lambda memory: cache.read(memory, positions=length), axes, locate)
    return Staged(stored, {"cache": output})


def _oracle(arrays: Arrays, options: Options) -> Arrays:
    rows, (position, length) = arrays["x"], _extent(arrays, options)
    if bits := _MAGNITUDE_BITS.get(options["cache_format"]):
        rows = oracle.block_float(rows, bits)
    cache = np.zeros((length, *rows.shape[1:]))
    if "cache" in arrays:
        cache[: len(arrays["cache"])] = arrays["cache"]
    return {"cache": oracle.kv_append(cache, rows, position)}


def _inputs(earlier: int, tokens: int, heads: int, head_dim: int) -> parts.Make:
    cache = {"cache": (earlier, heads, head_dim)} if earlier else {}
    return parts.normal(spread=1, x=(tokens, heads, head_dim), **cache)


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    banks = choose(1, 4)
    options = {
        "cache_format": parts.pick(choose, _FORMATS),
        "position": choose(0, 80),
        "source_row": choose(0, 40),
        "banks": banks,
    }
    make = _inputs(choose(0, 100), choose(1, 70), banks * choose(1, 2), TILE_ROWS * choose(1, 3))
    return make(parts.seeded(choose)), options


_case = parts.case_maker("kv-append", _inputs, **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", (0, 2, 1, 32), parts.TINY, cache_format="bfp8", position=15),
    _case("seven-pieces", (5, 100, 2, 64)),
    _case("amid-older-rows", (96, 9, 2, 64), position=44, source_row=3, cache_format="bfp8"),
    _case("four-banks", (20, 30, 8, 32), cache_format="bfp4", banks=4),
    _case("fp32", (10, 40, 2, 32), cache_format="fp32"),
    _case("minicpm", (1000, 32, 2, 128), {"real": True}, capacity=131072),
    *(
        _case(
            name,
            (40, 1, 4, 256),
            {"real": True},
            cache_format=stored,
            capacity=262144,
            source_row=33,
            banks=2,
        )
        for name, stored in (("qwen-keys", "bfp8"), ("qwen-values", "bfp4"))
    ),
)


def _hardware_packer(_: Any, tiles: NDArray[Any], tile_format: TileFormat) -> Any:
    unit = arithmetic_for(Precision.FP32)
    return unit.pack(unit.unpack(tiles, TileFormat.BF16), tile_format)


_FAULTS = (
    Fault(
        "hardware-packer",
        "Block floats are rounded as the packer does it, not as the host does",
        "kv-append/amid-older-rows",
        patch=(kernel, "block_floats", _hardware_packer),
    ),
    Fault(
        "always-row-0",
        "The position's row within its tile is ignored",
        "kv-append/seven-pieces",
        patch=(kernel, "destination_rows", lambda _, block: np.arange(block.rows)),
    ),
    Fault(
        "older-rows-wiped",
        "Whole tiles are written, which clears the positions before",
        "kv-append/amid-older-rows",
        upload=parts.with_fields(kv_append.FAMILY, whole_tiles=1),
    ),
    Fault(
        "banks-reversed",
        "The banks' coordinates are packed from the top byte down",
        "kv-append/four-banks",
        patch=(
            stager,
            "_destination",
            lambda fields, cache: fields(cache._replace(banks=cache.banks[::-1])),
        ),
    ),
)

OP = Op(
    "kv-append",
    "Append the rows of x to a KV cache",
    inputs=(
        Input("x", ("tokens", "heads", "head_dim")),
        Input("cache", ("positions", "heads", "head_dim"), optional=True),
    ),
    options=_OPTIONS,
    stage=_stage,
    oracle=_oracle,
    tolerance=parts.exactly,
    draw=_draw,
)
MODEL = Model(
    kv_append.FAMILY,
    kernel.KERNEL,
    ops=[OP],
    cases=[*_CASES, *tiny_cases(OP)],
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)
