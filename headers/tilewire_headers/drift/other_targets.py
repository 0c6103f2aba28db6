"""Kinds of target for which a changed declaration is read too, if its meaning may depend on one."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from tilewire.errors import CannotCheckError
from tilewire.files import PathLike
from tilewire_headers.drift.snapshot import Details
from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.toolchain.compiler import Options
from tilewire_headers.toolchain.targets import HOST, RV32

LIKE_RV32 = "a 32-bit target with unsigned char"
LIKE_I386 = "a 32-bit target that aligns 64-bit members to 4 bytes"
LIKE_X86_64 = "a 64-bit target"


class _Way(NamedTuple):
    x86_flags: tuple[str, ...]
    """An x86 compiler reads for it with these, and has the whole C library."""
    cross_target: str
    long_bits: int


_WAYS = {
    LIKE_RV32: _Way(("-m32", "-malign-double", "-funsigned-char"), RV32, 32),
    LIKE_I386: _Way(("-m32",), "i686-linux-gnu", 32),
    LIKE_X86_64: _Way(("-m64",), "x86_64-linux-gnu", 64),
}


def unread_targets(readings: Collection[Details]) -> list[str]:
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
    if way := _WAYS.get(target):
        choices, long_bits = _choices(way, header), way.long_bits
    else:
        defines = tuple(word.removeprefix("-D") for word in target.split())
        choices, long_bits = (
            [header.options.plus(Options(defines=defines))],
            header.scope.bits["long"],
        )
    for options in choices:
        with suppress(CannotCheckError):
            other = read_header(path, options, data=header.source.data)
            is_whole = other.missing_includes.keys() <= header.missing_includes.keys()
            if is_whole and other.scope.bits["long"] == long_bits:
                return other
    return None


def _choices(way: _Way, header: CHeader) -> list[Options]:
    options = header.options
    cross = options._replace(target=way.cross_target)
    if options.target == HOST and header.build.machine in ("x86_64", "i386"):
        return [options._replace(flags=options.flags + way.x86_flags), cross]
    return [cross]
