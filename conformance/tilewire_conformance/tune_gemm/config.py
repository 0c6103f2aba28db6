"""The input of a tuning run, and its `mmkts_1` JSON."""

import json
import operator
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from enum import Enum, StrEnum
from typing import Any

from tilewire.errors import InputError, unknown_name
from tilewire.files import PathLike, display_name, parse_json, read_json
from tilewire_conformance.tune_gemm.candidates import (
    AllocationMode,
    GemmCandidate,
    Packing,
    TimingScope,
    candidate_id,
)
from tilewire_conformance.tune_gemm.json_node import Node
from tilewire_conformance.tune_gemm.problem import GemmScale, Layout

_COUNTS = ("m", "n", "k", "batch", "reuse_count")
_LAYOUTS = ("layout_a", "layout_b", "layout_c")
_BLOCKS = ("mc", "nc", "kc", "mr", "nr")


class VersionLifecycle(StrEnum):
    """Whether a version of a format is still current."""

    SUPPORTED = "supported"
    DEPRECATED = "deprecated"


class TuningSchemaVersion(Enum):
    """The versions of the configuration's JSON."""

    V1 = 1

    def implementation(self) -> str:
        """The name of the format."""
        return "mmkts"

    def version(self) -> int:
        """The number of this version."""
        return self.value

    def identifier(self) -> str:
        """The name and the number, as `schema_version` spells them."""
        return f"{self.implementation()}_{self.version()}"

    def lifecycle(self) -> VersionLifecycle:
        """Whether this version is still current."""
        return VersionLifecycle.SUPPORTED


@dataclass(frozen=True)
class GemmTuningConfig:
    """What to tune, among which candidates, and with how many timings."""

    schema_version: TuningSchemaVersion = field(default=TuningSchemaVersion.V1, kw_only=True)
    seed: int
    shapes: Sequence[GemmScale]
    candidates: Sequence[GemmCandidate]
    max_workspace_bytes: int
    exploration_samples: int
    confirmation_samples: int


def _candidate_object(candidate: GemmCandidate) -> dict[str, Any]:
    return {
        "id": candidate_id(candidate),
        **{name: getattr(candidate, name) for name in _BLOCKS},
        "packing": candidate.packing,
        "loop_order": candidate.loop_order,
        "microkernel": candidate.microkernel_id,
        "allocation": candidate.allocation_mode,
        "timing_scope": str(candidate.timing_scope),
    }


def config_object(config: GemmTuningConfig) -> dict[str, Any]:
    """The configuration as JSON values, in the format's key order."""
    return {
        "schema_version": config.schema_version.identifier(),
        "seed": str(config.seed),
        "shapes": [asdict(shape) for shape in config.shapes],
        "candidates": [_candidate_object(candidate) for candidate in config.candidates],
        "max_workspace_bytes": str(config.max_workspace_bytes),
        "exploration_samples": config.exploration_samples,
        "confirmation_samples": config.confirmation_samples,
    }


def config_json(config: GemmTuningConfig) -> str:
    """The configuration as compact `mmkts_1` JSON. Shapes and candidates are not validated."""
    document = config_object(config)
    for name in ("seed", "max_workspace_bytes"):
        _uint64(document[name])  # refuse what `config_from_json` could not read back
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"), default=operator.index)


def parse_timing_scope(text: str) -> TimingScope:
    """The scope that a token such as `compute` or `amortized_8` names."""
    if match := re.fullmatch(r"amortized_(-?[0-9]{1,20})", text):
        return TimingScope.AMORTIZED(int(match[1]))
    plain = (TimingScope.COMPUTE_ONLY, TimingScope.END_TO_END, TimingScope.STEADY_STATE)
    by_name = {str(scope): scope for scope in plain}
    if text not in by_name:
        raise unknown_name("timing scope", text, [*by_name, "amortized_8"])
    return by_name[text]


def _uint64(text: str) -> int:
    if not re.fullmatch("[0-9]{1,20}", text) or int(text) >= 2**64:
        raise InputError(f"expected a decimal string in 0..2**64-1, found {text[:40]!r}")
    return int(text)


def read_shape(node: Node) -> GemmScale:
    """One entry of `shapes`."""
    node.only(*_COUNTS, *_LAYOUTS)
    m, n, k, batch, reuse_count = (node.at(name).read(int) for name in _COUNTS)
    return GemmScale(m, n, k, batch, reuse_count, *(node.at(x).one_of([*Layout]) for x in _LAYOUTS))


def _read_candidate(node: Node) -> GemmCandidate:
    node.only("id", *_BLOCKS, "packing", "loop_order", "microkernel", "allocation", "timing_scope")
    mc, nc, kc, mr, nr = (node.at(name).read(int) for name in _BLOCKS)
    candidate = GemmCandidate(
        mc=mc,
        nc=nc,
        kc=kc,
        mr=mr,
        nr=nr,
        packing=node.at("packing").one_of([*Packing]),
        loop_order=node.at("loop_order").read(str),
        microkernel_id=node.at("microkernel").read(str),
        allocation_mode=node.at("allocation").one_of([*AllocationMode]),
        timing_scope=node.at("timing_scope").parsed(parse_timing_scope),
    )
    # The id is derived, so a person may leave it out. A stale one suggests an incomplete edit.
    if "id" in node.value and node.at("id").read(str) != candidate_id(candidate):
        raise node.at("id").error(f"the fields say {candidate_id(candidate)!r}; mend or drop it")
    return candidate


def config_from_node(node: Node) -> GemmTuningConfig:
    """A configuration from parsed JSON."""
    version, known = node.at("schema_version"), TuningSchemaVersion.V1.identifier()
    if version.value != known:
        raise version.error(f"this tilewire reads {known!r}, not {version.value!r}")
    node.only(*GemmTuningConfig.__dataclass_fields__)
    return GemmTuningConfig(
        node.at("seed").parsed(_uint64),
        [read_shape(item) for item in node.at("shapes").items()],
        [_read_candidate(item) for item in node.at("candidates").items()],
        node.at("max_workspace_bytes").parsed(_uint64),
        node.at("exploration_samples").read(int),
        node.at("confirmation_samples").read(int),
    )


def config_from_json(text: str) -> GemmTuningConfig:
    """The inverse of `config_json`. It checks the form, and like the writer, not the values."""
    return config_from_node(Node(parse_json(text, "<config>"), "<config>"))


def read_config(path: PathLike) -> GemmTuningConfig:
    """The configuration in an `mmkts_1` file."""
    return config_from_node(Node(read_json(path), display_name(path)))
