"""Find the macros that read a drafted field out of its register, so that `check` proves them."""

import re
from collections.abc import Mapping, Sequence

from tilewire_headers.drafting.plan import DraftField, name_parts
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.tokens import names_in
from tilewire_headers.reader.unit import CompilerAnswer, Question
from tilewire_headers.shaping_arms import is_conditional_macro

_ARGUMENT = "tilewire_0"
_INTEGER_TYPE = re.compile(r"unsigned|signed|char|short|int|long|u?int\d+_t|(?:__)?[us]\d+")


def getter_macros(
    header: CHeader, fields: Sequence[DraftField], register_bits: int
) -> dict[str, str]:
    """For each macro such as `CAP_MQES(cap)` or `CAP_GET_MQES(cap)`, the field that it gives.

    A macro counts if it is named as the field's constants are, and if the compiler finds that it
    gives the field for each single bit of the register and for all bits at once.
    """
    by_name = {
        frozenset(name_parts(c_name)[:-1]): item
        for item in fields
        for option, c_name in item.c_names.items()
        if option != "c_word"
    }
    candidates = {
        name: by_name[parts]
        for name in header.macros
        if (parts := frozenset(name_parts(name)) - {"get"}) in by_name
        and _is_plain_arithmetic(header, name)
    }
    probes = {name: _probes(header, name, item, register_bits) for name, item in candidates.items()}
    answers = header.unit.ask(q for asked in probes.values() for q in asked) if probes else {}
    return {
        name: item.name for name, item in candidates.items() if _all_agree(probes[name], answers)
    }


def _is_plain_arithmetic(header: CHeader, name: str) -> bool:
    """Whether a macro of the header has one parameter, and uses only constants and casts."""
    macro = header.macros[name]
    if macro.place.file != header.name or len(macro.parameters or ()) != 1 or not macro.expansion:
        return False
    others = names_in(macro.expansion) - {_ARGUMENT} - header.visible.keys()
    is_plain = all(_INTEGER_TYPE.fullmatch(other) for other in others)
    return is_plain and name not in header.functions and not is_conditional_macro(header, name)


def _probes(
    header: CHeader, name: str, item: DraftField, register_bits: int
) -> dict[Question, int]:
    """The macro's expansion for some values of the register, each with the field's value."""
    expansion = " ".join(header.macros[name].expansion or ())
    suffix = "ull" if register_bits == 64 else "u"
    shift, mask = item.offset_bits % register_bits, (1 << item.width_bits) - 1
    values = [0, (1 << register_bits) - 1, *(1 << bit for bit in range(register_bits))]
    return {
        Question(expansion.replace(_ARGUMENT, f"{value}{suffix}")): value >> shift & mask
        for value in values
    }


def _all_agree(
    wanted: Mapping[Question, int], answers: Mapping[Question, CompilerAnswer | str]
) -> bool:
    return all(
        isinstance(answer := answers[question], CompilerAnswer) and answer.value == value
        for question, value in wanted.items()
    )
