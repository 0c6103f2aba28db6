"""`tilewire init`. A draft must load, and must say what it could not infer."""

import json
import subprocess

import pytest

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
    assert tilewire(*check).exit_code == 1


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


def test_a_struct_decodes_as_the_compiler_fills_it(draft, tmp_path, need):
    family, doubts = draft("""#include <stdint.h>
        typedef struct { uint8_t op; uint16_t a:3, b:9; uint64_t at; int16_t xy[2]; } desc;""")
    (tmp_path / "fill.c").write_text(
        '#include <stdio.h>\n#include "own.h"\n'
        "static desc d = {7, 5, 300, 0x100000002, {3, -1}};\n"
        "int main(void) { return fwrite(&d, sizeof d, 1, stdout) != 1; }\n"
    )
    subprocess.run([need("cc"), "fill.c", "-o", "fill"], cwd=tmp_path, check=True)
    block = family.decode(subprocess.check_output(tmp_path / "fill"))
    assert {name: getattr(block, name) for name in places(family)} == {
        "op": 7,
        "a": 5,
        "b": 300,
        "at_low": 2,
        "at_high": 1,
        "xy_0": 3,
        "xy_1": 0xFFFF,
    }
    assert "xy_0 is int16_t" in doubts


def test_names_stay_text(draft, tmp_path):
    header = tmp_path / "it's {a}.h"
    header.write_text(AWKWARD)
    family, _ = draft(header, "--name", '"); raise SystemExit #\n')
    assert (family.name, family.headers[0].file_name) == ('"); raise SystemExit #\n', header.name)


def test_refusals(tilewire, tmp_path, need):
    need("cc")
    header, schema = tmp_path / "a.h", tmp_path / "a.py"
    header.write_text("#define VERSION 3\nstruct a { int x; };\nstruct b { char y; };\n")
    for options, message in (
        ([], "--struct with one of a, b"),
        (["--struct", "b"], "1 bytes"),
        (["--struct", "aa"], "did you mean 'a'"),
    ):
        result = tilewire("init", header, *options)
        assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)
    schema.write_text("mine")
    result = tilewire("init", header, "--struct", "a", "-o", schema)
    assert (result.exit_code, schema.read_text()) == (2, "mine")
