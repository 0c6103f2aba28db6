"""The shipped files are well-formed and fresh, and a bad file gets a clear error.

Freshness is judged by what the cases cover, since another Z3 may choose other blocks.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import jsonschema
import pytest

from tests.families import CATALOG, every_family
from tilewire.report import Evidence
from tilewire_conformance.models import Models
from tilewire_conformance.testees.real import runnable_headers
from tilewire_conformance.vectors import load_vectors
from tilewire_conformance.vectors.selection import file_names, shipped_folder
from tilewire_headers.generate.formulas import computations

STALE = "the vectors are stale: run `make recorded HEADERS=dir`"
HERE = Path(__file__).parent
SAMPLE = HERE / "vectors-v1.json"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads((shipped_folder() / "schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_there_is_a_file_for_each_family_and_each_tiny_case(shipped):
    tiny = [(model.family.name, case.id) for model in Models() for case in model.cases if case.tiny]
    wanted = {file_names(name)[0] for name in CATALOG.names()}
    wanted |= {f"{case.family}.{case.kind}.json" for case in shipped if case.executes}
    assert {p.name for p in shipped_folder().iterdir()} == wanted | {"schema.json"}, STALE
    written = {(model.name, each.name) for model in Models() for each in model.scenarios}
    published = {tuple(c.id.split("/", 2)[::2]) for c in shipped if c.executes}
    assert {p for p in published if not p[1].startswith("rule/")} == {*tiny, *written}, STALE
    assert sum(path.stat().st_size for path in shipped_folder().iterdir()) < 8e6


def test_the_json_schema_accepts_each_shape_of_case(validator):
    for path in [SAMPLE, *shipped_folder().glob("*.json")]:
        document = json.loads(path.read_text())
        if path.name != "schema.json":
            shapes = {(c["kind"], *c["request"], *c["expect"]): c for c in document["cases"]}
            validator.validate({**document, "cases": list(shapes.values())})


@every_family
def test_the_cases_cover_the_schema(shipped, family):
    cases = [case for case in shipped if case.family == family.name]
    sides, decoded = defaultdict(set), set()
    for case in cases:
        if case.kind == "rules":
            variant = family.variant_of(family.from_words(case.request["words"]))
            given = {f"{o}.{n}" for o in ("build", "descriptor") for n in case.request.get(o, ())}
            for rule in variant.rules:
                if set(rule.needs) <= given:
                    sides[rule].add(rule.name in case.expect["broken"])
        decoded |= set(case.expect.get("fields", ()))
    for variant in family.variants:
        assert decoded >= {*variant.slots, *variant.effective}, STALE
        for rule in variant.rules:
            # Only the class for unknown selectors has rules that none of its blocks can keep.
            both = {True} if family.selector and variant is family.variants[-1] else {True, False}
            assert sides[rule] >= both, f"{rule.name}: {STALE}"
        for slot in variant.slots.values():
            probes = (c for c in cases if "zero-means" in c.tags and f"{slot.name}-is-0" in c.id)
            assert any(probes) or not slot.field.zero_means, STALE
    formulas = {case.request["name"] for case in cases if case.kind == "formula"}
    assert formulas == {item.name for item in computations(family)}, STALE
    recorded = {case.kind for case in cases if case.source.evidence is Evidence.RECORDED}
    assert (
        recorded >= {"decode", "verdict", "formula"} if runnable_headers(family) else not recorded
    )


def test_recorded_cases_name_the_pinned_headers(shipped, upstream):
    sources = {case.source for case in shipped if case.source.evidence is Evidence.RECORDED}
    assert {source.name: source.sha256 for source in sources} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in upstream.glob("*.h")
    }


def test_the_header_accepts_the_wraps_that_hazard_rules_refuse(shipped):
    by_id = {case.id: case for case in shipped}
    for rule in ("delta/rows-do-not-wrap", "conv/tile-count-does-not-wrap"):
        case = by_id[f"gdnc/verdict/{rule}/broken"]
        assert (case.expect, case.source.evidence) == ({"accepted": 1}, Evidence.RECORDED)


def test_making_vectors_is_deterministic(tmp_path):
    for seed in "12":
        command = ["vectors", "make", "--family", "eltwise", "-o", tmp_path / seed]
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "tilewire", *command], env=environment, check=True)
    assert (tmp_path / "1/eltwise.json").read_text() == (tmp_path / "2/eltwise.json").read_text()


def test_make_keeps_a_file_that_is_not_ours(tilewire, tmp_path):
    (tmp_path / "descriptor.json").write_text('{"mine": 1}')
    assert tilewire("vectors", "make", "--family", "descriptor", "-o", tmp_path).exit_code == 2
    assert (tmp_path / "descriptor.json").read_text() == '{"mine": 1}'


def test_version_1_opens_and_passes(tilewire):
    assert len({case.kind for case in load_vectors(SAMPLE)}) == 6
    assert tilewire("vectors", "run", SAMPLE).exit_code == 0


def test_version_1_runs_although_its_build_lacks_later_values(tilewire):
    result = tilewire("vectors", "run", SAMPLE.with_name("matmul-v1.json"))
    assert result.exit_code == 0, result.output


def test_list(tilewire):
    arguments = ("vectors", "list", SAMPLE, "--select", "verdict")
    assert "recorded" in tilewire(*arguments).stdout
    assert tilewire(*arguments, "--format", "requests").stdout.startswith("1 verdict gdnc words=")
    assert len(json.loads(tilewire(*arguments, "--format", "json").stdout)["cases"]) == 1


def case_of(document, kind):
    return next(case for case in document["cases"] if case["kind"] == kind)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda d: d.update(format="other"), "not a tilewire-vectors file"),
        (lambda d: d.update(version=3), "upgrade tilewire"),
        (lambda d: d.update(cases=[]), "at least one"),
        (lambda d: d["cases"].append(7), "case 6: expected an object"),
        (lambda d: d["sources"]["schema"].update(evidence="hearsay"), "must be one of"),
        (lambda d: case_of(d, "rules").update(kind="rule"), "did you mean 'rules'"),
        (lambda d: case_of(d, "rules").update(expect={}), '"expect" must be a non-empty object'),
        (lambda d: case_of(d, "rules").update(expected={}), "did you mean 'expect'"),
        (lambda d: case_of(d, "decode").update(expect={"fields": {}}), "would check nothing"),
        (lambda d: case_of(d, "verdict")["request"]["words"].append(2**32), "request.words"),
        (lambda d: case_of(d, "verdict")["expect"].update(accepted=None), "expect.accepted"),
        (lambda d: case_of(d, "execute")["expect"]["read"][0].pop("tolerance"), "a tolerance"),
        (lambda d: case_of(d, "execute")["expect"]["read"][0].update(values=[]), "must fill"),
        (lambda d: case_of(d, "execute")["request"].update(read=[]), "lists of one length"),
    ],
)
def test_a_bad_file_is_refused_here_and_by_the_json_schema(tilewire, validator, damage, message):
    document = json.loads(SAMPLE.read_text())
    damage(document)
    done = tilewire("vectors", "run", "-", input=json.dumps(document))
    assert done.exit_code == 2
    assert "<stdin>: " in done.stderr
    assert message in done.stderr
    assert not validator.is_valid(document)


def test_one_id_twice_is_refused(tilewire):
    done = tilewire("vectors", "run", SAMPLE, SAMPLE)
    assert (done.exit_code, "2 cases have the id" in done.stderr) == (2, True)
