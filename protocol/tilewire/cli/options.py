"""Options that mean the same in every command that has them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tilewire.settings import ProjectSettings

if TYPE_CHECKING:
    from tilewire.catalog import Catalog

F = TypeVar("F", bound=Callable[..., Any])


def format_option(*more: str) -> Callable[[F], F]:
    """`--format`, passed as `output_format`: text, json and any more."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "json", *more]),
        default="text",
        show_default=True,
        help="How to print the result.",
    )


_REVISION = "tilewire.revision"
_schema_option = click.option(
    "--schema",
    "schemas",
    metavar="FILE",
    multiple=True,
    help="A Python file or module that declares families of your own. May be repeated.",
)
_revision_option = click.option(
    "--revision",
    metavar="NAME",
    expose_value=False,
    callback=lambda context, _parameter, name: context.meta.update({_REVISION: name}),
    help="The revision of the protocol, such as a commit, whose form of each family is meant.",
)
settings_option = click.option(
    "--settings",
    "settings_path",
    metavar="FILE",
    help="The settings to use, in place of the nearest tilewire.toml or pyproject.toml.",
)
build_option = click.option(
    "--build",
    metavar="BUILD",
    help="The loaded program: a name such as full, settings such as conv_depth=2, or both.",
)


def schema_option(command: F) -> F:
    """The options that say which families there are.

    `--schema` is passed as `schemas`, and `--revision` is read by `chosen_revision`.
    """
    return _schema_option(_revision_option(command))


def chosen_revision(settings: ProjectSettings, default: str | None = None) -> str | None:
    """The revision that `--revision` names, or else `default`, or else that of the settings."""
    context, listed = click.get_current_context(silent=True), settings.values.get("revision")
    if not isinstance(listed, str | None):
        raise settings.error("revision", "expected a string")
    given: str | None = context.meta.get(_REVISION) if context else None
    return next((name for name in (given, default, listed) if name is not None), None)


def complete_family(context: click.Context, _parameter: Any, start: str) -> list[str]:
    """Family names for the shell. Users' schemas are left out, as listing those would run them."""
    from tilewire.catalog import Catalog
    from tilewire.protocol import installed_views

    names = Catalog().names()
    if context.info_name == "decode":
        names += installed_views()
    return [name for name in names if name.startswith(start)]


def schema_files(schemas: Sequence[str], settings: ProjectSettings) -> tuple[str, ...]:
    """The schemas of the settings and of `--schema`, each once."""
    listed = [settings.path(s) if s.endswith(".py") else s for s in settings.strings("schemas")]
    return tuple({Path(schema).resolve(): str(schema) for schema in (*listed, *schemas)}.values())


def open_catalog(schemas: Sequence[str], settings: ProjectSettings) -> "Catalog":
    """The built-in and installed families, with those of `--schema` and of the settings."""
    from tilewire.catalog import Catalog

    return Catalog(schema_files(schemas, settings), revision=chosen_revision(settings))
