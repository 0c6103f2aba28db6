"""Move each bound of the real predicates by one: if a verdict changes, the vectors must notice.

The mutations are found in the headers' text, not in the schemas, which the vectors come from.
"""

import re
import shutil

import pytest

from tests.conformance.vectors.toolchains import require
from tilewire.families import gdnc, matmul
from tilewire.report import Evidence, Status
from tilewire_conformance.vectors import VectorResult, open_testee, run_cases, vector_claims

GDNC, MATMUL = "resident_gdnc_protocol.h", "resident_matmul_block_protocol.h"
PREDICATES = {
    GDNC: ["ftgc_shape_is_supported", "ftgc_out_tiles"],
    MATMUL: ["ftmm_block_fits_dst", "ftmm_row_block", "ftmm_column_block"],
}
_VALUE = re.compile(
    r"\b\d+u\b|\(uint32_t\)k\w+|\bFT_TT_MATMUL_DST_SECTION_TILES\b|(?<=[<>=] )shape->\w+"
)
_COMPARISON = re.compile(
    r"([\w>-]+(?: [-+*%] [\w>()-]+)?) (<=?|>=?|==|!=) "
    r"(\w+\(\w+\)|(?:\(uint32_t\))?[\w>-]+(?: - 1u)?)"
)
_NEIGHBOURS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "<= 1u +", "!=": "> 1u +"}
# One build holds every mutant, and the environment picks one.
_SWITCH = """
#include <stdlib.h>
static inline int mutant(void) { return atoi(getenv("MUTANT")); }
#define MOVED(n) (mutant() == n ? 1u : mutant() == n + 1 ? 0u - 1u : 0u)
"""


def with_mutants(text, functions):
    """The header with a switch at every comparison and every value, and what each number does."""
    labels = []

    def move(found):
        subject = re.search(r"\w*(?= |$)", found.string)[0]
        labels.extend(f"{subject} {sign}1" for sign in "+-")
        return f"({found[0]} + MOVED({len(labels) - 1}))"

    for name in functions:
        start, end = re.search(rf"^\w[\w ]* {name}\([^)]*\)\n(\{{.*?^\}})", text, re.S | re.M).span(
            1
        )
        body = re.sub(r"/\*.*?\*/", "", text[start:end], flags=re.S)
        parts = _COMPARISON.split(body)
        mutated = _VALUE.sub(move, parts[0])
        for left, operator, right, rest in zip(*[iter(parts[1:])] * 4, strict=True):
            labels.append(f"{left} {_NEIGHBOURS[operator]} {right}")
            other = f"mutant() == {len(labels)} ? {labels[-1]}"
            mutated += f"({other} : {_VALUE.sub(move, f'{left} {operator} {right}')})"
            mutated += _VALUE.sub(move, rest)
        text = text[:start] + mutated + text[end:]
    return _SWITCH + text, labels


# These change no verdict: the value cannot occur, another clause refuses it, or it is 1 anyway.
EQUIVALENT = {
    GDNC: ["v_heads -1", "head_count -1"],
    MATMUL: ["value +1", "value +1"],
}


@pytest.mark.parametrize(
    ("name", "family", "count"), [(GDNC, gdnc.FAMILY, 72), (MATMUL, matmul.FAMILY, 19)]
)
def test_every_moved_bound_is_caught(
    upstream, need, shipped, tmp_path, monkeypatch, name, family, count
):
    need("cc")
    text, labels = with_mutants((upstream / name).read_text(), PREDICATES[name])
    (tmp_path / name).write_text(text)
    cases = [case for case in shipped if case.source.name == name]
    survivors = []
    with open_testee("c", families=[family], headers=tmp_path) as testee:
        for number, label in enumerate(["unchanged", *labels]):
            monkeypatch.setenv("MUTANT", str(number))
            testee.stop()
            if all(outcome.result is VectorResult.PASSED for outcome in run_cases(testee, cases)):
                survivors.append(label)
    assert (len(labels), survivors) == (count, ["unchanged", *EQUIVALENT[name]])


def edited(upstream, folder, name, pattern, change):
    for each in PREDICATES:
        shutil.copy(upstream / each, folder)
    text, count = re.subn(
        rf"(?<={pattern})\d+(?=u)", lambda n: str(int(n[0]) + change), (folder / name).read_text()
    )
    assert count == 1
    (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("testee", ["c", "cpp", "rv32"])
@pytest.mark.parametrize(
    ("family", "name", "pattern", "change"),
    [("gdnc", GDNC, "taps > ", 1), ("matmul", MATMUL, "TILES_FULL ", -1)],
)
def test_an_edited_header_is_exit_1(
    tilewire, upstream, need, tmp_path, testee, family, name, pattern, change
):
    require(testee, need)
    folder = edited(upstream, tmp_path, name, pattern, change)
    done = tilewire("vectors", "run", "--testee", testee, "--family", family, "--headers", folder)
    assert done.exit_code == 1
    assert f"FAILED {family}/verdict/" in done.stdout
    assert f"source: {name} (recorded)" in done.stdout


def test_conform_sees_an_edited_header(upstream, need, tmp_path):
    need("cc")
    real = vector_claims(
        families=["gdnc"], headers=edited(upstream, tmp_path, GDNC, "taps < ", -1)
    )[-1]
    assert (real.status, real.evidence) == (Status.FAILS, Evidence.COMPILED)
    assert real.summary.endswith(" in 1 family")
    assert all("gdnc/verdict/conv/" in detail for detail in real.details)
