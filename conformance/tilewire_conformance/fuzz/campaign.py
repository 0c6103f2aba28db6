"""Share a time budget among targets, and save what they find."""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.errors import InputError, TilewireError
from tilewire.family_names import FamilyName
from tilewire.layout import Family
from tilewire.report import Claim, Evidence, Status
from tilewire.staging import save_image
from tilewire_conformance.conform.parallel import Shard
from tilewire_conformance.fuzz.bounds import InBounds
from tilewire_conformance.fuzz.codec import Agrees
from tilewire_conformance.fuzz.execution import Computes
from tilewire_conformance.fuzz.search import search
from tilewire_conformance.fuzz.target import FailingExample, FuzzTarget, Tally
from tilewire_conformance.models import Models
from tilewire_conformance.models.case_jobs import models_for
from tilewire_conformance.precision import Precision
from tilewire_conformance.testees import Testee, open_testee
from tilewire_conformance.testees.process import TIMEOUT_SECONDS
from tilewire_conformance.testees.real import runnable_headers
from tilewire_conformance.vectors import save_vectors
from tilewire_headers.findings import count

_SEEDS_IN_A_SHARD = 1_000_000


class Campaign(NamedTuple):
    """One process's part of a run. It holds only names, so that it can be sent to the process."""

    check: str
    """The property: `agrees`, `computes` or `in-bounds`."""
    subjects: tuple[tuple[str, str], ...]
    """(family, op) for each target; the op is empty for `agrees`."""
    seed: int
    seconds: float
    examples: int
    folder: str
    precision: str = Precision.FP32
    testee: str | None = None
    headers: str | None = None
    include_dirs: tuple[str, ...] = ()
    schemas: tuple[str, ...] = ()
    timeout_seconds: float = TIMEOUT_SECONDS
    revision: str | None = None
    required: tuple[str, ...] = ()
    """The kinds of case that the testee may not decline."""

    @property
    def models(self) -> Models:
        """The models, with the families of the chosen revision as their catalog."""
        return models_for(self.schemas, self.revision)


class TargetResult(NamedTuple):
    """The result of fuzzing one target."""

    claim: Claim
    seed: int
    examples: int
    rules_never_broken: tuple[str, ...]
    rules_never_kept: tuple[str, ...]
    saved: tuple[str, ...] = ()
    testee_notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The claim with the figures beside it."""
        return self.claim.to_json() | dict(zip(self._fields[1:], self[1:], strict=True))


def subjects_of(check: str, names: tuple[str, ...], models: Models) -> list[tuple[str, str]]:
    """The (family, op) targets for these names. By default the user's families, or else all."""
    if check == "agrees":
        return [(family.name, "") for family in models.catalog.chosen(names)]
    subjects = []
    for name in dict.fromkeys(names or (models.own if models.catalog.own else models.names())):
        if name in models.names():
            found = [(name, op.name) for op in models[name].ops if op.draw]
        elif "@" in name and models.catalog.knows(name):
            base, revision = FamilyName.parse(name)
            raise InputError(f"to run the ops of {name}, name {base} with --revision {revision}")
        elif models.catalog.knows(name):
            raise InputError(f"{name} has no device model, so only `agrees` can be fuzzed")
        else:
            op = models.op(name)
            found = [(m.family.name, name) for m in models if op in m.ops and op.draw]
        if names and not found:
            raise InputError(f"{name} has no op with a `draw`, so no program can be made up for it")
        subjects += found
    return subjects


def own_without_model(names: tuple[str, ...], models: Models) -> tuple[list[str], bool]:
    """The chosen families of the user's that have no model, and whether those are all of them."""
    chosen = names or tuple(models.catalog.own)
    found = [name for name in chosen if name in models.catalog.own and not models.knows(name)]
    return found, bool(found) and len(found) == len(chosen)


