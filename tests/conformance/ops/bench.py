"""Run what the op stagers built, perhaps with its blocks changed."""

import numpy as np

from tilewire.families.queue import StatusWord
from tilewire.formats import quantize
from tilewire_conformance.models import open_device, run_op
from tilewire_conformance.models.parts import with_fields


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def run(image, family=None, *, precision="fp32", **fields):
    if fields:
        with_fields(family, **fields)(image)
    return open_device(precision=precision).run(image)


def rules(device):
    return [finding.rule or finding.kind for finding in device.findings]


def errors(device):
    """The error in the control block and the one in the writer's slot, of the core that refused."""
    host = device.queues[device.findings[0].core]
    return host.control().error, host.status(1, StatusWord.ERROR)


def halfwords(values):
    """The bf16 words of values that are bf16 already."""
    return (np.asarray(values, np.float32).view(np.uint32) >> 16).tolist()


def from_halfwords(words):
    return (np.asarray(words, np.uint32) << 16).view(np.float32)


def r(values):
    """Eight significant bits, with ties away from zero."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.trunc(256 * fraction + np.copysign(0.5, fraction)), exponent - 8)


def uploaded(values):
    return quantize(np.atleast_2d(values), "bf16").astype(np.float64)


def y_of(op, arrays, **options):
    """Run at fp64, where only the bf16 stores round, so that a formula gives the exact bits."""
    return run_op(op, arrays, options=options, precision="fp64").outputs["y"]
