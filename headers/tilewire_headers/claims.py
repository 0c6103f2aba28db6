"""The header rows of the main job, from what is recorded."""

from collections.abc import Iterable

from tilewire.protocol import protocols_of
from tilewire.report import Claim
from tilewire.revisions import at_revision
from tilewire_headers.check.contracts import AnyFamily, contracts_of
from tilewire_headers.check.facts import header_facts
from tilewire_headers.check.recorded import recorded_sections, recording_of
from tilewire_headers.findings import Section


def header_claims(families: Iterable[AnyFamily]) -> list[Claim]:
    """The schemas against the recordings. This needs neither a compiler nor a solver."""
    families = list(families)
    sections: list[Section] = []
    recorded: dict[str, int] = {}
    for name, contract in contracts_of(at_revision(families, None)).items():
        if recording := recording_of(name):
            sections += recorded_sections(contract, recording)
            first = next(iter(recording.constants.values()))
            recorded |= {constant: value for constant, (value, _) in first.items()}
    for facts in header_facts(protocols_of(families)).values():
        sections += facts.check_schemas(families, recorded)
    return [section.claim() for section in sections]
