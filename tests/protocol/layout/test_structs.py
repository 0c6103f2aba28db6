"""A family from a plain Struct: its codecs equal Construct's own parse and build."""

import pickle
from typing import Annotated, Any, NamedTuple

import construct as c
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.protocol.layout.schemas import Drawing, blocks, comparable
from tilewire import InputError, SchemaError
from tilewire.expr import nodes as e
from tilewire.layout import Family, Field, RefusedError, Rules
from tilewire.layout.values import unpack


def some_bytes(data, size):
    """Noise, with enough zeros that a Const is often right."""
    noise, zeroed = (data.draw(st.binary(min_size=size, max_size=size)) for _ in range(2))
    threshold = data.draw(st.sampled_from([0, 128, 224]))
    return bytes(0 if mark < threshold else byte for byte, mark in zip(noise, zeroed, strict=True))


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (c.ConstructError, InputError):
        return "refused"


def no_fallback(family):
    """The family's compiled encoder alone."""
    family._encode_slowly = lambda *_: pytest.fail("the compiled encoder gave up")
    return family.encode


@settings(max_examples=50)
@given(blocks(), st.data())
def test_decode_and_encode_equal_construct(schema, data):
    family = Family("x", schema)
    encode = no_fallback(Family("x", schema))
    assert family.schema is schema
    assert family.size_bytes == schema.sizeof()
    for _ in range(4):
        raw = some_bytes(data, family.size_bytes)
        parsed, block = outcome(schema.parse, raw), outcome(family.decode, raw)
        assert comparable(block) == comparable(parsed)
        if block != "refused":
            assert encode(block) == family.encode(parsed) == schema.build(parsed)
            assert comparable(family.make(parsed)) == comparable(block)
    assert outcome(family.decode, raw[:-1]) == outcome(family.decode, raw + b"0") == "refused"


@settings(max_examples=30)
@given(st.data())
def test_an_annotated_class_equals_its_construct_schema(data):
    drawing, types = Drawing(data.draw, with_unions=False), []
    for _ in range(drawing.number(1, 3)):
        low, middle = drawing.number(1, 7), drawing.pick([c.Int16sl, c.Int64ul, c.BitsInteger(24)])
        run = [c.BitsInteger(low, signed=True), middle, c.Enum(c.BitsInteger(8 - low), one=1)]
        types += drawing.pick([[drawing.member(1)], run])
    fields = [(f"f{n}", Annotated[Any, kind]) for n, kind in enumerate([*types, c.Int16ub])]
    family = Family("x", NamedTuple("Block", fields))
    for _ in range(3):
        raw = some_bytes(data, family.size_bytes)
        parsed, block = outcome(family.schema.parse, raw), outcome(family.decode, raw)
        assert comparable(block) == comparable(parsed)
        if block != "refused":
            assert family.encode(block) == family.schema.build(parsed) == family.schema.build(block)


def replaced(value, path, item):
    """A copy of a block or of a Container, with one leaf changed."""
    if not path:
        return item
    step, *rest = path
    if isinstance(step, int):
        items = list(value)
        items[step] = replaced(items[step], rest, item)
        return items
    if not isinstance(value, dict):
        fields = dict(zip(value._fields, value, strict=True))
        return value._make((fields | {step: replaced(fields[step], rest, item)}).values())
    if step not in value:
        step, rest = "_anonymous0", path
    return {key: value[key] for key in value} | {step: replaced(value[step], rest, item)}


@settings(max_examples=30)
@given(blocks(), st.data())
def test_a_value_is_refused_just_when_construct_refuses_it(schema, data):
    family, raw = Family("x", schema), bytes(schema.sizeof())
    block, parsed = family.decode(raw), schema.parse(raw)
    # Construct takes anything for a Flag, and no list for Bytes.
    slots = [s for s in family.variants[0].slots.values() if s.kind != "flag"]
    slots = [s for s in slots if s.construct is not c.Int8ul or s.name == "n"]
    slot = data.draw(st.sampled_from([s for s in slots if "const_at_" not in s.name]))
    edges = [slot.minimum - 1, slot.minimum, slot.maximum, slot.maximum + 1]
    for value in (*edges, 1.5, 1e300, None, "zero", "one", b"1", True):
        expected = outcome(schema.build, replaced(parsed, slot.path, value))
        assert outcome(family.encode, replaced(block, slot.path, value)) == expected, value


