"""The small reduce cases that are published as execution vectors."""

from dataclasses import replace

import numpy as np

from tilewire.families import reduce
from tilewire.staging import Image
from tilewire.staging.image import Await, Enqueue
from tilewire.tiles import TILE_ROWS
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged
from tilewire_conformance.ops.excerpts import checking_only
from tilewire_conformance.ops.replica_cases import replicated
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros, after_other_options
from tilewire_conformance.ops.sparse_tensors import scattered

_MODEL_WIDTH = 5120
_MODEL_COLUMNS = (3, 1100, 4607, 4608, 4641, 4930, 5119)
"""The last four are in the last tenth of the row: in its tiles 0, 1, 10 and 15."""
_HEAD_ROWS = (0, 31, 52, 128, 191)


def _inputs(rows: int, width: int, spread: float = 2, mean: float = 1) -> parts.Make:
    return lambda rng: {
        "x": spread * rng.normal(mean, 1, (rows, width)),
        "gamma": rng.normal(1, 0.5, width),
        "beta": rng.normal(0, 0.5, width),
    }


def _near_epsilon(rng: np.random.Generator) -> Arrays:
    """Rows whose variance goes from far below an epsilon of 1e-6 to far above it."""
    arrays = dict(_inputs(5, 64)(rng))
    arrays["x"] *= np.geomspace(1e-5, 1e-2, 5)[:, None]
    return arrays


def _maximum_in_each_tile(rng: np.random.Generator) -> Arrays:
    """Powers overflow, or all vanish, unless the maximum is taken over every tile of the row."""
    is_large = np.arange(3 * TILE_ROWS) // TILE_ROWS == np.arange(3)[:, None]
    x = rng.normal(0, 2, is_large.shape) + 100 * is_large
    return {"x": np.concatenate([x, x[:1] - 220, np.full_like(x[:1], -1e6)])}


def _equal_sizes(signs: list[int]) -> parts.Make:
    """Each row is one power of two with these signs, so that no norm rounds."""
    return lambda rng: {
        "x": rng.permutation(np.resize(signs, 64)) * np.array([[0.25], [1], [8]]),
        "gamma": rng.integers(1, 100, 64),
        "beta": rng.integers(-9, 10, 64),
    }


def _far_from_zero(rng: np.random.Generator) -> Arrays:
    """Rows of 63s and 65s, whose squares are no bf16. The second row block has another mean."""
    x = np.zeros((TILE_ROWS + 1, TILE_ROWS))
    x[::TILE_ROWS] = rng.permutation(np.resize([63, 65], TILE_ROWS)) * np.array([[1], [-4]])
    x[1:TILE_ROWS, 0] = 1
    return {
        "x": x,
        "gamma": rng.integers(1, 100, TILE_ROWS),
        "beta": rng.integers(-9, 10, TILE_ROWS),
    }


def _two_maxima(_rng: np.random.Generator) -> Arrays:
    """Powers overflow in the second row block, unless it takes its own maxima."""
    x = np.zeros((TILE_ROWS + 1, 2 * TILE_ROWS))
    x[-1, [1, TILE_ROWS]] = 200
    return {"x": x}


def _one_outlier(_rng: np.random.Generator) -> Arrays:
    """A row of 32 tiles. Each later one adds too little to move a sum that is kept as bf16."""
    x = np.zeros((1, TILE_ROWS * TILE_ROWS))
    x[0, ::TILE_ROWS], x[0, 0] = 0.9375, 16
    return {"x": x}


def _tiny_weights(rng: np.random.Generator) -> Arrays:
    """Rows whose sums go down to where a guard against dividing by zero would show."""
    return {"x": _inputs(4, 40, 1, 4)(rng)["x"] * np.geomspace(1, 1e-24, 4)[:, None]}


def _edited(op: Op, divisor: float, **fields: int) -> Options:
    """A program that no host function sends, which is known to divide x by `divisor`."""
    return parts.overriding(
        stage=parts.staged_with(op, parts.with_fields(reduce.FAMILY, **fields)),
        oracle=lambda arrays, _: {"y": arrays["x"] / divisor},
        tolerance=parts.exactly,
    )


def _centred_only(op: Op) -> Options:
    """A program that no host function sends: one pass, and x minus its maximum."""
    fields = {"pool1": 0, "map1": 0, "verb1": 0, "source": 0, "scale": 0}
    edit = parts.with_fields(reduce.FAMILY, pass_count=1, center=1, **fields)
    return parts.overriding(
        stage=parts.staged_with(op, edit),
        oracle=lambda arrays, _: {"y": arrays["x"] - arrays["x"].max(axis=1, keepdims=True)},
        tolerance=parts.exactly,
    )


