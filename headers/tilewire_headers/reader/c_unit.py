"""Prepare a C header's declarations for the compiler, and notice when they are really C++."""

import re
from collections.abc import Collection

from tilewire_headers.reader.declarations import CDeclaration, split_declarations
from tilewire_headers.reader.preprocess import CppError, Preprocessed
from tilewire_headers.reader.token_heuristics import sign_of_cpp, undefined_attribute
from tilewire_headers.reader.unit import Rejected, Unit
from tilewire_headers.toolchain.compiler import Options

_STANDARD_NAME = re.compile(r"u?int(?:\d+|ptr)_t|U?INT\d+_(?:C|MAX|MIN)|size_t|bool|offsetof")
_C11_NAMES = {"static_assert": "assert.h", "alignas": "stdalign.h", "alignof": "stdalign.h"}
_BARE_TAG = re.compile(r"(?:unknown type name|tag to refer to type) '(\w+)'")


def c_unit(source: Preprocessed, options: Options) -> Unit:
    """The `Unit` for a C header. A struct with an undefined `__packed` is rejected at once."""
    sound, refused = [], []
    for declaration in split_declarations(source.tokens):
        is_own = declaration.place.file not in source.system_files
        if is_own and (rejected := accidental_object(declaration)):
            refused.append(rejected)
        else:
            sound.append(declaration)
    unit = Unit(source.name, sound, options, clang="__clang__" in source.macros)
    unit.rejected += refused
    return unit


def accidental_object(declaration: CDeclaration) -> Rejected | None:
    """Reject `struct s { ... } __packed;` if nothing defines `__packed`.

    It would compile, as the declaration of a variable, and leave the struct unpacked.
    """
    name = None if declaration.body_start else undefined_attribute(declaration.texts)
    if name is None:
        return None
    reason = (
        f"{name} is not defined, so it declares an object and the layout may be wrong; "
        f"define it, as in -D'{name}=__attribute__((packed))'"
    )
    return Rejected(declaration, declaration.tokens[-1].place, reason)


def refuse_cpp(unit: Unit, source: Preprocessed) -> None:
    """Raise `CppError` if a declaration fails to compile as C because it is C++."""
    for declaration, _, reason in unit.rejected:
        if declaration.place.file in source.system_files:
            continue
        if sign := sign_of_cpp(declaration.texts):
            raise CppError(f"{declaration.place}: `{sign}` is C++")
        # In C++, `struct s {};` makes `s` a type. In C, a missing include might do so.
        bare = None if source.missing else _BARE_TAG.search(reason)
        if bare and any(d.texts[1:3] == [bare[1], "{"] for d in unit.declarations):
            raise CppError(f"{declaration.place}: `{bare[1]}` without its keyword is C++")


def includer_flags(wanted: Collection[str], *, cpp: bool) -> tuple[str, ...]:
    """The `-include` flags for the standard headers that define any of the `wanted` names."""
    files = [] if cpp else sorted({_C11_NAMES[name] for name in _C11_NAMES if name in wanted})
    if any(map(_STANDARD_NAME.fullmatch, wanted)):
        files += ["cstdint", "cstddef"] if cpp else ["stdint.h", "stddef.h", "stdbool.h"]
    return tuple(word for file in files for word in ("-include", file))
