"""Read each bound header under all its configurations."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tilewire.errors import CannotCheckError
from tilewire_headers.check.contracts import Contract, Requirements
from tilewire_headers.check.macros import macro_functions
from tilewire_headers.config import DEFAULT
from tilewire_headers.reader import CHeader, Options, read_header
from tilewire_headers.toolchain.finder import FileIndex

_INCLUDE_ROUNDS = 6


class Reading(NamedTuple):
    """A header under one configuration, and what is expected of it there."""

    label: str
    header: CHeader
    expected: Requirements


class ReadingPlan(NamedTuple):
    """A reading that is still to be made."""

    label: str
    options: Options
    expected: Requirements


def configurations_note(readings: Sequence[Reading]) -> str:
    """The end of a row's summary, such as ` in 2 configurations`. It is empty for one."""
    return f" in {len(readings)} configurations" if len(readings) > 1 else ""


def reading_plans(
    contract: Contract, configurations: Mapping[str, Options]
) -> Iterator[ReadingPlan]:
    """Combine each of the project's configurations with each of the schema's.

    If the user defines a macro by which the schema selects a configuration, the schema's
    configurations are read without it, and one more reading is made with it.
    """
    selectors = {name for expected in contract.expected.values() for name in expected.defines}
    for project_name, chosen in configurations.items():
        given = _with_build_macros(chosen, contract.build_macros)
        own = tuple(d for d in given.defines if d.partition("=")[0] in selectors)
        options = given._replace(defines=tuple(d for d in given.defines if d not in own))
        for schema_name, expected in contract.expected.items():
            defines = tuple(f"{name}={value}" for name, value in expected.defines.items())
            label = (
                ", ".join(name for name in (project_name, schema_name) if name != DEFAULT)
                or DEFAULT
            )
            yield ReadingPlan(label, options.plus(Options(defines=defines)), expected)
        if own:
            yield ReadingPlan(
                f"{project_name}, -D {' '.join(own)}", given, next(iter(contract.expected.values()))
            )


def _with_build_macros(options: Options, wanted: Mapping[str, str]) -> Options:
    """Add the macros that a kernel's build defines, except where the user has set their like."""
    flags = " ".join(options.flags)
    given = [d.partition("=")[0] for d in options.defines] + re.findall(r"-D ?(\w+)", flags)
    lacking = (
        define
        for pattern, define in wanted.items()
        if not any(fnmatchcase(name, pattern) for name in given)
    )
    return options.plus(Options(defines=tuple(lacking)))


def read_as_planned(
    plan: ReadingPlan, path: str, data: bytes, contract: Contract, tree: FileIndex
) -> Reading:
    """Read a header, finding its includes in the tree where the options do not."""
    header = read_header(path, plan.options, data=data)
    for _ in range(_INCLUDE_ROUNDS):
        folders = tuple(tree.folders_for(header.missing_includes))
        if set(folders) <= set(header.options.include_dirs):
            break
        try:
            header = read_header(path, header.options.plus(Options(folders)), data=data)
        except CannotCheckError:
            break  # such as a file for another processor; it stays a missing include
    if functions := macro_functions(header, plan.expected):
        header = read_header(path, header.options, data=data + functions)
    _ = header.scope, header.variables  # these run the compiler, so do it here, in parallel
    return Reading(plan.label, header, _selected_expectation(plan, header, contract))


def identify(data: bytes, contracts: Collection[Contract]) -> Contract | None:
    """The contract for a renamed header: the one that has most of its names in the file."""
    words = set(re.findall(r"\w+", data.decode(errors="replace")))
    shares = [
        (len(names & words) / len(names), c)
        for c in contracts
        if (c.complete or any(header.layout for _, header in c.bindings)) and (names := c.names())
    ]
    share, best = max(shares, key=lambda pair: pair[0], default=(0, None))
    return best if share > 0.5 else None


def _selected_expectation(plan: ReadingPlan, header: CHeader, contract: Contract) -> Requirements:
    """What is expected of a reading, given that the user's own `-D` may select a configuration."""
    given = {define.partition("=")[0] for define in plan.options.defines}
    if plan.expected.defines:
        return plan.expected
    for expected in contract.expected.values():
        if expected.defines and all(
            name in given and name in header.visible and str(header.visible[name].value) == value
            for name, value in expected.defines.items()
        ):
            return expected
    return plan.expected
