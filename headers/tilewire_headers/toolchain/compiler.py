"""The options with which a header is compiled, and a run of the user's compiler with them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tilewire.errors import CannotCheckError, InputError
from tilewire_headers.toolchain.driver import HEADER_LIMITS, Exit, find_compiler, run_limited
from tilewire_headers.toolchain.targets import HOST, cross_command

_EXHAUSTED = re.compile(
    r"out of memory|memory exhausted|size limit exceeded|time limit exceeded|Killed signal"
    r"|bad_alloc|File too large"
)
_CPP_ONLY = re.compile(r"-std=\w+\+\+\w+|-stdlib=.*|-nostdinc\+\+|-f(?:no-)?(?:rtti|char8_t)")
_DEFINE = re.compile(r"[A-Za-z_]\w*(\([^\n]*\))?(=[^\n]*)?")


class Options(NamedTuple):
    """How a header is compiled: one build configuration."""

    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    """Each is `NAME` or `NAME=VALUE`, as after `-D`."""
    flags: tuple[str, ...] = ()
    """Any other compiler arguments, such as `-m32`."""
    compiler: str | None = None
    """A command line; by default `$CC`, else `cc`."""
    target: str = HOST
    """`host` for the compiler's own target, `rv32`, or a triple."""
    language: str | None = None
    """`c` or `c++`; by default the header's suffix and contents decide."""

    def plus(self, more: "Options") -> "Options":
        """These options and then `more`, whose definitions replace any of the same name."""
        replaced = {define.partition("=")[0] for define in more.defines}
        kept = tuple(d for d in self.defines if d.partition("=")[0] not in replaced)
        return Options(
            self.include_dirs + more.include_dirs,
            kept + more.defines,
            self.flags + more.flags,
            more.compiler or self.compiler,
            self.target if more.target == HOST else more.target,
            more.language or self.language,
        )

    def command(self, *, cpp: bool = False) -> list[str]:
        """The compiler and its flags for the target, to compile C or, with `cpp`, C++."""
        variable = "CXX" if cpp and os.environ.get("CXX", "").strip() else "CC"
        compiler = find_compiler(variable, "cc", self.compiler)
        if cpp:
            kept = (f for f in self.flags if "++" in f or not f.startswith("-std="))
            flags = ["-std=gnu++2a", *kept]
        else:
            flags = [flag for flag in self.flags if not _CPP_ONLY.fullmatch(flag)]
        if self.target == HOST:
            return [*compiler, *flags]
        return cross_command(self.target, compiler, flags)

    def preprocessor_arguments(self) -> list[str]:
        """The `-I` and `-D` arguments."""
        for define in self.defines:
            if not _DEFINE.fullmatch(define):
                raise InputError(f"-D {define!r}: expected NAME or NAME=VALUE")
        return [f"-I{folder}" for folder in self.include_dirs] + [f"-D{d}" for d in self.defines]


def run_compiler(
    options: Options,
    arguments: Sequence[str],
    *,
    subject: str,
    output: Path | None = None,
    cpp: bool = False,
) -> Exit:
    """Run the compiler. If it meets a resource limit, raise an error that names `subject`."""
    command = [*options.command(cpp=cpp), *arguments]
    ended = run_limited(command, output=output)
    errors = [line for line in ended.messages.splitlines() if not re.match(r" *\d* \|", line)]
    if ended.status and (ended.status < 0 or _EXHAUSTED.search("\n".join(errors))):
        raise CannotCheckError(
            f"{subject}: {Path(command[0]).name} met a limit ({HEADER_LIMITS}); "
            "look for a macro or an include that multiplies itself"
        )
    return ended
