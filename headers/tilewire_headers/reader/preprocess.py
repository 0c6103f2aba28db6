"""Run a header through the user's preprocessor, for its tokens, macros and their expansions."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire.files import PathLike, display_name, reading, text_encoding
from tilewire_headers.findings import Place
from tilewire_headers.reader.tokens import Token, bracket_fault, split
from tilewire_headers.toolchain.compiler import Options, run_compiler
from tilewire_headers.toolchain.driver import OUTPUT_MIB
from tilewire_headers.toolchain.targets import FREESTANDING

BUILT_IN = "<built-in>"
COMMAND_LINE = "<command line>"
MISSING_INCLUDE_LIMIT = 64
LINE_LIMIT = 500_000
TOKEN_LIMIT = 100_000

_MARKER = re.compile(r'# (\d+) "((?:\\.|[^"\\])*)"([ \d]*)')
_DEFINE = re.compile(r"#define ([^\s(]+)(?:\(([^)]*)\))? ?(.*)")
_NOT_FOUND = re.compile(
    r"^(.*?):(\d+):\d+: fatal error: (?:'(.+)' file not found|(.+): No such file or directory)",
    re.MULTILINE,
)
_CPP_LIBRARY = re.compile(r"[a-z_]+|.*\.(hpp|hh|hxx)")
_SYSTEM_PRAGMA = re.compile(rb"pragma\s+(?:GCC|clang)\s+system_header")
_FENCE = "tilewire_expansion_"


class CppError(CannotCheckError):
    """A header that was read as C turns out to be C++."""


class Macro(NamedTuple):
    """A macro as it stands at the end of the header."""

    name: str
    parameters: tuple[str, ...] | None
    body: str
    place: Place
    expansion: tuple[str, ...] | None = None
    """Its tokens with every macro expanded; parameter i is spelled `tilewire_i`."""


@dataclass
class Preprocessed:
    """What the preprocessor made of a header."""

    name: str
    data: bytes
    tokens: list[Token] = field(default_factory=list)
    macros: dict[str, Macro] = field(default_factory=dict)
    """Every macro, the compiler's and the system's included."""
    system_files: set[str] = field(default_factory=lambda: {BUILT_IN})
    project_files: set[str] = field(default_factory=set)
    live_lines: set[Place] = field(default_factory=set)
    """The lines that gave a token, a definition or an include."""
    missing: dict[str, Place] = field(default_factory=dict)
    """Includes that were not found, and were read as empty."""


def load(path: PathLike) -> bytes:
    """Read a header's bytes. A file that is too large, binary or UTF-16 is refused."""
    name = display_name(path)
    with reading(path) as stream:
        data = stream.read((OUTPUT_MIB << 20) + 1)
    if len(data) > OUTPUT_MIB << 20:
        raise InputError(f"{name}: larger than the limit of {OUTPUT_MIB} MiB")
    if text_encoding(data) == "utf-16":
        raise InputError(f"{name}: UTF-16 text, which C compilers do not read; save it as UTF-8")
    if b"\0" in data or len(re.findall(rb"[\x01-\x08\x0e-\x19]", data[:4096])) > 8:
        raise InputError(f"{name}: a binary file, not a C header")
    return data


def preprocess(
    path: PathLike, data: bytes, options: Options, *, cpp: bool = False, expand: bool = True
) -> Preprocessed:
    """Preprocess the header at `path`, whose bytes are `data`.

    Without `expand`, its macros get no `expansion`, which spares a run of the compiler.
    """
    with tempfile.TemporaryDirectory(prefix="tilewire-") as scratch:
        run = _Preprocessor(path, data, options, Path(scratch), cpp=cpp)
        source = run.read()
        if expand:
            run.expand(source)
        return source


