"""A bad schema fails where it is declared, and a small good one has the bits it says."""

from typing import Annotated, NamedTuple

import pytest
from construct import Bit, BitsInteger, Int8ul, Int16ub, Int16ul, Int32ul

from tilewire import InputError, SchemaError
from tilewire.families import Catalog
from tilewire.families.placement import placement_rules
from tilewire.layout import Family, Field, Rules, Span, effective, operand


def block_type(**fields):
    return NamedTuple("Block", [(name, Annotated[int, *notes]) for name, notes in fields.items()])


WORD = block_type(length=(Int32ul, Field(0, "")))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"a": (BitsInteger(12), Field(0, ""))}, "ends at bit 12"),
        (
            {"a": (Int8ul, Field(0, "")), "b": (Int16ul, Field(0, "", bit=16))},
            "end at word 0 bit 8",
        ),
        ({"a": (Bit,), "b": (Int16ub,)}, r"Block\.b: it must start on a byte"),
        ({"a": (Int32ul, "no field")}, "must be Annotated"),
        ({"a": (Int32ul, Field(0, "", effective="b"))}, "not an @effective"),
    ],
)
def test_a_bad_layout_is_refused(fields, cause):
    with pytest.raises(SchemaError, match=cause):
        Family("bad", block_type(**fields))


def test_a_misspelt_field_in_a_rule_is_refused():
    rules = Rules()

    @rules.host("")
    def has_length(b: WORD) -> bool:
        """Some bytes move."""
        return b.lenght != 0

    with pytest.raises(SchemaError, match=r"has-length.*did you mean 'length'"):
        Family("bad", WORD, rules=rules)


def test_a_rule_that_would_never_be_judged_is_refused():
    rules, other = Rules(), block_type(length=(Int32ul, Field(0, "")))

    @rules.host("")
    def has_length(b: other) -> bool:
        """Some bytes move."""
        return b.length != 0

    with pytest.raises(SchemaError, match="judges none"):
        Family("bad", WORD, rules=rules)


def test_packed_fields_and_a_selector_within_a_word():
    def kind(**rest):
        return block_type(
            head=(Int32ul, Field(0, "")),
            low=(BitsInteger(3), Field(1, "")),
            mode=(Bit, Field(1, "", bit=3)),
            **rest,
        )

    plain = kind(rest=(BitsInteger(28), Field(1, "", bit=4)))
    extra = kind(byte=(Int8ul, Field(1, "", bit=4)), top=(BitsInteger(20), Field(1, "", bit=12)))
    family = Family("small", plain, select="mode", variants={1: extra})
    for raw, block in (
        (bytes.fromhex("09000000 bd3a1200"), extra(9, 5, 1, 0xAB, 0x123)),
        (bytes.fromhex("09000000 b53a1200"), plain(9, 5, 0, 0x123AB)),
    ):
        assert (type(family.decode(raw)), family.decode(raw)) == (type(block), block)
        assert dict(family.schema.parse(raw)) == block._asdict()
        assert family.encode(block) == family.schema.build(block._asdict()) == raw


SCHEMA = """
from typing import Annotated, NamedTuple
from construct import Int32ul
from tilewire.layout import Family, Field
class Block(NamedTuple):
    length: Annotated[int, Int32ul, Field({word}, "")] = 0
FAMILY = Family("{name}", Block)
"""


def test_a_schema_file_adds_a_family_or_replaces_one(tmp_path):
    for name in ("mine", "matmul"):
        (tmp_path / f"{name}.py").write_text(SCHEMA.format(word=0, name=name))
    catalog = Catalog(sorted(tmp_path.iterdir()))
    assert [catalog[name].word_count for name in ("mine", "matmul", "gdnc")] == [1, 1, 16]
    with pytest.raises(InputError, match="did you mean 'mine'"):
        catalog["mien"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SCHEMA.format(word=1, name="mine"), r"mine.py:7: Block.length is declared at word 1"),
        ("x = (", r"mine.py:1: '\(' was never closed"),
        ("\nimport absent_module", "mine.py:2: ModuleNotFoundError"),
        ("import sys\nsys.exit(0)", "mine.py:2: SystemExit"),
        ("x = 1", "declares no Family"),
    ],
)
def test_a_bad_schema_file_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises((SchemaError, InputError), match=cause):
        Catalog([tmp_path / "mine.py"])


def test_a_field_may_be_called_block_or_build():
    kind = block_type(block=(Int32ul, Field(0, "")), build=(Int32ul, Field(1, "")))
    rules = Rules()

    @rules.host("")
    def is_ordered(b: kind) -> bool:
        """The first is below the second."""
        return b.block < b.build

    family = Family("flash", kind, rules=rules)
    assert [len(family.problems(kind(1, last))) for last in (1, 2)] == [1, 0]


