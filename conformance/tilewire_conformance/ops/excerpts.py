"""Execution vectors that stay small although their tensors are large, by checking a part."""

from collections.abc import Sequence

import numpy as np

from tilewire.staging import Image
from tilewire_conformance.models import parts
from tilewire_conformance.models.comparison import Index, Output, Tolerance
from tilewire_conformance.models.model import Arrays, Op, Options, Staged, Trial


def excerpt(output: Output, *picks: Sequence[int]) -> Output:
    """An output with only these indices of each axis."""

    def locate(index: Index) -> tuple[tuple[int, int], int]:
        return output.locate(tuple(own[n] for own, n in zip(picks, index, strict=True)))

    return Output(lambda memory: output.read(memory)[np.ix_(*picks)], output.axes, locate)


def checking_only(op: Op, **picks: Sequence[Sequence[int]]) -> Options:
    """The keywords of a case that checks only these outputs, at these indices of each axis."""

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        outputs = {name: excerpt(staged.outputs[name], *picks[name]) for name in picks}
        return staged._replace(outputs=outputs)

    def oracle(arrays: Arrays, options: Options) -> Arrays:
        whole = op.oracle(arrays, options)
        return {name: whole[name][np.ix_(*picks[name])] for name in picks}

    def tolerance(trial: Trial) -> Tolerance:
        whole = op.oracle(trial.stored, trial.options)[trial.output]
        limit, reason, scale = op.tolerance(trial._replace(expected=whole))
        if scale is not None:
            scale = np.broadcast_to(scale, whole.shape)[np.ix_(*picks[trial.output])]
        return Tolerance(limit, reason, scale)

    judging = op.tolerance if op.tolerance is parts.exactly else tolerance
    overrides = parts.overriding(stage=stage, oracle=oracle, tolerance=judging)
    return {**parts.TINY, **overrides}
