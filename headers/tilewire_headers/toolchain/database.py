"""Read build configurations from a `compile_commands.json`.

Each flag is kept if it can change what a header means, ignored if it is known not to, and otherwise
reported as dropped.
"""

import platform
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.errors import InputError
from tilewire.files import PathLike, read_json, read_text
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.targets import HOST

CONFIGURATION_LIMIT = 32
RESPONSE_FILE_LIMIT = 64

_PATH_FLAGS = (
    "-isystem",
    "-iquote",
    "-idirafter",
    "-include",
    "-imacros",
    "-isysroot",
    "--sysroot",
)
_LONG_FORMS = {"--include-directory": "-I", "--define-macro": "-D", "--undefine-macro": "-U"}
_LONG_FORMS |= {"--include": "-include", "--imacros": "-imacros", "--target": "-target"}
_KEPT = re.compile(
    r"-std=[\w+:]+|-ansi|-undef|-nostdinc(?:\+\+)?|-nostdlibinc"
    r"|-m(?:16|32|64|x32|thumb|arm|int8|(?:big|little)-endian|(?:no-)?(?:ms-bitfields|align-double))"
    r"|-m(?:arch|abi|cpu|fpu|float-abi|mcu|structure-size-boundary)=[\w.+-]+"
    r"|-f(?:no-)?(?:short-enums|short-wchar|(?:un)?signed-(?:char|bitfields)|pack-struct(?:=\d+)?"
    r"|freestanding|hosted|ms-extensions|char8_t|permissive)"
)
_HARMLESS = re.compile(
    r"-[cSEwv]|-pipe|-pthread|-pedantic.*|-M\w*|-M[FTQ].+|-o.+|-[WgOlL].*|-static|-shared|-nostdlib"
    r"|-nostartfiles|--?coverage|-Qunused-arguments|-m(?:tune|cmodel)=.*|-m(?:no-)?(?:relax|red-zone)"
    r"|-f(?:no-)?(?:pi[ce]|PI[CE]|plt|lto.*|common|builtin.*|exceptions|rtti|wrapv|inline.*|ident"
    r"|\w+-sections|diagnostics-.*|color-diagnostics|message-length=.*|visibility.*|stack-.*"
    r"|omit-frame-pointer|strict-.*|\w+-prefix-map=.*|(?:asynchronous-)?unwind-tables|sanitize.*"
    r"|profile-.*|test-coverage|cf-protection.*|unroll-.*|tree-.*|threadsafe-statics|pch-.*"
    r"|use-.*|delete-null-pointer-checks|semantic-interposition|math-errno|fat-lto-objects)"
)
_HARMLESS_WITH_VALUE = (
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-MJ",
    "-x",
    "-include-pch",
    "-Xlinker",
    "-Xassembler",
)
_CROSS_COMPILER = re.compile(
    r"([a-z]\w*(?:-\w+){1,3})-(?:gcc|g\+\+|cc|c\+\+|clang(?:\+\+)?)(?:-[\d.]+)?"
)


class Database(NamedTuple):
    """What a compilation database says about reading headers."""

    configurations: dict[str, Options]
    """The distinct configurations, each named after its first file."""
    dropped: dict[str, str]
    """The flags that may matter and are not passed on, each with the first entry that has it."""
    file: str


def read_database(path: PathLike) -> Database:
    """Take the includes, definitions, targets and layout flags. No command in it is ever run."""
    file = Path(path) / "compile_commands.json" if Path(path).is_dir() else Path(path)
    entries = read_json(file)
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{file}: expected a list with at least one compile command")
    found: dict[Options, str] = {}
    dropped: dict[str, str] = {}
    for number, entry in enumerate(entries, 1):
        try:
            command = _Command(entry, file.parent)
            name = f"{Path(entry['file']).name} (entry {number})"
        except InputError:
            raise  # about a response file, which it names
        except (KeyError, TypeError, ValueError, AttributeError, StopIteration) as error:
            raise InputError(
                f"{file}: entry {number} needs a `file`, and a whole `command` or `arguments`"
            ) from error
        found.setdefault(command.options(), name)
        dropped = dict.fromkeys(command.dropped, name) | dropped
    if len(found) > CONFIGURATION_LIMIT:
        raise InputError(
            f"{file}: {len(found)} different configurations exceed the limit of "
            f"{CONFIGURATION_LIMIT}; name the ones that matter in the settings"
        )
    return Database({name: options for options, name in found.items()}, dropped, str(file))


