"""The messages of the host protocol, version 1. docs/foundry/hosts.md is its specification."""

import struct
from enum import Enum, IntEnum
from typing import Any, NamedTuple

from tilewire.catalog import Catalog
from tilewire.errors import InputError
from tilewire.formats.tiles import as_format
from tilewire.staging import Buffer, Endpoint, Program
from tilewire.staging.image import Start

SOCKET_VARIABLE = "TILEWIRE_FD"
REQUEST_MAGIC, REPLY_MAGIC = b"TWH1", b"TWD1"
REQUEST = struct.Struct("<IIIQI")
"""After the magic: the verb, x, y, the address and the size."""
REPLY = struct.Struct("<II")
"""After the magic: the status (0 for success, 1 for an error) and the payload's size."""
MOST_DATA_BYTES = 1 << 26
MOST_TEXT_BYTES = 4096
_LAUNCH_WORDS = struct.Struct("<10I")


class RequestVerb(IntEnum):
    """The operation that a request asks for."""

    READ = 1
    WRITE = 2
    LAUNCH = 3
    DECLARE = 4


class HostRequest(NamedTuple):
    """A request's header. A payload of `size_bytes` follows it, unless it is a read."""

    verb: RequestVerb
    endpoint: Endpoint
    address: int
    size_bytes: int

    def __str__(self) -> str:
        verb = self.verb.name.lower()
        if self.verb == RequestVerb.LAUNCH:
            return f"a launch on {self.endpoint}"
        size = "" if self.verb == RequestVerb.DECLARE else f" of {self.size_bytes} bytes"
        return f"a {verb}{size} at {self.address:#x} of {self.endpoint}"

    def pack(self) -> bytes:
        """The header's bytes, starting with the magic."""
        return REQUEST_MAGIC + REQUEST.pack(
            self.verb, *self.endpoint, self.address, self.size_bytes
        )

    @staticmethod
    def unpack(raw: bytes | bytearray) -> "HostRequest":
        """Parse the bytes of a header that follow the magic."""
        verb, x, y, address, size_bytes = REQUEST.unpack(raw)
        if verb not in tuple(RequestVerb):
            raise InputError(f"the verb is {verb}, and the protocol has 1 to {max(RequestVerb):d}")
        request = HostRequest(RequestVerb(verb), (x, y), address, size_bytes)
        limit = (
            MOST_DATA_BYTES if verb in (RequestVerb.READ, RequestVerb.WRITE) else MOST_TEXT_BYTES
        )
        if size_bytes > limit:
            raise InputError(f"its size is {size_bytes}, over the limit of {limit} for its verb")
        return request


def pack_launch(start: Start) -> bytes:
    """The payload of a launch."""
    program, words = start.program, [start.program.kind]
    for family, build in program.builds.items():
        fields = build._asdict().items() if build else ()
        settings = [f"{name}={_setting_text(value)}" for name, value in fields if value is not None]
        words.append(f"{family.name}:{','.join(settings)}")
    words += [f"fidelity={int(program.fidelity)}", f"dst_format={program.dst_format}"]
    return _LAUNCH_WORDS.pack(*start.arguments) + " ".join(words).encode()


def unpack_launch(core: Endpoint, payload: bytes, catalog: Catalog) -> Start:
    """Parse a launch: ten words, then a program such as `memory embedding:bf16 kv-append:bf16`."""
    text = _decode_text(payload[_LAUNCH_WORDS.size :])
    kinds, builds, settings = [], {}, {"fidelity": "4", "dst_format": "fp32"}
    for word in text.split():
        name, colon, build = word.partition(":")
        setting, equals, value = word.partition("=")
        if colon:
            builds[catalog[name]] = build or None
        elif equals and setting in settings:
            settings[setting] = value
        else:
            kinds.append(word)
    if builds and not kinds:  # the program takes its first family's name
        kinds = [next(iter(builds)).base_name]
    if len(kinds) != 1 or "=" in kinds[0] or settings["fidelity"] not in ("1", "2", "3", "4"):
        raise InputError(
            "expected ten words and then a program as [KIND] [FAMILY:BUILD]... [fidelity=1..4] "
            f"[dst_format=FORMAT], got the program {text!r:.200}"
        )
    if not builds and catalog.knows(kinds[0]):
        raise InputError(f"the program {kinds[0]} names no family; write {kinds[0]}:BUILD")
    fidelity, dst_format = int(settings["fidelity"]), as_format(settings["dst_format"])
    program = Program(kinds[0], builds, fidelity=fidelity, dst_format=dst_format)
    return Start(core, program, _LAUNCH_WORDS.unpack_from(payload))


def pack_declaration(buffer: Buffer) -> bytes:
    """The payload that declares a buffer. Its name is cut to fit."""
    text = f"{buffer.size_bytes} {buffer.tile_format or 'bytes'} {buffer.name[:256]}"
    return text.encode(errors="backslashreplace")


def unpack_declaration(request: HostRequest, payload: bytes) -> Buffer:
    """Parse a declaration, such as `4096 fp32 state`, into its buffer."""
    words = _decode_text(payload).split(" ", 2)
    if len(words) != 3 or not (words[0].isdecimal() and int(words[0]) and words[2]):
        raise InputError(f"expected a size above 0, a format and a name, got {payload!r:.100}")
    size, tile_format, name = words
    tiles = None if tile_format == "bytes" else as_format(tile_format)
    return Buffer(name, *request.endpoint, request.address, int(size), tiles)


def _decode_text(payload: bytes) -> str:
    return payload.decode(errors="backslashreplace")


def _setting_text(value: Any) -> str:
    return value.name.lower() if isinstance(value, Enum) else str(value).lower()
