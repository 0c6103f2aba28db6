"""Generate the `struct` calls, shifts and masks with which the compiled codec moves leaves.

A *cell* is a run of bytes that `struct` packs as one item: a whole number, several bit-fields that
share bytes, or an array of numbers. In the generated source, each leaf and each such array has its
own local variable.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from tilewire.layout.leaves import Slot
from tilewire.layout.shapes import BlockLayout, Group, Node, Repeated, leaves
from tilewire.layout.values import INTEGER_CODES, Items, array_format, struct_code

_PREFIXES = {"little": "<", "big": ">"}


class Cell(NamedTuple):
    """One item of a `struct` format."""

    start: int
    end: int
    code: str
    """Its `struct` letter. If this is empty, the cell is moved as bytes."""
    byte_order: str
    """Empty for a single byte or an array, which a format of either byte order can move."""
    nodes: tuple[Slot | Repeated, ...]
    is_run: bool = False
    """Whether it is read as an unsigned number, from which its leaves are shifted and masked."""


class Cells:
    """Generates the source that reads and writes one block class.

    Globals that it needs go in `scope`.
    """

    def __init__(self, layout: BlockLayout, scope: dict[str, Any]):
        self.layout, self._scope = layout, scope
        units = list(self._units(layout.root))
        self.locals: dict[Any, str] = {unit: f"f{index}" for index, unit in enumerate(units)}
        """The variable of each leaf, and of each array that is one cell."""
        cells = [self._array(unit) for unit in units if isinstance(unit, Repeated)]
        slots = sorted((u for u in units if isinstance(u, Slot)), key=lambda s: (s.arms, s.span))
        for _, arm in groupby(slots, lambda slot: slot.arms):
            cells += map(_cell, _runs_sharing_bytes(list(arm), whole_words=layout.is_plain))
        self._cells = sorted(cells, key=lambda cell: (cell.start, -cell.end))
        orders = [cell.byte_order for cell in self._cells]
        self._order = "big" if orders.count("big") > orders.count("little") else "little"

    def name(self, value: object) -> str:
        """Put a value into the generated code's globals, and return its name there."""
        name = f"g{len(self._scope)}"
        self._scope[name] = value
        return name

    def _units(self, node: Node) -> Iterator[Slot | Repeated]:
        """The parts that get a local variable: leaves, and arrays that `struct` moves whole."""
        if isinstance(node, Slot) or (isinstance(node, Repeated) and _array_format(node)):
            yield node
        elif isinstance(node, Group | Repeated):
            for child in node.children:
                yield from self._units(child)

    def _array(self, node: Repeated) -> Cell:
        slots = list(leaves(node))
        return Cell(slots[0].span[0], slots[-1].span[1], "", "", (node,))

    def _format(self, cells: Iterable[Cell], order: str) -> struct.Struct:
        text, at = _PREFIXES[order], 0
        for cell in cells:
            is_native = cell.code and cell.byte_order in ("", order)
            text += f"{cell.start - at}x{cell.code if is_native else f'{cell.end - cell.start}s'}"
            at = cell.end
        return struct.Struct(f"{text}{self.layout.size_bytes - at}x")

    def _layers(self) -> list[tuple[str, list[Cell]]]:
        """Group the cells into `struct` formats, each with one byte order and no overlap."""
        layers: list[tuple[str, list[Cell]]] = [(self._order, [])]
        for cell in self._cells:
            for order, cells in layers:
                if cell.byte_order in ("", order) and (not cells or cells[-1].end <= cell.start):
                    cells.append(cell)
                    break
            else:
                layers.append((cell.byte_order or self._order, [cell]))
        return layers

    def reading(self, tail: str) -> list[str]:
        """Statements that decode the variable `raw` and return the block.

        `tail` is the tail's source.
        """
        lines: list[str] = []
        values: dict[Any, str] = {}
        layers = self._layers()
        for order, cells in layers:
            packer = self._format(cells, order)
            unpack = self.name(packer.unpack_from if self.layout.tail else packer.unpack)
            items = [f"c{len(lines)}_{index}" for index in range(len(cells))]
            for item, cell in zip(items, cells, strict=True):
                if cell.is_run and not cell.code:
                    item = f"int.from_bytes({item}, {cell.byte_order!r})"
                values |= {node: self._read(node, cell, item) for node in cell.nodes}
            members = [values.get(node) for node in self.layout.root.members.values()]
            if len(layers) == 1 and members == items:
                return [f"return new({self.name(self.layout.root.type)}, {unpack}(raw))"]
            lines.append(f"[{', '.join(items)}] = {unpack}(raw)")
        return [*lines, f"return {self._built(self.layout.root, values, tail)}"]

    def _read(self, node: Slot | Repeated, cell: Cell, item: str) -> str:
        """The source of one leaf's or array's value, from `item`, the source of its cell."""
        if isinstance(node, Repeated):
            unpack = self.name(struct.Struct(_array_format(node)).unpack)
            return item if node.is_bytes else f"Items({unpack}({item}))"
        if cell.is_run:
            shift, mask = _shift(node, cell), (1 << node.width_bits) - 1
            item = f"{item} >> {shift}" if shift else item
            is_top = shift + node.width_bits == 8 * (cell.end - cell.start)
            item = item if is_top else f"{item} & {mask}"
            if node.kind == "flag":
                return f"{item} != 0"
            if node.signed:
                item = f"({item} ^ {-node.minimum}) - {-node.minimum}"
        if names := node.named_values:
            return f"{self.name(names.get)}(value := {item}, value)"
        return item

    def _built(self, node: Node, values: dict[Any, str], tail: str) -> str:
        """The source that constructs a node's decoded value from its parts' `values`."""
        if node is None or node in values:
            return values.get(node, "None")
        if not isinstance(node, Group | Repeated):
            return tail
        children = node.children
        items = "".join(f"{self._built(child, values, tail)}, " for child in children)
        if isinstance(node, Group):
            return f"new({self.name(node.type)}, ({items}))"
        return f"{'bytes' if node.is_bytes else 'Items'}(({items}))"

    def unpacking(self, node: Node, holder: str) -> Iterator[str]:
        """Statements that unpack `holder` into the leaves' locals, or raise TypeError."""
        if not isinstance(node, Group | Repeated) or node in self.locals:
            return
        if isinstance(node, Repeated):
            yield f"if type({holder}) not in SEQUENCES: raise TypeError"
        elif node is not self.layout.root:
            yield f"if type({holder}) is not {self.name(node.type)}: raise TypeError"
        children = node.children
        names = [self.locals.get(child, f"{holder}_{at}") for at, child in enumerate(children)]
        yield f"[{', '.join(names)}] = {holder}"
        for child, name in zip(children, names, strict=True):
            yield from self.unpacking(child, name)

    def writing(self) -> tuple[list[Slot], str]:
        """Return the leaves whose range the caller must check, and the source of the block's bytes.

        `struct` checks the other leaves itself. Only one of a union's overlapping cells is written,
        so the caller must decode the bytes and compare.
        """
        chosen: list[Cell] = []
        for cell in self._cells:
            if not chosen or chosen[-1].end <= cell.start:
                chosen.append(cell)
        shifted = [n for cell in chosen if cell.is_run for n in cell.nodes if isinstance(n, Slot)]
        pack = self.name(self._format(chosen, self._order).pack)
        return shifted, f"{pack}({', '.join(map(self._written, chosen))})"

    def _written(self, cell: Cell) -> str:
        node = cell.nodes[0]
        item = self.locals[node]
        if isinstance(node, Repeated):
            pack = self.name(struct.Struct(_array_format(node)).pack)
            packed = f"{pack}(*({item} if type({item}) in SEQUENCES else None))"
            is_ready = f"type({item}) is bytes and len({item}) == {len(node.items)}"
            return f"{item} if {is_ready} else {packed}" if node.is_bytes else packed
        if cell.is_run:
            item = " | ".join(self._placed(s, cell) for s in cell.nodes if isinstance(s, Slot))
        if not cell.code:
            return f"({item}).to_bytes({cell.end - cell.start}, {cell.byte_order!r})"
        if cell.byte_order in ("", self._order):
            return item
        return f"{self.name(struct.Struct(_PREFIXES[cell.byte_order] + cell.code).pack)}({item})"

    def _placed(self, slot: Slot, cell: Cell) -> str:
        item, shift = self.locals[slot], _shift(slot, cell)
        item = f"({item} & {(1 << slot.width_bits) - 1})" if slot.signed else item
        return f"{item} << {shift}" if shift else item


