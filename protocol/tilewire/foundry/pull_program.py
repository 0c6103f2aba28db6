"""Describe the puller program that a PULL descriptor runs, as far as a dump of L1 holds it."""

from collections.abc import Callable, Iterator, Sequence

from tilewire.families.puller import program
from tilewire.families.puller.blocks import Pull
from tilewire.families.puller.program import Entry, EntryKind, HeaderWord, PullError
from tilewire.number_text import show_number, show_values

_MOST_ENTRIES = 200


class _NotInDumpError(Exception):
    """The program goes on in memory that the dump lacks."""


def describe_program(
    block: Pull, l1_words: Callable[[int, int], Sequence[int] | None]
) -> list[str]:
    """A line for the header, and one for each entry that this PULL runs."""

    def read(offset: int, count: int) -> Sequence[int]:
        address = block.program_address + offset
        if (words := l1_words(address, count)) is None:
            raise _NotInDumpError(f"The program's words at {address:#x} are not in the dump.")
        return words

    lines: list[str] = []
    try:
        for line in _lines(block, read):
            if len(lines) > _MOST_ENTRIES:
                return [*lines, f"Only the first {_MOST_ENTRIES} entries are shown."]
            lines.append(line)
    except _NotInDumpError as error:
        lines.append(str(error))
    return lines


def _lines(block: Pull, read: program.ReadWords) -> Iterator[str]:
    header = read(0, program.HEADER_BYTES // 4)
    if header[HeaderWord.MAGIC] != program.MAGIC:
        yield f"The program starts with {header[0]:#x}, and not with the magic {program.MAGIC:#x}."
        return
    error, segments = header[HeaderWord.ERROR], header[HeaderWord.SEGMENT_COUNT]
    yield (
        f"The program has {segments} segments and {header[HeaderWord.QUEUE_COUNT]} queues. Its "
        f"latest PULL ended with error {_name(PullError, error)} at offset "
        f"{header[HeaderWord.LAST_ENTRY]:#x}, and last saw a count of "
        f"{header[HeaderWord.AWAITED_COUNT]}."
    )
    for number in range(block.first_segment, block.last_segment + 1):
        if number >= segments:
            yield f"It has no segment {number}."
            return
        (start,) = read(header[HeaderWord.SEGMENT_TABLE] + 4 * number, 1)
        for offset, entry in program.entries(read, start):
            kind, parts = _name(EntryKind, entry.kind), _operands(entry, block.step, header, read)
            yield f"Segment {number}, offset {offset:#x}: {kind} {', '.join(parts)}".rstrip()


def _operands(
    entry: Entry, step: int, header: Sequence[int], read: program.ReadWords
) -> Iterator[str]:
    for name, value in entry.operands.items():
        if name == "target" and value & program.GROUP_FLAG:
            yield f"group {value & 0xFFFF}"
        elif name in ("target", "queue", "producer"):
            (xy,) = read(header[HeaderWord.QUEUE_TABLE] + 4 * program.QUEUE_WORDS * value, 1)
            yield f"{name} ({xy & 0xFFFF}, {xy >> 16})"
        elif name == "xy":
            yield f"to ({value & 0xFFFF}, {value >> 16})"
        elif f"{name}_step" in entry.operands:
            yield show_values({name: entry.counter(name, step)})
        elif not name.endswith("_step"):
            yield show_values({name: value})
    if entry.kind == EntryKind.RING:
        yield "opcodes " + " ".join(f"{opcode:#04x}" for opcode in entry.payload[::8][:16])
    elif entry.payload:
        yield f"{len(entry.payload)} words"
    if entry.patches:
        yield f"{len(entry.patches)} patches"


def _name(names: type[EntryKind] | type[PullError], value: int) -> str:
    return names(value).name if value in tuple(names) else show_number(value)
