"""The small eltwise cases that are published as execution vectors."""

from dataclasses import replace

import numpy as np

from tilewire.families import eltwise
from tilewire.families.vector import REPLICA_RANGE_UNIT
from tilewire.staging.eltwise import FUNCTIONS
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Case, Op
from tilewire_conformance.ops.excerpts import checking_only
from tilewire_conformance.ops.replica_cases import replicated
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros, after_other_options
from tilewire_conformance.ops.sparse_tensors import scattered

_BAND_PLACES = (0, 5, 32), (0, 300, 4000, 4607)
"""The rows and the columns that are not zero in `_two_bands`."""


def _inputs(rows: int, columns: int) -> parts.Make:
    return parts.normal(a=(rows, columns), b=(rows, columns), spread=3)


def _saturating(rng: np.random.Generator) -> Arrays:
    """Arguments from where the exponential vanishes to where it overflows."""
    sizes = np.geomspace(1e-6, 200, TILE_ROWS)
    return {"a": np.stack([sizes, -sizes])}


def _many_sizes(rng: np.random.Generator) -> Arrays:
    """Operands from far below the range of IEEE half precision to far above it."""
    a, b = np.geomspace(1e-15, 1e15, TILE_ROWS) * rng.uniform(1, 2, (2, 1, TILE_ROWS))
    return {"a": a, "b": b}


def _two_bands(rng: np.random.Generator) -> Arrays:
    """Two bands of a model that is 144 tiles wide."""
    return {name: scattered(rng, (33, 4608), *_BAND_PLACES) for name in "ab"}


def tiny_cases(op: Op) -> list[Case]:
    """Every function, program and flag."""
    case, unit = parts.tiny_case_maker(op, _inputs), REPLICA_RANGE_UNIT
    replicas = {
        "replicas": replicated(op, offset=0, range_units=0, is_copied=True),
        "replica-range": replicated(op, offset=unit, range_units=2, is_copied=True),
        "past-replica-range": replicated(op, offset=unit, range_units=1, is_copied=False),
        "before-replica-range": replicated(op, offset=-64, range_units=2, is_copied=False),
    }
    # This depth does not divide three tiles, so the device takes one at a time.
    odd_depth = parts.staged_with(op, parts.with_fields(eltwise.FAMILY, depth=2))
    second_run = after_other_options(replace(op, stage=odd_depth), function="sigmoid", row0=True)
    places = (0, 31), (0, 95)
    return [
        *(case(function, (5, 32), function=function) for function in FUNCTIONS),
        *(
            case(f"{f}-row0", (6, 32), function=f, row0=True)
            for f in ("silu", "sigmoid", "silu-mul", "add")
        ),
        *(case(f"{f}-saturates", _saturating, function=f) for f in ("silu", "sigmoid")),
        case("six-tiles", (34, 66), function="silu-mul", row0=True, prefetch=2),
        case("gate-narrow", (2, 64), function="silu-mul", program="gate_narrow"),
        case(
            "two-bands",
            _two_bands,
            checking_only(op, y=_BAND_PLACES),
            function="silu-mul",
            program="gate_narrow",
            row0=True,
        ),
        case(
            "odd-depth-after-other-fields",
            lambda rng: {"a": scattered(rng, (32, 96), *places)},
            checking_only(second_run, y=places),
            function="silu",
        ),
        case("widen", (2, 64), program="render_widen"),
        case("narrow", (2, 64), program="render_narrow"),
        *(
            case(name, (1, 64 if name == "replicas" else 32), keywords, function="mul")
            for name, keywords in replicas.items()
        ),
        *(
            case(f"{f}-many-sizes", _many_sizes, after_a_run_on_zeros(op, "a", "b"), function=f)
            for f in ("add", "mul", "silu-mul")
        ),
    ]
