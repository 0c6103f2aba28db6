"""The rows of `tilewire conform` that compare the schemas with the headers."""

from collections.abc import Sequence

from tilewire.report import Claim, Evidence, Status
from tilewire.revisions import revisions
from tilewire_conformance.conform.request import ConformRequest
from tilewire_headers.claims import header_claims


def headers_claims(request: ConformRequest, unseen: Sequence[str]) -> list[Claim]:
    """Claims from checking the given headers, then from recorded facts for the other headers."""
    summary = "was not given, and nothing is recorded from it; pass --headers"
    skipped = [Claim("headers", name, Status.SKIPPED, Evidence.ASSUMED, summary) for name in unseen]
    real = _from_folder(request) if request.headers else []
    covered = {claim.subject.partition(": ")[0].rpartition("/")[2] for claim in real}
    known = header_claims(request.chosen())
    return [*real, *skipped, *(c for c in known if c.subject.partition(": ")[0] not in covered)]


def _from_folder(request: ConformRequest) -> list[Claim]:
    """The rows of `tilewire check`, less those about families that were not chosen."""
    from tilewire_headers.check.run import check_headers

    config, families, left_out = request.config, request.chosen(), {"not given"}
    if request.families:
        others = {header.file_name for family in request.catalog for header in family.headers}
        left_out |= others - {header.file_name for family in families for header in family.headers}
        left_out.add("unknown headers")
        left_out.add("accepted findings")  # the other families' entries would look stale
        config = config._replace(require=())
    if request.revision:
        bases = {family.base_name for family in families}
        revised = [f for f in request.catalog if f.revision and f.base_name in bases]
        families += [family for family in revised if family not in families]
        is_known = request.revision in revisions(families)
        config = config._replace(revision=request.revision if is_known else None)
    return [
        section._replace(subject=section.subject.removeprefix(f"{request.headers}/")).claim()
        for section in check_headers([str(request.headers)], families, config)
        if section.subject.partition(": ")[0].rpartition("/")[2] not in left_out
        or (section.subject == "not given" and section.findings)
    ]
