"""Blocked float64 matrix products and their tuning, with the API of mare_mark's `tune_gemm`.

mare_mark is written in MoonBit. Its structs are frozen dataclasses here, `X::new` is the
constructor, and variants are in upper snake case. Operands are flat sequences or arrays. Results
are lists, and a refusal is `[]` or None, as it is there. Each entry is summed in ascending k with
no fused or pairwise step, so every candidate equals the reference exactly.
"""

from tilewire_conformance.tune_gemm.candidates import (
    AllocationMode,
    GemmCandidate,
    Packing,
    TimingScope,
    candidate_id,
    candidate_problems,
    candidate_valid_for_shape,
    compute_only,
    enumerate_gemm_candidates,
    pack_ab,
    reusable_workspace,
    supported_microkernels,
    valid_candidate,
    workspace_bytes,
)
from tilewire_conformance.tune_gemm.config import (
    GemmTuningConfig,
    TuningSchemaVersion,
    VersionLifecycle,
    config_from_json,
    config_json,
    read_config,
)
from tilewire_conformance.tune_gemm.environment import (
    GemmEnvironment,
    current_environment,
    environment_compatible,
)
from tilewire_conformance.tune_gemm.kernels import (
    execute_candidate,
    gemm_blocked,
    gemm_reference,
    pack_operand,
)
from tilewire_conformance.tune_gemm.problem import (
    GemmProblem,
    GemmScale,
    Layout,
    boundary_shapes,
    column_major,
    matrix_length,
    reproducible_matrix,
    row_major,
)
from tilewire_conformance.tune_gemm.result import (
    GemmTuning,
    ShapeTuning,
    TuningPolicy,
    load_tuning,
    save_tuning,
)
from tilewire_conformance.tune_gemm.scores import (
    CandidateScore,
    confirmation_count,
    pareto_frontier,
    score_samples,
    seeded_order,
    select_best,
)
from tilewire_conformance.tune_gemm.search import tune
from tilewire_conformance.tune_gemm.validation import GemmValidation, gemm_is_correct, validate_gemm
from tilewire_conformance.tune_gemm.wire import from_block, to_block

__all__ = [
    "AllocationMode",
    "CandidateScore",
    "GemmCandidate",
    "GemmEnvironment",
    "GemmProblem",
    "GemmScale",
    "GemmTuning",
    "GemmTuningConfig",
    "GemmValidation",
    "Layout",
    "Packing",
    "ShapeTuning",
    "TimingScope",
    "TuningPolicy",
    "TuningSchemaVersion",
    "VersionLifecycle",
    "boundary_shapes",
    "candidate_id",
    "candidate_problems",
    "candidate_valid_for_shape",
    "column_major",
    "compute_only",
    "config_from_json",
    "config_json",
    "confirmation_count",
    "current_environment",
    "enumerate_gemm_candidates",
    "environment_compatible",
    "execute_candidate",
    "from_block",
    "gemm_blocked",
    "gemm_is_correct",
    "gemm_reference",
    "load_tuning",
    "matrix_length",
    "pack_ab",
    "pack_operand",
    "pareto_frontier",
    "read_config",
    "reproducible_matrix",
    "reusable_workspace",
    "row_major",
    "save_tuning",
    "score_samples",
    "seeded_order",
    "select_best",
    "supported_microkernels",
    "to_block",
    "tune",
    "valid_candidate",
    "validate_gemm",
    "workspace_bytes",
]
