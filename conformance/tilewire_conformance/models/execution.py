"""`Execution`, through which a model's judge checks one executed descriptor from its bytes.

A judge reads the inputs from memory as it was before the descriptor, and states what the outputs
and the host-built operands must be. This is what `replay --oracles` and `host` run.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import CannotCheckError, SchemaError, unknown_name
from tilewire.layout import Family
from tilewire.report import Claim, Evidence, Status
from tilewire.staging import Buffer, Endpoint, Memory, Program
from tilewire.staging.buffer import tile_grid
from tilewire.tiles import TileFormat
from tilewire_conformance.device import Device, Finding, Kind, Trace
from tilewire_conformance.device.memory import on_noc
from tilewire_conformance.models.comparison import (
    Comparison,
    Index,
    Output,
    Tolerance,
    compare,
    scaled_errors,
)
from tilewire_conformance.models.inputs import checked_options
from tilewire_conformance.models.judging import judge_output
from tilewire_conformance.models.model import Arrays, Model, Op, Options, Trial

Arrange = Callable[[NDArray[Any]], NDArray[Any]]


class Execution:
    """One descriptor that has run. A judge recovers its tensors, and says what must hold of them.

    This judge compares a bf16 output with the oracle of the model's op `my-op`:

        def judge(run: Execution) -> None:
            shape = (32 * run.block.tile_count, 32)
            x, y = run.tensor("input", shape, "bf16"), run.tensor("output", shape, "bf16")
            run.expect_op("my-op", {"x": x.read(run.before)}, {"y": Output.of(y)})

    Attributes:
        block: The decoded parameter block.
        descriptor: The ring entry.
        build: The family's build in the loaded program.
        program: The loaded program.
        core: The core's coordinates.
        before: Memory as the descriptor found it.
        after: Memory as it left it.
    """

    def __init__(
        self,
        device: Device,
        model: Model,
        trace: Trace,
        program: Program,
        before: Memory,
        after: Memory,
    ):
        family = program.family_for(trace.descriptor.opcode)
        assert family is not None
        self.family: Family[Any] = family
        self.block, self.descriptor, self.core = trace.block, trace.descriptor, trace.core
        self.program, self.build, self.before = program, program.builds[family], before
        self.precision = device.precision
        self.writes_no_result = False
        """A judge sets this for a descriptor that only passes work on, and logs that it did."""
        self.after, self._budget, self._model = after, device.budget, model
        self._trace = trace
        self._findings: list[Finding] = []
        self._comparisons: list[Comparison] = []
        self._compared = self._not_finite = 0
        self._trusted: list[str] = []

    def operand(self, name: str) -> Buffer:
        """The memory that the block gives to one of its family's operands."""
        found = self.family.regions(self.block, build=self.build, descriptor=self.descriptor)
        regions = {region.name: region for region in found}
        if name not in regions:
            raise SchemaError(f"{self.family.name}: {unknown_name('operand', name, regions)}")
        _, _, x, y, address, size_bytes = regions[name]
        if x is None or y is None or address is None or size_bytes is None:
            self.decline(f"the build does not fix where {name} lies")
        return Buffer(name, *on_noc(x, y), address, size_bytes)

    def tensor(
        self,
        place: str | Buffer,
        shape: Sequence[int],
        tile_format: TileFormat | str,
        *,
        first_tile: int = 0,
        column_major: bool = False,
    ) -> Buffer:
        """View an operand (by name) or a buffer as tiles of a tensor [..., rows, columns]."""
        start = self.operand(place) if isinstance(place, str) else place
        tiles = TileFormat(tile_format)
        size_bytes = prod(tile_grid(shape)) * tiles.size_bytes
        self._budget.require("descriptor_bytes", size_bytes, f"the judge of {self._trace}")
        address = start.address + first_tile * tiles.size_bytes
        return Buffer(
            start.name, start.x, start.y, address, size_bytes, tiles, tuple(shape), column_major
        )

    def decline(self, reason: str) -> NoReturn:
        """Stop, and report the descriptor as not judged. Findings so far are kept."""
        raise CannotCheckError(reason)

    def take_on_trust(self, what: str) -> None:
        """Say in the verdict that the bytes cannot show whether something is right."""
        self._trusted.append(f"taken on trust: {what}")

    def expect_op(
        self,
        op: str,
        arrays: Arrays,
        outputs: Mapping[str, Output],
        *,
        where: ArrayLike = True,
        **options: Any,
    ) -> None:
        """Compare outputs with the oracle of one of the model's ops, at that op's tolerance."""
        chosen, filled = self._op(op), checked_options(self._op(op), options)
        expected = chosen.oracle(arrays, filled)
        for name, output in outputs.items():
            got, wanted = self._comparable(output, expected[name], where)
            trial = Trial(name, self.precision, filled, arrays, wanted)
            self._run_comparison(output, partial(judge_output, chosen, trial, got=got))

    def tolerance(
        self, op: str, output: str, arrays: Arrays, expected: NDArray[Any], options: Options
    ) -> Tolerance:
        """The tolerance that one of the model's ops gives an output."""
        filled = checked_options(self._op(op), options)
        return self._op(op).tolerance(Trial(output, self.precision, filled, arrays, expected))

    def expect(
        self,
        name: str,
        output: Output,
        expected: ArrayLike,
        tolerance: Tolerance | None = None,
        *,
        where: ArrayLike = True,
    ) -> None:
        """Compare the elements that `where` selects with expected values, by default exactly."""
        got, wanted = self._comparable(output, expected, where)
        limit = tolerance or Tolerance(0, "exact")
        self._run_comparison(output, lambda located: compare(name, located, got, wanted, limit))

    def expect_operand(
        self,
        what: str | Callable[[Index], str],
        held: Buffer,
        expected: ArrayLike,
        *,
        where: ArrayLike = True,
        relative: float = 0,
        absolute: float = 0,
    ) -> None:
        """Compare an operand that the host built, such as a constant tile, with what it must be.

        Args:
            what: Names it in a finding. A function is given the index of the first wrong element.
            held: From `tensor`.
            expected: What it must hold. It broadcasts to the tensor's shape.
            where: Which elements matter.
            relative: The share of its own size by which an element may be off.
            absolute: What it may be off by besides.
        """
        values = held.read(self.before)
        wanted = np.broadcast_to(expected, values.shape)
        is_wrong = differs(values, wanted, relative=relative, absolute=absolute) & np.asarray(where)
        if not is_wrong.any():
            return
        index = tuple(map(int, np.unravel_index(is_wrong.argmax(), is_wrong.shape)))
        address, tile_bytes = held.address_of(index), TileFormat(str(held.tile_format)).size_bytes
        tile = (address - self.operand(held.name).address) // tile_bytes
        self.wrong_operand(
            held,
            address - held.address,
            f"{what(index) if callable(what) else what} (tile {tile} of {held.name}) holds "
            f"{values[index]:.9g} in row {index[-2] % 32}, column {index[-1] % 32}, and must hold "
            f"{wanted[index]:.9g}; {np.count_nonzero(is_wrong)} elements are wrong",
        )

    def wrong_operand(self, held: Buffer, offset: int, message: str) -> None:
        """Report a mistake in something that the host built, at a byte offset into it."""
        self._report(Kind.WRONG_OPERAND, message, held.name, held.endpoint, held.address + offset)

    def verdict(self, declined: str = "") -> Claim:
        """The claim about this descriptor. If the judge compared nothing, it is "not judged"."""
        computes_nothing = self.writes_no_result and not (declined or self._compared)
        if not declined and not self._compared:
            declined = "the mathematics has no finite result to compare"
        status, summary = Status.UNCHECKED, f"not judged: {declined}"
        numbers: tuple[float | None, float | None] = None, None
        if computes_nothing:
            status, summary = Status.SKIPPED, f"{self.family.name} computes nothing"
        if not declined:
            worst = max(self._comparisons, key=lambda c: c.error / (c.tolerance or 1e-300))
            status, numbers = Status.HOLDS, (worst.error, worst.tolerance)
            summary = f"{worst.output} is off by {worst.error:.1e} of {worst.tolerance:.1e} allowed"
            if worst.drift:
                status, summary = Status.WARNING, worst.drift
            if self._not_finite:
                status = Status.WARNING
                summary += f"; the mathematics is not finite in {self._not_finite} elements"
        if self._findings:
            status = Status.FAILS
            summary = ", ".join(dict.fromkeys(f"{f.kind} in {f.field}" for f in self._findings))
        remarks = tuple(dict.fromkeys(self._trusted))
        found = tuple(self._findings) or remarks
        return Claim("oracles", str(self._trace), status, Evidence.ORACLE, summary, found, *numbers)

    def _comparable(
        self, output: Output, expected: ArrayLike, where: ArrayLike
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """What was written and what is expected, made equal wherever they are not to be compared.

        Where the mathematics itself has no finite answer, as in a padding row that is divided by
        its sum, the element is counted and not compared.
        """
        got, expected = output.read(self.after), np.asarray(expected)
        if got.shape != expected.shape:
            return got, expected  # which the comparison refuses
        is_wanted = np.broadcast_to(np.asarray(where, bool), got.shape)
        is_compared = is_wanted & np.isfinite(expected)
        self._compared += int(np.count_nonzero(is_compared))
        if is_compared.all():
            return got, expected
        self._not_finite += int(np.count_nonzero(is_wanted & ~is_compared & (got != expected)))
        expected = np.where(np.isfinite(expected), expected, 0)
        return np.where(is_compared, got, expected), expected

    def _run_comparison(self, output: Output, comparing: Callable[[Output], Comparison]) -> None:
        """Run a comparison, and turn a mismatch into a finding at the place that it names."""
        places: list[tuple[Endpoint, int]] = []

        def locate(index: Index) -> tuple[Endpoint, int]:
            places.append(output.locate(index))
            return places[-1]

        comparison = comparing(output._replace(locate=locate))
        self._comparisons.append(comparison)
        if comparison.mismatch:
            self._report(Kind.WRONG_RESULT, comparison.mismatch, comparison.output, *places[0])

    def _op(self, name: str) -> Op:
        ops = {op.name: op for op in self._model.ops}
        if name not in ops:
            raise SchemaError(f"the judge of {self.family.name}: {unknown_name('op', name, ops)}")
        return ops[name]

    def _report(self, kind: Kind, message: str, field: str, at: Endpoint, address: int) -> None:
        place = self.core, self._trace.index, field, at, int(address)
        self._findings.append(Finding(kind, message, *place))


def differs(
    values: ArrayLike, expected: ArrayLike, *, relative: float = 0, absolute: float = 0
) -> NDArray[np.bool_]:
    """A mask of the values that are further from the expected ones than allowed, or are NaN."""
    allowed = relative * np.abs(expected) + absolute
    return np.asarray(
        (np.asarray(values) != expected) & (scaled_errors(values, expected, allowed) > 1)
    )


def elements(tensor: Buffer, axes: Sequence[str], arrange: Arrange) -> Output:
    """Part of a tensor as an output. `arrange` may slice, reshape and transpose, and no more."""
    shape = tensor.shape or ()

    def locate(index: Index) -> tuple[Endpoint, int]:
        position = arrange(np.arange(prod(shape)).reshape(shape))[index]
        return tensor.endpoint, tensor.address_of(list(map(int, np.unravel_index(position, shape))))

    return Output(lambda memory: arrange(tensor.read(memory)), axes, locate)


def plain_values(buffer: Buffer, dtype: Any, axes: Sequence[str], arrange: Arrange) -> Output:
    """A buffer of plain numbers as an output. `arrange` gets them as one flat array."""
    item_bytes = np.dtype(dtype).itemsize

    def locate(index: Index) -> tuple[Endpoint, int]:
        position = arrange(np.arange(buffer.size_bytes // item_bytes))[index]
        return buffer.endpoint, buffer.address + item_bytes * int(position)

    return Output(lambda memory: arrange(buffer.read_bytes(memory).view(dtype)), axes, locate)


def stacked(axis: str, outputs: Sequence[Output]) -> Output:
    """Stack equally shaped outputs, which may lie anywhere in memory, along a new first axis."""
    return Output(
        lambda memory: np.stack([output.read(memory) for output in outputs]),
        (axis, *outputs[0].axes),
        lambda index: outputs[index[0]].locate(index[1:]),
    )
