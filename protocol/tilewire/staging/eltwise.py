"""Stage an elementwise function, or a cast between bf16 and fp32."""

from math import prod

from tilewire.errors import InputError, unknown_name
from tilewire.families import eltwise
from tilewire.families.streaming import fit
from tilewire.staging.allocator import place_circular_buffers
from tilewire.staging.buffer import Buffer
from tilewire.staging.image import Image
from tilewire.staging.operands import FLOAT_FORMATS, format_of, matrix_shape, output_like, pointing
from tilewire.staging.program import Program
from tilewire.tiles import TileFormat

FUNCTIONS = {function.name.lower().replace("_", "-"): function for function in eltwise.Function}


def stage(
    image: Image,
    function: str,
    a: Buffer,
    b: Buffer | None = None,
    *,
    out: Buffer | None = None,
    row0: bool = False,
    prefetch: int = 16,
) -> Buffer:
    """Enqueue and await `function(a, b)`, and return the output.

    Args:
        image: Where it all goes.
        function: `silu`, `sigmoid`, `add`, `mul`, `sub` or `silu-mul`.
        a: A matrix. The formats of `a`, `b` and `out` choose one of `eltwise.BUILDS`.
        b: A matrix of the same shape, for the last four functions.
        out: By default a new bf16 tensor beside `a`. It may be `a` or `b`.
        row0: Apply SiLU or the sigmoid to rows 0-3 of each tile only.
        prefetch: The most tiles in one fetch.
    """
    if function not in FUNCTIONS:
        raise unknown_name("eltwise function", function, FUNCTIONS)
    shape = matrix_shape("eltwise", a, FLOAT_FORMATS)
    takes_b = FUNCTIONS[function] >= eltwise.Function.ADD
    if takes_b != (b is not None):
        raise InputError(f"eltwise: {function} {'needs' if takes_b else 'takes no'} b")
    if b and matrix_shape("eltwise", b, FLOAT_FORMATS) != shape:
        raise InputError(f"eltwise: a is {shape} and b is {b.shape}; nothing is broadcast")
    out = output_like("eltwise", image, a, out, formats=FLOAT_FORMATS)
    tiles = prod(a.tile_grid)
    depth = fit(tiles, prefetch)
    (core,) = image.cores_for(_program(a, b or a, out, depth))
    block = eltwise.block(
        function=FUNCTIONS[function],
        tile_count=tiles,
        depth=depth,
        row0=int(row0),
        **pointing("a", a),
        **(pointing("b", b) if b else {}),
        **pointing("output", out),
    )
    image.enqueue(core, eltwise.FAMILY, block)
    image.wait()
    return out


def cast(image: Image, a: Buffer, *, out: Buffer | None = None) -> Buffer:
    """Widen bf16 to fp32, or truncate fp32 to bf16, by adding zeros."""
    shape, tile_format = matrix_shape("eltwise", a, FLOAT_FORMATS), format_of(a)
    other = TileFormat.FP32 if tile_format == TileFormat.BF16 else TileFormat.BF16
    out = output_like("cast", image, a, out, formats=[other])
    zeros = image.allocate("zeros", shape, tile_format, at=a.endpoint, zero=True)
    return stage(image, "add", a, zeros, out=out)


def _program(a: Buffer, b: Buffer, out: Buffer, depth: int) -> Program:
    formats = format_of(a), format_of(b), format_of(out)
    if eltwise.Build(*formats) not in eltwise.BUILDS.values():
        built = "; ".join(f"{x.a}, {x.b} to {x.output}" for x in eltwise.BUILDS.values())
        raise InputError(
            "eltwise: no program takes {}, {} to {}; there are ".format(*formats) + built
        )
    sizes = [2 * depth * tile_format.size_bytes for tile_format in formats]
    place_circular_buffers(dict(zip(("a", "b", "output"), sizes, strict=True)))
    return Program("eltwise", {eltwise.FAMILY: eltwise.Build(*formats, depth=depth)})
