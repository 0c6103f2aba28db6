"""`Family`: one kind of block, with everything that is derived from its declaration.

Single blocks and streams are handled by the base class. This module adds `make`, the batch calls
and the verdict.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, update_wrapper
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from tilewire.errors import InputError, unknown_name
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.expr.source import on_first_use
from tilewire.family_names import FamilyName
from tilewire.layout import declaration
from tilewire.layout.construct_schema import Schema
from tilewire.layout.family_codec import FamilyCodec
from tilewire.layout.fields import block_class, checked
from tilewire.layout.header import Header
from tilewire.layout.making import Maker
from tilewire.layout.operands import Operand, Region
from tilewire.layout.rules import (
    Level,
    RefusedError,
    Rule,
    Rules,
    context_symbols,
    context_value,
)
from tilewire.layout.variant import Variant

if TYPE_CHECKING:
    from tilewire.expr.arrays import Array
    from tilewire.layout.batch import Batch

B = TypeVar("B", bound=tuple[Any, ...])
T = TypeVar("T")
P = ParamSpec("P")


class _Struct(Protocol):
    """A `construct.Struct`. Construct has no type hints of its own."""

    def parse_stream(self, stream: Any) -> Any: ...


class Family(FamilyCodec[B]):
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
        self.summary, self.opcode, self.descriptor_type = summary, opcode, descriptor
        self.base_name, self.revision = FamilyName.parse(name)
        self.derive, self.canonical, self.split = dict(derive), dict(canonical), dict(split)
        self.headers, self._declared = tuple(headers), block
        classes = declaration.block_classes(name, block, select, variants)
        operands, context = tuple(operands), context_symbols(build, descriptor)
        declared = (rules or Rules()).taken()
        traced = declaration.variants_of(classes, declared, operands, revises, context)
        super().__init__(name, classes, traced, build, builds)
        self.rules: tuple[Rule, ...] = tuple(r for v in self.variants for r in v.rules)
        self.words = [e.word(index) for index in range(self.word_count)]
        """The expression inputs for the block's 32-bit words, which `verdict` reads."""
        declaration.require_all_used(name, self.variants, declared, operands)
        declaration.require_fields(name, self.variants, (*derive, *canonical), split)

    def __repr__(self) -> str:
        return f"<family {self.name}>"

    @cached_property
    def is_plain(self) -> bool:
        """Whether its blocks have one size and a plain layout, and it computes in `uint32_t`."""
        return self.is_fixed_size and all(variant.is_plain for variant in self.variants)

    @cached_property
    def schema(self) -> Any:
        """The Construct schema. Its `parse` and `build` are the reference for the fast codec.

        A family that was declared with one Struct gives that same Struct, whose `parse` ignores
        trailing bytes. Any other schema's `parse` refuses them, as `decode` always does.
        """
        if not self.selector and not isinstance(self._declared, type):
            return self._declared
        tagged = {tag: variant.block_type for tag, variant in self.tagged.items()}
        return Schema(tagged, self.variants[-1].block_type, self.selector)

    def unevaluated(
        self, block: B, *, build: object = None, descriptor: object = None
    ) -> list[Rule]:
        """The rules that `problems` skips because a build or descriptor value is missing."""
        build = self.resolve_build(build)
        return [r for r in self.variant_of(block).rules if not r.can_evaluate(build, descriptor)]

    def regions(self, block: B, *, build: object = None, descriptor: object = None) -> list[Region]:
        """The memory that each of the block's operands covers."""
        build = self.resolve_build(build)
        block = self.make(block, exact=True) if isinstance(block, Mapping) else block
        found = (item.region(block, build, descriptor) for item in self.variant_of(block).operands)
        return [region for region in found if region]

    def decode_many(self, buffer: Any) -> dict[str, "Array"]:
        """Decode a buffer of blocks into one array for each leaf, by the leaf's name.

        An array is `uint32` unless its leaf is signed, wider, a float or a flag. It holds 0 for a
        block whose class lacks that leaf.
        """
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
        """For each block, whether the rules of `levels` hold.

        By default only the header's rules count, or those of the first level that has any. Pass
        `levels=Level` for all rules.
        """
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
        """The default levels of `verdict`: the first one that has rules, usually `header`."""
        used = {rule.level for rule in self.rules}
        return next(((level,) for level in Level if level in used), ())

    def verdict(self, *, build: object = None, levels: Iterable[Level | str] | None = None) -> Expr:
        """The condition on `words` under which the rules of `levels` hold.

        Rules that need the descriptor, or a value that `build` lacks, are left out.
        """
        chosen = self.verdict_levels if levels is None else _levels(levels)
        accepted = []
        for variant in self.variants:
            holds = e.all_of([variant.selected, self._holds(variant, chosen, build)])
            accepted.append(_on_words(variant, holds, self.word_count))
        return e.any_of(accepted)

    def _holds(self, variant: Variant, levels: Iterable[Level], build: object) -> Expr:
        build, chosen = self.resolve_build(build), set(levels)
        rules = [r for r in variant.rules if r.level in chosen and r.can_evaluate(build, None)]
        return with_build(e.all_of(rule.expr for rule in rules), build)

    @overload
    def builder(self, block_type: Callable[P, T]) -> Callable[P, T]: ...
    @overload
    def builder(self, block_type: object) -> Callable[..., Any]: ...
    def builder(self, block_type: Any) -> Callable[..., Any]:
        """A function that makes blocks of one class from keyword arguments, as `make` does.

        For an annotated class it has that class's signature, so editors and mypy know the fields.
        """
        if (kind := block_class(block_type)) not in self._variants:
            raise InputError(f"{self.name}: {kind!r} is none of its block classes")

        def compiled() -> object:
            from tilewire.layout.builders import compile_builder

            return compile_builder(self._makers[kind])

        return update_wrapper(
            on_first_use("build", compiled), kind, assigned=("__doc__",), updated=()
        )

    def make(self, fields: Mapping[str, Any], *, exact: bool = False) -> B:
        """A block from fields by name. Those left out are derived or take their defaults.

        Give a nested struct as a mapping and an array as a list, or name an inner part, as in
        `hdr.slots[2]`. With `exact`, values are kept as given and the `canonical` functions are not
        applied.
        """
        if not isinstance(fields, Mapping):
            raise InputError(
                f"{self.name}: make takes a mapping of fields by name, got {type(fields).__name__}"
            )
        block: B = self._makers[self._variant_for(fields).block_type].make(fields, exact=exact)
        return block

    @cached_property
    def _makers(self) -> dict[type, Maker]:
        options = self.derive, self.canonical, self.split
        tags: dict[Variant, list[int]] = {variant: [] for variant in self.variants}
        for tag, variant in self.tagged.items():
            tags[variant].append(tag)
        return {v.block_type: Maker(self.name, v, self.selector, tags[v], *options) for v in tags}


@lru_cache(maxsize=1024)
def _on_words(variant: Variant, holds: Expr, word_count: int) -> Expr:
    return variant.on_words(e.simplified(holds), [e.word(index) for index in range(word_count)])


def with_build(expression: Expr, build: object, descriptor: object = None) -> Expr:
    """`expression` with the values that `build` and `descriptor` know filled in."""
    known = {}
    for variable in e.variables(expression):
        if variable.name.owner not in ("build", "descriptor"):
            continue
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
