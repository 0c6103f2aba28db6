"""Compiles the `c`, `cpp`, `rv32` and `rust` testees, each into a command that can be run."""

import atexit
import importlib.util
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.errors import CannotCheckError
from tilewire.files import bundled
from tilewire.layout import Family
from tilewire_conformance.testees.providers import generated_c, generated_rust
from tilewire_conformance.testees.real import RealHeader, RealUnit
from tilewire_headers.generate import c_header, c_header_name, rust_crate
from tilewire_headers.generate.formulas import computations
from tilewire_headers.reader import Options, read_header
from tilewire_headers.toolchain.driver import build, find_compiler

_SANITIZERS = (
    ("-fsanitize=undefined", "-fno-sanitize-recover=all"),
    ("-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"),
)
_RV32 = (
    "-target",
    "riscv32-freestanding",
    "-mcpu=generic_rv32+m",
    "-ffreestanding",
    "-nostdlib",
    "-g0",
)


class Built(NamedTuple):
    """A compiled testee: its command, and notes for the report on how it was built."""

    command: list[str]
    notes: tuple[str, ...]


class _Toolchain(NamedTuple):
    command: tuple[str, ...]
    language: str
    platform: str
    note: str


@cache
def _build_root() -> Path:
    """The temporary folder for all builds. It is removed at exit, so no build can be stale."""
    folder = tempfile.mkdtemp(prefix="tilewire-testee-")
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # not in a forked worker
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def _fresh_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_build_root()))


def _sources(language: str) -> Path:
    return bundled("tilewire_conformance", "testees") / language


@cache
def _native_toolchain(command: tuple[str, ...], language: str) -> _Toolchain:
    """The toolchain for a native compiler, with UBSan if a probe builds and runs with it."""
    probe = _fresh_folder() / "probe.c"
    probe.write_text("int main(int count, char **words) { return (count << 1) - 2 + !words; }\n")
    for flags in _SANITIZERS:
        try:
            build([*command, *flags, "-x", language, probe, "-o", probe.with_suffix("")], "")
            build([probe.with_suffix("")], "")
        except CannotCheckError:
            continue
        return _Toolchain(
            (*command, *flags), language, "hosted.c", f"{shlex.join(command)}, with UBSan"
        )
    return _Toolchain(command, language, "hosted.c", f"{shlex.join(command)}, which has no UBSan")


def _toolchain(testee: str) -> _Toolchain:
    if testee == "c":
        return _native_toolchain(tuple(find_compiler("CC", "cc")), "c")
    if testee == "cpp":
        return _native_toolchain(tuple(find_compiler("CXX", "c++")), "c++")
    for package in ("ziglang", "unicorn"):
        if importlib.util.find_spec(package) is None:
            raise CannotCheckError(
                f"the rv32 testee needs {package}: run `pip install unicorn ziglang`, "
                'or `pip install ".[rv32]"` in tilewire\'s checkout'
            )
    traps = ("-fsanitize=undefined", "-fsanitize-trap=undefined")
    command = (sys.executable, "-m", "ziglang", "cc", *_RV32, *traps)
    return _Toolchain(command, "c", "rv32.c", "zig cc for RV32IM, with UBSan traps, under Unicorn")


def _compile(tools: _Toolchain, source: Path, flags: Sequence[str], subject: str) -> Path:
    output = _fresh_folder() / "unit.o"
    includes = ["-I", str(_sources("c"))]
    build(
        [*tools.command, "-w", *flags, *includes, "-c", "-x", tools.language, source, "-o", output],
        subject,
    )
    return output


def _write_unit(text: str, beside: Sequence[tuple[str, str]] = ()) -> Path:
    folder = _fresh_folder()
    for name, content in (*beside, ("unit.c", f'#include "testee.h"\n{text}\n')):
        (folder / name).write_text(content, encoding="utf-8")
    return folder / "unit.c"


@cache
def _fixed_object(tools: _Toolchain, name: str, items: int) -> Path:
    return _compile(tools, _sources("c") / name, ["-O1", f"-DTESTEE_ITEMS={items}"], name)


@cache
def _generated_object(tools: _Toolchain, family: Family[Any], stem: str) -> tuple[Path, list[str]]:
    text, symbols = generated_c(family, stem)
    source = _write_unit(text, [(c_header_name(family), c_header(family))])
    return _compile(tools, source, ["-O0"], f"the generated C for {family.name}"), symbols


