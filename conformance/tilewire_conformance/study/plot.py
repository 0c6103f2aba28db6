"""Tables as one SVG: a panel each, with evenly spaced points and a logarithmic vertical axis."""

from collections.abc import Iterator, Sequence
from html import escape
from math import ceil, floor, inf, log10

from tilewire_conformance.study.results import Measurements

_WIDTH, _HEIGHT, _ACROSS = 470, 320, 2
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 445, 62, 268
_MOST_GRID_LINES = 8
# Okabe and Ito's colours. The dashes tell the series apart without them.
_STYLES = (("#d55e00", "none"), ("#0072b2", "7 3"), ("#009e73", "2 3"))


def svg(tables: Sequence[Measurements]) -> str:
    """An SVG document with one panel for each table."""
    width, height = _ACROSS * _WIDTH, ceil(len(tables) / _ACROSS) * _HEIGHT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">',
        "<title>Precision of the gated delta rule</title>",
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, table in enumerate(tables):
        row, column = divmod(index, _ACROSS)
        lines += [f'<g transform="translate({column * _WIDTH} {row * _HEIGHT})">']
        lines += [*_panel(table), "</g>"]
    return "\n".join([*lines, "</svg>", ""])


def _panel(table: Measurements) -> Iterator[str]:
    decades = _decades([value for values in table.series.values() for value in values])
    step = (_RIGHT - _LEFT) / len(table.points)
    xs = [_LEFT + step * (index + 0.5) for index in range(len(table.points))]
    yield _text(_LEFT, 26, table.title, "start", weight="bold")
    for decade in decades:
        y = _y_of(10.0**decade, decades)
        yield f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 6, y + 4, f"1e{decade}" if decade else "1", "end")
    for x, label in zip(xs, table.labels(), strict=True):
        yield _text(x, _BOTTOM + 17, label, "middle")
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 37, table.variable, "middle")
    for index, (label, values) in enumerate(table.series.items()):
        colour, dashes = _STYLES[index % len(_STYLES)]
        stroke = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        key = _LEFT + 135 * index
        yield f'<path d="M{key} 43h22" {stroke}/>'
        yield _text(key + 27, 47, label, "start")
        points = [(x, _y_of(value, decades)) for x, value in zip(xs, values, strict=True)]
        yield f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" {stroke}/>'
        for (x, y), value in zip(points, values, strict=True):
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>'
            if not 0 < value < inf:
                yield _text(x, y - 5, f"{value:g}", "middle")


def _decades(values: list[float]) -> range:
    """The powers of ten that get a grid line."""
    logs = [log10(value) for value in values if 0 < value < inf] or [0]
    low, span = floor(min(logs)), max(1, ceil(max(logs)) - floor(min(logs)))
    step = ceil(span / _MOST_GRID_LINES)
    return range(low, low + span + step, step)


def _y_of(value: float, decades: range) -> float:
    """The vertical coordinate of a value. 0 and inf are drawn at the ends of the axis."""
    position = min(log10(value), decades[-1]) if value else decades[0]
    return _BOTTOM - (_BOTTOM - _TOP) * (position - decades[0]) / (decades[-1] - decades[0])


def _text(x: float, y: float, text: str, anchor: str, weight: str = "normal") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-weight="{weight}">{escape(text)}</text>'
