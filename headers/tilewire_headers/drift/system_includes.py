"""The headers that a build passes with `-isystem`, `-idirafter` or `--sysroot`.

They are not the project's, so a snapshot holds only what the project's declarations make of them.
A report says so. When each version has its own copy of such a header, as with an SDK inside the
repository, a difference between the copies is undecided.
"""

from collections.abc import Iterator
from pathlib import Path

from tilewire.report import Status
from tilewire_headers.drift.changes import change
from tilewire_headers.drift.include_paths import system_folders
from tilewire_headers.drift.version import Version
from tilewire_headers.findings import HeaderFinding, Place, count
from tilewire_headers.reader.conditionals import logical_lines
from tilewire_headers.reader.preprocess import load
from tilewire_headers.reader.tokens import split


def system_include_findings(old: Version, new: Version) -> Iterator[HeaderFinding]:
    """An undecided change for each such header that differs, and one note about the others."""
    old_files, new_files = _files_read(old), _files_read(new)
    left_out = []
    for name, file in new_files.items():
        earlier = old_files.get(name, file)
        if earlier == file or _code_of(earlier) == _code_of(file):
            left_out.append(name)
            continue
        message = (
            f"the system header {name} changed, and only what the project uses of it is compared; "
            "pass its folder with -I to compare all of it"
        )
        yield change(
            "undecided", "include-not-compared", name, Place(file), message, Place(earlier)
        )
    if left_out:
        message = (
            f"{count(len(left_out), 'system header')} that the options lead to, such as "
            f"{left_out[0]}, counted only as far as the project uses them; "
            "pass a folder with -I to guard all that it declares"
        )
        yield HeaderFinding("precondition", left_out[0], Status.HOLDS, Place(new.name), message)


def _files_read(version: Version) -> dict[str, str]:
    """The files that were read from those folders, by their paths within the folder."""
    found = {}
    for header in version.headers().values():
        for folder in system_folders(header.options):
            if str(folder) in version.unlocked_folders:
                continue  # these have a note of their own
            for file in sorted(header.source.system_files):
                path = Path(file).resolve()
                if path.is_relative_to(folder) and path.is_file():
                    found[path.relative_to(folder).as_posix()] = file
    return found


def _code_of(file: str) -> list[list[str]]:
    """The tokens of each line of a file, without its comments."""
    return [tokens for line in logical_lines(load(file)) if (tokens := split(line.text))]
