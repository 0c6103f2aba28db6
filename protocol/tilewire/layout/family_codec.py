"""The base class of `Family`, which encodes and decodes single blocks and streams of them."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from tilewire.errors import InputError, unknown_name
from tilewire.expr.source import on_first_use
from tilewire.layout import declaration
from tilewire.layout.builds import parse_build
from tilewire.layout.fields import WORD_BYTES, checked
from tilewire.layout.making import require_selected
from tilewire.layout.rules import Problem, RefusedError
from tilewire.layout.streams import Framing, as_word_list
from tilewire.layout.values import given_at, unpack, write
from tilewire.layout.variant import Variant

B = TypeVar("B", bound=tuple[Any, ...])
B_contra = TypeVar("B_contra", contravariant=True)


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


class FamilyCodec(Generic[B]):
    """A family's variants with their codec. `encode` and `decode` are compiled on first use."""

    def __init__(
        self,
        name: str,
        classes: declaration.BlockClasses,
        variants: Mapping[type, Variant],
        build: type | None,
        builds: Mapping[str, Any],
    ):
        self.name, self.selector, self._variants = name, classes.selector, variants
        self.build_type, self.builds = build, dict(builds)
        self.variants: tuple[Variant, ...] = tuple(self._variants.values())
        self.tagged = {tag: self._variants[kind] for tag, kind in classes.tagged.items()}
        self.framing = Framing(name, self.selector, self.tagged, self.variants[-1])
        self.size_bytes = max(variant.size_bytes for variant in self.variants)
        """The size of a block. If that varies, the size of the largest without its tail."""
        self.is_fixed_size = all(
            v.size_bytes == self.size_bytes and not v.tail for v in self.variants
        )
        self.word_count = -(-self.size_bytes // WORD_BYTES)

    @cached_property
    def is_whole_words(self) -> bool:
        """Whether every block's size is a multiple of four bytes."""
        strides = (variant.tail.stride_bytes for variant in self.variants if variant.tail)
        return not any(n % WORD_BYTES for n in (*strides, *(v.size_bytes for v in self.variants)))

    @cached_property
    def decode_any(self) -> Callable[[bytes | bytearray | memoryview], B]:
        """Decode one block from any bytes of the right length, even if a Const is wrong."""

        def compiled() -> object:
            from tilewire.layout.codec import compile_decoder

            return compile_decoder(
                self.tagged, self.variants[-1], self.selector, self.framing.refuse
            )

        return on_first_use("decode", compiled, "raw, /", "raw")

    @cached_property
    def decode(self) -> Callable[[bytes | bytearray | memoryview], B]:
        """Decode one block. Any bytes of the right length decode, unless a Const is wrong."""
        self.decode_any.__doc__ = FamilyCodec.decode.__doc__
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
        """Encode one block.

        `strict=False` skips the rules, but a value must still fit its field.
        """

        def compiled() -> object:
            from tilewire.layout.codec import compile_encoder

            return compile_encoder(self.variants, self.resolve_build, self._encode_slowly)

        parameters = "block, /, *, strict=True, build=None, descriptor=None"
        arguments = "block, strict=strict, build=build, descriptor=descriptor"
        encode = on_first_use("encode", compiled, parameters, arguments)
        encode.__doc__ = FamilyCodec.encode.__doc__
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
        """Decode one block from its little-endian words.

        Bytes past the block's end must be zero.
        """
        return self.decode(self.framing.from_words(words))

    def to_words(self, block: B) -> list[int]:
        """A block as little-endian 32-bit words, without judging its rules."""
        return as_word_list(self.encode(block, strict=False))

    def from_values(self, values: Mapping[str, int]) -> B:
        """A block from integer values by leaf name. Its other bits and its tail are zero."""
        tag = values.get(self.selector.name, 0) if self.selector else 0
        variant, label, given = self.tagged.get(tag, self.variants[-1]), f"{self.name}: ", {}
        for name, value in values.items():
            if (slot := variant.slots.get(name)) is None:
                raise unknown_name(f"{self.name} {variant.name} field", name, variant.slots)
            given[slot] = checked(f"{label}{name}", value, slot.maximum, slot.minimum)
        raw = write(bytearray(variant.size_bytes), given, label)
        return self.decode_any(variant.patched(bytes(raw), {}))

    def changed(self, block: B, values: Mapping[str, int]) -> B:
        """A copy of a block with new integer values for some leaves.

        The values must fit, and must not select another class.
        """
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

    def variant_of(self, block: object) -> Variant:
        """The variant that a block belongs to."""
        if type(block) not in self._variants:
            if isinstance(block, Mapping) and not self.variants[0].layout.is_annotated:
                return self._variant_for(block)  # Construct builds from a mapping, so we do too
            kinds = " or ".join(variant.name for variant in self.variants)
            raise InputError(f"{self.name}: expected a {kinds}, got {type(block).__name__}")
        return self._variants[type(block)]

    def resolve_build(self, build: object) -> Any:
        """Turn a `build` argument into a build object or None. Text such as `depth=2` is parsed."""
        if build is None or type(build) is self.build_type:
            return build
        if self.build_type is None:
            raise InputError(f"{self.name} takes no build: none of its rules depends on one")
        if not isinstance(build, str):
            raise InputError(f"{self.name}: build must be its Build or a name, got {build!r}")
        return parse_build(self.name, self.build_type, self.builds, build)

    def _variant_for(self, fields: Mapping[str, Any]) -> Variant:
        if (slot := self.selector) is None:
            return self.variants[0]
        if (value := given_at(fields, slot)) is None:
            choices = ", ".join(f"{tag} for {v.name}" for tag, v in self.tagged.items())
            raise InputError(f"{self.name}: {slot.name} is needed ({choices})")
        tag = slot.to_integer(f"{self.name}: {slot.name}", value)
        return self.tagged.get(tag, self.variants[-1])

    def _encode_slowly(self, given: Any, strict: bool, build: Any, descriptor: Any) -> bytes:
        """Encode leaf by leaf, and raise the errors that the compiled encoder leaves to us."""
        variant = self.variant_of(given)
        raw = variant.pack(given, f"{self.name}: ")
        if self.framing.variant(raw) is variant:
            block = self.decode_any(raw)
        else:
            block = unpack(variant.root, raw)
            require_selected(self.name, variant, self.selector, block)
        if strict:
            context = self.resolve_build(build), descriptor
            rules = (rule for rule in variant.rules if rule.can_evaluate(*context))
            if broken := [rule for rule in rules if not rule.evaluate(block, *context)]:
                problems = [rule.problem(block, *context) for rule in broken]
                raise RefusedError(f"this {self.name} block", problems)
        return raw