def _real_objects(
    tools: _Toolchain, real: RealHeader, stem: str, includes: Sequence[str]
) -> list[tuple[Path, list[str]]]:
    built, parsed = [], None
    for index, configuration in enumerate(real.header.configurations):
        defines = tuple(f"{name}={value}" for name, value in configuration.defines.items())
        parsed = parsed or read_header(real.path, Options(tuple(includes), defines))
        providers = dict(RealUnit(real, configuration, parsed).providers(f"{stem}_{index}"))
        folders = parsed.options.include_dirs  # the reader may have added the header's own tree
        flags = ["-O2", *(f"-D{d}" for d in defines), *(f"-I{folder}" for folder in folders)]
        source = _write_unit("\n".join(providers.values()))
        unit = _compile(tools, source, [*flags, "-include", str(real.path)], str(real.path))
        built.append((unit, list(providers)))
    return built


def _most_items(families: Sequence[Family[Any]]) -> int:
    """The size of the C testee's arrays: enough for any provider's entries or block's words."""
    sizes = [
        len(v.slots)
        + len(v.effective)
        + len(v.rules)
        + len(computations(family))
        + family.word_count
        + 1
        for family in families
        for v in family.variants
    ]
    return max(1024, *sizes)


def build_c(
    testee: str,
    families: Sequence[Family[Any]],
    headers: Sequence[RealHeader],
    include_dirs: Sequence[str] = (),
) -> Built:
    """Build the `c`, `cpp` or `rv32` testee. Generated C answers what real headers cannot."""
    tools, items = _toolchain(testee), _most_items(families)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        fixed = [
            pool.submit(_fixed_object, tools, name, items) for name in ("testee.c", tools.platform)
        ]
        ours = [pool.submit(_generated_object, tools, f, f"generated_{id(f):x}") for f in families]
        real_units = [
            _real_objects(tools, real, f"real{index}", include_dirs)
            for index, real in enumerate(headers)
        ]
        units = [unit for own in real_units for unit in own]
        units += [future.result() for future in ours]
    symbols = [symbol for _, found in units for symbol in found]
    table = "".join(f"extern const testee_provider {symbol};\n" for symbol in symbols)
    pointers = "".join(f"&{symbol}, " for symbol in symbols)
    table += f"const testee_provider *const testee_providers[] = {{{pointers}NULL}};"
    objects = [*(f.result() for f in fixed), *(path for path, _ in units)]
    objects.append(_compile(tools, _write_unit(table), [], "the table of providers"))
    program = _fresh_folder() / "testee"
    build([*tools.command, *objects, "-o", program], f"the {testee} testee")
    notes = [
        f"real header: {real.path} (sha256 {real.sha256[:12]})"
        + ("" if any(found for _, found in own) else "; none of its code can answer a case")
        for real, own in zip(headers, real_units, strict=True)
    ]
    emulator = [sys.executable, "-P", str(Path(__file__).with_name("emulator.py"))]
    return Built(
        [*(emulator if testee == "rv32" else ()), str(program)],
        (f"built by {tools.note}", *(notes or ["no real header was given"])),
    )


def build_rust(families: Sequence[Family[Any]]) -> Built:
    """The `rust` testee, on the generated crate."""
    return _rust(tuple(find_compiler("RUSTC", "rustc")), tuple(families))


@cache
def _rust(rustc: tuple[str, ...], families: tuple[Family[Any], ...]) -> Built:
    folder = _fresh_folder()
    (folder / "tilewire.rs").write_text(rust_crate(families), encoding="utf-8")
    (folder / "providers.rs").write_text(generated_rust(families), encoding="utf-8")
    shutil.copy(_sources("rust") / "main.rs", folder)
    command = [*rustc, "--edition", "2021", "-C", "overflow-checks", "--out-dir", str(folder)]
    build([*command, "--crate-type", "rlib", folder / "tilewire.rs"], "the generated Rust")
    crate = f"tilewire={folder / 'libtilewire.rlib'}"
    build([*command, "--extern", crate, folder / "main.rs"], "the rust testee")
    return Built([str(folder / "main")], (f"built by {shlex.join(rustc)}, with overflow checks",))
