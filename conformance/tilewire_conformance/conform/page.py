"""The report of `tilewire conform` as one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from math import log10
from pathlib import Path
from typing import Any

from tilewire.files import read_text
from tilewire.layout import Family
from tilewire.layout.rules import Level
from tilewire.report import Claim, Status
from tilewire_conformance.conform import summary
from tilewire_conformance.conform.markup import Content, Markup, joined, table, tag
from tilewire_conformance.conform.run import ConformReport
from tilewire_conformance.models.case_jobs import models_for
from tilewire_conformance.models.fault_jobs import FaultJob
from tilewire_headers.findings import count
from tilewire_headers.generate.pages import selection
from tilewire_headers.generate.picture import KINDS, STYLE, layout_svg

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
)
_TONES = (Status.HOLDS, Status.FAILS, Status.UNCHECKED)
"""The status whose colour the verdict takes, indexed by exit code."""
_DECADES = 4
_EVIDENCE = (
    "Evidence, strongest first: proved by a solver for every input; compiled from the real C; "
    "recorded from an earlier run of it; an oracle of plain mathematics; transcribed from source; "
    "assumed from our own schema."
)


def report_page(report: ConformReport) -> str:
    """The whole page."""
    sections = {
        "Findings": _findings(report),
        "Verdicts": _verdicts(report),
        "Errors against tolerances": _errors(report),
        "Hazards": _hazards(report),
        "Seeded faults": _faults(report),
        "Bit layouts": _layouts(report.request.chosen()),
    }
    shown = {title: body for title, parts in sections.items() if (body := joined(parts))}
    anchors = {title: title.split()[0].lower() for title in shown}
    word, headers = summary.VERDICTS[report.exit_code], report.request.headers
    notes = summary.caveats(report)
    if headers is not None:
        notes.insert(0, f"Headers: {headers}")
    style = Markup(read_text(Path(__file__).with_suffix(".css")) + STYLE)
    head = tag("head", _HEAD, tag("title", f"{word}: tilewire conform"), tag("style", style))
    body = tag(
        "body",
        tag("h1", "tilewire conform"),
        tag(
            f"header.card.edge.verdict.{_TONES[report.exit_code]}",
            tag("strong", word),
            f" {summary.verdict(report)}",
            tag("ul.soft", (tag("li", note) for note in notes)),
        ),
        tag("nav", (tag("a", title, href=f"#{anchors[title]}") for title in shown)),
        (tag("section", tag("h2", title), shown[title], id=anchors[title]) for title in shown),
        tag("footer", f"tilewire {version('tilewire')}"),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _badge(status: Status, word: str = "") -> Markup:
    return tag(f"span.badge.{Status(status)}", word or status)


def _finding(claim: Claim) -> Markup:
    return tag(
        f"div.card.edge.{Status(claim.status)}",
        tag("h3", f"{claim.area}: {claim.subject} ", _badge(claim.status)),
        tag("div.soft", f"{claim.summary} ({claim.evidence})"),
        tag("ul.findings", (tag("li", detail) for detail in claim.details)),
    )


def _collapsible_card(name: str, status: Status, remark: str, content: Content) -> Markup:
    """A family's card, which starts open if something in it is wrong."""
    line = tag("summary", tag("b", name), " ", _badge(status), tag("span.soft", remark))
    is_wrong = status in (Status.FAILS, Status.UNCHECKED)
    return tag("details.card", line, content, open="open" if is_wrong else "")


def _findings(report: ConformReport) -> Iterator[Markup]:
    return (_finding(c) for c in report.claims if c.status in (Status.FAILS, Status.UNCHECKED))


def _verdicts(report: ConformReport) -> Iterator[Markup]:
    yield tag("p", _EVIDENCE)
    rows = (
        (row.subject, tag("span.soft", row.area), _badge(row.status), row.evidence, row.summary)
        for row in summary.short_rows(report)
    )
    yield tag(
        "div.card", table(("Subject", "Area", "Result", "Evidence", "What was checked"), rows)
    )


