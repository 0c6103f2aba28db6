"""`tilewire diff`: what changed between two versions of a header, or two sides of a protocol."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tilewire.errors import InputError
from tilewire.files import text_encoding
from tilewire_headers.cli.options import compile_options, report_format, timeout_option
from tilewire_headers.cli.report import finish
from tilewire_headers.findings import Section

if TYPE_CHECKING:
    from tilewire_headers.config import Config
    from tilewire_headers.drift.version import Version

_EXAMPLES = """\b
Examples:
  tilewire diff old/proto.h new/proto.h
  tilewire diff old/include new/include
  tilewire diff --base origin/main include/
  tilewire diff proto.h.lock proto.h
  tilewire diff host.h device.h --prefixes HOST_DMA_ kDma
"""


@click.command(
    short_help="Compare two versions of a header, and find wire breaks.", epilog=_EXAMPLES
)
@click.argument("paths", nargs=-1, metavar="OLD NEW")
@click.option(
    "--base",
    metavar="REF",
    help="Compare the given files or folders with this git revision, and its includes.",
)
@click.option(
    "--pairs", metavar="FILE", help="Compare a host and a device header by these names (JSON)."
)
@click.option(
    "--prefixes",
    nargs=2,
    metavar="HOST DEVICE",
    help="Compare a host and a device header by the names that match after these prefixes.",
)
@click.option("--strict", is_flag=True, help="Fail on renames and additions too.")
@timeout_option
@report_format
@compile_options
def command(
    paths: tuple[str, ...],
    base: str | None,
    pairs: str | None,
    prefixes: tuple[str, str] | None,
    output_format: str,
    config: "Config",
    **_: object,
) -> None:
    """Call each change from OLD to NEW compatible, a rename or a wire break.

    Each is a header or a lock, or both are folders. Constants and layouts are compared, and
    functions of the same name are proved equal. The exit status is 1 for a wire break.
    """
    from tilewire_headers.config import Pairing, judge
    from tilewire_headers.drift.base_revision import compare_with_revision
    from tilewire_headers.drift.pairs import check_pairing, read_pairs
    from tilewire_headers.drift.trees import compare_folders

    if base is not None:
        if pairs or prefixes:
            raise InputError("--base compares two versions, and so takes no --pairs or --prefixes")
        sections = compare_with_revision(base, paths or config.paths or ["."], config)
        finish("diff", judge(sections, config), output_format)
    if len(paths) != 2:
        raise click.UsageError("expected OLD and NEW, or else --base REF with any paths")
    old, new = paths
    if [old, new, pairs].count("-") > 1:
        raise InputError("only one file can come from standard input")
    if pairs or prefixes:
        pairing = Pairing(old, new, read_pairs(pairs) if pairs else (), prefixes)
        sections = [check_pairing(pairing, config.configurations, config.timeout_seconds)]
    elif Path(old).is_dir() and Path(new).is_dir():
        sections = compare_folders(old, new, config)
    else:
        sections = _compare(old, new, config)
    finish("diff", judge(sections, config), output_format)


def _compare(old: str, new: str, config: "Config") -> list[Section]:
    from tilewire_headers.drift.include_paths import with_own_includes
    from tilewire_headers.drift.lock import locked_configurations
    from tilewire_headers.drift.lock_file import read_lock
    from tilewire_headers.drift.older_locks import read_as_locked
    from tilewire_headers.drift.trees import version_sections
    from tilewire_headers.drift.version import read_version
    from tilewire_headers.reader.preprocess import load

    data = {path: load(path) for path in (old, new)}
    texts = {path: raw.decode(text_encoding(raw), errors="replace") for path, raw in data.items()}
    locks = {
        path: read_lock(path, text) for path, text in texts.items() if text.lstrip()[:1] == "{"
    }
    configurations = config.configurations
    if locks:
        configurations = locked_configurations(next(iter(locks.values())), config)

    def read(path: str, other: str) -> "Version":
        if locks:
            return locks.get(path) or read_as_locked(locks[other], path, configurations, data[path])
        own = configurations
        if Path(path).is_file() and Path(other).is_file():
            folders = Path(path).parent, Path(other).parent
            own = {name: with_own_includes(options, *folders) for name, options in own.items()}
        return read_version(path, own, data=data[path])

    return version_sections(read(old, new), read(new, old), config)
