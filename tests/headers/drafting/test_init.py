"""`tilewire init`. A draft must load, and must say what it could not infer."""

import json
import subprocess

import pytest

from tests.headers.support import named, report
from tilewire.families import Catalog, gdnc


@pytest.fixture
def draft(tilewire, tmp_path, need):
    need("cc")

    def run(header, *options):
        if isinstance(header, str):
            (tmp_path / "own.h").write_text(header)
            header = tmp_path / "own.h"
        schema = tmp_path / "drafted.py"
        result = tilewire("init", header, "-o", schema, "--force", "--format", "json", *options)
        assert result.exit_code == 0, result.stderr
        (family,) = Catalog([schema]).own.values()
        return family, "\n".join(json.loads(result.stdout)["not_inferred"])

    return run


def places(family):
    slots = family.variants[0].slots.values()
    return {
        s.name: (s.word_index, s.bit_offset, s.width_bits)
        for s in slots
        if s.field.kind != "reserved"
    }


def test_the_dma_header_gives_the_hand_written_layout(draft, root):
    family, doubts = draft(root / "examples/dma/dma_protocol.h")
    assert family.name == "dma"
    assert places(family) == places(Catalog([root / "examples/dma/dma.py"])["dma"])
    assert "dma_is_valid" in doubts


def test_the_pinned_headers(draft, upstream):
    family, doubts = draft(upstream / "resident_gdnc_protocol.h")
    real = {slot.place for variant in gdnc.FAMILY.variants for slot in variant.slots.values()}
    assert {slot.place for slot in family.variants[0].slots.values()} <= real
    assert (family.word_count, places(family)["chunk_rows"]) == (16, (0, 8, 8))
    assert places(family)["serialize"] == (11, 9, 1)
    assert "code may split it" in doubts

    family, doubts = draft(upstream / "resident_matmul_block_protocol.h")
    assert places(family) == {"column": (0, 0, 16), "row": (0, 16, 8)}
    assert "No word index" in doubts


AWKWARD = """
#define NIC_W_CTRL 0
#define NIC_W_CLASS 1
#define NIC_W_ADDR 3
#define NIC_CTRL_OP_MASK 0x7u
#define NIC_CTRL_GO (1u << 3)
#define NIC_CTRL_LEN_POS 8
#define NIC_CTRL_LEN_MSK (0xFFFu << NIC_CTRL_LEN_POS)
#define NIC_CTRL_PORT_SHIFT 20
#define NIC_CTRL_PORT_WIDTH 4
#define NIC_CTRL_TAG_SHIFT 24
#define NIC_CTRL_ALT_MASK 0x300u
#define NIC_CTRL_ODD_MASK 0x50u
#define NIC_CTRL_BAD_SHIFT 4
#define NIC_CTRL_BAD_MASK 0x60u
#define NIC_LOST_SHIFT 4
#define NIC_LOST_MASK 3
#define NIC_ERROR (-8)
"""


def test_what_is_unclear_is_listed_and_not_guessed_silently(draft, tilewire, tmp_path):
    family, doubts = draft(AWKWARD)
    assert places(family) == {
        "op": (0, 0, 3),
        "go": (0, 3, 1),
        "len": (0, 8, 12),
        "port": (0, 20, 4),
        "tag": (0, 24, 8),
        "class_": (1, 0, 32),
        "addr": (3, 0, 32),
    }
    for doubt in ("tag has no mask", "alt overlaps len", "not one run", "shift disagree"):
        assert doubt in doubts
    for doubt in ("NIC_LOST_MASK: nothing says", "unused_2", "No constant gives the size"):
        assert doubt in doubts
    check = ("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py")
    assert tilewire(*check).exit_code == 0
    (tmp_path / "own.h").write_text(AWKWARD.replace("PORT_SHIFT 20", "PORT_SHIFT 21"))
    status, findings = report(tilewire, *check)
    assert (status, named(findings)) == (1, [("constant-changed", "NIC_CTRL_PORT_SHIFT")])


def test_a_field_goes_in_the_word_that_the_code_reads_it_from(draft):
    family, _ = draft("""
        enum { kCmdFirst = 0, kCmdSecond = 1, kCmdWords = 2, kCmdBankShift = 4, kCmdBankMask = 15 };
        static inline unsigned bank(const unsigned *w) {
            unsigned packed = w[kCmdSecond];
            return packed >> kCmdBankShift & kCmdBankMask;
        }""")
    assert places(family) == {"first": (0, 0, 32), "bank": (1, 4, 4)}


def test_registers_by_byte_offset(draft):
    family, _ = draft("#define U_DATA_OFFSET 0\n#define U_BAUD_OFFSET 8\n")
    assert places(family) == {"data": (0, 0, 32), "baud": (2, 0, 32)}


def test_unrelated_groups_are_not_made_one_block(draft):
    header = "".join(
        f"#define {group}_{name}_SHIFT {shift}\n#define {group}_{name}_MASK 15\n"
        for group in ("RX", "TX")
        for name, shift in (("LOW", 0), ("HIGH", 4))
    )
    family, doubts = draft(header)
    assert (family.word_count, "TX_LOW_SHIFT" in doubts) == (1, True)
    assert (
        "TX_LOW_SHIFT" in draft(header, "--prefix", "TX_")[0].variants[0].slots["low"].c_constants
    )


