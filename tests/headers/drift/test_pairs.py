"""`diff --prefixes` on structs, functions and macros that are no integers."""

import pytest

from tests.headers.support import named, report, write
from tilewire_headers.drift import formula_comparison, other_targets
from tilewire_headers.proof.solver import SolverTimeoutError

HOST = """
typedef unsigned be32;
enum { HOST_OP_INFO = 3 };
struct info { unsigned version; unsigned flags; char label[24]; };
typedef struct { unsigned short op, rowCount; unsigned reserved; } host_job_t;
struct host_link { be32 size; };
struct host_only { int a; };
struct private_state { int b; };
#define HOST_SLOT(n) ((n) * 4u)
#define HOST_NAME "card"
"""
DEVICE = """
enum { FW_OP_INFO = 3 };
struct info { unsigned version; char label[24]; unsigned flags; };
struct fw_job { unsigned short opcode, row_count; char pad[4]; };
struct fw_link { unsigned size; };
#define FW_SLOT(n) ((n) * 8u)
#define FW_NAME "card"
"""


@pytest.fixture
def compare(tilewire, need, tmp_path, monkeypatch):
    need("cc")
    monkeypatch.chdir(tmp_path)

    def run(host, device, *options):
        paths = write(tmp_path, host, "host.h"), write(tmp_path, device, "fw.h")
        return report(tilewire, "diff", *paths, "--prefixes", "HOST_", "FW_", *options)

    return run


def test_structs_and_macros_are_compared_and_a_lone_one_fails_under_strict(compare):
    status, findings = compare(HOST, DEVICE, "--strict")
    assert (status, sorted(named(findings))) == (
        1,
        [
            ("pair-differs", "HOST_SLOT"),
            ("pair-differs", "struct host_link.size"),
            ("pair-differs", "struct info.flags"),
            ("pair-differs", "struct info.label"),
            ("pair-skipped", "struct host_only"),
        ],
    )


def test_a_lone_struct_passes_otherwise(compare):
    assert compare("enum { HOST_A };\nstruct host_only { int a; };", "enum { FW_A };") == (0, [])


@pytest.mark.parametrize(
    ("member", "status", "rule"),
    [
        ("int dstAddr, srcAddr; long long n;", 1, "pair-differs"),
        ("int src, dst; long n;", 2, "depends-on-target"),
        ("int src, dst;\n#ifdef __riscv\nint core;\n#endif\nlong long n;", 2, "unread-arm"),
    ],
)
def test_a_struct_that_only_seems_to_be_the_same(compare, member, status, rule):
    found = compare("struct host_d { int src, dst; long long n; };", f"struct fw_d {{ {member} }};")
    assert (found[0], {f["rule"] for f in found[1]}) == (status, {rule})


def test_a_constant_that_an_unread_arm_decides(compare):
    device = "#ifdef __riscv\n#define W 2\n#else\n#define W 1\n#endif\n#define FW_A W\n"
    status, findings = compare("#define HOST_A 1", device)
    assert (status, named(findings)) == (2, [("unread-arm", "#ifdef __riscv")])


LONG = "struct host_d { long n; };", "struct fw_d { long n; };"


def test_the_64_bit_host_is_compared_with_a_named_32_bit_device(compare, need):
    need("clang")
    status, findings = compare(*LONG, "--target", "host", "--target", "rv32")
    assert (status, named(findings)) == (
        1,
        [("pair-differs", "struct host_d"), ("pair-differs", "struct host_d.n")],
    )


def test_with_no_32_bit_compiler_a_pair_that_uses_long_is_undecided(compare, monkeypatch):
    monkeypatch.setattr(other_targets, "_options_to_try", lambda *_: [])
    status, findings = compare(*LONG)
    assert (status, [f["rule"] for f in findings]) == (2, ["depends-on-target"])
    assert compare("#define HOST_A 1", "#define FW_A 1") == (0, [])


def test_a_pair_that_is_not_proved_is_undecided_even_if_the_solver_ran_out_of_time(
    compare, monkeypatch
):
    def time_out(*_, **__):
        raise SolverTimeoutError.after(20)

    monkeypatch.setattr(formula_comparison, "find", time_out)
    text = "#define {0}_A 1\n#define {0}_SCALE {1}.5f\n#define {0}_SLOT(n) ((n) * {1}u)\n"
    status, findings = compare(text.format("HOST", 4), text.format("FW", 8))
    assert (status, sorted(named(findings))) == (
        2,
        [("pair-undecided", "HOST_SCALE"), ("pair-undecided", "HOST_SLOT")],
    )
