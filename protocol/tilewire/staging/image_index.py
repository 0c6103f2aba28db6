"""An image's `image.json`: its programs, buffers and steps, to JSON and back."""

from dataclasses import replace
from enum import Enum
from typing import Any, get_args, get_type_hints

import numpy as np

from tilewire.catalog import Catalog
from tilewire.documents import StoredFormat
from tilewire.errors import InputError
from tilewire.families import descriptor as descriptors
from tilewire.families.queue import COORDINATE_LIMIT
from tilewire.formats.words import Bytes
from tilewire.layout import Family
from tilewire.staging.buffer import Buffer, Endpoint
from tilewire.staging.image import (
    Advance,
    Await,
    Declare,
    Enqueue,
    Image,
    Read,
    Start,
    Step,
    Write,
    Zero,
)
from tilewire.staging.program import Program
from tilewire.tiles import TileFormat

FORMAT = StoredFormat("tilewire-image", 2)
_WORD_LIMIT = 1 << 32
_LAUNCH_WORDS = 10


def describe_image(image: Image) -> dict[str, Any]:
    """An image's index as JSON. A write's `offset` counts the bytes of the writes before it."""
    steps, offset = [], 0
    for step in image.steps:
        steps.append(_step_json(step, offset))
        offset += step.data.size if isinstance(step, Write) else 0
    if image.is_recording:
        return FORMAT.stamped(recording=steps)
    # Version 2 adds only recordings, so any other image stays open to older releases.
    return FORMAT._replace(version=1).stamped(
        capacity=image.capacity,
        programs=[_program_json(*loaded) for loaded in image.programs.items()],
        buffers=[_buffer_json(buffer) for buffer in image.buffers.values()],
        steps=steps,
    )


def _program_json(core: Endpoint, program: Program) -> dict[str, Any]:
    return {
        "core": core,
        "kind": program.kind,
        "builds": {
            family.name: None if build is None else build._asdict()
            for family, build in program.builds.items()
        },
        "fidelity": int(program.fidelity),
        "dst_format": program.dst_format,
    }


def _buffer_json(buffer: Buffer) -> dict[str, Any]:
    return {
        "name": buffer.name,
        "at": buffer.endpoint,
        "address": buffer.address,
        "size_bytes": buffer.size_bytes,
        "tile_format": buffer.tile_format,
        "shape": buffer.shape,
        "column_major": buffer.column_major,
    }


def _step_json(step: Step, offset: int) -> dict[str, Any]:
    match step:
        case Write(at, address, data):
            place = {"at": at, "address": address, "size_bytes": data.size}
            return {"do": "write", **place, "offset": offset}
        case Zero(at, address, size_bytes):
            return {"do": "zero", "at": at, "address": address, "size_bytes": size_bytes}
        case Enqueue(core, descriptor, block):
            words = np.frombuffer(block, "<u4").tolist()
            return {"do": "enqueue", "at": core, "descriptor": list(descriptor), "block": words}
        case Await(cores):
            return {"do": "await", "cores": cores}
        case Read(at, address, size_bytes, never_changes):
            do = "poll-in-vain" if never_changes else "read"
            return {"do": do, "at": at, "address": address, "size_bytes": size_bytes}
        case Declare(buffer):
            return {"do": "declare", **_buffer_json(buffer)}
        case Start(core, program, arguments):
            return {"do": "launch", **_program_json(core, program), "arguments": arguments}
        case Advance(core, times_out):
            return {"do": "time-out" if times_out else "step", "core": core}


