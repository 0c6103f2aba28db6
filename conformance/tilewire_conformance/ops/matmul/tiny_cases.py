"""The small matmul cases that are published as execution vectors."""

from tilewire_conformance.models import parts
from tilewire_conformance.models.model import Case, Op


def _integers(rows: int, inner: int, columns: int) -> parts.Make:
    """Every format holds these, and every fidelity multiplies them exactly."""
    return parts.integers(-2, 2, a=(rows, inner), b=(inner, columns))


def tiny_cases(op: Op) -> list[Case]:
    """Each way to cut a product, with passes that are short at the edges."""
    case, exact = parts.tiny_case_maker(op, _integers), parts.EXACT
    normal = parts.normal(a=(4, 64), b=(64, 32))
    return [
        case(
            "ragged-passes",
            (65, 128, 65),
            exact,
            weights="bfp4",
            row_block=2,
            column_block=2,
            depth=2,
        ),
        case(
            "k-major",
            (33, 64, 65),
            exact,
            order="k-major",
            weights="bfp8",
            row_block=2,
            column_block=3,
            depth=2,
        ),
        case("column-slices", (33, 32, 97), exact, weights="bfp4", cores=2, dst_sync="half"),
        case(
            "decode-row",
            (1, 96, 64),
            exact,
            weights="bfp8",
            column_block=1,
            depth=1,
            a_reuse=True,
            row0=True,
        ),
        case("sixteen-rows", (16, 32, 32), exact, row0=True),
        case("fp32-output", normal, c_format="fp32", dst_sync="half_serial"),
        case("lofi", normal, fidelity="lofi", weights="bfp8"),
    ]
