"""`Testee`, the interface through which vectors are put to any implementation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

from tilewire_conformance.testees import wire


class Testee(ABC):
    """An implementation that answers one request at a time. Use it in a `with` block."""

    __test__ = False  # its name would make pytest try to collect it

    def __init__(self, name: str, notes: tuple[str, ...] = ()):
        self.name = name
        self.notes = notes
        """For the report: what it was built from, and how."""
        self._requests = 0

    def ask(self, kind: str, family: str, request: Mapping[str, Any]) -> wire.Reply:
        """Send one request and parse the reply. After a breakdown, the next one restarts it."""
        self._requests += 1
        try:
            reply = self.exchange(wire.line(self._requests, kind, family, values=request))
            return wire.parse_answer(reply, self._requests)
        except BaseException:
            self.stop()
            raise

    @abstractmethod
    def exchange(self, request: str) -> str:
        """Send one line, and return the line that answers it."""

    @abstractmethod
    def stop(self) -> None:
        """Kill the testee's process, if it has one."""

    def close(self) -> None:
        """Let the testee exit, and then stop it."""
        self.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
