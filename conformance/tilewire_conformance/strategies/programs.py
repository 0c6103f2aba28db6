"""Whole runnable programs: an op with its tensors and its settings."""

from typing import Any, NamedTuple

from hypothesis import strategies as st

from tilewire.errors import InputError
from tilewire.staging import Image
from tilewire_conformance.models import Arrays, Models, Op, Options, Result, run_op
from tilewire_conformance.models.inputs import checked_arrays, checked_options


class Workload(NamedTuple):
    """An op with inputs that it accepts."""

    op: Op
    arrays: Arrays
    options: Options

    def __repr__(self) -> str:
        shapes = (f"{name}{list(array.shape)}" for name, array in self.arrays.items())
        settings = (f"{name}={value}" for name, value in self.options.items())
        return " ".join([self.op.name, *shapes, *settings])

    def image(self) -> Image:
        """The staged memory and descriptors, for a kernel of your own to run."""
        image = Image()
        given = checked_arrays(self.op, self.arrays)
        self.op.stage(image, given, checked_options(self.op, self.options))
        return image

    def run(self, **keywords: Any) -> Result:
        """Run it on the device model against its oracle. The keywords are those of `run_op`."""
        return run_op(self.op, self.arrays, options=self.options, **keywords)


def workloads(op: Op | str) -> st.SearchStrategy[Workload]:
    """Small programs for an op, over its shapes, modes and ways of being cut into descriptors."""
    known = Models().op(op) if isinstance(op, str) else op
    if (make := known.draw) is None:
        raise InputError(f"the op {known.name} has no `draw`, so its inputs cannot be made up")

    @st.composite
    def workload(draw: st.DrawFn) -> Workload:
        return Workload(known, *make(lambda low, high: draw(st.integers(low, high))))

    return workload()
