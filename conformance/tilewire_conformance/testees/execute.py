"""The `python` testee's answers to requests that execute descriptors on the device model."""

from collections.abc import Mapping
from enum import Enum
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints
from urllib.parse import unquote

import numpy as np

from tilewire.catalog import Catalog
from tilewire.families.descriptor import Descriptor
from tilewire.layout import Family
from tilewire.staging import Endpoint, Image, Program
from tilewire.staging.image import Write, Zero
from tilewire.tiles import TileFormat
from tilewire_conformance.models import Models, open_device
from tilewire_conformance.precision import Precision
from tilewire_conformance.testees import wire


class _RequestValues(dict[str, str]):
    """A request's `key=value` pairs, or those under a prefix such as `steps.3.`."""

    def under(self, prefix: str) -> "_RequestValues":
        return _RequestValues(
            {k.removeprefix(prefix): v for k, v in self.items() if k.startswith(prefix)}
        )

    def each(self, key: str) -> list["_RequestValues"]:
        entries: dict[int, _RequestValues] = {}
        for name, value in self.under(f"{key}.").items():
            index, _, rest = name.partition(".")
            entries.setdefault(int(index), _RequestValues())[rest] = value
        return [entries[index] for index in range(len(entries))]

    def number(self, key: str) -> int:
        return wire.number(self[key])

    def numbers(self, key: str) -> list[int]:
        return [wire.number(item) for item in wire.items(self[key])]

    def endpoint(self, key: str = "at") -> Endpoint:
        x, y = self.numbers(key)
        return x, y


def execute(catalog: Catalog, values: Mapping[str, str]) -> dict[str, Any]:
    """Run a request, at fp32 unless it asks for another precision, and read the ranges back."""
    precision = Precision(values.get("precision", Precision.FP32))
    device = open_device(precision=precision, models=Models(catalog)).run(image_of(catalog, values))
    ranges = (
        device.read(r.endpoint(), r.number("address"), r.number("size_bytes"))
        for r in _RequestValues(values).each("read")
    )
    read = {str(index): data.tobytes().hex() for index, data in enumerate(ranges)}
    return {"precision": precision, "read": read}


def image_of(catalog: Catalog, values: Mapping[str, str]) -> Image:
    """Build the image that a request's programs and steps describe."""
    request, image = _RequestValues(values), Image()
    for entry in request.each("programs"):
        families = [catalog[name] for name in wire.items(entry["families"])]
        program = Program(
            unquote(entry["kind"]),
            {family: _build(family, entry.under(f"builds.{family.name}.")) for family in families},
            fidelity=entry.number("fidelity"),
            dst_format=TileFormat(entry["dst_format"]),
        )
        image.load(program, core=entry.endpoint("core"))
    for entry in request.each("steps"):
        _take_step(image, entry)
    return image


def _take_step(image: Image, step: _RequestValues) -> None:
    match step["do"]:
        case "write":
            data = np.frombuffer(bytes.fromhex(step["data"]), np.uint8)
            image.steps.append(Write(step.endpoint(), step.number("address"), data))
        case "zero":
            image.steps.append(
                Zero(step.endpoint(), step.number("address"), step.number("size_bytes"))
            )
        case "enqueue":
            block = np.array(step.numbers("block"), "<u4").tobytes()
            words = step.numbers("descriptor")
            if len(words) != len(Descriptor._fields):
                raise ValueError(f"a descriptor has 8 words, and this one has {len(words)}")
            image.send(step.endpoint(), Descriptor._make(words), block=block)
        case "await":
            image.wait([step.endpoint()])
        case other:
            raise ValueError(f"unknown step {other!r}")


def _build(family: Family[Any], given: Mapping[str, str]) -> Any:
    """A family's build from a request's values, or None if it gives none."""
    if family.build_type is None or not given:
        return None
    hints = get_type_hints(family.build_type)
    # A request leaves out what is None. An older one also lacks later values, which have defaults.
    unset = {name: None for name, hint in hints.items() if NoneType in get_args(hint)}
    values = {name: _typed(hint, given[name]) for name, hint in hints.items() if name in given}
    return family.build_type(**(unset | values))


def _typed(hint: Any, text: str) -> Any:
    """Parse one value of a build as the type that the build's field is annotated with."""
    if get_origin(hint) is tuple:
        return tuple(_typed(get_args(hint)[0], item) for item in wire.items(text))
    if get_args(hint):
        return _typed(get_args(hint)[0], text)
    is_text = issubclass(hint, str) or (issubclass(hint, Enum) and not text.isdigit())
    return hint(unquote(text) if is_text else wire.number(text))
