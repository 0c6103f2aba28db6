"""The arrays at the ends of two block classes: their elements, and what gives their lengths."""

from collections.abc import Collection, Iterator
from itertools import product
from types import FunctionType

from tilewire.errors import InputError
from tilewire.expr import nodes as e
from tilewire.layout.shapes import Tail, leaves
from tilewire_headers.evolution.obligations import Obligation
from tilewire_headers.evolution.side import VersionView

_SAMPLE_COUNTS = (0, 1, 2, 3, 7, 8, 255, 256, 65535, 1 << 31)


def on_tails(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    """The two sides must find the block's end at the same byte, and read its elements alike."""
    sent, read = host.variant.tail, kernel.variant.tail
    if sent and read:
        if _elements(host, sent) != _elements(kernel, read):
            message = f"The two sides lay out the elements of {read.name} differently."
            yield Obligation(read.name, "silent", e.FALSE, message)
        elif example := _length_that_differs(host, sent, kernel, read):
            yield Obligation(f"length of {read.name}", "silent", e.FALSE, example)
    elif tail := sent or read:
        message = f"Only the {'host' if sent else 'kernel'}'s version ends with {tail.name}."
        yield Obligation(tail.name, "silent", e.FALSE, message)


def tail_doubts(host: VersionView, kernel: VersionView, ignore: Collection[str]) -> Iterator[str]:
    """Report a tail whose description or length function changed. Samples cannot prove it equal."""
    sent, read = host.variant.tail, kernel.variant.tail
    if not (sent and read) or sent.name in ignore or read.name in ignore:
        return
    meanings = [[slot.field.meaning for slot in leaves(tail.element)] for tail in (sent, read)]
    if _spelling(sent) != _spelling(read) or meanings[0] != meanings[1]:
        yield (
            f"The length or the elements of {read.name} are described differently. "
            f"If they mean the same, pass --ignore {read.name}."
        )


def _elements(side: VersionView, tail: Tail) -> object:
    described = [
        (side.name(slot.name), slot.offset_bits, slot.type_name, _members(slot.field.names))
        for slot in leaves(tail.element)
    ]
    return tail.offset_bytes, tail.stride_bytes, tail.count is None, described


def _members(names: object) -> dict[str, int]:
    return {name: int(value) for name, value in getattr(names, "__members__", {}).items()}


def _length_that_differs(
    host: VersionView, sent: Tail, kernel: VersionView, read: Tail
) -> str | None:
    counters = [slot.name for slot in sent.counted_by][:3]
    for counts in product(_SAMPLE_COUNTS, repeat=len(counters)):
        raw = bytearray(max(host.variant.size_bytes, kernel.variant.size_bytes))
        for name, count in zip(counters, counts, strict=True):
            host.variant.slots[name].insert(raw, min(count, host.variant.slots[name].maximum))
        try:
            lengths = sent.length(raw), read.length(raw)
        except InputError:
            continue
        if lengths[0] != lengths[1]:
            given = f"With {sent.counts(raw)}, the" if counters else "The"
            return f"{given} host sends {lengths[0]} elements and the kernel reads {lengths[1]}."
    return None


def _spelling(tail: Tail) -> object:
    """A `this` expression as text, or a function's code with the values that it refers to."""
    count = tail.count
    if not isinstance(count, FunctionType):
        return repr(count)
    code, cells = count.__code__, [cell.cell_contents for cell in count.__closure__ or ()]
    used = [count.__globals__.get(name) for name in code.co_names]
    return code.co_code, code.co_consts, code.co_names, repr([cells, count.__defaults__, used])
