"""The public surface, as one line for each thing that a program can depend on.

A line is a name and then its parts: parameters (`name@position` if it may be given by position,
and `name?` if it may be left out), enum members, options, or the keys of a JSON report.
`python -m tests.project.surface` adds what is new to surface.txt. It never removes a line.
"""

import enum
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import click

from tests.project import json_reports
from tilewire.cli.main import cli
from tilewire.layout.formulas import Formula

RECORD = Path(__file__).with_name("surface.txt")
PAGE = Path(__file__).parents[2] / "docs/reference/api.md"
CODEC = re.findall(r"`(\w+)`", re.search(r"modules has (.*?);", PAGE.read_text(), re.S)[1])


def documented():
    """Each module of the page, with its names."""
    families, others = (
        PAGE.read_text().split("## Families")[1].split("## Members")[0].split("## Other modules")
    )
    return {
        module: [*shared, *re.findall(r"`(\w+)`", names)]
        for text, shared in ((families, CODEC), (others, []))
        for module, names in re.findall(r"^\| `(tilewire[\w.]*)` \|([^|]*)\|", text, re.M)
    }


def documented_members():
    """Each class of the page, with its members."""
    table = PAGE.read_text().split("## Members")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(tilewire[\w.]*)` \|([^|]*)\|", table, re.M)
    return {owner: re.findall(r"`(\w+)`", names) for owner, names in rows}


def _parameters(value):
    parameters = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    for position, p in enumerate(parameters):
        if p.name not in ("args", "kwargs"):
            yield f"{p.name}@{position}" if p.kind is p.POSITIONAL_OR_KEYWORD else p.name
            if p.default is not p.empty:
                yield f"{p.name}?"


def _parts(value):
    if inspect.ismodule(value):
        formulas = [(n, v) for n, v in vars(value).items() if isinstance(v, Formula)]
        return [name for name, _ in formulas if not name.startswith("_")]
    if isinstance(value, enum.EnumType):
        return [f"{member.name}={member.value}" for member in value]
    is_function = inspect.isfunction(value) or inspect.ismethod(value)
    if is_function or (inspect.isclass(value) and not issubclass(value, Exception)):
        return list(_parameters(value))
    return []


def _member_parts(owner, name):
    """A member that only instances have is looked for where the class's code would set it."""
    if hasattr(owner, name):
        return _parts(getattr(owner, name))
    ours = [base for base in owner.__mro__ if base.__module__.startswith("tilewire")]
    setting = rf"self\.{name}\b[^=\n(]* = |^    {name}: "
    assert any(re.search(setting, inspect.getsource(base), re.M) for base in ours), (owner, name)
    return []


def _commands(command, name):
    parts = []
    for option in (p for p in command.params if isinstance(p, click.Option)):
        parts += [*option.opts, *option.secondary_opts]
        if isinstance(option.type, click.Choice):
            parts += [f"{option.opts[-1]}={choice}" for choice in option.type.choices]
    yield name, parts
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _commands(command.get_command(context, child), f"{name}:{child}")


def current():
    """For each public name, member, command and JSON report: its parts."""
    found = dict(_commands(cli, "tilewire"))
    for module, names in documented().items():
        for name in names:
            found[f"{module}.{name}"] = _parts(resolve_name(f"{module}:{name}"))
    for owner, names in documented_members().items():
        for name in names:
            found[f"{owner}.{name}"] = _member_parts(resolve_name(owner), name)
    return found | {f"json:{name}": keys for name, keys in json_reports.keys().items()}


def recorded():
    parts_of = {}
    for name, *parts in map(str.split, RECORD.read_text().splitlines()):
        parts_of.setdefault(name, []).extend(parts)
    return parts_of


if __name__ == "__main__":
    merged = recorded()
    for name, parts in current().items():
        merged[name] = [*merged.get(name, []), *parts]
    RECORD.write_text(
        "".join(" ".join([n, *sorted(set(merged[n]))]) + "\n" for n in sorted(merged))
    )