@settings(max_examples=30)
@given(blocks(with_unions=True), st.data())
def test_every_arm_of_a_union_decodes_and_survives(schema, data):
    family = Family("x", schema)
    for _ in range(3):
        raw = some_bytes(data, family.size_bytes)
        block = outcome(family.decode, raw)
        assert comparable(block) == comparable(outcome(schema.parse, raw))
        if block != "refused":
            assert comparable(schema.parse(family.encode(block))) == comparable(block)


@settings(max_examples=25)
@given(blocks(with_unions=True), st.data())
def test_words_and_columns_equal_single_blocks(schema, data):
    family = Family("x", schema)
    (variant,) = family.variants
    constants = {n: slot.constant for n, slot in variant.slots.items() if slot.constant is not None}
    raws = [variant.patched(some_bytes(data, family.size_bytes), constants) for _ in range(3)]
    columns = family.decode_many(b"".join(raws))
    words = {
        word.name: int.from_bytes(raws[1][4 * n : 4 * n + 4], "little")
        for n, word in enumerate(family.words)
    }
    block = family.decode(raws[1])
    assert comparable(unpack(variant.root, raws[1])) == comparable(block)
    for name, slot in variant.slots.items():
        assert comparable(columns[name][1].item()) == comparable(slot.variable.name.of(block))
        assert e.evaluate(slot.value(family.words), words) == slot.extract(raws[1])
    again = family.decode_stream(family.encode_many(columns))
    assert comparable(again) == comparable([family.decode(raw) for raw in raws])


@settings(max_examples=25)
@given(blocks(with_tail=True), st.data())
def test_a_stream_of_counted_tails_equals_construct(schema, data):
    family, raws = Family("x", schema), []
    (variant,) = family.variants
    for count in (2, 0, 1, 3):
        raw = bytearray(variant.size_bytes)
        variant.slots["n"].insert(raw, count)
        raw = bytes(raw) + some_bytes(data, 4 * variant.tail.stride_bytes)
        parsed = outcome(schema.parse, raw)
        if parsed == "refused":
            assert outcome(family.decode, raw) == "refused"
            continue
        raws.append(schema.build(parsed))
        assert comparable(family.decode(raw[: len(raws[-1])])) == comparable(parsed)
        uncounted = {key: parsed[key] for key in parsed if key != "n"}
        assert family.encode(family.make(uncounted)) == raws[-1]
    stream = b"".join(raws)
    decoded = family.decode_stream(stream)
    assert comparable(decoded) == comparable(c.GreedyRange(schema).parse(stream))
    assert family.encode_stream(decoded) == stream
    with pytest.raises(InputError, match=f"block {len(raws) - 1} at byte .* is cut short"):
        family.decode_stream(stream[:-1])


@pytest.mark.parametrize(
    ("member", "cause"),
    [
        (c.VarInt, r"x\.in\.a: Construct's VarInt"),
        (c.CString("ascii"), "StringEncoded.*Bytes"),
        (c.Switch(c.this.n, {}), "Switch.*select="),
        (c.If(c.this.n, c.Byte), "IfThenElse"),
        (c.Pointer(0, c.Byte), "Pointer"),
        (c.Computed(1), "Computed"),
        (c.PrefixedArray(c.Byte, c.Byte), "PrefixedArray"),
        (c.FlagsEnum(c.Byte, a=1), "FlagsEnum"),
        (c.OneOf(c.Byte, [1]), "ExprValidator"),
        (c.Bytes(c.this.n), "last member of the whole block"),
        (c.GreedyRange(c.Byte), "last member of the whole block"),
        (c.Rebuild(c.Byte, 1), "Rebuild"),
        (c.Int32un, "native byte order"),
        (c.BytesInteger(16), "1 to 64 bits"),
        (c.Nibble, "inside a BitStruct"),
        (c.BitStruct("b" / c.Nibble), "has 4 bits"),
        (c.BitStruct("b" / c.Int8ul[8]), "use BitsInteger"),
        (c.BitsSwapped(c.BitStruct("b" / c.Octet)), "Transformed"),
        (c.ByteSwapped(c.Struct("b" / c.Int16ul)), "ByteSwapped"),
        (c.Union(0, "b" / c.Byte, "c" / c.Int16ul), "widest arm"),
        (c.Padded(1, c.Int16ul), "padded to 1"),
        (c.Padding(1, b"x"), "zeros"),
        (c.Const(256, c.Byte), "outside 0..255"),
        (c.Struct(c.Byte), "needs a name"),
        (c.Struct("b" / c.Byte, "b" / c.Byte), "two members called b"),
        (c.Struct("b c" / c.Byte), "cannot be a field's name"),
        (c.Byte * print, "parsing hook"),
        (c.Bytes(1 << 40), "at most 262,144 leaves"),
        (c.Byte[1000][1000], "at most 262,144 leaves"),
        (c.Byte * Field(2, ""), "declared at word 2"),
    ],
)
def test_anything_else_is_refused_by_name(member, cause):
    with pytest.raises(SchemaError, match=cause):
        Family("x", c.Struct("n" / c.Byte, "in" / c.Struct("a" / member)))


