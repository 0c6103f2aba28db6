"""Check the bound functions of one header: prove them, run them, and search them for hazards."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from tilewire.errors import CannotCheckError
from tilewire.report import Status
from tilewire_headers.check.contracts import Requirements
from tilewire_headers.check.domain import outputs_of
from tilewire_headers.check.execution import compare_compiled, replayed
from tilewire_headers.check.proofs import Counterexample, Proof
from tilewire_headers.check.signature import Match, SignatureError, match, within_members
from tilewire_headers.check.struct_memory import with_members_as_bits
from tilewire_headers.findings import HeaderFinding, Place
from tilewire_headers.proof.behaviour import Behaviour
from tilewire_headers.proof.hazards import Hazard, find_hazards
from tilewire_headers.proof.solver import SolverTimeoutError
from tilewire_headers.reader.compiled import CompiledFunctions
from tilewire_headers.reader.declarations import UnsupportedError
from tilewire_headers.reader.fingerprint import fingerprint
from tilewire_headers.reader.header import CHeader

_HAZARD_SECONDS = 10.0


@dataclass
class _FunctionResult:
    """What is known of one function's code against one counterpart."""

    findings: list[HeaderFinding] = field(default_factory=list)
    match: Match | None = None
    behaviour: Behaviour | None = None
    counterexample: Counterexample | None = None
    unbounded: bool = False
    """A loop or an index in the function has no known bound, so running it may not end."""

    @property
    def can_run(self) -> bool:
        return not self.fails and not self.unbounded

    @property
    def fails(self) -> bool:
        return bool(self.counterexample) or any(f.status is Status.FAILS for f in self.findings)


class FunctionChecker:
    """Checks one header under each configuration. Code that they share is proved only once."""

    def __init__(self, timeout_seconds: float, *, hazards: bool = True) -> None:
        self.timeout_seconds, self._wants_hazards = timeout_seconds, hazards
        self.calls = 0
        """How many calls of the compiled C were compared."""
        self.not_run: str | None = None
        """Why the C could not be run here, if so."""
        self.hazards: dict[tuple[str, Place, str], HeaderFinding] = {}
        self._results: dict[object, _FunctionResult] = {}

    def check(self, header: CHeader, expected: Requirements) -> Iterator[HeaderFinding]:
        """The findings about the bound functions under one configuration."""
        results: dict[str, _FunctionResult] = {}
        fresh: dict[str, _FunctionResult] = {}
        for name, counterpart in expected.functions.items():
            if name not in header.functions:
                yield _absent(header, name)
                continue
            function = header.functions[name]
            key = (
                *(function.place, fingerprint(header, function.declaration)),
                *(counterpart.parameters, counterpart.requires, *outputs_of(counterpart).items()),
            )
            if key not in self._results:
                self._results[key] = fresh[name] = self._prove(header, name, expected)
            results[name] = self._results[key]
        self._execute(header, fresh)
        if self._wants_hazards:
            behaviours = {name: r.behaviour for name, r in results.items() if r.behaviour}
            for name in fresh.keys() & behaviours.keys():
                self._search_hazards(header, behaviours, name)
        yield from _causes_first(results)

    def _prove(self, header: CHeader, name: str, expected: Requirements) -> _FunctionResult:
        """Try to prove one function. Whatever prevents that becomes a finding."""
        function, result = header.functions[name], _FunctionResult()

        def note(rule: str, status: Status, place: Place, message: str) -> None:
            result.findings.append(HeaderFinding(rule, name, status, place, message))

        try:
            if any(parameter.kind == "layout" for parameter in expected.functions[name].parameters):
                called = header.scope.reachable({name}) & header.scope.definitions.keys()
                code = (header.scope.definitions[other].declaration.names for other in called)
                function = with_members_as_bits(function, set().union(*code))
            matched = match(function, expected.functions[name])
            result.match = within_members(matched, expected.member_ranges)
            proof = Proof(header, result.match, self.timeout_seconds)
            result.behaviour = proof.behaviour
            if proof.is_vacuous():
                note(
                    "unsupported",
                    Status.UNCHECKED,
                    function.place,
                    f"no input meets what {name} requires",
                )
            if fault := proof.fault():
                result.findings.append(fault)
                result.unbounded = fault.status is Status.UNCHECKED
            if not result.fails:
                result.counterexample = proof.counterexample()
            if not result.findings and not result.fails:
                result.findings += proof.notes()
        except SignatureError as error:
            note("function-signature", Status.FAILS, function.place, f"{name}: {error}")
        except UnsupportedError as error:
            note(
                "unsupported",
                Status.UNCHECKED,
                error.place,
                f"{name} is not proved: {error.reason}",
            )
        except SolverTimeoutError as error:
            note("timeout", Status.UNCHECKED, function.place, f"{name} is not proved: {error}")
        return result

    def _execute(self, header: CHeader, results: Mapping[str, _FunctionResult]) -> None:
        """Run the compiled C: replay each counterexample, and sample the other functions."""
        matches = {name: result.match for name, result in results.items() if result.match}
        program = None
        try:
            program = (
                CompiledFunctions(header, [m.interface for m in matches.values()])
                if matches
                else None
            )
        except CannotCheckError as error:
            self.not_run = str(error)
        for result in results.values():
            if found := result.counterexample:
                result.findings.append(replayed(program, found) if program else found.finding)
        if program:
            runnable = {name: m for name, m in matches.items() if results[name].can_run}
            calls, findings = compare_compiled(program, runnable)
            self.calls += calls
            for finding in findings:
                results[finding.name].findings.append(finding)

    def _search_hazards(
        self, header: CHeader, behaviours: Mapping[str, Behaviour], name: str
    ) -> None:
        seconds = min(self.timeout_seconds, _HAZARD_SECONDS)
        try:
            for hazard in find_hazards(header, behaviours, name, timeout_seconds=seconds):
                self.hazards.setdefault(
                    (name, hazard.place, hazard.operation), _hazard_finding(hazard)
                )
        except SolverTimeoutError as error:
            place, message = header.functions[name].place, f"{name} may have a hazard: {error}"
            self.hazards[name, place, ""] = HeaderFinding(
                "hazard-undecided", name, Status.WARNING, place, message
            )


