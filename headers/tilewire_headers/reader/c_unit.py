"""The declarations of a C header, less those that compile only by accident."""

from tilewire_headers.reader.declarations import split_declarations
from tilewire_headers.reader.preprocess import Source
from tilewire_headers.reader.token_heuristics import undefined_attribute
from tilewire_headers.reader.unit import Rejected, Unit
from tilewire_headers.toolchain.compiler import Options


def c_unit(source: Source, options: Options) -> Unit:
    """The unit of a C header. A struct with an undefined `__packed` is rejected."""
    sound, refused = [], []
    for declaration in split_declarations(source.tokens):
        is_type = not declaration.body_start and declaration.place.file not in source.system_files
        if is_type and (name := undefined_attribute(declaration.texts)):
            reason = (
                f"{name} is not defined, so it declares an object and the layout may be wrong; "
                f"define it, as in -D'{name}=__attribute__((packed))'"
            )
            refused.append(Rejected(declaration, declaration.tokens[-1].place, reason))
        else:
            sound.append(declaration)
    unit = Unit(source.name, sound, options, clang="__clang__" in source.macros)
    unit.rejected += refused
    return unit
