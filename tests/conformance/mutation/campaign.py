"""Count the kernel mutants that the execution vectors fail, and those that `conform` fails.

    python -m tests.conformance.mutation.campaign [MODULE...] [--again REPORT] > REPORT

Each mutant's verdict goes to stdout and the counts to stderr. `--again` tries only an earlier
report's survivors, and mutants that it lacks. docs/foundry/kernels.md explains the verdicts.
"""

import argparse
import hashlib
import importlib
import pkgutil
import resource
import signal
import sys
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from tests.conformance.mutation.mutants import mutants_of
from tilewire_conformance import ops
from tilewire_conformance.models import Models, open_device, run_op
from tilewire_conformance.testees import wire
from tilewire_conformance.testees.execute import image_of
from tilewire_conformance.vectors import load_suite
from tilewire_conformance.vectors.memory import memory_differences

MODELS = Models()
PRECISIONS = ("fp32", "tensix")
DRAWN_PROGRAMS = 12
SHARED = {
    "rows": ("attention", "kv-append", "topk"),
    "scaler": ("reduce", "attention"),
    "replicas": ("eltwise", "reduce"),
    "memory.kernel": ("embedding", "kv-append"),
    "deltanet.strips": ("gdn", "gdnc"),
    "deltanet.table_gates": ("gdn", "gdnc"),
    "gdn_gate.fixed_point": ("gdn-gate",),
    "topk.kernel": ("topk", "sample"),
}
KILLED = ("crashes", "fails-any", "fails-fp32", "fails-tensix")
SURVIVED = ("only-conform", "within-tolerance", "missed")


def kernel_modules():
    """Each module's name under `ops`, and the families that run it."""
    found = dict(SHARED)
    for info in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        name = info.name.removeprefix(f"{ops.__name__}.")
        folder, _, last = name.partition(".")
        if last in ("kernel", "compute") and folder.replace("_", "-") in MODELS.names():
            found.setdefault(name, (folder.replace("_", "-"),))
    del found["pull.kernel"]  # it computes nothing, and forwards other kernels' descriptors
    return found


class Vector:
    """A shipped vector, parsed once."""

    def __init__(self, case):
        values = wire.pairs(wire.line(values=case.request).split())
        self.case, self.image = case, image_of(MODELS.catalog, values)
        self.right = {precision: self.answer(precision) for precision in PRECISIONS}

    def answer(self, precision):
        device = open_device(precision=precision, models=MODELS).run(self.image)
        return {"written": written(device)} | {
            f"read.{n}": device.read(tuple(r["at"]), r["address"], r["size_bytes"]).tobytes().hex()
            for n, r in enumerate(self.case.request["read"])
        }

    def fails(self, precision, differing):
        """None, or the verdict: `fails-any` if a testee that states no precision fails too."""
        answer, request, expect = self.answer(precision), self.case.request, self.case.expect
        if answer == self.right[precision]:
            return None
        differing.add((self.case.id.partition("/execute/")[2], precision))
        if precision == "fp32" and memory_differences(request, expect, answer):
            return "fails-any"
        stated = {**answer, "precision": precision}
        return f"fails-{precision}" if memory_differences(request, expect, stated) else None


class Probe:
    """A program that shows whether a mutant changes what is written, and whether that is wrong."""

    def __init__(self, op, arrays, options, precision, *, in_conform, tiny=None):
        self.run = lambda: run_op(op, arrays, options=options, precision=precision, models=MODELS)
        self.precision, self.in_conform, self.tiny = precision, in_conform, tiny
        result = self.run()
        assert result.holds, result.problems
        self.image, self.right = result.image, written(result.device)

    def changed(self):
        device = open_device(precision=self.precision, models=MODELS).run(self.image)
        return written(device) != self.right


