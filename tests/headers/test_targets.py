"""Reading for other machines. Expected values follow from each target's published ABI."""

import json
import shutil

import pytest

from tests.headers.support import MATMUL, compile_and_run, edited, named, report, write
from tilewire.errors import CannotCheckError
from tilewire_headers.reader import Options, read_header
from tilewire_headers.reader.leaves import padding, struct_leaves

FACTS = """#include <stdint.h>
#include <string.h>
#include <assert.h>
#define LONG sizeof(long)
#define CHAR_SIGNED ((char)-1 < 0)
struct s { uint8_t a; uint64_t b; };
static_assert(sizeof(struct s) > 8, "");
#define SIZE sizeof(struct s)
"""


@pytest.fixture(autouse=True)
def _compilers(need):
    need("cc")
    need("clang")


@pytest.mark.parametrize(
    ("target", "machine", "expected"),
    [
        ("rv32", "riscv32", [4, 0, 16]),
        ("i386-linux-gnu", "i386", [4, 1, 12]),
        ("powerpc64-none-elf", "powerpc64", [8, 0, 16]),
    ],
)
def test_a_target_has_its_own_sizes_and_signs(tmp_path, target, machine, expected):
    header = read_header(write(tmp_path, FACTS), Options(flags=("-m64",), target=target))
    assert [constant.value for constant in header.constants.values()] == expected
    assert (header.build.machine, list(header.problems())) == (machine, [])


def test_the_ziglang_wheel_serves_when_there_is_no_clang(tmp_path, monkeypatch):
    pytest.importorskip("ziglang")
    which = shutil.which
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "clang" else which(name))
    header = read_header(write(tmp_path, FACTS), Options(target="rv32"))
    assert [constant.value for constant in header.constants.values()] == [4, 0, 16]
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(CannotCheckError, match="no compiler for the target rv32"):
        read_header(tmp_path / "t.h", Options(target="rv32"))


def test_an_unknown_target_is_refused(tilewire, tmp_path):
    for target in ("riscv", "no-such-machine"):
        result = tilewire("constants", write(tmp_path, FACTS), "--target", target)
        assert (result.exit_code, target.split("-")[0] in result.stderr) == (2, True)


def test_clang_shows_the_users_definitions_and_no_others(tilewire, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "clang")
    path = write(tmp_path, "#define A N\n")
    result = tilewire("constants", path, "-DN=2", "--included", "--format", "json")
    assert json.loads(result.stdout) == {"A": 2, "N": 2}


def test_a_leaf_has_its_sign_order_typedefs_and_qualifiers(tmp_path):
    text = """typedef unsigned int __u32; typedef __u32 __be32; typedef volatile short reg_le16_t;
    enum op { NOP, GO };
    struct in { __be32 key[2]; };
    struct s {
        const struct in in;
        union { reg_le16_t r; struct { signed char low : 3; }; };
        enum op op;
        float rest[];
    };
    """
    record = read_header(write(tmp_path, text), Options(target="rv32")).records["struct s"]
    leaves = {leaf.name: leaf for leaf in struct_leaves(record)}
    assert {n: (f.offset_bits, f.size_bits, f.signed, f.byte_order) for n, f in leaves.items()} == {
        "in.key[0]": (0, 32, False, "big"),
        "in.key[1]": (32, 32, False, "big"),
        "r": (64, 16, True, "little"),
        "low": (64, 3, True, "little"),
        "op": (96, 32, False, "little"),
        "rest[0]": (128, 32, False, "little"),
    }
    key = leaves["in.key[1]"]
    assert (key.typedefs, key.spelling) == (("__be32", "__u32"), "unsigned int")
    assert (key.qualifiers, leaves["r"].qualifiers) == ({"const"}, {"volatile"})
    assert [leaves[name].arms for name in ("r", "low")] == [((((), 0), 0),), ((((), 0), 1),)]
    assert (leaves["op"].enumerators, leaves["op"].alignment_bytes) == (("NOP", "GO"), 4)
    assert (leaves["rest[0]"].flexible, leaves["op"].place.line) == (True, 7)
    assert padding(record) == [(80, 16)]


@pytest.mark.parametrize(
    "text",
    [
        'struct __attribute__((scalar_storage_order("big-endian"))) s',
        "#pragma scalar_storage_order big-endian\nstruct s",
    ],
)
def test_scalar_storage_order_is_the_order_that_gcc_stores(tmp_path, need, monkeypatch, text):
    monkeypatch.setenv("CC", need("gcc"))
    text += " { unsigned short n; unsigned char a : 3, b : 5; };\n"
    header = read_header(write(tmp_path, text))
    main = 'int main(void) { struct s v = {1, 7}; unsigned char *p = (void *)&v; __builtin_printf("%d %d", p[1], p[2]); }'  # noqa: E501
    assert compile_and_run(tmp_path, text + main) == "1 224"
    found = [(f.offset_bits, f.stated_order) for f in struct_leaves(header.records["struct s"])]
    assert found == [(0, "big"), (16, "big"), (19, "big")]
    problems = read_header(tmp_path / "t.h", Options(compiler="clang")).problems()
    assert any("Clang ignores" in problem.reason for problem in problems)


