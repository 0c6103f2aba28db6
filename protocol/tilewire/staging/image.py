"""A memory image: programs, allocations, and everything that the host does, in order."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewire.errors import InputError
from tilewire.families import descriptor as descriptors
from tilewire.families.descriptor import Descriptor
from tilewire.families.queue import COORDINATE_LIMIT
from tilewire.formats.tiles import TileData, as_format
from tilewire.formats.words import Bytes
from tilewire.layout import Family, RefusedError
from tilewire.staging.allocator import BANKS, CORES, Allocator
from tilewire.staging.buffer import Buffer, Endpoint, as_bytes, tile_grid
from tilewire.staging.program import Program
from tilewire.tiles import TileFormat


class Write(NamedTuple):
    """The host writes bytes to a bank or to a core's L1."""

    endpoint: Endpoint
    address: int
    data: Bytes


class Zero(NamedTuple):
    """The host clears a range."""

    endpoint: Endpoint
    address: int
    size_bytes: int


class Enqueue(NamedTuple):
    """The host publishes a descriptor, with its own token.

    If there is a `block`, the host puts it in free parameter slots and points `a0` at it.
    """

    core: Endpoint
    descriptor: Descriptor
    block: bytes = b""


class Await(NamedTuple):
    """The host waits until these cores have completed all that they were sent."""

    cores: tuple[Endpoint, ...]


class Read(NamedTuple):
    """In a recording, the host reads bytes, or with `never_changes` polls them and gives up."""

    endpoint: Endpoint
    address: int
    size_bytes: int
    never_changes: bool = False


class Declare(NamedTuple):
    """In a recording, the host tells the sanitizer of an allocation."""

    buffer: Buffer


class Start(NamedTuple):
    """In a recording, the host launches a program with its ten runtime arguments."""

    core: Endpoint
    program: Program
    arguments: tuple[int, ...]


class Advance(NamedTuple):
    """In a recording, a core runs for one descriptor, or its spin limit runs out."""

    core: Endpoint
    times_out: bool = False


Step = Write | Zero | Enqueue | Await | Read | Declare | Start | Advance


def checked_capacity(capacity: int) -> int:
    """Return a ring's capacity, or refuse one that is not a power of two from 2."""
    if not 2 <= capacity < 1 << 32 or capacity & (capacity - 1):
        raise InputError(f"a ring's capacity is a power of two from 2, got {capacity}")
    return capacity


