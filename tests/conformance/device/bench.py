"""A small product in an image, for tests that then break it."""

from dataclasses import dataclass

import numpy as np

from tilewire.families import matmul
from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.staging import BANKS, Buffer, Image, Program
from tilewire_conformance.models import open_device

NOP = Descriptor(Opcode.NOP)
SIMPLE = Program("simple")


def triad(preset="rtriad", **settings):
    """A matmul program whose buffers suit depths up to 8 and blocks up to 4."""
    build = matmul.BUILDS[preset]._replace(**{"a_pages": 192, "b_pages": 192, **settings})
    return Program("matmul", {matmul.FAMILY: build})


def block_for(a, b, c, **fields):
    (tile_rows, tile_inner), tile_cols = a.tile_grid, b.tile_grid[1]
    places = {
        f"{name}_{part}": getattr(buffer, part)
        for name, buffer in {"a": a, "b": b, "c": c}.items()
        for part in ("x", "y", "address")
    }
    shape = {"tile_rows": tile_rows, "tile_inner": tile_inner, "tile_cols": tile_cols}
    return matmul.block(**{**shape, **places, "n_major": int(b.column_major), **fields})


def small_integers(shape, seed=0):
    """Values whose products and sums every format and precision holds exactly."""
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(np.float32)


@dataclass
class Bench:
    image: Image
    core: tuple
    a: Buffer
    b: Buffer
    c: Buffer

    @classmethod
    def make(cls, tiles=(2, 2, 2), *, program=None, weights="bf16", capacity=16):
        rows, inner, columns = (32 * count for count in tiles)
        image = Image(capacity=capacity)
        return cls(
            image,
            image.load(program or triad()),
            image.upload("a", small_integers((rows, inner), 1), "bf16", at=BANKS[0]),
            image.upload(
                "b", small_integers((inner, columns), 2), weights, at=BANKS[1], column_major=True
            ),
            image.allocate("c", (rows, columns), "bf16", at=BANKS[2]),
        )

    @property
    def product(self):
        return self.image.uploaded(self.a) @ self.image.uploaded(self.b)

    def block(self, **fields):
        return block_for(self.a, self.b, self.c, **fields)

    def send(self, *, core=None, words=None, **fields):
        block = self.block(**fields)
        self.image.enqueue(core or self.core, matmul.FAMILY, block, strict=False, **(words or {}))
        return self

    def run(self, **settings):
        return open_device(**settings).run(self.image)


def kinds(device):
    return {finding.kind for finding in device.findings}


def only(device, kind):
    """The one finding of a kind."""
    (found,) = (finding for finding in device.findings if finding.kind == kind)
    return found