class Build(NamedTuple):
    pages: int | None
    depth: int | None = None

    @property
    def size_bytes(self):
        return self.pages * 64


def test_a_builds_property_waits_for_what_it_is_computed_from():
    rules = Rules()

    @rules.device("")
    def fits(b: WORD, build: Build) -> bool:
        """It fits the buffer."""
        return b.length <= build.size_bytes

    family = Family("a", WORD, rules=rules, build=Build, builds={"Rev_B": Build(1)})
    assert [rule.name for rule in family.unevaluated(WORD(65), build="depth=2")] == ["fits"]
    assert [problem.name for problem in family.problems(WORD(65), build="Rev_B")] == ["fits"]
    assert not family.accepts_many(b"A\0\0\0", build="pages=1", levels="device")[0]


def test_a_rule_that_tests_identity_is_refused():
    rules = Rules()

    @rules.device("")
    def fits(b: WORD, build: Build) -> bool:
        """A deep program takes short blocks."""
        return build.depth is not True or b.length < 8

    with pytest.raises(SchemaError, match=r"rule fits.*`is`"):
        Family("bad", WORD, rules=rules, build=Build)


def test_options_that_could_never_apply_are_refused():
    other = block_type(length=(Int32ul, Field(0, "")))
    with pytest.raises(SchemaError, match="cannot hold"):
        Family("bad", WORD, select="length", variants={1 << 32: other})
    flag = {"flag": (Bit, Field(0, "")), "rest": (BitsInteger(31), Field(0, "", bit=1))}
    with pytest.raises(SchemaError, match="every value of flag"):
        Family(
            "bad",
            block_type(**flag),
            select="flag",
            variants=dict.fromkeys((0, 1), block_type(**flag)),
        )
    with pytest.raises(SchemaError, match="split size"):
        Family("bad", WORD, split={"size": ("length", "lenght")})


def test_a_split_value_is_not_overwritten_by_a_derived_part():
    kind = block_type(low=(Int32ul, Field(0, "")), high=(Int32ul, Field(1, "")))
    family = Family("a", kind, split={"address": ("low", "high")}, derive={"high": lambda _: 9})
    assert (family.make({"address": 1 << 32}), family.make({})) == ((0, 1), (0, 9))


def test_a_decorator_without_its_remedy_is_refused():
    with pytest.raises(SchemaError, match=r"needs a remedy, as in @rules\.device"):
        Rules().device(lambda b: b.length != 0)


@pytest.mark.parametrize("take", [Rules, lambda rules: Family("a", WORD, rules=rules)])
def test_a_rule_that_comes_too_late_warns(take):
    rules = Rules()
    take(rules)
    with pytest.warns(UserWarning, match="rule has-length is declared after") as caught:

        @rules.host("")
        def has_length(b: WORD) -> bool:
            """Some bytes move."""
            return b.length != 0

    assert caught[0].filename == __file__


def test_a_misspelt_kind_or_access_is_refused():
    with pytest.raises(SchemaError, match="did you mean 'reserved'"):
        Field(kind="reserve")
    with pytest.raises(SchemaError, match="did you mean 'write'"):
        operand("output", "wirte")


def test_operands_without_annotations_get_every_placement_rule():
    source = operand("source", "read")(lambda b: Span(b.length, 0, 0, 128))
    target = operand("target", "write")(lambda b: Span(b.length, 0, 64, 128))
    family = Family("a", WORD, rules=placement_rules([source, target]))
    broken = [problem.name for problem in family.problems(WORD(64))]
    assert broken == ["endpoints-fit-noc", "source-apart-from-target"]


def test_a_split_value_needs_all_its_parts_in_the_class():
    op, low = (Int8ul, Field(0, "")), (Int8ul,)
    short, long = block_type(op=op, low=low), block_type(op=op, low=low, high=low)
    family = Family("a", select="op", variants={1: short, 2: long}, split={"from": ("low", "high")})
    assert family.builder(long)(**{"from": 0x302}) == (2, 2, 3)
    with pytest.raises(InputError, match="unknown a Block field 'from'"):
        family.builder(short)(**{"from": 2})


def test_a_subclass_keeps_the_effective_values_of_its_base():
    class Base(NamedTuple):
        count: Annotated[int, Int32ul, Field(effective="items")]

        @effective
        def items(self) -> int:
            return self.count or 1

    class Derived(Base):
        pass

    assert list(Family("a", Derived).variants[0].effective) == ["items"]
