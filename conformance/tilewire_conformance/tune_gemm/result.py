"""The outcome of a tuning run, and the file that keeps it."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from math import isfinite
from typing import Any

from tilewire.documents import StoredFormat
from tilewire.errors import InputError
from tilewire.files import PathLike, display_name, write_text
from tilewire_conformance.tune_gemm.candidates import GemmCandidate, candidate_id
from tilewire_conformance.tune_gemm.config import (
    GemmTuningConfig,
    config_from_node,
    config_object,
    read_shape,
)
from tilewire_conformance.tune_gemm.environment import (
    GemmEnvironment,
    current_environment,
    environment_compatible,
    environment_differences,
)
from tilewire_conformance.tune_gemm.json_node import Node
from tilewire_conformance.tune_gemm.problem import GemmScale
from tilewire_conformance.tune_gemm.scores import CandidateScore, pareto_frontier, select_best

FORMAT = StoredFormat("tilewire-gemm-tuning")


@dataclass(frozen=True, kw_only=True)
class TuningPolicy:
    """The settings of a run that are tilewire's own, and so are not in the `mmkts_1` format."""

    finalists: int = 5
    """How many of the fastest candidates are timed again, besides the Pareto front."""
    practical_delta_pct: float = 2.0
    """Times this close to the best are a tie, which the smaller workspace wins."""
    tolerance: float = 0.0
    """The absolute error that a correct candidate may have."""

    def __post_init__(self) -> None:
        if self.finalists < 1:
            raise InputError(f"finalists is {self.finalists}; it must be at least 1")
        for name in ("practical_delta_pct", "tolerance"):
            value = getattr(self, name)
            if not isfinite(value) or value < 0:
                raise InputError(f"{name} is {value}; it must be finite and not negative")


@dataclass(frozen=True)
class ShapeTuning:
    """What was found for one shape. Scores are in seconds and workspace bytes."""

    shape: GemmScale
    filtered: Mapping[str, str]
    """The ids that break a constraint, with the reason."""
    incorrect: Mapping[str, str]
    """The ids that gave a wrong product, with the shape and the error."""
    explored: Sequence[CandidateScore]
    confirmed: Sequence[CandidateScore]
    """The finalists, scored on fresh samples alone."""
    best: CandidateScore | None

    @property
    def pareto(self) -> list[CandidateScore]:
        """The confirmed trade-offs between time and workspace, fastest first."""
        return pareto_frontier(self.confirmed)


@dataclass(frozen=True)
class GemmTuning:
    """A whole run: what was asked, where it was measured, and what was found."""

    config: GemmTuningConfig
    policy: TuningPolicy
    environment: GemmEnvironment
    shapes: Sequence[ShapeTuning]

    def winner(
        self, shape: GemmScale, *, environment: GemmEnvironment | None = None
    ) -> GemmCandidate:
        """The best candidate for a tuned shape. It is refused outside a compatible environment."""
        here = environment or current_environment()
        if not environment_compatible(self.environment, here):
            changes = "; ".join(environment_differences(self.environment, here))
            raise InputError(f"this result is from another environment, so tune again: {changes}")
        by_id = {candidate_id(candidate): candidate for candidate in self.config.candidates}
        for tuned in self.shapes:
            if tuned.shape == shape and tuned.best:
                return by_id[tuned.best.candidate_id]
        raise InputError(f"this result has no winner for {shape}")

    def why_stale(self, config: GemmTuningConfig, policy: TuningPolicy) -> list[str]:
        """The reasons why this result cannot be reused for this request on this machine, if any."""
        reasons = environment_differences(self.environment, current_environment())
        if config_object(config) != config_object(self.config):
            reasons.append("the configuration differs")
        if policy != self.policy:
            reasons.append("the finalists, tie margin or tolerance differ")
        return reasons

    def to_json(self) -> dict[str, Any]:
        """The result as JSON values."""
        shapes = [{**asdict(s), "pareto": list(map(asdict, s.pareto))} for s in self.shapes]
        run = {"environment": asdict(self.environment), "policy": asdict(self.policy)}
        return FORMAT.stamped(**run, shapes=shapes, config=config_object(self.config))


def save_tuning(tuning: GemmTuning, path: PathLike) -> None:
    """Write a result atomically."""
    text = json.dumps(tuning.to_json(), indent=1, allow_nan=False, default=operator.index)
    write_text(path, text + "\n")


def _read_fields(node: Node, record: Any) -> dict[str, Any]:
    """The arguments of a dataclass whose fields are all JSON scalars."""
    return {field.name: node.at(field.name).read(field.type) for field in fields(record)}  # type: ignore[arg-type]


def _read_shape_tuning(node: Node, known_ids: set[str], policy: TuningPolicy) -> ShapeTuning:
    def score(item: Node) -> CandidateScore:
        found = CandidateScore(**_read_fields(item, CandidateScore))
        if found.candidate_id not in known_ids:
            raise item.error(f"{found.candidate_id!r} is not among the candidates")
        if not isfinite(found.primary + found.secondary):
            raise item.error("a score must be finite")
        return found

    def reasons(table: Node) -> dict[str, str]:
        return {name: table.at(name).read(str) for name in table.read(dict)}

    confirmed = [score(item) for item in node.at("confirmed").items()]
    best = None if node.at("best").value is None else score(node.at("best"))
    if best != select_best(confirmed, policy.practical_delta_pct, True):
        raise node.at("best").error("does not follow from the confirmed scores")
    return ShapeTuning(
        read_shape(node.at("shape")),
        reasons(node.at("filtered")),
        reasons(node.at("incorrect")),
        [score(item) for item in node.at("explored").items()],
        confirmed,
        best,
    )


def load_tuning(path: PathLike) -> GemmTuning:
    """Read a saved result, from any environment. `winner` is what refuses to reuse it."""
    node = Node(FORMAT.read(path), display_name(path))
    config = config_from_node(node.at("config"))
    settings = _read_fields(node.at("policy"), TuningPolicy)
    try:
        policy = TuningPolicy(**settings)
    except InputError as error:
        raise node.at("policy").error(str(error)) from error
    known_ids = set(map(candidate_id, config.candidates))
    shapes = [_read_shape_tuning(item, known_ids, policy) for item in node.at("shapes").items()]
    if not shapes or [tuned.shape for tuned in shapes] != config.shapes:
        raise node.at("shapes").error("must hold one result for each shape of the configuration")
    environment = GemmEnvironment(**_read_fields(node.at("environment"), GemmEnvironment))
    return GemmTuning(config, policy, environment, shapes)
