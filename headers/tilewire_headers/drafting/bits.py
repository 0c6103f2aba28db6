"""Which of a header's constants state bit fields, and where those lie within a word."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tilewire.expr.nodes import WORD_BITS
from tilewire_headers.drafting.plan import name_parts

Stem = tuple[str, ...]

_ROLES = {
    **dict.fromkeys(("shift", "shft", "shf", "pos", "lsb", "lsh"), "shift"),
    **dict.fromkeys(("mask", "msk"), "mask"),
    **dict.fromkeys(("width", "bits", "nbits", "len"), "width"),
    **dict.fromkeys(("offset", "off"), "offset"),
    "bit": "bit",
}
_ONE_BIT = re.compile(r"\b1[uUlL]*\W*<<|BIT\w*\s*\(")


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
    constants: Mapping[str, int], single_bits: Collection[str], doubts: list[str]
) -> Iterator[Bits]:
    """The fields that the constants state. `single_bits` are those written as `1 << n`."""
    groups: dict[Stem, dict[str, str]] = {}
    for name, value in constants.items():
        parts = name_parts(name)
        is_flag = name in single_bits or {"flag", "flags", "f"} & {*parts[:-1]}
        if len(parts) > 1 and parts[-1] in _ROLES:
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
            yield _read(stem, names, constants)
        except ValueError as error:
            doubts.append(f"{' and '.join(names.values())}: {error}, so no field is drafted.")


def is_single_bit(definition: str) -> bool:
    """Whether a constant's source spells it as one bit."""
    return bool(_ONE_BIT.search(definition))


def _read(stem: Stem, names: Mapping[str, str], constants: Mapping[str, int]) -> Bits:
    values = {role: constants[name] for role, name in names.items()}
    shift, width, c_names = values.get("shift"), values.get("width"), {}
    if shift is not None:
        c_names["c_shift"] = names["shift"]
    elif "byte" in values:
        shift, width, c_names["c_byte"] = 8 * values["byte"], 8, names["byte"]
    elif "bit" in values and "mask" not in values:
        if values["bit"].bit_count() == 1:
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
    if (
        shift is None
        or shift < 0
        or (width or 1) < 1
        or width == 0
        or shift + (width or 1) > WORD_BITS
    ):
        raise ValueError("it does not lie within a 32-bit word")
    return Bits(stem, shift, width, c_names, tuple(names.values()))
