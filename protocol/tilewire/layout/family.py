"""A family: its declarations in one place, and the codec that is derived from them."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, Protocol, TypeVar

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.family_names import FamilyName
from tilewire.layout import declaration
from tilewire.layout.builds import parse_build
from tilewire.layout.codec import compile_decoder, compile_encoder
from tilewire.layout.fields import WORD_BYTES, checked
from tilewire.layout.header import Header
from tilewire.layout.operands import Operand, Region
from tilewire.layout.reference import Schema
from tilewire.layout.rules import (
    Level,
    Problem,
    RefusedError,
    Rule,
    Rules,
    context_symbols,
    context_value,
)
from tilewire.layout.variant import Variant

if TYPE_CHECKING:
    from tilewire.expr.arrays import Array

B = TypeVar("B", bound=tuple[int, ...])
B_contra = TypeVar("B_contra", contravariant=True)
T = TypeVar("T")
P = ParamSpec("P")


class _Encode(Protocol[B_contra]):
    def __call__(
        self,
        block: B_contra,
        /,
        *,
        strict: bool = True,
        build: object = None,
        descriptor: object = None,
    ) -> bytes: ...


class Family(Generic[B]):
    """One kind of block on the wire.

    Args:
        name: What commands call it.
        block: The block class. With `select`, the class for every value that `variants` lacks.
        summary: One line on what it does.
        opcode: The descriptor opcode that points at such a block, if any.
        select: The field whose value picks the class. It has the same place in all of them.
        variants: The class for each value of that field.
        rules: What must hold.
        operands: The buffers that its blocks name.
        derive: For a field that `make` was not given, its value as a function of the block.
        canonical: For a field with two spellings of one meaning, the one that `make` writes.
        split: For a value that lies in several fields, those fields from its lowest bits up.
            `make` takes the value in their place.
        build: A NamedTuple of what the loaded program fixes. None in it means "not known".
        builds: Builds by name.
        descriptor: The descriptor's class, if rules read words of the descriptor.
        headers: The C headers that state the same contract.
        revises: For each class that is new in this revision, the class that it replaces.
    """

    def __init__(
        self,
        name: str,
        block: type[B],
        *,
        summary: str = "",
        opcode: int | None = None,
        select: str | None = None,
        variants: Mapping[int, type[B]] = {},
        rules: Rules | None = None,
        operands: Iterable[Operand] = (),
        derive: Mapping[str, Callable[[Any], int]] = {},
        canonical: Mapping[str, Callable[[int], int]] = {},
        split: Mapping[str, Sequence[str]] = {},
        build: type | None = None,
        builds: Mapping[str, Any] = {},
        descriptor: type | None = None,
        headers: Sequence[Header] = (),
        revises: Mapping[type, type] = {},
    ):
        self.name, self.summary, self.opcode = name, summary, opcode
        self.base_name, self.revision = FamilyName.parse(name)
        self.derive, self.canonical, self.split = dict(derive), dict(canonical), dict(split)
        self.build_type, self.builds, self.descriptor_type = build, dict(builds), descriptor
        self.headers = tuple(headers)
        block_types = [*dict.fromkeys(variants.values()), block]
        self.word_count = declaration.word_count(name, block_types)
        self.size_bytes = self.word_count * WORD_BYTES
        self.selector = declaration.selector_slot(name, select, block_types)
        operands = tuple(operands)
        self._variants: dict[type, Variant] = {
            block_type: Variant(
                block_type,
                selected=declaration.selected(self.selector, variants, block_type),
                declared_as={block_type, revises.get(block_type, block_type)},
                rules=rules or (),
                operands=operands,
                context=context_symbols(build, descriptor),
            )
            for block_type in block_types
        }
        self.variants: tuple[Variant, ...] = tuple(self._variants.values())
        self.tagged = {int(tag): self._variants[kind] for tag, kind in variants.items()}
        self.rules: tuple[Rule, ...] = tuple(r for v in self.variants for r in v.rules)
        self.words = [e.word(index) for index in range(self.word_count)]
        """The inputs of `verdict`."""
        declaration.require_all_used(name, self.variants, rules or Rules(), operands)
        declaration.require_fields(name, self.variants, (*derive, *canonical), split)

    def __repr__(self) -> str:
        return f"<family {self.name}>"

    @cached_property
    def schema(self) -> Any:
        """The Construct schema. Its `parse` and `build` are the reference for the fast codec."""
        tagged = {tag: variant.block_type for tag, variant in self.tagged.items()}
        return Schema(tagged, self.variants[-1].block_type, self.selector)

    @cached_property
    def decode(self) -> Callable[[bytes | bytearray | memoryview], B]:
        """Decode one block. Any bytes of the right length decode, and no bit is lost."""
        decode = compile_decoder(self.tagged, self.variants[-1], self.selector, self._not_a_block)
        decode.__doc__ = Family.decode.__doc__
        return decode

    @cached_property
    def encode(self) -> _Encode[B]:
        """Encode one block. Nothing is masked; `strict=False` skips the rules, not the ranges."""
        encode = compile_encoder(list(self.variants), self._finish_encoding)
        encode.__doc__ = Family.encode.__doc__
        return encode

    def from_words(self, words: Iterable[int]) -> B:
        """Decode one block from its words."""
        values = [checked(f"{self.name}: word {i}", w, e.WORD_MAX) for i, w in enumerate(words)]
        if len(values) != self.word_count:
            raise InputError(f"{self.name}: a block is {self.word_count} words, got {len(values)}")
        return self.decode(struct.pack(f"<{self.word_count}I", *values))

    def to_words(self, block: B) -> list[int]:
        """A block's words, whatever rules it breaks."""
        return list(struct.unpack(f"<{self.word_count}I", self.encode(block, strict=False)))

    def problems(
        self, block: B, *, build: object = None, descriptor: object = None
    ) -> list[Problem]:
        """Every rule that the block breaks, among those that can be evaluated."""
        self.encode(block, strict=False)
        build = self.resolve_build(build)
        return [
            rule.problem(block, build, descriptor)
            for rule in self.variant_of(block).rules
            if rule.can_evaluate(build, descriptor) and not rule.evaluate(block, build, descriptor)
        ]

    def unevaluated(
        self, block: B, *, build: object = None, descriptor: object = None
    ) -> list[Rule]:
        """The rules that `problems` passes over, as they need more of the build or descriptor."""
        build = self.resolve_build(build)
        return [r for r in self.variant_of(block).rules if not r.can_evaluate(build, descriptor)]

    def regions(self, block: B, *, build: object = None, descriptor: object = None) -> list[Region]:
        """The memory that each of the block's operands covers."""
        build = self.resolve_build(build)
        found = (item.region(block, build, descriptor) for item in self.variant_of(block).operands)
        return [region for region in found if region]

    def decode_many(self, buffer: Any) -> dict[str, "Array"]:
        """A uint32 column for each field name, with 0 where a block's class lacks the field."""
        from tilewire.layout import batch

        return batch.decode_columns(
            self.variants, batch.as_words(self.name, buffer, self.word_count)
        )

    def encode_many(
        self, columns: Mapping[str, Any], *, strict: bool = True, build: object = None
    ) -> bytes:
        """The inverse of `decode_many`. A refusal gives the index of the first bad block."""
        from tilewire.layout import batch

        words = batch.encode_columns(self.name, self.variants, columns, self.word_count)
        if strict and not (accepted := self.accepts_many(words, build=build, levels=Level)).all():
            at = int(accepted.argmin())
            problems = self.problems(self.decode(words[at].tobytes()), build=build)
            raise RefusedError(f"{self.name} block {at}", problems)
        return words.tobytes()

    def accepts_many(
        self, buffer: Any, *, build: object = None, levels: Iterable[Level | str] | None = None
    ) -> "Array":
        """For each block, whether the rules of `levels` hold. By default, the header's verdict."""
        from tilewire.layout import batch

        words = batch.as_words(self.name, buffer, self.word_count)
        return batch.evaluate_on_words(self.verdict(build=build, levels=levels), words)

    @cached_property
    def verdict_levels(self) -> tuple[Level, ...]:
        """The header level; if the header has no predicate, the first level that has rules."""
        used = {rule.level for rule in self.rules}
        return tuple([level for level in Level if level in used][:1])

    def verdict(self, *, build: object = None, levels: Iterable[Level | str] | None = None) -> Expr:
        """Whether the rules of `levels` that can be evaluated hold, as an expression on `words`."""
        chosen = self.verdict_levels if levels is None else _levels(levels)
        build = self.resolve_build(build)
        accepted = e.FALSE
        for variant in self.variants:
            rules = [r for r in variant.rules if r.level in chosen and r.can_evaluate(build, None)]
            holds = with_build(e.all_of([variant.selected, *(r.expr for r in rules)]), build)
            accepted = e.either(accepted, variant.on_words(e.simplified(holds), self.words))
        return accepted

    def builder(self, block_type: Callable[P, T]) -> Callable[P, T]:
        """`make` for one block class, with that class's signature for editors and mypy."""
        variant = next(v for v in self.variants if v.block_type is block_type)

        def build(*args: P.args, **kwargs: P.kwargs) -> Any:
            if args:
                raise InputError(f"{self.name}: give fields by keyword")
            return self._make(variant, kwargs, exact=False)

        return update_wrapper(build, block_type, assigned=("__doc__",), updated=())

    def make(self, fields: Mapping[str, Any], *, exact: bool = False) -> B:
        """A block from fields by name. Those left out are derived or take their defaults.

        `exact` keeps each value as it is given, where `canonical` would respell it.
        """
        variant = self.variants[-1]
        if self.selector:
            name = self.selector.name
            if name not in fields:
                choices = ", ".join(f"{tag} for {v.name}" for tag, v in self.tagged.items())
                raise InputError(f"{self.name}: {name} is needed ({choices})")
            tag = checked(f"{self.name}: {name}", fields[name], self.selector.maximum)
            variant = self.tagged.get(tag, variant)
        return self._make(variant, fields, exact=exact)

    def variant_of(self, block: object) -> Variant:
        """The variant that a block belongs to."""
        if type(block) not in self._variants:
            kinds = " or ".join(variant.name for variant in self.variants)
            raise InputError(f"{self.name}: expected a {kinds}, got {type(block).__name__}")
        return self._variants[type(block)]

    def resolve_build(self, build: object) -> Any:
        """A build object from one, from None, or from text such as `full` or `conv_depth=2`."""
        if build is None or type(build) is self.build_type:
            return build
        if self.build_type is None:
            raise InputError(f"{self.name} takes no build: none of its rules depends on one")
        if not isinstance(build, str):
            raise InputError(f"{self.name}: build must be its Build or a name, got {build!r}")
        return parse_build(self.name, self.build_type, self.builds, build)

    def _make(self, variant: Variant, fields: Mapping[str, Any], *, exact: bool) -> B:
        values = dict.fromkeys(variant.slots, 0) | variant.block_type._field_defaults
        fields = self._spread(variant, fields)
        for name, value in fields.items():
            if name not in variant.slots:
                raise unknown_name(f"{self.name} {variant.name} field", name, variant.slots)
            values[name] = checked(f"{self.name}: {name}", value, variant.slots[name].maximum)
            if name in self.canonical and not exact:
                values[name] = self.canonical[name](values[name])
        for name, derive in self.derive.items():
            if name in variant.slots and name not in fields:
                values[name] = derive(variant.block_type(**values))
        block: B = variant.block_type(**{name: int(value) for name, value in values.items()})
        self.encode(block, strict=False)
        return block

    def _spread(self, variant: Variant, fields: Mapping[str, Any]) -> Mapping[str, Any]:
        for name, parts in self.split.items():
            if name not in fields or parts[0] not in variant.slots:
                continue
            if any(part in fields for part in parts):
                raise InputError(f"{self.name}: give {name} or {' and '.join(parts)}, not both")
            fields = dict(fields)
            slots = [variant.slots[part] for part in parts]
            width_bits = sum(slot.width_bits for slot in slots)
            value = checked(f"{self.name}: {name}", fields.pop(name), (1 << width_bits) - 1)
            for slot in slots:
                value, fields[slot.name] = divmod(value, slot.maximum + 1)
        return fields

    def _not_a_block(self, raw: Any) -> NoReturn:
        try:
            view = memoryview(raw)
        except TypeError:
            raise InputError(f"{self.name}: expected bytes, got {type(raw).__name__}") from None
        got = view.nbytes if view.contiguous else "a buffer with gaps"
        raise InputError(f"{self.name}: a block is {self.size_bytes} bytes, got {got}")

    def _finish_encoding(
        self, block: Any, raw: bytes | None, strict: bool, build: Any, descriptor: Any
    ) -> bytes:
        variant = self.variant_of(block)
        if raw is None:
            values = zip(variant.slots.values(), block, strict=True)
            plain = block._make(checked(f"{self.name}: {s.name}", v, s.maximum) for s, v in values)
            if set(map(type, block)) != {int}:
                return self.encode(plain, strict=strict, build=build, descriptor=descriptor)
            # Every field fits, which leaves one cause.
            name = self.selector.name if self.selector else ""
            raise InputError(
                f"{self.name}: {name} = {getattr(block, name)} would not decode as {variant.name}"
            )
        if problems := self.problems(block, build=build, descriptor=descriptor):
            raise RefusedError(f"this {self.name} block", problems)
        return raw


def with_build(expression: Expr, build: object, descriptor: object = None) -> Expr:
    """`expression` with the values that `build` and `descriptor` know filled in."""
    names = [*e.inputs_of("build", expression), *e.inputs_of("descriptor", expression)]
    values = {name: context_value(name, build, descriptor) for name in names}
    known = {n: e.const(checked(n, v, e.WORD_MAX)) for n, v in values.items() if v is not None}
    return e.substitute(expression, known) if known else expression


def _levels(levels: Iterable[Level | str]) -> list[Level]:
    names = [levels] if isinstance(levels, str) else list(levels)
    for name in names:
        if name not in tuple(Level):
            raise unknown_name("level", str(name), [level.value for level in Level])
    return [Level(name) for name in names]
