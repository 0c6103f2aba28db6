"""Comparing the model's memory with bytes that were read from a card."""

import numpy as np

from tilewire.errors import InputError, unknown_name
from tilewire.files import display_name, reading
from tilewire.formats.words import Bytes
from tilewire.report import Claim, Evidence, Status
from tilewire.staging import Buffer, Image
from tilewire_conformance.device import Device
from tilewire_conformance.models.comparison import Output, Tolerance, compare


def read_dump(image: Image, argument: str) -> tuple[Buffer, Bytes]:
    """Read the file of a `--dump BUFFER=FILE` or `X,Y,ADDRESS=FILE`, and find its buffer."""
    place, _, path = argument.partition("=")
    if not path:
        raise InputError(f"--dump {argument}: expected BUFFER=FILE or X,Y,ADDRESS=FILE")
    with reading(path) as stream:
        data = np.frombuffer(stream.read(), np.uint8)
    if not data.size:
        raise InputError(f"{display_name(path)}: is empty, so there is nothing to compare")
    buffer = image.buffers.get(place) or _at_address(image, place, data.size)
    if buffer.size_bytes != data.size:
        raise InputError(
            f"{display_name(path)}: has {data.size} bytes, and {place} has {buffer.size_bytes}"
        )
    return buffer, data


def _at_address(image: Image, place: str, size_bytes: int) -> Buffer:
    if "," not in place:
        raise unknown_name("buffer", place, image.buffers)
    try:
        x, y, address = (int(number, 0) for number in place.split(","))
    except ValueError:
        raise InputError(f"--dump {place}: expected three integers, X,Y,ADDRESS") from None
    for buffer in image.buffers.values():
        if (buffer.x, buffer.y, buffer.address, buffer.size_bytes) == (x, y, address, size_bytes):
            return buffer
    return Buffer(place, x, y, address, size_bytes)


def compare_dump(
    device: Device, buffer: Buffer, dump: Bytes, *, tolerance: float | None = None
) -> Claim:
    """Compare a dump with the model's memory: by byte, or by value if there is a tolerance."""
    modelled = buffer.read_bytes(device)
    if not device.sanitizer.written[buffer.endpoint].touches(buffer.address, buffer.end):
        cause = "nothing in the image writes these bytes, so the model has none to compare"
        return Claim("dump", buffer.name, Status.UNCHECKED, Evidence.RECORDED, cause)
    differing = np.flatnonzero(modelled != dump)
    summary = f"{differing.size} of {dump.size} bytes differ"
    details, error = [], None
    if buffer.shape and (differing.size or tolerance is not None):
        axes = [*(f"axis {n}" for n in range(len(buffer.shape) - 2)), "row", "column"]
        values = buffer.unpack(dump), buffer.unpack(modelled)
        limit = Tolerance(tolerance or 0, "as asked")
        comparison = compare(buffer.name, Output.of(buffer, axes=axes), *values, limit)
        error = comparison.error
        details = [comparison.mismatch] if comparison.mismatch else []
        summary += f"; values are off by {error:.1e} of the largest"
    if differing.size and (tolerance is None or not buffer.shape):
        first = int(differing[0])
        details.append(
            f"the first is at {buffer.address + first:#x} of {buffer.endpoint}: "
            f"the dump has {dump[first]:#04x}, the model {modelled[first]:#04x}"
        )
    status = Status.FAILS if details else Status.HOLDS
    return Claim(
        "dump", buffer.name, status, Evidence.RECORDED, summary, tuple(details), error, tolerance
    )
