"""The `gemm` extension's op, cases and seeded faults."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import InputError
from tilewire.extensions import gemm
from tilewire.staging import BANKS, Image
from tilewire.staging.extensions import stage_gemm
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Output, Tolerance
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
    Trial,
)
from tilewire_conformance.ops.gemm.judge import judge
from tilewire_conformance.ops.gemm.kernel import KERNEL
from tilewire_conformance.ops.gemm.scenarios import SCENARIOS
from tilewire_conformance.ops.matmul import oracle
from tilewire_conformance.tune_gemm import (
    GemmCandidate,
    GemmScale,
    Layout,
    Packing,
    kernels,
    to_block,
    workspace_bytes,
)

_LAYOUTS = tuple(a + b + c for a in "rc" for b in "rc" for c in "rc")
_PACKINGS = tuple(map(str, Packing))
_BLOCKS = ("mc", "nc", "kc", "mr", "nr")
_OPTIONS = (
    Option("mc", int, 64, "Rows in a cache block."),
    Option("nc", int, 64, "Columns in a cache block."),
    Option("kc", int, 32, "Terms in a cache block."),
    Option("mr", int, 4, "Rows in a register tile."),
    Option("nr", int, 4, "Columns in a register tile."),
    Option("packing", _PACKINGS, "ab", "The operands that are first copied to row-major order."),
    Option("layouts", _LAYOUTS, "rrr", "Row or column major in device memory, for a, b and c."),
    Option("max_workspace", int, None, "The workspace limit in bytes; by default, what it needs."),
)


def _scale(a: NDArray[Any], b: NDArray[Any], layouts: str) -> GemmScale:
    stacked = a.ndim == b.ndim and a.ndim in (2, 3) and a.shape[:-2] == b.shape[:-2]
    if not stacked or a.shape[-1] != b.shape[-2]:
        raise InputError(
            f"gemm: a must be [M, K] and b [K, N], or both a batch of those; "
            f"got {a.shape} and {b.shape}"
        )
    orders = (Layout.ROW_MAJOR if letter == "r" else Layout.COLUMN_MAJOR for letter in layouts)
    batch = len(a) if a.ndim == 3 else 1
    return GemmScale(a.shape[-2], b.shape[-1], a.shape[-1], batch, 1, *orders)


def _stage(image: Image, arrays: Arrays, options: Options) -> Staged:
    scale = _scale(arrays["a"], arrays["b"], options["layouts"])
    mc, nc, kc, mr, nr = (options[name] for name in _BLOCKS)
    candidate = GemmCandidate(mc, nc, kc, mr, nr, Packing(options["packing"]))
    limit = options["max_workspace"]
    block = to_block(scale, candidate, workspace_bytes(candidate) if limit is None else limit)

    def as_stored(matrices: NDArray[Any], column_major: int) -> NDArray[Any]:
        return matrices.swapaxes(-1, -2) if column_major else matrices

    a = as_stored(arrays["a"].astype("<f8"), block.a_column_major)
    b = as_stored(arrays["b"].astype("<f8"), block.b_column_major)
    c = stage_gemm(
        image,
        block,
        image.upload_bytes("a", a, at=BANKS[0]),
        image.upload_bytes("b", b, at=BANKS[5]),
    )
    within = (scale.n, scale.m) if block.c_column_major else (scale.m, scale.n)
    places = np.arange(c.size_bytes // gemm.VALUE_BYTES).reshape(*a.shape[:-2], *within)
    places = as_stored(places, block.c_column_major)
    output = Output(
        lambda memory: c.read_bytes(memory).view("<f8")[places],
        ("batch", "row", "column")[-a.ndim :],
        lambda index: (c.endpoint, c.address + gemm.VALUE_BYTES * int(places[index])),
    )
    return Staged({}, {"c": output})


def _tolerance(trial: Trial) -> Tolerance:
    a, b = (np.abs(trial.stored[name].astype(np.float64)) for name in "ab")
    # Below the smallest normal number, a rounding error no longer shrinks with the value.
    scale = oracle.matmul(a, b) + np.finfo(np.float64).smallest_normal
    return Tolerance((a.shape[-1] + 1) * 2.0**-52, "two float64 sums in different orders", scale)


def _uniform(m: int, n: int, k: int, *batch: int) -> parts.Make:
    return lambda rng: {
        "a": rng.uniform(-1, 1, (*batch, m, k)),
        "b": rng.uniform(-1, 1, (*batch, k, n)),
    }


def _draw(choose: Choose) -> tuple[Arrays, Options]:
    mc, nc, kc = (choose(2, 16) for _ in range(3))
    options = {
        **dict(zip(_BLOCKS, (mc, nc, kc, choose(1, mc), choose(1, nc)), strict=True)),
        "packing": parts.pick(choose, _PACKINGS),
        "layouts": parts.pick(choose, _LAYOUTS),
    }
    make = _uniform(choose(1, 20), choose(1, 20), choose(1, 20), choose(1, 3))
    return make(parts.seeded(choose)), options


def _restart(original: Callable[..., None], c: NDArray[Any], *rest: Any) -> None:
    c[...] = 0
    original(c, *rest)


_case = parts.case_maker("gemm", _uniform, **parts.ANY_PRECISION)
_CASES = (
    _case("tiny", (5, 7, 3), parts.TINY, mc=4, nc=4, kc=2, mr=2, nr=2, layouts="rcr"),
    _case("tiny-batch", (3, 4, 5, 2), parts.TINY, mc=2, kc=3, mr=2, packing="none", layouts="ccc"),
    _case("ragged-blocks", (67, 70, 75)),
    _case("column-major-batch", (9, 12, 16, 3), mc=4, kc=5, packing="none", layouts="ccc"),
)
_FAULTS = (
    Fault(
        "dropped-edge-tile",
        "Register tiles that an edge clips are skipped",
        "gemm/ragged-blocks",
        patch=(kernels, "spans", lambda original, *args: (s[:1] for s in original(*args))),
    ),
    Fault(
        "k-block-restarts",
        "Each block of k starts from zero, not from the stored C",
        "gemm/ragged-blocks",
        patch=(kernels, "accumulate", _restart),
    ),
    Fault(
        "wrong-layout",
        "B is read by rows",
        "gemm/tiny",
        upload=parts.with_fields(gemm.FAMILY, b_column_major=0),
    ),
    Fault(
        "short-batch",
        "One product is left out",
        "gemm/column-major-batch",
        upload=parts.with_fields(gemm.FAMILY, batch=2),
    ),
)

OP = Op(
    "gemm",
    "c = a b in float64 blocks, for matrices or batches of them (a tilewire extension)",
    inputs=(Input("a", None), Input("b", None)),
    options=_OPTIONS,
    stage=_stage,
    oracle=lambda arrays, _options: {"c": oracle.matmul(arrays["a"], arrays["b"])},
    tolerance=_tolerance,
    draw=_draw,
)
MODEL = Model(
    gemm.FAMILY, KERNEL, ops=[OP], cases=_CASES, faults=_FAULTS, judge=judge, scenarios=SCENARIOS
)
