"""Generates providers that decode and encode by copying a block's bytes over a real C struct."""

from collections.abc import Iterator, Sequence

from tilewire.layout.fields import Slot
from tilewire.layout.shapes import path_name
from tilewire.layout.variant import Variant
from tilewire_conformance.testees.providers import (
    ProviderEntry,
    Role,
    c_provider,
    c_unless_selected,
)
from tilewire_headers.check.struct_compare import StructComparison
from tilewire_headers.check.struct_links import MemberLink
from tilewire_headers.check.struct_members import WireScalar, wire_bits
from tilewire_headers.generate.expressions import CPrinter
from tilewire_headers.reader.types import CRecord


def loading(record: CRecord, word_count: int) -> str:
    """Statements that declare `block` and copy the words over it."""
    size = min(record.size_bytes or 0, 4 * word_count)
    return f"static {record} block; __builtin_memcpy((void *)&block, words, {size}); "


def struct_providers(
    comparison: StructComparison, variant: Variant, symbol: str, configuration: str
) -> Iterator[tuple[str, str]]:
    """The symbol and the definition of a decoder and of an encoder for one block class."""
    family, record, word_count = comparison.family, comparison.record, -(-variant.size_bytes // 4)
    links = [item for item in comparison.links(variant) if item.slots[0].name in variant.slots]
    slots = [slot for item in links for slot in item.slots]
    if not slots:
        return
    words: dict[str, str] = {word.name: word.name for word in family.words}
    takes = CPrinter("", words).print(variant.on_words(variant.selected, family.words))
    values = [entry for item in links for entry in _values(item)]
    prologue = [loading(record, word_count)]
    yield (
        symbol,
        c_provider(
            symbol,
            family,
            values,
            prologue=prologue,
            takes=takes,
            has_tail=bool(variant.tail),
            word_count=word_count,
            configuration=configuration,
        ),
    )
    fields = {slot.name: f"fields[{index}]" for index, slot in enumerate(slots)}
    if family.selector and family.selector.name not in fields:
        return
    size = min(record.size_bytes or 0, 4 * word_count + 4)  # one word too many shows that it grew
    size = min(size, variant.size_bytes) if variant.tail else size
    body = [
        # A C assignment masks. Whether a value is refused is not the struct's to answer.
        "if (strict || canonical) return TESTEE_NOT_MINE;",
        *(
            f"if ({out_of_range(slot, fields[slot.name])}) return TESTEE_NOT_MINE;"
            for slot in slots
        ),
        c_unless_selected(variant, fields),
        f"static {record} block; __builtin_memset((void *)&block, 0, sizeof block);",
        *(line for item in links for line in _stores(item, [fields[s.name] for s in item.slots])),
        f"words[{(size - 1) // 4}] = 0; __builtin_memcpy(words, (void *)&block, {size});",
        "return TESTEE_ENCODED;",
    ]
    entries = [ProviderEntry(Role.FIELD.of_type(slot.type), slot.name, "break;") for slot in slots]
    symbol, word_count = f"{symbol}_encoder", -(-size // 4)
    yield (
        symbol,
        c_provider(
            symbol, family, entries, encode=body, word_count=word_count, configuration=configuration
        ),
    )


def out_of_range(slot: Slot, value: str) -> str:
    """A C condition: that a sign-extended `uint64_t` does not fit in a field."""
    return f"{value} + {-slot.minimum}ull > {slot.maximum - slot.minimum}ull"


def _member(leaf: WireScalar) -> str:
    if leaf.kind == "byte":
        return f"((unsigned char *)&block.{path_name(leaf.path[:-1])})[{leaf.path[-1]}]"
    return f"block.{leaf.name}"


def _swapped(leaf: WireScalar, value: str) -> str:
    """Wrap a C expression in a byte swap if the member has a type such as `__be32`."""
    if not leaf.is_swapped_by_code or leaf.width_bits == 8:
        return value
    kind = f"{'' if leaf.signed else 'u'}int{leaf.width_bits}_t"
    return f"({kind})__builtin_bswap{leaf.width_bits}({value})"


def _read(leaf: WireScalar) -> str:
    if leaf.kind in ("float", "bits"):
        bits = f"testee_bits((const void *)&{_member(leaf)}, {leaf.width_bits // 8})"
        extend = f"(uint64_t)(int{leaf.width_bits}_t)" if leaf.signed else ""
        return extend + _swapped(leaf, bits)
    return f"(uint64_t){_swapped(leaf, _member(leaf))}"


def _write(leaf: WireScalar, value: str) -> str:
    """A statement that stores a value. A zero leaves alone what another arm of a union stored."""
    store = f"TESTEE_SET({_member(leaf)}, value);"
    if leaf.kind in ("float", "bits"):
        store = f"__builtin_memcpy((void *)&{_member(leaf)}, &value, {leaf.width_bits // 8});"
    return f"{{ const uint64_t value = {_swapped(leaf, f'({value})')}; if (value) {store} }}"


def _shifts(whole: WireScalar | Slot, parts: Sequence[WireScalar | Slot]) -> list[int]:
    """The bit at which each part starts within the whole's value, or 0 if it lies outside."""
    bits = wire_bits(whole)
    return [bits.index(first) if (first := wire_bits(part)[0]) in bits else 0 for part in parts]


def _values(item: MemberLink) -> Iterator[ProviderEntry]:
    """The entries that read a link's schema fields from its C members."""
    leaf = item.leaves[0]
    value = _read(leaf)
    if len(item.leaves) > 1:
        parts = zip(item.leaves, _shifts(item.slots[0], item.leaves), strict=True)
        value = "(" + " | ".join(f"({_read(part)} & 255u) << {at}" for part, at in parts) + ")"
    for slot, shift in zip(item.slots, _shifts(leaf, item.slots), strict=True):
        code, signed = value, leaf.signed
        if item.is_split or len(item.leaves) > 1:
            # Raising the field to the top, and lowering it again, cuts and extends it.
            spare, signed = 64 - slot.width_bits, slot.signed
            raised = f"{value} >> {shift if item.is_split else 0} << {spare}"
            code = f"({'' if signed else 'u'}int64_t)({raised}) >> {spare}"
        code = f"({code}) != 0" if slot.kind == "flag" else code
        yield ProviderEntry(
            Role.VALUE | Role.SIGNED if signed else Role.VALUE, slot.name, f"return {code};"
        )


def _stores(item: MemberLink, fields: Sequence[str]) -> Iterator[str]:
    """The C statements that store a link's schema fields into its C members."""
    if len(item.leaves) > 1:
        for leaf, shift in zip(item.leaves, _shifts(item.slots[0], item.leaves), strict=True):
            yield _write(leaf, f"{fields[0]} >> {shift} & 255u")
    elif item.is_split:
        parts = zip(fields, item.slots, _shifts(item.leaves[0], item.slots), strict=True)
        masked = (f"({f} & {(1 << slot.width_bits) - 1}ull) << {at}" for f, slot, at in parts)
        yield _write(item.leaves[0], " | ".join(masked))
    else:
        yield _write(item.leaves[0], fields[0])
