"""The mutation campaign. All of it: `python -m tests.headers.campaign HEADERS [KIND...]`.

Whether a mutant changes behaviour is decided by running compiled C, never by the prover.
"""

import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from tests.headers.mutants import NEEDLE, Subject
from tilewire.families import gdnc, matmul
from tilewire.report import exit_code
from tilewire_headers.check.contracts import contracts_of
from tilewire_headers.check.run import check_headers
from tilewire_headers.check.samples import sample
from tilewire_headers.config import Config
from tilewire_headers.reader import Options, read_header
from tilewire_headers.reader.compiled import CompiledFunctions, CrashError
from tilewire_headers.reader.interface import interface_of

FAMILIES = (gdnc.FAMILY, matmul.FAMILY)
PINNED = ("resident_gdnc_protocol.h", "resident_matmul_block_protocol.h")
TRAPS = ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error")


def everything(folder):
    subjects = [Subject(folder / name) for name in PINNED]
    return [m for s in subjects for m in s.mutants()], [m for s in subjects for m in s.rewrites()]


def check(path):
    """The exit status of `check`, and its findings."""
    sections = check_headers([path], FAMILIES, Config(hazards=False))
    return exit_code(s.status for s in sections), [f for s in sections for f in s.findings]


@cache
def inputs_for(file_name):
    """Rows for each function: near its edges, and with the planted value in each position."""
    rows = {}
    for name, counterpart in (
        contracts_of(FAMILIES)[file_name].expected["default"].functions.items()
    ):
        drawn = sample(counterpart, 3000).astype(np.uint64)
        planted = np.ones((drawn.shape[1], drawn.shape[1]), np.uint64) + np.eye(
            drawn.shape[1], dtype=np.uint64
        ) * (NEEDLE - 1)
        rows[name] = np.vstack([drawn, planted[:1] if name == "ftgc_byte" else planted])
    return rows


def observe(path, defines, rows):
    """A header's constants, and the results of its compiled functions."""
    header = read_header(path, Options(defines=defines, flags=TRAPS))
    interfaces = [
        interface_of(f, {0: 16} if n == "ftgc_decode" else None)
        for n, f in header.functions.items()
    ]
    try:
        results = CompiledFunctions(header, interfaces).run(
            {n: (len(r), r.tobytes()) for n, r in rows.items()}
        )
    except CrashError:
        return "traps"
    return {n: c.value for n, c in header.constants.items()}, {
        n: bytes(r) for n, r in results.items()
    }


@cache
def original(path, defines):
    seen = observe(path, defines, inputs_for(path.name))
    assert seen != "traps"
    return seen


def changes_behaviour(pinned, mutated, findings):
    """Run both on the samples, and then on any inputs that the check reported."""
    modes = [(), *((f"FT_TT_MATMUL_DST_SYNC={n}",) for n in (1, 2) if "matmul" in pinned.name)]
    if any(observe(mutated, d, inputs_for(pinned.name)) != original(pinned, d) for d in modes):
        return True
    for finding in findings:
        if finding.status == "fails" and "inputs" in (finding.facts or {}):
            rows = {finding.name: np.array([list(finding.facts["inputs"].values())], np.uint64)}
            if any("traps" != observe(pinned, d, rows) != observe(mutated, d, rows) for d in modes):
                return True
    return False


def trial(mutant, folder, scratch):
    """(whether it changes behaviour, the exit status of `check`)."""
    path = scratch / mutant.file_name
    path.write_text(mutant.text)
    status, findings = check(path)
    return changes_behaviour(folder / mutant.file_name, path, findings), status


def judged(job):
    group, case, folder = job
    with tempfile.TemporaryDirectory() as scratch:
        return group, case, *trial(case, folder, Path(scratch))


def main(folder, kinds):
    groups = zip(("mutant", "rewrite"), everything(folder), strict=True)
    jobs = [(g, c, folder) for g, cases in groups for c in cases if c.kind in kinds or not kinds]
    tally, wrong = Counter(), 0
    with multiprocessing.Pool((os.cpu_count() or 1) + 1) as pool:
        for group, case, changed, status in pool.imap_unordered(judged, jobs):
            outcome = f"{'changes' if changed else 'keeps'} behaviour, exit {status}"
            tally[group, case.kind, outcome] += 1
            is_wrong = status != changed or (group == "rewrite" and changed)
            wrong += is_wrong
            print("WRONG" if is_wrong else "ok", *case[:3], outcome, sep=" | ", file=sys.stderr)
    for key, number in sorted(tally.items()):
        print(*key, number, sep="\t")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