def _every_fourth(_rng: np.random.Generator) -> Arrays:
    """A row whose mean is 1 and whose mean square is 4, with a gamma and a beta to be ignored."""
    unused = np.full(TILE_ROWS, 3)
    return {"x": np.resize([4.0, 0, 0, 0], (1, TILE_ROWS)), "gamma": unused, "beta": unused}


def _uncentred_squares(op: Op) -> Options:
    """A program that no host function sends: x minus its mean, over its root mean square."""

    def oracle(arrays: Arrays, _options: Options) -> Arrays:
        x = arrays["x"]
        centred = x - x.mean(axis=1, keepdims=True)
        return {"y": centred / np.sqrt(np.mean(x * x, axis=1, keepdims=True))}

    edit = parts.with_fields(reduce.FAMILY, map1=reduce.Map.SQUARE_SELF, gamma=0, beta=0)
    return parts.overriding(
        stage=parts.staged_with(op, edit), oracle=oracle, tolerance=parts.exactly
    )


def _model_row(rng: np.random.Generator) -> Arrays:
    """A token of a model that is 160 tiles wide."""
    return {
        "x": scattered(rng, (1, _MODEL_WIDTH), [0], _MODEL_COLUMNS),
        "gamma": scattered(rng, [_MODEL_WIDTH], _MODEL_COLUMNS[2:]),
    }


def _late_maxima(_rng: np.random.Generator) -> Arrays:
    """Powers overflow unless the maximum reaches past the first 32 tiles."""
    x = np.zeros((1, 1536))
    x[0, [1100, 1535]] = 200
    return {"x": x}


def _many_heads(rng: np.random.Generator) -> Arrays:
    """Six row blocks, as in a norm for each head."""
    return {"x": scattered(rng, (192, 64), _HEAD_ROWS, [0, 63])}


def _last_member_only(op: Op, *, stale: int) -> Op:
    """The op with only its last slice sent. Otherwise, a kernel that writes whole rows passes.

    The output starts as `stale` times x, and must stay so outside that slice.
    """

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        *others, last = image.programs
        for core in others:
            del image.programs[core]
        sent = [step for step in image.steps if isinstance(step, Enqueue)]
        image.steps[:] = [step for step in image.steps if not isinstance(step, Enqueue | Await)]
        image.write(image.buffers["y"], stale * arrays["x"])
        image.steps += sent[-1], Await((last,))
        return staged

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        y = op.oracle(arrays, options)["y"]
        width = y.shape[1]
        is_owned = np.arange(width) >= width - width // options["cores"]
        return {"y": np.where(is_owned, y, stale * arrays["x"])}

    return replace(op, stage=stage, oracle=oracle)


def _place_for_wider_rows(image: Image) -> None:
    """Give each program buffers for four rows of twice the width."""
    for core, program in image.programs.items():
        build = program.builds[reduce.FAMILY]
        wider = build._replace(tile_cols=2 * build.tile_cols, input_rows=4)
        image.programs[core] = replace(program, builds={reduce.FAMILY: wider})


def _each_tile_alone(op: Op) -> Op:
    """L2 norm with each tile as a head of its own, as a decode sends it. Its constants stay."""

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        x = arrays["x"]
        return {"y": op.oracle({"x": x.reshape(-1, TILE_ROWS)}, options)["y"].reshape(x.shape)}

    edit = parts.with_fields(reduce.FAMILY, tile_cols=1, depth=1)
    return replace(op, stage=parts.staged_with(op, edit), oracle=oracle)


def _send_a_plainer_slice_first(image: Image) -> None:
    """Before the one descriptor, send it for the last of three slices, with no gamma or beta."""
    whole = image.steps[-2:]
    parts.with_fields(reduce.FAMILY, members=3, member=2, gamma=0, beta=0)(image)
    image.steps += whole


def _three_tiles(rng: np.random.Generator) -> Arrays:
    """A row of three tiles, with weights only in its first and last columns."""
    weights = {name: scattered(rng, [96], [0, 95]) for name in ("gamma", "beta")}
    return {"x": rng.normal(1, 2, (1, 96)), **weights}


