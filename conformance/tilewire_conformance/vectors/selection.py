"""Which cases a run has, and which of them are known to fail."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tilewire.catalog import Catalog
from tilewire.errors import InputError, unknown_name
from tilewire.files import PathLike, bundled, display_name, read_text
from tilewire.layout import Family
from tilewire_conformance.vectors.case import VectorCase
from tilewire_conformance.vectors.document import load_vectors, require_distinct

SCHEMA_FILE = "schema.json"


def shipped_folder() -> Path:
    """The folder of the shipped vector files, in a checkout or in the wheel."""
    return bundled("tilewire_conformance", "vectors")


def file_names(family: str) -> tuple[str, str, str]:
    """The files of a family's block vectors, its `execute` vectors and its `refusal` vectors."""
    stem = re.sub(r"[^\w@-]", "_", family)
    return f"{stem}.json", f"{stem}.execute.json", f"{stem}.refusal.json"


def load_suite(
    catalog: Catalog, *, files: Sequence[PathLike] = (), families: Sequence[str] = ()
) -> list[VectorCase]:
    """The cases of some files or folders; by default, those of `catalog.chosen`.

    A family with no shipped vectors, such as a user's own, gets them from its schema.
    """
    if not files:
        return [
            case
            for family in catalog.chosen(families)
            for case in _family_cases(catalog, family.name)
        ]
    cases = [case for path in files for file in _vector_files(path) for case in load_vectors(file)]
    require_distinct(cases, " and ".join(map(display_name, files)))
    present = dict.fromkeys(case.family for case in cases)
    for name in families:
        if name not in present:
            raise unknown_name("family", name, present)
    return [case for case in cases if not families or case.family in families]


def _family_cases(catalog: Catalog, name: str) -> list[VectorCase]:
    blocks, *executions = (shipped_folder() / file for file in file_names(name))
    if name in catalog.own or not blocks.is_file():
        from tilewire_conformance.vectors.derive import derive_cases
        from tilewire_conformance.vectors.execution.cases import executions_of

        return [*derive_cases(catalog[name]), *executions_of(catalog, name)]
    return [case for path in (blocks, *executions) if path.is_file() for case in load_vectors(path)]


def _vector_files(path: PathLike) -> Sequence[PathLike]:
    if path == "-" or not Path(path).is_dir():
        return [path]
    found = [file for file in sorted(Path(path).glob("*.json")) if file.name != SCHEMA_FILE]
    if not found:
        raise InputError(f"{path}: has no vector files")
    return found


def families_of(catalog: Catalog, cases: Sequence[VectorCase]) -> list[Family[Any]]:
    """The families that the cases are about, as far as the catalog has them."""
    return [catalog[name] for name in dict.fromkeys(c.family for c in cases) if catalog.knows(name)]


def matching(cases: Sequence[VectorCase], patterns: Sequence[str], option: str) -> list[VectorCase]:
    """The cases that any pattern names, by id, kind or tag. Each must name at least one."""
    chosen: set[str] = set()
    for pattern in patterns:
        found = {
            case.id
            for case in cases
            if pattern in (case.id, case.kind, *case.tags) or fnmatchcase(case.id, pattern)
        }
        if not found:
            kinds = ", ".join(sorted({case.kind for case in cases}))
            raise InputError(
                f"{option} {pattern}: is no kind or tag, and matches no id; the kinds are {kinds}, "
                "and `tilewire vectors list` shows the cases"
            )
        chosen |= found
    return [case for case in cases if case.id in chosen]


def read_known_failures(
    path: PathLike, cases: Sequence[VectorCase], *, all_cases: bool
) -> dict[str, str]:
    """For each listed case, the file and line that list it.

    An entry that matches no case is an error. The exception is a partial run (`all_cases` is
    false), where the entry may be about a family that was left out.
    """
    ids = [case.id for case in cases]
    known: dict[str, str] = {}
    families = {case.family for case in cases}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        pattern, place = re.sub(r"(^|\s)#.*", "", line).strip(), f"{display_name(path)}:{number}"
        found = [i for i in ids if i == pattern or fnmatchcase(i, pattern)] if pattern else []
        if pattern and not found and (all_cases or pattern.partition("/")[0] in families):
            raise InputError(f"{place}: no case is called {pattern!r}; correct or remove the entry")
        known |= dict.fromkeys(found, place)
    return known
