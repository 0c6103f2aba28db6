"""Generated C and Rust: fresh, warning-free, total and proved."""

import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conformance.vectors.toolchains import require
from tests.families import CATALOG
from tests.headers.support import named, report
from tilewire.families import Catalog
from tilewire_conformance.vectors import VectorResult, load_suite, open_testee, run_cases
from tilewire_headers.generate import c_header_name, generated_header

AWKWARD = Path(__file__).with_name("awkward_schema.py")
WARNINGS = [
    "-Wall",
    "-Wextra",
    "-pedantic",
    "-Wconversion",
    "-Wsign-conversion",
    "-Wshadow",
    "-Werror",
]
TOP = 2**32 - 1


def succeeds(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_committed_headers_are_fresh(tilewire, root):
    folder = root / "headers" / "include"
    done = tilewire("gen", "c", "-o", folder, "--check")
    assert done.exit_code == 0, f"{done.stdout}run `make generated`"
    assert {path.name for path in folder.iterdir()} == set(map(c_header_name, CATALOG))


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("cc", ["-std=c99", "-ffreestanding", "-x", "c"]),
        ("cc", ["-std=gnu17", "-x", "c"]),
        ("clang", ["-std=c99", "-target", "riscv32-freestanding"]),
        ("c++", ["-std=c++11", "-x", "c++"]),
        ("c++", ["-std=gnu++20", "-x", "c++"]),
    ],
)
def test_c_is_warning_free_with_all_families_together(tilewire, need, tmp_path, compiler, flags):
    names = [*CATALOG.names(), "3 wörds/mod", "crate"]
    assert tilewire("gen", "c", *names, "--schema", AWKWARD, "-o", tmp_path).exit_code == 0
    includes = "".join(f'#include "{path.name}"\n' for path in tmp_path.glob("*.h"))
    (tmp_path / "all.c").write_text(
        f"{includes}{includes}#define NAME(number, name) name,\n"
        "const char *names[] = {TW_GDNC_RULES(NAME) TW_3_W_UF6_RDS_MOD_RULES(NAME)};\n"
    )
    if compiler == "clang":
        require("rv32", need)
    command = [sys.executable, "-m", "ziglang", "cc"] if compiler == "clang" else [need(compiler)]
    succeeds(*command, *flags, *WARNINGS, "-c", tmp_path / "all.c", "-o", tmp_path / "all.o")


@pytest.mark.parametrize("output", ["src", "one.rs"])
def test_rust_is_warning_free(tilewire, need, tmp_path, output):
    names = [*(CATALOG.names() if output == "src" else ["gdnc"]), "3 wörds/mod", "crate"]
    assert (
        tilewire("gen", "rust", *names, "--schema", AWKWARD, "-o", tmp_path / output).exit_code == 0
    )
    crate = tmp_path / ("src/lib.rs" if output == "src" else output)
    assert "#![no_std]" in crate.read_text()
    flags = ["--edition", "2021", "--crate-type", "lib", "--emit", "metadata", "-D", "warnings"]
    succeeds(need("rustc"), *flags, "--out-dir", tmp_path, crate)


def div(a, b):
    return a // b if b else TOP


def mod(a, b):
    return a % b if b else a


def shl(a, b):
    return a << b & TOP if b < 32 else 0


MEANINGS = {
    "div": div,
    "mod": mod,
    "left": shl,
    "right": lambda a, b: a >> b,
    "fits": lambda a, b: a * b <= TOP,
    "constants_first": lambda a, b: (7 - a) * div(100, b) + shl(1, b) + (2**31 >> a) + mod(9, b),
    "constant_traps": lambda a, b: TOP ^ a,
    "precedence": lambda a, b: (
        a - b + 3 + a * (b // 3) + ((a & b) | (5 ^ b)) + 4 * (a + b) + (a < b) + (a * b & TOP) % 7
    ),
    "choices": lambda a, b: (1 if a > 5 else 2 if b > 5 else TOP // 2) + b,
    "always": lambda a, b: True,
    "overlaps": lambda a, b: b > 3 or b == 1,
}


@pytest.fixture(scope="module")
def awkward():
    return Catalog([AWKWARD])


@pytest.mark.parametrize("name", ["python", "c", "cpp", "rv32", "rust"])
def test_awkward_names_work_and_every_input_has_a_result(awkward, need, name):
    require(name, need)
    values = [0, 1, 3, 7, 31, 32, 33, 65536, 2**31, TOP]
    with open_testee(name, catalog=awkward, families=list(awkward.own.values())) as testee:
        outcomes = run_cases(testee, load_suite(awkward, families=list(awkward.own)))
        assert {outcome.result for outcome in outcomes} == {VectorResult.PASSED}
        for (formula, meaning), a, b in itertools.product(MEANINGS.items(), values, values):
            answer = testee.ask("formula", "crate", {"name": formula, "arguments": [a, b]})
            assert int(answer.values["value"]) == meaning(a, b) & TOP, (formula, a, b)


@pytest.mark.parametrize("name", ["descriptor", "matmul"])
def test_check_proves_committed_headers(tilewire, need, root, name):
    """Two stand for the rest here. CI proves them all, which takes about a minute."""
    need("cc")
    done = tilewire("check", root / "headers" / "include" / c_header_name(CATALOG[name]))
    assert done.exit_code == 0, done.stdout
    count = len(generated_header(CATALOG[name]).functions)
    assert f"{count} of {count} functions proved" in done.stdout


def test_check_proves_a_users_header(tilewire, need, tmp_path):
    need("cc")
    assert tilewire("gen", "c", "--schema", AWKWARD, "-o", tmp_path).exit_code == 0
    done = tilewire("check", tmp_path, "--schema", AWKWARD)
    assert done.exit_code == 0, done.stdout


@pytest.mark.parametrize(
    ("before", "after", "blamed"),
    [
        ("TW_DESCRIPTOR_A2_WORD 4u", "TW_DESCRIPTOR_A2_WORD 5u", "TW_DESCRIPTOR_A2_WORD"),
        ("block->opcode >= 8u", "block->opcode > 8u", "tw_descriptor_has_block"),
        ("words[7] = block->a5;", "", "tw_descriptor_pack"),
    ],
)
def test_check_finds_an_edit_to_generated_c(tilewire, need, tmp_path, before, after, blamed):
    need("cc")
    text = tilewire("gen", "c", "descriptor").stdout
    assert before in text
    (tmp_path / "tilewire_descriptor.h").write_text(text.replace(before, after))
    status, findings = report(tilewire, "check", tmp_path)
    rule = "constant-changed" if blamed.isupper() else "function-differs"
    assert (status, (rule, blamed) in named(findings)) == (1, True), findings


def test_gen_finds_stale_files_and_spares_others(tilewire, tmp_path):
    arguments = ("gen", "rust", "descriptor", "-o", tmp_path)
    assert tilewire(*arguments, "--check").exit_code == 1
    assert not list(tmp_path.iterdir())
    assert [tilewire(*arguments, *more).exit_code for more in ([], [], ["--check"])] == [0, 0, 0]
    (tmp_path / "lib.rs").write_text("pub fn mine() {}\n")
    done = tilewire(*arguments)
    assert (done.exit_code, "not a generated file" in done.stderr) == (2, True)
    assert (tmp_path / "lib.rs").read_text() == "pub fn mine() {}\n"
    assert "did you mean 'matmul'" in tilewire("gen", "c", "matmull").stderr
