"""Build HTML, escaping every string that this module did not produce itself."""

from collections.abc import Iterable, Sequence

from tilewire_headers.generate.picture import escaped


class Markup(str):
    """HTML that is safe as it stands."""


Content = str | Iterable["Content"]


def joined(*children: Content) -> Markup:
    """Concatenate the children. Whatever is not `Markup` is escaped."""
    return Markup("".join(map(_rendered, children)))


def tag(spelling: str, /, *children: Content, **attributes: str) -> Markup:
    """An element, spelled as in CSS: `div.card.edge`."""
    name, *classes = spelling.split(".")
    given = {"class": " ".join(classes), **attributes}
    listed = "".join(f' {k.replace("_", "-")}="{escaped(v)}"' for k, v in given.items() if v)
    return Markup(f"<{name}{listed}>{joined(*children)}</{name}>")


def table(
    heading: Sequence[str], rows: Iterable[Sequence[Content]], *, labelled: Sequence[str] = ()
) -> Markup:
    """A table. On a narrow screen it loses its heading, and `labelled` columns name themselves."""
    labels = [title if title in labelled else "" for title in heading]
    body = (
        tag("tr", (tag("td", c, data_label=label) for c, label in zip(row, labels, strict=True)))
        for row in rows
    )
    return tag(
        "table", tag("thead", tag("tr", (tag("th", t) for t in heading))), tag("tbody", body)
    )


def _rendered(child: Content) -> str:
    if isinstance(child, Markup):
        return child
    return escaped(child) if isinstance(child, str) else joined(*child)
