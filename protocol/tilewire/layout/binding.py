"""Resolve a family's `Header` into the constants and expressions that the C must equal."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

from tilewire.errors import SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Input, Op
from tilewire.expr.tracing import Term, trace
from tilewire.layout.family import Family, with_build
from tilewire.layout.fields import Slot
from tilewire.layout.formulas import Formula, symbols
from tilewire.layout.header import (
    Configuration,
    Counterpart,
    Decoder,
    Encoder,
    Getter,
    Header,
    OnWords,
    Packer,
    Parameter,
    Verdict,
)
from tilewire.layout.rules import Level
from tilewire.layout.variant import Variant


class Constant(NamedTuple):
    """A value that a header must have."""

    value: int
    role: str = ""
    """What it is to its fields: `word index`, `byte index`, `shift`, `mask` or `bits`."""
    fields: tuple[str, ...] = ()


def field_constants(family: Family[Any]) -> dict[str, Constant]:
    """Every C name that the family's fields carry, with the value that their positions give."""
    found: dict[str, Constant] = {}
    for variant in family.variants:
        for slot in variant.slots.values():
            for name, (value, role) in slot.c_constants.items():
                known = found.get(name, Constant(value, role))
                if known.value != value:
                    raise SchemaError(
                        f"{family.name}: {name} is {known.value} for {known.fields[0]} "
                        f"but {value} for {slot.name}"
                    )
                found[name] = known._replace(
                    fields=tuple(dict.fromkeys((*known.fields, slot.name)))
                )
    return found


def header_constants(
    family: Family[Any], header: Header, configuration: Configuration
) -> dict[str, Constant]:
    """The constants that the header must have under a configuration."""
    found = {n: c for n, c in field_constants(family).items() if n.startswith(header.prefixes)}
    for name, value in {**header.constants, **configuration.constants}.items():
        if name in found:
            raise SchemaError(f"{header.file_name}: {name} is already a C name of a field")
        # A named value, such as a phase, belongs to the fields that take its enum.
        slots = [slot for variant in family.variants for slot in variant.slots.values()]
        fields = dict.fromkeys(slot.name for slot in slots if slot.field.names is type(value))
        found[name] = Constant(int(value), "value" if fields else "", tuple(fields))
    return found


def header_functions(
    family: Family[Any], header: Header, configuration: Configuration
) -> dict[str, Counterpart]:
    """What each of the header's functions must compute under a configuration."""
    return {
        name: _Binder(family, header, configuration, name).bind(declared)
        for name, declared in header.functions.items()
    }


