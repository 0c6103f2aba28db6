"""`tilewire evolve`. Above all, no change of meaning may pass as compatible."""

import json
from pathlib import Path

import pytest

from tilewire.families import gdnc, matmul
from tilewire.families.gdnc import later
from tilewire_headers.evolution import compatibility, search
from tilewire_headers.proof.solver import SolverTimeoutError

YES, NO, UNDECIDED = "compatible", "incompatible", "undecided"
SCHEMA = '''
from enum import IntEnum
from typing import Annotated, NamedTuple
from construct import Int8ul, Int16ul, Int32ul
from tilewire.layout import Family, Field, Header, Rules, Span, effective, formula, operand

class Mode(IntEnum):
    COPY = 1
    FILL = 2

class Block(NamedTuple):
    mode: Annotated[int, Int8ul, Field(0, "Mode", names=Mode)] = 0
    burst: Annotated[int, Int8ul, Field(0, "Burst", bit=8, effective="beats")] = 0
    spare: Annotated[int, Int16ul, Field(0, "Spare", bit=16, kind="reserved")] = 0
    length: Annotated[int, Int32ul, Field(1, "Length")] = 0
    target: Annotated[int, Int32ul, Field(2, "Target", kind="address")] = 0

    @effective
    def beats(self) -> int:
        return self.burst or 1

@formula
def row(b: Block, n: int) -> int:
    return n * b.length

@operand("out", "write")
def out(b: Block) -> Span:
    return Span(0, 0, b.target, b.length)

rules = Rules()

@rules.device("Shorten it.")
def is_short(b: Block) -> bool:
    """The length is within the limit."""
    return b.length <= 4096

HEADER = Header("a.h", constants={"STRIDE": 160}, functions={"a_row": row})
FAMILY = Family("a", Block, opcode=0x90, rules=rules, operands=[out], headers=[HEADER])
'''
SPARE = 'spare: Annotated[int, Int16ul, Field(0, "Spare", bit=16, kind="reserved")] = 0'
NEW_FIELD = 'scale: Annotated[int, Int16ul, Field(0, "Scale", bit=16)] = '
LENGTH = 'length: Annotated[int, Int32ul, Field(1, "Length")] = 0'
TARGET = 'target: Annotated[int, Int32ul, Field(2, "Target", kind="address")] = 0'
SWAPPED = f"{TARGET.replace('(2', '(1')}\n    {LENGTH.replace('(1', '(2')}"
EXTRA = 'more: Annotated[int, Int32ul, Field(3, "More")] = 0'
OLD_MATMUL = """
from tilewire.families import matmul as new
from tilewire.layout import Family, Rules
FAMILY = Family(
    "matmul", Block, opcode=8, revises={Block: new.Block}, operands=new.addresses.OPERANDS,
    rules=Rules(new.RULES, new.placement_rules(new.addresses.OPERANDS)),
    build=new.Build, builds=new.BUILDS, descriptor=new.Descriptor,
)
"""

CHANGES = {
    "nothing": ("", "", YES, YES),
    "a field in spare bits": (SPARE, f"{NEW_FIELD}0", YES, NO),
    "a field whose zero is not its default": (SPARE, f"{NEW_FIELD}1", NO, NO),
    "two words swapped": (f"{LENGTH}\n    {TARGET}", SWAPPED, NO, NO),
    "a word added": (TARGET, f"{TARGET}\n    {EXTRA}", NO, NO),
    "a higher limit": ("<= 4096", "<= 8192", YES, NO),
    "a lower limit": ("<= 4096", "<= 4095", NO, YES),
    "the same limit, respelt": ("<= 4096", "< 4097", YES, YES),
    "zero means something else": ("burst or 1", "burst or 4", NO, NO),
    "counted from one": ("burst or 1", "burst + 1", NO, NO),
    "zero gains a stated meaning": ('"Length"', '"Length", zero_means="all"', NO, NO),
    "an enum renumbered": ("FILL = 2", "FILL = 3", NO, NO),
    "an enum member added": ("FILL = 2", "FILL = 2\n    SWAP = 3", YES, NO),
    "another unit": ("b.target, b.length)", "b.target, b.length * 4)", NO, NO),
    "another access": ('"write"', '"update"', NO, NO),
    "other address arithmetic": ("n * b.length", "n * b.length + 64", NO, NO),
    "another opcode": ("0x90", "0x91", NO, NO),
    "a float": ('"Length"', '"Length", kind="float"', NO, NO),
    "a rename that is not declared": ("length", "size", NO, NO),
    "another description": ('"Length"', '"Length in words"', UNDECIDED, UNDECIDED),
    "another constant": ("160", "192", UNDECIDED, UNDECIDED),
    "a constant added": ("160}", '160, "MORE": 1}', YES, YES),
    "a constant respelled": ('"STRIDE"', '"kStride"', YES, YES),
    "a constant renamed and changed": ('"STRIDE": 160', '"PITCH": 192', UNDECIDED, UNDECIDED),
    "another unit for an effective value": ('"Burst"', '"Burst in words"', UNDECIDED, UNDECIDED),
    "a number becomes an address": ('"Length"', '"Length", kind="address"', UNDECIDED, UNDECIDED),
}


