"""The vectors as pytest items, which share one testee in each process."""

from collections import Counter
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from tilewire.cli.options import open_catalog
from tilewire.cli.output import plain
from tilewire.errors import InputError, TilewireError
from tilewire.settings import load_settings
from tilewire_conformance.testees import Testee, open_testee
from tilewire_conformance.testees.process import TIMEOUT_SECONDS
from tilewire_conformance.vectors import CaseResult, VectorCase, VectorResult, run_case, selection
from tilewire_conformance.vectors.report import NOTHING_PASSED, failure_lines
from tilewire_conformance.vectors.runner import BreakdownLimit, against_known

_NODE = "tilewire"


class Conformance:
    """The hooks of a session that was given a testee."""

    def __init__(self, config: pytest.Config):
        self._config = config
        self._limit = BreakdownLimit()
        self._counts: Counter[str] = Counter()
        self._collected = False
        try:
            self._timeout_seconds = self._read_timeout()
            schemas = [self._path("schema", value) for value in self._setting("schema")]
            self._catalog = open_catalog(schemas, load_settings())
            files = [self._path("vectors", value) for value in self._setting("vectors")]
            families = self._setting("family")
            self.cases = selection.load_suite(self._catalog, files=files, families=families)
            self._known: dict[str, str] = {}
            if listed := self._setting("known_failures"):
                path = self._path("known_failures", listed)
                all_cases = not (files or families or self._catalog.own)
                self._known = selection.read_known_failures(path, self.cases, all_cases=all_cases)
        except TilewireError as error:
            raise pytest.UsageError(plain(str(error))) from error

    def run(self, case: VectorCase) -> CaseResult:
        """Run one case."""
        if not self._limit.ended:
            try:
                outcome = against_known(run_case(self._testee, case), self._known)
            except TilewireError as error:
                self._limit.ended = str(error)
            else:
                self._limit.note(outcome)
                return outcome
        return CaseResult(case, VectorResult.NOT_RUN, self._limit.ended)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Add the vectors to whatever else the session collects."""
        report = yield
        if isinstance(collector, pytest.Session) and not self._collected:
            self._collected = True
            report.result.append(
                Vectors.from_parent(collector, name=_NODE, nodeid=_NODE, owner=self)
            )
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Count here, as under xdist only the controller sees every result."""
        if report.nodeid.startswith(f"{_NODE}::") and report.when == "call":
            self._counts[report.outcome] += 1

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """A testee that declines everything must not pass."""
        if self._nothing_passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Say why a run with no failing test has failed."""
        if self._nothing_passed:
            terminalreporter.write_line(f"tilewire: {NOTHING_PASSED}", red=True)

    @property
    def _nothing_passed(self) -> bool:
        is_worker = hasattr(self._config, "workerinput")
        return bool(self._counts) and not self._counts["passed"] and not is_worker

    @cached_property
    def _testee(self) -> Testee:
        headers = self._setting("headers")
        testee = open_testee(
            self._setting("testee"),
            catalog=self._catalog,
            families=selection.families_of(self._catalog, self.cases),
            headers=self._path("headers", headers) if headers else None,
            include_dirs=[self._path("include", folder) for folder in self._setting("include")],
            timeout_seconds=self._timeout_seconds,
        )
        self._config.add_cleanup(testee.close)
        return testee

    def _setting(self, name: str) -> Any:
        given = self._config.getoption(f"tilewire_{name}")
        return self._config.getini(f"tilewire_{name}") if given is None else given

    def _path(self, name: str, value: str) -> str:
        """Resolve an option's path. One from the configuration file is relative to that file.

        A schema that is given as a module name is left as it is.
        """
        on_command_line = self._config.getoption(f"tilewire_{name}") is not None
        if on_command_line or (name == "schema" and not value.endswith(".py")):
            return value
        return str((self._config.inipath.parent if self._config.inipath else Path()) / value)

    def _read_timeout(self) -> float:
        text = self._setting("timeout") or TIMEOUT_SECONDS
        try:
            if 0 < float(text) <= 86400:
                return float(text)
        except ValueError:
            pass
        raise InputError(f"--tilewire-timeout must be a positive number of seconds, got {text!r}")


class Vectors(pytest.Collector):
    """All the cases."""

    def __init__(self, *, owner: Conformance, **node: Any):
        super().__init__(**node)
        self._owner = owner

    def collect(self) -> Iterator[pytest.Item]:
        for case in self._owner.cases:
            yield Vector.from_parent(self, name=case.id, owner=self._owner, case=case)


class Vector(pytest.Item):
    """One case. `-k` sees its id and its tags."""

    def __init__(self, *, owner: Conformance, case: VectorCase, **node: Any):
        super().__init__(**node)
        self._owner, self._case = owner, case
        self.extra_keyword_matches.update(case.tags)

    def runtest(self) -> None:
        outcome = self._owner.run(self._case)
        if outcome.result is VectorResult.DECLINED:
            pytest.skip(plain(f"declined: {outcome.message}"))
        if outcome.result is VectorResult.KNOWN:
            pytest.xfail(plain(f"known failure: {outcome.message}"))
        if outcome.result is VectorResult.NOT_RUN:
            self.session.shouldfail = plain(outcome.message)
            pytest.fail(plain(f"not run: {outcome.message}"), pytrace=False)
        if outcome.result is VectorResult.FAILED:
            pytest.fail(plain("\n".join(failure_lines(outcome))), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