def split_campaign(whole: Campaign, workers: int, shard: Shard) -> list[Campaign]:
    """One campaign for each worker. Where two would try the same target, their seeds differ."""
    groups = min(workers, len(whole.subjects))
    first_seed = whole.seed + _SEEDS_IN_A_SHARD * (shard.number - 1)
    parts = [
        whole._replace(subjects=whole.subjects[n % groups :: groups], seed=first_seed + n // groups)
        for n in range(workers)
    ]
    # Headers that no family uses are an error, but only if that is so for the whole run.
    if whole.headers and _binds_functions(whole):
        return [part if _binds_functions(part) else part._replace(headers=None) for part in parts]
    return parts


def _binds_functions(campaign: Campaign) -> bool:
    catalog, revised = campaign.models.catalog, campaign.revision is not None
    return any(runnable_headers(catalog[name], revised=revised) for name, _ in campaign.subjects)


def unchecked_results(campaign: Campaign, cause: str) -> Iterator[TargetResult]:
    """An "unchecked" result for each target of a campaign that could not run."""
    for name, op in campaign.subjects:
        rules = _rule_names(campaign.models.catalog[name])
        claim = Claim(
            campaign.check,
            op or name,
            Status.UNCHECKED,
            Evidence.ASSUMED,
            "could not run",
            (cause,),
        )
        yield TargetResult(claim, campaign.seed, 0, rules, rules)


def _rule_names(family: Family[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(rule.name for rule in family.rules))


def run_campaign(campaign: Campaign) -> list[TargetResult]:
    """Fuzz each target in turn, giving it an equal share of the time that is left."""
    catalog = campaign.models.catalog
    opened = campaign.testee and open_testee(
        campaign.testee,
        catalog=catalog,
        families=[catalog[name] for name in dict(campaign.subjects)],
        headers=campaign.headers,
        include_dirs=campaign.include_dirs,
        timeout_seconds=campaign.timeout_seconds,
    )
    with opened or nullcontext() as testee:
        end = time.monotonic() + campaign.seconds
        results = []
        for done, target in enumerate(_targets(campaign, testee)):
            share = (end - time.monotonic()) / (len(campaign.subjects) - done)
            failure = search(target, seed=campaign.seed, seconds=share, examples=campaign.examples)
            results.append(_result(campaign, target, failure))
    # A worker without the headers would say that none were given.
    notes = testee.notes if testee and campaign.headers else ()
    return [result._replace(testee_notes=notes) for result in results]


def _targets(campaign: Campaign, testee: Testee | None) -> Iterator[FuzzTarget]:
    models = campaign.models
    for name, op in campaign.subjects:
        if testee and not op:
            yield Agrees(models.catalog[name], testee, campaign.required)
            continue
        family = models.catalog[name] if campaign.revision else models[name].family
        if campaign.check == "computes":
            precision = Precision(campaign.precision)
            yield Computes(family, models[name].op(op), models, precision, testee)
        else:
            yield InBounds(family, models[name].op(op), models, testee)


def _result(campaign: Campaign, target: FuzzTarget, failure: FailingExample | None) -> TargetResult:
    rules = _rule_names(target.family)
    unbroken, unkept = (
        tuple(n for n in rules if n not in target.rules_seen[s]) for s in (False, True)
    )
    checked, passed_over = target.tallies[Tally.CHECKED], target.tallies[Tally.PASSED_OVER]
    summary = count(checked, "example")
    if passed_over:
        summary += f", {passed_over} passed over"
    saved: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    if failure:
        status, summary = Status.FAILS, f"failed after {summary}"
        saved, hints = _save(campaign, target, failure)
        details = (*failure.lines, *hints)
    else:
        status = Status.HOLDS if checked else Status.UNCHECKED
        broken, kept = len(rules) - len(unbroken), len(rules) - len(unkept)
        summary += f"; of {count(len(rules), 'rule')}, {kept} kept and {broken} broken"
        if partly := sorted(target.declined & target.answered):
            summary += f"; declined at times: {', '.join(partly)}"
        if unanswered := sorted(target.declined - target.answered):
            summary += f"; declined: {', '.join(unanswered)}"
    claim = Claim(campaign.check, target.name, status, target.evidence, summary, details)
    return TargetResult(claim, campaign.seed, checked, unbroken, unkept, saved)


def _save(
    campaign: Campaign, target: FuzzTarget, failure: FailingExample
) -> tuple[tuple[str, ...], list[str]]:
    """Save a failure, and return the paths and the hints on how to replay it.

    The file names hold a hash of the failure, so that one failure never overwrites another.
    """
    digest = hashlib.sha256(json.dumps(failure.lines).encode()).hexdigest()[:8]
    stem = Path(campaign.folder, f"{target.name}-{campaign.check}-{digest}")
    saved, hints = [], []
    try:
        if failure.image:
            save_image(failure.image, f"{stem}.twi")
            saved.append(f"{stem}.twi")
            hints.append(f"to trace it: tilewire replay {stem}.twi")
        save_vectors(f"{stem}.json", failure.vectors())
        saved.append(f"{stem}.json")
        hints.append(f"to replay it: tilewire vectors run {stem}.json, with the same options")
    except TilewireError as error:  # the failure matters more than its file
        hints.append(f"not saved: {error}")
    return tuple(saved), hints