class _Binder:
    def __init__(
        self, family: Family[Any], header: Header, configuration: Configuration, name: str
    ):
        self.family = family
        self.struct = header.struct
        self.build = configuration.build
        self.label = f"{header.file_name}: {name}"
        self.words = Parameter("words", "words", family.word_count)
        self.block = (
            Parameter("block", "struct", members=tuple(self.struct)) if self.struct else self.words
        )

    def bind(self, declared: Any) -> Counterpart:
        if isinstance(declared, OnWords):
            self.block, declared = self.words, declared.function
        binders: Mapping[type, Callable[[Any], Counterpart]] = {
            Counterpart: lambda ready: ready,
            Formula: self._formula,
            Getter: self._getter,
            Packer: self._packer,
            Decoder: self._decoder,
            Encoder: self._encoder,
            Verdict: self._verdict,
        }
        if type(declared) not in binders:
            raise SchemaError(f"{self.label} must be a @formula or a binding such as Getter(...)")
        return binders[type(declared)](declared)

    def _formula(self, formula: Formula[..., Any]) -> Counterpart:
        parameters, variants = [], []
        for name, records in formula.parameters.items():
            if name != "build":
                parameters.append(self.block if records else Parameter(name))
                variants += self._taken_by(formula, records) if records else []
        # Fields and scalars are told apart by name, and a parameter may be called as a field is.
        scalars: dict[str, Expr] = {Input(p.name, "argument"): e.var(p.name) for p in parameters}

        def result(variant: Variant | None) -> Expr:
            arguments = [
                symbols(records[0], "build") if name == "build"
                else symbols(variant.block_type) if records and variant
                else Term(e.var(Input(name, "argument")))
                for name, records in formula.parameters.items()
            ]  # fmt: skip
            value = with_build(formula(*arguments).expr, self.build)
            return e.substitute(self._on_block(variant, value) if variant else value, scalars)

        # The first class that the formula lists also stands for values that select none of them.
        value = result(variants[0] if variants else None)
        for variant in variants[1:]:
            value = e.choose(self._on_block(variant, variant.selected), result(variant), value)
        return self._closed(Counterpart(tuple(parameters), value))

    def _taken_by(self, formula: Formula[..., Any], kinds: tuple[type, ...]) -> list[Variant]:
        """The block classes that a formula takes.

        Families may share a formula that is declared on one family's classes. It then takes the
        other's classes of the same names, or its only class.
        """
        variants = self.family.variants
        found = [v for kind in kinds for v in variants if kind in v.declared_as]
        found = found or [v for kind in kinds for v in variants if kind.__name__ == v.name]
        if not found and len(variants) > 1:
            raise SchemaError(
                f"{self.label}: {formula.name} takes a {kinds[0].__name__}, "
                f"which is not a block class of {self.family.name}"
            )
        return found or list(variants)

    def _verdict(self, _declared: Verdict) -> Counterpart:
        accepted = e.FALSE
        for variant in self.family.variants:
            rules = [rule.expr for rule in variant.rules if rule.level is Level.HEADER]
            holds = with_build(e.all_of([variant.selected, *rules]), self.build)
            accepted = e.either(accepted, self._on_block(variant, holds))
        return self._closed(Counterpart((self.block,), accepted))

    def _getter(self, getter: Getter) -> Counterpart:
        if not getter.from_word:
            variant = self._having(getter.value)[0]
            value = self._on_block(variant, variant.value(getter.value))
            return self._closed(Counterpart((self.block,), value))
        value = self._from_words(getter.value)
        words = e.variables(value)
        if len(words) != 1:
            raise SchemaError(f"{self.label}: {getter.value} does not come from one word")
        return Counterpart(
            (Parameter("word"),), e.substitute(value, {words[0].name: e.var("word")})
        )

    def _packer(self, packer: Packer) -> Counterpart:
        slots = [self._slot(name) for name in packer.fields]
        if len({slot.word_index for slot in slots}) != 1:
            raise SchemaError(f"{self.label}: its fields do not share one word")
        word = e.ZERO
        for slot in slots:
            value = e.var(slot.name)
            if respell := self.family.canonical.get(slot.name):
                term: Any = Term(value)
                value = trace(partial(respell, term), f"canonical {slot.name}")
            word = e.binary(Op.OR, word, slot.placed(value))
        return Counterpart(tuple(Parameter(slot.name) for slot in slots), word)

    def _decoder(self, decoder: Decoder) -> Counterpart:
        members = {member: self._from_words(value) for member, value in self._members().items()}
        if decoder.fills:
            writes = {f"block.{member}": value for member, value in members.items()}
            return Counterpart((self.words, self.block), None, writes)
        return Counterpart((self.words,), members)

    def _encoder(self, _declared: Encoder) -> Counterpart:
        words: dict[str, Expr] = dict.fromkeys(self.words.inputs, e.ZERO)
        fit = []
        for member, name in self._members().items():
            slot, value = self._slot(name), e.var(Input(member, "block"))
            word = self.words.inputs[slot.word_index]
            words[word] = e.binary(Op.OR, words[word], slot.placed(value))
            fit.append(e.binary(Op.LE, value, e.const(slot.maximum)))
        return Counterpart((self.block, self.words), None, words, reduce(e.both, fit))

    def _members(self) -> Mapping[str, str]:
        if not self.struct:
            raise SchemaError(f"{self.label} needs the header's struct to be declared")
        return self.struct

    def _on_block(self, variant: Variant, value: Expr) -> Expr:
        if self.block is self.words:
            return variant.on_words(value, self.family.words)
        members = {name: e.var(Input(member, "block")) for member, name in self.struct.items()}
        return e.substitute(value, members)

    def _having(self, name: str) -> list[Variant]:
        found = [v for v in self.family.variants if name in v.slots or name in v.effective]
        if not found:
            raise SchemaError(f"{self.label}: {self.family.name} has no field or value {name!r}")
        return found

    def _slot(self, name: str) -> Slot:
        self._from_words(name)
        slot = self._having(name)[0].slots.get(name)
        if slot is None:
            raise SchemaError(f"{self.label}: {name} is an effective value, so it cannot be packed")
        return slot

    def _from_words(self, name: str) -> Expr:
        values = {v.on_words(v.value(name), self.family.words) for v in self._having(name)}
        if len(values) > 1:
            raise SchemaError(f"{self.label}: {name} differs between the block classes")
        return values.pop()

    def _closed(self, counterpart: Counterpart) -> Counterpart:
        given = {name for parameter in counterpart.parameters for name in parameter.inputs}
        assert isinstance(counterpart.returns, Expr)
        for variable in e.variables(counterpart.returns):
            if variable.name not in given:
                raise SchemaError(
                    f"{self.label} reads {variable.name}, which neither the header's struct nor "
                    "the configuration's build provides"
                )
        return counterpart
