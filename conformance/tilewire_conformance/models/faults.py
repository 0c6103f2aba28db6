"""Seeded faults: deliberate bugs, put in from outside a kernel, that the cases must catch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewire.errors import CannotCheckError, SchemaError
from tilewire.families.descriptor import Descriptor
from tilewire.layout import Family
from tilewire.staging import Image
from tilewire.staging.image import Enqueue, Write
from tilewire_conformance.precision import Precision


@dataclass(frozen=True)
class Fault:
    """A mistake that a case must catch. Give `patch` or `upload`.

    Args:
        name: Unique within its family.
        summary: What goes wrong.
        case: The case that catches it, as `op/name`.
        patch: (module, name of one of its functions, replacement). The replacement is called with
            the original and then the arguments. It is in force while staging and executing.
        upload: Changes the staged image, say by `edit_uploads` or `edit_blocks`.
        precision: At which the case is run.
    """

    name: str
    summary: str
    case: str
    _: KW_ONLY
    patch: tuple[Any, str, Callable[..., Any]] | None = None
    upload: Callable[[Image], None] | None = None
    precision: Precision | str = Precision.FP32

    def __post_init__(self) -> None:
        if (self.patch is None) == (self.upload is None):
            raise SchemaError(f"fault {self.name} needs one of patch and upload")
        if self.patch and {"oracle", "oracles"} & set(self.patch[0].__name__.split(".")):
            raise SchemaError(f"fault {self.name} patches an oracle, which proves nothing")

    @contextmanager
    def patched(self) -> Iterator[None]:
        """Apply the fault's `patch`, if it has one. It is an error if the patch is never called."""
        if self.patch is None:
            yield
            return
        owner, name, replacement = self.patch
        original, calls = getattr(owner, name, None), 0
        if not callable(original):
            raise CannotCheckError(f"fault {self.name}: {owner.__name__} has no function {name}")

        def faulty(*args: Any, **kwargs: Any) -> Any:
            nonlocal calls
            calls += 1
            return replacement(original, *args, **kwargs)

        setattr(owner, name, faulty)
        try:
            yield
        finally:
            setattr(owner, name, original)
        if not calls:
            raise CannotCheckError(f"fault {self.name}: {owner.__name__}.{name} was never reached")

    def tamper(self, image: Image) -> None:
        """Apply the fault's `upload`, if it has one. It is an error if nothing changes."""
        if self.upload:
            before = _contents(image)
            self.upload(image)
            if _contents(image) == before:
                raise CannotCheckError(f"fault {self.name} left the image as it was")


def _contents(image: Image) -> list[object]:
    steps = [(*s[:2], s.data.tobytes()) if isinstance(s, Write) else s for s in image.steps]
    return [dict(image.programs), *steps]


def edit_uploads(image: Image, pattern: str, edit: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
    """Change each whole write of the buffers whose names match a glob, such as `weight*`.

    `edit` gets a copy of a tensor's values, or of the uint8 of a plain buffer.
    """
    matching = [buffer for name, buffer in image.buffers.items() if fnmatchcase(name, pattern)]
    by_place = {(b.endpoint, b.address, b.size_bytes): b for b in matching}
    for number, step in enumerate(image.steps):
        if not isinstance(step, Write):
            continue
        if buffer := by_place.get((step.endpoint, step.address, step.data.size)):
            if buffer.shape:
                data = buffer.pack(edit(buffer.unpack(step.data).copy()))
            else:
                data = np.ascontiguousarray(edit(step.data.copy())).reshape(-1).view(np.uint8)
            image.steps[number] = step._replace(data=data)


def edit_blocks(
    image: Image, family: Family[Any], edit: Callable[[Any, Descriptor], tuple[Any, Descriptor]]
) -> None:
    """Replace each of a family's blocks and its descriptor by what `edit` returns for them."""
    for number, step in enumerate(image.steps):
        if isinstance(step, Enqueue) and step.descriptor.opcode == family.opcode:
            block, descriptor = edit(
                family.decode(step.block[: family.size_bytes]), step.descriptor
            )
            raw = family.encode(block, strict=False) + step.block[family.size_bytes :]
            image.steps[number] = Enqueue(step.core, descriptor, raw)