@pytest.fixture
def evolve(tilewire, tmp_path):
    def run(old, new, *options):
        paths = tmp_path / "old.py", tmp_path / "new.py"
        for path, text in zip(paths, (old, new), strict=True):
            path.write_text(text)
        return tilewire("evolve", *paths, *options)

    return run


def verdicts(result):
    report = json.loads(result.stdout)
    return report["old-host"]["verdict"], report["new-host"]["verdict"]


@pytest.mark.parametrize(("old", "new", "forward", "backward"), CHANGES.values(), ids=CHANGES)
def test_each_direction_is_judged_apart(evolve, old, new, forward, backward):
    assert old in SCHEMA
    result = evolve(SCHEMA, SCHEMA.replace(old, new), "--format", "json")
    assert verdicts(result) == (forward, backward)
    assert result.exit_code == (1 if NO in (forward, backward) else 2 * (forward == UNDECIDED))


def test_the_example_lies_between_the_two_limits(evolve):
    result = evolve(SCHEMA, SCHEMA.replace("<= 4096", "<= 4095"), "--format", "json")
    (found,) = json.loads(result.stdout)["old-host"]["breaks"]
    assert (found["subject"], found["kind"], found["words"]) == (
        "is-short",
        "refused",
        [0, 4096, 0],
    )


def test_the_halves_of_a_wide_value_trade_places(evolve):
    old, new = (
        SCHEMA.replace("opcode=", f"split={{'wide': {parts}}}, opcode=")
        for parts in (("length", "target"), ("target", "length"))
    )
    assert verdicts(evolve(old, new, "--format", "json")) == (NO, NO)
    assert evolve(old, old).exit_code == 0


def test_renames_and_waivers(evolve):
    renamed = SCHEMA.replace("length", "size")
    assert evolve(SCHEMA, renamed, "--rename", "length=size").exit_code == 0
    assert "did you mean 'length'" in evolve(SCHEMA, renamed, "--rename", "lenght=size").stderr
    assert "both versions have" in evolve(SCHEMA, renamed, "--rename", "length=target").stderr
    assert evolve(SCHEMA, SCHEMA.replace("160", "192"), "--ignore", "STRIDE").exit_code == 0


def test_a_formula_that_is_renamed_and_changed(evolve):
    new = SCHEMA.replace("a_row", "a_start").replace("n * b.length", "2 * n * b.length")
    assert evolve(SCHEMA, new).exit_code == 2
    assert evolve(SCHEMA, new, "--rename", "a_row=a_start").exit_code == 1
    assert evolve(SCHEMA, new, "--ignore", "a_row").exit_code == 0


