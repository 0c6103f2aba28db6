"""Headers as they are. Expected values are gcc's on x86-64, or follow from the C standard."""

import json
import sys

import pytest

from tests.headers.support import write
from tilewire.errors import CannotCheckError, InputError
from tilewire_headers.reader import Options, read_header


@pytest.fixture(autouse=True)
def _compiler(need):
    need("cc")


def values(path, **options):
    return {n: c.value for n, c in read_header(path, Options(**options)).constants.items()}


def layout(path, name, **options):
    record = read_header(path, Options(**options)).records[name]
    return record.size_bytes, {n: m.offset_bits for n, m in record.members.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define N 16 /* a\nb */\n// enum { kOld = 3 };", {"N": 16}),
        (
            '#ifdef __cplusplus\nextern "C" {\n#endif\nenum {A=1};\n#ifdef __cplusplus\n}\n#endif',
            {"A": 1},
        ),
        ("enum {E=0x80000101};\n#define M (~0u << 16)", {"E": 0x80000101, "M": 0xFFFF0000}),
        (
            "enum {A=1<<4, B, C=B*2, D=-7/2, F=010, G=(uint8_t)0x1FF};",
            {"A": 16, "B": 17, "C": 34, "D": -3, "F": 8, "G": 255},
        ),
        (
            "#define ROW_SHIFT 16\n#define SH(f) f##_SHIFT\n#define SZ(x) sizeof(x)\n"
            "#define X SH(ROW)\n#define Y (64/SZ(uint32_t))",
            {"ROW_SHIFT": 16, "X": 16, "Y": 16},
        ),
        ("#if -7%2 == -1\n#define A 1\n#else\n#define A 2\n#endif", {"A": 1}),
        ("enum {K = 5};\n#define A (K * 32)\n#define B 1\n#undef B", {"K": 5, "A": 160}),
        (
            "#define U (~0ull)\n#define S (-0x7fffffffffffffffll - 1)\n#define C 'a'",
            {"U": 2**64 - 1, "S": -(2**63), "C": 97},
        ),
        (
            "enum {A __attribute__((deprecated)) = 2,"
            "B = __builtin_types_compatible_p(int, int)};\n#define A A",
            {"A": 2, "B": 1},
        ),
        (
            'extern int v;\n#define S "s"\n#define F 1.5\n#define P ((void *)0)\n'
            "#define V v\n#define T unsigned\n"
            "#define ADDRESS ((unsigned long)&v)\n#define L 1, 2\n#define OPEN (\n"
            "#define HERE __LINE__\n#define INLINE static inline\n#define INIT {0}\n#define A 1",
            {"A": 1},
        ),
        (
            "static inline int f(void) { enum {LOCAL = 1}; return ({ LOCAL; }); }\nenum {A};",
            {"A": 0},
        ),
    ],
)
def test_constants_are_the_compilers(tmp_path, text, expected):
    assert values(write(tmp_path, text + "\n")) == expected


def test_byte_order_marks_and_crlf_change_neither_values_nor_lines(tmp_path):
    write(tmp_path, b"\xef\xbb\xbf#define INNER 2\r\n", "inner.h")
    text = b'\xef\xbb\xbf#define A 1\r\n#define B \\\r\n 3\r\n#include "inner.h"\r\n'
    text += b"enum {C}; /* \xe9 */\r\n"
    header = read_header(write(tmp_path, text))
    found = {name: (c.value, c.place.line) for name, c in header.visible.items()}
    assert found == {"A": (1, 1), "B": (3, 2), "INNER": (2, 1), "C": (0, 5)}
    assert list(header.constants) == ["A", "B", "C"]


def test_layouts_are_the_compilers(tmp_path):
    path = write(
        tmp_path,
        """#include <stdint.h>
        struct __attribute__((packed)) p {uint8_t op; uint32_t addr;};
        struct q {uint8_t op; uint32_t addr;};
        typedef struct {uint8_t a; uint16_t b; uint64_t c;} s;
        struct bf {uint32_t a:1; uint16_t b:16;};
        struct r {uint32_t wp[CORES]; uint32_t status;};
        #pragma pack(push, 2)
        struct u {uint8_t a; union {uint32_t b; uint8_t c;}; uint8_t rest[];};
        #pragma pack(pop)
        """,
    )
    two = {"defines": ("CORES=2",)}
    assert layout(path, "struct p", **two) == (5, {"op": 0, "addr": 8})
    assert layout(path, "struct q", **two) == (8, {"op": 0, "addr": 32})
    assert layout(path, "s", **two) == (16, {"a": 0, "b": 16, "c": 64})
    assert layout(path, "struct u", **two) == (6, {"a": 0, "b": 16, "c": 16, "rest": 48})
    assert layout(path, "struct bf", **two) == (4, {"a": 0, "b": 16})
    assert layout(path, "struct bf", **two, flags=("-mms-bitfields",))[0] == 8
    assert layout(path, "struct r", **two)[1]["status"] == 64
    assert layout(path, "struct r", defines=("CORES=4",))[1]["status"] == 128


def test_a_big_endian_cross_compiler_needs_nothing_to_run(tmp_path):
    pytest.importorskip("ziglang")
    path = write(
        tmp_path, "#define L sizeof(long)\n#define V 0x11223344\nstruct b {unsigned a:4, b:12;};\n"
    )
    options = {"compiler": f"{sys.executable} -m ziglang clang --target=powerpc-none-eabi"}
    assert values(path, **options) == {"L": 4, "V": 0x11223344}
    assert layout(path, "struct b", **options) == (4, {"a": 0, "b": 4})


