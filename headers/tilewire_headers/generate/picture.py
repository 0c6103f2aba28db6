"""A block's bit layout as SVG, for the docs and for the report of `tilewire conform`."""

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilewire.expr.nodes import WORD_BITS
from tilewire.layout.fields import Slot
from tilewire.layout.variant import Variant

_BIT, _ROW, _GAP, _LINE = 14, 22, 3, 15
_LEFT, _TOP, _RIGHT = 40, 24, 8
_CHARACTER = 7.3
"""The width of a character in any common monospace font at 12 pixels."""
_MOST_ROWS = 256
_WIDTH = _LEFT + WORD_BITS * _BIT + _RIGHT

KINDS = {
    "number": "number",
    "choice": "flag or choice",
    "address": "address",
    "float": "float",
    "reserved": "reserved",
}
"""The classes that colour a field, with their names for a legend."""

STYLE = """\
.layout { font: 12px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace }
.layout text { fill: #1c2330 }
.layout .scale { fill: #5b6575; font-size: 10px }
.layout .paper { fill: #fff }
.layout path { fill: none; stroke: #8a94a6 }
.layout .number { fill: #e3edfb; stroke: #7ea3d8 }
.layout .choice { fill: #fdeecb; stroke: #d2a43c }
.layout .address { fill: #dcf3e6; stroke: #63b389 }
.layout .float { fill: #eee4fa; stroke: #a688d3 }
.layout .reserved { fill: #f3f4f6; stroke: #aab1bd; stroke-dasharray: 3 2 }
@media (prefers-color-scheme: dark) {
  .layout text { fill: #e4e8ef }
  .layout .scale { fill: #9aa4b5 }
  .layout .paper { fill: #181d26 }
  .layout .number { fill: #1f3350; stroke: #4a72ab }
  .layout .choice { fill: #493916; stroke: #a37f2c }
  .layout .address { fill: #173d2c; stroke: #3e8b63 }
  .layout .float { fill: #34274d; stroke: #7c5fb0 }
  .layout .reserved { fill: #21262f; stroke: #596273 }
}
"""


def printable(text: object) -> str:
    """Any text, with what cannot be seen spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def escaped(text: object) -> str:
    """Any text as the content of an element or attribute, in HTML and in XML."""
    return html.escape(printable(text))


def kind_of(slot: Slot) -> str:
    """Which of `KINDS` a field is."""
    if slot.kind == "float":
        return "float"
    is_choice = slot.field.kind == "number" and (slot.field.names or slot.width_bits == 1)
    return "choice" if is_choice else slot.field.kind if slot.field.kind in KINDS else "number"


def layout_svg(variant: Variant, *, standalone: bool = True) -> str:
    """One row for each word, with bit 0 on the right. A page that embeds it supplies `STYLE`."""
    parts, y = list(_scale()), _TOP
    rows = _rows(variant)
    for word in rows[:_MOST_ROWS]:
        drawn, height = _word(word, y)
        parts += drawn
        y += height
    notes = [f"and {len(rows) - _MOST_ROWS} more rows"] if rows[_MOST_ROWS:] else []
    if tail := variant.tail:
        notes.append(f"then {tail.name}: elements of {tail.stride_bytes} bytes each")
    for note in notes:
        parts.append(_text(_LEFT, y + 12, note, "start", "scale"))
        y += _LINE + _GAP
    height = y + _RIGHT - _GAP
    namespace = ' xmlns="http://www.w3.org/2000/svg"' if standalone else ""
    style = [f"<style>\n{STYLE}</style>"] if standalone else []
    return "\n".join(
        [
            f'<svg{namespace} class="layout" width="{_WIDTH}" height="{height}" role="img" '
            f'viewBox="0 0 {_WIDTH} {height}" aria-label="The bits of {escaped(variant.name)}">',
            *style,
            f'<rect class="paper" width="{_WIDTH}" height="{height}" rx="6"/>',
            *parts,
            "</svg>\n",
        ]
    )


class _Box(NamedTuple):
    """A field, or the part of one that lies in a word."""

    slot: Slot
    name: str
    word_index: int
    bit_offset: int
    width_bits: int


def _rows(variant: Variant) -> list[list[_Box]]:
    """The boxes of each word. Those that overlap, as a union's arms do, take further rows."""
    words: dict[int, list[list[_Box]]] = {}
    for box in (box for slot in variant.slots.values() for box in _boxes(slot)):
        rows = words.setdefault(box.word_index, [])
        for row in rows:
            if not any(_mask(box) & _mask(other) for other in row):
                row.append(box)
                break
        else:
            rows.append([box])
    return [sorted(row, key=lambda box: box.bit_offset) for i in sorted(words) for row in words[i]]


