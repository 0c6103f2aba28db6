"""`Kernel` and `Job`: how a family's kernel is declared, and what it gets for each descriptor."""

from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, NamedTuple, NoReturn

from tilewire.families.queue import ErrorCode
from tilewire.layout import Family
from tilewire.staging import Buffer
from tilewire_conformance.device.chip import CoreState
from tilewire_conformance.device.clocks import Clock
from tilewire_conformance.device.findings import Finding, Kind, NotModelledError
from tilewire_conformance.device.memory import on_noc
from tilewire_conformance.device.monitor import Monitor
from tilewire_conformance.device.port import Port
from tilewire_conformance.device.sanitizer import BLOCK
from tilewire_conformance.device.trace import Trace


class Kernel(NamedTuple):
    """The model of a family's kernel: the function that executes it, and how it behaves.

    Args:
        run: Executes one descriptor whose header and device rules hold. One that waits for other
            cores is a generator.
        pulls: Whether it reads a3 and a4 as a group pull, and keeps a5 in control word 56.
        writer_only: The rules that only the writer judges, so that word 9 shows no error.
        exclusive: Whether two unawaited descriptors of one core that write some of the same
            bytes are a mistake, as they are where each owns a slice.
        only_reader_validates: Whether the other processors go on waiting after a refusal.
        stop_fails_pull: Whether a stop request during a pull leaves an error, as a timeout does.
        before_refusal: Called with the name of a broken rule, just before that rule refuses. It
            leaves the refusal's side effects, and may refuse for a cause that a card finds first.
    """

    run: Callable[["Job"], Iterator[Any] | None]
    pulls: bool = False
    writer_only: Collection[str] = ()
    exclusive: bool = False
    only_reader_validates: bool = False
    stop_fails_pull: bool = False
    before_refusal: Callable[["Job", str], None] | None = None


Kernels = Callable[[str], Kernel]


class Refusal(Exception):
    """Raised to end a kernel with an error code. The core catches it, so users never see it."""

    def __init__(self, finding: Finding, error: int, *, by_writer: bool = False):
        self.finding, self.error, self.by_writer = finding, error, by_writer


class Job:
    """One descriptor on one core, with everything that its kernel may read, write or report.

    Attributes:
        block: The decoded parameter block.
        descriptor: The ring entry.
        build: The family's build in the loaded program.
        unit: The arithmetic, at the device's precision and the program's fidelity.
        core: The core's coordinates.
        notes: Survives for the device's lifetime, for what a kernel's own findings must remember.
    """

    def __init__(self, core: CoreState, trace: Trace, clock: Clock):
        self.descriptor, self.core, self.unit = trace.descriptor, core.endpoint, core.unit
        self.block: Any = None
        self.build: Any = None
        self.family: Family[Any] | None = None
        self.banks, self.sanitizer = core.chip.banks, core.chip.sanitizer
        self.trace, self.notes, self.state = trace, self.sanitizer.notes, core
        self.monitor = Monitor(core, trace, clock)
        self.regions = self.monitor.regions

    def operand(self, name: str) -> Port:
        """The port of an operand that the family declares."""
        return Port(self.monitor, name, *self.monitor.place_of(name))

    def port(self, name: str, x: int, y: int, address: int) -> Port:
        """A port for memory that is no declared operand. Name it after its address field."""
        return Port(self.monitor, name, on_noc(int(x), int(y)), int(address))

    def local(self, name: str, address: int) -> Port:
        """A port for this core's own L1, whose plain loads and stores happen in order."""
        return Port(self.monitor, name, self.core, int(address), is_local=True)

    def buffer_at(self, port: Port) -> Buffer | None:
        """The allocation in which a port starts. For findings only: a card knows of none."""
        return self.sanitizer.buffer_at(port.endpoint, port.address)

    def extension(self, size_bytes: int) -> bytes:
        """The bytes that follow the block in its parameter slots."""
        block_bytes = self.family.size_bytes if self.family else 0
        return self.monitor.fetch(BLOCK, self.descriptor.a0 + block_bytes, size_bytes)

    def push(self, buffer: str, *, pages: int, span: int, count: int = 1) -> None:
        """Push `count` spans into a circular buffer, or refuse if they are off its grid.

        The buffer's position lasts from one descriptor to the next.
        """
        position = self.state.positions.get(buffer, 0)
        if span < 1 or pages < span or pages % span or position % span:
            self.refuse(
                f"spans of {span} pages are off the grid of circular buffer {buffer}, "
                f"which has {pages} pages and stands at page {position}",
                rule="page-grid",
            )
        self.state.positions[buffer] = (position + span * count) % pages

    def reset_buffers(self) -> None:
        """Return every circular buffer to its first page."""
        self.state.positions.clear()

    def serialize(self) -> None:
        """Wait until this core's earlier descriptors have completed."""
        self.state.serialize(self.monitor.clock)

    def spend(self, *, size_bytes: int = 0, products: int = 0) -> None:
        """Charge the budget. Call it before making large arrays or computing many products."""
        self.monitor.spend(size_bytes, products)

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
        finding = self.monitor.finding(Kind.REFUSED, message, field=field, rule=rule)
        raise Refusal(finding, error, by_writer=by_writer)

    def abandon(self, cause: str, *, field: str = "") -> NoReturn:
        """Exit with no error code, and never complete."""
        raise Refusal(self.monitor.finding(Kind.INCOMPLETE, cause, field=field), ErrorCode.NONE)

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
        """Report a finding and carry on. `clear(key)` withdraws one given `unless_cleared=key`."""
        finding = self.monitor.finding(kind, message, field=field, rule=rule)
        if at:
            field, address = field or self.monitor.field_of(at.name), at.address + int(offset)
            finding = finding._replace(field=field, endpoint=at.endpoint, address=address, rule="")
        if unless_cleared is None:
            self.sanitizer.report(finding)
        else:
            self.sanitizer.suspicions[unless_cleared] = finding

    def clear(self, key: Hashable) -> None:
        """Withdraw the finding that was reported with `unless_cleared=key`, if any."""
        self.sanitizer.suspicions.pop(key, None)