def test_what_does_not_depend_on_a_missing_include_is_still_read(tmp_path):
    text = """#include "vendor/regs.h"
    #define A 1
    #define B (VENDOR_BASE + 1)
    struct s { vendor_t x; };
    enum { C = 3 };
    #if VENDOR_WIDE
    #define D 8
    #endif
    """
    header = read_header(write(tmp_path, text))
    assert {n: c.value for n, c in header.constants.items()} == {"A": 1, "C": 3}
    assert {n: p.line for n, p in header.missing_includes.items()} == {"vendor/regs.h": 1}
    assert {(p.name, p.place.line) for p in header.problems()} == {
        ("B", 3),
        ("s", 4),
        ("VENDOR_WIDE", 6),
    }


def test_failed_assertions_and_shadowed_names_are_problems(tmp_path):
    text = (
        'enum {A = 1};\n_Static_assert(A == 1, "");\n_Static_assert(A == 2, "no");\n#define A 2\n'
    )
    found = [(p.kind, p.place.line) for p in read_header(write(tmp_path, text)).problems()]
    assert found == [("assertion", 3), ("shadowed", 4)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x7fELF\2\1\1\0\0", "a binary file"),
        ("#define A 1\n".encode("utf-16"), "UTF-16"),
        ("#error wrong chip\n", r"t\.h:1.*wrong chip"),
        ('#include "t.h"\n#include "t.h"\n', "nested (depth 200|too deeply)"),
        ("#define M0 1\n" + "".join(f"#define M{n + 1} (M{n}+M{n})\n" for n in range(40)), "limit"),
    ],
    ids=["binary", "utf-16", "error", "includes", "macros"],
)
def test_what_is_not_a_header_or_runs_away_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises((InputError, CannotCheckError), match=cause):
        read_header(write(tmp_path, content))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("struct c { char a; long b; } __packed;", [("unreadable", "c")]),
        ("struct c { struct { char a; long b; } PACKED; };", [("unreadable", "c")]),
        ("struct c { union { struct { char a; } packed; }; } packet;", []),
        ("struct now { struct { int a; } u; };\n#define was now\n#define A u.a", []),
        ("#define was nowhere", [("unreadable", "was")]),
        ("#pragma pack(push, 1)\nstruct c { int a; };", [("pragma-leak", "pack")]),
        ("#pragma pack(push, x, 1)\n#pragma pack(push, 2)\n#pragma pack(pop, x)", []),
        ("#pragma pack(2)\n#pragma pack()", []),
        ("#define ALL ((1u << 32) - 1)", [("undefined-constant", "ALL")]),
        (
            "enum { BIG = 0x7fffffff + 1u,\nOVER = 0x7fffffff * 2 };",
            [("undefined-constant", "OVER")],
        ),
        ("#define ALL (32 < 32 ? 1u << 32 : 0)", []),
        ("static const int SUM = " + " + ".join(["1"] * 3000) + ";", []),
    ],
    ids=lambda value: str(value)[:40],
)
def test_c_that_compiles_but_misleads_is_a_problem(tmp_path, text, expected):
    header = read_header(write(tmp_path, text + "\n"))
    assert [(problem.kind, problem.name) for problem in header.problems()] == expected


@pytest.mark.parametrize(
    ("text", "flag", "status"),
    [
        ("#define GO BIT(31)", "-w", 2),
        ("#define TOP (BASE + 4)", "-w", 2),
        ("typedef unsigned uint32_t;\n#define LIMIT ((uint32_t)LATER)", "-nostdinc", 0),
    ],
)
def test_arithmetic_on_an_undefined_name_is_a_lost_constant(tilewire, text, flag, status):
    arguments = ("constants", "-", f"--cflag={flag}", "--format", "json")
    result = tilewire(*arguments, input=f"#define A 1\n{text}\n")
    assert (result.exit_code, json.loads(result.stdout)) == (status, {"A": 1})
    assert "is undeclared" in result.stderr


def chain(start, end):
    return "".join(f"struct s{n + 1} {{ struct s{n} a; }};\n" for n in range(start, end))


def test_structs_that_double_meet_a_limit(tmp_path):
    text = "struct s0 { char a; };\n"
    text += "".join(f"struct s{n + 1} {{ struct s{n} a, b; }};\n" for n in range(18))
    header = read_header(write(tmp_path, text))
    assert header.records["struct s12"].size_bytes == 4096
    assert [p.name for p in header.problems()] == [f"struct s{n}" for n in range(13, 19)]
    header = read_header(write(tmp_path, text.replace(" a, b;", " a;") + chain(18, 40)))
    assert [p.name for p in header.problems()] == [f"struct s{n}" for n in range(32, 41)]


def test_runaway_nesting_meets_a_limit(tilewire, tmp_path):
    deep = "(" * 5000 + "1" + ")" * 5000
    result = tilewire(
        "constants", write(tmp_path, f"enum {{A = {deep}}};\n#define B {deep}\n#define C 1\n")
    )
    assert result.exit_code == 2
    assert result.stderr.count("limit of 256") == 2
    assert result.stdout.splitlines()[1].split()[:2] == ["C", "1"]