STRUCT = """
from construct import *
from tilewire.layout import Family
FAMILY = Family("a", Struct(
    "address" / Int64ul, "bias" / Int32ul, "scale" / Float32l, "count" / Int16ub, Padding(1),
    "items" / Array(this.count, Struct("key" / Int8ul, "value" / Int16ul)),
))
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", (YES, YES)),
        ("Int64ul", "Int64ub", (NO, NO)),
        ("Int64ul,", "Int32ul, Padding(4),", (NO, NO)),
        ("Int32ul", "Int32sl", (NO, NO)),
        ("Float32l", "Int32ul", (NO, NO)),
        ("Padding(1)", "Padding(2)", (NO, NO)),
        ('"value" / Int16ul', '"value" / Int16ub', (NO, NO)),
        ("this.count", "this.count * 2", (NO, NO)),
        ("this.count", "lambda c: c.count + (c.count == 77)", (UNDECIDED, UNDECIDED)),
    ],
)
def test_a_construct_schema(evolve, old, new, expected):
    assert verdicts(evolve(STRUCT, STRUCT.replace(old, new), "--format", "json")) == expected


def test_the_block_words_own_history(tilewire, root):
    versions = [root / "examples/evolution" / name for name in ("before.py", "after.py")]
    result = tilewire("evolve", *versions, "--format", "json")
    assert (result.exit_code, verdicts(result)) == (1, (YES, NO))
    breaks = {found["subject"]: found for found in json.loads(result.stdout)["new-host"]["breaks"]}
    assert breaks["row_block"]["words"] == [0x20000]
    # MB = 1, if it is spelt out, is already a huge NB to the old kernel.
    assert breaks["column_block"]["values"] == {"host": 1, "kernel": 0x10000}
    assert tilewire("evolve", *versions, "--require", "old-host").exit_code == 0


def test_without_zero_meaning_one_old_hosts_would_have_broken(evolve, root):
    before, after = ((root / f"examples/evolution/{n}.py").read_text() for n in ("before", "after"))
    result = evolve(before, after.replace("row_block or 1", "row_block"), "--format", "json")
    assert verdicts(result) == (NO, NO)


def test_the_same_history_on_the_whole_matmul_block(tilewire, tmp_path):
    blocks = Path(matmul.blocks.__file__).read_text()
    old = blocks.replace('zero_means="1", effective="pass_rows"', 'kind="reserved"')
    old = old.replace("return self.row_block or 1", "return 1")
    (tmp_path / "old.py").write_text(old + OLD_MATMUL)
    options = ("--old-build", "rtriad,a_pages=16,b_pages=16", "--timeout", 600, "--format", "json")
    result = tilewire("evolve", tmp_path / "old.py", "matmul", *options)
    assert verdicts(result) == (YES, NO)
    (found,) = json.loads(result.stdout)["new-host"]["breaks"]
    block = matmul.FAMILY.from_words(found["words"])
    assert (found["subject"], block.row_block > 1) == ("row_block", True)
    assert matmul.problems(block, build="rtriad") == []


def test_a_pinned_host_works_with_the_later_gdnc_kernel():
    result = compatibility(host=gdnc.FAMILY, kernel=later.FAMILY, timeout_seconds=600)
    assert result.verdict == YES
    assert any(text.startswith("table = 0") for text in result.assumptions)


def test_classes_that_trade_their_tags(evolve):
    tagged = """
from typing import Annotated, NamedTuple
from construct import Int32ul
from tilewire.layout import Family, Field
class Read(NamedTuple):
    op: Annotated[int, Int32ul, Field(0, "Op")] = 0
class Erase(NamedTuple):
    op: Annotated[int, Int32ul, Field(0, "Op")] = 0
class Other(NamedTuple):
    op: Annotated[int, Int32ul, Field(0, "Op")] = 0
FAMILY = Family("a", Other, select="op", variants={1: Read, 2: Erase})
"""
    result = evolve(tagged, tagged.replace("1: Read, 2: Erase", "2: Read, 1: Erase"))
    assert (result.exit_code, "takes the class Read for Erase" in result.stdout) == (1, True)


def test_each_version_gets_the_modules_beside_it(tilewire, tmp_path):
    for version, limit in (("old", 4096), ("new", 64)):
        (tmp_path / version).mkdir()
        (tmp_path / version / "a_limits.py").write_text(f"LIMIT = {limit}\n")
        schema = "from a_limits import LIMIT\n" + SCHEMA.replace("4096", "LIMIT")
        (tmp_path / version / "a_schema.py").write_text(schema)
    paths = [tmp_path / version / "a_schema.py" for version in ("old", "new")]
    assert verdicts(tilewire("evolve", *paths, "--format", "json")) == (NO, YES)


def test_a_host_that_can_send_nothing_proves_nothing(evolve):
    result = evolve(SCHEMA.replace("b.length <= 4096", "b.length * 2 == 1"), SCHEMA)
    assert (result.exit_code, "no block to send" in result.stderr) == (2, True)


def test_a_timeout_is_never_compatible(evolve, monkeypatch):
    def give_up(*_arguments, **_options):
        raise SolverTimeoutError("no answer")

    monkeypatch.setattr(search, "find", give_up)
    result = evolve(SCHEMA, SCHEMA.replace("<= 4096", "< 4097"), "--format", "json")
    assert (result.exit_code, verdicts(result)) == (2, (UNDECIDED, UNDECIDED))


def test_a_named_build_that_shrank_is_not_taken_to_be_the_same(evolve):
    build = "class Build(NamedTuple):\n    most: int | None = None\n\nrules = Rules()"
    old = SCHEMA.replace("rules = Rules()", build).replace("<= 4096", "<= build.most")
    old = old.replace("is_short(b: Block", "is_short(b: Block, build: Build")
    old = old.replace("opcode=", "build=Build, builds={'small': Build(16)}, opcode=")
    new = old.replace("Build(16)", "Build(8)")
    assert "the same build.most" in evolve(old, old).stdout
    assert verdicts(evolve(old, new, "--format", "json")) == (UNDECIDED, UNDECIDED)
    assert verdicts(evolve(old, new, "--old-build", "small", "--format", "json")) == (NO, YES)