class _Preprocessor:
    """Runs the preprocessor on one header, with an empty file for each missing include."""

    def __init__(
        self, path: PathLike, data: bytes, options: Options, scratch: Path, *, cpp: bool
    ) -> None:
        self.name, self.data = display_name(path), data
        self.options, self.scratch, self.cpp = options, scratch, cpp
        self.missing: dict[str, Place] = {}
        self.has_system_pragma: dict[str, bool] = {}
        """For each of the project's files, whether it has `#pragma GCC system_header`."""
        self.file = Path(path).absolute()
        if path == "-" or not self.file.is_file() or self.file.parts[1:2] == ("dev",):
            self.file = scratch / "input.h"  # a pipe can be read only once
            self.file.write_bytes(data)
            self.options = options.plus(Options(flags=("-iquote", ".")))
        elif self.file.stat().st_size < len(data):  # the caller has appended to it
            self.options = options.plus(Options(flags=("-iquote", str(self.file.parent))))
            self.file = scratch / "input.h"
            self.file.write_bytes(data)
        # Nested, so that the stand-in for "../../x.h" stays inside the scratch folder.
        self.stubs = scratch.joinpath(*["stubs"] * 8)
        self.stubs.mkdir(parents=True)
        self.last_folders = [*_cross_folders(options, scratch), self.stubs]

    def read(self) -> Preprocessed:
        """Preprocess the header into tokens and macro definitions."""
        source = Preprocessed(self.name, self.data, missing=self.missing)
        given = " ".join((*self.options.defines, *self.options.flags))
        for line, place in self._placed_lines(self._run("", "-dD"), source):
            source.live_lines.add(place)
            if match := _DEFINE.match(line):
                name, listed, body = match.groups()
                parameters = None if listed is None else tuple(re.findall(r"[^,\s]+", listed))
                if place.file == COMMAND_LINE and name[0] == "_" and name not in given:
                    place = Place(BUILT_IN)  # the compiler's driver added it
                source.macros[name] = Macro(name, parameters, body.strip(), place)
            elif line.startswith("#undef "):
                source.macros.pop(line.split()[1], None)
            elif line.lstrip().startswith("#") or (self.cpp and place.file in source.system_files):
                # The C++ library goes back to the compiler unread, so its lines stay whole.
                source.tokens.append(Token(line.strip(), place))
            else:
                source.tokens += [Token(text, place) for text in split(line)]
        return source

    def expand(self, source: Preprocessed) -> None:
        """Have the preprocessor expand each of the project's macros."""
        wanted = [
            macro
            for macro in source.macros.values()
            if macro.place.file not in source.system_files
            and macro.body
            and "_Pragma" not in macro.body
            and not bracket_fault(split(macro.body))
        ]
        if not wanted:
            return
        _refuse_runaways(source.macros, wanted)
        # These differ at every use, so a macro made of them has no one value.
        lines = [f"#undef __{name}__" for name in ("LINE", "COUNTER", "FILE", "DATE", "TIME")]
        for index, macro in enumerate(wanted):
            arguments = ",".join(f"tilewire_{i}" for i in range(len(macro.parameters or ())))
            call = "" if macro.parameters is None else f"({arguments})"
            lines.append(f"{_FENCE}{index} {macro.name}{call} {_FENCE}end")
        text = self._run("\n".join(lines) + "\n", "-P", tolerant=True)
        for match in re.finditer(rf"{_FENCE}(\d+)((?:(?!{_FENCE}).)*){_FENCE}end", text, re.DOTALL):
            macro = wanted[int(match[1])]
            self._require_within_limit(match[2], macro.place)
            source.macros[macro.name] = macro._replace(expansion=tuple(split(match[2])))

    def _run(self, main: str, mode: str, *, tolerant: bool = False) -> str:
        """The preprocessed text. If `tolerant`, errors in single lines of `main` are let pass."""
        (self.scratch / "main.c").write_text(main, errors="surrogateescape")
        output = self.scratch / "out.i"
        arguments = [
            *("-E", mode, "-w", "-x", "c++" if self.cpp else "c"),
            *(() if tolerant else ("-Wfatal-errors",)),
            *self.options.preprocessor_arguments(),
            *(f"-idirafter{folder}" for folder in self.last_folders),
            *("-include", str(self.file)),
            str(self.scratch / "main.c"),
        ]
        while True:
            ended = run_compiler(
                self.options, arguments, subject=self.name, output=output, cpp=self.cpp
            )
            text = output.read_bytes().decode(errors="surrogateescape")
            if ended.status == 0 or (tolerant and _FENCE in text):
                return text
            if not self._stub_missing_include(ended.messages):
                cause = ended.errors()[0].replace(str(self.file), self.name)
                raise CannotCheckError(f"{self.name}: the preprocessor stopped: {cause}")

    def _stub_missing_include(self, messages: str) -> bool:
        """Put an empty file in place of the include that the messages say is missing."""
        match = _NOT_FOUND.search(messages)
        if not match:
            return False
        include, place = match[3] or match[4], Place(self._reported_name(match[1]), int(match[2]))
        if _CPP_LIBRARY.fullmatch(include) and not self.cpp:
            raise CppError(f"{place}: includes {include}, so this is C++")
        if len(self.missing) >= MISSING_INCLUDE_LIMIT:
            raise CannotCheckError(
                f"{place}: more than the limit of {MISSING_INCLUDE_LIMIT} includes are missing, "
                f"{include} among them; pass their folders with -I"
            )
        stub = Path(os.path.normpath(self.stubs / include))
        if include in self.missing or not stub.is_relative_to(self.scratch / "stubs"):
            return False
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.touch()
        self.missing[include] = place
        return True

    def _placed_lines(self, text: str, source: Preprocessed) -> Iterator[tuple[str, Place]]:
        """Each line of the output, with the file and line that its line markers give it."""
        stack: list[str] = []
        file, number = BUILT_IN, 0
        for line in text.split("\n"):
            if marker := _MARKER.match(line):
                flags = marker[3].split()
                if "1" in flags:
                    source.live_lines.add(Place(file, number))
                    stack.append(file)
                    system = "3" in flags and not self._only_poses_as_system(
                        marker[2], stack, source
                    )
                    file = self._enter(marker[2], system, source)
                elif "2" in flags and stack:
                    file = stack.pop()
                if marker[2].startswith("<"):
                    file = COMMAND_LINE if "command" in marker[2] else BUILT_IN
                number = int(marker[1])
                continue
            if line.strip():
                place = Place(file, 0 if file == COMMAND_LINE else number)
                self._require_within_limit(line, place)
                yield line, place
            number += 1

    def _only_poses_as_system(
        self, escaped: str, includers: list[str], source: Preprocessed
    ) -> bool:
        """Whether a file is the project's own, though the compiler marks it as a system header.

        It does that to all that is included after `#pragma GCC system_header`.
        """
        if includers[-1] not in source.project_files:
            return False
        own = [file for file in includers if file in source.project_files]
        for file in own:
            if file not in self.has_system_pragma:
                is_other = file != self.name and Path(file).is_file()
                self.has_system_pragma[file] = bool(
                    _SYSTEM_PRAGMA.search(load(file) if is_other else self.data)
                )
        if not any(self.has_system_pragma[file] for file in own):
            return False
        path = Path(os.fsdecode(codecs.escape_decode(os.fsencode(escaped))[0])).absolute()
        folders = (Path(own[-1]).parent, *map(Path, self.options.include_dirs))
        return any(path.is_relative_to(folder.absolute()) for folder in folders)

    def _enter(self, escaped: str, system: bool, source: Preprocessed) -> str:
        """Record an included file as the project's or the system's, and give its name."""
        raw = codecs.escape_decode(os.fsencode(escaped))[0]
        file = self._reported_name(os.fsdecode(raw))
        if file.startswith("<command"):
            return COMMAND_LINE
        if file != self.name and (system or file.startswith(("<", str(self.scratch)))):
            source.system_files.add(file)
        else:
            source.project_files.add(file)
        return file

    def _reported_name(self, file: str) -> str:
        """A file's name in reports: the header's as given, and any other relative if it can be."""
        if file.startswith("<"):
            return file
        path = Path(file).absolute()
        if path == self.file or (path.name == self.file.name and _is_same_file(path, self.file)):
            return self.name
        if path.is_relative_to(self.scratch / "portable"):
            return str(path.resolve())  # the link that leads there is gone after the run
        inside = path.is_relative_to(Path.cwd()) and not path.is_relative_to(self.scratch)
        return str(path.relative_to(Path.cwd()) if inside else path)

    @staticmethod
    def _require_within_limit(text: Sequence[str], place: Place) -> None:
        if len(text) > LINE_LIMIT:
            raise CannotCheckError(
                f"{place}: expands to more than the limit of {LINE_LIMIT:,} characters a line"
            )


