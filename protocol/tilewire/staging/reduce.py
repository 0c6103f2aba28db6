"""Stage softmax or a norm: upload its constants once, then run it on any number of inputs."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError, unknown_name
from tilewire.families import reduce
from tilewire.families.streaming import fit
from tilewire.formats.faces import tile_count
from tilewire.staging.allocator import BANKS
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import Image
from tilewire.staging.operands import (
    FLOAT_FORMATS,
    format_of,
    matrix_shape,
    output_like,
    pointing,
    require_within,
)
from tilewire.staging.program import Program
from tilewire.tiles import FACE_ROWS, TILE_ROWS, TileFormat

SOFTMAX_PADDING = -1e30


class Constants(NamedTuple):
    """One function at one width, with its constants in an image."""

    function: str
    width: int
    buffer: Buffer


def constant_strip(
    function: str,
    width: int,
    *,
    gamma: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    epsilon: float = 1e-6,
) -> NDArray[np.float32]:
    """The constant tiles side by side, [32, columns]: the scaler, epsilon, gamma and beta."""
    if function not in reduce.PROGRAMS:
        raise unknown_name("reduce function", function, reduce.PROGRAMS)
    require_within("reduce", "the width", width, 1)
    if function == "layer-norm" and width % TILE_ROWS:
        raise InputError(f"reduce: padding would count in layer-norm's variance; got width {width}")
    if not 0 <= epsilon < np.inf:
        raise InputError(f"reduce: epsilon must be finite and not negative, got {epsilon}")
    program = reduce.PROGRAMS[function]
    # The device adds 32 epsilon elements to the sum, and multiplies the whole by the scaler.
    terms = np.float32(width if function in ("rms-norm", "layer-norm") else 1)
    adds_epsilon = "add_eps0" in program or "add_eps1" in program
    stored_epsilon = np.float32(epsilon if adds_epsilon else 0) * terms / TILE_ROWS
    parts = [np.repeat([1 / terms, stored_epsilon], TILE_ROWS)]
    for name, values in (("gamma", gamma), ("beta", beta)):
        if (values is not None) != (name in program):
            raise InputError(f"reduce: {function} {'needs' if values is None else 'has no'} {name}")
        if values is None:
            continue
        if np.shape(values) != (width,):
            raise InputError(f"reduce: {name} must have shape ({width},), got {np.shape(values)}")
        parts.append(np.pad(np.asarray(values, np.float32), (0, -width % TILE_ROWS)))
    return np.tile(np.concatenate(parts), (TILE_ROWS, 1))


def upload_constants(
    image: Image,
    function: str,
    width: int,
    *,
    gamma: ArrayLike | None = None,
    beta: ArrayLike | None = None,
    epsilon: float = 1e-6,
    tile_format: TileFormat | str = TileFormat.BF16,
    at: Endpoint = BANKS[0],
) -> Constants:
    """Prepare one of `reduce.PROGRAMS` for rows of `width`, in bf16 or fp32."""
    if tile_format not in FLOAT_FORMATS:
        raise InputError(f"reduce: the programs are bf16 and fp32, got {tile_format}")
    strip = constant_strip(function, width, gamma=gamma, beta=beta, epsilon=epsilon)
    return Constants(function, width, image.upload("reduce-constants", strip, tile_format, at=at))


def padded(function: str, x: ArrayLike) -> NDArray[np.float32]:
    """Pad rows to whole tiles with a value that `function` ignores."""
    x = np.asarray(x, np.float32)
    filler = SOFTMAX_PADDING if function == "softmax" else 0
    return np.pad(x, [(0, 0), (0, -x.shape[1] % TILE_ROWS)], constant_values=filler)


def stage(
    image: Image,
    x: Buffer,
    constants: Constants,
    *,
    out: Buffer | None = None,
    cores: int = 1,
    half_tile: bool = False,
    chunk: int = 1,
    prefetch: int = 16,
) -> Buffer:
    """Enqueue and await a function along each row of `x`, and return the output.

    Args:
        image: Where it all goes.
        x: A matrix in the constants' format. If it is several times their width, each part of a
            row is taken alone, as in a norm for each head.
        constants: From `upload_constants`.
        out: By default a new tensor beside `x`.
        cores: How many share the columns that are written. It must divide the width in tiles.
        half_tile: Fetch and compute only rows 0-15, which must be all that `x` has.
        chunk: Tiles that the chain takes at a time. More than 1 also overlaps the reads.
        prefetch: The most tiles in one fetch.
    """
    tile_format, tile_cols = format_of(constants.buffer), tile_count(constants.width)
    rows, columns = matrix_shape("reduce", x, [tile_format])
    _check_width(x, columns, constants)
    require_within("reduce", "cores", cores, 1, 15)
    require_within("reduce", "chunk", chunk, 1, 255)
    if half_tile and rows > FACE_ROWS:
        raise InputError(f"reduce: half_tile computes {FACE_ROWS} rows, and {x.name} has {rows}")
    out = output_like("reduce", image, x, out)
    block = reduce.block(
        **reduce.PROGRAMS[constants.function],
        tile_count=prod(x.tile_grid),
        tile_cols=tile_cols,
        depth=fit(tile_cols, prefetch),
        chunk=chunk if chunk > 1 else 0,
        stream=int(chunk > 1),
        half_tile=int(half_tile),
        half_read=int(half_tile),
        members=cores if cores > 1 else 0,
        **pointing("input", x),
        **pointing("constant", constants.buffer),
        **pointing("output", out),
    )
    build = reduce.Build(tile_format, tile_cols, 1, chunk, bool(block.gamma), bool(block.beta))
    loaded = image.cores_for(Program("reduce", {reduce.FAMILY: build}), cores)
    for member, core in enumerate(loaded):
        image.enqueue(core, reduce.FAMILY, block._replace(member=member))
    image.wait()
    return out


def _check_width(x: Buffer, columns: int, constants: Constants) -> None:
    width = constants.width
    if constants.function == "softmax" and columns % TILE_ROWS:
        raise InputError(f"reduce: softmax would count the zeros that pad {x.name}; use padded()")
    if columns != width and columns % (tile_count(width) * TILE_ROWS):
        raise InputError(f"reduce: the constants are for width {width}, and {x.name} has {columns}")
