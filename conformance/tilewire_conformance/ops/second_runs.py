"""Cases that fail a kernel which keeps an operand or a field from one descriptor to the next."""

from dataclasses import replace
from typing import Any

from tilewire.staging import Image
from tilewire.staging.image import Step, Write, Zero
from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Arrays, Op, Options, Staged


def after_a_run_on_zeros(op: Op, *names: str) -> Options:
    """The keywords of a case whose descriptors first run with zeros in the named buffers.

    The host then writes those buffers, and sends the same descriptors to the same cores again.
    """

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        buffers = [image.buffers[name] for name in names]
        first_run: list[Step] = []
        second_run: list[Step] = []
        for step in image.steps:
            if not isinstance(step, Write):
                first_run.append(step)
                second_run.append(step)
            elif any(
                b.endpoint == step.endpoint and b.address <= step.address < b.end for b in buffers
            ):
                first_run.append(Zero(step.endpoint, step.address, step.data.size))
                second_run.append(step)
            else:
                first_run.append(step)
        image.steps[:] = first_run + second_run
        return staged

    return parts.overriding(stage=stage, tolerance=op.tolerance)


def after_other_options(op: Op, **changes: Any) -> Op:
    """The op, sent after a run on its first row or position with these options changed.

    The changes must leave the program as it is, so that both runs share their cores.
    """
    by_row = [item.name for item in op.inputs if {"rows", "positions"} & set(item.axes or ())]

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        first_rows = {
            name: array[:1] if name in by_row else array for name, array in arrays.items()
        }
        op.stage(image, first_rows, {**options, **changes})
        return op.stage(image, arrays, options)

    return replace(op, stage=stage)