STRUCT = """#include <stdint.h>
typedef uint16_t be16;
enum mode { MODE_OFF = -1, MODE_ON = 5 };
struct pair { int8_t from; uint8_t count[3]; };
typedef struct {
    uint8_t op; /* it's "quoted" */
    uint16_t a:3, :2, b:9;
    int c:5;
    uint64_t at;
    int16_t xy[2][2];
    be16 port;
    union { uint8_t small; struct { uint64_t addr; } __attribute__((packed)); };
    struct pair pairs[2];
    enum mode mode;
    float gain;
    void *__cookie;
} desc;"""
FILLED = (
    '{7, 5, 300, -3, 0x100000002, {{3, -1}}, 0x1000, {.addr = 0x201}, {{-2, "ab"}}, MODE_ON, 1.5}'
)


def test_a_struct_decodes_as_the_compiler_fills_it(draft, tilewire, tmp_path, need):
    family, _ = draft(STRUCT, "--struct", "desc")
    (tmp_path / "fill.c").write_text(
        f'#include <stdio.h>\n#include "own.h"\nstatic desc d = {FILLED};\n'
        "int main(void) { return fwrite(&d, sizeof d, 1, stdout) != 1; }\n"
    )
    subprocess.run([need("cc"), "-w", "fill.c", "-o", "fill"], cwd=tmp_path, check=True)
    raw, schema = subprocess.check_output(tmp_path / "fill"), ("--schema", tmp_path / "drafted.py")
    (tmp_path / "d.bin").write_bytes(raw)
    result = tilewire("decode", "own", tmp_path / "d.bin", *schema, "--format", "json")
    assert json.loads(result.stdout)[0]["fields"] == {
        "op": 7,
        "a": 5,
        "b": 300,
        "c": -3,
        "at": 0x100000002,
        "xy": [[3, -1], [0, 0]],
        "port": 0x10,
        "small": 1,
        "addr": 0x201,
        "mode": 5,
        "gain": 1.5,
        "__cookie": 0,
        "pairs": [{"from": -2, "count": [97, 98, 0]}, {"from": 0, "count": [0, 0, 0]}],
    }
    assert family.decode(raw).mode == "MODE_ON"
    assert family.encode(family.decode(raw)) == raw
    assert tilewire("check", tmp_path / "own.h", *schema).exit_code == 0


@pytest.mark.parametrize(
    ("header", "edit", "rule"),
    [
        ("static const int OP = 1;\nstruct p { int op; };", ("= 1", "= 2"), "constant-changed"),
        (
            "struct new_name { unsigned a; };\n#define old_name new_name",
            ("unsigned", "int"),
            "member-type",
        ),
        (
            "struct put { int op; unsigned count; int data[]; };",
            ("int data", "short data"),
            "member-resized",
        ),
        (
            "struct s {\n#ifdef BIG\nlong a;\n#else\nint a;\n#endif\n};",
            ("int a", "float a"),
            "member-type",
        ),
        (
            "namespace n { enum class Op : unsigned char { A, B }; struct C { Op op; short z; }; }",
            ("A, B", "B, A"),
            "constant-changed",
        ),
    ],
)
def test_a_fresh_draft_passes_and_then_guards(draft, tilewire, tmp_path, header, edit, rule):
    draft(header)
    check = ("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py")
    assert tilewire(*check).exit_code == 0
    (tmp_path / "own.h").write_text(header.replace(*edit))
    status, findings = report(tilewire, *check)
    assert (status, {f["rule"] for f in findings if f["status"] == "fails"}) == (1, {rule})


def test_a_constant_that_another_build_changes_is_named_and_not_bound(draft, tilewire, tmp_path):
    family, doubts = draft(
        "#ifdef NARROW\ntypedef int word;\n#else\ntypedef long long word;\n#endif\n"
        "#define WORD_BYTES sizeof(word)\n#define VERSION 3\nstruct hello { int version; };\n"
    )
    assert dict(family.headers[0].constants) == {"VERSION": 3}
    assert "are not bound: WORD_BYTES" in doubts
    assert tilewire("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py").exit_code == 0


def test_a_flexible_array_is_a_counted_tail(draft):
    family, doubts = draft("struct put { char op; unsigned char count; short data[]; };")
    blocks = family.decode_stream(bytes([1, 2, 5, 0, 6, 0, 9, 0]))
    assert [(block.op, list(block.data)) for block in blocks] == [(1, [5, 6]), (9, [])]
    assert "count is taken to count" in doubts


