"""What a kernel is given for one descriptor."""

from collections.abc import Callable, Collection, Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from tilewire.errors import SchemaError, unknown_name
from tilewire.expr import nodes as e
from tilewire.families.queue import ErrorCode
from tilewire.layout import Family, Region
from tilewire.staging import Buffer
from tilewire.tiles import TileFormat
from tilewire_conformance.device.clocks import Clock
from tilewire_conformance.device.findings import Finding, Kind, NotModelledError
from tilewire_conformance.device.memory import Banks, on_noc
from tilewire_conformance.device.ordering import Event
from tilewire_conformance.device.port import Port
from tilewire_conformance.device.runs import Runs
from tilewire_conformance.device.sanitizer import Issue, Sanitizer, first_outside
from tilewire_conformance.device.trace import Access, Trace

if TYPE_CHECKING:
    from tilewire_conformance.device.core import Core


class Kernel(NamedTuple):
    """What a family's program does.

    Args:
        run: Executes one descriptor whose header and device rules hold.
        pulls: Whether it reads a3 and a4 as a group pull, and keeps a5 in control word 56.
        writer_only: The rules that only the writer judges, so that word 9 shows no error.
        exclusive: Whether two unawaited descriptors of one core that write some of the same
            bytes are a mistake, as they are where each owns a slice.
    """

    run: Callable[["Job"], None]
    pulls: bool = False
    writer_only: Collection[str] = ()
    exclusive: bool = False


class Refusal(Exception):
    """Ends a kernel. The core catches it; it never reaches a user."""

    def __init__(self, finding: Finding, error: int, *, by_writer: bool = False):
        self.finding, self.error, self.by_writer = finding, error, by_writer


