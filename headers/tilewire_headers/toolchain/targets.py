"""The machines for which a header can be read, and the compiler command for each."""

import importlib.util
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import InputError
from tilewire_headers.toolchain.driver import NoCompilerError

HOST = "host"
RV32 = "rv32"

FREESTANDING = Path(__file__).with_name("freestanding")
"""The few library headers that a cross target gets when it has no C library here."""

_TRIPLE = re.compile(r"[a-z][\w.]*(?:-[\w.]+){1,4}")
_RV32_TRIPLE = "riscv32-unknown-elf"
_RV32_FLAGS = ("-march=rv32im", "-mabi=ilp32")
_MACHINES = re.compile(
    r"__(x86_64|i386|aarch64|arm|powerpc64|powerpc|mips|s390x|sparc|xtensa|wasm32|AVR|MSP430)__"
)


class CompilerBuild(NamedTuple):
    """The compiler and target of one reading of a header."""

    target: str
    compiler: str
    """Its name and version, such as `gcc 12.2.0`."""
    machine: str
    """The processor that the compiler's own macros name, such as `x86_64`."""
    language: str

    def __str__(self) -> str:
        machine = f" ({self.machine})" if self.machine not in self.target else ""
        language = " as C++" if self.language == "c++" else ""
        return f"{self.target}{machine}{language} with {self.compiler}"


def describe_build(target: str, macros: Mapping[str, str]) -> CompilerBuild:
    """Identify the compiler and the machine from the macros that the compiler predefines."""
    if "__clang__" in macros:
        name, parts = "clang", ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    else:
        name, parts = "gcc", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    machines = [match[1] for macro in macros if (match := _MACHINES.fullmatch(macro))]
    if "__riscv_xlen" in macros:
        machines = [f"riscv{macros['__riscv_xlen']}"]
    return CompilerBuild(
        target,
        f"{name} {'.'.join(macros.get(part, '?') for part in parts)}",
        max(machines, key=len, default=""),
        "c++" if "__cplusplus" in macros else "c",
    )


def check_target(name: str) -> str:
    """Return `name` if it has the form of a target. Only a compiler can tell if it exists."""
    if name not in (HOST, RV32) and not _TRIPLE.fullmatch(name):
        raise InputError(
            f"unknown target {name!r}; expected {HOST}, {RV32} or a compiler's triple, "
            "such as aarch64-linux-gnu"
        )
    return name


def cross_command(target: str, compiler: Sequence[str], flags: Sequence[str]) -> list[str]:
    """The command that compiles for `target`, given the user's compiler and flags.

    It uses the user's compiler if that can build for the target, else the target's own GCC,
    else Clang, else the Clang inside the ziglang wheel.
    """
    triple = _RV32_TRIPLE if check_target(target) == RV32 else target
    # The host's -m64 would make Clang switch to the target's 64-bit sibling.
    flags = [flag for flag in flags if flag not in ("-m32", "-m64")]
    if target == RV32:
        flags = [*_RV32_FLAGS, *flags]
    names = [Path(word).name for word in compiler if not word.startswith("-")]
    if any("clang" in name for name in names):
        clang = list(compiler)
    elif any(name.startswith("riscv" if target == RV32 else f"{triple}-") for name in names):
        return [*compiler, *flags]
    elif target != RV32 and shutil.which(f"{triple}-gcc"):
        return [f"{triple}-gcc", *flags]
    else:
        clang = _any_clang(target)
    if not any(flag.startswith(("--sysroot", "-isysroot")) for flag in flags):
        # Clang would search this machine's C library, whose types are not the target's.
        flags = ["-ffreestanding", "-nostdlibinc", *flags]
    return [*clang, f"--target={triple}", "-Qunused-arguments", *flags]


def _any_clang(target: str) -> list[str]:
    if shutil.which("clang"):
        return ["clang"]
    wheel = importlib.util.find_spec("ziglang")
    if wheel and wheel.origin:
        folder = Path(wheel.origin).parent
        return [str(folder / "zig"), "clang", "-isystem", str(folder / "lib" / "include")]
    raise NoCompilerError(
        f"no compiler for the target {target}; install clang, or run `pip install ziglang`"
    )
