"""`Header(layout=...)`: each way in which a struct can differ from its schema."""

import json

import pytest

from tests.headers.support import edited, line_of, named, report, write

HEADER = """#include <stdint.h>
typedef uint32_t be32;
#define DESC_LANES 2
struct span { uint16_t at; uint16_t size; };
struct desc {
    uint8_t op;
    uint8_t low:3, high:5;
    int16_t delta;
    be32 key;
    uint64_t addr;
    struct span lanes[DESC_LANES];
    union { float gain; uint32_t raw; };
    uint32_t reserved;
};
/* end */
"""
SCHEMA = """from construct import *
from tilewire.layout import Family, Getter, Header, Setter
DESC = Struct(
    "op" / Int8ul,
    "_anonymous0" / BitStruct("high" / BitsInteger(5), "low" / BitsInteger(3)),
    "delta" / Int16sl,
    "key" / Int32ub,
    "addr" / Int64ul,
    "lanes" / Struct("at" / Int16ul, "size" / Int16ul)[2],
    "gain" / Float32l,
    Padding(4),
)
FAMILY = Family("desc", DESC, headers=[Header("desc.h", layout="struct desc", OPTIONS)])
"""
END = "/* end */"


@pytest.fixture
def check(tilewire, tmp_path, need, monkeypatch):
    need("cc")
    monkeypatch.chdir(tmp_path)

    def run(*edits, options="", flags=(), schema=SCHEMA, header=HEADER):
        edited(write(tmp_path, header, "desc.h"), tmp_path, *edits)
        write(tmp_path, schema.replace("OPTIONS", options), "desc.py")
        return report(tilewire, "check", "desc.h", "--schema", "desc.py", "--no-hazards", *flags)

    return run


def rules(findings):
    failing = named(finding for finding in findings if finding["status"] != "warning")
    return {f"{rule} {name.removeprefix('struct desc.')}" for rule, name in failing}


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("low:3, high:5", "high:5, low:3"), {"member-moved low", "member-moved high"}),
        (("low:3, high:5", "low:3, high:4"), {"member-resized high"}),
        (
            ("at; uint16_t size", "size; uint16_t at"),
            {"member-moved lanes.at", "member-moved lanes.size"},
        ),
        (("int16_t delta", "int8_t delta"), {"member-resized delta"}),
        (("int16_t delta", "uint16_t delta"), {"member-type delta"}),
        (("float gain", "uint32_t gain"), {"member-type gain"}),
        (("be32 key", "uint32_t key"), {"member-byte-order key"}),
        (("uint32_t reserved", "uint32_t priority"), {"member-unbound priority"}),
        (("reserved;", "reserved[3];"), {"struct-size struct desc"}),
        (("int16_t delta;", "int16_t step;"), {"member-missing delta", "member-unbound step"}),
        (("struct desc {", "struct other {"), {"struct-missing struct desc"}),
        ((END, "#define addr key"), {"shadowed addr"}),
        ((END, "#define desc span"), {"shadowed desc"}),
    ],
)
def test_a_difference_fails(check, edit, expected):
    status, findings = check(edit)
    assert (status, rules(findings)) == (1, expected)


def test_a_finding_points_at_both_declarations(check, tmp_path):
    _, (finding,) = check(("be32 key", "uint32_t key"))
    assert finding["line"] == line_of(tmp_path / "desc.h", "key;")
    assert finding["related"] == [
        {"file": "desc.py", "line": line_of(tmp_path / "desc.py", '"key"')}
    ]
    assert check(("be32 key", "uint32_t key"), options='swapped=["key"]') == (0, [])


def test_the_rest_is_named_once_and_fails_only_when_required(check, tilewire):
    assert check((END, "int desc_send(struct desc *);\n#define DESC_AT(n) ((n) * 32)")) == (0, [])
    result = tilewire("check", "desc.h", "--schema", "desc.py", "--format", "json")
    listed = [finding["name"] for finding in json.loads(result.stdout)["findings"]]
    assert sorted(listed) == ["DESC_AT", "DESC_LANES", "desc_send", "struct desc.raw"]
    for flags in (["--strict"], ["--require", "desc"]):
        status, findings = check(flags=flags)
        assert (status, rules(findings)) == (
            1,
            {"constant-unbound DESC_LANES", "member-unbound raw"},
        )