def test_a_struct_that_differs_between_targets_fails_and_names_both(tilewire, tmp_path):
    path = write(tmp_path, "struct fixed { int a; };\nstruct job { int a, b; void *data; };\n")
    both = ("--target", "host", "--target", "rv32")
    result = tilewire("lock", path, *both, "--format", "json")
    content = json.loads(result.stdout)
    (finding,) = content["findings"]
    assert (result.exit_code, finding["rule"], finding["name"]) == (
        1,
        "layout-varies",
        "struct job",
    )
    assert finding["layouts"] == {"host": "8 bytes at byte 8", "rv32": "4 bytes at byte 8"}
    assert content["builds"][1].startswith("rv32 (riscv32) with clang ")
    # The lock keeps its targets.
    assert named(report(tilewire, "check", path)[1]) == [("layout-varies", "struct job")]


def test_byte_order_counts_as_layout_unless_a_typedef_states_it(tilewire, tmp_path):
    text = "typedef unsigned le32_t;\nstruct a { le32_t n; char c[4]; };\nstruct b { int n; };\n"
    write(tmp_path, '[check]\ntargets = ["rv32", "powerpc-none-eabi"]\n', "settings.toml")
    arguments = ("lock", write(tmp_path, text), "--settings", tmp_path / "settings.toml")
    assert named(report(tilewire, *arguments)[1]) == [("layout-varies", "struct b")]


def test_implicit_padding_is_a_warning_where_it_is_new(tilewire, tmp_path):
    old = write(tmp_path, "struct a { char op; int n; short s; };\n", "old.h")
    code, (finding,) = report(tilewire, "lock", old)
    assert (code, finding["padding"]) == (0, ["3 bytes after op", "2 bytes after s"])
    more = "struct b { char op; short n; };\nstruct c { char op; int : 24; int n; };\n"
    _, findings = report(tilewire, "diff", old, write(tmp_path, old.read_text() + more))
    assert [name for rule, name in named(findings) if rule == "implicit-padding"] == ["struct b"]


@pytest.mark.parametrize("macro", ["__riscv", "__cplusplus"])
def test_a_kernel_header_is_read_as_its_kernels_are_built(tilewire, upstream, tmp_path, macro):
    test = "_SYNC == FT_TT_MATMUL_DST_SYNC_FULL\n"
    path = edited(upstream / MATMUL, tmp_path, (test, f"{test[:-1]} || defined({macro})\n"))
    code, findings = report(tilewire, "check", path, "--no-hazards")
    assert (code, findings[0]["rule"]) == (1, "constant-changed")
    assert all("rv32" in label for label in findings[0]["configurations"])


def test_a_condition_on_a_target_that_was_not_read_is_undecided(tilewire, root, tmp_path):
    blit = root / "tests" / "headers" / "samples" / "blit.h"
    line, condition = "#if BLIT_WIDE", "#if BLIT_WIDE || defined(__riscv)"
    arguments = (
        "check",
        edited(blit, tmp_path, (line, condition)),
        "--schema",
        blit.with_suffix(".py"),
    )
    code, findings = report(tilewire, *arguments, "--no-hazards")
    assert (code, ("target-unread", "__riscv") in named(findings)) == (2, True)
    code, findings = report(tilewire, *arguments, "--no-hazards", "--target", "rv32")
    assert (code, ("constant-changed", "BLIT_LANES") in named(findings)) == (1, True)
    edited(blit, tmp_path, (line, "#if BLIT_WIDE || defined(KERNEL_BUILD)"))
    code, findings = report(tilewire, *arguments, "--no-hazards")
    assert (code, ("condition-unread", "KERNEL_BUILD") in named(findings)) == (2, True)


def test_constants_gives_a_value_for_each_target(tilewire):
    arguments = ("constants", "-", "--target", "rv32", "--target", "aarch64-none-elf")
    text = "#define L sizeof(long)\n"
    result = tilewire(*arguments, "--format", "json", input=text)
    assert json.loads(result.stdout) == {"rv32": {"L": 4}, "aarch64-none-elf": {"L": 8}}
    assert tilewire(*arguments, input=text).stdout.splitlines()[1].split()[:3] == ["L", "4", "8"]


def test_the_pinned_matmul_header_passes_under_clang(tilewire, upstream, monkeypatch):
    monkeypatch.setenv("CC", "clang")
    result = tilewire("check", upstream / MATMUL, "--no-hazards")
    assert result.exit_code == 0, result.output
    assert "read for rv32 (riscv32) as C++ with clang" in result.stdout
