"""Works out which work a host has waited for when it reads a core's completion words."""

from tilewire.families import queue
from tilewire.families.queue import ControlWord, State, StatusWord
from tilewire.staging import Endpoint
from tilewire_conformance.device.chip import Chip
from tilewire_conformance.device.clocks import Clock, join
from tilewire_conformance.device.core import Core
from tilewire_conformance.device.waits import control_address, status_address

_COUNT = control_address(ControlWord.COMPLETED_COUNT)
_TOKEN = control_address(ControlWord.COMPLETED_TOKEN)
_GROUP_DONE = control_address(ControlWord.GROUP_DONE)
_STATE = control_address(ControlWord.STATE)
_WRITER = queue.PROCESSORS.index("writer")
_WRITER_CURSOR = status_address(_WRITER, StatusWord.CURSOR)
_WRITER_STATE = status_address(_WRITER, StatusWord.STATE)


def learnt_by_reading(chip: Chip, core: Core | None, endpoint: Endpoint, addresses: range) -> Clock:
    """The vector clock of the work that these addresses, as they are now, show to be over.

    Reading the tail shows nothing, because the reader moves it before the writer has finished.
    """

    def shows(address: int, value: int | None) -> bool:
        is_read = address in addresses and address + 3 in addresses
        return is_read and chip.peek_word(endpoint, address) == value

    known: Clock = {}
    for address, (value, clock) in chip.signals.get(endpoint, {}).items():
        if shows(address, value):
            join(known, clock)
    if core is None:
        return known
    completion_words = {
        _COUNT: core.completed,
        _TOKEN: core.completed_token,
        _WRITER_CURSOR: core.completed,
        _STATE: State.EXIT,
        _WRITER_STATE: State.EXIT,
    }
    if any(shows(address, value) for address, value in completion_words.items()):
        join(known, core.clock_at(core.completed))
    elif core.group_done and shows(_GROUP_DONE, core.group_done):
        join(known, core.completions.reaching(core.group_done))
    return known