@pytest.mark.parametrize(
    "edit",
    [
        ("    int16_t delta;", "#ifdef __riscv\nuint16_t delta;\n#else\nint16_t delta;\n#endif"),
        (
            "#define DESC_LANES 2",
            "#ifdef __riscv\n#define DESC_LANES 4\n#else\n#define DESC_LANES 2\n#endif",
        ),
        (
            "typedef uint32_t be32;",
            "#ifdef __riscv\ntypedef uint64_t be32;\n#else\ntypedef uint32_t be32;\n#endif",
        ),
        (END, "#ifdef __riscv\n#define key addr\n#endif"),
        (
            "struct desc {",
            "#ifdef __riscv\n#define ABI __attribute__((ms_struct))\n#else\n#define ABI\n#endif\n"
            "struct ABI desc {",
        ),
        ("struct span {", "#ifdef __riscv\n#pragma pack(1)\n#endif\nstruct span {"),
    ],
)
def test_a_layout_that_rests_on_an_unread_arm_is_undecided(check, edit):
    status, findings = check(edit)
    assert (status, named(findings)) == (2, [("unread-arm", "#ifdef __riscv")])


def test_each_target_is_compared(check, need):
    need("clang")
    status, findings = check(
        ("uint64_t addr", "unsigned long addr"), flags=["--target", "host", "--target", "rv32"]
    )
    (resized,) = [f for f in findings if f["rule"] == "member-resized"]
    assert (status, resized["configurations"]) == (1, ["rv32"])


FUNCTIONS = """
static inline uint32_t desc_key(const struct desc *d) { return __builtin_bswap32(d->key); }
static inline void desc_set(struct desc *d, uint64_t addr, int16_t delta, uint32_t key,
                            uint8_t low) {
    d->op = 7; d->addr = addr; d->delta = delta; d->key = __builtin_bswap32(key); d->low = low;
}
"""
BOUND = """functions={"desc_key": Getter("key"),
    "desc_set": Setter(["addr", "delta", "key", "low"], also={"op": 7})}"""


@pytest.mark.parametrize(
    ("edit", "wrong"),
    [
        (("", ""), None),
        (("return __builtin_bswap32", "return "), "desc_key"),
        (("= __builtin_bswap32", "= "), "desc_set"),
        (("= addr;", "= addr == 0x123456789 ? 0 : addr;"), "desc_set"),
        (("d->op = 7;", "d->op = 7; d->high = 0;"), "desc_set"),
        (("d->op = 7;", "d->op = 7; ((uint8_t *)d)[25] = 0;"), "desc_set"),
        (("d->delta = delta;", "if (delta >= 0) d->delta = delta;"), "desc_set"),
    ],
)
def test_functions_on_the_struct_are_proved_against_the_wire(check, edit, wrong):
    status, findings = check((END, FUNCTIONS), edit, options=BOUND)
    assert (status, named(findings)) == ((1, [("function-differs", wrong)]) if wrong else (0, []))


@pytest.mark.parametrize(
    ("edit", "status", "expected"),
    [
        (("d->op = 7;", "d->op = 7;\n#ifdef FAST\nreturn;\n#endif\n"), 2, "unread-arm #ifdef FAST"),
        (("d->low = low;\n}", "d->low = low;\n}\n#define desc_key(d) 0"), 1, "shadowed desc_key"),
    ],
)
def test_what_could_undo_a_proof_counts_in_a_partly_bound_header(check, edit, status, expected):
    found, findings = check((END, FUNCTIONS), edit, options=BOUND)
    assert (found, rules(findings)) == (status, {expected})


VARIANTS = """from construct import *
from tilewire.layout import Family, Header, Setter
A, B = Struct("op" / Int8ul, "x" / Int8ul), Struct("op" / Int8ul, Padding(7), "z" / Int64ul)
HEADER = Header("desc.h", layout={1: "a", 2: "b"}, functions={"set": Setter(["x"], also={"op": 1})})
FAMILY = Family("desc", select="op", variants={1: "A" / A, 2: "B" / B}, headers=[HEADER])
"""
TWO_STRUCTS = """#include <stdint.h>
struct a { uint8_t op, x; };
struct b { uint8_t op, pad[7]; uint64_t z; };
static inline void set(struct a *a, uint8_t x) { a->op = 1; a->x = x; }
"""