ENTRY = c.Struct(
    "op" / c.Enum(c.Int8ul, read=1, write=2),
    "from" / c.Int16sb,
    "_anonymous0" / c.Union(1, "small" / c.Int8ul, "address" / c.Int64ul * Field(kind="address")),
    "tag" / c.Bytes(2),
    "spare" / c.Int8ul[300] * Field(kind="reserved"),
)


def test_rules_read_nested_signed_and_named_values():
    rules = Rules()

    @rules.device("")
    def reads_go_forward(b) -> bool:
        """A read starts at or after 0, or is tagged."""
        return b.op != "read" or b.from_ >= 0 or b.tag == b"OK"

    @rules.device("")
    def is_below_8_gib(b: ENTRY) -> bool:
        """It fits the memory."""
        return b.address + b["from"] < 1 << 33

    family = Family("entry", ENTRY, rules=rules)
    for fields, broken in (
        ({"op": "read", "from": -1, "address": 1}, ["reads-go-forward"]),
        ({"op": "read", "from": -1, "address": 1 << 33, "tag": b"OK"}, []),
        ({"op": 2, "address": 1 << 33, "spare[299]": 1}, ["is-below-8-gib", "spare-zero"]),
    ):
        block = family.make(fields)
        assert [problem.name for problem in family.problems(block)] == broken
        raw = family.encode(block, strict=False)
        assert family.accepts_many(raw, levels=["device", "hazard"]).tolist() == [not broken]


def test_the_arms_of_a_union_change_together_or_are_refused():
    family = Family("entry", ENTRY)
    block = family.make({"address": 0x1234})
    assert (block.small, block._replace(small=0xFF).address) == (0x34, 0x12FF)
    with pytest.raises(InputError, match="small and address share bits"):
        family.make({"small": 1, "address": 2})
    with pytest.raises(InputError, match="small and address share bits"):
        family.encode(block._make([*block[:2], 7, *block[3:]]))
    columns = family.decode_many(family.encode(block)) | {"small": 7}
    with pytest.raises(InputError, match="arms of a union disagree"):
        family.encode_many(columns)


def test_a_block_equals_what_construct_parses_and_builds_again():
    schema = c.Struct("pairs" / c.Struct("a" / c.Byte, "ok" / c.Flag)[2], c.Terminated)
    family, raw = Family("x", schema), b"\7\1\2\0"
    block = family.decode(raw)
    assert block == schema.parse(raw) != family.decode(bytes(4))._asdict()
    assert schema.build(block._asdict()) == raw
    assert family.encode({"pairs": [{"a": 7, "ok": np.True_}, block.pairs[1]]}) == raw
    assert family.accepts_many(b"").size == 0


def test_a_checksum_may_cover_a_long_array():
    def with_checksum(length):
        rules = Rules()
        rules.add(
            "sums", lambda b: sum(b.data) & 255 == 0, level="host", on=(), meaning="", remedy=""
        )
        return Family("x", c.Struct("data" / c.Bytes(length)), rules=rules)

    family = with_checksum(256)
    raws = [bytes(range(256)), bytes([2] * 256)]
    assert [len(family.problems(family.decode(raw))) for raw in raws] == [1, 0]
    assert family.accepts_many(b"".join(raws)).tolist() == [False, True]
    with pytest.raises(SchemaError, match="operations in a chain"):
        with_checksum(4096)


def test_a_tail_without_a_count_leaves_no_byte_over():
    family = Family("x", c.Struct("op" / c.Byte, "data" / c.GreedyRange(c.Int16ul)))
    assert family.decode_stream(b"\1\2\0\3\0") == [(1, (2, 3))]
    for decode in (family.decode, family.decode_stream):
        with pytest.raises(InputError, match="a multiple of 2, got 4"):
            decode(b"\1\2\0\3")


