"""Read one dump: detect its form, parse it, and yield checked chunks of whole blocks."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

from tilewire.dumps import addresses, lookalikes, source
from tilewire.dumps.assembly import Assembly
from tilewire.dumps.lines import LineParser
from tilewire.dumps.literals import LiteralParser, has_bytes_literal
from tilewire.dumps.notation import FirstRows, Hints
from tilewire.dumps.parser import Parser
from tilewire.dumps.rows import LineError, Row
from tilewire.dumps.tables import TableParser, find_table
from tilewire.errors import InputError
from tilewire.files import PathLike, display_name, reading, text_encoding

_SAMPLE_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 19
_NPY_MAGIC = b"\x93NUMPY"

_Run = tuple[int | None, bytes]
"""Bytes, with their address if they do not follow on from those before."""


class Chunk(NamedTuple):
    """Whole blocks that are contiguous in memory."""

    data: bytes
    address: int | None
    """As the dump gives it, if it does."""


class Dump:
    """A file of blocks in any form that `tilewire decode` reads. Iterate over it for chunks.

    Args:
        path: The file; `-` is standard input.
        word_count: The words in a block, or None for a region of memory.
        size_bytes: A block's size, if that is not whole words. For a region, the size of which
            it is a multiple.
        word_names: Each word's name, by which a struct's members are matched.
        hints: What settles an ambiguous dump.
        on_read: Called with the number of bytes after each read.
        breaks_rules: Whether the bytes of a block break a rule. This helps to tell words from
            `xxd -p -c4` output, which looks the same.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        word_count: int | None,
        size_bytes: int | None = None,
        word_names: Sequence[str] = (),
        hints: Hints = Hints(),  # noqa: B008 - immutable
        on_read: Callable[[int], None] = lambda _size_bytes: None,
        breaks_rules: Callable[[bytes], bool] = lambda _raw: False,
    ):
        self.name = display_name(path)
        self.notes: list[str] = []
        """What was assumed or passed over while reading. Show them to the user."""
        self._path, self._word_count, self._word_names = path, word_count, word_names
        self._hints, self._on_read, self._breaks_rules = hints, on_read, breaks_rules
        self._block_bytes = size_bytes or 4 * (word_count or 1)
        self._swaps = hints.byte_order == "big"

    def __iter__(self) -> Iterator[Chunk]:
        with reading(self._path) as stream:
            try:
                yield from self._chunks(self._runs(stream))
            except LineError as error:
                raise InputError(f"{self.name}:{error}") from None

    def read(self) -> bytes:
        """All of it at once."""
        return b"".join(chunk.data for chunk in self)

    def _runs(self, stream: BinaryIO) -> Iterator[_Run]:
        reads = self._reads(stream)
        start = next(reads, b"")
        if not start:
            raise InputError(f"{self.name}: is empty")
        binary, encoding = self._hints.binary, source.encoding_if_text(start)
        if binary is None and start.startswith(_NPY_MAGIC):
            from tilewire.dumps.npy import npy_bytes

            content = start + b"".join(reads)
            unit_bytes = self._hints.unit_bytes
            return self._binary([npy_bytes(self.name, content, self._word_count, unit_bytes)])
        if binary is None and (kind := source.container(start)):
            raise InputError(f"{self.name}: is {kind}; if it is raw blocks, pass --input binary")
        if binary or (binary is None and encoding is None):
            return self._binary(chain([start], reads))
        return self._text(source.pieces(chain([start], reads), encoding or text_encoding(start)))

    def _reads(self, stream: BinaryIO) -> Iterator[bytes]:
        size_bytes = _SAMPLE_BYTES
        while data := stream.read(size_bytes):
            self._on_read(len(data))
            yield data
            size_bytes = _CHUNK_BYTES

    def _binary(self, reads: Iterable[bytes]) -> Iterator[_Run]:
        if self._hints.columns:
            raise InputError(f"{self.name}: is not text, so it has no column to choose")
        total_bytes, block_bytes = 0, self._block_bytes
        for data in reads:
            total_bytes += len(data)
            yield None, data
        if total_bytes % block_bytes:
            unit = "block" if self._word_count else "word"
            raise InputError(
                f"{self.name}: {total_bytes} bytes is not a whole number of {block_bytes}-byte "
                f"{unit}s; if it is text, pass --input text"
            )

    def _parser(self, text: str) -> Parser:
        if self._hints.columns:
            if not (table := find_table(text)):
                raise InputError(f"{self.name}: is not a table, so it has no column to choose")
            return TableParser(self._word_count, table, self._hints.columns)
        if has_bytes_literal(text):
            return LiteralParser(self._word_count)
        if "{" in text or "[" in text:  # most dumps need not pay for loading these
            from tilewire.dumps.lists import ListParser, has_list
            from tilewire.dumps.records import RecordParser, has_records

            if has_records(text):
                return RecordParser(self._word_count)
            if has_list(text):
                return ListParser(self._word_count, self._word_names)
        return LineParser(self._word_count)

    def _text(self, pieces: Iterator[tuple[int, str]]) -> Iterator[_Run]:
        ahead = list(islice(pieces, 3))
        start = "".join(text for _, text in ahead)[: 2 * _SAMPLE_BYTES]
        parser = self._parser(start)
        is_lines = isinstance(parser, LineParser)
        table = find_table(start) if is_lines else None
        is_whole_dump = len(ahead) < 3 and sum(len(text) for _, text in ahead) <= _SAMPLE_BYTES
        pieces = chain(ahead, pieces)
        rows: list[Row] = []
        line = 1
        for first_line, text in pieces:
            try:
                rows += parser.feed(first_line, text)
            except LineError:
                if table and table.headings:  # its other columns need not be numbers
                    table.require_only_words(
                        self._word_count, self._word_names, has_addresses=False
                    )
                raise
            line = first_line + text.count("\n", 0, -1)
            if not is_whole_dump and any(row.tokens for row in rows):
                break
        if is_whole_dump or not any(row.tokens for row in rows):
            parser.finish(line)
        has_offsets = is_lines and addresses.has_bare_addresses(rows, self._word_count)
        if table and not any(row.address for row in rows):
            table.require_only_words(self._word_count, self._word_names, has_addresses=has_offsets)
        if not any(row.tokens for row in rows):
            raise InputError(f"{self.name}: holds no numbers; if it is raw, pass --input binary")

        if has_offsets:
            rows = list(map(addresses.with_address, rows))
        assembly = self._assembly(rows, parser, is_whole_dump)
        for row in rows:
            yield from assembly.add(row)
        for first_line, text in pieces:
            line = first_line + text.count("\n", 0, -1)
            if is_lines and not parser.in_comment and (data := self._in_bulk(text, assembly)):
                assembly.advance(len(data), line)
                parser.skipped.restart()
                yield None, data
                continue
            for row in parser.feed(first_line, text):
                yield from assembly.add(addresses.with_address(row) if has_offsets else row)
        parser.finish(line)
        assembly.finish()
        self._note_lines("skipped text that is not numbers on", assembly.skipped)
        self._note_lines("the address jumps on", assembly.jumps if self._word_count else [])

    def _assembly(self, rows: Sequence[Row], parser: Parser, is_whole_dump: bool) -> Assembly:
        """Infer the notation from the first rows, and set up what joins rows into bytes."""
        notation = FirstRows(rows, parser, self._word_count, is_whole_dump).notation(self._hints)
        if notation.note:
            self.notes.append(f"{self.name}: {notation.note}")
        is_inferred = not (self._hints.unit_bytes or self._hints.byte_order)
        if is_inferred and (note := lookalikes.other_reading(rows, notation)):
            self.notes.append(f"{self.name}: {note}")
        are_words = isinstance(parser, LineParser) and notation.unit_bytes == 4
        if are_words and notation.radix in (16, None) and not self._hints.byte_order:
            self._check_byte_order(rows)
        self._swaps &= notation.unit_bytes <= 1
        assembly = Assembly(
            notation, self._block_bytes, is_region=self._word_count is None, wraps=parser.wraps
        )
        if are_words and not self._hints.unit_bytes:
            assembly.mixed_sizes = lookalikes.MixedSizes(
                rows, bare_is_hex=notation.radix in (16, None)
            )
        return assembly

    def _check_byte_order(self, rows: Sequence[Row]) -> None:
        """Bare groups of eight digits are read as words. Note or refuse that if it may be wrong."""
        groups = lookalikes.bare_groups(rows)
        if all(group == group[::-1] for group in groups):
            return
        data, raw = [row for row in rows if row.tokens], b"".join(groups)
        is_like_xxd = len(data) == len(groups)
        as_words = b"".join(group[::-1] for group in groups)
        first_block = slice(self._block_bytes if self._word_count else None)
        is_suspect = lookalikes.looks_reversed(groups) and not self._breaks_rules(raw[first_block])
        # Addresses and floats look reversed too, so valid words are never refused.
        if is_suspect and is_like_xxd and self._breaks_rules(as_words[first_block]):
            raise LineError(
                data[0].line,
                "these lines may be bytes as they lie in memory (xxd -p -c4) or words; pass "
                "--byte-order little for bytes, or --byte-order big for words",
            )
        if is_suspect or is_like_xxd:
            self.notes.append(
                f"{self.name}: read each group as a word; if it is bytes as they lie in memory "
                "(xxd -p -c4), pass --byte-order little"
            )

    def _in_bulk(self, text: str, assembly: Assembly) -> bytes | None:
        notation = assembly.notation
        plain = (notation.unit_bytes, notation.byte_order, notation.counting) == (4, "big", None)
        if not plain or len(text) < _SAMPLE_BYTES or self._block_bytes % 4:
            return None
        from tilewire.dumps.bulk import hex_words

        held_words = assembly.held_bytes // 4
        return hex_words(
            text,
            self._word_count or 1,
            held_words,
            bare_is_hex=notation.radix == 16,
            allows_narrow=not (assembly.mixed_sizes and assembly.mixed_sizes.can_tell),
        )

    def _note_lines(self, what: str, lines: Sequence[int]) -> None:
        if lines:
            listed = ", ".join(map(str, lines)) + (" and more" if len(lines) >= 10 else "")
            self.notes.append(f"{self.name}: {what} line {listed}")

    def _chunks(self, runs: Iterable[_Run]) -> Iterator[Chunk]:
        held, address = bytearray(), None
        block_bytes = self._block_bytes
        for start, data in runs:
            if start is not None:
                if held:
                    yield self._chunk(held, address)
                held, address = bytearray(), start
            held += data
            if len(held) >= max(_CHUNK_BYTES, block_bytes):
                size_bytes = len(held) - len(held) % block_bytes
                yield self._chunk(held[:size_bytes], address)
                del held[:size_bytes]
                address = None if address is None else address + size_bytes
        if held:
            yield self._chunk(held, address)

    def _chunk(self, data: bytearray, address: int | None) -> Chunk:
        if not self._swaps:
            return Chunk(bytes(data), address)
        if len(data) % 4:
            raise InputError(f"{self.name}: --byte-order big needs blocks of whole words")
        words = array("I", data)
        words.byteswap()
        return Chunk(words.tobytes(), address)
