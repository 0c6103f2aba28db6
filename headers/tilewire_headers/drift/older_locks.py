"""Reads a header so that it can be compared with a lock of version 1 or 2.

Such a lock took an installed header in place of the project's own copy, and so holds none of that
copy's names. It also holds an include guard as a plain macro, if there is code outside the guard.
"""

from collections.abc import Mapping

from tilewire.files import PathLike
from tilewire.report import Status
from tilewire_headers.drift.version import Version, read_version
from tilewire_headers.findings import HeaderFinding, Place
from tilewire_headers.reader.preprocess import load
from tilewire_headers.toolchain.compiler import Options

_ADVICE = "this lock is of an older version, so lock the header again to guard all of"


def read_as_locked(
    lock: Version, path: PathLike, configurations: Mapping[str, Options], data: bytes | None = None
) -> Version:
    """Read a header, leaving out the names that its lock could not have held.

    The project's own copies are still read, so an edit to one shows in the names that use it.
    """
    if lock.lock_version not in (1, 2):
        return read_version(path, configurations, data=data)
    data, locked = load(path) if data is None else data, set(lock.names())
    current = read_version(path, configurations, data=data, plain_macros=locked)
    added = {
        name: header.options.include_dirs[len(configurations[name].include_dirs) :]
        for name, header in current.headers().items()
    }
    if folders := tuple(dict.fromkeys(folder for own in added.values() for folder in own)):
        as_system = {
            name: options._replace(flags=(*(f"-isystem{f}" for f in added[name]), *options.flags))
            for name, options in configurations.items()
        }
        narrow = read_version(path, as_system, data=data, plain_macros=locked)
        # Some locks of version 2 do hold the copies' names.
        if locked.isdisjoint(set(current.names()) - set(narrow.names())):
            message = (
                f"your copies of installed headers in {', '.join(folders)} counted only as far as "
                f"this header uses them; {_ADVICE} them"
            )
            note = HeaderFinding(
                "precondition", folders[0], Status.HOLDS, Place(narrow.name), message
            )
            problems = (*narrow.read_problems, note)
            current = narrow._replace(read_problems=problems, unlocked_folders=folders)
    return current._replace(read_problems=tuple(map(_excused, current.read_problems)))


def _excused(finding: HeaderFinding) -> HeaderFinding:
    """Make a note of a hidden copy, since the lock was written with the installed one too."""
    if finding.rule != "installed-copy":
        return finding
    message = f"{finding.message.partition(';')[0]}; {_ADVICE} it"
    return finding._replace(status=Status.SKIPPED, message=message)