def _mask(box: _Box) -> int:
    return (1 << box.width_bits) - 1 << box.bit_offset


def _boxes(slot: Slot) -> Iterator[_Box]:
    """A field in several runs of bits has a box for each, which says what bits of it are there."""
    for at, first, width_bits in slot.pieces:
        bits = f"[{first + width_bits - 1}:{first}]" if len(slot.pieces) > 1 else ""
        yield _Box(slot, slot.name + bits, *divmod(at, WORD_BITS), width_bits)


def _scale() -> Iterator[str]:
    yield _text(_LEFT - 7, _TOP - 7, "word", "end", "scale")
    for bit in (31, 24, 16, 8, 0):
        yield _text(_LEFT + (WORD_BITS - bit - 0.5) * _BIT, _TOP - 7, bit, "middle", "scale")


def _word(word: Sequence[_Box], top: int) -> tuple[list[str], int]:
    """A word's elements and its height.

    A name too long for its box goes below and to the left, or else above and to the right.
    The outermost comes first in each stack, so no line crosses a name.
    """
    outside = [box for box in word if len(box.name) * _CHARACTER > box.width_bits * _BIT - 4]
    below = [s for s in reversed(outside) if len(s.name) * _CHARACTER < _middle(s) - 12]
    above = [box for box in outside if box not in below]
    y = top + len(above) * _LINE
    parts = [_text(_LEFT - 7, y + 15, word[0].word_index, "end", "scale")]
    parts += [_box(box, y, labelled=box not in outside) for box in word]
    for line, box in enumerate(above):
        parts.append(_callout(box, y, y - line * _LINE - 8, direction=1))
    for line, box in enumerate(below):
        parts.append(_callout(box, y + _ROW, y + _ROW + line * _LINE + 9, direction=-1))
    return parts, len(outside) * _LINE + _ROW + _GAP + _GAP * bool(below)


def _middle(box: _Box) -> float:
    return _LEFT + (WORD_BITS - box.bit_offset - box.width_bits / 2) * _BIT


def _box(box: _Box, y: int, *, labelled: bool) -> str:
    width = box.width_bits * _BIT
    label = _text(_middle(box), y + 15, box.name, "middle") if labelled else ""
    return (
        f"<g><title>{escaped(f'{box.name}, {box.slot.place}: {box.slot.field.meaning}')}</title>"
        f'<rect class="{kind_of(box.slot)}" x="{_middle(box) - width / 2:g}" y="{y}" '
        f'width="{width}" height="{_ROW}" rx="2"/>'
        f"{label}</g>"
    )


def _callout(box: _Box, start_y: int, y: int, *, direction: int) -> str:
    x = _middle(box)
    room = int((_WIDTH - x - 10 if direction > 0 else x) / _CHARACTER)
    name = box.name if len(box.name) <= room else f"{box.name[: max(room - 1, 0)]}…"
    label = _text(x + 9 * direction, y + 4, name, "start" if direction > 0 else "end")
    return f'<path d="M{x:g} {start_y}V{y}h{6 * direction}"/>{label}'


def _text(x: float, y: float, text: object, anchor: str, style: str = "") -> str:
    styled = f' class="{style}"' if style else ""
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}"{styled}>{escaped(text)}</text>'