class IndexReader:
    """Builds an image from an untrusted `image.json`, checking every entry."""

    def __init__(self, name: str, data: Bytes, catalog: Catalog):
        self._name, self._data, self._catalog = name, data, catalog

    def image(self, index: dict[str, Any]) -> Image:
        """The image, or an `InputError` that names the entry at fault."""
        parts = {
            "programs": self._add_program,
            "buffers": self._add_buffer,
            "steps": self._add_step,
        }
        place = "capacity"
        try:
            if "recording" in index:
                image, parts = Image(), {"recording": self._add_recorded_step}
                image.is_recording = True
            else:
                image = Image(capacity=_word(index[place]))
            for key, read in parts.items():
                place = key
                for number, entry in enumerate(_typed(index[key], list)):
                    place = f"{key}[{number}]"
                    read(image, _typed(entry, dict))
        except KeyError as error:
            raise InputError(f"{self._name}: {place}: {error} is missing") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{self._name}: {place}: {error}") from error
        return image

    def _add_program(self, image: Image, entry: dict[str, Any]) -> None:
        image.load(self._program(entry), core=_endpoint(entry["core"]))

    def _program(self, entry: dict[str, Any]) -> Program:
        listed = _typed(entry["builds"], dict).items()
        families = [(self._catalog[name], fields) for name, fields in listed]
        return Program(
            _typed(entry["kind"], str),
            {family: _build(family, fields) for family, fields in families},
            fidelity=_word(entry["fidelity"]),
            dst_format=TileFormat(entry["dst_format"]),
        )

    def _add_buffer(self, image: Image, entry: dict[str, Any]) -> None:
        name, size_bytes = _typed(entry["name"], str), _word(entry["size_bytes"])
        if name in image.buffers:
            raise InputError(f"a second buffer is called {name}")
        where: dict[str, Any] = {"at": _endpoint(entry["at"]), "address": _word(entry["address"])}
        if entry["tile_format"] is None:
            image.allocate_bytes(name, size_bytes, **where)
            return
        if entry["shape"] is None:  # tiles whose arrangement the host did not declare
            plain = image.allocate_bytes(name, size_bytes, **where)
            image.buffers[name] = replace(plain, tile_format=TileFormat(entry["tile_format"]))
            return
        where["column_major"] = _typed(entry["column_major"], bool)
        buffer = image.allocate(name, _words(entry["shape"]), entry["tile_format"], **where)
        if buffer.size_bytes != size_bytes:
            raise InputError(f"its shape takes {buffer.size_bytes} bytes, not {size_bytes}")

    def _add_step(self, image: Image, entry: dict[str, Any]) -> None:
        match entry["do"]:
            case "write":
                at, address, size_bytes = _span(entry)
                offset = _typed(entry["offset"], int)
                if not 0 <= offset <= self._data.size - size_bytes:
                    raise InputError(f"its bytes are not within the {self._data.size} of data.bin")
                image.steps.append(Write(at, address, self._data[offset : offset + size_bytes]))
            case "zero":
                image.steps.append(Zero(*_span(entry)))
            case "enqueue":
                descriptor = descriptors.FAMILY.from_words(_words(entry["descriptor"]))
                block = np.array(_words(entry["block"]), "<u4").tobytes()
                image.send(_endpoint(entry["at"]), descriptor, block=block)
            case "await":
                image.wait(map(_endpoint, _typed(entry["cores"], list)))
            case other:
                raise InputError(f"unknown step {other!r}")

    def _add_recorded_step(self, image: Image, entry: dict[str, Any]) -> None:
        match do := entry["do"]:
            case "read" | "poll-in-vain":
                image.steps.append(Read(*_span(entry), never_changes=do != "read"))
            case "step" | "time-out":
                image.steps.append(Advance(_endpoint(entry["core"]), times_out=do != "step"))
            case "launch":
                if len(arguments := tuple(_words(entry["arguments"]))) != _LAUNCH_WORDS:
                    raise InputError(f"expected {_LAUNCH_WORDS} arguments, got {len(arguments)}")
                image.steps.append(Start(_endpoint(entry["core"]), self._program(entry), arguments))
            case "declare":
                # A host may declare the same memory twice, which one image would refuse as an
                # overlap. So each declaration is checked in an empty image.
                alone = Image()
                self._add_buffer(alone, entry)
                if (name := entry["name"]) in image.buffers:
                    raise InputError(f"a second buffer is called {name}")
                image.buffers[name] = alone.buffers[name]
                image.steps.append(Declare(alone.buffers[name]))
            case _:
                self._add_step(image, entry)


def _build(family: Family[Any], fields: Any) -> Any:
    if fields is None or family.build_type is None:
        return family.resolve_build(fields)
    hints, build = get_type_hints(family.build_type), {}
    for name, value in _typed(fields, dict).items():
        if name not in hints:
            raise InputError(f"a build of {family.name} has no {name!r}")
        build[name] = _build_value(hints[name], value)
    return family.build_type(**build)


def _build_value(hint: Any, value: Any) -> Any:
    kinds = get_args(hint) or (hint,)
    if value is None and type(None) in kinds:
        return None
    if isinstance(value, list) and "tuple" in str(hint):
        return tuple(_build_value(kinds[0], item) for item in value)
    if isinstance(kinds[0], type) and issubclass(kinds[0], Enum):
        return kinds[0](value)
    if kinds[0] in (int, bool):
        return value if isinstance(value, bool) else _word(value)
    return _typed(value, kinds[0])


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise InputError(f"expected {kind.__name__}, got {value!r:.40}")
    return value


def _word(value: Any) -> int:
    if not 0 <= _typed(value, int) < _WORD_LIMIT:
        raise InputError(f"{value} does not fit 32 bits")
    return int(value)


def _words(values: Any) -> list[int]:
    return [_word(value) for value in _typed(values, list)]


def _endpoint(value: Any) -> Endpoint:
    if len(coordinates := _words(value)) != 2 or max(coordinates) >= COORDINATE_LIMIT:
        raise InputError(f"expected [x, y] below {COORDINATE_LIMIT}, got {value!r:.40}")
    return coordinates[0], coordinates[1]


def _span(entry: dict[str, Any]) -> tuple[Endpoint, int, int]:
    return _endpoint(entry["at"]), _word(entry["address"]), _word(entry["size_bytes"])
