"""Run the execution vectors against every mutant of the kernels, and account for the survivors.

    python -m tests.conformance.mutation.campaign [PREFIX...] > REPORT

Each mutant's verdict goes to stdout. The counts go to stderr, with each survivor that the ledger
does not explain and each entry of the ledger that is wrong or stale; any of those makes the exit
code 1. docs/foundry/kernels.md explains the verdicts, and ledger.py the ledger.
"""

import argparse
import hashlib
import resource
import signal
import sys
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from tests.conformance.mutation import ledger
from tests.conformance.mutation.kernel_code import MODELS, executed_lines, kernel_modules
from tests.conformance.mutation.mutants import mutants_of
from tilewire_conformance.models import open_device, run_op
from tilewire_conformance.testees import wire
from tilewire_conformance.testees.execute import image_of
from tilewire_conformance.vectors import load_suite
from tilewire_conformance.vectors.execution.cases import executions_of
from tilewire_conformance.vectors.memory import memory_differences

PRECISIONS = ("fp32", "tensix")
DRAWN_PROGRAMS = 12
CPU_SECONDS_PER_MUTANT = 10
KILLED = ("crashes", "fails-any", "fails-fp32", "fails-tensix")


def _run(image, precision):
    return open_device(precision=precision, models=MODELS).run(image)


def _written(device):
    """A digest of the place and final content of every byte that a descriptor wrote."""
    writes = (a for trace in device.traces for a in trace.accesses if a.is_write)
    digest = hashlib.sha256()
    for at, start, end in sorted({(a.endpoint, *run) for a in writes for run in a.runs}):
        digest.update(repr((at, start)).encode() + device.read(at, start, end - start).tobytes())
    return digest.digest()


class Vector:
    """An execution vector, parsed once, with the right kernel's answers."""

    def __init__(self, case):
        values = wire.pairs(wire.line(values=case.request).split())
        self.case, self.image = case, image_of(MODELS.catalog, values)
        with executed_lines() as self.lines:
            self.right = {precision: self._answer(precision) for precision in PRECISIONS}

    def _answer(self, precision):
        device = _run(self.image, precision)
        answer = {"written": _written(device), "findings": [f.kind for f in device.findings]}
        for number, read in enumerate(self.case.request["read"]):
            data = device.read(tuple(read["at"]), read["address"], read["size_bytes"])
            answer[f"read.{number}"] = data.tobytes().hex()
        return answer

    def verdict(self, precision):
        """What this vector makes of the kernel as it is now."""
        request, expect, right = self.case.request, self.case.expect, self.right[precision]
        answer = self._answer(precision)
        if answer == right:
            return "same"
        if precision == "fp32" and memory_differences(request, expect, answer):
            return "fails-any"
        if memory_differences(request, expect, {**answer, "precision": precision}):
            return f"fails-{precision}"
        return "within-tolerance" if answer["findings"] == right["findings"] else "only-findings"


class Probe:
    """A program that is no vector. It tests what the ledger claims of a survivor."""

    def __init__(self, op, arrays, options, precision):
        self._run_op = lambda: run_op(
            op, arrays, options=options, precision=precision, models=MODELS
        )
        result = self._run_op()
        assert result.holds, result.problems
        self.image, self.precision = result.image, precision
        with executed_lines() as self.lines:
            self.right = _written(_run(self.image, precision))

    def verdict(self):
        """What this program makes of the kernel as it is now."""
        device = _run(self.image, self.precision)
        if _written(device) == self.right:
            return "only-findings" if device.findings else "same"
        result = self._run_op()
        if any(comparison.mismatch for comparison in result.comparisons):
            return "wrong"
        return "only-findings" if result.findings else "within-tolerance"


@cache
def vectors_of(family, fresh):
    """A family's shipped vectors or, if `fresh`, those that its tiny cases give."""
    if fresh:
        return [Vector(case) for case in executions_of(MODELS.catalog, family)]
    cases = load_suite(MODELS.catalog, families=[family])
    return [Vector(case) for case in cases if case.executes]


