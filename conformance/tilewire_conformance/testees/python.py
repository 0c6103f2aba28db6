"""The `python` testee: tilewire's own codec, rules, formulas and device model."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

from tilewire.catalog import Catalog
from tilewire.errors import InputError
from tilewire.layout import Family
from tilewire.layout.formulas import compile_expression
from tilewire.layout.rules import PARAMETERS
from tilewire.layout.streams import as_word_list
from tilewire_conformance.testees import wire
from tilewire_conformance.testees.base import Testee
from tilewire_headers.generate.formulas import Computation, computations, context_inputs

Request = Mapping[str, str]


class DeclinedError(Exception):
    """The request is for something that this testee does not have."""


class PythonTestee(Testee):
    """The testee that answers in this process. It parses the same lines as any other."""

    def __init__(self, catalog: Catalog):
        super().__init__("python", ("tilewire's own codec, rules, formulas and device model",))
        self._catalog = catalog

    def exchange(self, request: str) -> str:
        request_id, kind, name, *tokens = request.split(" ")
        try:
            values = self._answer(kind, unquote(name), wire.pairs(tokens))
        except DeclinedError as reason:
            return f"{request_id} decline {reason}"
        except (ValueError, KeyError) as error:
            raise wire.BreakdownError(f"it could not use the request: {error!r}") from error
        return wire.line(request_id, "ok", values={"by": "python", **values})

    def stop(self) -> None:
        """Nothing runs between requests."""

    def _answer(self, kind: str, family: str, request: Request) -> dict[str, Any]:
        if not self._catalog.knows(family):
            raise DeclinedError("unknown family")
        if kind in ("execute", "refusal"):
            from tilewire_conformance.testees.execute import execute

            return execute(self._catalog, request)
        if kind not in _KINDS:
            raise DeclinedError("unknown kind")
        return _KINDS[kind](self._catalog[family], request)


class _KnownValues:
    """The `build.` or the `descriptor.` values of a request. Any other is None: not known."""

    def __init__(self, values: Mapping[str, int]):
        vars(self).update(values)

    def __getattr__(self, name: str) -> None:
        return None


def _numbers(request: Request, key: str) -> list[int]:
    return [wire.number(item) for item in wire.items(request.get(key, ""))]


def _under(request: Request, prefix: str) -> dict[str, int]:
    found = {key: value for key, value in request.items() if key.startswith(prefix)}
    return {key.removeprefix(prefix): wire.number(value) for key, value in found.items()}


def _context(request: Request) -> tuple[_KnownValues, _KnownValues]:
    return _KnownValues(_under(request, "build.")), _KnownValues(_under(request, "descriptor."))


def _block(family: Family[Any], request: Request) -> Any:
    return family.decode_any(family.framing.from_words(_numbers(request, "words")))


def _decode(family: Family[Any], request: Request) -> dict[str, Any]:
    block = _block(family, request)
    variant = family.variant_of(block)
    effective = {name: getattr(block, name) for name in variant.effective}
    return {"fields": variant.values(block) | effective}


def _encode(family: Family[Any], request: Request) -> dict[str, Any]:
    given = _under(request, "fields.")
    tag = given.get(family.selector.name, 0) if family.selector else 0
    variant = family.tagged.get(tag, family.variants[-1])
    if not given.keys() <= variant.slots.keys():
        raise DeclinedError("unknown field")
    try:
        respellers = family.canonical if request.get("canonical") == "1" else {}
        for name, respell in respellers.items():
            slot, value = variant.slots.get(name), given.get(name, 0)
            if slot and slot.minimum <= value <= slot.maximum:
                given[name] = respell(value)
        raw = family.encode(family.from_values(given), strict=request.get("strict") == "1")
    except InputError:
        return {"refused": 1}
    return {"refused": 0, "words": as_word_list(raw[: variant.size_bytes])}


def _broken(family: Family[Any], request: Request) -> list[Any]:
    block, context = _block(family, request), _context(request)
    rules = family.variant_of(block).rules
    return [r for r in rules if r.can_evaluate(*context) and not r.evaluate(block, *context)]


def _verdict(family: Family[Any], request: Request) -> dict[str, Any]:
    levels = family.verdict_levels
    return {"accepted": not any(rule.level in levels for rule in _broken(family, request))}


def _rules(family: Family[Any], request: Request) -> dict[str, Any]:
    return {"broken": [rule.name for rule in _broken(family, request)]}


@cache
def _compiled(item: Computation) -> Callable[..., int]:
    return compile_expression(item.value, (*PARAMETERS, "argument"), item.name, PARAMETERS)


def _formula(family: Family[Any], request: Request) -> dict[str, Any]:
    block = _block(family, request) if "words" in request else None
    variants = (None, family.variant_of(block)) if block is not None else (None,)
    for item in computations(family):
        given = request.keys() >= set(context_inputs(item.value))
        if item.name == unquote(request["name"]) and item.variant in variants and given:
            arguments = dict(zip(item.arguments, _numbers(request, "arguments"), strict=True))
            return {"value": _compiled(item)(block, *_context(request), _KnownValues(arguments))}
    raise DeclinedError("unknown formula")


_KINDS: Mapping[str, Callable[[Family[Any], Request], dict[str, Any]]] = {
    "decode": _decode,
    "encode": _encode,
    "verdict": _verdict,
    "rules": _rules,
    "formula": _formula,
}
