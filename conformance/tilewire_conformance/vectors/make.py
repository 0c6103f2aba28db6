"""Make the cases of the vector files that `tilewire vectors make` writes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tilewire.catalog import Catalog
from tilewire.errors import InputError
from tilewire.files import PathLike
from tilewire.layout import Family
from tilewire.report import Evidence
from tilewire_conformance.testees.real import find_headers, runnable_headers
from tilewire_conformance.vectors.case import EXECUTING_KINDS, VectorCase
from tilewire_conformance.vectors.derive import derive_cases
from tilewire_conformance.vectors.document import load_vectors, require_distinct
from tilewire_conformance.vectors.execution.cases import executions_of
from tilewire_conformance.vectors.record import record
from tilewire_conformance.vectors.selection import file_names


def made_files(
    catalog: Catalog,
    families: Sequence[Family[Any]],
    folder: Path,
    headers: PathLike | None,
    include_dirs: Sequence[str],
    advance: Callable[[float], None],
) -> tuple[dict[Path, list[VectorCase]], list[str]]:
    """The cases of each file, and a line for each case on which a header and its schema differ."""
    if headers is not None:
        find_headers(headers, families)
    paths = {family: [folder / name for name in file_names(family.name)] for family in families}
    for path in (path for own in paths.values() for path in own if path.exists()):
        # Loading it also keeps a file that is not ours from being replaced.
        stored = load_vectors(path)
        if headers is None and any(case.source.evidence is Evidence.RECORDED for case in stored):
            raise InputError(f"{path}: has recorded values, which only --headers can renew")
    files, disagreements = {}, []
    for family, (blocks_path, *execution_paths) in paths.items():
        derived = files[blocks_path] = list(derive_cases(family))
        require_distinct(derived, family.name)
        if headers is not None and runnable_headers(family):
            files[blocks_path] = record(family, derived, headers, include_dirs)
        disagreements += [
            f"{ours.id}: the schema gives {ours.expect}, the header {theirs.expect}"
            for ours, theirs in zip(derived, files[blocks_path], strict=True)
            if ours.expect != theirs.expect
        ]
        executions = executions_of(catalog, family.name)
        require_distinct(executions, family.name)
        for kind, path in zip(EXECUTING_KINDS, execution_paths, strict=True):
            if cases := [case for case in executions if case.kind == kind]:
                files[path] = cases
        advance(1)
    return files, disagreements
