"""What the schemas require of each header file. Several families may each bind a part of one."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tilewire.errors import SchemaError
from tilewire.expr.nodes import WORD_BITS
from tilewire.layout import Configuration, Family, Header
from tilewire.layout.binding import Constant, bound_structs, header_constants, header_functions
from tilewire.layout.header import Counterpart
from tilewire_headers.generate import c_header_name, generated_header
from tilewire_headers.reader.types import bare_name

AnyFamily = Family[Any]


@dataclass
class Requirements:
    """The constants, structs and functions that a header must have under one configuration."""

    bindings: list[tuple[AnyFamily, Header, Configuration]]
    later: frozenset[str] = frozenset()
    """Names that the bindings have, and that the header's version does not have yet."""

    def narrowed(self, headers: Container[Header], later: frozenset[str]) -> "Requirements":
        """A copy with only the bindings of these headers, and without the `later` names."""
        return Requirements([binding for binding in self.bindings if binding[1] in headers], later)

    @property
    def defines(self) -> dict[str, str]:
        """The macros that select the configuration."""
        return {k: str(v) for *_, chosen in self.bindings for k, v in chosen.defines.items()}

    @cached_property
    def constants(self) -> dict[str, Constant]:
        """Each required constant. The fields that it belongs to are named as `family.field`."""
        found: dict[str, Constant] = {}
        for family, header, configuration in self.bindings:
            for name, constant in header_constants(family, header, configuration).items():
                known = found.get(name, constant._replace(fields=()))
                if known.value != constant.value:
                    raise SchemaError(
                        f"{header.file_name}: {name} is {constant.value} for {family.name} "
                        f"but {known.value} for another family"
                    )
                fields = (f"{family.name}.{field}" for field in constant.fields)
                found[name] = known._replace(fields=(*known.fields, *fields))
        return {name: constant for name, constant in found.items() if name not in self.later}

    @cached_property
    def wide_masks(self) -> set[str]:
        """The masks of fields in 64-bit registers, where C extends a negative `int` with ones."""
        found: set[str] = set()
        for family, header, _ in self.bindings:
            for variant in family.variants:
                wide = set(variant.slots) if header.word_bits == 64 else set()
                for names in header.member_fields.values():
                    slots = [variant.slots[name] for name in names if name in variant.slots]
                    if sum(slot.width_bits for slot in slots) > WORD_BITS:
                        wide.update(slot.name for slot in slots)
                for name in wide:
                    roles = variant.slots[name].c_constants.items()
                    found.update(c_name for c_name, (_, role) in roles if role in ("mask", "bits"))
        return found

    @cached_property
    def member_ranges(self) -> dict[str, tuple[int, int]]:
        """The least and the most that each member of the header's struct must be able to hold."""
        found = {}
        for family, header, _ in self.bindings:
            for member, name in header.struct.items():
                values = [
                    v.value(name) for v in family.variants if name in {*v.slots, *v.effective}
                ]
                if values:
                    found[member] = min(v.low for v in values), max(v.bound for v in values)
        return found

    @cached_property
    def layouts(self) -> list[str]:
        """The names of the structs that are bound with `Header(layout=...)`."""
        return [
            name for family, header, _ in self.bindings for name in bound_structs(family, header)
        ]

    @cached_property
    def functions(self) -> dict[str, Counterpart]:
        """What each function must compute."""
        bound = (item for binding in self.bindings for item in header_functions(*binding).items())
        return {name: counterpart for name, counterpart in bound if name not in self.later}

    @cached_property
    def overridden(self) -> list["Requirements"]:
        """Each binding that names a function which a later binding names too.

        `functions` has only the last counterpart of such a function, and it must equal them all.
        """
        found = []
        for index, binding in enumerate(self.bindings):
            rebound = {name for _, h, _ in self.bindings[index + 1 :] for name in h.functions}
            if not rebound.isdisjoint(binding[1].functions):
                found.append(Requirements([binding], self.later))
        return found


class Alias(NamedTuple):
    """A macro that only passes its arguments on to a function."""

    function: str
    by_switch: Mapping[str, str] = {}
    """The function that it calls instead, in a build that defines a certain macro."""


@dataclass
class Contract:
    """Everything that the families and their protocol bind to one file name."""

    file_name: str
    bindings: list[tuple[AnyFamily, Header]] = field(default_factory=list)
    generated: bool = False
    """tilewire wrote the file from the schema, so its hazards are the schema's own."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """For each function that cannot be proved, why not."""
    aliases: Mapping[str, Alias] = field(default_factory=dict)
    build_macros: Mapping[str, str] = field(default_factory=dict)
    """As `HeaderFacts.build_macros` gives them."""

    @property
    def complete(self) -> bool:
        """Whether the schemas claim the whole file, so that anything else in it is a finding."""
        return any(header.is_complete for _, header in self.bindings)

    @cached_property
    def expected(self) -> dict[str, Requirements]:
        """What the file must hold under each configuration, by the configuration's name.

        A family that lacks a configuration of some name takes part in it with its first one.
        """
        names = [c.name for _, header in self.bindings for c in header.configurations]
        return {
            name: Requirements([(f, h, _configuration(h, name)) for f, h in self.bindings])
            for name in dict.fromkeys(names or [Configuration().name])
        }

    def names(self) -> set[str]:
        """The constants, structs and functions that it binds in any configuration."""
        constants = {name for expected in self.expected.values() for name in expected.constants}
        layouts = (name for expected in self.expected.values() for name in expected.layouts)
        constants |= {bare_name(name).rpartition("::")[2] for name in layouts}
        return constants | {name for _, header in self.bindings for name in header.functions}


def contracts_of(families: Iterable[AnyFamily]) -> dict[str, Contract]:
    """The contract for each file name."""
    contracts: dict[str, Contract] = {}
    for family in families:
        for header in family.headers:
            contract = contracts.setdefault(header.file_name, Contract(header.file_name))
            contract.bindings.append((family, header))
    return contracts


def generated_contracts(
    families: Iterable[AnyFamily], names: Container[str]
) -> dict[str, Contract]:
    """The contracts of the headers among `names` that `tilewire gen c` writes."""
    return {
        name: Contract(name, [(family, generated_header(family))], generated=True)
        for family in families
        if (name := c_header_name(family)) in names
    }


def _configuration(header: Header, name: str) -> Configuration:
    return next((c for c in header.configurations if c.name == name), header.configurations[0])