@cache
def probes_of(family):
    """The cases of `conform` that are neither vectors nor at real shapes, and drawn programs."""
    model, probes = MODELS[family], []
    for case in model.cases:
        if "fp32" in case.precisions and not (case.real or case.tiny):
            op = case.adapted(model.op(case.op), "fp32")
            probes.append(Probe(op, case.arrays(), case.options, "fp32"))
    for op in model.ops:
        for seed in range(DRAWN_PROGRAMS if op.draw else 0):
            rng = np.random.default_rng(seed)
            drawn = op.draw(lambda low, high, rng=rng: int(rng.integers(low, high + 1)))
            probes.append(Probe(op, *drawn, "fp32"))
    return probes


def _by_vectors(mutant, vectors):
    """Every verdict that the vectors give. One that fails a mutant goes first for the next."""
    found = set()
    for precision in PRECISIONS:
        for vector in [each for each in vectors if mutant.is_reached_by(each.lines)]:
            try:
                verdict = vector.verdict(precision)
            except Exception:
                verdict = "crashes"
            found.add(verdict)
            if verdict in KILLED:
                vectors.insert(0, vectors.pop(vectors.index(vector)))
            if verdict in ("crashes", "fails-any", "fails-tensix"):
                return found
        if "fails-fp32" in found:
            break
    return found


def _by_probes(mutant, probes):
    try:
        return {probe.verdict() for probe in probes if mutant.is_reached_by(probe.lines)}
    except Exception:
        return {"wrong"}


def _verdict(mutant, vectors, probes):
    """The gravest verdict that any program gives."""
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS_PER_MUTANT)
    try:
        with warnings.catch_warnings(action="ignore"), mutant.applied():
            found = _by_vectors(mutant, vectors)
            if found.isdisjoint(KILLED):
                found |= _by_probes(mutant, probes)
    except Exception:  # a constant that cannot be computed
        return "crashes"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    gravest_first = (*KILLED, "wrong", "only-findings", "within-tolerance", "same")
    return next((verdict for verdict in gravest_first if verdict in found), "unreached")


def verdicts(prefixes=("",), *, known=(), fresh=False, probing=True):
    """(verdict, mutant) for each mutant whose name starts with one of the prefixes.

    `known` maps names to earlier verdicts, which stand if they are kills.
    """
    known = dict(known)
    for module, families in kernel_modules().items():
        if not any(module.startswith(each) or each.startswith(module) for each in prefixes):
            continue
        vectors = [vector for family in families for vector in vectors_of(family, fresh)]
        probes = [probe for family in families for probe in probes_of(family)] if probing else []
        for mutant in mutants_of(module):
            if mutant.name.startswith(tuple(prefixes)):
                earlier = known.get(mutant.name)
                yield earlier if earlier in KILLED else _verdict(mutant, vectors, probes), mutant


def _out_of_time(*_):
    raise TimeoutError


def _arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("prefixes", nargs="*", default=[""], help="of mutants' names, such as gdnc.compute")
    add("--again", type=Path, metavar="REPORT", help="skip the mutants that it shows as killed")
    add("--fresh", action="store_true", help="make the vectors from the tiny cases, not the files")
    add("--quick", action="store_true", help="run no other programs against the survivors")
    return parser.parse_args()


def main():
    given, found = _arguments(), {}
    lines = given.again.read_text().splitlines() if given.again else []
    known = {name: verdict for verdict, _, name in (line.split(" ", 2) for line in lines)}
    signal.signal(signal.SIGVTALRM, _out_of_time)
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    for verdict, mutant in verdicts(
        given.prefixes, known=known, fresh=given.fresh, probing=not given.quick
    ):
        found[mutant.name] = verdict
        print(verdict, mutant.node.lineno, mutant.name, flush=True)
    entries = {n: c for n, c in ledger.read().items() if n.startswith(tuple(given.prefixes))}
    survivors = {name: verdict for name, verdict in found.items() if verdict not in KILLED}
    problems = ledger.problems(entries, survivors) if found else ["no mutant has such a name"]
    counts = Counter(
        verdict if verdict in KILLED else entries.get(name, "unexplained")
        for name, verdict in found.items()
    )
    summary = ", ".join(f"{count} {label}" for label, count in counts.most_common())
    print(*problems, f"{len(found)} mutants: {summary}", sep="\n", file=sys.stderr)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