SCOPE = {"new": tuple.__new__, "Items": Items, "SEQUENCES": (Items, tuple, list, bytes)}
"""The globals that the generated source needs."""


def range_test(slot: Slot, local: str) -> str:
    """Source that tests whether a variable fits a leaf. Two comparisons are faster than a chain."""
    return f"{local} >= {slot.minimum} and {local} <= {slot.maximum}"


def _array_format(node: Repeated) -> str:
    """The `struct` format of an array of bare numbers without gaps. Empty for any other array."""
    first = node.items[0] if node.items else None
    if not isinstance(first, Slot):
        return ""
    last, length = node.items[-1], len(node.items)
    end = first.offset_bits + (length - 1) * first.width_bits
    is_dense = isinstance(last, Slot) and last.offset_bits == end and None not in node.items
    return array_format(first, first.width_bits // 8, length) if is_dense else ""


def _runs_sharing_bytes(slots: list[Slot], *, whole_words: bool) -> list[list[Slot]]:
    """Group sorted leaves into runs that share bytes.

    `struct` has no letter for three bytes, so with `whole_words` a word that has such a run becomes
    a single run.
    """
    runs: list[list[Slot]] = []
    for slot in slots:
        if runs and slot.span[0] < max(other.span[1] for other in runs[-1][-8:]):
            runs[-1].append(slot)
        else:
            runs.append([slot])
    if not whole_words:
        return runs
    merged = []
    for _, grouped in groupby(runs, lambda run: run[0].word_index):
        word = list(grouped)
        if all(_cell(run).code for run in word):
            merged += word
        else:
            merged.append([slot for run in word for slot in run])
    return merged


def _cell(run: list[Slot]) -> Cell:
    start, end = run[0].span[0], max(slot.span[1] for slot in run)
    order = "big" if any(slot.byte_order == "big" for slot in run) else "little"
    code = struct_code(run[0]) if len(run) == 1 else ""
    letter = code or INTEGER_CODES.get(8 * (end - start), "")
    return Cell(start, end, letter, order if end - start > 1 else "", tuple(run), not code)


def _shift(slot: Slot, cell: Cell) -> int:
    """The position of a leaf's lowest bit in the number that its cell is read as."""
    if cell.byte_order == "big":
        return slot.shift + 8 * (cell.end - slot.span[1])
    return slot.shift + 8 * (slot.span[0] - cell.start)