def written(device):
    """A digest of the place and final content of every byte that a descriptor wrote."""
    writes = (a for trace in device.traces for a in trace.accesses if a.is_write)
    digest = hashlib.sha256()
    for at, start, end in sorted({(a.endpoint, *run) for a in writes for run in a.runs}):
        digest.update(repr((at, start)).encode() + device.read(at, start, end - start).tobytes())
    return digest.digest()


@cache
def vectors_of(family):
    cases = load_suite(MODELS.catalog, families=[family])
    return [Vector(case) for case in cases if case.kind == "execute"]


@cache
def probes_of(family):
    model, probes = MODELS[family], []
    for case in model.cases:
        for precision in [p for p in PRECISIONS if p in case.precisions and not case.real]:
            if case.tiny or precision == "fp32":
                tiny = (case.id, precision) if case.tiny else None
                op = case.adapted(model.op(case.op), precision)
                probes.append(
                    Probe(op, case.arrays(), case.options, precision, in_conform=True, tiny=tiny)
                )
    for op in model.ops:
        for seed in range(DRAWN_PROGRAMS if op.draw else 0):
            rng = np.random.default_rng(seed)
            drawn = op.draw(lambda low, high, rng=rng: int(rng.integers(low, high + 1)))
            probes.append(Probe(op, *drawn, "fp32", in_conform=False))
    return probes


def by_vectors(vectors, differing):
    """The vectors' verdict, if they fail. The one that decides goes first for the next mutant."""
    verdict = None
    for precision in PRECISIONS:
        for vector in list(vectors):
            try:
                found = vector.fails(precision, differing)
            except Exception:
                found = "crashes"
            if found:
                verdict = found
                vectors.insert(0, vectors.pop(vectors.index(vector)))
            if found in ("crashes", "fails-any", "fails-tensix"):
                break
        if verdict:
            break
    return verdict


def by_probes(probes, differing):
    """For a mutant that passes the vectors. Conform's own cases come first."""
    verdict = "same"
    for probe in sorted(probes, key=lambda probe: not probe.in_conform):
        try:
            # The vectors have just run the tiny cases.
            if not (probe.tiny in differing if probe.tiny else probe.changed()):
                continue
            is_wrong = not probe.run().holds
        except Exception:
            is_wrong = True
        if is_wrong:
            return "only-conform" if probe.in_conform else "missed"
        verdict = "within-tolerance"
    return verdict


def verdicts(name, families, known=None):
    """(verdict, mutant's name) for the mutants of one module."""
    vectors = [vector for family in families for vector in vectors_of(family)]
    probes = [probe for family in families for probe in probes_of(family)]
    for mutant in mutants_of(importlib.import_module(f"{ops.__name__}.{name}")):
        verdict = (known or {}).get(mutant.name)
        if verdict is None or verdict in SURVIVED:
            try:
                with warnings.catch_warnings(action="ignore"), mutant.applied():
                    signal.setitimer(signal.ITIMER_VIRTUAL, 10)
                    differing = set()
                    verdict = by_vectors(vectors, differing) or by_probes(probes, differing)
            except Exception:  # a constant that cannot be computed
                verdict = "crashes"
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        yield verdict, mutant.name


def _out_of_time(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", help="such as gdnc.compute; by default all")
    parser.add_argument("--again", type=Path, metavar="REPORT")
    given, counts = parser.parse_args(), Counter()
    lines = given.again.read_text().splitlines() if given.again else []
    known = dict(line.split(" ", 1)[::-1] for line in lines)
    signal.signal(signal.SIGVTALRM, _out_of_time)
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    modules = kernel_modules()
    for name in given.modules or modules:
        for verdict, mutant in verdicts(name, modules[name], known):
            counts[verdict] += 1
            print(verdict, mutant, flush=True)
    killed, survived = (sum(counts[verdict] for verdict in group) for group in (KILLED, SURVIVED))
    print(dict(counts), file=sys.stderr)
    print(
        f"the vectors fail {killed} of the {killed + survived} that change memory", file=sys.stderr
    )


if __name__ == "__main__":
    main()
