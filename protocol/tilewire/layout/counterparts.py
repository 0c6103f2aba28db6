"""Turn each binding of a C function, such as `Getter("rows")`, into a `Counterpart` to prove."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

from tilewire.errors import SchemaError
from tilewire.expr import nodes as e
from tilewire.expr.integers import int_type
from tilewire.expr.nodes import Expr, InputName, Operator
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
    Setter,
    Verdict,
)
from tilewire.layout.rules import Level
from tilewire.layout.variant import Variant


def _scalar(name: str, kind: e.IntType) -> Parameter:
    """A scalar parameter of this type."""
    return Parameter(name, types={} if kind == e.U32 else {name: kind})


def _fits(slot: Slot, value: Expr) -> Expr:
    """The condition that a value fits a leaf."""
    most = e.binary(Operator.LE, value, e.const(slot.maximum, slot.type))
    least = e.binary(Operator.GE, value, e.const(slot.minimum, slot.type))
    return e.both(least, most) if slot.signed else most


class Binder:
    """Makes the `Counterpart` of one C function of a header, under one configuration."""

    def __init__(
        self, family: Family[Any], header: Header, configuration: Configuration, name: str
    ):
        self.family = family
        self.struct = header.struct
        self.build = configuration.build
        self.label = f"{header.file_name}: {name}"
        self.words = Parameter("words", "words", family.word_count)
        self.word_bits = header.word_bits
        self.block = self.words._replace(kind="layout") if header.layout else self.words
        if self.struct:
            slots = {name: slot for v in family.variants for name, slot in v.slots.items()}
            types: dict[str, e.IntType] = {
                InputName(m, "block"): slots[n].type for m, n in self.struct.items() if n in slots
            }
            self.block = Parameter("block", "struct", members=tuple(self.struct), types=types)

    def bind(self, declared: Any) -> Counterpart:
        """What the function must compute, given how the schema declares it."""
        if isinstance(declared, OnWords):
            self.block, declared = self.words, declared.function
        binders: Mapping[type, Callable[[Any], Counterpart]] = {
            Counterpart: lambda ready: ready,
            Formula: self._formula,
            Getter: self._getter,
            Packer: self._packer,
            Setter: self._setter,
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
            if name == "build":  # the configuration supplies it, so C has no such parameter
                continue
            if records:
                parameters.append(self.block)
                variants += self._taken_by(formula, records)
            else:
                parameters.append(_scalar(name, formula.integer_types[name]))
        # Fields and scalars are told apart by name, and a parameter may be called as a field is.
        types = {p.name: p.types.get(p.name, e.U32) for p in parameters}
        scalars: dict[str, Expr] = {
            InputName(n, "argument"): e.var(n, type=t) for n, t in types.items()
        }

        def argument(name: str, records: tuple[type, ...], variant: Variant | None) -> Any:
            if name == "build":
                if not records:
                    raise SchemaError(f"{self.label}: annotate `build` with the build's class")
                return symbols(records[0], "build")
            if records and variant:
                return symbols(variant.block_type)
            return Term(e.var(InputName(name, "argument"), type=types[name]))

        def result(variant: Variant | None) -> Expr:
            arguments = [argument(*item, variant) for item in formula.parameters.items()]
            value = with_build(formula(*arguments).expr, self.build)
            return e.substitute(self._on_block(variant, value) if variant else value, scalars)

        # The first class that the formula lists also stands for values that select none of them.
        value = result(variants[0] if variants else None)
        for variant in variants[1:]:
            value = e.choose(self._on_block(variant, variant.selected), result(variant), value)
        return self._self_contained(Counterpart(tuple(parameters), value))

    def _taken_by(self, formula: Formula[..., Any], kinds: tuple[type, ...]) -> list[Variant]:
        """The variants that a formula accepts, given the classes in its annotation.

        Families may share a formula that is annotated with one family's classes. It then accepts
        the other family's classes of the same names, or that family's only class.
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
        accepted = []
        for variant in self.family.variants:
            rules = [rule.expr for rule in variant.rules if rule.level is Level.HEADER]
            holds = with_build(e.all_of([variant.selected, *rules]), self.build)
            accepted.append(self._on_block(variant, holds))
        return self._self_contained(Counterpart((self.block,), e.any_of(accepted)))

    def _getter(self, getter: Getter) -> Counterpart:
        if not getter.from_word:
            # The first variant also stands for blocks of the variants that lack the value.
            first_variant, *others = self._variants_with(getter.value)
            value = usual = self._on_block(first_variant, first_variant.value(getter.value))
            for variant in others:
                own = self._on_block(variant, variant.value(getter.value))
                if own is not usual:
                    value = e.choose(self._on_block(variant, variant.selected), own, value)
            return self._self_contained(Counterpart((self.block,), value))
        value = self._from_words(getter.value)
        read = {self.family.words.index(word) for word in e.variables(value)}
        first, word = self._register(read, f"{getter.value} does not come from one word")
        halves = [
            e.cast(e.binary(Operator.SHR, word, e.const(at)), e.U32) for at in self._word_shifts
        ]
        words = dict(zip(self.words.inputs[first:], halves, strict=False))
        return Counterpart((_scalar("word", word.type),), e.substitute(value, {**words}))

    @property
    def _word_shifts(self) -> range:
        return range(0, self.word_bits, e.WORD_BITS)

    def _register(self, indices: set[int], complaint: str) -> tuple[int, Expr]:
        """Find the register, of `word_bits`, that holds all these 32-bit words.

        Return the index of its first word and an input for the register. If they lie in several,
        raise `complaint`.
        """
        size = len(self._word_shifts)
        if self.word_bits < e.WORD_BITS:
            raise SchemaError(f"{self.label}: a function of one word needs word_bits of 32 or 64")
        if len({index // size for index in indices}) != 1:
            raise SchemaError(f"{self.label}: {complaint}")
        return min(indices) // size * size, e.var("word", type=int_type(self.word_bits, False))

    def _packer(self, packer: Packer) -> Counterpart:
        slots = [self._slot(name) for name in packer.fields]
        parts: list[tuple[int, Expr]] = []
        for slot in slots:
            value = e.var(slot.variable.name, type=slot.type)
            if respell := self.family.canonical.get(slot.name):
                term: Any = Term(value)
                value = trace(partial(respell, term), f"canonical {slot.name}")
            parts += slot.stored(value).items()
        first, like = self._register({i for i, _ in parts}, "its fields do not share one word")
        word = e.const(0, like.type)
        for index, part in parts:
            shift = e.const((index - first) * e.WORD_BITS)
            word = e.binary(
                Operator.OR, word, e.binary(Operator.SHL, e.cast(part, like.type), shift)
            )
        return Counterpart(tuple(_scalar(slot.name, slot.type) for slot in slots), word)

    def _setter(self, setter: Setter) -> Counterpart:
        if isinstance(setter.fields, str) or not set(setter.as_stored) <= set(setter.fields):
            raise SchemaError(f"{self.label}: give a list of fields, with as_stored among them")
        slots = [self._slot(name) for name in setter.fields]
        inputs = [e.var(f"value{n}", type=slot.type) for n, slot in enumerate(slots)]
        values = list(zip(slots, inputs, strict=True))
        fit = e.all_of(_fits(slot, value) for slot, value in values)
        for name, number in setter.also.items():
            slot = self._slot(name)
            if not slot.minimum <= number <= slot.maximum:
                raise SchemaError(f"{self.label}: {number} does not fit in {name}")
            values.append((slot, e.const(number, slot.type)))
        writes: dict[str, Expr] = {}
        members = {name: member for member, name in self.struct.items()}
        for slot, value in values:
            if self.block.kind == "struct":
                if slot.name not in members:
                    raise SchemaError(f"{self.label}: the header's struct has no {slot.name}")
                writes[InputName(members[slot.name], "block")] = value
                continue
            if slot.name in setter.as_stored:
                slot = slot._replace(byte_order="little")
            masks = slot.stored(e.const(slot.type.wrap(-1), slot.type))
            for index, part in slot.stored(value).items():
                word = self.family.words[index]
                others = e.binary(Operator.XOR, masks[index], e.const(e.WORD_MAX))
                kept = e.binary(Operator.AND, writes.get(word.name, word), others)
                writes[word.name] = e.binary(Operator.OR, kept, part)
        parameters = (self.block, *(_scalar(value.name, value.type) for value in inputs))
        return Counterpart(parameters, None, writes, fit, "each value fits its field")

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
            slot, value = self._slot(name), self._member(member)
            for index, part in slot.stored(value).items():
                word = self.words.inputs[index]
                words[word] = e.binary(Operator.OR, words[word], part)
            fit.append(_fits(slot, value))
        return Counterpart((self.block, self.words), None, words, reduce(e.both, fit))

    def _member(self, member: str) -> Expr:
        name = InputName(member, "block")
        return e.var(name, type=self.block.types.get(name, e.U32))

    def _members(self) -> Mapping[str, str]:
        if not self.struct:
            raise SchemaError(f"{self.label} needs the header's struct to be declared")
        return self.struct

    def _on_block(self, variant: Variant, value: Expr) -> Expr:
        """Rewrite an expression on fields as one on the C parameter: its words or its members."""
        if self.block.kind != "struct":
            return variant.on_words(value, self.family.words)
        members = {name: self._member(member) for member, name in self.struct.items()}
        return e.substitute(value, members)

    def _variants_with(self, name: str) -> list[Variant]:
        """The variants that have a field or an effective value of this name."""
        found = [v for v in self.family.variants if name in v.slots or name in v.effective]
        if not found:
            raise SchemaError(f"{self.label}: {self.family.name} has no field or value {name!r}")
        return found

    def _slot(self, name: str) -> Slot:
        self._from_words(name)  # refuses a field whose place differs between the classes
        slot = self._variants_with(name)[0].slots.get(name)
        if slot is None:
            raise SchemaError(f"{self.label}: {name} is an effective value, so it cannot be packed")
        return slot

    def _from_words(self, name: str) -> Expr:
        """The expression that reads a value from the words.

        It must be the same in every variant.
        """
        values = {v.on_words(v.value(name), self.family.words) for v in self._variants_with(name)}
        if len(values) > 1:
            raise SchemaError(f"{self.label}: {name} differs between the block classes")
        return values.pop()

    def _self_contained(self, counterpart: Counterpart) -> Counterpart:
        """Return the counterpart, after checking that it reads nothing but its parameters."""
        given = {name for parameter in counterpart.parameters for name in parameter.inputs}
        assert isinstance(counterpart.returns, Expr)
        for variable in e.variables(counterpart.returns):
            if variable.name not in given:
                raise SchemaError(
                    f"{self.label} reads {variable.name}, which neither the header's struct nor "
                    "the configuration's build provides"
                )
        return counterpart