def _errors(report: ConformReport) -> Iterator[Markup]:
    families = {f: [c for _, c in runs] for f, runs in summary.runs_by_family(report).items()}
    if not families:
        return
    yield tag(
        "p",
        "Each dot is one run of descriptors: its worst error against the oracle, as a share of its "
        "tolerance, on a log scale. The red line is the limit. Smaller shares lie at the far left.",
    )
    marks = (tag("span", mark) for mark in ("0.01%", "0.1%", "1%", "10%", "100%"))
    chart = [tag("span"), tag("span.axis.soft", marks), tag("small", "worst")]
    for family, claims in families.items():
        shares = [s for s in map(summary.share_of_tolerance, claims) if s is not None]
        most = summary.percent(max(shares)) if shares else "none ran"
        chart += [tag("span", family), _error_scale(claims), tag("span", most)]
    yield tag("div.card.chart", chart)
    for family, claims in families.items():
        rows = (
            (c.subject, _badge(c.status), _number(c.error), _number(c.tolerance), _error_scale([c]))
            for c in claims
        )
        heading = ("Case", "Result", "Error", "Tolerance", "Share of tolerance")
        listed = table(heading, rows, labelled=("Error", "Tolerance"))
        yield _collapsible_card(family, summary.worst(claims), count(len(claims), "run"), listed)


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.1e}" if value else "0"


def _error_scale(claims: Sequence[Claim]) -> Markup:
    dots = []
    for claim in claims:
        if (share := summary.share_of_tolerance(claim)) is not None:
            is_within = share <= 1  # which NaN is not
            place = 1 + log10(max(share, 10**-_DECADES)) / _DECADES if is_within else 1
            title = f"{claim.subject}: {summary.percent(share)}"
            dots.append(tag("i" if is_within else "i.over", style=f"left:{place:.1%}", title=title))
    return tag("span.track", dots)


def _hazards(report: ConformReport) -> Iterator[Markup]:
    warnings = [claim for claim in report.claims if claim.status is Status.WARNING]
    rules = {
        family.name: {r.name: r for r in family.rules if r.level is Level.HAZARD}
        for family in report.request.chosen()
    }
    if warnings or any(rules.values()):
        yield tag(
            "p",
            "What the protocol accepts although the result is wrong: first as found in the "
            "headers, then as the rules with which tilewire's encoder refuses it.",
        )
    yield from map(_finding, warnings)
    for family, named in rules.items():
        if rows := [(rule.name, rule.meaning, rule.remedy) for rule in named.values()]:
            line = tag(
                "summary", tag("b", family), tag("span.soft", count(len(rows), "hazard rule"))
            )
            yield tag("details.card", line, table(("Rule", "What must hold", "Remedy"), rows))


def _faults(report: ConformReport) -> Iterator[Markup]:
    families: dict[str, dict[str, Claim]] = {}
    for job, claim in report.results:
        if isinstance(job, FaultJob):
            families.setdefault(job.family, {})[job.fault] = claim
    if families:
        yield tag("p", "Bugs put in on purpose. Each must fail a case that passes without it.")
    words = {Status.HOLDS: "caught", Status.FAILS: "missed"}
    for family, claims in families.items():
        workload = models_for(report.request.schemas).workload(family)
        meanings = {fault.name: fault.summary for fault in workload.faults}
        rows = (
            (name, _badge(c.status, words.get(c.status, "")), meanings[name], c.summary)
            for name, c in claims.items()
        )
        caught = sum(claim.status is Status.HOLDS for claim in claims.values())
        listed = table(("Fault", "Result", "What it does", "By what"), rows)
        remark = f"{caught} of {len(claims)} caught"
        yield _collapsible_card(family, summary.worst(claims.values()), remark, listed)


def _layouts(families: Sequence[Family[Any]]) -> Iterator[Markup]:
    swatch = (
        '<svg class="layout" width="14" height="14">'
        '<rect class="{}" x="1" y="1" width="12" height="12" rx="2"/></svg>'
    )
    keys = ([tag("span.key", Markup(swatch.format(k)), name), " "] for k, name in KINDS.items())
    yield tag("p", "One row a word, with bit 0 on the right. Point at a field for its meaning.")
    yield tag("p", keys)
    yield tag("div.gallery", map(_layout, families))


def _layout(family: Family[Any]) -> Markup:
    opcode = "" if family.opcode is None else f"opcode 0x{family.opcode:02X}, "
    figures = []
    for variant in family.variants:
        when = selection(family, variant)
        caption = tag("figcaption", f"{variant.name}: {when}") if when else ""
        figures.append(tag("figure", caption, Markup(layout_svg(variant, standalone=False))))
    return tag(
        "div.card.wide" if len(figures) > 1 else "div.card",
        tag("h3", family.name, " ", tag("small", opcode, count(family.word_count, "word"))),
        tag("p.soft", family.summary),
        tag("div.pictures", figures),
    )
