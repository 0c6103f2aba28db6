"""The property `computes`: random programs give their oracles' results, with no finding."""

from typing import Any

from hypothesis import strategies as st

from tilewire.layout import Family
from tilewire.report import Evidence
from tilewire_conformance import models
from tilewire_conformance.fuzz.target import FailingExample, FuzzTarget, Tally
from tilewire_conformance.models.revisions import NotInRevisionError
from tilewire_conformance.precision import Precision
from tilewire_conformance.strategies import Workload, workloads
from tilewire_conformance.testees import Testee
from tilewire_conformance.vectors import VectorCase, VectorResult
from tilewire_conformance.vectors.execution.cases import execution_case


class Computes(FuzzTarget):
    """An op's programs, on the device model or else on a testee."""

    evidence = Evidence.ORACLE

    def __init__(
        self,
        family: Family[Any],
        op: models.Op,
        known: models.Models,
        precision: Precision,
        testee: Testee | None,
    ):
        super().__init__(op.name, family)
        self.op, self.models, self.precision, self.testee = op, known, precision, testee

    def examples(self) -> st.SearchStrategy[Workload]:
        return workloads(self.op)

    def judge(self, example: Workload) -> FailingExample | Tally:
        try:
            result = example.run(precision=self.precision, models=self.models)
        except NotInRevisionError:
            return Tally.PASSED_OVER

        def vectors() -> list[VectorCase]:
            case = models.Case(
                "fuzz",
                self.op.name,
                lambda _rng: example.arrays,
                example.options,
                precisions=[self.precision],
            )
            return [execution_case(self.family.name, self.op, case, result)]

        if not result.holds:
            return FailingExample((repr(example), *result.problems[:3]), vectors, result.image)
        if self.testee:
            outcome = self.ask(self.testee, vectors()[0])
            if outcome.result is VectorResult.FAILED:
                return FailingExample((repr(example), outcome.message), vectors, result.image)
            if outcome.result is VectorResult.DECLINED:
                return Tally.PASSED_OVER
        for trace in result.device.traces:
            if trace.name == self.family.name:
                build = result.image.programs[trace.core].builds[self.family]
                self.note_rules(trace.block, build, trace.descriptor)
        return Tally.CHECKED
