"""`tilewire evolve`: whether two versions of a schema can talk to each other."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tilewire.cli.options import format_option, open_catalog, schema_option, settings_option
from tilewire.cli.output import plain, print_json
from tilewire.errors import InputError, unknown_name
from tilewire.settings import load_settings
from tilewire_headers.cli.options import timeout_option

if TYPE_CHECKING:
    from tilewire.layout import Family
    from tilewire_headers.evolution import Compatibility

_EXAMPLES = """\b
Examples:
  tilewire evolve released/dma.py dma.py
  tilewire evolve gdnc gdnc@1f9084f --require old-host
  tilewire evolve old.py new.py --family dma --rename len=length

Exit status: 0 compatible, 1 incompatible, 2 undecided or bad input.
"""
_TITLES = {"old-host": "old host, new kernel", "new-host": "new host, old kernel"}
_COLOURS = {"compatible": "green", "incompatible": "red", "undecided": "yellow"}


@click.command(
    short_help="Prove whether hosts and kernels of two versions agree.", epilog=_EXAMPLES
)
@click.argument("old")
@click.argument("new")
@click.option("--family", "family_name", metavar="NAME", help="Which one, if a file has several.")
@click.option(
    "--rename",
    "renames",
    metavar="OLD=NEW",
    multiple=True,
    help="A field, class, operand, enum member, formula or constant, renamed. May be repeated.",
)
@click.option(
    "--ignore",
    metavar="NAME",
    multiple=True,
    help="A constant, a formula or a field's description that may change.",
)
@click.option(
    "--old-build", metavar="BUILD", help="The old program. By default, as the new or any."
)
@click.option("--new-build", metavar="BUILD", help="The new program. By default, as the old.")
@click.option(
    "--require",
    type=click.Choice(["both", *_TITLES]),
    default="both",
    show_default=True,
    help="The direction that decides the exit status.",
)
@timeout_option
@format_option()
@schema_option
@settings_option
def command(old: str, new: str, output_format: str, require: str, **options: Any) -> None:
    """Prove whether an old host works with a new kernel, and a new host with an old kernel.

    OLD and NEW are schema files, or the names of families.
    """
    from tilewire_headers.evolution import compatibility

    before, after = (_version(name, options) for name in (old, new))
    if before is after and old != new:
        raise InputError(f"{old} and {new} import the very same family; give each its own files")
    old_build, new_build = _builds(before, after, options["old_build"], options["new_build"])
    renames = _renames(options["renames"], before, after)
    shared = {"ignore": options["ignore"], "timeout_seconds": options["timeout_seconds"] or 20.0}
    results = {
        "old-host": compatibility(
            host=before,
            kernel=after,
            host_build=old_build,
            kernel_build=new_build,
            renames=renames,
            **shared,
        ),
        "new-host": compatibility(
            host=after,
            kernel=before,
            host_build=new_build,
            kernel_build=old_build,
            renames={name: earlier for earlier, name in renames.items()},
            **shared,
        ),
    }
    if output_format == "json":
        print_json({direction: _record(result) for direction, result in results.items()})
    else:
        click.echo("\n\n".join(_text(_TITLES[key], result) for key, result in results.items()))
    verdicts = {result.verdict for key, result in results.items() if require in ("both", key)}
    if "incompatible" in verdicts:
        raise click.exceptions.Exit(1)
    raise click.exceptions.Exit(2 if "undecided" in verdicts else 0)


def _version(name: str, options: dict[str, Any]) -> "Family[Any]":
    from tilewire.catalog import Catalog

    path = Path(name)
    if path.suffix != ".py" and len(path.parts) == 1:
        return open_catalog(options["schemas"], load_settings(options["settings_path"]))[name]
    families = Catalog([path]).own
    if wanted := options["family_name"]:
        if wanted not in families:
            raise InputError(f"{name}: {unknown_name('family', wanted, families)}")
        return families[wanted]
    if len(families) > 1:
        raise InputError(f"{name} declares {', '.join(families)}; pick one with --family")
    return families.popitem()[1]


def _builds(
    old: "Family[Any]", new: "Family[Any]", old_text: str | None, new_text: str | None
) -> tuple[object, object]:
    """One build stands for both, where both versions have builds."""
    old_default, new_default = (
        (new_text if old.build_type else None),
        old_text if new.build_type else None,
    )
    return old.resolve_build(old_text or old_default), new.resolve_build(new_text or new_default)


def _renames(pairs: Sequence[str], old: "Family[Any]", new: "Family[Any]") -> dict[str, str]:
    renames: dict[str, str] = {}
    for pair in pairs:
        before, equals, after = pair.partition("=")
        if not equals or before in renames or after in renames.values():
            raise InputError(f"--rename takes OLD=NEW, with each name once; got {pair!r}")
        for name, family, which in ((before, old, "old"), (after, new, "new")):
            if name not in (known := _names(family)):
                raise unknown_name(f"name in the {which} version", name, known)
        renames[before] = after
    # Otherwise two things would answer to one name, and one of them would go uncompared.
    for names, moved, family in (
        (renames.values(), renames, old),
        (renames, renames.values(), new),
    ):
        if clashes := set(names) & _names(family) - set(moved):
            raise InputError(f"--rename: both versions have {min(clashes)}; rename it too")
    return renames


def _names(family: "Family[Any]") -> set[str]:
    from tilewire_headers.evolution.statements import stated_names

    names = stated_names(family)
    for variant in family.variants:
        names |= {variant.name, *variant.slots, *variant.effective}
        names |= {operand.name for operand in variant.operands}
        names |= {m.name for slot in variant.slots.values() for m in slot.field.names or ()}
    return names


def _record(result: "Compatibility") -> dict[str, Any]:
    breaks = [found._asdict() for found in result.breaks]
    return {"verdict": result.verdict, **asdict(result), "breaks": breaks}


def _text(title: str, result: "Compatibility") -> str:
    verdict = click.style(result.verdict, fg=_COLOURS[result.verdict], bold=True)
    lines = []
    for found in result.breaks:
        values = ", ".join(f"{name} {value}" for name, value in found.values.items())
        lines.append(f"{found.subject} [{found.kind}]: {found.message}")
        if values:
            lines.append(f"  {values}")
        lines.append(f"  words: {' '.join(f'{word:#x}' for word in found.words)}")
    lines += [f"undecided: {text}" for text in result.undecided]
    if not result.breaks:
        lines.append(
            f"{result.proved_count} conditions proved for every block that the host may send"
        )
        lines += [f"assumed: {text}" for text in result.assumptions]
    return "\n  ".join([f"{title}: {verdict}", *map(plain, lines)])
