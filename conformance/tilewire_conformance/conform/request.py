"""What a run of `tilewire conform` is asked to check."""

from pathlib import Path
from typing import Any, NamedTuple

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError, InputError
from tilewire.family_names import FamilyName
from tilewire.layout import Family
from tilewire.report import Evidence
from tilewire_conformance.conform.parallel import Shard
from tilewire_conformance.models.case_jobs import models_for
from tilewire_headers.config import Config
from tilewire_headers.toolchain.finder import FileIndex


class ConformRequest(NamedTuple):
    """The options of one run. It holds only names and settings, so it can be sent to a worker."""

    schemas: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    """With none, every family is checked."""
    headers: Path | None = None
    include_dirs: tuple[str, ...] = ()
    config: Config = Config()
    strict: bool = False
    shard: Shard = Shard()

    @property
    def catalog(self) -> Catalog:
        """Every family that is known, chosen or not."""
        return models_for(self.schemas).catalog

    @property
    def revision(self) -> str | None:
        """The revision that the headers are compared with.

        A family that is chosen only as `name@revision` decides it; otherwise the settings do.
        """
        parts = map(FamilyName.parse, self.families)
        alone = (tag for base, tag in parts if tag and base not in self.families)
        return next(alone, self.config.revision)

    def chosen(self) -> list[Family[Any]]:
        """The chosen families, in the catalog's order."""
        self.catalog.require_revision(self.revision)
        named = [self.catalog[name] for name in self.families]
        listed = [self.catalog[name] for name in self.catalog.names()] if not named else []
        order = {name: at for at, name in enumerate(self.catalog.names())}
        return listed or sorted(set(named), key=lambda f: (order.get(f.name, len(order)), f.name))


class HeaderFiles(NamedTuple):
    """The file names of the headers that the chosen families bind in full."""

    given: list[str]
    recorded: list[str]
    """Not given, so facts recorded from them stand in."""
    unseen: list[str]
    """Not given and never recorded."""


def header_files(request: ConformRequest) -> HeaderFiles:
    """Sort the needed headers by availability. A folder that lacks one is refused as a mistake."""
    from tilewire_headers.check.recorded import recording_of

    wanted: dict[str, Family[Any]] = {}
    for family in request.chosen():
        for header in family.headers:
            if header.evidence is not Evidence.TRANSCRIBED:
                wanted.setdefault(header.file_name, family)
    present = _files_under(request.headers)
    given = [name for name in wanted if name in present]
    absent = [name for name in wanted if name not in present]
    recorded = [name for name in absent if recording_of(name) and not wanted[name].revision]
    unseen = [name for name in absent if name not in recorded]
    if request.headers is not None:
        # A project with a protocol of its own need not have Foundry's headers at all.
        is_own_project = given and not any(map(recording_of, given))
        if missing := unseen + ([] if is_own_project else recorded):
            listed = " and no ".join(f"{name} (for {wanted[name].name})" for name in missing)
            raise CannotCheckError(
                f"--headers {request.headers}: there is no {listed}; "
                "give the right folder, or choose other families with --family"
            )
        if not any(h.file_name in present for family in request.chosen() for h in family.headers):
            raise CannotCheckError(
                f"--headers {request.headers}: no header there belongs to a chosen family"
            )
    return HeaderFiles(given, recorded, unseen)


def _files_under(folder: Path | None) -> set[str]:
    if folder is None:
        return set()
    if not folder.is_dir():
        raise InputError(f"--headers {folder}: no such folder")
    return set(FileIndex([str(folder)]).files)
