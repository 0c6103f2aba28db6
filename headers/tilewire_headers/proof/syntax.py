"""A function's body as a tree, with the GNU extensions that pycparser lacks spelled as plain C.

| Written | Parsed as |
|---|---|
| `typeof(x)` | `struct tilewire_typeof { int of[sizeof(x)]; }` |
| `__auto_type` | `struct tilewire_auto` |
| `case a ... b:` | `case tilewire_range(a, b):` |
| `a ?: b` | `a ? tilewire_same : b` |
| `asm volatile("fence" ::: "memory")` | `tilewire_asm("...")`, if it has no operands |
"""

import re
from collections.abc import Collection, Iterator, Sequence

from pycparser import c_ast

from tilewire_headers.reader.declarations import CDeclaration, Node, UnsupportedError
from tilewire_headers.reader.scope import CFunction
from tilewire_headers.reader.tokens import ASM, Token, after_group, digest, split

TYPEOF, AUTO = "tilewire_typeof", "tilewire_auto"
RANGE, SAME, ASSEMBLY = "tilewire_range", "tilewire_same", "tilewire_asm"

# Attributes are dropped before parsing, which is sound only for those that change no value.
_MEANINGFUL_ATTRIBUTES = {
    *("mode", "vector_size", "ext_vector_type", "cleanup", "naked", "weak"),
    *("optimize", "scalar_storage_order", "address_space", "overloadable"),
}
_TYPEOF_WORDS = ("typeof", "__typeof", "__typeof__")
_LITERAL = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|\d+)([uUlL]*)")
_CHARACTER = re.compile(r"([ -\[\]-~])|\\([0-7]{1,3})|\\x([\da-fA-F]{1,2})(?![\da-fA-F])|\\(.)|(.)")
_ESCAPES = dict(zip("abfnrtv\\'\"?", "\a\b\f\n\r\t\v\\'\"?", strict=True))


def body_of(function: CFunction, typedefs: Collection[str]) -> Node:
    """The tree of a function's body. Raises `UnsupportedError` for one that cannot be executed."""
    declaration = function.declaration
    if declaration.held:
        raise UnsupportedError(declaration.place, declaration.held)
    start = declaration.body_start or 0
    tokens = [*declaration.tokens[:start], *_respelled(declaration.tokens[start:])]
    strange = {f"the attribute `{a}`" for a in declaration.attributes() & _MEANINGFUL_ATTRIBUTES}
    strange |= {f"`{t.text}`" for t in tokens[start:] if t.text in ASM or t.text == "goto"}
    if strange:
        raise UnsupportedError(
            function.place, f"{min(strange)} in `{function.name}` is not supported"
        )
    tree = CDeclaration(tokens, start).parse(typedefs, with_body=True)[0].body
    if _has_stray_label(tree):
        what = f"a label inside a nested statement of `{function.name}`"
        raise UnsupportedError(function.place, f"{what} is not supported")
    return tree


def descendants(node: Node) -> Iterator[Node]:
    """A node and all the nodes below it. This does not recurse, since a long sum is a deep tree."""
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += current


def arms_of(switch: Node) -> list[Node]:
    """The statements directly inside a `switch`."""
    body = switch.stmt
    return body.block_items or [] if isinstance(body, c_ast.Compound) else [body]


def integer_literal(text: str) -> tuple[int, str, bool] | None:
    """A literal's value, its suffix in lower case, and whether it is decimal."""
    if not (match := _LITERAL.fullmatch(text)) or len(text) > 80:
        return None
    digits = match[1]
    value = int(digits, 8) if re.fullmatch(r"0[0-7]+", digits) else int(digits, 0)
    return value, match[2].lower(), digits[0] != "0"


def characters(quoted: str) -> list[int] | None:
    """The bytes of a string or character constant, or None unless it is plain ASCII."""
    codes = []
    for plain, octal, hexadecimal, escape, other in _CHARACTER.findall(quoted[1:-1]):
        if other or (escape and escape not in _ESCAPES):
            return None
        code = int(octal, 8) if octal else int(hexadecimal, 16) if hexadecimal else None
        codes.append(ord(plain or _ESCAPES[escape]) if code is None else code)
    return codes if quoted[0] in "'\"" else None


def _respelled(tokens: Sequence[Token]) -> Iterator[Token]:
    """The tokens with GNU extensions replaced, as the table at the top of this module shows."""
    index, texts = 0, [token.text for token in tokens]

    def spell(text: str) -> list[Token]:
        return [Token(word, tokens[index].place) for word in split(text)]

    while index < len(tokens):
        text, end = texts[index], index + 1
        if text in _TYPEOF_WORDS:
            end = after_group(tokens, index + 1)
            yield from spell(f"struct {TYPEOF} {{ int of [ sizeof")
            yield from _respelled(tokens[index + 1 : end])
            yield from spell("] ; }")
        elif text == "__auto_type":
            yield from spell(f"struct {AUTO}")
        elif text == "?" and texts[end : end + 1] == [":"]:
            yield from spell(f"? {SAME}")
        elif text == "case" and ":" in texts[end:] and "..." in texts[end : texts.index(":", end)]:
            end = texts.index(":", end)
            yield from spell(f"case {RANGE} (")
            label = _respelled(tokens[index + 1 : end])
            yield from (t._replace(text=",") if t.text == "..." else t for t in label)
            yield from spell(")")
        elif text in ASM and (found := _plain_assembly(tokens, texts, end)):
            end, name = found
            yield from spell(f'{ASSEMBLY} ( "{name}" )')
        elif text[0] == '"' and re.search(r'\\(?:[0-7]{1,2}|x[\da-fA-F]+)"$', text):
            # pycparser joins strings as text, so the next one could lengthen the last escape.
            if texts[end : end + 1] and texts[end][0] == '"':
                raise UnsupportedError(tokens[index].place, "joining such strings is not supported")
            yield tokens[index]
        else:
            yield tokens[index]
        index = end


def _plain_assembly(
    tokens: Sequence[Token], texts: list[str], start: int
) -> tuple[int, str] | None:
    """The end of an `asm` statement that has no operands, such as a barrier, and its hash."""
    opening = start + (texts[start : start + 1] != ["("])
    end = after_group(tokens, opening)
    inside = texts[opening + 1 : end - 1]
    if inside and texts[opening] == "(" and all(text[0] in '":,' for text in inside):
        return end, digest(inside, 8)
    return None


def _has_stray_label(tree: Node) -> bool:
    """Whether a label could enter code that looks unreachable, as in Duff's device."""
    nodes = list(descendants(tree))
    arms = {arm for node in nodes if isinstance(node, c_ast.Switch) for arm in arms_of(node)}
    labels = (c_ast.Label, c_ast.Case, c_ast.Default)
    return any(isinstance(node, labels) and node not in arms for node in nodes)
