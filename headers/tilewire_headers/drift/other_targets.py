"""Kinds of target for which a changed declaration is read too, if its meaning may depend on one."""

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
    x86_flags: tuple[str, ...]
    """An x86 compiler reads for it with these, and has the whole C library."""
    cross_target: str
    long_bits: int


_RECIPES = {
    LIKE_RV32: _TargetRecipe(("-m32", "-malign-double", "-funsigned-char"), RV32, 32),
    LIKE_I386: _TargetRecipe(("-m32",), "i686-linux-gnu", 32),
    LIKE_X86_64: _TargetRecipe(("-m64",), "x86_64-linux-gnu", 64),
    LIKE_X32: _TargetRecipe(("-mx32",), "x86_64-linux-gnux32", 32),
}


def unread_targets(readings: Collection[SnapshotDetails]) -> list[str]:
    """The kinds of target that these readings leave out."""
    widths = {reading.long_bits for reading in readings}
    signs = {reading.is_char_signed for reading in readings}
    if widths == {64}:
        return [LIKE_RV32, LIKE_I386]
    return [
        *([] if 64 in widths and True in signs else [LIKE_X86_64]),
        *([] if False in signs else [LIKE_RV32]),
    ]


def read_for(target: str, path: PathLike, header: CHeader) -> CHeader | None:
    """Read a header again for a kind of target, or with `-D`s. None if that fails."""
    if recipe := _RECIPES.get(target):
        choices, long_bits = _options_to_try(recipe, header), recipe.long_bits
    else:
        defines = tuple(word.removeprefix("-D") for word in target.split())
        choices, long_bits = (
            [header.options.plus(Options(defines=defines))],
            header.scope.bits["long"],
        )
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