class Image:
    """What stagers build and the device model runs. Stagers compose by sharing one image."""

    def __init__(self, *, capacity: int = 16) -> None:
        self.capacity = checked_capacity(capacity)
        """The length of each core's ring."""
        self.programs: dict[Endpoint, Program] = {}
        self.buffers: dict[str, Buffer] = {}
        self.steps: list[Step] = []
        self.is_recording = False
        """Whether the steps were recorded from a run, and so include launches and allocations."""
        self._allocators: dict[Endpoint, Allocator] = {}
        self._pools: dict[Endpoint, Hashable] = {}
        self._name_clashes: Counter[str] = Counter()
        self._busy: dict[Endpoint, None] = {}
        """The cores with work that has not been awaited, as an ordered set."""

    def load(self, program: Program, *, core: Endpoint | None = None) -> Endpoint:
        """Load a program on a core that has none, by default the next one."""
        taken = self.programs.keys() | self._allocators.keys()
        core = core or next((free for free in CORES if free not in taken), None)
        if core is None:
            raise InputError(f"no core is left for program {program.kind}: there are {len(CORES)}")
        if core in taken or not all(0 <= axis < COORDINATE_LIMIT for axis in core):
            raise InputError(f"{core} is not a free core")
        self.programs[core] = program
        return core

    def cores_for(
        self, program: Program, count: int = 1, *, pool: Hashable = None
    ) -> list[Endpoint]:
        """Return `count` cores that run this program, and load it on more if too few do.

        Only calls with the same `pool` share cores. Give work a pool of its own if it leaves a
        circular buffer at a page from which the program's other work cannot start.
        """
        loaded = [core for core, other in self.programs.items() if other == program]
        cores = [core for core in loaded if self._pools.get(core) == pool][:count]
        cores += [self.load(program) for _ in range(count - len(cores))]
        self._pools.update(dict.fromkeys(cores, pool))
        return cores

    def allocate(
        self,
        name: str,
        shape: Sequence[int],
        tile_format: TileFormat | str,
        *,
        at: Endpoint = BANKS[0],
        address: int | None = None,
        column_major: bool = False,
        zero: bool = False,
    ) -> Buffer:
        """Allocate a tensor [..., rows, columns] in a bank, or in the L1 of a loaded core.

        A name that is taken gets a suffix. Unless `zero`, the bytes count as never written.
        """
        tile_format = as_format(tile_format)
        size_bytes = prod(tile_grid(shape)) * tile_format.size_bytes
        layout = (tile_format, tuple(map(int, shape)), column_major)
        return self._place(name, size_bytes, at, address, zero, layout)

    def allocate_bytes(
        self,
        name: str,
        size_bytes: int,
        *,
        at: Endpoint = BANKS[0],
        address: int | None = None,
        zero: bool = False,
    ) -> Buffer:
        """Allocate plain bytes, for anything that is not tiles."""
        return self._place(name, size_bytes, at, address, zero, ())

    def upload(
        self, name: str, values: ArrayLike, tile_format: TileFormat | str, **where: Any
    ) -> Buffer:
        """Allocate a tensor and write `values` to it. `where` takes the keywords of `allocate`."""
        buffer = self.allocate(name, np.shape(values), tile_format, **where)
        self.write(buffer, values)
        return buffer

    def upload_bytes(self, name: str, data: TileData, **where: Any) -> Buffer:
        """Allocate bytes and write `data` there. `where` takes `allocate_bytes`'s keywords."""
        buffer = self.allocate_bytes(name, as_bytes(data).size, **where)
        self.write_bytes(buffer, data)
        return buffer

    def write(self, buffer: Buffer, values: ArrayLike) -> None:
        """Write a whole tensor."""
        self.steps.append(Write(buffer.endpoint, buffer.address, buffer.pack(values)))

    def write_bytes(self, buffer: Buffer, data: TileData, *, offset: int = 0) -> None:
        """Write some of a buffer's bytes."""
        raw = as_bytes(data).copy()
        self.steps.append(Write(buffer.endpoint, buffer.part(offset, raw.size).address, raw))

    def uploaded(self, buffer: Buffer) -> NDArray[np.float32]:
        """The values, as stored, that the host last wrote over all of a tensor."""
        extent = (buffer.endpoint, buffer.address, buffer.size_bytes)
        for step in reversed(self.steps):
            if isinstance(step, Write) and (step.endpoint, step.address, step.data.size) == extent:
                return buffer.unpack(step.data)
        raise InputError(f"the host has not written all of {buffer.name}")

    def enqueue(
        self,
        core: Endpoint,
        family: Family[Any],
        block: Any,
        *,
        extension: bytes = b"",
        strict: bool = True,
        **arguments: int,
    ) -> None:
        """Send a block to a core. Unless `strict` is off, every rule must hold for its program.

        `arguments` are the descriptor's words a1 to a5. `extension` follows the block in L1.
        """
        descriptor = descriptors.FAMILY.make({"opcode": family.opcode, **arguments})
        raw = family.encode(block, strict=False)
        if strict:
            program = self._program(core)
            if family not in program.builds:
                raise InputError(f"core {core} runs {program.kind}, which has no {family.name}")
            if problems := program.problems(family, block, descriptor):
                raise RefusedError(f"this {family.name} block", problems)
        self.send(core, descriptor, block=raw + extension)

    def send(self, core: Endpoint, descriptor: Descriptor, *, block: bytes = b"") -> None:
        """Send any descriptor as it is, such as one of the opcodes that have no block."""
        self._program(core)
        if len(block) % 4:
            raise InputError(f"a block is whole words, got {len(block)} bytes")
        self.steps.append(Enqueue(core, descriptor, block))
        self._busy[core] = None

    def wait(self, cores: Iterable[Endpoint] | None = None) -> None:
        """Have the host wait for these cores, by default for every one that has work."""
        awaited = tuple(self._busy if cores is None else cores)
        for core in awaited:
            self._program(core)
            self._busy.pop(core, None)
        if awaited:
            self.steps.append(Await(awaited))

    def _program(self, core: Endpoint) -> Program:
        if core not in self.programs:
            raise InputError(f"no program is loaded on {core}")
        return self.programs[core]

    def _place(
        self,
        name: str,
        size_bytes: int,
        at: Endpoint,
        address: int | None,
        zero: bool,
        layout: tuple[Any, ...],
    ) -> Buffer:
        if at not in self._allocators:
            self._allocators[at] = Allocator(at, is_core=at in self.programs)
        allocator, unique = self._allocators[at], name
        while unique in self.buffers:
            self._name_clashes[name] += 1
            unique = f"{name}#{self._name_clashes[name] + 1}"
        start = allocator.next_address(size_bytes) if address is None else address
        buffer = Buffer(unique, *at, int(start), int(size_bytes), *layout)
        allocator.take(buffer)
        self.buffers[unique] = buffer
        if zero:
            self.steps.append(Zero(at, buffer.address, buffer.size_bytes))
        return buffer
