"""The DMA engine on the device model: a kernel, a stager and an oracle."""

import numpy as np
from dma import FAMILY, row_offset

from tilewire.staging import Program
from tilewire_conformance.device import Job, Kernel
from tilewire_conformance.models import (
    Case,
    Fault,
    Input,
    Model,
    Op,
    Option,
    Output,
    Staged,
    Tolerance,
    edit_blocks,
)


def kernel(job: Job) -> None:
    """What the device does. It sees only the block and memory."""
    block, rows = job.block, np.arange(job.block.row_count)
    data = job.operand("source").read_pieces(row_offset.many(block, rows), block.row_bytes)
    job.operand("target").write_pieces(rows * block.row_bytes, data)


def stage(image, arrays, options) -> Staged:
    """What the host does: upload, send one descriptor, and wait."""
    (rows, pitch), width = arrays["picture"].shape, options["width"]
    source = image.upload_bytes("picture", arrays["picture"].tobytes())
    target = image.allocate_bytes("strip", rows * width)
    shape = {"row_bytes": width, "rows": rows, "pitch": pitch}
    places = {"x": source.x, "y": source.y, "source": source.address, "target": target.address}
    (core,) = image.cores_for(Program("dma", {FAMILY: None}))
    image.enqueue(core, FAMILY, FAMILY.make(shape | places))
    image.wait()
    strip = Output(
        read=lambda memory: target.read_bytes(memory).reshape(rows, width),
        axes=("row", "byte"),
        locate=lambda at: (target.endpoint, target.address + at[0] * width + at[1]),
    )
    return Staged({}, {"strip": strip})


def oracle(arrays, options):
    """What the answer is, with no word of the protocol in it."""
    return {"strip": arrays["picture"][:, : options["width"]]}


def noise(rng):
    return {"picture": rng.integers(0, 256, (5, 192), np.uint8)}


def narrow_pitch(image):
    edit_blocks(image, FAMILY, lambda block, sent: (block._replace(pitch=block.row_bytes), sent))


CROP = Op(
    "dma",
    "Crop a picture to its first columns",
    inputs=[Input("picture", ("row", "byte"), kind="bytes")],
    options=[Option("width", int, 64, "The bytes to keep of each row.")],
    stage=stage,
    oracle=oracle,
    tolerance=lambda trial: Tolerance(0, "a copy is exact"),
)
MODEL = Model(
    FAMILY,
    Kernel(kernel),
    ops=[CROP],
    cases=[Case("crop", "dma", noise, {"width": 128})],
    faults=[Fault("narrow-pitch", "The pitch is the row's size", "dma/crop", upload=narrow_pitch)],
)