def test_each_variant_may_be_its_own_struct(check):
    assert check(schema=VARIANTS, header=TWO_STRUCTS) == (0, [])
    edits = ("uint64_t z", "int64_t z"), ("op = 1", "op = 2")
    _, findings = check(*edits, schema=VARIANTS, header=TWO_STRUCTS)
    assert named(findings) == [("member-type", "struct b.z"), ("function-differs", "set")]


WORDS = """from typing import Annotated, NamedTuple
from construct import Int16ul
from tilewire.layout import *
class B(NamedTuple):
    kind: Annotated[int, Int16ul, Field(0, "", c_shift="KIND_SHIFT")] = 0
    dims: Annotated[int, Int16ul, Field(0, "", bit=16, c_shift="DIMS_SHIFT")] = 0
FAMILY = Family("desc", B, headers=[Header("desc.h", OPTIONS)])
"""
HALVES = "struct pkt { unsigned short head, setup; };\nenum { KIND_SHIFT = 0, DIMS_SHIFT = 0 };"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (1, {"constant-changed DIMS_SHIFT"})),
        ("word_bits=16", (0, set())),
        ('layout="pkt", members={"head": "kind", "setup": "dims"}', (0, set())),
    ],
)
def test_a_shift_may_count_within_a_member(check, options, expected):
    status, findings = check(schema=WORDS, header=HALVES, options=options)
    assert (status, rules(findings)) == expected


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("uint32_t", []), ("be32", ["member-byte-order"]), ("int32_t", ["member-type"])],
)
def test_a_divided_member_keeps_its_byte_order_and_sign(check, kind, expected):
    header = f"#include <stdint.h>\ntypedef uint32_t be32;\nstruct pkt {{ {kind} all; }};"
    options = 'prefixes=(), layout="pkt", members={"all": ["kind", "dims"]}'
    status, findings = check(schema=WORDS, header=header, options=options)
    assert (status, [finding["rule"] for finding in findings]) == (len(expected), expected)


MIRROR = "prefixes=(), struct={'kind': 'kind', 'dims': 'dims'}, functions={'get': Getter('dims')}"
GET = "static inline unsigned get(const struct pkt *p) { return p->dims; }"


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ("unsigned short kind, dims", 0),
        ("unsigned short dims, kind", 1),
        ("unsigned dims, kind", 0),
    ],
)
def test_an_unbound_struct_that_mirrors_the_block(check, tilewire, members, status):
    """With a word for each field it is a decoded block, whose order is its own."""
    header = f"struct pkt {{ {members}; }};\n{GET}"
    found, findings = check(schema=WORDS, header=header, options=MIRROR)
    assert (found, [len(f["related"]) for f in findings]) == (status, [1, 1] * status)
    if "short" in members:
        run = ("vectors", "run", "--schema", "desc.py", "--family", "desc", "--testee", "c")
        assert tilewire(*run, "--headers", ".").exit_code == status


def test_the_cpp_testee_answers_through_a_cpp_struct(tilewire, need, tmp_path):
    need("c++")
    code = """namespace n { enum class Op : char { A, B }; enum Step { BACK = -1, ON };
    struct C { Op op; char p[3]; int z:9; Step s:4; Step step; }; }"""
    header, schema = write(tmp_path, code, "c.hpp"), tmp_path / "c.py"
    assert tilewire("init", header, "--struct", "n::C", "-o", schema).exit_code == 0
    run = ("vectors", "run", "--schema", schema, "--family", "c", "--testee", "cpp")
    result = tilewire(*run, "--headers", tmp_path)
    assert (result.exit_code, " real headers" in result.stdout) == (0, True), result.output


def test_the_compiled_testee_answers_through_the_struct(check, tilewire):
    run = ("vectors", "run", "--schema", "desc.py", "--family", "desc", "--headers", ".")
    check((END, FUNCTIONS), options=BOUND)
    assert tilewire(*run, "--testee", "c").exit_code == 0
    check(("int16_t delta", "uint16_t delta"), ("low:3, high:5", "high:5, low:3"))
    result = tilewire(*run, "--testee", "c")
    assert result.exit_code == 1
    assert "fields.delta: expected -1, got 65535" in result.stdout
    assert "words[0]: expected" in result.stdout


