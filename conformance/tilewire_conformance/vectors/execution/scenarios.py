"""Make execution vectors from scenarios: a model's own, and one for each of its device rules."""

from collections.abc import Iterator

from tilewire.errors import CannotCheckError
from tilewire.report import Evidence
from tilewire.staging import Image
from tilewire_conformance import models
from tilewire_conformance.device import Finding
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.models.scenario import Scenario
from tilewire_conformance.vectors.case import SCHEMA, VectorCase, VectorSource
from tilewire_conformance.vectors.execution.expected import scenario_ranges
from tilewire_conformance.vectors.execution.refusals import rule_scenarios
from tilewire_conformance.vectors.execution.requests import execution_request
from tilewire_conformance.vectors.memory import memory_differences

WORKED_OUT = VectorSource(
    "scenario",
    Evidence.ORACLE,
    "Exact values, worked out apart from the model's kernel: by plain mathematics, and from "
    "tilewire's description of the protocol. No card ran it.",
)
_ENDINGS = (Kind.REFUSED, Kind.INCOMPLETE)


def scenario_cases(model: models.Model, known: models.Models) -> Iterator[VectorCase]:
    """A vector for each scenario. It is an error if the device model does not pass one."""
    for scenario in model.scenarios:
        yield _case(model.name, scenario, WORKED_OUT, known)
    for scenario in rule_scenarios(model):
        yield _case(model.name, scenario._replace(name=f"rule/{scenario.name}"), SCHEMA, known)


def _case(
    family: str, scenario: Scenario, source: VectorSource, known: models.Models
) -> VectorCase:
    image, kind = Image(), "execute"
    if any(ending in scenario.findings for ending in _ENDINGS):
        kind = "refusal"
    ranges = [each for expected in scenario.stage(image) for each in scenario_ranges(expected)]
    request, expect = execution_request(image, ranges), {"read": [r.contents for r in ranges]}
    device = models.open_device(models=known).run(image)
    answer = {
        f"read.{number}": device.read(each.at, each.address, each.size_bytes).tobytes().hex()
        for number, each in enumerate(ranges)
    }
    problems = memory_differences(request, expect, answer)
    if source is WORKED_OUT:
        problems += _surprises(scenario, device.findings)
    case_id = f"{family}/{kind}/{scenario.name}"
    if problems:
        raise CannotCheckError(f"{case_id} cannot be published: {problems[0]}")
    tags = [str(name) for name in scenario.findings if name not in tuple(Kind)]
    if kind == "refusal":
        tags.append("execute")  # so that `--select execute` has all that runs descriptors
    return VectorCase(case_id, kind, family, request, expect, tuple(tags), source)


def _surprises(scenario: Scenario, findings: list[Finding]) -> list[str]:
    """Findings that were not declared, such as a race, and declared ones that did not come."""
    raised = {name for finding in findings for name in (finding.kind, finding.rule)}
    return [
        *(str(f) for f in findings if {f.kind, f.rule}.isdisjoint(scenario.findings)),
        *(f"it raises no finding {name}" for name in scenario.findings if name not in raised),
    ]
