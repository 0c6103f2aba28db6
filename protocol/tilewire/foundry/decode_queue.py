"""`tilewire decode queue`: a core's ring, and why it hangs."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
from click import style

from tilewire.catalog import Catalog
from tilewire.cli.decode_text import block_lines, dim, problem_lines, wrapped
from tilewire.cli.output import plain, print_json, table_lines
from tilewire.dumps import Dump
from tilewire.families.opcodes import Opcode
from tilewire.families.queue import QUEUE_BASE, ControlWord, ErrorCode, State
from tilewire.foundry.hangs import Diagnosis, diagnose
from tilewire.foundry.ring import CONTROL_WORDS, L1, EntryStatus, Ring, RingEntry, name_in
from tilewire.number_text import show_number
from tilewire.protocol import ViewOptions

_COLOURS = {
    EntryStatus.DONE: "green",
    EntryStatus.UNFINISHED: "yellow",
    EntryStatus.PENDING: "yellow",
    EntryStatus.REFUSED: "red",
}


def decode_queue(dump: Dump, catalog: Catalog, options: ViewOptions) -> bool:
    """Print the report, and return whether there is a finding."""
    l1 = L1(dump.name, dump, options.base)
    ring = Ring(l1, catalog, program=options.program, build=options.build)
    findings = diagnose(ring)
    if options.as_json:
        print_json([_record(ring, findings)])
    else:
        click.echo("\n".join(_lines(ring, findings, options.show, options.verbose)))
    return bool(findings) or any(entry.problems for entry in ring.entries.values())


def _record(ring: Ring, findings: Sequence[Diagnosis]) -> dict[str, Any]:
    words = ring.l1.words(QUEUE_BASE, CONTROL_WORDS)
    return {
        "family": "queue",
        "words": words or ring.l1.words(QUEUE_BASE, ControlWord.ERROR + 1),
        "fields": ring.control,
        "state": name_in(State, ring.control["state"]),
        "error": name_in(ErrorCode, ring.control["error"]),
        "program": ring.program,
        "problems": [finding._asdict() for finding in findings],
        "processors": ring.processors,
        "descriptors": [entry.to_json() for entry in ring.entries.values()],
    }


def _lines(
    ring: Ring, findings: Sequence[Diagnosis], show: str | None, verbose: bool
) -> Iterator[str]:
    yield from _control_lines(ring)
    if ring.entries:
        yield ""
        heading = [style(t, underline=True) for t in ("number", "status", "op", "arguments", "")]
        yield from table_lines([heading, *map(_entry_row, ring.entries.values())])
    for entry in ring.entries.values():
        is_next = entry.number in (ring.completed, ring.tail) and show != "broken"
        if entry.descriptor and entry.descriptor.problems:
            yield style(f"\ndescriptor {entry.number}", bold=True)
            for problem in entry.descriptor.problems:
                yield from problem_lines(problem)
        if entry.block and (show == "all" or is_next or entry.block.problems):
            yield ""
            title = f"descriptor {entry.number}, {entry.progress}: {entry.name} block"
            yield from block_lines(entry.block, title, verbose=verbose)
    yield ""
    for position, finding in enumerate(findings):
        label = "also" if position else "likely cause"
        yield style(f"{label}: {finding.name}", fg="yellow" if position else "red", bold=True)
        yield from wrapped(finding.meaning, "  ")
        yield from wrapped(finding.remedy, "  ")
    if not findings:
        yield style(f"All {ring.head} published descriptors are complete.", fg="green")


def _control_lines(ring: Ring) -> Iterator[str]:
    control = ring.control
    error = style(name_in(ErrorCode, control["error"]), fg="red" if control["error"] else None)
    program = f", {ring.program} program" if ring.program else ""
    yield style(f"queue at {QUEUE_BASE:#x}, capacity {ring.capacity}{program}", bold=True)
    yield f"state {name_in(State, control['state'])}, error {error}"
    yield (
        f"head {ring.head}, tail {ring.tail}, completed {ring.completed} "
        f"with token {control['completed_token']:#010x}, "
        f"last opcode {name_in(Opcode, control['last_opcode'])}"
    )
    rest = ("stop_request", "group_done", "heartbeat", "idle_spins")
    yield ", ".join(f"{name} {control[name]}" for name in rest if name in control)
    rows = [
        [
            name,
            name_in(State, status["state"]),
            name_in(ErrorCode, status["error"]),
            *(str(status[word]) for word in ("cursor", "heartbeat", "spins")),
        ]
        for name, status in ring.processors.items()
        if any(status.values())
    ]
    if rows:
        titles = ("processor", "state", "error", "cursor", "heartbeat", "spins")
        yield ""
        yield from table_lines([[style(title, underline=True) for title in titles], *rows])


def _entry_row(entry: RingEntry) -> list[str]:
    words = entry.descriptor.words[2:] if entry.descriptor else ()
    arguments = (f"a{n}={show_number(word)}" for n, word in enumerate(words) if word)
    remark = dim(plain(entry.remark))
    if entry.problems:
        remark = style(plain(f"breaks {', '.join(p.name for p in entry.problems)}"), fg="red")
    has_kinds = entry.block and len(entry.block.family.variants) > 1
    kind = f" {entry.block.variant.name}" if entry.block and has_kinds else ""
    progress = style(entry.progress, fg=_COLOURS[entry.progress])
    return [f"{entry.number:>6}", progress, plain(entry.name + kind), " ".join(arguments), remark]
