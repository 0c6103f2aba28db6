"""The small RoPE cases that are published as execution vectors."""

from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Case, Op
from tilewire_conformance.ops.second_runs import after_a_run_on_zeros


def tiny_cases(op: Op) -> list[Case]:
    """Heads that rotate in part, a second block of rows, and the position that turns nothing."""
    case = parts.tiny_case_maker(op, lambda *shape: parts.normal(x=shape))
    return [
        case("position-0", (1, 2, 64), parts.EXACT, in_row_0=True),
        case("two-row-blocks", (3, 2, 96), rope_dim=64, first_position=30, prefetch=1),
        case("token-in-row-0", (1, 3, 160), rope_dim=128, first_position=1001, in_row_0=True),
        case(
            "six-tiles-rotate-and-three-pass",
            (1, 1, 288),
            after_a_run_on_zeros(op, "x", "rope-table"),
            rope_dim=192,
            first_position=77,
            in_row_0=True,
        ),
    ]
