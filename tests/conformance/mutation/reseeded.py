"""Count false alarms: python -m tests.conformance.mutation.reseeded RUNS [FIRST-SEED]

Runs the right kernels on fresh inputs. Half the runs are conformance cases with another seed, and
half are drawn programs. Half are at `tensix`, and the rest at `fp32` and `tf32`.
"""

import sys
from itertools import cycle

import numpy as np

from tilewire_conformance.models import Models, run_op

PRECISIONS = ("tensix", "fp32", "tensix", "tf32")


def programs(models, first_seed):
    """(name, op, arrays, options, precision) without end."""
    cases = cycle(
        (m, case) for m in models for case in m.cases if not (case.real or case.recording)
    )
    ops = cycle(op for model in models for op in model.ops if op.draw)
    for seed in range(first_seed, 2**32):
        rng = np.random.default_rng(seed)
        precision = PRECISIONS[rng.integers(len(PRECISIONS))]
        if seed % 2:
            op = next(ops)
            drawn = op.draw(lambda low, high, rng=rng: int(rng.integers(low, high + 1)))
            yield f"{op.name}, seed {seed}", op, *drawn, precision
        else:
            model, case = next(cases)
            op = case.adapted(model.op(case.op), precision)
            yield f"{case.id}, seed {seed}", op, case.make(rng), case.options, precision


def main(runs, first_seed=0):
    models, failures, drifts = Models(), 0, 0
    for _, program in zip(range(runs), programs(models, first_seed), strict=False):
        name, op, arrays, options, precision = program
        result = run_op(op, arrays, options=options, precision=precision, models=models)
        failures, drifts = failures + (not result.holds), drifts + bool(result.drifts)
        if not result.holds:
            print(f"{name}, {precision}: {result.problems[0]}", flush=True)
    print(f"{runs} runs, {failures} failures, {drifts} with drift")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
