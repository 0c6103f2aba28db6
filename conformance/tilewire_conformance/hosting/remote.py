"""The host's side of the host protocol, for a device that another program serves."""

import numpy as np

from tilewire.errors import CannotCheckError
from tilewire.formats.words import Bytes
from tilewire.staging import Buffer, Endpoint
from tilewire.staging.image import Start
from tilewire_conformance.hosting import wire
from tilewire_conformance.hosting.link import PeerGoneError, PeerSocket, describe_exit
from tilewire_conformance.hosting.wire import MOST_DATA_BYTES, HostRequest, RequestVerb

_GOODBYE_SECONDS = 2.0


class RemoteDevice:
    """A device behind the host protocol. A broken exchange raises `CannotCheckError`."""

    def __init__(self, link: PeerSocket, timeout_seconds: float):
        self._link, self.timeout_seconds = link, timeout_seconds

    def read(self, endpoint: Endpoint, address: int, size_bytes: int) -> Bytes:
        """Read some bytes, in as many requests as their size needs."""
        data = bytearray()
        for done in range(0, size_bytes, MOST_DATA_BYTES):
            part_bytes = min(size_bytes - done, MOST_DATA_BYTES)
            data += self._exchange(
                HostRequest(RequestVerb.READ, endpoint, address + done, part_bytes), b""
            )
        return np.frombuffer(data, np.uint8)

    def write(self, endpoint: Endpoint, address: int, data: Bytes) -> None:
        """Write some bytes, in as many requests as their size needs."""
        for done in range(0, data.size, MOST_DATA_BYTES):
            part = data[done : done + MOST_DATA_BYTES]
            self._send(RequestVerb.WRITE, endpoint, address + done, part.data)

    def launch(self, start: Start) -> None:
        """Start a program."""
        self._send(RequestVerb.LAUNCH, start.core, 0, wire.pack_launch(start))

    def declare(self, buffer: Buffer) -> None:
        """Tell the device of an allocation."""
        self._send(
            RequestVerb.DECLARE, buffer.endpoint, buffer.address, wire.pack_declaration(buffer)
        )

    def close(self) -> None:
        """Hang up, and give the program a moment to release what it holds."""
        self._link.hang_up(_GOODBYE_SECONDS)

    def _send(
        self, verb: RequestVerb, endpoint: Endpoint, address: int, data: bytes | memoryview
    ) -> None:
        self._exchange(HostRequest(verb, endpoint, address, len(data)), data)

    def _exchange(self, request: HostRequest, payload: bytes | memoryview) -> bytearray:
        self._link.allow(self.timeout_seconds)
        try:
            self._link.send(request.pack(), payload)
            return self._receive_reply(request)
        except TimeoutError:
            cause = f"gave no answer within {self.timeout_seconds:g} s to"
        except PeerGoneError:
            status = self._link.hang_up(_GOODBYE_SECONDS)
            ending = "closed the socket" if status is None else describe_exit(status)
            cause = f"{ending} before it answered"
        raise CannotCheckError(f"the device program {cause} {request}")

    def _receive_reply(self, request: HostRequest) -> bytearray:
        expected_bytes = request.size_bytes if request.verb == RequestVerb.READ else 0
        if (magic := bytes(self._link.receive(len(wire.REPLY_MAGIC)))) != wire.REPLY_MAGIC:
            cause = f"a reply that starts with {magic!r}, not with {wire.REPLY_MAGIC!r}"
        else:
            status, size_bytes = wire.REPLY.unpack(self._link.receive(wire.REPLY.size))
            if (status, size_bytes) == (0, expected_bytes):
                return self._link.receive(size_bytes)
            cause = f"{size_bytes} bytes, not {expected_bytes}"
            if status:
                text = self._link.receive(min(size_bytes, wire.MOST_TEXT_BYTES))
                cause = f"an error: {text.decode(errors='backslashreplace')}"
        raise CannotCheckError(f"the device program answered {request} with {cause}")
