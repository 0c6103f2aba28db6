"""Find where a block ends, in a stream of packets or a list of words, and refuse wrong sizes."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tilewire.errors import InputError
from tilewire.expr.nodes import WORD_MAX
from tilewire.layout.fields import WORD_BYTES, Slot, checked
from tilewire.layout.variant import Variant


def as_word_list(raw: bytes) -> list[int]:
    """Bytes as little-endian words, the last of them filled up with zeros."""
    count = -(-len(raw) // WORD_BYTES)
    return list(struct.unpack(f"<{count}I", raw.ljust(count * WORD_BYTES, b"\0")))


@dataclass(frozen=True)
class Framing:
    """Tells a block's class and size from its first bytes."""

    name: str
    selector: Slot | None
    tagged: Mapping[int, Variant]
    otherwise: Variant

    def variant(self, raw: Any) -> Variant:
        """The variant of the block that begins with these bytes."""
        if self.selector is None or len(raw) < self.selector.span[1]:
            return self.otherwise
        return self.tagged.get(self.selector.extract(raw), self.otherwise)

    def size_bytes(self, raw: Any) -> int:
        """The size of the block that begins with these bytes.

        If they end before the fields that give its size, this is the least size that it can have.
        """
        variant = self.variant(raw)
        if not variant.tail or len(raw) < variant.size_bytes:
            return variant.size_bytes
        return variant.size_bytes + variant.tail.length(raw) * variant.tail.stride_bytes

    def split(self, buffer: Any) -> Iterator[tuple[int, memoryview]]:
        """Yield the offset and the bytes of each block in a stream."""
        data, start, index = self._bytes(buffer), 0, 0
        while start < len(data):
            rest, place = data[start:], f"{self.name}: block {index} at byte {start}"
            try:
                size_bytes = self.size_bytes(rest) or len(rest) + 1
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            tail = self.variant(rest).tail
            if size_bytes > len(rest) or (tail and not tail.count and size_bytes < len(rest)):
                raise InputError(f"{place} is cut short: {self._expected(rest)}, got {len(rest)}")
            yield start, rest[:size_bytes]
            start, index = start + size_bytes, index + 1

    def require_separable(self, blocks: Sequence[bytes]) -> None:
        """Refuse a stream in which a tail without a count would swallow the blocks after it."""
        for index, raw in enumerate(blocks[:-1]):
            if (tail := self.variant(raw).tail) and tail.count is None:
                raise InputError(
                    f"{self.name}: nothing says where {tail.name} of block {index} ends, "
                    "so no block can follow it"
                )

    def from_words(self, words: Iterable[int]) -> bytes:
        """The bytes of the one block that these words hold."""
        values = [checked(f"{self.name}: word {i}", w, WORD_MAX) for i, w in enumerate(words)]
        raw = struct.pack(f"<{len(values)}I", *values)
        size_bytes = self.size_bytes(raw)
        if (count := -(-size_bytes // WORD_BYTES)) != len(values):
            raise InputError(f"{self.name}: a block is {count} words, got {len(values)}")
        if any(raw[size_bytes:]):
            raise InputError(
                f"{self.name}: a block is {size_bytes} bytes, and the rest is not zero"
            )
        return raw[:size_bytes]

    def refuse(self, raw: Any) -> NoReturn:
        """Raise the error for something that is not the bytes of one block."""
        data = self._bytes(raw)
        try:
            expected = self._expected(data)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        raise InputError(f"{self.name}: {expected}, got {len(data)}")

    def _expected(self, raw: Any) -> str:
        """Say what size the block that begins with these bytes should have, for a message."""
        variant, size_bytes = self.variant(raw), self.size_bytes(raw)
        sizes = {other.size_bytes for other in (*self.tagged.values(), self.otherwise)}
        subject = "a block" if len(sizes) == 1 else f"a {variant.name} block"
        if not (tail := variant.tail):
            return f"{subject} is {size_bytes} bytes"
        if len(raw) < variant.size_bytes:
            return f"{subject} is at least {size_bytes} bytes"
        if tail.count is None:
            return f"{subject} is {variant.size_bytes} bytes and a multiple of {tail.stride_bytes}"
        return f"{subject} with {tail.counts(raw)} is {size_bytes} bytes"

    def _bytes(self, raw: Any) -> memoryview:
        try:
            view = memoryview(raw)
        except TypeError:
            raise InputError(f"{self.name}: expected bytes, got {type(raw).__name__}") from None
        if not view.c_contiguous:
            raise InputError(f"{self.name}: expected bytes, got a buffer with gaps")
        return view.cast("B") if view.nbytes else memoryview(b"")
