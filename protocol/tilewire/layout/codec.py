"""Compile a family's `encode` and `decode` to straight-line Python, from its leaves and rules.

The compiled code handles only valid input. It passes anything else to a slower function, which
finds the cause and raises the error.
"""

import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, InputName
from tilewire.expr.source import define, indented, python_source, sufficient_source
from tilewire.layout.cells import SCOPE, Cells, range_test
from tilewire.layout.fields import Slot, checked
from tilewire.layout.formulas import access
from tilewire.layout.rules import context_value
from tilewire.layout.values import join_tail, struct_code, unpack_tail
from tilewire.layout.variant import Variant

_FAILURES = (struct.error, TypeError, ValueError, OverflowError, BufferError)
_FEW_VARIANTS = 8
"""With more variants than this, a dict finds the right one sooner than a chain of tests."""
_MOST_BUILDS = 256


def _scope(**names: object) -> dict[str, Any]:
    return {**SCOPE, "FAILURES": _FAILURES, "index": operator.index, **names}


def _reading(variant: Variant, scope: dict[str, Any]) -> list[str]:
    cells, tail = Cells(variant.layout, scope), variant.tail
    return cells.reading(f"{cells.name(partial(unpack_tail, tail))}(raw)" if tail else "")


@cache
def _reader(variant: Variant) -> Callable[[Any], Any]:
    scope = _scope()
    return define("read", "raw", _reading(variant, scope), scope)


def compile_decoder(
    tagged: Mapping[int, Variant],
    otherwise: Variant,
    selector: Slot | None,
    fail: Callable[[Any], NoReturn],
) -> Callable[[Any], Any]:
    """Compile `decode(raw)`. It calls `fail(raw)` to raise the error if `raw` is not one block."""
    scope, body = _scope(fail=fail), []
    if selector:
        (start, end), code = selector.span, struct_code(selector)
        if code:
            order = ">" if selector.byte_order == "big" else "<"
            scope["peek"] = struct.Struct(f"{order}{start}x{code}").unpack_from
            body.append("tag, = peek(raw)")
        else:
            scope["peek"], scope["tag_of"] = struct.Struct(f"{end}s").unpack_from, selector.extract
            bits = f"int.from_bytes(peek(raw)[0][{start}:], {selector.byte_order!r})"
            masked = f"{bits} >> {selector.shift} & {selector.maximum}"
            is_unsigned = selector.kind == "integer" and not selector.signed
            body.append(f"tag = {masked if is_unsigned else 'tag_of(peek(raw)[0])'}")
    if len(tagged) > _FEW_VARIANTS:
        scope |= {"variants": dict(tagged), "otherwise": otherwise, "reader": _reader}
        body.append("return reader(variants.get(tag, otherwise))(raw)")
    else:
        for tag, variant in tagged.items():
            body += [f"if tag == {tag}:", *indented(_reading(variant, scope))]
        body += _reading(otherwise, scope)
    guarded = ["try:", *indented(body), "except FAILURES:", "    pass", "fail(raw)"]
    return define("decode", "raw, /", guarded, scope)


def compile_encoder(
    variants: Sequence[Variant], resolve_build: Callable[[Any], Any], finish: Callable[..., bytes]
) -> Callable[..., bytes]:
    """Compile `encode(block, ...)`.

    It falls back on `finish(block, strict, build, descriptor)` for any block that it cannot accept.
    """
    scope, body = _scope(finish=finish), ["kind = type(block)"]
    if len(variants) > _FEW_VARIANTS:
        known = {variant.block_type: variant for variant in variants}
        scope["encoder"] = cache(lambda k: compile_encoder([known[k]], resolve_build, finish))
        scope["known"] = known
        call = "encoder(kind)(block, strict=strict, build=build, descriptor=descriptor)"
        body += ["if kind in known:", f"    return {call}"]
    else:
        for variant in variants:
            cells = Cells(variant.layout, scope)
            encoding = _encoding(variant, cells, _ContextRules(variant, resolve_build))
            body += [f"if kind is {cells.name(variant.block_type)}:", *indented(encoding)]
    body.append("return finish(block, strict, build, descriptor)")
    return define("encode", "block, /, *, strict=True, build=None, descriptor=None", body, scope)


