"""C++ headers. Expected values come from a C++ program that includes the same header."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.headers.support import edited, line_of, report, write
from tilewire_headers.reader import Options, read_header
from tilewire_headers.reader.leaves import struct_leaves

SAMPLE = Path(__file__).with_name("samples") / "commands.hpp"
NAMES = """kLanes kShift kBelow kLarge Op::Nop Op::Copy Op::Fill kFirst kLast kDefault
    Command::kWords Command::kFast Command::kSafe"""
CONSTANTS = ["LANES", *(f"wire::{name}" for name in NAMES.split())]
MEMBERS = {
    "wire::Command": "op flags mode low high shape[2] address paged.row last",
    "wire::Packed": "kind wide grid[1][2]",
    "wire::Words": "slots[1] head",
    "plain_t": "a b",
}


@pytest.fixture(autouse=True)
def _compiler(need):
    need("c++")


@pytest.fixture(scope="module")
def printed(need, tmp_path_factory):
    """Each constant, and each member's first bit and width, as a running program finds them."""
    lines = [f'printf("{name} %lld 0\\n", (long long)({name}));' for name in CONSTANTS]
    for kind, members in MEMBERS.items():
        lines.append(f'printf("{kind} %zu %zu\\n", sizeof({kind}), alignof({kind}));')
        lines += [f"SHOW({kind}, {member});" for member in members.split()]
    source = f"""#include <stdio.h>
    #include <string.h>
    #include "{SAMPLE}"
    #define SHOW(T, m) {{ T v; memset(&v, 0xFF, sizeof v); v.m = {{}}; int first = 0, bits = 0; \\
        for (int n = 8 * sizeof v; n--;) if (!(((char *)&v)[n / 8] >> n % 8 & 1)) first = n, bits++; \\
        printf(#T "." #m " %d %d\\n", first, bits); }}
    int main() {{ {"".join(lines)} }}"""  # noqa: E501
    folder = tmp_path_factory.mktemp("cpp")
    command = [need("c++"), "-w", "-std=c++17", write(folder, source, "m.cpp"), "-o", folder / "m"]
    subprocess.run(command, check=True)
    rows = subprocess.check_output([folder / "m"], text=True).splitlines()
    return {name: (int(a), int(b)) for name, a, b in map(str.split, rows)}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_values_and_layouts_are_the_compilers(need, printed, compiler):
    header = read_header(SAMPLE, Options(compiler=need(compiler)))
    values = {name: c.value % 2**64 for name, c in (header.visible | header.variables).items()}
    assert values == {name: printed[name][0] % 2**64 for name in CONSTANTS}
    assert list(header.problems()) == []
    for kind, members in MEMBERS.items():
        record = header.records.get(kind) or header.records[f"struct {kind}"]
        assert (record.size_bytes, record.alignment_bytes) == printed[kind]
        leaves = {leaf.name: (leaf.offset_bits, leaf.size_bits) for leaf in struct_leaves(record)}
        assert {m: leaves[m] for m in members.split()} == {
            m: printed[f"{kind}.{m}"] for m in members.split()
        }
    command = header.records["struct wire::Command"].members
    assert command["last"].place.line == line_of(SAMPLE, "bool last")
    assert command["op"].enumerators == ("wire::Op::Nop", "wire::Op::Copy", "wire::Op::Fill")
    proved = {name for name, f in header.functions.items() if not f.declaration.held}
    assert proved == {"wire::header", "wire::is_fill"}


@pytest.mark.parametrize(("target", "size"), [("rv32", 34), ("powerpc64-none-elf", 38)])
def test_another_target_has_its_own_layout(need, target, size):
    need("clang")
    record = read_header(SAMPLE, Options(target=target)).records["struct wire::Packed"]
    assert (record.size_bytes, record.members["wide"].offset_bits) == (size, 8)