def tiny_cases(op: Op) -> list[Case]:
    """Every function, with inputs for which each of its terms matters."""
    case, norms = parts.tiny_case_maker(op, _inputs), ("rms-norm", "layer-norm", "l2-norm")
    whole_read = parts.staged_with(op, parts.with_fields(reduce.FAMILY, half_read=0))
    row_ends = ([0, TILE_ROWS], range(TILE_ROWS))
    # Without half_tile, half_read is ignored.
    idle_half_read = parts.staged_with(op, parts.with_fields(reduce.FAMILY, half_read=1))
    second_run = after_other_options(replace(op, stage=idle_half_read), half_tile=True, epsilon=1)
    after_a_slice = replace(op, stage=parts.staged_with(op, _send_a_plainer_slice_first))
    corners = [0, 15], [0, 31, 32, 63]
    wider_buffers = parts.overriding(stage=parts.staged_with(op, _place_for_wider_rows))
    return [
        *(case(f"{f}-near-epsilon", _near_epsilon, function=f) for f in norms),
        *(
            case(f"{f}-exact", _equal_sizes([1, -1]), parts.EXACT, function=f, epsilon=0)
            for f in norms
        ),
        *(
            case(f"{f}-exact", _equal_sizes([1]), parts.EXACT, function=f)
            for f in ("softmax", "router-normalise")
        ),
        case("softmax-ragged", (4, 43), function="softmax"),
        case("softmax-overflow", _maximum_in_each_tile, function="softmax"),
        case("router-normalise", _tiny_weights, function="router-normalise"),
        case("two-row-blocks", (34, 43), function="l2-norm", prefetch=1),
        case("column-slices", (3, 128), function="layer-norm", cores=2),
        case("half-tile", (16, 64), half_tile=True, chunk=2),
        case(
            "half-tile-whole-read",
            (16, 32),
            parts.overriding(stage=whole_read),
            function="l2-norm",
            half_tile=True,
        ),
        case("fp32-softmax", (2, 64), function="softmax", program="fp32"),
        case(
            "fp32-layer-norm",
            (3, 32),
            wider_buffers,
            function="layer-norm",
            program="fp32",
            epsilon=0.5,
        ),
        case(
            "centred-only",
            parts.integers(-50, 50, x=(3, 64)),
            _centred_only(op),
            function="softmax",
        ),
        case(
            "fp32-keeps-ten-bits",
            parts.integers(-500, 500, x=(1, 32)),
            _centred_only(op),
            function="softmax",
            program="fp32",
        ),
        case(
            "squares-in-second-pass",
            _every_fourth,
            _uncentred_squares(op),
            function="layer-norm",
            epsilon=0,
        ),
        case(
            "replicas",
            (1, 32),
            replicated(op, offset=0, range_units=0, is_copied=True),
            function="l2-norm",
        ),
        case(
            "replicas-of-a-slice",
            (1, 64),
            replicated(_last_member_only(op, stale=0), offset=0, range_units=0, is_copied=True),
            function="l2-norm",
            cores=2,
        ),
        case(
            "layer-norm-row-blocks",
            _far_from_zero,
            checking_only(replace(op, tolerance=parts.exactly), y=row_ends),
            function="layer-norm",
            epsilon=0,
        ),
        case(
            "softmax-row-blocks",
            _two_maxima,
            checking_only(op, y=([0, TILE_ROWS], [0, 1, 32, 33])),
            function="softmax",
            cores=2,
        ),
        case(
            "rms-norm-ragged",
            (1, 20),
            after_a_run_on_zeros(op, "x", "reduce-constants"),
            function="rms-norm",
        ),
        case("wide-row", _one_outlier, checking_only(op, y=([0], [0, 992])), function="l2-norm"),
        case(
            "decode-norm",
            _model_row,
            checking_only(_last_member_only(op, stale=1), y=([0], _MODEL_COLUMNS[2:])),
            cores=10,
            half_tile=True,
            chunk=12,
        ),
        case(
            "wide-softmax",
            _late_maxima,
            checking_only(op, y=([0], [0, 1100, 1535])),
            function="softmax",
        ),
        case(
            "head-norms",
            _many_heads,
            checking_only(second_run, y=(_HEAD_ROWS, [0, 63])),
            function="l2-norm",
            epsilon=4,
            chunk=2,
        ),
        case(
            "fp32-half-tile",
            lambda rng: {"x": scattered(rng, (16, 64), *corners)},
            checking_only(_each_tile_alone(op), y=corners),
            function="l2-norm",
            program="fp32",
            half_tile=True,
        ),
        case(
            "layer-norm-after-a-slice",
            _three_tiles,
            checking_only(after_a_slice, y=([0], [0, 95])),
            function="layer-norm",
            chunk=2,
        ),
        # The squares add up to 128, and so does epsilon.
        case(
            "epsilon-without-a-root",
            _every_fourth,
            _edited(op, 256, verb0=reduce.Verb.RECIP),
            function="l2-norm",
            epsilon=128,
        ),
        case(
            "root-without-epsilon",
            lambda _: {"x": np.resize([4.0, 0], (1, TILE_ROWS))},
            _edited(op, 16, add_eps0=0),
            function="l2-norm",
            epsilon=128,
        ),
    ]
