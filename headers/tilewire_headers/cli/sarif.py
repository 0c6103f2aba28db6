"""A header check's findings as SARIF, for code scanning."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tilewire_headers.cli.rules import describe_rule
from tilewire_headers.cli.text_report import level_of
from tilewire_headers.findings import HeaderFinding, Place

# SARIF reads brackets as links and braces as placeholders.
_ESCAPES = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def sarif(findings: Sequence[HeaderFinding], code: int, builds: Sequence[str]) -> dict[str, Any]:
    """One run, with a description of each rule that has a finding."""
    rules = sorted({finding.rule for finding in findings})
    driver = {"name": "tilewire", "version": version("tilewire"), "rules": list(map(_rule, rules))}
    seen: Counter[str] = Counter()
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": code != 2, "exitCode": code}],
        "results": [_result(finding, rules.index(finding.rule), seen) for finding in findings],
        "properties": {"builds": list(builds)},
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }


def repository_path(file: str) -> Path:
    """A file's path from the top of the git repository that we run in, where CI services look."""
    here, path = Path.cwd(), Path(os.path.abspath(file))  # noqa: PTH100 - links must stay links
    top = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    for candidate in (path, path.parent.resolve() / path.name):
        if candidate.is_relative_to(top):
            return candidate.relative_to(top)
    return path


def _rule(name: str) -> dict[str, Any]:
    meaning, remedy = describe_rule(name)
    return {
        "id": name,
        "shortDescription": {"text": meaning},
        "fullDescription": {"text": f"{meaning} {remedy}"},
        "help": {"text": remedy},
    }


def _result(finding: HeaderFinding, rule_index: int, seen: Counter[str]) -> dict[str, Any]:
    # With no line and no message in it, an alert keeps its identity when code moves.
    key = "\0".join((finding.rule, finding.name, repository_path(finding.place.file).as_posix()))
    seen[key] += 1
    digest = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:32]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": level_of(finding),
        "message": {"text": finding.describe().translate(_ESCAPES)},
        "locations": [_location(finding.place)],
        "relatedLocations": [_location(place) for place in dict.fromkeys(finding.related)],
        "partialFingerprints": {"tilewireFinding/v1": f"{digest}:{seen[key]}"},
    }
    if finding.accepted:
        result["suppressions"] = [{"kind": "external", "justification": finding.accepted}]
    return result


def _location(place: Place) -> dict[str, Any]:
    path = repository_path(place.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"startLine": place.line or 1}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