def test_a_const_without_a_name_is_checked_in_each_element():
    family = Family("x", c.Struct("pairs" / c.Struct("a" / c.Byte, c.Const(b"!"))[2]))
    assert family.decode(b"a!b!").pairs[1].a == ord("b")
    with pytest.raises(RefusedError, match=r"pairs\[1\]\.const-at-1-is-constant"):
        family.decode(b"a!b?")


def test_a_wrong_const_is_refused_by_every_decoder():
    family = Family("x", c.Struct(c.Const(b"TW"), "n" / c.Int16ul))
    assert family.encode(family.make({"n": 1})) == b"TW\1\0"
    for decode in (family.decode_stream, family.decode_many):
        with pytest.raises(RefusedError, match=r"block 1.*\n.*const-at-0-is-constant"):
            decode(b"TW\1\0TX\1\0")


HEAD = c.Struct("head" / c.ByteSwapped(c.BitStruct("n" / c.BitsInteger(12), "op" / c.Nibble)))
FENCE = "Fence" / (HEAD + c.Struct("value" / c.Int32ub))
WRITE = "Write" / (HEAD + c.Struct("data" / c.Int16ul[c.this.head.n + 1]))


def test_variants_differ_in_size_and_unknown_tags_have_a_class():
    family = Family("ring", select="head.op", variants={1: FENCE, 2: WRITE})
    stream = bytes.fromhex("0100 00000007  1200 0500 0600  0900 ffff ff")
    fence, write, unknown = family.decode_stream(stream)
    assert (fence.value, write.data, unknown.head.op, unknown.rest) == (7, [5, 6], 9, b"\xff" * 3)
    assert [problem.name for problem in family.problems(unknown)] == ["head.op-is-known"]
    assert family.builder(WRITE)(data=[5, 6]) == write
    assert family.encode_stream([fence, write, unknown], strict=False) == stream
    parsed = c.GreedyRange(family.schema).parse(stream)
    assert comparable(parsed) == comparable([fence, write, unknown])
    assert c.GreedyRange(family.schema).build(parsed) == stream
    with pytest.raises(InputError, match="no block can follow"):
        family.encode_stream([unknown, fence], strict=False)
    with pytest.raises(InputError, match=r"data has 1 elements, but head\.n = 1 asks for 2"):
        family.encode(write._replace(data=[5]))
    with pytest.raises(InputError, match="use decode_stream"):
        family.decode_many(stream)


