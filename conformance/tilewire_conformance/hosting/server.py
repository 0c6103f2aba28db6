"""The device's side of the host protocol: each request becomes a call on the device model."""

import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

from tilewire.catalog import Catalog
from tilewire.errors import InputError, TilewireError
from tilewire.families.queue import DRAM_BANK_BYTES
from tilewire.staging import Buffer
from tilewire_conformance.device import Device, Launch
from tilewire_conformance.hosting import wire
from tilewire_conformance.hosting.link import PeerGoneError, PeerSocket
from tilewire_conformance.hosting.wire import HostRequest, RequestVerb


class Server:
    """Answers one host's requests."""

    def __init__(self, link: PeerSocket, device: Device, catalog: Catalog):
        self.answered = 0
        self.last_request: HostRequest | None = None
        self.is_in_request = False
        """Whether part of a request has arrived, and the rest has not."""
        self._link, self._device, self._catalog = link, device, catalog
        self._names: set[str] = set()
        device.sanitizer.allows_undeclared = True

    def answer(self) -> bool:
        """Serve the next request. Return False if the host has hung up instead.

        A request that fails is answered with its cause, which is then raised here too.
        """
        try:
            magic = self._link.receive(len(wire.REQUEST_MAGIC))
        except PeerGoneError as error:
            self.is_in_request = error.received_bytes > 0
            return False
        try:
            request = self._receive(magic)
            began = time.monotonic()
            answer = self._perform(*request)
            self._link.deadline += time.monotonic() - began  # the model's time is not the host's
            self._reply(0, answer)
        except PeerGoneError:
            return False
        except TilewireError as error:
            with suppress(PeerGoneError, TimeoutError):
                self._reply(1, str(error).encode(errors="replace")[: wire.MOST_TEXT_BYTES])
            raise
        self.answered += 1
        return True

    def _receive(self, magic: bytearray) -> tuple[HostRequest, bytearray]:
        self.is_in_request = True
        if magic != wire.REQUEST_MAGIC:
            raise InputError(f"it starts with {bytes(magic)!r}, not with {wire.REQUEST_MAGIC!r}")
        request = self.last_request = HostRequest.unpack(self._link.receive(wire.REQUEST.size))
        payload = self._link.receive(0 if request.verb == RequestVerb.READ else request.size_bytes)
        self.is_in_request = False
        return request, payload

    def _perform(self, request: HostRequest, payload: bytearray) -> bytes | memoryview:
        device, (verb, endpoint, address, size_bytes) = self._device, request
        if verb == RequestVerb.READ:
            return device.read(endpoint, address, size_bytes).data
        if verb == RequestVerb.WRITE:
            device.write(endpoint, address, payload)
        elif verb == RequestVerb.LAUNCH:
            start = wire.unpack_launch(endpoint, bytes(payload), self._catalog)
            device.launch(endpoint, start.program, Launch.from_words(start.arguments))
        else:
            self._declare(wire.unpack_declaration(request, bytes(payload)))
        return b""

    def _declare(self, buffer: Buffer) -> None:
        """Declare a buffer. A name that is already taken gets a suffix such as `#3`."""
        if buffer.end > DRAM_BANK_BYTES:
            raise InputError(f"{buffer.name} ends at {buffer.end:#x}, past any bank's end")
        name = buffer.name
        if name in self._names:
            numbered = (f"{name}#{number}" for number in count(len(self._names) + 1))
            name = next(other for other in numbered if other not in self._names)
        self._names.add(name)
        self._device.declare(replace(buffer, name=name))

    def _reply(self, status: int, payload: bytes | memoryview) -> None:
        self._link.send(wire.REPLY_MAGIC + wire.REPLY.pack(status, len(payload)), payload)
