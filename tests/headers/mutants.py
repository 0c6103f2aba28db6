"""Mutants and rewrites of a header, made from the syntax trees of its own text."""

import copy
import re
from typing import NamedTuple

from pycparser import c_ast, c_generator, c_parser

from tilewire_headers.reader import read_header

NEEDLE = 0x5EED_C0DE
SWAPS = {
    "+": ["-"], "-": ["+"], "*": ["+"], "/": ["%"], "%": ["/"], "&": ["|"], "|": ["&", "^"],
    "<<": [">>"], ">>": ["<<"], "&&": ["||"], "||": ["&&"], "==": ["!=", "<="], "!=": ["==", ">"],
    "<": ["<="], "<=": ["<"], ">": [">="], ">=": [">"],
}  # fmt: skip


class Mutant(NamedTuple):
    kind: str
    file_name: str
    label: str
    text: str


def expression(text):
    return statement(f"return {text};").expr


def statement(text):
    source = f"typedef int uint8_t, uint16_t, uint32_t; void f(void) {{ {text} }}"
    return c_parser.CParser().parse(source).ext[-1].body.block_items[0]


def spelled(node):
    return c_generator.CGenerator().visit(node)


def places(node):
    """Each (parent, child name, child) below a node."""
    for name, child in node.children():
        yield node, name, child
        yield from places(child)


def put(parent, name, child):
    field, _, index = name.rstrip("]").partition("[")
    if index:
        getattr(parent, field)[int(index)] = child
    else:
        setattr(parent, field, child)


def number(node):
    return int(node.value.rstrip("uU"), 0) if isinstance(node, c_ast.Constant) else None


def node_mutations(parent, node):
    if isinstance(node, c_ast.Constant):
        yield "constant", expression(f"{number(node) + 1}u")
    if isinstance(node, c_ast.BinaryOp):
        for op in SWAPS[node.op]:
            yield "operator", c_ast.BinaryOp(op, node.left, node.right)
    if isinstance(parent, c_ast.Compound) and isinstance(node, (c_ast.If, c_ast.Assignment)):
        yield "dropped statement", c_ast.EmptyStatement()


def node_rewrites(parent, node):
    value = number(node)
    if value and value > 1 and value & (value - 1) == 0:
        yield "a shift for a constant", expression(f"1u << {value.bit_length() - 1}")
    if isinstance(node, c_ast.BinaryOp) and node.op == "&" and number(node.right) in (0xFF, 0xFFFF):
        narrow = f"uint{number(node.right).bit_length()}_t"
        yield "a cast for a mask", expression(f"(uint32_t)({narrow})({spelled(node.left)})")
    if isinstance(node, c_ast.BinaryOp) and node.op == "*":
        yield "swapped factors", c_ast.BinaryOp("*", node.right, node.left)
    if (
        isinstance(node, c_ast.If)
        and getattr(node.cond, "op", "") == "=="
        and "kGdnc" in spelled(node.cond.right)
    ):
        arm = f"case {spelled(node.cond.right)}: {spelled(node.iftrue)}"
        yield "a switch for an if", statement(f"switch ({spelled(node.cond.left)}) {{ {arm} }}")
    if isinstance(node, c_ast.Return):
        for _, _, inner in places(node):
            if getattr(inner, "op", "") == ">>" and isinstance(inner.left, c_ast.ID):
                word, by = spelled(inner.left), spelled(inner.right)
                loop = f"for (uint32_t i = 0; i < ({by}); i++) {word} /= 2u;"
                rest = spelled(node).replace(spelled(inner), word)
                yield "a loop for a shift", statement(f"{{ {loop} {rest} }}")


