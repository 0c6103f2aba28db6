"""Run a bare RV32IM program under Unicorn, with stdin, stdout and exit as its only system calls.

It is a script, so that the runner can time it out and kill it like any other testee.
"""

import os
import struct
import sys
from pathlib import Path
from typing import Any

import unicorn
from unicorn import riscv_const as registers

_READ, _WRITE, _EXIT = 63, 64, 93
_ENVIRONMENT_CALLS = (8, 11)  # from user mode and from machine mode
_LOADABLE = 1
_PAGE_BYTES = 4096
_STACK_BASE, _STACK_BYTES = 0x7000_0000, 1 << 20


def _load(machine: Any, image: bytes) -> int:
    """Map an ELF file's segments, and give its entry point."""
    entry, table = struct.unpack_from("<II", image, 24)
    entry_bytes, count = struct.unpack_from("<HH", image, 42)
    rows = [struct.unpack_from("<6I", image, table + n * entry_bytes) for n in range(count)]
    segments = [row[1:] for row in rows if row[0] == _LOADABLE]
    # Page 0 stays unmapped, so that a null pointer faults.
    start = min(address for _, address, _, _, _ in segments) // _PAGE_BYTES * _PAGE_BYTES
    end = max(address + size for _, address, _, _, size in segments)
    machine.mem_map(start, -(-(end - start) // _PAGE_BYTES) * _PAGE_BYTES)
    for offset, address, _, stored, _ in segments:
        machine.mem_write(address, image[offset : offset + stored])
    return int(entry)


def _trap(machine: Any, cause: int, _user: object) -> None:
    call, status, address, size = (
        machine.reg_read(getattr(registers, f"UC_RISCV_REG_A{n}")) for n in (7, 0, 1, 2)
    )
    if cause not in _ENVIRONMENT_CALLS:
        at = machine.reg_read(registers.UC_RISCV_REG_PC)
        print(
            f"RV32 trap {cause} near {at:#x}: undefined behaviour or a bad instruction",
            file=sys.stderr,
        )
        os._exit(1)
    if call == _READ:
        data = os.read(0, size)
        machine.mem_write(address, data)
        machine.reg_write(registers.UC_RISCV_REG_A0, len(data))
    elif call == _WRITE:
        sys.stdout.buffer.write(machine.mem_read(address, size))
        sys.stdout.buffer.flush()
    else:
        os._exit(status if call == _EXIT else 1)


def main(path: str) -> None:
    """Run the program to its end."""
    machine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
    entry = _load(machine, Path(path).read_bytes())
    machine.mem_map(_STACK_BASE, _STACK_BYTES)
    machine.reg_write(registers.UC_RISCV_REG_SP, _STACK_BASE + _STACK_BYTES - 16)
    machine.hook_add(unicorn.UC_HOOK_INTR, _trap)
    try:
        machine.emu_start(entry, 0)
    except unicorn.UcError as error:
        sys.exit(f"RV32 fault at {machine.reg_read(registers.UC_RISCV_REG_PC):#x}: {error}")


if __name__ == "__main__":
    main(sys.argv[1])
