"""The header rows of the main job."""

from collections.abc import Iterable
from pathlib import Path

from tilewire.claims import Claim
from tilewire.errors import InputError
from tilewire_headers.check.contracts import AnyFamily, at_revision, contracts_of
from tilewire_headers.check.recorded import recorded_sections, recording_of
from tilewire_headers.check.registry import Assignment, opcodes_among, registry_section
from tilewire_headers.check.transcribed import schemas_section, transcription
from tilewire_headers.config import Config
from tilewire_headers.findings import Section


def header_claims(
    headers: Path | None, families: Iterable[AnyFamily], *, revision: str | None = None
) -> list[Claim]:
    """The schemas against the headers under a folder, and against the recordings of the others.

    With no folder, this needs neither a compiler nor a solver.
    """
    families = list(families)
    sections: list[Section] = []
    given: set[str] = set()
    if headers is not None:
        sections, given = _from_headers(headers, families, revision)
    recorded: dict[str, int] = {}
    for name, contract in contracts_of(at_revision(families, None)).items():
        if recording := recording_of(name):
            sections += [] if name in given else recorded_sections(contract, recording)
            first = next(iter(recording.constants.values()))
            recorded |= {constant: value for constant, (value, _) in first.items()}
    known = transcription()
    sections.append(schemas_section(families, known, recorded))
    declared = opcodes_among(Assignment(n, *where) for n, where in known.values().items())
    registry = registry_section(families, declared)
    sections.sort(key=lambda section: section.subject == registry.subject)
    if not any(section.subject == registry.subject for section in sections):
        sections.append(registry)
    return [section.claim() for section in sections]


def _from_headers(
    folder: Path, families: list[AnyFamily], revision: str | None
) -> tuple[list[Section], set[str]]:
    """The rows, named without their folders, and the file names that they cover."""
    from tilewire_headers.check.run import Run
    from tilewire_headers.reader import Options

    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder of headers")
    Options().command()
    run = Run([str(folder)], families, Config(revision=revision))
    sections = [s._replace(subject=s.subject.removeprefix(f"{folder}/")) for s in run.sections()]
    return sections, {target.contract.file_name for target in run.targets.values()}