def _cross_folders(options: Options, scratch: Path) -> list[Path]:
    """The include folders for a target with no C library: ours, and Linux's portable ones."""
    if "-nostdlibinc" not in options.command() or "-nostdlibinc" in options.flags:
        return []
    (scratch / "portable").mkdir()
    for name in ("linux", "asm-generic"):
        (scratch / "portable" / name).symlink_to(Path("/usr/include", name))
    return [FREESTANDING, scratch / "portable"]


def _refuse_runaways(macros: Mapping[str, Macro], wanted: Sequence[Macro]) -> None:
    """Refuse a macro that would expand past the limit. Counting is far quicker than expanding."""
    sizes: dict[str, int] = {}
    for macro in wanted:
        stack = [(macro.name, False)]
        while stack:
            name, counted = stack.pop()
            if counted:
                sizes[name] = sum(sizes.get(text, 1) for text in split(macros[name].body))
            elif name in macros and name not in sizes:
                sizes[name] = 1  # inside its own expansion, a macro is only a name
                stack += [(name, True), *((text, False) for text in split(macros[name].body))]
        if sizes[macro.name] > TOKEN_LIMIT:
            raise CannotCheckError(
                f"{macro.place}: {macro.name} expands beyond the limit of {TOKEN_LIMIT:,} tokens"
            )


def _is_same_file(one: Path, other: Path) -> bool:
    return one.exists() and one.samefile(other)
