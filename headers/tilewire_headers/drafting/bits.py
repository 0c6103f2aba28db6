"""Find the bit fields that a header's shift, mask and width constants describe."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewire_headers.drafting.plan import name_parts

REGISTER_BITS = 64

Stem = tuple[str, ...]

_ROLES = {
    **dict.fromkeys(("shift", "shft", "shf", "pos", "lsb", "lsh"), "shift"),
    **dict.fromkeys(("mask", "msk"), "mask"),
    **dict.fromkeys(("width", "bits", "nbits", "len"), "width"),
    **dict.fromkeys(("offset", "off"), "offset"),
    "bit": "bit",
}
_ONE_BIT = re.compile(r"\b1[uUlL]*\W*<<|BIT\w*\s*\(")
_MASK_MACRO = re.compile(r"GENMASK\w*\s*\(")


class Bits(NamedTuple):
    """A bit field whose word is not yet known."""

    stem: Stem
    bit_offset: int
    width_bits: int | None
    """None if the header does not say."""
    c_names: dict[str, str]
    mentions: tuple[str, ...]
    """All of the constants that it was read from."""


def find_bits(
    constants: Mapping[str, int], definitions: Mapping[str, str], doubts: list[str]
) -> Iterator[Bits]:
    """The fields that the constants state. `definitions` has the source text of each."""
    # Generated register headers give a field's bit position as its OFFSET, and a flag's as its BIT.
    bits_are_numbers = any(is_bit_position(name, constants) for name in constants)
    groups: dict[Stem, dict[str, str]] = {}
    for name, value in constants.items():
        parts = name_parts(name)
        source = definitions.get(name, "")
        is_flag = _ONE_BIT.search(source) or {"flag", "flags", "f"} & {*parts[:-1]}
        if _MASK_MACRO.search(source):
            stem = parts[:-1] if parts[-1:] in (("mask",), ("msk",)) else parts
            groups.setdefault(stem, {})["mask"] = name
        elif len(parts) > 1 and parts[-1] in _ROLES:
            role = _ROLES[parts[-1]]
            groups.setdefault(parts[:-1], {})["mask" if role == "bit" and is_flag else role] = name
        elif "byte" in parts[:-1] and 0 <= value < 4:
            groups.setdefault(tuple(p for p in parts if p != "byte"), {})["byte"] = name
        elif (is_flag or parts[-1:] == ("flag",)) and value > 0 and value.bit_count() == 1:
            groups.setdefault(parts, {})["mask"] = name
    for stem, names in groups.items():
        if "offset" in names and names.keys() & {"mask", "width"}:
            names.setdefault("shift", names.pop("offset"))
        if names.keys() <= {"width", "offset"}:
            continue
        try:
            yield _field_from(stem, names, constants, bits_are_numbers)
        except ValueError as error:
            doubts.append(f"{' and '.join(names.values())}: {error}, so no field is drafted.")


def is_bit_position(name: str, constants: Mapping[str, int]) -> bool:
    """Whether an `X_OFFSET` counts bits, as it does when there is an `X_MASK` or an `X_WIDTH`."""
    found = re.fullmatch(r"(.*?)(OFFSET|Offset|offset|OFF|Off|off)", name)
    endings = ("mask", "msk", "width", "bits", "nbits")
    spellings = (spell(end) for end in endings for spell in (str.upper, str.title, str.lower))
    return bool(found and any(found[1] + ending in constants for ending in spellings))


def _field_from(
    stem: Stem, names: Mapping[str, str], constants: Mapping[str, int], bits_are_numbers: bool
) -> Bits:
    """One field from its constants, by role. Raises `ValueError` if they do not describe one."""
    values = {role: constants[name] for role, name in names.items()}
    shift, width, c_names = values.get("shift"), values.get("width"), {}
    if shift is not None:
        c_names["c_shift"] = names["shift"]
    elif "byte" in values:
        shift, width, c_names["c_byte"] = 8 * values["byte"], 8, names["byte"]
    elif "bit" in values and "mask" not in values:
        if values["bit"].bit_count() == 1 and not bits_are_numbers:
            raise ValueError("it may be a bit's number or its mask")
        shift, width, c_names["c_shift"] = values["bit"], 1, names["bit"]
    if "mask" in values:
        mask = values["mask"]
        low = (mask & -mask).bit_length() - 1
        if mask <= 0 or ((mask >> low) + 1).bit_count() != 1:
            raise ValueError("the mask is not one run of bits in a word")
        if low and shift not in (None, low):
            raise ValueError("the mask and the shift disagree")
        if width not in (None, mask.bit_count()):
            raise ValueError("the mask and the width disagree")
        c_names["c_bits" if low or shift is None else "c_mask"] = names["mask"]
        shift, width = low if shift is None else shift, mask.bit_count()
    span = 1 if width is None else width
    if shift is None or shift < 0 or span < 1 or shift + span > REGISTER_BITS:
        raise ValueError("it does not lie within a 64-bit register")
    return Bits(stem, shift, width, c_names, tuple(names.values()))