class Subject:
    """One header to mutate."""

    def __init__(self, path):
        self.path, self.header = path, read_header(path)
        self.lines = path.read_text().splitlines(keepends=True)

    def mutants(self):
        for name, constant in self.header.constants.items():
            pattern = rf"(#define {name} |\b{name} = )([^;}}\n]+)"
            yield self._line("constant", name, constant.place.line, pattern, r"\1(\2) + 1")
        for record in self.header.records.values():
            for name, member in record.members.items():
                yield self._line("narrowed member", name, member.place.line, "uint32_t", "uint16_t")
        for name in self.header.functions:
            yield from self._edits(name, node_mutations)
            yield from self._planted(name)

    def rewrites(self):
        for name in self.header.functions:
            yield from self._edits(name, node_rewrites)
            tree = self._tree(name)
            names = {n.name for _, _, n in places(tree) if isinstance(n, c_ast.Decl)} - {name}
            pattern = rf"(?<![.>\w])({'|'.join(names)})\b"
            yield self._splice(
                "renamed locals", name, name, re.sub(pattern, r"my_\1", spelled(tree))
            )
        for name, constant in self.header.constants.items():
            if constant.value > 1 and constant.value.bit_count() == 1:
                pattern, shift = (
                    rf"(#define {name} |\b{name} = )\w+",
                    constant.value.bit_length() - 1,
                )
                yield self._line(
                    "a shift for a constant",
                    name,
                    constant.place.line,
                    pattern,
                    rf"\1(1u << {shift})",
                )
        text = "".join(self.lines)
        merged = re.sub(r" \};((?:\s|/\*(?:(?!\*/).)*\*/)*)enum \{", r",\1", text, flags=re.S)
        if merged != text:
            yield Mutant("merged enums", self.path.name, "all", merged)

    def _planted(self, name):
        """A difference on one value of one input, and one in one sync mode."""
        function = self.header.functions[name]
        parameter, ctype = next(iter(function.parameters.items()))
        members = getattr(getattr(ctype, "target", None), "members", None)
        subject = (
            f"{parameter}->tile_bytes"
            if members
            else f"{parameter}[10]"
            if hasattr(ctype, "target")
            else parameter
        )
        tests = {"one value": f"{subject} == {NEEDLE}"}
        if "FT_TT_MATMUL_DST_SYNC" in self.header.constants:
            tests["one sync mode"] = "FT_TT_MATMUL_DST_SYNC == FT_TT_MATMUL_DST_SYNC_HALF_SERIAL"
        for kind, test in tests.items():
            tree = self._tree(name)
            returns = [
                (p, n, node) for p, n, node in places(tree) if isinstance(node, c_ast.Return)
            ]
            for parent, child, node in returns:
                value = spelled(node.expr)
                flipped = (
                    f"{{ {value}.phase ^= {test}; return {value}; }}"
                    if hasattr(function.result, "members")
                    else f"return ({value}) ^ ({test});"
                )
                put(parent, child, statement(flipped))
            yield self._splice(kind, name, name, spelled(tree))

    def _edits(self, name, edit):
        original = self._tree(name)
        for index, (parent, _, node) in enumerate(places(original.body)):
            for kind, replacement in edit(parent, node):
                tree = copy.deepcopy(original)
                put(*list(places(tree.body))[index][:2], replacement)
                label = f"{name} node {index} {getattr(replacement, 'op', '')}".strip()
                yield self._splice(kind, name, label, spelled(tree))

    def _span(self, name):
        tokens = self.header.functions[name].declaration.tokens
        return tokens[0].place.line - 1, tokens[-1].place.line

    def _tree(self, name):
        """The function as it is written, with its macros unexpanded."""
        start, end = self._span(name)
        text = re.sub(r"/\*.*?\*/|FTQ_L1_PTR", "", "".join(self.lines[start:end]), flags=re.S)
        prelude = "typedef int uint32_t, bool, ftgc_shape;"
        return (
            c_parser.CParser().parse(prelude + text.replace("FTQ_INLINE", "static inline")).ext[-1]
        )

    def _splice(self, kind, name, label, text):
        text = text.replace("volatile ", "volatile FTQ_L1_PTR ")  # taken out for the parser
        start, end = self._span(name)
        return Mutant(
            kind, self.path.name, label, "".join([*self.lines[:start], text, *self.lines[end:]])
        )

    def _line(self, kind, label, line, pattern, replacement):
        lines = list(self.lines)
        lines[line - 1], changes = re.subn(pattern, replacement, lines[line - 1], count=1)
        assert changes, label
        return Mutant(kind, self.path.name, label, "".join(lines))
