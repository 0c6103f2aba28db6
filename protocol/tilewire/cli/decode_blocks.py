"""`tilewire decode` on one block or a million: which to print, and what to say of the rest."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import click

from tilewire.cli.decode_text import block_lines, counted, unevaluated_lines, wrapped
from tilewire.cli.output import plain, table_lines
from tilewire.dumps import Chunk
from tilewire.errors import InputError
from tilewire.explain.block import Explanation, Judge
from tilewire.expr.nodes import InputName
from tilewire.layout import Family

_FEW = 8
"""Up to this many blocks are all explained."""
_EXPLAINED, _LISTED = 3, 20
"""In a longer dump, how many broken blocks are explained, and how many are listed."""
_WORTH_NUMPY = 256


class Picked(NamedTuple):
    """A block to print."""

    number: int
    address: int | None
    raw: bytes


def framed(family: Family[Any], chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """A dump's chunks. For a stream, one for each packet, at its address or else its offset."""
    if family.is_fixed_size:
        yield from chunks
        return
    runs: list[tuple[int, bytearray]] = []
    for data, address in chunks:
        if not runs or address not in (None, runs[-1][0] + len(runs[-1][1])):
            runs.append((address or 0, bytearray()))
        runs[-1][1].extend(data)
    for start, run in runs:
        yield from (Chunk(bytes(raw), start + at) for at, raw in family.framing.split(run))


class Scan:
    """One pass over a dump, which judges every block and yields those that are wanted."""

    def __init__(self, judge: Judge, chunks: Iterable[Chunk]):
        self.judge = judge
        self.total = self.broken = 0
        self.counts: Counter[str] = Counter()
        self.unevaluated: dict[str, tuple[InputName, ...]] = {}
        # Reading ahead finds any fault in a small dump before a word is printed.
        rest, ahead, size_bytes = iter(framed(judge.family, chunks)), [], 0
        for chunk in rest:
            ahead.append(chunk)
            if (size_bytes := size_bytes + len(chunk.data)) > 1 << 20:
                break
        self._chunks = chain(ahead, rest)
        self._known_blocks = sum(len(data) // self._size_of(data) for data, _ in ahead)
        self.is_long = self._known_blocks >= _WORTH_NUMPY
        self.is_digest = False
        """Whether there are too many blocks to explain them all unasked."""

    def to_print(self, show: str | None, indices: Collection[int]) -> Iterable[Picked]:
        """The blocks for a text report. Unless `show` asks for many, the pass is over on return."""
        if show:
            return self.blocks(show, indices, None)
        self.is_digest = not indices and self._known_blocks > _FEW
        return list(self.blocks("broken" if self.is_digest else "all", indices, _LISTED))

    def blocks(self, show: str, indices: Collection[int], limit: int | None) -> Iterator[Picked]:
        """Yield the blocks in `indices`, or else by `show`: all, or the first `limit` broken."""
        find_broken = self._finder()
        for data, address in self._chunks:
            size_bytes = self._size_of(data)
            count, broken = len(data) // size_bytes, find_broken(data)
            wanted: Iterable[int] = range(count)
            if indices:
                wanted = sorted(i - self.total for i in indices if 0 <= i - self.total < count)
            elif show == "broken":
                wanted = broken if limit is None else broken[: max(limit - self.broken, 0)]
            for at in wanted:
                start = at * size_bytes
                place = None if address is None else address + start
                yield Picked(self.total + at, place, data[start : start + size_bytes])
            self.total, self.broken = self.total + count, self.broken + len(broken)
        if indices and max(indices) >= self.total:
            raise InputError(f"there is no block {max(indices)}: the last is {self.total - 1}")

    def _size_of(self, chunk: bytes) -> int:
        family = self.judge.family
        return family.size_bytes if family.is_fixed_size else len(chunk)

    def _finder(self) -> Callable[[bytes], list[int]]:
        if not (self.is_long and self.judge.family.is_fixed_size):
            return self._one_by_one
        from tilewire.explain.survey import Survey

        survey = Survey(self.judge)
        self.counts, self.unevaluated = survey.counts, survey.unevaluated
        return survey.broken

    def _one_by_one(self, data: bytes) -> list[int]:
        size_bytes, broken = self._size_of(data), []
        for at in range(len(data) // size_bytes):
            found = self.judge.explain(data[at * size_bytes : (at + 1) * size_bytes])
            self.counts.update(problem.name for problem in found.problems)
            self.unevaluated |= {rule.name: rule.needs for rule in found.unevaluated}
            broken += [at] if found.problems else []
        return broken


def print_records(
    scan: Scan, picked: Iterable[Picked], explain: Callable[[bytes], Explanation]
) -> None:
    """Stream the blocks as a JSON list. A long dump gets one line a block, which is far quicker."""
    opening, indent = "[", None if scan.is_long else 2
    for index, address, raw in picked:
        record = {**explain(raw).to_json(), "index": index, "address": address}
        click.echo(f"{opening}\n{json.dumps(record, indent=indent)}", nl=False)
        opening = ","
    click.echo("[]" if opening == "[" else "\n]")


def print_text(
    scan: Scan, picked: Iterable[Picked], explain: Callable[[bytes], Explanation], *, verbose: bool
) -> None:
    """Explain the blocks. In a digest, explain the first few and list the rest."""
    rows, gap = [], ""
    for position, (index, address, raw) in enumerate(picked):
        found = explain(raw)
        if not scan.is_digest or position < _EXPLAINED:
            title = f"{found.family.name} block {index}" + (f" at {address:#x}" if address else "")
            click.echo(gap + "\n".join(block_lines(found, title, verbose=verbose)))
            gap = "\n"
        if scan.is_digest:
            rows.append([f"block {index}", plain(", ".join(p.name for p in found.problems))])
    if scan.total > 1 or not gap:
        click.echo(gap + "\n".join(_summary(scan, rows)))


def _summary(scan: Scan, rows: list[list[str]]) -> Iterator[str]:
    yield from table_lines(rows)
    if scan.is_digest and scan.broken > len(rows):
        yield f"... and {scan.broken - len(rows):,} more. In all:"
        counts = scan.counts.most_common()
        yield from table_lines([f"  {plain(name)}", counted(n, "block")] for name, n in counts)
    verdict = f"{scan.broken:,} with a broken rule" if scan.broken else "no rule broken"
    colour = "red" if scan.broken else "green"
    yield click.style(f"{counted(scan.total, 'block')}, {verdict}.", fg=colour, bold=True)
    if scan.is_digest:
        yield from unevaluated_lines(scan.unevaluated)
        yield from wrapped("Use --index N or --show all|broken to explain others.")
