"""Looks for outputs in the wrong DRAM bank when the host has declared no buffers.

With declared buffers the sanitizer knows where each output belongs. Without them the only evidence
is how memory is used. An output that went to the wrong bank leaves two marks: nothing ever reads
it, and the same addresses of the bank that was meant are read while they still hold the zeros (or
other filler) with which the host prepared them.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewire.report import Claim, Evidence, Status
from tilewire.staging import Endpoint
from tilewire.staging.image import Read
from tilewire_conformance.device.chip import Chip
from tilewire_conformance.device.findings import Finding, Kind
from tilewire_conformance.device.runs import Runs, RunSet, first_shared
from tilewire_conformance.device.trace import Access, Trace

_SHORTEST_PATTERN_BYTES = 64
"""In a shorter range, one repeated word is as likely to be data as filler."""
_NOT_CHECKED = "no buffer was declared, so no operand's bounds, bank or format was checked"


class _DramAccess(NamedTuple):
    """An access to DRAM, with its place in the run."""

    access: Access
    trace: Trace | None
    """The descriptor that made it, or None for the host."""
    started: int
    """How many descriptors had started by then."""


def review_outputs(chip: Chip, host_reads: Mapping[Read, int]) -> Claim | None:
    """Say what a finished run shows about where its outputs went, or None if it wrote no DRAM.

    The claim fails if the host read filler in place of an output. It is unchecked if a descriptor
    did, because an input of zeros can be meant. Otherwise it only names what was not checked.

    Args:
        chip: The device after the run.
        host_reads: For each range that the host read, how many descriptors had started by the
            last time that it did.
    """
    accesses = list(_dram_accesses(chip, host_reads))
    reads = [item for item in accesses if not item.access.is_write]
    outputs = [item for item in accesses if item.access.is_write]
    if not outputs:
        return None
    was_read, was_output = _addresses_of(reads), _addresses_of(outputs)
    unread = [item for item in outputs if not _touches(was_read, item.access.endpoint, item.access)]
    certain, possible = [], []
    for output in unread:
        banks = [
            bank
            for bank in list(was_read)
            if _touches(was_read, bank, output.access)
            and not _touches(was_output, bank, output.access)
            and _holds_filler(chip, bank, output.access.runs)
        ]
        readers = [read for read in reads if _could_want(read, output, banks)] if banks else []
        if by_host := [read for read in readers if read.trace is None]:
            certain.append(_wrong_bank(output, by_host[0]))
        elif readers:
            possible.append(_wrong_bank(output, readers[0]))
    if certain:
        return _claim(Status.FAILS, "an output went to another bank than the host reads", certain)
    if possible:
        summary = "an output may be in the wrong bank; declare the buffers to settle it"
        return _claim(Status.UNCHECKED, summary, possible)
    if not unread:
        return _claim(Status.SKIPPED, _NOT_CHECKED, [])
    access, trace, _ = unread[0]
    first = f"{access.operand} of {trace}, at {access.runs[0][0]:#x} of {access.endpoint}"
    summary = f"nothing reads {len(unread)} of the {len(outputs)} outputs, the first being {first}"
    return _claim(Status.SKIPPED, f"{_NOT_CHECKED}; {summary}", [])


def _claim(status: Status, summary: str, findings: list[Finding]) -> Claim:
    return Claim("buffers", "undeclared", status, Evidence.ASSUMED, summary, tuple(findings))


def _dram_accesses(chip: Chip, host_reads: Mapping[Read, int]) -> Iterator[_DramAccess]:
    cores = chip.sanitizer.cores
    for started, trace in enumerate(chip.traces, 1):
        for access in trace.accesses:
            if access.endpoint not in cores:
                yield _DramAccess(access, trace, started)
    for (endpoint, address, size_bytes, _), started in host_reads.items():
        if size_bytes and endpoint not in cores:
            runs = [(address, address + size_bytes)]
            yield _DramAccess(Access("host data", False, endpoint, runs), None, started)


def _addresses_of(accesses: list[_DramAccess]) -> defaultdict[Endpoint, RunSet]:
    addresses: defaultdict[Endpoint, RunSet] = defaultdict(RunSet)
    for item in accesses:
        addresses[item.access.endpoint].add(item.access.runs)
    return addresses


def _touches(addresses: defaultdict[Endpoint, RunSet], bank: Endpoint, access: Access) -> bool:
    """Whether a bank's set has any of the addresses of an access, whichever bank that was in."""
    return any(addresses[bank].touches(start, end) for start, end in access.runs)


def _holds_filler(chip: Chip, bank: Endpoint, runs: Runs) -> bool:
    """Whether the host wrote all of these bytes, as zeros or as one repeated word."""
    if chip.sanitizer.from_host[bank].first_missing(runs) is not None:
        return False
    for start, end in runs:
        data = chip.banks[bank].read(start, end - start)
        is_pattern = data.size >= _SHORTEST_PATTERN_BYTES and (data[4:] == data[:-4]).all()
        if data.any() and not is_pattern:
            return False
    return True


def _could_want(read: _DramAccess, output: _DramAccess, banks: list[Endpoint]) -> bool:
    """Whether a read of one of these banks comes late enough to be meant for an output."""
    if read.access.endpoint not in banks or read.trace is output.trace:
        return False
    # A descriptor on another core may start first, and then wait for the output.
    on_other_core = read.trace and output.trace and read.trace.core != output.trace.core
    is_later = read.started >= output.started or bool(on_other_core)
    return is_later and first_shared(read.access.runs, output.access.runs) is not None


def _wrong_bank(output: _DramAccess, read: _DramAccess) -> Finding:
    access, trace = output.access, output.trace
    assert trace is not None  # only descriptors' writes are outputs
    message = (
        f"{access.operand} is written where nothing reads it, and {read.trace or 'the host'} reads "
        f"the same addresses in {read.access.endpoint}, which hold only the host's filler"
    )
    place = trace.core, trace.index, access.operand, access.endpoint, access.runs[0][0]
    return Finding(Kind.WRONG_BANK, message, *place)
