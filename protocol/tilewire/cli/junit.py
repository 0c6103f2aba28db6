"""Claims as JUnit XML, for the CI systems that read it."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from tilewire.report import Claim, Status

_ELEMENTS = {Status.FAILS: "failure", Status.UNCHECKED: "error", Status.SKIPPED: "skipped"}
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_xml(suite: str, claims: Sequence[Claim]) -> str:
    """One test case for each claim."""
    counts = Counter(claim.status for claim in claims)
    root = ElementTree.Element("testsuites")
    cases = ElementTree.SubElement(
        root,
        "testsuite",
        name=_text(suite),
        tests=str(len(claims)),
        failures=str(counts[Status.FAILS]),
        errors=str(counts[Status.UNCHECKED]),
        skipped=str(counts[Status.SKIPPED]),
    )
    for claim in claims:
        case = ElementTree.SubElement(
            cases, "testcase", classname=_text(claim.area), name=_text(claim.subject)
        )
        body = ElementTree.SubElement(case, _ELEMENTS.get(claim.status, "system-out"))
        if claim.status in _ELEMENTS:
            body.set("message", _text(claim.summary))
        body.text = _text("\n".join([f"{claim.summary} ({claim.evidence})", *claim.details]))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _text(text: str) -> str:
    """Spell out the characters that XML cannot carry, even escaped."""
    return _NOT_IN_XML.sub(lambda match: ascii(match.group())[1:-1], text)