def test_a_lock_notices_each_kind_of_edit(tilewire, tmp_path):
    lock = tmp_path / "commands.hpp.lock"
    assert tilewire("lock", SAMPLE, "-o", lock).exit_code == 0

    def changes(*edits):
        code, findings = report(tilewire, "diff", lock, edited(SAMPLE, tmp_path, *edits))
        return code, {f["name"] for f in findings if f["status"] != "warning"}

    code, names = changes(
        ("Copy = 7", "Copy = 8"), ("alignas(8) ", ""), ("(length & mask)", "length")
    )
    assert code == 1
    assert {"wire::Op::Fill", "struct wire::Command.shape", "wire::header"} <= names
    held = {
        "wire::Command::is_copy": ("op == Op::Copy", "op != Op::Copy"),
        "wire::twice": ("value + value", "value * value"),
        "wire::pick": ("{ return 2; }", "{ return 3; }"),
        "wire::kTable": ("kTable{1, 2}", "kTable{2, 1}"),
    }
    code, names = changes(*held.values(), ("(length & mask)", "length % (mask + 1)"))
    assert (code, held.keys() - names) == (2, set())
    assert "wire::header" not in names  # its rewrite is proved harmless


def test_a_failed_assertion_is_a_finding_and_its_class_is_still_read(tmp_path):
    text = 'struct S {\n int a;\n static_assert(sizeof(int) == 3, "no");\n};\n'
    header = read_header(write(tmp_path, text, "t.hpp"))
    assert [(p.kind, p.place.line) for p in header.problems()] == [("assertion", 3)]
    assert header.records["struct S"].size_bytes == 4


@pytest.mark.parametrize(
    "text",
    [
        "struct S { int a = 1, b = 2; }; inline int f() { S s = {5}; return s.b; }",
        "enum class E { A }; inline int operator+(E, int) { return 7; }\n"
        "inline int f() { return E::A + 1; }",
        "enum E { A }; inline bool f(E e) { return e - 1 < 0; }",
        "inline int f() { return sizeof('a'); }",
        "constexpr int k = 1; namespace n { inline int f() { return k; } constexpr int k = 2; }",
        "inline int g(char) { return 1; } inline int g(int) { return 2; }\n"
        "inline int f() { return g('a'); }",
        "constexpr int k = 1; inline int f(int k) { return k + ::k; }",
        "inline void f(int &a) { a = 1; }",
    ],
)
def test_a_function_that_would_mean_something_else_in_c_is_held_by_its_text(tmp_path, text):
    functions = read_header(write(tmp_path, text + "\n", "t.hpp")).functions
    (function,) = (f for name, f in functions.items() if name.rpartition("::")[2] == "f")
    assert function.declaration.held


def test_cpp_in_a_dot_h_file_is_recognised_and_one_bad_declaration_costs_no_other(tilewire):
    text = "namespace n { enum { A = 1 }; constexpr int B = missing; constexpr int C = 3; }\n"
    result = tilewire("constants", "-", "--format", "json", input=text)
    assert (result.exit_code, json.loads(result.stdout)) == (2, {"n::A": 1, "n::C": 3})
    assert "B cannot be read" in result.stderr
    result = tilewire("constants", "-", "--language", "c", input=text)
    assert (result.exit_code, "`namespace n {` is C++" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("struct A { int a; };\nstruct B { A a; };", "c++"),
        ("enum E : unsigned char { X };\nstruct B { E e; };", "c++"),
        ("struct B { std::uint32_t a; };", "c++"),
        ('struct B { alignas(4) int a; };\nstatic_assert(sizeof(struct B) == 4, "");', "c"),
    ],
)
def test_the_language_is_the_one_in_which_it_compiles(tmp_path, text, language):
    header = read_header(write(tmp_path, text + "\n"))
    assert (header.build.language, list(header.problems())) == (language, [])
    assert "struct B" in header.records


def test_an_undefined_packed_is_refused_as_in_c(tmp_path):
    header = read_header(write(tmp_path, "struct C { char a; int b; } __packed;\n", "t.hpp"))
    assert (header.records, [problem.name for problem in header.problems()]) == ({}, ["C"])
