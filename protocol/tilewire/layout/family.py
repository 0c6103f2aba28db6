"""A family: its declarations in one place, and the codec that is derived from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial, update_wrapper
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.expr.source import on_first_use
from tilewire.family_names import FamilyName
from tilewire.layout import declaration
from tilewire.layout.builders import Maker, compile_builder, require_selected
from tilewire.layout.builds import parse_build
from tilewire.layout.codec import compile_decoder, compile_encoder
from tilewire.layout.fields import WORD_BYTES, block_class, checked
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
from tilewire.layout.streams import Framing, as_word_list
from tilewire.layout.values import given_at, unpack, write
from tilewire.layout.variant import Variant

if TYPE_CHECKING:
    from tilewire.expr.arrays import Array
    from tilewire.layout.batch import Batch

B = TypeVar("B", bound=tuple[Any, ...])
B_contra = TypeVar("B_contra", contravariant=True)
T = TypeVar("T")
P = ParamSpec("P")


class _Struct(Protocol):
    """A `construct.Struct`. Construct has no type hints of its own."""

    def parse_stream(self, stream: Any) -> Any: ...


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
        block: A `construct.Struct`, or an annotated NamedTuple. With `select`, the one for every
            value that `variants` lacks; if it is left out, one is made, whose blocks break a rule.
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
        block: type[B] | _Struct | None = None,
        *,
        summary: str = "",
        opcode: int | None = None,
        select: str | None = None,
        variants: Mapping[Any, type[B] | _Struct] = {},
        rules: Rules | None = None,
        operands: Iterable[Operand] = (),
        derive: Mapping[str, Callable[[Any], int]] = {},
        canonical: Mapping[str, Callable[[int], int]] = {},
        split: Mapping[str, Sequence[str]] = {},
        build: type | None = None,
        builds: Mapping[str, Any] = {},
        descriptor: type | None = None,
        headers: Sequence[Header] = (),
        revises: Mapping[Any, Any] = {},
    ):
        self.name, self.summary, self.opcode = name, summary, opcode
        self.base_name, self.revision = FamilyName.parse(name)
        self.derive, self.canonical, self.split = dict(derive), dict(canonical), dict(split)
        self.build_type, self.builds, self.descriptor_type = build, dict(builds), descriptor
        self.headers, self._declared = tuple(headers), block
        classes = declaration.block_classes(name, block, select, variants)
        self.selector, operands = classes.selector, tuple(operands)
        context = context_symbols(build, descriptor)
        self._variants = declaration.variants_of(
            classes, rules or Rules(), operands, revises, context
        )
        self.variants: tuple[Variant, ...] = tuple(self._variants.values())
        self.tagged = {tag: self._variants[kind] for tag, kind in classes.tagged.items()}
        self.framing = Framing(name, self.selector, self.tagged, self.variants[-1])
        self.size_bytes = max(variant.size_bytes for variant in self.variants)
        """The size of a block. If that varies, the size of the largest without its tail."""
        self.is_fixed_size = all(
            v.size_bytes == self.size_bytes and not v.tail for v in self.variants
        )
        self.word_count = -(-self.size_bytes // WORD_BYTES)
        self.rules: tuple[Rule, ...] = tuple(r for v in self.variants for r in v.rules)
        self.words = [e.word(index) for index in range(self.word_count)]
        """The inputs of `verdict`."""
        declaration.require_all_used(name, self.variants, rules or Rules(), operands)
        declaration.require_fields(name, self.variants, (*derive, *canonical), split)

    def __repr__(self) -> str:
        return f"<family {self.name}>"

    @cached_property
    def is_plain(self) -> bool:
        """Whether its blocks are whole words of one number, and all its values are `uint32_t`."""
        return self.is_fixed_size and all(variant.is_plain for variant in self.variants)

    @cached_property
    def is_whole_words(self) -> bool:
        """Whether every block's size is a multiple of four bytes."""
        strides = (variant.tail.stride_bytes for variant in self.variants if variant.tail)
        return not any(n % WORD_BYTES for n in (*strides, *(v.size_bytes for v in self.variants)))

    @cached_property
    def schema(self) -> Any:
        """The Construct schema. Its `parse` and `build` are the reference for the fast codec."""
        if not self.selector and not isinstance(self._declared, type):
            return self._declared
        tagged = {tag: variant.block_type for tag, variant in self.tagged.items()}
        return Schema(tagged, self.variants[-1].block_type, self.selector)

    @cached_property
    def decode_any(self) -> Callable[[bytes | bytearray | memoryview], B]:
        """Decode one block from any bytes of the right length, even if a Const is wrong."""
        arguments = self.tagged, self.variants[-1], self.selector, self.framing.refuse
        return on_first_use("decode", partial(compile_decoder, *arguments))

    @cached_property
    def decode(self) -> Callable[[bytes | bytearray | memoryview], B]:
        """Decode one block. Any bytes of the right length decode, unless a Const is wrong."""
        self.decode_any.__doc__ = Family.decode.__doc__
        if not any(variant.constant_rules for variant in self.variants):
            return self.decode_any

        def decode(raw: bytes | bytearray | memoryview, /) -> B:
            block = self.decode_any(raw)
            rules = self._variants[type(block)].constant_rules
            if wrong := [rule for rule in rules if not rule.evaluate(block, None, None)]:
                problems = [rule.problem(block, None, None) for rule in wrong]
                raise RefusedError(f"this {self.name} block", problems)
            return block

        return decode

    @cached_property
    def encode(self) -> _Encode[B]:
        """Encode one block. Nothing is masked; `strict=False` skips the rules, not the ranges."""
        arguments = self.variants, self.resolve_build, self._encode_slowly
        encode = on_first_use("encode", partial(compile_encoder, *arguments))
        encode.__doc__ = Family.encode.__doc__
        return encode

    def decode_stream(self, buffer: bytes | bytearray | memoryview) -> list[B]:
        """Decode blocks that follow each other, whatever their sizes. No byte may be left over."""
        blocks = []
        for start, raw in self.framing.split(buffer):
            try:
                blocks.append(self.decode(raw))
            except RefusedError as error:
                subject = f"{self.name} block {len(blocks)} at byte {start}"
                raise RefusedError(subject, error.problems) from None
        return blocks

    def encode_stream(
        self, blocks: Iterable[B], *, strict: bool = True, build: object = None
    ) -> bytes:
        """The inverse of `decode_stream`. A refusal gives the index of the first bad block."""
        parts: list[bytes] = []
        for block in blocks:
            try:
                parts.append(self.encode(block, strict=strict, build=build))
            except RefusedError as error:
                raise RefusedError(f"{self.name} block {len(parts)}", error.problems) from None
            except InputError as error:
                raise InputError(f"block {len(parts)}: {error}") from None
        self.framing.require_separable(parts)
        return b"".join(parts)

    def from_words(self, words: Iterable[int]) -> B:
        """Decode one block from its little-endian words, the last of them filled up with zeros."""
        return self.decode(self.framing.from_words(words))

    def to_words(self, block: B) -> list[int]:
        """A block's words, whatever rules it breaks."""
        return as_word_list(self.encode(block, strict=False))

    def from_values(self, values: Mapping[str, int]) -> B:
        """A block from integer values by leaf name. Its other bits, and its tail, are zero."""
        tag = values.get(self.selector.name, 0) if self.selector else 0
        variant, label, given = self.tagged.get(tag, self.variants[-1]), f"{self.name}: ", {}
        for name, value in values.items():
            if (slot := variant.slots.get(name)) is None:
                raise unknown_name(f"{self.name} {variant.name} field", name, variant.slots)
            given[slot] = checked(f"{label}{name}", value, slot.maximum, slot.minimum)
        raw = write(bytearray(variant.size_bytes), given, label)
        return self.decode_any(variant.patched(bytes(raw), {}))

    def changed(self, block: B, values: Mapping[str, int]) -> B:
        """A block with some leaves given integer values that fit and that keep its class."""
        variant = self._variants[type(block)]
        if variant.layout.is_flat:
            changed: B = block._replace(**values)  # type: ignore[attr-defined]
            return changed
        return self.decode_any(variant.patched(self.encode(block, strict=False), values))

    def problems(
        self, block: B, *, build: object = None, descriptor: object = None
    ) -> list[Problem]:
        """Every rule that the block breaks, among those that can be evaluated."""
        try:
            self.encode(block, build=build, descriptor=descriptor)
        except RefusedError as error:
            return list(error.problems)
        return []

    def unevaluated(
        self, block: B, *, build: object = None, descriptor: object = None
    ) -> list[Rule]:
        """The rules that `problems` passes over, as they need more of the build or descriptor."""
        build = self.resolve_build(build)
        return [r for r in self.variant_of(block).rules if not r.can_evaluate(build, descriptor)]

    def regions(self, block: B, *, build: object = None, descriptor: object = None) -> list[Region]:
        """The memory that each of the block's operands covers."""
        build = self.resolve_build(build)
        block = self.make(block, exact=True) if isinstance(block, Mapping) else block
        found = (item.region(block, build, descriptor) for item in self.variant_of(block).operands)
        return [region for region in found if region]

    def decode_many(self, buffer: Any) -> dict[str, "Array"]:
        """A column for each leaf, with 0 where a block's class lacks it."""
        words = self._batch.words_of(buffer)
        if (at := self._batch.first_wrong_constant(words)) is not None:
            raw = words[at].tobytes()[: self.size_bytes]
            raise RefusedError(f"{self.name} block {at}", self.problems(self.decode_any(raw)))
        return self._batch.decode(words)

    def encode_many(
        self, columns: Mapping[str, Any], *, strict: bool = True, build: object = None
    ) -> bytes:
        """The inverse of `decode_many`. A refusal gives the index of the first bad block."""
        judged = {v: self._holds(v, Level, build) if strict else e.TRUE for v in self.variants}
        data, at = self._batch.encode(columns, judged)
        if at is not None:
            block = self.decode_any(data[at * self.size_bytes : (at + 1) * self.size_bytes])
            raise RefusedError(f"{self.name} block {at}", self.problems(block, build=build))
        return data

    def accepts_many(
        self, buffer: Any, *, build: object = None, levels: Iterable[Level | str] | None = None
    ) -> "Array":
        """For each block, whether the rules of `levels` hold. By default, the header's verdict."""
        words = self._batch.words_of(buffer)
        return self._batch.evaluate(self.verdict(build=build, levels=levels), words)

    @cached_property
    def _batch(self) -> "Batch":
        from tilewire.layout.batch import Batch

        if not self.is_fixed_size:
            raise InputError(
                f"{self.name}: its blocks differ in size, so they have no columns; "
                "use decode_stream and encode_stream"
            )
        return Batch(self.name, self.variants, self.size_bytes)

    @cached_property
    def verdict_levels(self) -> tuple[Level, ...]:
        """The header level; if the header has no predicate, the first level that has rules."""
        used = {rule.level for rule in self.rules}
        return tuple([level for level in Level if level in used][:1])

    def verdict(self, *, build: object = None, levels: Iterable[Level | str] | None = None) -> Expr:
        """Whether the rules of `levels` that can be evaluated hold, as an expression on `words`."""
        chosen = self.verdict_levels if levels is None else _levels(levels)
        accepted = e.FALSE
        for variant in self.variants:
            holds = e.all_of([variant.selected, self._holds(variant, chosen, build)])
            accepted = e.either(accepted, _on_words(variant, holds, self.word_count))
        return accepted

    def _holds(self, variant: Variant, levels: Iterable[Level], build: object) -> Expr:
        build, chosen = self.resolve_build(build), set(levels)
        rules = [r for r in variant.rules if r.level in chosen and r.can_evaluate(build, None)]
        return with_build(e.all_of(rule.expr for rule in rules), build)

    @overload
    def builder(self, block_type: Callable[P, T]) -> Callable[P, T]: ...
    @overload
    def builder(self, block_type: object) -> Callable[..., Any]: ...
    def builder(self, block_type: Any) -> Callable[..., Any]:
        """`make` for one block class or Struct, with a class's signature for editors and mypy."""
        if (kind := block_class(block_type)) not in self._variants:
            raise InputError(f"{self.name}: {kind!r} is none of its block classes")
        build = on_first_use("build", partial(compile_builder, self._makers[kind]))
        return update_wrapper(build, kind, assigned=("__doc__",), updated=())

    def make(self, fields: Mapping[str, Any], *, exact: bool = False) -> B:
        """A block from fields by name. Those left out are derived or take their defaults.

        A nested struct is a mapping and an array a list; or name a leaf, as in `hdr.slots[2]`.
        `exact` keeps each value as it is given, where `canonical` would respell it.
        """
        block: B = self._makers[self._variant_for(fields).block_type].make(fields, exact=exact)
        return block

    def variant_of(self, block: object) -> Variant:
        """The variant that a block belongs to."""
        if type(block) not in self._variants:
            if isinstance(block, Mapping) and not isinstance(
                self.variants[0].layout.declared, dict
            ):
                return self._variant_for(block)  # what Construct builds from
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

    @cached_property
    def _makers(self) -> dict[type, Maker]:
        options = self.derive, self.canonical, self.split
        tags = {v: [t for t, picked in self.tagged.items() if picked is v] for v in self.variants}
        return {v.block_type: Maker(self.name, v, self.selector, tags[v], *options) for v in tags}

    def _variant_for(self, fields: Mapping[str, Any]) -> Variant:
        if (slot := self.selector) is None:
            return self.variants[0]
        if (value := given_at(fields, slot)) is None:
            choices = ", ".join(f"{tag} for {v.name}" for tag, v in self.tagged.items())
            raise InputError(f"{self.name}: {slot.name} is needed ({choices})")
        tag = slot.to_integer(f"{self.name}: {slot.name}", value)
        return self.tagged.get(tag, self.variants[-1])

    def _encode_slowly(self, given: Any, strict: bool, build: Any, descriptor: Any) -> bytes:
        variant = self.variant_of(given)
        raw = variant.pack(given, f"{self.name}: ")
        block = self.decode_any(raw) if self.framing.variant(raw) is variant else None
        if block is None:
            block = unpack(variant.shape, raw)
            require_selected(self.name, variant, self.selector, block)
        if strict:
            context = self.resolve_build(build), descriptor
            rules = (rule for rule in variant.rules if rule.can_evaluate(*context))
            if broken := [rule for rule in rules if not rule.evaluate(block, *context)]:
                problems = [rule.problem(block, *context) for rule in broken]
                raise RefusedError(f"this {self.name} block", problems)
        return raw


@lru_cache(maxsize=1024)
def _on_words(variant: Variant, holds: Expr, word_count: int) -> Expr:
    return variant.on_words(e.simplified(holds), [e.word(index) for index in range(word_count)])


def with_build(expression: Expr, build: object, descriptor: object = None) -> Expr:
    """`expression` with the values that `build` and `descriptor` know filled in."""
    known = {}
    for variable in (v for v in e.variables(expression) if v.name.owner in ("build", "descriptor")):
        if (value := context_value(variable.name, build, descriptor)) is not None:
            known[variable.name] = e.const(
                checked(variable.name, value, variable.bound, variable.low)
            )
    return e.substitute(expression, known) if known else expression


def _levels(levels: Iterable[Level | str]) -> list[Level]:
    names = [levels] if isinstance(levels, str) else list(levels)
    for name in names:
        if name not in tuple(Level):
            raise unknown_name("level", str(name), [level.value for level in Level])
    return [Level(name) for name in names]
