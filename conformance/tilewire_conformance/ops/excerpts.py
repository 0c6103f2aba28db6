"""Execution vectors that stay small although their tensors are large, by checking a part."""

from collections.abc import Sequence

import numpy as np

from tilewire.staging import Image
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Index, Output
from tilewire_conformance.models.model import Arrays, Op, Options, Staged


def excerpt(output: Output, *picks: Sequence[int]) -> Output:
    """An output with only these indices of each axis."""

    def locate(index: Index) -> tuple[tuple[int, int], int]:
        return output.locate(tuple(own[n] for own, n in zip(picks, index, strict=True)))

    return Output(lambda memory: output.read(memory)[np.ix_(*picks)], output.axes, locate)


def checking_only(op: Op, name: str, *picks: Sequence[int]) -> Options:
    """The keywords of a published case that checks only an excerpt of one output."""

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        return staged._replace(outputs={name: excerpt(staged.outputs[name], *picks)})

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        return {name: op.oracle(arrays, options)[name][np.ix_(*picks)]}

    return {**parts.TINY, **parts.overriding(stage=stage, oracle=oracle)}
