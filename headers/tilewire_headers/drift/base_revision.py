"""`diff --base`: compare the working tree with the same headers at a git revision."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tilewire.errors import InputError
from tilewire.report import Status
from tilewire_headers.config import Config
from tilewire_headers.drift.trees import TwoTrees, file_content
from tilewire_headers.findings import HeaderFinding, Place, Section
from tilewire_headers.toolchain.finder import HEADER_SUFFIXES, FileIndex
from tilewire_headers.toolchain.git import GitRevision


def compare_with_revision(name: str, paths: Sequence[str], config: Config) -> list[Section]:
    """Compare the headers under `paths` with those of the git revision `name`.

    The old side is exported to a scratch folder, so it is read with that revision's includes.
    """
    revision = GitRevision(name, Path(paths[0]))
    top, known = revision.top, {*revision.files, *revision.working_files()}
    headers = sorted({header for path in paths for header in _headers_at(path, top, known, name)})
    with tempfile.TemporaryDirectory(prefix="tilewire-") as scratch:
        old = Path(scratch).resolve()
        exported = set(revision.links())
        revision.export(exported, old)
        generated = _generated_files(top, known, headers, config)

        def fetch(wanted: Collection[Path]) -> None:
            revision.export(revision.files.keys() & set(wanted) - exported, old)
            for path in generated.intersection(wanted) - exported:
                if (old / path).parent.resolve().is_relative_to(old):
                    (old / path).parent.mkdir(parents=True, exist_ok=True)
                    (old / path).write_bytes(file_content(top / path) or b"")
            exported.update(wanted)

        new = Path(os.path.relpath(top))
        sections = TwoTrees(old, new, known | generated, config, fetch).compare(headers)
    sections = [_renamed(section, f"{old}/", f"{name}:") for section in sections]
    notes = tuple(_untracked_note(new / path) for path in sorted(generated & exported))
    return [*sections[:-1], sections[-1]._replace(findings=sections[-1].findings + notes)]


def _untracked_note(path: Path) -> HeaderFinding:
    message = f"git ignores {path}, so both versions were read with the working tree's copy"
    return HeaderFinding("precondition", str(path), Status.HOLDS, Place(str(path)), message)


def _headers_at(given: str, top: Path, known: set[Path], revision: str) -> Iterator[Path]:
    """The file that `given` names, or the headers under that folder, in either version."""
    path = Path(given).resolve()
    if not path.is_relative_to(top):
        raise InputError(f"{given}: lies outside the repository {top}")
    inner = path.relative_to(top)
    if inner in known and not path.is_dir():
        yield inner
    elif found := [p for p in known if p.suffix in HEADER_SUFFIXES and p.is_relative_to(inner)]:
        yield from found
    else:
        raise InputError(f"{given}: git has no header there, neither now nor at {revision}")


def _generated_files(
    top: Path, known: set[Path], headers: Sequence[Path], config: Config
) -> set[Path]:
    """The files in the include folders that git ignores, such as a generated `config.h`.

    Git has no old version of them, so both sides are read with the working tree's.
    """
    folders = {top / header.parent for header in headers}
    for options in config.configurations.values():
        given = (*options.include_dirs, *(f.removeprefix("-I") for f in options.flags))
        paths = [Path(word).resolve() for word in given if Path(word).exists()]
        folders |= {path if path.is_dir() else path.parent for path in paths}
    inside = [str(folder) for folder in folders if folder.is_relative_to(top) and folder.is_dir()]
    return {p.relative_to(top) for found in FileIndex(inside).files.values() for p in found} - known


def _renamed(section: Section, folder: str, label: str) -> Section:
    """The section with the old side's scratch `folder` replaced by `label`, such as `HEAD:`."""

    def moved(place: Place) -> Place:
        return place._replace(file=place.file.replace(folder, label))

    findings = tuple(
        finding._replace(
            place=moved(finding.place),
            message=finding.message.replace(folder, label),
            related=tuple(map(moved, finding.related)),
        )
        for finding in section.findings
    )
    return section._replace(subject=section.subject.replace(folder, label), findings=findings)