class _Command:
    """The flags of one entry, sorted into those that are kept and those that are dropped."""

    def __init__(self, entry: Any, base: Path) -> None:
        self.folder = base / entry.get("directory", ".")
        self.include_dirs: list[str] = []
        self.defines: dict[str, str] = {}
        self.flags: list[str] = []
        self.dropped: list[str] = []
        self.target, self._response_files = HOST, 0
        given = entry.get("arguments") or shlex.split(entry["command"])
        if not isinstance(given, list):
            raise TypeError("`arguments` is not a list")
        for word in given[:2]:  # the first may be a launcher, such as ccache
            if match := _CROSS_COMPILER.fullmatch(Path(word).name):
                self.target = match[1]
                if re.fullmatch(r"arm-.*none-eabi-g.*", match[0]):
                    self.flags.append("-fshort-enums")  # this GCC's default, and not Clang's
        words = self._unwrapped(given)
        for word in words:
            self._take(word, words)

    def options(self) -> Options:
        is_native = self.target.startswith(f"{platform.machine()}-") and "linux" in self.target
        if self.target.endswith(("x32", "ilp32")):  # the host's processor with 32-bit pointers
            is_native = False
        target = HOST if is_native and platform.system() == "Linux" else self.target
        if target != HOST:
            self.dropped += [flag for flag in self.flags if flag in ("-m32", "-m64")]
        defines = tuple(self.defines.values())
        return Options(tuple(self.include_dirs), defines, tuple(self.flags), target=target)

    def _unwrapped(self, words: Iterable[str]) -> Iterator[str]:
        """The words, with response files read and `-Wp,`, `-Xclang` and their like taken off."""
        for word in words:
            name, equals, value = word.partition("=")
            if word.startswith("@"):
                self._response_files += 1
                if self._response_files > RESPONSE_FILE_LIMIT:
                    raise InputError(
                        f"{self.folder / word[1:]}: more than the limit of {RESPONSE_FILE_LIMIT} "
                        "response files in one command"
                    )
                yield from self._unwrapped(shlex.split(read_text(self.folder / word[1:])))
            elif word.startswith("-Wp,"):
                yield from word.split(",")[1:]
            elif name in (*_LONG_FORMS, "--sysroot"):
                yield _LONG_FORMS.get(name, name)
                if equals:
                    yield value
            elif word not in ("-Xclang", "-Xpreprocessor"):
                yield word

    def _take(self, word: str, rest: Iterator[str]) -> None:
        """Sort one flag. Its value, if that is a separate word, is taken from `rest`."""
        if word in _HARMLESS_WITH_VALUE:
            next(rest)
        elif word == "-target":
            self.target = next(rest)
        elif word.startswith("-I"):
            self.include_dirs.append(str(self.folder / (word[2:] or next(rest))))
        elif word.startswith("-D"):
            define = word[2:] or next(rest)
            self.defines[define.partition("=")[0]] = define
        elif word.startswith("-U"):
            if self.defines.pop(name := word[2:] or next(rest), None) is None:
                self.flags.append(f"-U{name}")
        elif flag := next((flag for flag in _PATH_FLAGS if word.startswith(flag)), None):
            value = word.removeprefix(flag) or next(rest)
            searched = flag in ("-include", "-imacros") and not (self.folder / value).exists()
            self.flags += [flag, value if searched else str(self.folder / value)]
        elif _KEPT.fullmatch(word):
            self.flags.append(word)
        elif word.startswith(("-", "/D", "/I", "/Zp")) and not _HARMLESS.fullmatch(word):
            self.dropped.append(word)
