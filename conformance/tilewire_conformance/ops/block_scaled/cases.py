"""The `block-scaled` extension's op, cases and seeded faults."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tilewire.errors import InputError
from tilewire.extensions import block_scaled as family
from tilewire.formats import mx, mx_shuffle
from tilewire.staging import BANKS, Image
from tilewire.staging.extensions import stage_block_scaled
from tilewire_conformance.block_scaled import choose as choose_kernel
from tilewire_conformance.block_scaled import kernel, schedule, workgroup
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.model import (
    Arrays,
    Case,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.ops.block_scaled import oracle
from tilewire_conformance.ops.block_scaled.judge import judge
from tilewire_conformance.ops.block_scaled.kernel import KERNEL, OUT_DTYPES
from tilewire_conformance.ops.block_scaled.scenarios import SCENARIOS

_FORMATS = {each.elements: each for each in family.CDNA4F8F6F4MatrixFormat}
# Each type's relative rounding error and smallest normal number.
_CASTS = {
    "float32": (0, 2.0**-126),
    "bfloat16": (2.0**-8, 2.0**-126),
    "float16": (2.0**-11, 2.0**-14),
}
_PARAMETERS = {
    "BM": Option("bm", int, None, "Rows in a workgroup. These are chosen unless given."),
    "BN": Option("bn", int, None, "Columns in a workgroup."),
    "BK_ELEMS": Option("bk_elems", int, None, "Elements in an outer K tile."),
    "WN": Option("wn", int, None, "Columns in a warp."),
    "b_prefetch": Option("b_prefetch", bool, None, "Load later tiles while multiplying."),
    "dram_to_lds": Option("dram_to_lds", bool, None, "Copy a to LDS without registers."),
    "cluster_drain_sched": Option("cluster_drain_sched", bool, None, "Load b between K steps."),
    "mfma_cluster": Option("mfma_cluster", int, None, "K steps in a priority group."),
    "pipeline_depth": Option("pipeline_depth", int, None, "Slots in b's ring."),
    "scale_group": Option("scale_group", int, None, "Tiles whose scales load together."),
    "b_addr_split": Option("b_addr_split", bool, None, "Split b's address in two parts."),
}
_OPTIONS = (
    Option("elements", sorted(_FORMATS), "e2m1", "The format of a and b."),
    Option("out_type", tuple(_CASTS), "float32", "The format in which c is stored."),
    Option("cores", int, 1, "How many cores share the workgroups."),
    *_PARAMETERS.values(),
)


def _configure(arrays: Arrays, options: Options) -> family.Block:
    (m, row_bytes), n, scales = arrays["a"].shape, len(arrays["b"]), arrays["sfa"].shape[1]
    elements = options["elements"]
    # The scales betray a wrong --elements, which a rule on K would only hide.
    fitting = [
        name for name, f in _FORMATS.items() if 4 * scales * f.bits_per_element() == row_bytes
    ]
    if fitting and elements not in fitting:
        raise InputError(
            f"block-scaled: rows of {row_bytes} bytes with {scales} scales are not {elements}; "
            f"set elements to {' or '.join(fitting)}"
        )
    k = kernel.row_elements(row_bytes, _FORMATS[elements])
    chosen = choose_kernel(_FORMATS[elements], M=m, N=n, K=k)
    if not fitting:
        raise InputError(f"block-scaled: K is {k}, so a row has {k // 32} scales, not {scales}")
    given = {
        name: options[o.name] for name, o in _PARAMETERS.items() if options[o.name] is not None
    }
    out_type = family.OutputType[options["out_type"].upper()]
    return replace(chosen, **given).to_block(m=m, n=n, k=k, out_type=out_type)


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    block = _configure(arrays, options)
    c = stage_block_scaled(
        image,
        block,
        image.upload_bytes("a", arrays["a"], at=BANKS[0]),
        image.upload_bytes(
            "b", mx_shuffle.preshuffle_b(arrays["b"], options["elements"]), at=BANKS[5]
        ),
        image.upload_bytes("sfa", mx_shuffle.preshuffle_scales(arrays["sfa"]), at=BANKS[2]),
        image.upload_bytes("sfb", mx_shuffle.preshuffle_scales(arrays["sfb"]), at=BANKS[4]),
        cores=options["cores"],
    )
    dtype = np.dtype(OUT_DTYPES[block.out_type])
    output = Output(
        lambda memory: c.read_bytes(memory).view(dtype).astype(np.float32).reshape(block.m, -1),
        ("row", "column"),
        lambda at: (c.endpoint, c.address + dtype.itemsize * (at[0] * block.n + at[1])),
    )
    return Staged({}, {"c": output})


def _operands(arrays: Arrays, options: Options) -> tuple[Any, ...]:
    return arrays["a"], arrays["b"], arrays["sfa"], arrays["sfb"], options["elements"]


@np.errstate(invalid="ignore")
def _tolerance(trial: Trial) -> Tolerance:
    """Each of the K/128 steps rounds a partial sum, which the sum of |terms| bounds."""
    steps, out_type = trial.stored["sfa"].shape[1] // 4, trial.options["out_type"]
    cast, smallest_normal = _CASTS[out_type]
    # The last factor covers second-order errors, and the oracle's own rounding.
    summing = steps * 2.0**-24 * (1 + 2.0**-8)
    sizes = oracle.term_sizes(*_operands(trial.stored, trial.options))
    scale = (summing * sizes + cast * np.abs(trial.expected)) / (summing + cast) + smallest_normal
    reason = "one float32 rounding for each MFMA"
    if cast:
        reason += f", and half a {out_type} step"
    return Tolerance(summing + cast, reason, scale)


def _random(m: int, n: int, k: int, elements: str) -> parts.Make:
    def make(rng: np.random.Generator) -> Arrays:
        arrays = {}
        for name, rows in (("a", m), ("b", n)):
            # Neighbouring blocks get unlike scales, so that using the wrong one shows.
            gains = np.repeat(2.0 ** rng.integers(-4, 3, (rows, k // 32)), 32, axis=1)
            arrays[name], arrays[f"sf{name}"] = mx.quantize(rng.normal(0, gains), elements)
        return arrays

    return make


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    def pick(*values: Any) -> Any:
        return parts.pick(choose, values)

    elements, wn, bk, tiles = pick(*_FORMATS), pick(16, 32, 64), pick(256, 512), choose(1, 4)
    bn, prefetch, depth = wn * choose(1, 2), pick(False, True), choose(2, 4)
    can_group = prefetch and (depth, bk, tiles) == (2, 256, 4)
    options = {
        "elements": elements,
        "out_type": pick(*_CASTS),
        "cores": choose(1, 3),
        "bm": pick(16, 32, 64),
        "bn": bn,
        "bk_elems": bk,
        "wn": wn,
        "b_prefetch": prefetch,
        "pipeline_depth": depth,
        "scale_group": pick(4, 1) if can_group else 1,
        "mfma_cluster": choose(1, 4),
        **{
            flag: pick(False, True)
            for flag in ("dram_to_lds", "cluster_drain_sched", "b_addr_split")
        },
    }
    make = _random(choose(1, 70), max(bn, 32) * choose(1, 2), bk * tiles, elements)
    return make(parts.seeded(choose)), options


def _case(elements: str, name: str, shape: tuple[int, int, int], **options: Any) -> Case:
    return Case(
        f"{elements}-{name}",
        "block-scaled",
        _random(*shape, elements),
        {"elements": elements, **options},
        precisions=("fp32",),
        tiny=name.startswith("tiny"),
    )


def _one_b_slot(original: Callable[..., list[Any]], *args: Any) -> list[Any]:
    slots = {schedule.LoadB: "slot", schedule.Multiply: "b_slot"}
    return [o._replace(**{slots[type(o)]: 0}) if type(o) in slots else o for o in original(*args)]


def _no_barriers(original: Callable[..., list[Any]], *args: Any) -> list[Any]:
    return [each for each in original(*args) if not isinstance(each, schedule.Barrier)]


_CASES = (
    _case("e2m1", "tiny", (3, 32, 256)),
    _case("e2m3", "tiny-serial", (18, 32, 512), bm=16, wn=16, b_prefetch=False, dram_to_lds=True),
    _case("e3m2", "tiny-deep", (2, 32, 768), bk_elems=256, pipeline_depth=3),
    _case("e4m3", "tiny-cores", (34, 64, 256), bm=16, bn=32, wn=32, cores=4, out_type="bfloat16"),
    _case("e5m2", "tiny", (1, 32, 256)),
    _case("e2m3", "ragged-serial", (37, 96, 512), bm=16, wn=16, b_prefetch=False, dram_to_lds=True),
    _case("e3m2", "deep", (20, 64, 1280), pipeline_depth=3, b_addr_split=True),
    _case("e4m3", "scale-groups", (70, 128, 2048), scale_group=4, cluster_drain_sched=True),
    _case("e5m2", "cores", (90, 192, 512), bm=32, cores=4, out_type="bfloat16"),
)
_FAULTS = (
    Fault(
        "b-slot-reused",
        "B's ring has one slot, so a prefetch overwrites the tile in use",
        "block-scaled/e3m2-deep",
        patch=(kernel, "schedule", _one_b_slot),
    ),
    Fault(
        "no-barriers",
        "Warps read A from LDS while others write it",
        "block-scaled/e2m3-ragged-serial",
        patch=(kernel, "schedule", _no_barriers),
    ),
    Fault(
        "b-not-shuffled",
        "The host sends B in rows",
        "block-scaled/e2m1-tiny",
        patch=(mx_shuffle, "preshuffle_b", lambda _, b, element: b.ravel()),
    ),
    Fault(
        "scales-of-the-first-pack",
        "Every 32 rows use the scales of the first 32",
        "block-scaled/e4m3-scale-groups",
        patch=(workgroup, "scale_offset", lambda f, row, block, **kw: f(row % 32, block, **kw)),
    ),
    Fault(
        "wrong-element-format",
        "E3M2 elements are read as E2M3",
        "block-scaled/e3m2-deep",
        upload=parts.with_fields(
            family.FAMILY, matrix_format=family.CDNA4F8F6F4MatrixFormat.FLOAT6_E2M3
        ),
    ),
    Fault(
        "empty-cluster",
        "An mfma_cluster of 0 drops the last tile",
        "block-scaled/e4m3-scale-groups",
        upload=parts.with_fields(family.FAMILY, mfma_cluster=0),
    ),
    Fault(
        "overlapping-shares",
        "Every core starts at the first workgroup",
        "block-scaled/e5m2-cores",
        upload=parts.with_fields(family.FAMILY, first_workgroup=0),
    ),
)

OP = Op(
    "block-scaled",
    "c = a b' from packed MX elements and their scales (a tilewire extension)",
    inputs=(
        Input("a", ("M", "K bytes"), "bytes"),
        Input("b", ("N", "K bytes"), "bytes"),
        Input("sfa", ("M", "K/32"), "bytes"),
        Input("sfb", ("N", "K/32"), "bytes"),
    ),
    options=_OPTIONS,
    stage=_stage,
    oracle=lambda arrays, options: {"c": oracle.product(*_operands(arrays, options))},
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    family.FAMILY,
    KERNEL,
    ops=[OP],
    cases=_CASES,
    faults=_FAULTS,
    judge=judge,
    scenarios=SCENARIOS,
)