def test_genmask_and_bit_fields_in_a_64_bit_register(draft, tilewire, tmp_path):
    (tmp_path / "bits.h").write_text(
        "#define BIT(n) (1ULL << (n))\n#define GENMASK(h, l) (~0ULL << (l) & ~0ULL >> (63 - (h)))"
    )
    family, _ = draft("""#include "bits.h"
        #define CTL_LEN GENMASK(11, 0)
        #define CTL_ADDR_MASK GENMASK(47, 12)
        #define CTL_GO BIT(63)""")
    assert places(family) == {"len": (0, 0, 12), "addr": (0, 12, 36), "go": (1, 31, 1)}
    assert tilewire("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py").exit_code == 0


def test_a_fields_offset_counts_bits_and_a_registers_bytes(draft, tilewire, tmp_path):
    family, _ = draft("""
        #define P_CTRL_REG_OFFSET 0x0
        #define P_CTRL_REG_RESVAL 0x0
        #define P_CTRL_EN_BIT 1
        #define P_CTRL_MODE_MASK 0x3u
        #define P_CTRL_MODE_OFFSET 4
        #define P_TIME_REG_OFFSET 0x8
        #define P_TIME_EPOCH_MASK 0xffu
        #define P_TIME_EPOCH_OFFSET 40""")
    assert places(family) == {"en": (0, 1, 1), "mode": (0, 4, 2), "epoch": (3, 8, 8)}
    assert tilewire("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py").exit_code == 0


def test_names_stay_text(draft, tmp_path):
    header = tmp_path / "it's {a}.h"
    header.write_text(AWKWARD)
    family, _ = draft(header, "--name", '"); raise SystemExit #\n')
    assert (family.name, family.headers[0].file_name) == ('"); raise SystemExit #\n', header.name)


def test_refusals(tilewire, tmp_path, need):
    need("cc")
    header, schema = tmp_path / "a.h", tmp_path / "a.py"
    header.write_text("struct a { int x; };\nstruct b { char y; } __packed;\nstruct c { int z; };")
    for options, message in (
        ([], "--struct with one of a"),
        (["--struct", "b"], "__packed"),
        (["--struct", "aa"], "did you mean 'a'"),
    ):
        result = tilewire("init", header, *options)
        assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)
    schema.write_text("mine")
    result = tilewire("init", header, "--struct", "a", "-o", schema)
    assert (result.exit_code, schema.read_text()) == (2, "mine")


@pytest.mark.parametrize(
    "fields",
    [
        {"buffer_size": (0, 6), "irq_line": (6, 4), "burst_beats": (12, 2)},
        {"burst_beats": (26, 6), "irq_line": (22, 4), "go": (0, 1)},
        {"buffer_size": (0, 6), "mode": (8, 2), "go": (12, 1)},
    ],
)
def test_fields_with_names_of_several_words_stay_in_their_register(draft, fields):
    rows = (
        f"CTL_{name.upper()}_SHIFT = {shift}, CTL_{name.upper()}_WIDTH = {width}"
        for name, (shift, width) in fields.items()
    )
    family, doubts = draft(f"enum {{ {', '.join(rows)}, CTL2_N_SHIFT = 0, CTL2_N_WIDTH = 9 }};")
    assert places(family) == {name: (0, *place) for name, place in fields.items()}
    assert "Other groups of fields start at CTL2_N_SHIFT" in doubts


WIDE_MASKS = """
#define CTL_LEN_SHIFT 0
#define CTL_LEN_MASK 0xFFF
#define CTL_GO_SHIFT 31
#define CTL_GO_MASK (1u << 31)
#define CTL_PAGE_SHIFT 32
#define CTL_PAGE_MASK (~0xFFFFFFFFLL)
"""


def test_a_mask_that_c_extends_over_a_64_bit_register(draft, tilewire, tmp_path):
    signed = WIDE_MASKS.replace("1u << 31", "(int)0x80000000")
    check = ("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py")
    family, _ = draft(WIDE_MASKS)
    assert places(family) == {"len": (0, 0, 12), "go": (0, 31, 1), "page": (1, 0, 32)}
    assert report(tilewire, *check) == (0, [])
    (tmp_path / "own.h").write_text(signed)
    status, findings = report(tilewire, *check)
    assert (status, named(findings)) == (1, [("constant-changed", "CTL_GO_MASK")])
    assert "CTL_GO_MASK is a negative int" in draft(signed)[1]
    assert report(tilewire, *check) == (0, [])


def test_only_the_macros_that_give_their_field_are_bound(draft, tilewire, tmp_path):
    fields = (f"CTL_{n}_SHIFT = {4 * at}, CTL_{n}_MASK = 15" for at, n in enumerate("ABCD"))
    family, _ = draft(f"""enum {{ {", ".join(fields)} }};
        #define CTL_GET_B(word) ((word) >> CTL_B_SHIFT & CTL_B_MASK)
        #define CTL_B(value) (((value) & CTL_B_MASK) << CTL_B_SHIFT)
        #define CTL_C(word) ((word) >> CTL_C_SHIFT)
        #define CTL_D(word) read_field(word, CTL_D_SHIFT)""")
    assert list(family.headers[0].functions) == ["CTL_GET_B"]
    result = tilewire("check", tmp_path / "own.h", "--schema", tmp_path / "drafted.py")
    assert (result.exit_code, "1 of 1 function proved" in result.stdout) == (0, True)