class Job:
    """One descriptor on one core.

    Attributes:
        block: The decoded parameter block.
        descriptor: The ring entry.
        build: The family's build in the loaded program.
        unit: The arithmetic, at the device's precision and the program's fidelity.
        core: The core's coordinates.
        notes: Survives for the device's lifetime, for what a kernel's own findings must remember.
    """

    def __init__(self, core: "Core", trace: Trace, clock: Clock):
        self.descriptor, self.core, self.unit = trace.descriptor, core.endpoint, core.unit
        self.block: Any = None
        self.build: Any = None
        self.family: Family[Any] | None = None
        self.banks: Banks = core.device.banks
        self.sanitizer: Sanitizer = core.device.sanitizer
        self.notes = self.sanitizer.notes
        self.trace, self.clock, self.exclusive = trace, clock, False
        self._core, self.budget = core, core.device.budget
        self._moved_bytes = self._products = 0

    @cached_property
    def regions(self) -> dict[str, Region]:
        """Where the operands that the family declares lie, by name."""
        if self.family is None:
            return {}
        found = self.family.regions(self.block, build=self.build, descriptor=self.descriptor)
        return {region.name: region for region in found}

    def operand(self, name: str) -> Port:
        """An operand that the family declares."""
        if name not in self.regions:
            raise SchemaError(f"{self.trace.name}: {unknown_name('operand', name, self.regions)}")
        _, _, x, y, address, _ = self.regions[name]
        if x is None or y is None or address is None:
            raise SchemaError(f"{self.trace.name}: the build does not fix where {name} lies")
        return self.port(name, x, y, address)

    def port(self, name: str, x: int, y: int, address: int) -> Port:
        """Any other memory. Name it after the field that points there."""
        return Port(self, name, on_noc(int(x), int(y)), int(address))

    def local(self, name: str, address: int) -> Port:
        """Memory in this core's L1, used by plain loads and stores, which are in order."""
        return Port(self, name, self.core, int(address), is_local=True)

    def buffer_at(self, port: Port) -> Buffer | None:
        """The allocation in which a port starts. For findings only: a card knows of none."""
        return self.sanitizer.buffer_at(port.endpoint, port.address)

    def extension(self, size_bytes: int) -> bytes:
        """The bytes that follow the block in its parameter slots."""
        block_bytes = self.family.size_bytes if self.family else 0
        return self._core.fetch_block(self, self.descriptor.a0 + block_bytes, size_bytes)

    def push(self, buffer: str, *, pages: int, span: int, count: int = 1) -> None:
        """Push `count` spans into a circular buffer, or refuse if they are off its grid.

        The buffer's position lasts from one descriptor to the next.
        """
        position = self._core.positions.get(buffer, 0)
        if span < 1 or pages < span or pages % span or position % span:
            self.refuse(
                f"spans of {span} pages are off the grid of circular buffer {buffer}, "
                f"which has {pages} pages and stands at page {position}",
                rule="page-grid",
            )
        self._core.positions[buffer] = (position + span * count) % pages

    def reset_buffers(self) -> None:
        """Return every circular buffer to its first page."""
        self._core.positions.clear()

    def serialize(self) -> None:
        """Wait until this core's earlier descriptors have completed."""
        self._core.serialize(self.clock)

    def spend(self, *, size_bytes: int = 0, products: int = 0) -> None:
        """Refuse, against the budget, before making index arrays or computing this much."""
        self._products += products
        self.budget.require("descriptor_bytes", self._moved_bytes + size_bytes, self.trace)
        self.budget.require("descriptor_products", self._products, self.trace)
        if self._moved_bytes + size_bytes > self.budget.stray_bytes and self._strays:
            self.budget.require("stray_bytes", self._moved_bytes + size_bytes, self.trace)

    def count(self, **amounts: int) -> None:
        """Add to the counts in the descriptor's trace."""
        self.trace.counts.update(amounts)

    def refuse(
        self,
        cause: str,
        *,
        error: int = ErrorCode.BAD_PARAMETERS,
        field: str = "",
        rule: str = "",
        by_writer: bool = False,
    ) -> NoReturn:
        """Exit with an error code. Nothing after this descriptor runs."""
        label = ErrorCode(error).name if error in tuple(ErrorCode) else "unnamed"
        where = "the writer's status slot" if by_writer else "the control block"
        message = f"{cause} (error {int(error)}, {label}, in {where})"
        finding = self._finding(Kind.REFUSED, message, field=field, rule=rule)
        raise Refusal(finding, error, by_writer=by_writer)

    def abandon(self, cause: str, *, field: str = "") -> NoReturn:
        """Exit with no error code, and never complete."""
        raise Refusal(self._finding(Kind.INCOMPLETE, cause, field=field), ErrorCode.NONE)

    def not_modelled(self, mode: str) -> NoReturn:
        """Stop the run: the card would do something here that the model cannot."""
        raise NotModelledError(f"{self.trace}: {self.trace.name}: {mode} is not modelled")

    def report(
        self,
        kind: str,
        message: str,
        *,
        at: Port | None = None,
        offset: int = 0,
        field: str = "",
        rule: str = "",
        unless_cleared: Hashable = None,
    ) -> None:
        """Raise a finding and carry on. With `unless_cleared`, `clear` may withdraw it later."""
        finding = self._finding(kind, message, field=field, rule=rule)
        if at:
            place = {"endpoint": at.endpoint, "address": at.address + int(offset)}
            finding = self._finding(kind, message, field=field or self._field(at.name), **place)
        if unless_cleared is None:
            self.sanitizer.report(finding)
        else:
            self.sanitizer.suspicions[unless_cleared] = finding

    def clear(self, key: Hashable) -> None:
        """Withdraw the finding that was reported with `unless_cleared=key`, if any."""
        self.sanitizer.suspicions.pop(key, None)

    def observe(
        self, port: Port, runs: Runs, size_bytes: int, is_write: bool, fmt: TileFormat | None
    ) -> None:
        """Charge, trace and sanitize an access. Ports call this."""
        self.spend(size_bytes=size_bytes)
        self._moved_bytes += size_bytes
        access = Access(port.name, is_write, port.endpoint, runs)
        self.trace.accesses.append(access)
        if self.family:
            self.raise_issues(access, self.sanitizer.check_place(access, port.address, fmt))
            self.raise_issues(access, self._check_declared(port, access))
        elif self.buffer_at(port):  # a copy may use any bytes of L1, declared or not
            issues = self.sanitizer.check_place(access, port.address, fmt)
            self.raise_issues(access, (issue for issue in issues if issue[0] != Kind.MISALIGNED))
        self.watch(access, is_streamed=self.family is not None and not port.is_local)

    def watch(self, access: Access, *, is_streamed: bool = False) -> None:
        """Check an access for bytes never written and for races."""
        event = Event(self.core, self._core.serial, access, self.trace, is_streamed)
        races = self.sanitizer.check_order(event, self.clock, exclusive=self.exclusive)
        self.raise_issues(access, self.sanitizer.check_contents(access))
        self.raise_issues(access, races)

    def raise_issues(self, access: Access, issues: Iterable[Issue]) -> None:
        """Report what the sanitizer found in an access."""
        for kind, address, message in issues:
            place = {"endpoint": access.endpoint, "address": address}
            field = self._field(access.operand)
            self.sanitizer.report(self._finding(kind, message, field=field, **place))

    @cached_property
    def _strays(self) -> bool:
        """Whether an operand leaves its allocation, which is then reported."""
        issues = []
        for name, region in self.regions.items():
            port, size_bytes = self.operand(name), region.size_bytes or 1
            whole = [(port.address, port.address + size_bytes)]
            access = Access(name, region.access != "read", port.endpoint, whole)
            found = list(self.sanitizer.check_place(access, port.address, None))
            self.raise_issues(access, found)
            issues += found
        return bool(issues)

    def _check_declared(self, port: Port, access: Access) -> Iterable[Issue]:
        region = self.regions.get(port.name)
        if not region or region.address != port.address or region.size_bytes is None:
            return
        stray = first_outside(access, port.address, port.address + region.size_bytes)
        if stray is not None:
            extent = f"the {region.size_bytes} bytes that the block gives it"
            yield Kind.OUTSIDE_OPERAND, stray, f"{port.name} is touched outside {extent}"
        if access.is_write and region.access == "read":
            yield Kind.OUTSIDE_OPERAND, access.runs[0][0], f"{port.name} is only to be read"

    def _field(self, operand: str) -> str:
        """The fields that give an operand's address."""
        declared = self.family.variant_of(self.block).operands if self.family else ()
        for item in declared:
            if item.name == operand:
                return ", ".join(v.name for v in e.variables(item.parts["address"].expr))
        return operand

    def _finding(self, kind: str, message: str, **place: Any) -> Finding:
        return Finding(kind, message, self.core, self.trace.index, **place)
