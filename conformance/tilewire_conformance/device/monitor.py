"""Watches one descriptor: traces each access, charges the budget, and calls the sanitizer."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from tilewire.errors import SchemaError, unknown_name
from tilewire.expr import nodes as e
from tilewire.layout import Family, Region
from tilewire.staging import Endpoint
from tilewire.tiles import TileFormat
from tilewire_conformance.device.chip import CoreState
from tilewire_conformance.device.clocks import Clock
from tilewire_conformance.device.findings import Finding, Kind
from tilewire_conformance.device.memory import EarlierMemory, on_noc
from tilewire_conformance.device.ordering import AccessEvent
from tilewire_conformance.device.sanitizer import Issue, first_outside
from tilewire_conformance.device.trace import Access, Trace


class Monitor:
    """The sanitizer's view of one descriptor. Kernels reach it only through a `Job` or a `Port`."""

    def __init__(self, core: CoreState, trace: Trace, clock: Clock):
        self.core, self.trace, self.clock, self.sanitizer = core, trace, clock, core.chip.sanitizer
        self.family: Family[Any] | None = None
        self.regions: dict[str, Region] = {}
        """Where the operands that the family declares lie, by name."""
        self.exclusive = False
        self.before = EarlierMemory(core.chip.banks)
        """Memory as the descriptor found it. It is kept only for a judge."""
        self._moved_bytes = self._products = 0

    def place_of(self, name: str) -> tuple[Endpoint, int]:
        """The endpoint and the address of a declared operand."""
        if name not in self.regions:
            raise SchemaError(f"{self.trace.name}: {unknown_name('operand', name, self.regions)}")
        _, _, x, y, address, _ = self.regions[name]
        if x is None or y is None or address is None:
            raise SchemaError(f"{self.trace.name}: the build does not fix where {name} lies")
        return on_noc(int(x), int(y)), int(address)

    def spend(self, size_bytes: int, products: int) -> None:
        """Raise a `BudgetError` if the descriptor may not move and compute this much more."""
        budget = self.core.chip.budget
        self._products += products
        budget.require("descriptor_bytes", self._moved_bytes + size_bytes, self.trace)
        budget.require("descriptor_products", self._products, self.trace)
        if self._moved_bytes + size_bytes > budget.stray_bytes and self._leaves_allocations:
            budget.require("stray_bytes", self._moved_bytes + size_bytes, self.trace)

    def fetch(self, name: str, address: int, size_bytes: int) -> bytes:
        """Read the descriptor's ring entry or parameter slots, which the trace leaves out."""
        self._watch(Access(name, False, self.trace.core, [(address, address + size_bytes)]))
        return self.core.chip.banks[self.trace.core].read(address, size_bytes).tobytes()

    def observe(
        self, access: Access, base: int, size_bytes: int, fmt: TileFormat | None, is_local: bool
    ) -> None:
        """Charge, trace and check one access to the operand that starts at address `base`."""
        self.spend(size_bytes, 0)
        self._moved_bytes += size_bytes
        self.trace.accesses.append(access)
        if access.is_write and self.core.chip.judge:
            self.before.save(access.endpoint, access.runs)
        if access.is_write and fmt and self.core.chip.watches_host:
            self.sanitizer.tile_outputs[access.endpoint, fmt].add(access.runs)
        if self.family:
            self.report_issues(access, self.sanitizer.check_place(access, base, fmt))
            self.report_issues(access, self._check_declared(access, base))
        elif self.sanitizer.buffer_at(access.endpoint, base):  # a copy may use undeclared L1
            issues = self.sanitizer.check_place(access, base, fmt)
            self.report_issues(access, (issue for issue in issues if issue[0] != Kind.MISALIGNED))
        self._watch(access, is_streamed=self.family is not None and not is_local)

    def _watch(self, access: Access, *, is_streamed: bool = False) -> None:
        """Check an access for bytes never written and for races."""
        event = AccessEvent(self.trace.core, self.core.serial, access, self.trace, is_streamed)
        races = (issue for issue, _ in self.sanitizer.races(event, self.clock, self.exclusive))
        self.report_issues(access, self.sanitizer.check_contents(access))
        self.report_issues(access, races)

    def report_issues(self, access: Access, issues: Iterable[Issue]) -> None:
        """Turn the sanitizer's issues with an access into findings on this descriptor."""
        for kind, address, message in issues:
            place = {"endpoint": access.endpoint, "address": address}
            field = self.field_of(access.operand)
            self.sanitizer.report(self.finding(kind, message, field=field, **place))

    @cached_property
    def _leaves_allocations(self) -> bool:
        """Whether any operand reaches outside its allocation. Each that does is reported."""
        issues = []
        for name, region in self.regions.items():
            endpoint, base = self.place_of(name)
            whole = [(base, base + (region.size_bytes or 1))]
            access = Access(name, region.access != "read", endpoint, whole)
            found = list(self.sanitizer.check_place(access, base, None))
            self.report_issues(access, found)
            issues += found
        return bool(issues)

    def _check_declared(self, access: Access, base: int) -> Iterable[Issue]:
        """Check an access against the extent and direction that the family declares for it."""
        region = self.regions.get(access.operand)
        if not region or region.address != base or region.size_bytes is None:
            return
        stray = first_outside(access, base, base + region.size_bytes)
        if stray is not None:
            extent = f"the {region.size_bytes} bytes that the block gives it"
            yield Kind.OUTSIDE_OPERAND, stray, f"{access.operand} is touched outside {extent}"
        if access.is_write and region.access == "read":
            yield Kind.OUTSIDE_OPERAND, access.runs[0][0], f"{access.operand} is only to be read"

    def field_of(self, operand: str) -> str:
        """The names of the block's fields from which an operand's address is computed."""
        declared = self.family.variant_of(self.trace.block).operands if self.family else ()
        for item in declared:
            if item.name == operand:
                return ", ".join(v.name for v in e.variables(item.parts["address"].expr))
        return operand

    def finding(self, kind: str, message: str, **place: Any) -> Finding:
        """Make a finding about this descriptor."""
        return Finding(kind, message, self.trace.core, self.trace.index, **place)