def _hazard_finding(hazard: Hazard) -> HeaderFinding:
    interface = hazard.entry.interface
    facts: dict[str, object] = {
        "inputs": {interface.label(s): v for s, v in hazard.witness.items()}
    }
    if all(slot.path.startswith("[") for slot in hazard.witness):
        facts["words"] = list(hazard.witness.values())
    return HeaderFinding(
        "hazard", hazard.function, Status.WARNING, hazard.place, hazard.message, facts=facts
    )


def _absent(header: CHeader, name: str) -> HeaderFinding:
    """The finding for a bound function that the header lacks, or that could not be read."""
    for problem in header.problems():
        if problem.name == name and problem.kind == "unreadable":
            message = f"{name} is not proved: {problem.reason}"
            return HeaderFinding("unsupported", name, Status.UNCHECKED, problem.place, message)
    message = f"{name} is missing: the schema has it, and the header does not define it"
    return HeaderFinding("function-missing", name, Status.FAILS, Place(header.name), message)


def _causes_first(results: Mapping[str, _FunctionResult]) -> Iterator[HeaderFinding]:
    """The findings, ordered so that a function comes after the wrong ones that it calls."""
    wrong = {name for name, result in results.items() if result.fails}
    causes: dict[str, list[str]] = {name: [] for name in results}
    for name in wrong:
        if behaviour := results[name].behaviour:
            causes[name] = sorted(behaviour.called & (wrong - {name}))
    for name in sorted(results, key=lambda name: len(causes[name])):
        blame = f"; it calls {', '.join(causes[name])}" if causes[name] else ""
        yield from (f._replace(message=f.message + blame) for f in results[name].findings)
