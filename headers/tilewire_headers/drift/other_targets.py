"""Reads a header for targets that the user did not name, when a change may depend on the target."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from tilewire.errors import CannotCheckError
from tilewire.files import PathLike
from tilewire_headers.drift.snapshot import SnapshotDetails
from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.targets import HOST, RV32

LIKE_RV32 = "a 32-bit target with unsigned char"
LIKE_I386 = "a 32-bit target that aligns 64-bit members to 4 bytes"
LIKE_X86_64 = "a 64-bit target"
LIKE_X32 = "a 32-bit target with 64-bit system types, as x32 has"
"""It is read only for a declaration that starts or stops using a name such as `time_t`."""


class _TargetRecipe(NamedTuple):
    """How to compile for one kind of target."""

    x86_flags: tuple[str, ...]
    """The flags for an x86 compiler, which is tried first since it has the whole C library."""
    cross_target: str
    long_bits: int


_RECIPES = {
    LIKE_RV32: _TargetRecipe(("-m32", "-malign-double", "-funsigned-char"), RV32, 32),
    LIKE_I386: _TargetRecipe(("-m32",), "i686-linux-gnu", 32),
    LIKE_X86_64: _TargetRecipe(("-m64",), "x86_64-linux-gnu", 64),
    LIKE_X32: _TargetRecipe(("-mx32",), "x86_64-linux-gnux32", 32),
}


def unread_targets(readings: Collection[SnapshotDetails]) -> list[str]:
    """The kinds of target that none of these readings covers."""
    widths = {reading.long_bits for reading in readings}
    signs = {reading.is_char_signed for reading in readings}
    if widths == {64}:
        return [LIKE_RV32, LIKE_I386]
    targets = []
    if 64 not in widths or True not in signs:  # x86-64 supplies both 64 bits and a signed char
        targets.append(LIKE_X86_64)
    if False not in signs:
        targets.append(LIKE_RV32)
    return targets


def read_for(target: str, path: PathLike, header: CHeader) -> CHeader | None:
    """Read a header again, or return None if no compiler here can.

    `target` is one of the `LIKE_` constants, or else `-D` arguments with spaces between them.
    """
    if recipe := _RECIPES.get(target):
        choices, long_bits = _options_to_try(recipe, header), recipe.long_bits
    else:
        defines = tuple(word.removeprefix("-D") for word in target.split())
        choices = [header.options.plus(Options(defines=defines))]
        long_bits = header.scope.bits["long"]
    for options in choices:
        with suppress(CannotCheckError):
            other = read_header(path, options, data=header.source.data)
            has_all_includes = other.missing_includes.keys() <= header.missing_includes.keys()
            if has_all_includes and other.scope.bits["long"] == long_bits:
                return other
    return None


def _options_to_try(recipe: _TargetRecipe, header: CHeader) -> list[Options]:
    options = header.options
    cross = options._replace(target=recipe.cross_target)
    if options.target == HOST and header.build.machine in ("x86_64", "i386"):
        return [options._replace(flags=options.flags + recipe.x86_flags), cross]
    return [cross]
