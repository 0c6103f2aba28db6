"""A family as a user would declare it in a schema file: y = 2 x, in fp32 tiles."""

from typing import Annotated, NamedTuple

import numpy as np
from construct import Int32ul

from tilewire.layout import Family, Field, Rules, Span, operand
from tilewire.staging import BANKS, Program
from tilewire.tiles import TileFormat
from tilewire_conformance.device import Kernel
from tilewire_conformance.models import Case, Input, Model, Op, Option, Output, Staged, Tolerance


class Block(NamedTuple):
    tiles: Annotated[int, Int32ul, Field(0, "How many tiles")] = 0
    source: Annotated[int, Int32ul, Field(1, "Address of x")] = 0
    target: Annotated[int, Int32ul, Field(2, "Address of y")] = 0
    mode: Annotated[int, Int32ul, Field(3, "What else the kernel does")] = 0


RULES = Rules()
SERIALIZE, OVERRUN, SUSPECT, CLEAR, WRITER_REFUSES = range(1, 6)


@RULES.device("Set tiles.")
def has_tiles(b: Block) -> bool:
    """There is a tile."""
    return b.tiles != 0


@RULES.device("Use another mode.")
def writer_agrees(b: Block) -> bool:
    """The writer knows the mode."""
    return b.mode != WRITER_REFUSES


@operand("x", "read")
def _x(b: Block) -> Span:
    return Span(*BANKS[0], b.source, b.tiles * 4096)


@operand("y", "write")
def _y(b: Block) -> Span:
    return Span(*BANKS[0], b.target, b.tiles * 4096)


FAMILY = Family("double", Block, opcode=0xF0, rules=RULES, operands=[_x, _y])
PROGRAM = Program("double", {FAMILY: None})


def run(job):
    mode, x = job.block.mode, job.operand("x")
    if mode == SERIALIZE:
        job.serialize()
    if mode == SUSPECT and x.is_from_host(0, 4096):
        job.report("unowned", "nobody owns it", at=x, offset=64, unless_cleared=x.address)
    if mode == CLEAR:
        job.clear(x.address)
    job.spend(size_bytes=2 * 4096 * job.block.tiles)
    tiles = np.arange(job.block.tiles + (mode == OVERRUN))[None]
    job.operand("y").store(tiles, 2 * x.load(tiles, TileFormat.FP32), TileFormat.FP32)


def stage(image, arrays, options):
    x = image.upload("x", arrays["x"], "fp32")
    y = image.allocate("y", x.shape, "fp32")
    block = Block(x.size_bytes // 4096, x.address, y.address, options["mode"])
    image.enqueue(*image.cores_for(PROGRAM), FAMILY, block)
    image.wait()
    return Staged({"x": image.uploaded(x)}, {"y": Output.of(y, axes=("head", "row", "column"))})


OP = Op(
    "twice",
    "y = 2 x",
    inputs=[Input("x", ("heads", "rows", "columns"))],
    options=[Option("mode", int, 0, "The block's mode.")],
    stage=stage,
    oracle=lambda arrays, options: {"y": 2.0 * arrays["x"]},
    tolerance=lambda trial: Tolerance(0, "doubling is exact"),
)
CASE = Case("ones", "twice", lambda rng: {"x": np.ones((2, 3, 4))}, precisions=["fp32"], tiny=True)
MODEL = Model(FAMILY, Kernel(run, writer_only={"writer-agrees"}), ops=[OP], cases=[CASE])
