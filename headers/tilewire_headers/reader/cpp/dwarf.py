"""Read the types in the debug information of an object file."""

import io
from collections.abc import Iterator
from typing import Any

from elftools.elf.elffile import ELFFile

from tilewire.errors import CannotCheckError
from tilewire_headers.reader.tokens import split

Entry = Any
"""One entry of the debug information: a DIE of pyelftools."""

RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
QUALIFIERS = {"DW_TAG_const_type": "const", "DW_TAG_volatile_type": "volatile"}
_WORD_ORDER = ("signed", "unsigned", "char", "short", "long", "int", "float", "double")
_BY_SIZE = {1: "char", 2: "short", 4: "int", 8: "long long"}
_BOOLEAN, _FLOAT, _SIGNED = 2, 4, (5, 6)


class NoEquivalentError(Exception):
    """C has no type with this layout."""


def described_types(image: bytes, subject: str) -> tuple[dict[str, Entry], bool]:
    """The type to which each `tilewire_type_N` points, and whether the target is big-endian."""
    if not image.startswith(b"\x7fELF"):
        raise CannotCheckError(
            f"{subject}: C++ is read from ELF objects, which this compiler does not write; "
            "pass --target with a triple such as aarch64-linux-gnu"
        )
    elf: Any = ELFFile(io.BytesIO(_with_strings_placed(image)))
    return {
        name: type_of(type_of(entry))
        for unit in elf.get_dwarf_info(relocate_dwarf_sections=False).iter_CUs()
        for entry in unit.get_top_DIE().iter_children()
        if entry.tag == "DW_TAG_variable" and (name := name_of(entry)).startswith("tilewire_type_")
    }, not elf.little_endian


def _with_strings_placed(image: bytes) -> bytes:
    """Apply the relocations that point to names. pyelftools knows none for RISC-V."""
    elf: Any = ELFFile(io.BytesIO(image))
    relocations = elf.get_section_by_name(".rela.debug_info")
    if relocations is None:
        return image  # the offsets are in place already
    patched, start = bytearray(image), elf.get_section_by_name(".debug_info")["sh_offset"]
    symbols = list(elf.get_section(relocations["sh_link"]).iter_symbols())
    strings = elf.get_section_index(".debug_str")
    for relocation in relocations.iter_relocations():
        symbol = symbols[relocation["r_info_sym"]]
        if symbol["st_shndx"] == strings:
            offset, value = start + relocation["r_offset"], symbol["st_value"]
            order: Any = "little" if elf.little_endian else "big"
            patched[offset : offset + 4] = (value + relocation["r_addend"]).to_bytes(4, order)
    return bytes(patched)


def underlying(entry: Entry) -> Entry | list[str]:
    """The next type behind a typedef or an enumeration, or the words of a basic type."""
    if entry.tag == "DW_TAG_base_type":
        return basic_type(entry)
    if entry.tag not in ("DW_TAG_typedef", "DW_TAG_enumeration_type") or not type_of(entry):
        raise NoEquivalentError(f"a {entry.tag.removeprefix('DW_TAG_').replace('_', ' ')}")
    return type_of(entry)


def basic_type(entry: Entry) -> list[str]:
    """A basic type in one spelling, since GCC writes `long int` where Clang writes `long`."""
    words, encoding = name_of(entry).split(), attribute(entry, "encoding")
    if encoding == _BOOLEAN:
        return ["_Bool"]
    if set(words) <= set(_WORD_ORDER):
        is_sized = "short" in words or "long" in words
        return sorted((w for w in words if w != "int" or not is_sized), key=_WORD_ORDER.index)
    if encoding == _FLOAT or size_of(entry) not in _BY_SIZE:
        raise NoEquivalentError(f"the type {name_of(entry)}")
    return ["signed" if encoding in _SIGNED else "unsigned", *_BY_SIZE[size_of(entry)].split()]


def is_global_typedef(entry: Entry) -> bool:
    """Whether it is a global name such as `uint32_t` or `__be16`, which is worth keeping."""
    return bool(entry.tag == "DW_TAG_typedef" and entry.get_parent().tag == "DW_TAG_compile_unit")


def _lengths(array: Entry) -> Iterator[int | None]:
    for bound in array.iter_children():
        if "DW_AT_upper_bound" in bound.attributes:
            yield (attribute(bound, "upper_bound") + 1) % (1 << 32)
        else:
            yield attribute(bound, "count") if "DW_AT_count" in bound.attributes else None


def array_bounds(array: Entry) -> list[str]:
    """The tokens of an array type's bounds, as in `[2][3]`. A flexible array gets `[0]`."""
    return [word for length in _lengths(array) for word in split(f"[{length or 0}]")]


def size_of(entry: Entry) -> int:
    """A type's size in bytes."""
    if "DW_AT_byte_size" in entry.attributes:
        return attribute(entry, "byte_size")
    if entry.tag in POINTERS:
        return int(entry.cu["address_size"])
    if not type_of(entry) or entry.tag == "DW_TAG_ptr_to_member_type":
        raise NoEquivalentError("a type of unknown size")
    size = size_of(type_of(entry))
    if entry.tag == "DW_TAG_array_type":
        for length in _lengths(entry):
            size *= length or 0
    return size


def keyword_of(entry: Entry) -> str:
    return "union" if entry.tag == "DW_TAG_union_type" else "struct"


def type_of(entry: Entry) -> Entry:
    """The entry of the type that an entry has or refers to. None stands for `void`."""
    return entry.get_DIE_from_attribute("DW_AT_type") if "DW_AT_type" in entry.attributes else None


def attribute(entry: Entry, name: str) -> int:
    """The value of the attribute `DW_AT_<name>`, or 0 if the entry has none."""
    found = entry.attributes.get(f"DW_AT_{name}")
    return int(found.value) if found else 0


def name_of(entry: Entry) -> str:
    found = entry.attributes.get("DW_AT_name")
    return str(found.value.decode(errors="replace")) if found else ""
