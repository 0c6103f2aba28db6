"""The public surface, as one line for each thing that a program can depend on.

`python -m tests.project.surface` adds what is new to surface.txt. It never removes a line.
"""

import enum
import importlib
import inspect
import re
from pathlib import Path

import click

from tilewire.cli.main import cli
from tilewire.layout.formulas import Formula

RECORD = Path(__file__).with_name("surface.txt")
PAGE = Path(__file__).parents[2] / "docs/api.md"
CODEC = re.findall(r"`(\w+)`", re.search(r"modules has (.*?);", PAGE.read_text(), re.S)[1])


def documented():
    """Each module of the page, with its names."""
    families, others = PAGE.read_text().split("## Families")[1].split("## Other modules")
    return {
        module: [*shared, *re.findall(r"`(\w+)`", names)]
        for text, shared in ((families, CODEC), (others, []))
        for module, names in re.findall(r"^\| `(tilewire[\w.]*)` \|([^|]*)\|", text, re.M)
    }


def _parameters(value):
    for position, parameter in enumerate(inspect.signature(value).parameters.values()):
        by_position = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        yield f"{parameter.name}@{position}" if by_position else parameter.name


def _parts(value):
    if inspect.ismodule(value):
        formulas = [(n, v) for n, v in vars(value).items() if isinstance(v, Formula)]
        return [name for name, _ in formulas if not name.startswith("_")]
    if isinstance(value, enum.EnumType):
        return [f"{member.name}={member.value}" for member in value]
    if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
        return [part for part in _parameters(value) if part not in ("args", "kwargs")]
    return []


def _commands(command, name):
    options = [p for p in command.params if isinstance(p, click.Option)]
    yield name, [flag for option in options for flag in (*option.opts, *option.secondary_opts)]
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _commands(command.get_command(context, child), f"{name}:{child}")


def current():
    """For each public name and command: its parameters, members or options."""
    found = dict(_commands(cli, "tilewire"))
    for module, names in documented().items():
        for name in names:
            found[f"{module}.{name}"] = _parts(getattr(importlib.import_module(module), name))
    return found


def recorded():
    return {name: parts for name, *parts in map(str.split, RECORD.read_text().splitlines())}


if __name__ == "__main__":
    merged = recorded()
    for name, parts in current().items():
        merged[name] = sorted({*merged.get(name, []), *parts})
    RECORD.write_text("".join(" ".join([n, *merged[n]]) + "\n" for n in sorted(merged)))
