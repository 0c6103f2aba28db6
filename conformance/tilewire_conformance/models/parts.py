"""Helpers for writing ops and cases: random inputs, rounding units, outputs and block edits."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tilewire.layout import Family
from tilewire.staging import Buffer, Image
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import edit_blocks
from tilewire_conformance.models.model import (
    Arrays,
    Case,
    Choose,
    Op,
    Options,
    RecordedOutputs,
    Staged,
    Trial,
)
from tilewire_conformance.precision import Precision

T = TypeVar("T")
Make = Callable[[np.random.Generator], Arrays]

BF16_ROUNDING = 2.0**-8
"""The most that one bf16 store changes a value, relative to it."""
TF32_CUT = 2.0**-10
"""The most that cutting an operand to ten fraction bits changes it, relative to it."""
RECIPROCAL_ERROR = 1.5e-3
"""The most by which the vector unit's reciprocal is too small, relative to it."""
FLUSHED = 2.0**-100
"""Added to a scale, it covers results that the device flushes to zero."""
REAL: dict[str, Any] = {"real": True, "precisions": (Precision.FP32, Precision.TENSIX)}
"""The keywords of a case at a real model's shape."""
TINY: dict[str, Any] = {"tiny": True}
"""The keywords of a case that is published as an execution vector."""
ANY_PRECISION: dict[str, Any] = {"precisions": (Precision.FP32,)}
"""The keywords of a case whose kernel does not use the arithmetic."""


def exactly(trial: Trial) -> Tolerance:
    """A tolerance of zero, for an op that only moves data or for inputs that nothing rounds."""
    return Tolerance(0, "exact")


EXACT: dict[str, Any] = {"overrides": {"tolerance": exactly}}
"""The keywords of a case whose inputs are such that no precision rounds."""


def normal(*, spread: float = 1, **shapes: tuple[int, ...]) -> Make:
    """A `make` function that draws arrays of these shapes from a normal distribution."""
    return lambda rng: {
        name: spread * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()
    }


def case_maker(op: str, inputs: Callable[..., Make], **always: Any) -> Callable[..., Case]:
    """A short way to write an op's cases: `case(name, shape, keywords, **options)`.

    `shape` holds the arguments of `inputs`, or is itself a function that makes the arrays.
    `keywords` and `always` go to `Case`.
    """

    def case(name: str, shape: Any, keywords: Options | None = None, **options: Any) -> Case:
        make = shape if callable(shape) else inputs(*shape)
        return Case(name, op, make, options, **{**(keywords or {}), **always})

    return case


def tiny_case_maker(op: Op, inputs: Callable[..., Make]) -> Callable[..., Case]:
    """Like `case_maker`, for cases published as execution vectors. Their names start `tiny-`."""
    precisions = [Precision.FP32]
    if op.tolerance is not exactly:
        precisions += Precision.TF32, Precision.TENSIX
    case = case_maker(op.name, inputs, tiny=True, precisions=precisions)
    return lambda name, *given, **options: case(f"tiny-{name}", *given, **options)


def overriding(**functions: Any) -> Options:
    """The keywords of a case that replaces its op's `stage`, `oracle` or `tolerance`."""
    return {"overrides": functions}


def staged_with(op: Op, edit: Callable[[Image], None]) -> Callable[..., Staged]:
    """A `stage` function that stages the op, and then edits the image as `with_fields` does."""

    def stage(image: Image, arrays: Arrays, options: Options) -> Staged:
        staged = op.stage(image, arrays, options)
        edit(image)
        return staged

    return stage


def recorded(path: Path, name: str, source: str, description: str) -> tuple[Make, Options]:
    """The inputs and keywords of a case whose outputs an outside program gave.

    The `.npz` file has the op's arrays as `NAME/x`, and its outputs as `NAME-out/y`.
    """

    def arrays(prefix: str) -> Arrays:
        with np.load(path) as stored:
            return {k.removeprefix(prefix): stored[k] for k in stored if k.startswith(prefix)}

    recording = RecordedOutputs(source, description, lambda: arrays(f"{name}-out/"))
    return lambda _rng: arrays(f"{name}/"), {"recording": recording}


def words_of(buffer: Buffer) -> Output:
    """An output that reads a plain buffer as 32-bit words."""
    return Output(
        lambda memory: buffer.read_bytes(memory).view("<u4"),
        ("word",),
        lambda index: (buffer.endpoint, buffer.address + 4 * index[0]),
    )


def integers(low: int, high: int, **shapes: tuple[int, ...]) -> Make:
    """A `make` function that draws small integers, whose sums and products are exact."""
    return lambda rng: {
        name: rng.integers(low, high + 1, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


def pick(choose: Choose, values: Sequence[T]) -> T:
    """Choose one of the values. Hypothesis shrinks the choice toward the first."""
    return values[choose(0, len(values) - 1)]


def flip(choose: Choose) -> bool:
    """Choose a flag. Hypothesis shrinks it toward False."""
    return choose(0, 1) == 1


def seeded(choose: Choose) -> np.random.Generator:
    """A NumPy random generator whose seed is one of the choices."""
    return np.random.default_rng(choose(0, 2**32 - 1))


def by_head(buffer: Buffer, head_dim: int, *, first_row: int = 0) -> Output:
    """An output that reads a [rows, heads x head_dim] matrix as [position, head, feature]."""

    def read(memory: Any) -> Any:
        rows = buffer.read(memory)[first_row:]
        return rows.reshape(len(rows), -1, head_dim)

    def locate(index: tuple[int, ...]) -> Any:
        row, head, feature = index
        return buffer.endpoint, buffer.address_of((first_row + row, head * head_dim + feature))

    return Output(read, ("position", "head", "feature"), locate)


def as_rows(heads: Any, *, first_row: int = 0) -> Any:
    """Flatten [positions, heads, head_dim] to a matrix that starts with `first_row` zero rows."""
    return np.pad(heads.reshape(len(heads), -1), [(first_row, 0), (0, 0)])


def with_fields(
    family: Family[Any], **fields: int | Callable[[Any], int]
) -> Callable[[Image], None]:
    """A fault's `upload` that sets fields of each block, to a value or a function of the block."""

    def edit(block: Any, descriptor: Any) -> Any:
        values = {name: new(block) if callable(new) else new for name, new in fields.items()}
        return block._replace(**values), descriptor

    return lambda image: edit_blocks(image, family, edit)