@pytest.fixture
def check_draft(tilewire, tmp_path, need):
    """Draft `struct s` from some C, then check the draft against that C after some edits."""
    need("gcc")

    def run(code, *edits):
        header, schema = write(tmp_path, f"#include <stdint.h>\n{code}\n", "s.h"), tmp_path / "s.py"
        assert tilewire("init", header, "--struct", "s", "-o", schema, "--force").exit_code == 0
        edited(header, tmp_path, *edits)
        return report(tilewire, "check", header, "--schema", schema, "--no-hazards")

    return run


@pytest.mark.parametrize("parts", ["int16_t v[2]", "struct { uint16_t low, high; } v"])
def test_an_array_or_a_struct_that_becomes_one_integer_fails(check_draft, parts):
    status, findings = check_draft(f"struct s {{ uint32_t op; {parts}; }};", (parts, "uint32_t v"))
    assert (status, ("member-unbound", "struct s.v") in named(findings)) == (1, True)


def test_an_arm_of_a_union_is_bound_whole_or_not_at_all(check_draft):
    code = "struct s { union { uint32_t raw; struct { uint16_t a; uint8_t b; }; }; };"
    status, findings = check_draft(code, ("b;", "b, c;"), ("raw;", "raw, other;"))
    assert (status, rules(findings)) == (1, {"member-unbound struct s.c"})


def test_bit_fields_are_stored_as_the_struct_that_declares_them(check_draft):
    code = """struct __attribute__((scalar_storage_order("big-endian"))) in { uint16_t a:3, b:13; };
    struct s { struct in i; uint16_t x; };"""
    assert check_draft(code) == (0, [])
    status, findings = check_draft(code, ("big-endian", "little-endian"))
    assert (status, {name for _, name in named(findings)}) == (1, {"struct s.i.a", "struct s.i.b"})


def test_an_array_of_no_length_that_is_no_tail_is_listed(check):
    _, findings = check(("be32 key;", "be32 mark[0]; be32 key;"), flags=["--strict"])
    assert "member-unbound mark" in rules(findings)


@pytest.mark.parametrize("name", ["_io", "a$b", "_anonymous"])
def test_a_member_that_no_schema_can_name_is_refused_by_init(tilewire, tmp_path, need, name):
    need("cc")
    result = tilewire("init", write(tmp_path, f"struct s {{ int {name}; }};", "s.h"))
    assert (result.exit_code, f"a field called {name}" in result.stderr) == (2, True)


def test_the_compiled_testee_passes_any_byte_through_a_bool(check_draft, tilewire, tmp_path):
    assert check_draft("struct s { _Bool last; uint8_t op; _Bool go:1; };")[0] == 0
    run = ("vectors", "run", "--schema", tmp_path / "s.py", "--family", "s", "--testee", "c")
    result = tilewire(*run, "--headers", tmp_path)
    assert (result.exit_code, " real headers" in result.stdout) == (0, True), result.output


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("#ifdef __riscv\n#define W 2\n#else\n#define W 1\n#endif\n#define K W", 2),
        ("enum { Z,\n#ifdef __riscv\nY,\n#endif\nK };", 2),
        ("enum {\n#ifndef __riscv\nY,\n#endif\nK };", 2),
        ('#define K 1\n#ifdef __riscv\n#include "card.h"\n#endif', 2),
        ("#define K 1\n#ifdef __riscv\n#include <card.h>\n#endif", 2),
        ("enum { Z,\n#ifdef __riscv\nY,\n#endif\nK = 1 };", 0),
        ("#define K 2\n#ifndef __riscv\n#undef K\n#define K 1\n#endif", 2),
        ("enum { Z, K,\n#ifdef __riscv\nY\n#endif\n};", 0),
    ],
)
def test_a_bound_constant_that_another_build_may_change(check, tmp_path, code, status):
    write(tmp_path, "#undef K\n#define K 2\n", "card.h")
    found, findings = check((END, code), options='constants={"K": 1}', flags=["-I."])
    assert (found, {f["rule"] for f in findings}) == (status, {"unread-arm"} if status else set())


def test_a_tail_that_another_member_comes_to_count_fails(check_draft):
    code = "#define __counted_by(n)\nstruct s { uint32_t a, b; uint32_t d[] __counted_by(a); };"
    assert check_draft(code) == (0, [])
    status, findings = check_draft(code, ("by(a)", "by(b)"))
    assert (status, named(findings)) == (1, [("member-resized", "struct s.d")])


