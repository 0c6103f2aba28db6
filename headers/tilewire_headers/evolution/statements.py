"""What a schema states that no proof about a block covers: constants, formulas and descriptions.

Each difference in these is accounted for. It is an addition, a rename, or else undecided.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tilewire.layout import Family
from tilewire.layout.formulas import Formula
from tilewire.layout.header import Counterpart, OnWords
from tilewire_headers.drift.names import are_related
from tilewire_headers.evolution.side import VersionView


def reworded(host: VersionView, kernel: VersionView, ignore: Collection[str]) -> Iterator[str]:
    """Report each field whose description changed, since that may be a change of unit."""
    for name, sent in host.fields.items():
        read = kernel.fields.get(name, sent)
        if sent.name in ignore or read.name in ignore:
            continue
        pairs = [(sent.field.meaning, read.field.meaning)]
        if sent.field.effective and read.field.effective:
            pairs.append((f"0: {sent.field.zero_means}", f"0: {read.field.zero_means}"))
        if {sent.field.kind, read.field.kind} == {"number", "address"}:
            pairs.append((sent.field.kind, read.field.kind))
        for before, after in pairs:
            if before != after:
                yield (
                    f"{name} is {before!r} to the host and {after!r} to the kernel. "
                    f"If only the wording changed, pass --ignore {name}."
                )


def changed_statements(
    host: Family[Any], kernel: Family[Any], renames: Mapping[str, str], ignore: Collection[str]
) -> Iterator[str]:
    """Report the header constants and formulas that changed and that no obligation compares.

    A constant may be a limit that a rule covers, or a layout in memory that nothing covers.
    """
    sent = {(renames.get(name, name), where): v for (name, where), v in _stated(host).items()}
    read = _stated(kernel)
    for key, value in sent.items():
        name, other = key[0], read.get(key, value)
        if name in ignore or _is_same(value, other):
            continue
        if isinstance(value, int) and isinstance(other, int):
            yield (
                f"{name} is {value} to the host and {other} to the kernel. "
                f"If the rules cover that, pass --ignore {name}."
            )
        elif not (_is_on_block(value, host) and _is_on_block(other, kernel)):
            yield f"{name} computes something else. If no block is affected, pass --ignore {name}."
    waived = {*ignore, *(renames.get(name, name) for name in ignore)}
    gone = {key: v for key, v in sent.items() if key not in read and key[0] not in waived}
    come = {key: v for key, v in read.items() if key not in sent and key[0] not in waived}
    for key, value in list(gone.items()):
        alike = (k for k, v in come.items() if _is_same(value, v) and are_related(key[0], k[0]))
        if twin := next(alike, None):
            del gone[key], come[twin]
    if gone and come:
        yield lone_names([name for name, _ in gone], [name for name, _ in come])


def lone_names(host_only: list[str], kernel_only: list[str]) -> str:
    """The message for when each version has names of its own, which may hide a changed rename."""
    first, second = (", ".join(dict.fromkeys(names)) for names in (host_only, kernel_only))
    return (
        f"Only the host's version has {first}, and only the kernel's has {second}. Pass "
        "--rename OLD=NEW if one replaces another, or else --ignore NAME for those of one side."
    )


def lone_values(host: VersionView, kernel: VersionView) -> tuple[list[str], list[str]]:
    """For each side, the effective values that the other lacks and that belong to no field."""

    def lone(own: VersionView, other: VersionView) -> list[str]:
        linked = {own.name(slot.field.effective) for slot in own.fields.values()}
        return [
            name
            for name, value in own.effective.items()
            if name not in other.effective and name not in linked
            if not any(value is v and are_related(name, n) for n, v in other.effective.items())
        ]

    return lone(host, kernel), lone(kernel, host)


def stated_names(family: Family[Any]) -> set[str]:
    """The constants and C functions of its headers."""
    functions = {name for header in family.headers for name in header.functions}
    return functions | {name for name, _ in _stated(family)}


def _stated(family: Family[Any]) -> dict[tuple[str, str], object]:
    """Its headers' constants by name and configuration, and their formulas and counterparts."""
    stated: dict[tuple[str, str], object] = {}
    for header in family.headers:
        for configuration in header.configurations:
            for name, value in {**header.constants, **configuration.constants}.items():
                stated[name, configuration.name] = int(value)
        for name, declared in header.functions.items():
            function = declared.function if isinstance(declared, OnWords) else declared
            if isinstance(function, Formula | Counterpart):
                stated[name, ""] = function
    return stated


def _is_on_block(stated: object, family: Family[Any]) -> bool:
    """Whether it is a formula that the obligations compare, for some block class."""
    sides = (VersionView(family, variant, None, {}) for variant in family.variants)
    return isinstance(stated, Formula) and any(side.applied(stated) is not None for side in sides)


def _is_same(one: object, other: object) -> bool:
    if isinstance(one, Formula) and isinstance(other, Formula):
        return _expression(one) is _expression(other)
    if isinstance(one, Counterpart) and isinstance(other, Counterpart):
        return _parts(one) == _parts(other)
    return isinstance(one, int) and isinstance(other, int) and one == other


def _expression(formula: Formula[..., Any]) -> object:
    kinds = [records[0] if records else int for records in formula.parameters.values()]
    return formula.expression(kinds)


def _parts(counterpart: Counterpart) -> object:
    """A key for comparing counterparts. Equal expressions are one object, so it uses their ids."""
    returns = counterpart.returns
    results = returns if isinstance(returns, Mapping) else {"": returns}
    tables = (results, counterpart.writes, {"": counterpart.requires})
    return counterpart.parameters, [{name: id(v) for name, v in table.items()} for table in tables]
