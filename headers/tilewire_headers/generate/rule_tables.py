"""The section of a family's page that lists its rules."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tilewire.layout import Family, Level
from tilewire_headers.generate.markdown import code, table, text

_FEWEST_SHARED_RULES = 8
"""A page repeats fewer rules than this, since a link would save the reader nothing."""


class _RuleRow(NamedTuple):
    """The cells of one rule in the table."""

    name: str
    level: str
    blocks: str
    meaning: str
    remedy: str
    needs: str


class RuleTables:
    """Writes each page's rules. A page links to an earlier one that has nearly the same rules.

    `levels_url` is where the rule levels are explained.
    """

    def __init__(self, levels_url: str):
        self._levels_url = levels_url
        self._listed: dict[str, list[_RuleRow]] = {}
        """The rows of each page that lists all its rules, by the link to that page."""

    def section(self, family: Family[Any], link: str) -> Iterator[str]:
        """The paragraphs and the table for the family whose page `link` leads to."""
        if not family.rules:
            return
        yield "## Rules"
        sentence, rows = self._without_shared(link, _rule_rows(family))
        yield sentence
        if not rows:
            return
        yield f"The level says [who refuses]({self._levels_url}) a block that breaks the rule."
        # Rules that differ only in name, such as one for each operand, share a row.
        names: dict[tuple[str, ...], list[str]] = {}
        for row in rows:
            names.setdefault(row[1:], []).append(row.name)
        yield table(
            ("Rule", "Level", "Blocks", "What must hold", "Remedy", "Needs"),
            ((", ".join(alike), *cells) for cells, alike in names.items()),
        )

    def _without_shared(self, link: str, rows: list[_RuleRow]) -> tuple[str, list[_RuleRow]]:
        """A sentence on the rules that an earlier page lists, and the rows that remain."""
        for earlier, listed in self._listed.items():
            lacking = [row.name for row in listed if row not in rows]
            shared_count = len(listed) - len(lacking)
            if shared_count >= max(_FEWEST_SHARED_RULES, 4 * len(lacking)):
                own = [row for row in rows if row not in listed]
                sentence = f"It has the rules of {earlier}"
                if lacking:
                    sentence += f" except {', '.join(lacking)}"
                return sentence + (", and also these." if own else "."), own
        self._listed[link] = rows
        return "", rows


def _rule_rows(family: Family[Any]) -> list[_RuleRow]:
    """A row for each rule, by level. A rule that judges several classes has a single row."""
    classes: dict[_RuleRow, list[str]] = {}
    for variant in family.variants:
        for rule in variant.rules:
            needs = ", ".join(map(code, rule.needs))
            row = _RuleRow(
                code(rule.name), rule.level, "", text(rule.meaning), text(rule.remedy), needs
            )
            classes.setdefault(row, []).append(text(variant.name))
    rows = [
        row._replace(blocks=", ".join(names) if family.selector else "")
        for row, names in classes.items()
    ]
    return sorted(rows, key=lambda row: list(Level).index(Level(row.level)))
