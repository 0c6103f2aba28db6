"""What a bound struct or function is made of, and whether all of that was read.

In a header that is bound in part, only these declarations can make a result undecided.
"""

from collections.abc import Iterator, Sequence

from tilewire.layout import Header
from tilewire.report import Status
from tilewire_headers.findings import HeaderFinding
from tilewire_headers.reader import CHeader
from tilewire_headers.reader.types import bare_name
from tilewire_headers.reading_findings import problem_finding
from tilewire_headers.shaping_arms import arms_that_shape, declarations_behind


def problems_of(parsed: CHeader, name: str) -> list[HeaderFinding]:
    """The findings about a declaration, or any that it uses, that is unreadable or shadowed."""
    tag = bare_name(name)
    parts = declarations_behind(parsed, name)
    names = {tag}.union(*(declaration.names for declaration in parts))
    found = [
        p for p in parsed.problems() if p.name in names and p.kind in ("unreadable", "shadowed")
    ]
    findings = [problem_finding(problem) for problem in found]
    macro = parsed.macros.get(tag)
    if tag in parsed.scope.tags and macro and macro.parameters is None and macro.body != tag:
        message = f"{tag}: this macro hides the declaration at {parts[0].place if parts else name}"
        findings.append(HeaderFinding("shadowed", tag, Status.FAILS, macro.place, message))
    if findings or parts:
        return findings
    # Nothing of that name compiled, but it may be among the declarations that did not.
    for rejected in parsed.unit.rejected:
        if tag in rejected.declaration.names and "{" in rejected.declaration.texts:
            message = f"{name} cannot be read: {rejected.reason}"
            findings.append(
                HeaderFinding("unreadable", name, Status.UNCHECKED, rejected.place, message)
            )
    return findings


def undecided_arms(
    headers: Sequence[CHeader], header: Header, name: str
) -> Iterator[HeaderFinding]:
    """A finding for each conditional by which another build may see another declaration."""
    for arm in arms_that_shape(headers, name):
        is_waived = arm.directive in header.skipped_arms
        advice = "" if is_waived else "; add a --target or a -D, or list it in skipped_arms"
        message = f"{name} may differ in a build that decides `{arm.directive}` otherwise{advice}"
        status = Status.SKIPPED if is_waived else Status.UNCHECKED
        yield HeaderFinding("unread-arm", arm.directive, status, arm.place, message)
