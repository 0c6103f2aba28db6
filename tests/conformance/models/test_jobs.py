"""A job that shows nothing is never counted as a pass."""

from pathlib import Path

import pytest

from tests.conformance.models import user_family
from tilewire_conformance.models.case_jobs import case_jobs, run_case
from tilewire_conformance.models.fault_jobs import fault_jobs, run_fault

FAULTS = """
import dataclasses, sys
from tilewire_conformance.models import Fault, edit_blocks, edit_uploads

def fault(name, case="twice/ones", **how):
    return Fault(name, name, case, **how)

def serialize(image):
    edit_blocks(image, FAMILY, lambda block, d: (block._replace(mode=SERIALIZE), d))

def negate(image):
    edit_uploads(image, "x", np.negative)

MODEL = dataclasses.replace(
    MODEL,
    cases=[
        CASE,
        dataclasses.replace(CASE, name="nan", make=lambda rng: {"x": np.full((1, 1, 1), np.nan)}),
        dataclasses.replace(CASE, name="unrunnable", options={"mode": WRITER_REFUSES}),
    ],
    faults=[
        fault("real", upload=negate),
        fault("harmless", upload=serialize),
        fault("unreached", patch=(sys.modules[__name__], "has_tiles", print)),
        fault("crashing", upload=lambda image: 1 / 0),
        fault("on-a-failing-case", "twice/nan", upload=negate),
    ],
)
"""


@pytest.fixture
def chosen(tmp_path):
    schema = tmp_path / "schema.py"
    schema.write_text(Path(user_family.__file__).read_text() + FAULTS)
    return {"schemas": [schema], "families": ["double"]}


def test_cases(chosen):
    assert {job.name: run_case(job).status for job in case_jobs(**chosen)} == {
        "twice/ones/fp32": "holds",
        "twice/nan/fp32": "fails",
        "twice/unrunnable/fp32": "unchecked",
    }


def test_faults(chosen):
    claims = {job.fault: run_fault(job) for job in fault_jobs(**chosen)}
    assert {name: (claim.status, claim.summary) for name, claim in claims.items()} == {
        "real": ("holds", "twice/ones caught it by the oracle"),
        "harmless": ("fails", "twice/ones missed it"),
        "unreached": ("unchecked", "could not be seeded"),
        "crashing": ("unchecked", "could not be seeded"),
        "on-a-failing-case": ("unchecked", "twice/nan does not pass even without it"),
    }
    assert {claim.area for claim in claims.values()} == {"faults"}
    assert "has_tiles was never reached" in claims["unreached"].details[0]
    assert "ZeroDivisionError" in claims["crashing"].details[0]


def test_names_are_unique_across_all_models():
    names = [job.name for job in (*case_jobs(), *fault_jobs())]
    assert len(set(names)) == len(names) > 0