def _encoding(variant: Variant, cells: Cells, contexts: "_ContextRules") -> list[str]:
    """Statements that return the bytes of a valid block of this class, and else fall through."""
    holds = e.simplified(e.all_of(rule.expr for rule in variant.rules if not rule.needs))
    shifted, packed = cells.writing()
    lines = list(cells.unpacking(variant.root, "block"))
    inputs = {slot.name: cells.locals.get(slot, "") for slot in variant.slots.values()}
    # A NumPy integer would wrap at its own width in the shifts and the rules.
    if variant.layout.is_flat:
        # Any among the fields makes this sum a NumPy float, which is the quickest way to notice.
        lines.append("if type(sum(block, 0.0)) is not float: raise TypeError")
    else:
        read = [v.name for v in e.variables(holds, variant.selected, *contexts.read)]
        for number, name in enumerate(name for name in read if not inputs[name]):
            inputs[name] = f"element{number}"
            lines.append(f"element{number} = {access('block', name)}")
        exact = dict.fromkeys(inputs[name] for name in (*read, *(slot.name for slot in shifted)))
        lines += [f"{local} = index({local})" for local in exact]
    lines.append(f"raw = {packed}")
    if tail := variant.tail:
        elements = f"block_{len(variant.root.members) - 1}"
        lines.append(f"raw = {cells.name(partial(join_tail, tail))}(raw, {elements}, '')")
    tests = [range_test(s, inputs[s.name]) for s in shifted]
    statements, selected = python_source([variant.selected], inputs)
    if variant.layout.has_unions:
        tests.append(f"{cells.name(_reader(variant))}(raw) == block")
    rules, all_hold = sufficient_source(holds, inputs)
    arguments = "".join(f"{inputs[variable.name]}, " for variable in contexts.read)
    accepted = [
        "if not strict: return raw",
        *rules,
        f"if {all_hold}:",
        "    if build is None and descriptor is None: return raw",
        f"    build_type, holds = {cells.name(contexts.tables)}[descriptor is None][build]",
        f"    if type(build) is build_type and holds({arguments}descriptor): return raw",
    ]
    lines += [*statements, f"if {' and '.join([*tests, *selected])}:", *indented(accepted)]
    return [
        "try:",
        *indented(lines),
        "except (*FAILURES, LookupError, AttributeError):",
        "    pass",
    ]


class _ContextRules:
    """Compiles the rules of one class that read a build or a descriptor, for each build in use."""

    def __init__(self, variant: Variant, resolve_build: Callable[[Any], Any]):
        self._rules = [rule for rule in variant.rules if rule.needs]
        self._resolve_build = resolve_build
        self._binder = cache(self._compile)
        variables = e.variables(*(rule.expr for rule in self._rules))
        self.read = [variable for variable in variables if not variable.name.owner]
        """The fields that a compiled check takes as arguments, before the descriptor."""
        self._outside = [variable for variable in variables if variable.name.owner]
        self.tables = tuple(_CheckCache(partial(self._check, given)) for given in (True, False))
        """Two maps from a build to (its type, its check): with a descriptor, and without one."""

    def _check(self, has_descriptor: bool, build: Any) -> tuple[type, Callable[..., bool]]:
        resolved = self._resolve_build(build)
        names = [v.name for v in self._outside if v.name.owner == "build"]
        values = {name: context_value(name, resolved, None) for name in names}
        known = {
            n: checked(n, value, e.WORD_MAX) for n, value in values.items() if value is not None
        }
        return type(build), self._binder(tuple(known), has_descriptor)(*known.values())

    def _compile(self, known: tuple[InputName, ...], has_descriptor: bool) -> Callable[..., Any]:
        """Compile a function that takes the `known` values of a build and returns its check.

        Builds that know the same values share this function, so a new build compiles nothing.
        """

        def is_given(name: InputName) -> bool:
            return name in known or (has_descriptor and name.owner == "descriptor")

        holds = e.simplified(e.all_of(r.expr for r in self._rules if all(map(is_given, r.needs))))
        inputs = {v.name: f"v{number}" for number, v in enumerate((*self.read, *self._outside))}
        body = [line for v in e.variables(holds) for line in _from_descriptor(v, inputs[v.name])]
        statements, result = sufficient_source(holds, inputs)
        fields = "".join(f"{inputs[variable.name]}, " for variable in self.read)
        check = [
            f"def holds({fields}descriptor):",
            *indented([*body, *statements, f"return {result}"]),
        ]
        parameters = ", ".join(inputs[name] for name in known)
        return define("bind", parameters, [*check, "return holds"], _scope())


def _from_descriptor(variable: Expr, local: str) -> list[str]:
    if variable.name.owner != "descriptor":
        return []
    return [
        f"{local} = index({access('descriptor', variable.name)})",
        f"if not {variable.low} <= {local} <= {variable.bound}: return False",
    ]


class _CheckCache(dict[Any, Any]):
    """A dict that computes its missing entries, and is emptied when it grows too large."""

    def __init__(self, make: Callable[[Any], Any]):
        self._make = make

    def __missing__(self, key: Any) -> Any:
        if len(self) >= _MOST_BUILDS:
            self.clear()
        return self.setdefault(key, self._make(key))