def one_member_each(types):
    """A struct with a 16-byte slot for each declaration, so that no retype moves another."""
    members = (f"_Alignas(16) {kind.replace('@', name)};" for name, kind in types.items())
    typedefs = "typedef float pair __attribute__((vector_size(8)));\n"
    typedefs += "typedef unsigned __int128 be128;\n"
    return typedefs + f"struct s {{ {' '.join(members)} }};"


def test_a_retype_of_the_same_size_fails(check_draft):
    retypes = {
        "to_bytes": ("uint32_t @", "uint8_t @[4]"),
        "to_bool": ("uint8_t @", "_Bool @"),
        "from_bool": ("_Bool @", "uint8_t @"),
        "to_wide": ("uint8_t @[16]", "unsigned __int128 @"),
        "from_wide": ("unsigned __int128 @", "uint8_t @[16]"),
        "wide_sign": ("unsigned __int128 @", "__int128 @"),
        "wide_float": ("unsigned __int128 @", "long double @"),
        "wide_order": ("unsigned __int128 @", "be128 @"),
        "to_complex": ("uint64_t @", "float _Complex @"),
        "to_vector": ("double @", "pair @"),
    }
    same_meaning = {
        "one_element": ("uint32_t @", "uint32_t @[1]"),
        "fixed_now": ("unsigned long @", "uint64_t @"),
    }
    old, new = (
        one_member_each({name: pair[side] for name, pair in (retypes | same_meaning).items()})
        for side in (0, 1)
    )
    assert rules(check_draft(old)[1]) == set()
    status, findings = check_draft(old, (old, new))
    assert (status, rules(findings)) == (1, {f"member-type struct s.{name}" for name in retypes})


def test_a_schema_can_state_the_types_that_it_means(check):
    edits = ("uint8_t op", "_Bool op"), ("be32 key", "uint8_t key[4]")
    status, findings = check(*edits)
    assert (status, rules(findings)) == (1, {"member-type op", "member-type key"})
    assert 'c_types={"key": "byte array"}' in findings[1]["message"]
    flag = SCHEMA.replace('"op" / Int8ul', '"op" / Flag')
    assert check(*edits, schema=flag, options='c_types={"key": "byte array"}') == (0, [])


def test_a_type_that_depends_on_the_target_is_undecided_on_the_host_alone(check):
    edits = (
        ("uint64_t addr", "unsigned long addr"),
        ("uint32_t reserved", "char reserved[4]"),  # its sign does not matter
    )
    status, findings = check(*edits)
    assert (status, rules(findings)) == (2, {"depends-on-target addr"})
    assert check(*edits, flags=["--target", "host"]) == (0, [])
    stated = 'c_types={"addr": "unsigned long"}'
    assert check(*edits, options=stated) == (0, [])
    assert "depends-on-target addr" in rules(check(*edits, options=stated, flags=["--strict"])[1])


def test_a_draft_notes_its_target_dependent_types_and_notices_new_ones(check_draft):
    code = """struct s { long n; void *p; char name[8];
        int8_t tap; uint64_t at; union { uint64_t raw; }; };"""
    assert rules(check_draft(code)[1]) == set()
    edits = ("int8_t tap", "char tap"), ("uint64_t at", "uintptr_t at"), ("raw;", "raw; void *q;")
    status, findings = check_draft(code, *edits)
    expected = {"depends-on-target struct s.tap", "depends-on-target struct s.at"}
    assert (status, rules(findings)) == (2, expected)


RING_SCHEMA = """from construct import Int32ul, Struct
from tilewire.layout import Family, Getter, Header
READ = Struct("op" / Int32ul, "size" / Int32ul, "key" / Int32ul)
WRITE = Struct("op" / Int32ul, "key" / Int32ul, "size" / Int32ul)
HEADER = Header("desc.h", functions={"size_of": Getter("size")})
FAMILY = Family("ring", select="op", variants={1: READ, 2: WRITE}, headers=[HEADER])
"""


@pytest.mark.parametrize(
    ("size", "rules"), [("w[0] == 2 ? w[2] : w[1]", []), ("w[1]", ["function-differs"])]
)
def test_a_getter_must_find_its_field_in_each_block_class(check, size, rules):
    header = "#include <stdint.h>\nstatic inline uint32_t size_of(const uint32_t *w)"
    status, findings = check(schema=RING_SCHEMA, header=f"{header} {{ return {size}; }}\n")
    assert (status, [finding["rule"] for finding in findings]) == (len(rules), rules)
