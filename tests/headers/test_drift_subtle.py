"""`diff` on changes that leave the plain values, sizes and 32-bit results as they were."""

from tests.headers.drift.test_accounting import verdicts_against_header_and_lock
from tests.headers.support import write

BREAK, UNDECIDED, SAME = "wire break", "undecided", None

# Each case declares a name of its own, so that one header holds them all.
CASES = {
    "high": ("#define high(x) ((unsigned)((x) >> 32))", "32", "40", BREAK),
    "upper": ("#define upper(x) ((x) >> 16)", "(x) >> 16", "((x) >> 16) & 0xFFFF", BREAK),
    "low": ("#define low(x) ((x) & 255)", "(x) & 255", "(unsigned char)(x)", "compatible"),
    "bare": ("#define bare(x) ((x) * 4)", "((x)", "(x", UNDECIDED),
    "loose": ("#define loose(x) ((x) + 4)", "((x) + 4)", "(x) + 4", UNDECIDED),
    "set": ("#define set(w, v) ((w) |= (v))", "|=", "|", BREAK),
    "size": ("#define size(x) (sizeof(x) * 0 + 4)", "sizeof(x) * 0 + ", "", UNDECIDED),
    "SUM": ("#define SUM (1 + 4)", "(1 + 4)", "1 + 4", UNDECIDED),
    "MASK": ("#define MASK 0xFFull", "ull", "u", UNDECIDED),
    "BIT": ("#define BIT 256", "256", "(1ul << 8)", "compatible"),
    "DOOR": ("#define DOOR ((int *)0x40)", "40", "44", UNDECIDED),
    "PACKED": ("#define PACKED __attribute__((packed))", "packed", "aligned(8)", UNDECIDED),
    "INLINE": ("#define INLINE static", "static", "static __attribute__((unused))", SAME),
    "RING": ("#define RING(n) static int n[16]", "16", "32", UNDECIDED),
    "FEATURE": ("#define FEATURE", "#define FEATURE", "", BREAK),
    "LATE": (
        "#define LATE 2",
        "#define LATE 2",
        "#ifndef __riscv\n#define LATE 2\n#endif",
        UNDECIDED,
    ),
    "DEPTH": ("#define DEPTH 2", "#define DEPTH 2", "#ifndef DEPTH\n#define DEPTH 2\n#endif", SAME),
    "#ifdef IN": ("#ifdef OUT\n#ifdef IN\nint i;\n#endif\n#endif", "OUT", "OFF", UNDECIDED),
    "#ifdef T": (
        '#ifdef T\n_Static_assert(1, ""); enum { t = 1 };\n#endif',
        "= 1",
        "= 2",
        UNDECIDED,
    ),
    "#ifdef S": ("#ifdef S\nenum { s=1 };\n#endif", "=", " = ", SAME),
    "struct a": ("struct a { int x, y; };", "struct", "struct __attribute__((packed))", UNDECIDED),
    "struct v": ("struct v { volatile int x; };", "volatile", "", UNDECIDED),
    "struct h.call": ("struct h { int (*call)(int); };", "(int)", "(int, int)", BREAK),
    "alias": ("typedef struct old { char x[3]; } alias;", "old", "other", SAME),
    "declared": ("int declared(int count);", "count", "number", SAME),
    "wider": ("unsigned wider(unsigned char x) { return x; }", " char", "", BREAK),
    "top": ("unsigned top(unsigned x) { return x & (1 << 31); }", "31", "30", BREAK),
    "sign": ("unsigned sign(unsigned x) { return x & (1u << 31); }", "1u", "1", SAME),
    "rest": (
        "unsigned rest(unsigned a, unsigned b) { return a % b; }",
        "a % b",
        "a - a / b * b",
        SAME,
    ),
    "never": ("unsigned never(unsigned x) { return x >> 32; }", "32", "3", UNDECIDED),
    "more": ("void more(int a[2]) { a[0] = 1; }", "[2]) {", "[3]) { a[2] = 1;", BREAK),
    "bell": ("void bell(volatile int *a) { *a = 1; *a = 2; }", "*a = 1;", "", UNDECIDED),
    "poll": ("int poll(volatile int *a) { return *a; }", "*a; }", "a[0]; }", SAME),
    "plain": ("int plain(volatile int *a) { return *a; }", "volatile", "", UNDECIDED),
    "sure": ("unsigned sure(unsigned x) { assert(x < 4); return x * 2; }", "* 2", "<< 1", SAME),
    "stern": ("unsigned stern(unsigned x) { assert(x < 4); return x; }", "< 4", "< 3", BREAK),
    "inner": (
        "unsigned inner(unsigned x) { return ({ unsigned y = x; y + 4; }); }",
        "4",
        "5",
        BREAK,
    ),
}


def test_each_gets_its_verdict(need, tmp_path):
    need("cc")
    before = "\n".join(code for code, _, _, _ in CASES.values())
    after = "\n".join(code.replace(old, new) for code, old, new, _ in CASES.values())
    guarded = f"#ifndef G_H\n#define G_H 1\n#include <assert.h>\n{before}\n#endif\n"
    old = write(tmp_path, guarded, "old.h")
    new = write(tmp_path, f"#pragma once\n#include <assert.h>\n{after}\n", "new.h")
    expected = {name: case[3] for name, case in CASES.items() if case[3]}
    for verdicts in verdicts_against_header_and_lock(old, new):
        assert {name: v for name, v in verdicts.items() if v != "rename"} == expected
