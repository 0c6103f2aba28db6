"""The classes in which a family's model is declared: `Model`, `Op`, `Case` and their parts."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import SchemaError
from tilewire.layout import Family
from tilewire.staging import Image
from tilewire_conformance.device import Device, Kernel
from tilewire_conformance.models.comparison import Output, Tolerance
from tilewire_conformance.models.faults import Fault
from tilewire_conformance.models.scenario import Scenario
from tilewire_conformance.precision import Precision

Arrays = Mapping[str, NDArray[Any]]
Options = Mapping[str, Any]
Choose = Callable[[int, int], int]
"""choose(low, high) gives an integer between them, inclusive. It shrinks toward `low`."""


class Input(NamedTuple):
    """An array that an op takes.

    Args:
        name: Its name in the `.npz` file.
        axes: A name for each axis. Axes of one name must be of one length. None for any shape.
        kind: `float`, `integer` or `bytes`.
        optional: Whether it may be left out.
    """

    name: str
    axes: tuple[str, ...] | None
    kind: str = "float"
    optional: bool = False


class Option(NamedTuple):
    """A setting of an op, which is `--its-name` on the command line.

    Args:
        name: In snake case.
        kind: int, float, str or bool, or else the strings to choose from.
        default: None where the op decides for itself.
        help: One sentence.
    """

    name: str
    kind: type | Sequence[str]
    default: Any
    help: str


class Staged(NamedTuple):
    """The result of an op's `stage` function.

    Args:
        stored: The inputs that storing changes, as they are stored. The oracle gets these.
        outputs: How to read each result back.
        resume: For a host that must read results before it can stage the rest. It is called with
            the device that has run the image so far, and may extend the image and run it.
    """

    stored: Arrays
    outputs: Mapping[str, Output]
    resume: Callable[[Device], None] | None = None


class Trial(NamedTuple):
    """One output of one run, with everything on which its tolerance may depend."""

    output: str
    precision: Precision
    options: Options
    stored: Arrays
    expected: NDArray[Any]


class Drift(NamedTuple):
    """What a second oracle, which rounds as the card does, expects of an output."""

    expected: NDArray[Any]
    limit: float
    """The limit on the distance from `expected`. It replaces the limit of the op's tolerance."""
    cause: str


@dataclass(frozen=True)
class Op:
    """An operation that `tilewire run` can stage, execute and compare with an oracle.

    Args:
        name: The family's name, or that, a hyphen and a suffix.
        summary: One line.
        inputs: The arrays that it takes. They are checked before `stage` sees them.
        options: Its settings. Each function below gets all of them, with defaults filled in.
        stage: Puts the arrays and the descriptors into an image.
        oracle: The expected outputs, by plain mathematics.
        tolerance: How far an output may be from the oracle's, and why.
        draw: Makes a small runnable case, (arrays, options), from bounded integer choices.
        feedback: Outputs that decide the op's later inputs, as logits decide the next token. The
            oracle finds them among its arrays as they were read back, and they are judged too.
        drift: For an op whose right kernel can stray from the mathematics. An output that is out
            of tolerance still holds, and says why, if it is within tolerance of what this gives.
        expected_findings: The kinds, or rule names, of findings that each run must raise, and
            which then do not fail it. A case that sets a fault-injection flag overrides this.
    """

    name: str
    summary: str
    _: KW_ONLY
    inputs: Sequence[Input]
    options: Sequence[Option] = ()
    stage: Callable[[Image, Arrays, Options], Staged]
    oracle: Callable[[Arrays, Options], Arrays]
    tolerance: Callable[[Trial], Tolerance]
    draw: Callable[[Choose], tuple[Arrays, Options]] | None = None
    feedback: Sequence[str] = ()
    drift: Callable[[Trial], Drift | None] | None = None
    expected_findings: Sequence[str] = ()


class RecordedOutputs(NamedTuple):
    """The outputs that an outside program gave for a case, which `tensix` must equal exactly."""

    name: str
    description: str
    outputs: Callable[[], Arrays]


@dataclass(frozen=True)
class Case:
    """A conformance case.

    Args:
        name: Unique within its op.
        op: The op's name.
        make: Draws the inputs.
        options: The op's settings.
        precisions: Those at which it is run.
        tiny: Whether it is small enough to be published as an execution vector.
        real: Whether it has the shape of a real model, and so may take seconds.
        overrides: Functions that replace the op's `stage`, `oracle` or `tolerance` in this case,
            to reach a mode that has no option, or because its inputs allow a tighter tolerance.
        recording: Outside data that replaces the oracle at `tensix`.
    """

    name: str
    op: str
    make: Callable[[np.random.Generator], Arrays]
    options: Options = field(default_factory=dict)
    _: KW_ONLY
    precisions: Sequence[Precision | str] = tuple(Precision)
    tiny: bool = False
    real: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    recording: RecordedOutputs | None = None

    @property
    def id(self) -> str:
        """The case's full name, `op/name`."""
        return f"{self.op}/{self.name}"

    def arrays(self) -> Arrays:
        """The case's inputs, drawn from a generator that is seeded with its id."""
        return self.make(np.random.default_rng(zlib.crc32(self.id.encode())))

    def adapted(self, op: Op, precision: Precision | str) -> Op:
        """A copy of the op with this case's overrides and recorded outputs applied."""
        changes = dict(self.overrides)
        if (recording := self.recording) and precision == Precision.TENSIX:
            changes["oracle"] = lambda _arrays, _options: recording.outputs()
            changes["tolerance"] = lambda _trial: Tolerance(0, f"the bits of {recording.name}")
        return replace(op, **changes, drift=None) if changes else op


@dataclass(frozen=True, kw_only=True)
class OpSet:
    """Ops with their cases and faults. Unless it is a `Model`, it uses other families' kernels."""

    ops: Sequence[Op] = ()
    cases: Sequence[Case] = ()
    faults: Sequence[Fault] = ()

    def __post_init__(self) -> None:
        ops, cases = [op.name for op in self.ops], [case.id for case in self.cases]
        for names in (ops, cases, [fault.name for fault in self.faults]):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise SchemaError(f"{self._title} has {repeated[0]} twice")
        missing = [case.op for case in self.cases if case.op not in ops]
        missing += [fault.case for fault in self.faults if fault.case not in cases]
        if missing:
            raise SchemaError(f"{self._title} has no op or case {missing[0]}")

    def op(self, name: str) -> Op:
        """The op of this name."""
        return next(op for op in self.ops if op.name == name)

    def case(self, case_id: str) -> Case:
        """The case with this id, `op/name`."""
        return next(case for case in self.cases if case.id == case_id)

    @property
    def _title(self) -> str:
        return "a workload"


@dataclass(frozen=True)
class Model(OpSet):
    """Everything that it takes to execute and test a family."""

    family: Family[Any]
    kernel: Kernel
    judge: Callable[[Any], None] | None = None
    """Checks an executed descriptor from its bytes. It is called with an `Execution`."""
    restage: Callable[[Image, Family[Any]], None] | None = field(default=None, kw_only=True)
    """Rewrites a staged image for a revision of the family that lays an operand out differently.
    It is called with the image and that revision's form of the family."""
    scenarios: Sequence[Scenario] = field(default=(), kw_only=True)
    """Hand-written execution vectors, which are published beside the tiny cases."""

    @property
    def name(self) -> str:
        """The name of the model's family."""
        return self.family.name

    @property
    def _title(self) -> str:
        return f"the model of {self.family.name}"