def test_many_variants_of_one_size_lose_no_bit_of_an_unknown_block():
    variants = {n: c.Struct("op" / c.Int8sl, f"v{n + 5}" / c.Int16ub) for n in range(-5, 9)}
    family = Family("many", select="op", variants=variants)
    raws = [bytes([tag, 1, 2]) for tag in range(256)]
    assert [family.encode(family.decode(raw), strict=False) for raw in raws] == raws
    assert family.decode(b"\xff\1\2").v4 == 0x102
    assert family.accepts_many(b"".join(raws)).sum() == len(variants)
    assert family.encode_many(family.decode_many(b"".join(raws)), strict=False) == b"".join(raws)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_rebuilt_count_is_what_its_function_gives(count):
    """Four sizes in bytes round up to one count of words, and only one is the Rebuild's."""
    head = c.Struct("size" / c.Rebuild(c.Byte, 4 * c.len_(c.this._.data)))
    schema = c.Struct("head" / head, "data" / c.Int32ul[(c.this.head.size + 3) // 4])
    family, fields = Family("x", schema), {"head": {}, "data": [7] * count}
    assert family.encode(fields) == family.encode(family.make(fields)) == schema.build(fields)
    with pytest.raises(InputError, match=r"head\.size = 256 is outside"):
        family.make({"data": [7] * 64})
    with pytest.raises(InputError, match="asks for 9"):
        family.encode(fields | {"head": {"size": 36}})


def test_a_block_survives_pickling_and_still_encodes():
    def declare():
        op = c.Enum(c.Byte, read=1)
        return Family("x", c.Struct("op" / op, "pairs" / c.Struct("a" / c.Byte)[2]))

    for family in (declare(), declare()):
        block = pickle.loads(pickle.dumps(family.decode(b"\1\2\3")))
        assert (block.op, block.pairs[1].a, family.encode(block)) == ("read", 3, b"\1\2\3")
    with pytest.raises(InputError, match="until its schema has been imported"):
        pickle.loads(pickle.dumps(block).replace(b"pairs", b"other"))


def family_with_rule(schema, holds):
    rules = Rules()
    rules.add("rule", holds, level="device", on=(), meaning="", remedy="")
    return Family("x", schema, rules=rules)


@pytest.mark.parametrize(
    "holds",
    [lambda b: b.a + b.b != b"aa", lambda b: b"a" + b.b != b"aa", lambda b: b.b * 2 != b"aa"],
)
def test_joined_arrays_still_compare_with_bytes(holds):
    family = family_with_rule(c.Struct("a" / c.Bytes(1), "b" / c.Bytes(1)), holds)
    assert family.accepts_many(b"aaab").tolist() == [False, True]


def test_one_struct_under_other_names_and_wrappers_gives_other_classes():
    head, rules = c.Struct("op" / c.Byte, "n" / c.Byte), Rules()
    write = "Write" / head

    @rules.device("")
    def is_short(b: head) -> bool:
        """This judges both names of the Struct."""
        return b.n < 8

    @rules.device("")
    def has_data(b: write) -> bool:
        """This judges writes alone."""
        return b.n != 0

    variants = {1: "Read" / head, 2: write, 3: c.Padded(4, head)}
    family = Family("x", select="op", variants=variants, rules=rules)
    decoded = family.decode_stream(bytes([1, 0, 2, 0, 3, 0, 0, 0, 1, 9, 2, 9]))
    names = [family.variant_of(block).name for block in decoded]
    assert names == ["Read", "Write", "Tag3", "Read", "Write"]
    broken = [[problem.name for problem in family.problems(block)] for block in decoded]
    assert broken == [[], ["has-data"], [], ["is-short"], ["is-short"]]


def test_a_swapped_copy_of_a_bit_struct_leaves_the_original_alone():
    plain = c.BitStruct("a" / c.Octet, "b" / c.Octet)
    for schema in (plain, c.ByteSwapped(plain), plain):
        assert Family("x", schema).decode(b"\1\2") == schema.parse(b"\1\2")


def test_variants_may_list_every_tag_but_none_twice():
    first, second = (c.BitStruct("op" / c.Bit, name / c.BitsInteger(7)) for name in "ab")
    family = Family("x", select="op", variants={0: first, 1: second})
    assert family.encode(family.builder(second)(b=1)) == b"\x81"
    op = c.Enum(c.Byte, read=1)
    with pytest.raises(SchemaError, match="one value of op twice"):
        Family("x", select="op", variants={"read": c.Struct("op" / op), 1: c.Struct("op" / op)})


def test_hundreds_of_rules_or_variants_do_not_overflow_the_stack():
    entry = c.Struct("spare" / c.Byte * Field(kind="reserved"))
    family, raws = Family("x", c.Struct("ring" / entry[600])), [bytes(600), bytes(599) + b"\1"]
    assert [len(family.problems(family.decode(raw))) for raw in raws] == [0, 1]
    assert family.accepts_many(b"".join(raws)).tolist() == [True, False]
    variants = {tag: c.Struct("op" / c.Int16ul) for tag in range(520)}
    family, data = Family("x", select="op", variants=variants), bytes.fromhex("0702 0802")
    assert family.accepts_many(data).tolist() == [True, False]
    assert family.encode_many(family.decode_many(data), strict=False) == data


def test_a_tail_that_is_named_like_a_keyword_is_not_dropped():
    family = Family("x", c.Struct("n" / c.Byte, "in" / c.Byte[c.this.n]))
    assert family.encode(family.make({"in_": [7, 8]})) == b"\2\7\10"


def test_arguments_of_the_wrong_shape_are_refused():
    family = Family("x", c.Struct("a" / c.Int32ul, "b" / c.Int32ul))
    with pytest.raises(InputError, match="the rows are 12 bytes, but a block is 8"):
        family.accepts_many(np.zeros((2, 3), np.uint32))
    with pytest.raises(InputError, match="a has rows of different lengths"):
        family.encode_many({"a": [[1], [1, 2]], "b": 0})
    with pytest.raises(InputError, match="takes a mapping"):
        family.make(family.make({"a": 5}))
