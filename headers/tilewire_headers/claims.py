"""The rows about headers in the report of `tilewire conform`, which is given no header.

They compare the schemas with the facts that were recorded or transcribed from the real headers.
"""

from collections.abc import Iterable

from tilewire.protocol import protocols_of
from tilewire.report import Claim
from tilewire_headers.check.contracts import AnyFamily
from tilewire_headers.check.facts import header_facts
from tilewire_headers.check.recorded import recorded_sections, recording_of
from tilewire_headers.check.revisions import HeaderHistory
from tilewire_headers.findings import Section


def header_claims(families: Iterable[AnyFamily]) -> list[Claim]:
    """Compare the families with the recorded headers. This needs no compiler and no solver."""
    families = list(families)
    sections: list[Section] = []
    recorded: dict[str, int] = {}
    history = HeaderHistory(families, None)
    for name, contract in history.contracts(None).items():
        if not (recording := recording_of(name)):
            continue
        contract = history.with_binding(contract)
        if any(family in families for family, _ in contract.bindings):
            sections += recorded_sections(contract, recording)
            first = next(iter(recording.constants.values()))
            recorded |= {constant: value for constant, (value, _) in first.items()}
    for facts in header_facts(protocols_of(families)).values():
        sections += facts.check_schemas(families, recorded)
    return [section.claim() for section in sections]
