"""The small matmul cases that are published as execution vectors."""

from dataclasses import replace

import numpy as np

from tilewire.families import matmul
from tilewire.formats import pack_tiles
from tilewire.staging import Image
from tilewire_conformance.models import parts
from tilewire_conformance.models.faults import edit_blocks
from tilewire_conformance.models.model import Arrays, Case, Op, Options, Staged
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros

_BEYOND_STASH_BYTES = 64


def _integers(rows: int, inner: int, columns: int) -> parts.Make:
    """Every format holds these, and every fidelity multiplies them exactly."""
    return parts.integers(-2, 2, a=(rows, inner), b=(inner, columns))


def _every_bfp4_code(rng: np.random.Generator) -> Arrays:
    """Weights with every sign and magnitude. Smaller integers leave the lowest bit clear."""
    return {"a": rng.integers(-1, 2, (2, 32)), "b": rng.integers(-7, 8, (32, 32))}


def _cancelling(_rng: np.random.Generator) -> Arrays:
    """The three tiles of K add 512, 1 and -512, so a sum that is stored as bf16 loses the 1."""
    a, b = np.zeros((1, 96)), np.zeros((96, 1))
    a[0, ::32], b[::32, 0] = 1, (512, 1, -512)
    return {"a": a, "b": b}


def _stashing(op: Op) -> Options:
    """The pipelined reader also copies B's bytes to the place in L1 that a1 names."""

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged, core = op.stage(image, arrays, options), next(iter(image.programs))
        size_bytes = image.buffers["b"].size_bytes + _BEYOND_STASH_BYTES
        stash = image.allocate_bytes("stash", size_bytes, at=core, zero=True)
        image.steps.insert(0, image.steps.pop())
        a1 = 1 << 31 | stash.address // 16
        edit_blocks(image, matmul.FAMILY, lambda b, d: (b._replace(pipelined=1), d._replace(a1=a1)))
        return staged._replace(outputs={**staged.outputs, "stash": parts.words_of(stash)})

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        tiles = pack_tiles(arrays["b"], options["weights"]).swapaxes(0, 1)
        stash = np.pad(tiles.ravel(), (0, _BEYOND_STASH_BYTES)).view("<u4")
        return {**op.oracle(arrays, options), "stash": stash}

    return parts.overriding(stage=stage, oracle=oracle, tolerance=parts.exactly)


def _with_fields(op: Op, **fields: int) -> Options:
    stage = parts.staged_with(op, parts.with_fields(matmul.FAMILY, **fields))
    return parts.overriding(stage=stage, tolerance=parts.exactly)


def tiny_cases(op: Op) -> list[Case]:
    """Each way to cut a product, with passes that are short at the edges."""
    case, exact = parts.tiny_case_maker(op, _integers), parts.EXACT
    normal = parts.normal(a=(4, 64), b=(64, 32))
    return [
        case(
            "ragged-passes",
            (65, 128, 65),
            exact,
            weights="bfp4",
            row_block=2,
            column_block=2,
            depth=2,
        ),
        case(
            "k-major",
            (33, 64, 65),
            exact,
            order="k-major",
            weights="bfp8",
            row_block=2,
            column_block=3,
            depth=2,
        ),
        case("column-slices", (33, 32, 97), exact, weights="bfp4", cores=2, dst_sync="half"),
        case(
            "decode-row",
            (1, 96, 64),
            after_a_run_on_zeros(replace(op, tolerance=parts.exactly), "a", "b"),
            weights="bfp8",
            column_block=1,
            depth=1,
            a_reuse=True,
            row0=True,
        ),
        case("three-passes", (1, 32, 129), exact, weights="bfp4", column_block=2),
        case(
            "one-short-pass",
            (33, 96, 1),
            exact,
            weights="bfp4",
            row_block=2,
            column_block=2,
            depth=3,
        ),
        case("pipelined", (18, 32, 1), _with_fields(op, pipelined=1), weights="bfp4"),
        case(
            "stash",
            (1, 96, 64),
            _stashing(op),
            weights="bfp4",
            row_block=1,
            column_block=1,
            depth=1,
        ),
        case("sixteen-rows", (16, 32, 32), exact, row0=True),
        case("fp32-output", normal, c_format="fp32", dst_sync="half_serial"),
        case("lofi", normal, fidelity="lofi", weights="bfp8"),
        case("every-bfp4-code", _every_bfp4_code, exact, weights="bfp4"),
        case("sum-across-fetches", _cancelling, exact, depth=1),
    ]
