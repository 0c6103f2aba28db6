"""Small layers in an image, for tests that change their descriptors or their bytes."""

import numpy as np

from tilewire.staging import BANKS, Image
from tilewire.staging.deltanet import ConvLayer, DeltaLayer, read_strips, upload_strips
from tilewire.staging.image import Enqueue
from tilewire_conformance.models import edit_blocks, open_device
from tilewire_conformance.ops.deltanet.cases import conv_data, delta_data

BANKED = {"constants_at": BANKS[1], "state_at": BANKS[6]}


def error(got, expected):
    """Max-norm relative error. A NaN compares false with any limit."""
    return np.abs(np.reshape(got, np.shape(expected)) - expected).max() / np.abs(expected).max()


class Rig:
    """An image with one layer, its input `source` and an output `out` that is full of 7."""

    def _buffers(self, parts, width, **how):
        self.positions = len(parts[0])
        self.source = upload_strips(self.image, "input", *parts, **how)
        sevens = np.full((*self.source.shape[:-1], width), 7)
        self.out = self.image.upload("output", sevens, "fp32")

    def edit(self, family, change=None, **fields):
        change = change or (lambda block: block._replace(**fields))
        edit_blocks(self.image, family, lambda block, descriptor: (change(block), descriptor))
        return self

    def sends(self):
        return [n for n, step in enumerate(self.image.steps) if isinstance(step, Enqueue)]

    def run(self, precision="fp32"):
        self.device = open_device(precision=precision).run(self.image)
        return self

    @property
    def found(self):
        return [finding.rule or finding.kind for finding in self.device.findings]

    @property
    def y(self):
        return read_strips(self.out, self.device, self.positions)

    @property
    def state(self):
        return self.layer.state.read(self.device)

    def result_bytes(self):
        assert self.found == []
        return [buffer.read_bytes(self.device).tobytes() for buffer in (self.out, self.layer.state)]


class Conv(Rig):
    def __init__(self, positions=32, channels=128, taps=4, *, x_format="fp32", **options):
        self.image = Image()
        self.data = conv_data(positions, channels, taps)(np.random.default_rng(1))
        weight, window = self.data["weight"], self.data["window"]
        self.layer = ConvLayer(self.image, weight, window=window, **BANKED, **options)
        self._buffers([self.data["x"]], channels, tile_format=x_format)

    def stage(self, plan=None, **options):
        options = {"positions": self.positions} | options
        self.layer.stage(self.source, out=self.out, plan=plan, **options)
        return self


class Delta(Rig):
    def __init__(self, positions=32, v_heads=4, k_heads=2, size=32, **options):
        self.image = Image()
        self.data = delta_data(positions, v_heads, k_heads, size)(np.random.default_rng(2))
        shape = {"v_heads": v_heads, "k_heads": k_heads, "head_size": size}
        self.layer = DeltaLayer(self.image, **shape, state=self.data["state"], **BANKED, **options)
        self._buffers([self.data[name] for name in "qkv"], v_heads * size)

    def stage(self, plan=None, *, positions=None, **options):
        gates = self.data["decay"][:positions], self.data["beta"][:positions]
        self.layer.stage(self.source, *gates, out=self.out, plan=plan, **options)
        return self
