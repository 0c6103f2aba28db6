"""A small protocol with a model, whose every sentence is markup. Tests edit copies of it."""

from typing import Annotated, NamedTuple

import numpy as np
from construct import BitsInteger, Int16ul, Int32ul

from tilewire.layout import Family, Field, Header, Rules, Span, operand
from tilewire.staging import Program
from tilewire_conformance.device import Kernel
from tilewire_conformance.models import (
    Case,
    Fault,
    Input,
    Model,
    Op,
    Output,
    Staged,
    Tolerance,
    edit_blocks,
)

MARKUP = '</title></style>"><script>alert(1)</script> | [link](x) & *stars*'


class Block(NamedTuple):
    x: Annotated[int, Int16ul, Field(0, MARKUP, c_word="TOY_BANK", zero_means=MARKUP)] = 0
    y: Annotated[int, Int16ul, Field(0, "The bank's y", bit=16)] = 0
    source: Annotated[int, Int32ul, Field(1, "From", kind="address")] = 0
    target: Annotated[int, Int32ul, Field(2, "To", kind="address")] = 0
    hurry: Annotated[int, BitsInteger(1), Field(3, "A flag")] = 0
    size: Annotated[int, BitsInteger(30), Field(3, "Bytes", bit=1)] = 0
    topmost_flag: Annotated[int, BitsInteger(1), Field(3, "A flag", bit=31)] = 0


@operand("source", "read")
def source(b: Block) -> Span:
    return Span(b.x, b.y, b.source, b.size)


@operand("target", "write")
def target(b: Block) -> Span:
    return Span(b.x, b.y, b.target, b.size)


RULES = Rules()


@RULES.hazard(MARKUP)
def size_is_not_zero(b: Block) -> bool:
    """Something is <b>copied</b>."""
    return b.size != 0


FAMILY = Family(
    "toy",
    Block,
    summary=MARKUP,
    opcode=0xA0,
    rules=RULES,
    operands=[source, target],
    headers=[Header("toy.h")],
)


def kernel(job):
    data = job.operand("source").read(job.block.size)
    job.operand("target").write(data)


def stage(image, arrays, options):
    given = image.upload_bytes("data", arrays["data"].tobytes())
    copy = image.allocate_bytes("copy", 128, zero=True)
    (core,) = image.cores_for(Program("toy", {FAMILY: None}))
    image.enqueue(core, FAMILY, Block(given.x, given.y, given.address, copy.address, size=128))
    image.wait()
    output = Output(copy.read_bytes, ("byte",), lambda at: (copy.endpoint, copy.address + at[0]))
    return Staged({}, {"copy": output})


def halve(image):
    edit_blocks(image, FAMILY, lambda block, sent: (block._replace(size=64), sent))


def data(_rng):
    return {"data": np.arange(128, dtype=np.uint8)}


COPY = Op(
    "toy",
    "Copy",
    inputs=[Input("data", ("byte",), kind="bytes")],
    stage=stage,
    oracle=lambda arrays, options: {"copy": arrays["data"]},
    tolerance=lambda trial: Tolerance(0, "a copy is exact"),
)
MODEL = Model(
    FAMILY,
    Kernel(kernel),
    ops=[COPY],
    cases=[Case("<i>case</i>", "toy", data)],
    faults=[Fault("<u>half</u>", MARKUP, "toy/<i>case</i>", upload=halve)],
)
