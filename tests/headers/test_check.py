"""`check` on a user's own family: each way in which it could wrongly pass, and its CI manners."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.headers.support import edited, line_of, named, report, write

SAMPLES = Path(__file__).parent / "samples"
BLIT = SAMPLES / "blit.h"
CHECK = ("check", "--schema", SAMPLES / "blit.py", "--no-hazards")
END = "/* end */"


@pytest.fixture(autouse=True)
def _compiler(need, tmp_path, monkeypatch):
    need("cc")
    monkeypatch.chdir(tmp_path)


def test_a_sound_header_is_proved_with_its_precondition_stated(tilewire):
    result = tilewire(*CHECK, BLIT)
    assert result.exit_code == 0
    assert "4 of 4 functions proved in 2 configurations" in result.stdout
    assert (
        "blit_per_lane is proved where its arithmetic is defined in C: lanes is not 0"
        in result.stdout
    )


@pytest.mark.parametrize(
    ("edit", "status", "expected"),
    [
        ((END, "#define kBlitExtra 3"), 1, [("constant-unbound", "kBlitExtra")]),
        ((END, "static const int kBlitExtra = 3;"), 1, [("constant-unbound", "kBlitExtra")]),
        (("enum { kBlitSource", "// enum { kBlitSource"), 1, [("constant-missing", "kBlitSource")]),
        (
            (END, "#define kBlitSource 7"),
            1,
            [("shadowed", "kBlitSource"), ("constant-changed", "kBlitSource")],
        ),
        (
            (END, "#define blit_rows(word) 0"),
            1,
            [("shadowed", "blit_rows")],
        ),
        (
            ("enum { kBlitSource = 0 };", "#define kBlitSource 0.0"),
            1,
            [("constant-missing", "kBlitSource")],
        ),
        (
            ("enum { kBlitSource = 0 };", "#define kBlitSource VENDOR"),
            2,
            [("unreadable", "kBlitSource")],
        ),
        ((END, '_Static_assert(kBlitSize == 3, "moved");'), 1, [("assertion", "kBlitSize")]),
        ((END, "#ifdef LATER\n#define kBlitSize 9\n#endif"), 2, [("unread-arm", "#ifdef LATER")]),
        (
            ("return total /", "\n#ifndef __riscv\ntotal += 0;\n#endif\nreturn total /"),
            2,
            [("unread-arm", "#ifndef __riscv")],
        ),
        ((END, "static const int kBlitNew[] = {1};"), 1, [("constant-unbound", "kBlitNew")]),
        ((END, "#define BLIT_DOOR ((int *)0x40)"), 0, [("macro-unbound", "BLIT_DOOR")]),
        ((END, "#define uint32_t uint16_t"), 1, [("shadowed", "uint32_t")]),
        (
            ("enum { kBlitSource = 0 };", "#define kBlitSource 1 - 1"),
            0,
            [("unbracketed", "kBlitSource")],
        ),
        ((END, "#if 0\n#define kBlitSize 9\n#endif"), 0, []),
        (
            (END, '#include "vendor.h"'),
            2,
            [("missing-include", "vendor.h"), ("unreadable", "BLIT_WIDE")],
        ),
        ((END, "static int blit_new(void) { return 1; }"), 2, [("function-unbound", "blit_new")]),
        (("BLIT_INLINE uint32_t blit_per_lane", "// "), 1, [("function-missing", "blit_per_lane")]),
        (("uint32_t total", "uint64_t total"), 1, [("function-signature", "blit_per_lane")]),
        (("uint32_t total", "uint16_t total"), 1, [("function-differs", "blit_per_lane")]),
        (
            ("uint32_t blit_per_lane", "int blit_per_lane"),
            1,
            [("function-differs", "blit_per_lane")],
        ),
        (
            ("return total /", "for (int n = 0; n < (uint8_t)total; n++) {} return total /"),
            2,
            [("unsupported", "blit_per_lane")],
        ),
        (("uint32_t *words", "uint16_t *words"), 1, [("function-signature", "blit_cells")]),
        (
            ("return blit_rows(", "words[0] = 0; return blit_rows("),
            1,
            [("function-differs", "blit_cells")],
        ),
        (
            ("return blit_rows(", "return 0 * words[3] + blit_rows("),
            1,
            [("undefined-behaviour", "blit_cells")],
        ),
        (
            ("blit_rows(words", "(uint16_t)blit_rows(words"),
            1,
            [("undefined-behaviour", "blit_cells")],
        ),
        (("return total /", "goto on; on: return total /"), 2, [("unsupported", "blit_per_lane")]),
        (
            ("return total /", "goto on; on: return total %"),
            1,
            [("unsupported", "blit_per_lane"), ("function-differs", "blit_per_lane")],
        ),
    ],
)
def test_no_false_pass(tilewire, tmp_path, edit, status, expected):
    found, findings = report(tilewire, *CHECK, edited(BLIT, tmp_path, edit))
    assert (found, named(findings)) == (status, expected)


def test_what_no_proof_covers_is_named_and_fails_when_required(tilewire, tmp_path):
    more = 'struct note { int a; };\nint blit_send(void);\n#define BLIT_NAME "blit"'
    header = edited(BLIT, tmp_path, (END, more))
    assert report(tilewire, *CHECK, header) == (0, [])
    status, findings = report(tilewire, *CHECK, header, "--require", "blit")
    assert (status, named(findings)) == (
        1,
        [
            ("macro-unbound", "BLIT_NAME"),
            ("declaration-unbound", "blit_send"),
            ("type-unbound", "struct note"),
        ],
    )


def test_a_partly_known_header_names_even_what_it_cannot_read(tilewire, tmp_path):
    schema = (SAMPLES / "blit.py").read_text() + PARTIAL_SCHEMA
    code = (
        "#define A 1\n#define B 2\nint one(void) { return 1; }\nint two(FAR int *p) { return 2; }"
    )
    check = ("check", write(tmp_path, code, "blit.h"), "--schema", write(tmp_path, schema, "p.py"))
    assert report(tilewire, *check) == (0, [])
    status, findings = report(tilewire, *check, "--strict")
    assert (status, sorted(name for _, name in named(findings))) == (1, ["B", "one", "two"])


def test_a_formula_that_another_family_declares_can_be_bound(tilewire, tmp_path):
    code = "unsigned at(unsigned *w, unsigned h, unsigned r) { return h * (w[0] >> 8 & 255) + r; }"
    header, schema = write(tmp_path, code), write(tmp_path, SHARED_SCHEMA, "shared.py")
    result = tilewire("check", header, "--schema", schema, "--no-hazards")
    assert (result.exit_code, "1 of 1 function proved" in result.stdout) == (0, True)


PARTIAL_SCHEMA = """
from tilewire.report import Evidence
FAMILY.headers = (Header("blit.h", prefixes=(), constants={"A": 1}, evidence=Evidence.TRANSCRIBED),)
"""
SHARED_SCHEMA = """
from tilewire.families import gdn
from tilewire.layout import Family, Header
HEADER = Header("t.h", prefixes=(), functions={"at": gdn.addresses.y_tile})
FAMILY = Family(
    "mine", gdn.Unknown, select="phase", variants={1: gdn.Conv, 2: gdn.Delta}, headers=[HEADER]
)
"""
STRUCT_SCHEMA = """
FAMILY.headers = (
    Header("blit.h", prefixes=(), struct={"r": "rows", "c": "columns"}, functions={"cells": cells}),
)
"""


@pytest.mark.parametrize(
    ("member", "expected"),
    [("unsigned short", []), ("unsigned char", [("function-differs", "cells")])],
)
def test_a_struct_member_may_be_as_narrow_as_its_field(tilewire, tmp_path, member, expected):
    schema = write(tmp_path, (SAMPLES / "blit.py").read_text() + STRUCT_SCHEMA, "narrow.py")
    code = f"struct s {{ {member} r, c; }}; unsigned cells(struct s b) {{ return 1u * b.r * b.c; }}"
    header = write(tmp_path, code, "blit.h")
    status, findings = report(tilewire, "check", header, "--schema", schema, "--no-hazards")
    assert (status, named(findings)) == (len(expected), expected)


TWO_FAMILIES = """from construct import Int32ul, Struct
from tilewire.layout import Family, Getter, Header
def family(name, block, *others):
    return Family(name, block, headers=[Header("t.h", functions={"op": Getter("op")}), *others])
A = family("a", Struct("size" / Int32ul, "op" / Int32ul), Header("kernel.h", constants={"K": 1}))
B = family("b", Struct("op" / Int32ul, "size" / Int32ul))
"""


@pytest.mark.parametrize("word", [0, 1])
def test_a_function_that_two_families_bind_must_suit_both(tilewire, tmp_path, word):
    header = write(tmp_path, f"unsigned op(const unsigned *w) {{ return w[{word}]; }}")
    check = ("check", header, "--schema", write(tmp_path, TWO_FAMILIES, "two.py"), "--no-hazards")
    status, findings = report(tilewire, *check)
    assert (status, named(findings)) == (1, [("function-differs", "op")])


def test_each_header_of_a_users_family_is_missed(tilewire, tmp_path):
    schema = write(tmp_path, TWO_FAMILIES.rpartition("B = ")[0], "one.py")
    header = write(tmp_path, "unsigned op(const unsigned *w) { return w[1]; }")
    check = ("check", header, "--schema", schema, "--no-hazards")
    assert "kernel.h of a" in tilewire(*check).stdout
    status, (finding,) = report(tilewire, *check, "--require", "a")
    assert (status, finding["rule"], finding["file"]) == (1, "header-missing", "kernel.h")


def test_swapped_words_are_both_reported_with_their_fields(tilewire, tmp_path):
    header = edited(BLIT, tmp_path, ("Source = 0", "Source = 1"), ("Target = 1", "Target = 0"))
    _, findings = report(tilewire, *CHECK, header)
    assert [(f["line"], f["found"], f["expected"], f["fields"]) for f in findings] == [
        (line_of(header, "kBlitSource"), 1, 0, ["blit.source"]),
        (line_of(header, "kBlitTarget"), 0, 1, ["blit.target"]),
    ]


def test_a_difference_on_one_value_in_one_configuration(tilewire, tmp_path):
    edit = ("return total /", "if (BLIT_LANES == 4 && total == 0xABCDEF) return 0; return total /")
    status, (finding,) = report(tilewire, *CHECK, edited(BLIT, tmp_path, edit))
    assert (status, finding["configurations"], finding["replayed"]) == (1, ["wide"], True)
    assert finding["inputs"] == {"total": 0xABCDEF, "lanes": 1}


def test_a_solver_timeout_is_no_pass(tilewire, tmp_path):
    hard = ("return total / lanes", "return (total - total % lanes) / lanes")
    status, findings = report(tilewire, *CHECK, edited(BLIT, tmp_path, hard), "--timeout", "0.2")
    assert (status, named(findings)) == (2, [("timeout", "blit_per_lane")])


def test_a_timeout_must_be_a_number(tilewire):
    result = tilewire(*CHECK, BLIT, "--timeout", "nan")
    assert (result.exit_code, "expected a number of seconds" in result.stderr) == (2, True)


def test_every_file_of_the_name_is_checked_and_a_renamed_one_is_recognised(tilewire, tmp_path):
    edited(BLIT, tmp_path / "a")
    stale = edited(BLIT, tmp_path / "b", ("Source = 0", "Source = 5"))
    status, (finding,) = report(tilewire, *CHECK, tmp_path)
    assert (status, finding["file"]) == (1, str(stale))
    assert report(tilewire, *CHECK, "-", input=stale.read_text())[1][0]["file"] == "<stdin>"
    assert named(report(tilewire, *CHECK, "a", "--require", "gdnc")[1]) == [
        ("header-missing", "gdnc")
    ]


def test_what_cannot_be_checked_exits_2_with_the_cause(tilewire, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    cases = {
        "empty": "no header here is bound",
        "absent.h": "cannot read",
        write(tmp_path, "#error wrong chip", "stopped/blit.h"): "wrong chip",
        write(tmp_path, "class S {};", "other.hpp"): "no schema binds",
        write(tmp_path, bytes(range(256)), "binary/blit.h"): "a binary file",
        write(tmp_path, "#define A 1"): "no schema binds",
    }
    for path, cause in cases.items():
        result = tilewire(*CHECK, path)
        assert (result.exit_code, cause in result.output) == (2, True), result.output
    monkeypatch.setenv("CC", "no-such-cc")
    for command in ((*CHECK, BLIT), ("constants", BLIT), ("diff", BLIT, BLIT)):
        result = tilewire(*command)
        assert (result.exit_code, "no C compiler: 'no-such-cc'" in result.stderr) == (2, True)


SETTINGS = """
[tool.tilewire]
schemas = ["blit.py"]
[tool.tilewire.check]
paths = ["blit.h"]
[[tool.tilewire.check.accept]]
rule = "constant-changed"
name = "kBlitSource"
value = 5
reason = "the next board"
"""


def test_an_accepted_finding_passes_until_it_changes_or_goes(tilewire, tmp_path):
    shutil.copy(SAMPLES / "blit.py", tmp_path)
    write(tmp_path, SETTINGS, "pyproject.toml")
    for value, status, rules in (
        (5, 0, []),
        (6, 1, ["constant-changed", "stale-acceptance"]),
        (0, 1, ["stale-acceptance"]),
    ):
        edited(BLIT, tmp_path, ("Source = 0", f"Source = {value}"))
        found, findings = report(tilewire, "check", "--no-hazards")
        assert (found, [f["rule"] for f in findings if not f["accepted"]]) == (status, rules)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (('reason = "the next board"', ""), "accept[0].reason: is required"),
        (("value = 5", ""), "accept[0].value: expected the integer"),
        (("paths", "path"), "did you mean 'paths'"),
    ],
)
def test_bad_settings_name_their_key(tilewire, tmp_path, edit, cause):
    write(tmp_path, SETTINGS.replace(*edit), "pyproject.toml")
    result = tilewire("check")
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr


def test_hazards_warn_and_fail_only_under_strict(tilewire):
    status, findings = report(tilewire, *CHECK[:-1], BLIT)
    assert (status, [f["inputs"] for f in findings]) == (
        0,
        [{"columns": 65536, "rows": 0}, {"columns": 0, "rows": 65536}],
    )
    status, findings = report(tilewire, *CHECK[:-1], BLIT, "--strict")
    assert (status, [f["status"] for f in findings if f["rule"] == "hazard"]) == (1, ["fails"] * 2)


@pytest.mark.parametrize("fill", ["#define OP_FILL 1", "static const int OP_FILL = 1;"])
def test_a_number_assigned_twice_in_a_projects_own_registry(tilewire, tmp_path, fill):
    write(tmp_path, "enum { OP_NOP, OP_COPY };", "ops.h")
    write(tmp_path, fill, "kernels/fill.c")
    write(tmp_path, '[check]\npaths = ["."]\nunique = ["OP_"]', "tilewire.toml")
    status, findings = report(tilewire, "check")
    assert (status, named(findings)) == (1, [("assigned-twice", "OP_COPY=OP_FILL")])


def test_each_format_carries_the_finding_and_keeps_a_users_text_as_text(tilewire, tmp_path):
    folder = "a, <b> %0A"
    edited(BLIT, tmp_path / folder, ("Source = 0 };", "Source = 5 }; /* \x1b[2J */"))
    line = line_of(BLIT, "kBlitSource")
    output = {
        kind: tilewire(*CHECK, folder, "--format", kind)
        for kind in ("text", "junit", "sarif", "github")
    }
    assert {result.exit_code for result in output.values()} == {1}
    assert f"{line} | enum {{ kBlitSource = 5 }}; /* \\x1b[2J */" in output["text"].stdout
    failure = ElementTree.fromstring(output["junit"].stdout).find(".//failure")
    assert f"{folder}/blit.h:{line}: kBlitSource is 5" in failure.text
    result = json.loads(output["sarif"].stdout)["runs"][0]["results"][0]
    assert (result["ruleId"], result["level"]) == ("constant-changed", "error")
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%2C%20%3Cb%3E%20%250A/blit.h"},
        "region": {"startLine": line},
    }
    assert output["github"].stdout.startswith(
        f"::error file=a%2C <b> %250A/blit.h,line={line},title=constant-changed::kBlitSource is 5"
    )


def test_the_ci_example_passes(tilewire, root):
    result = tilewire("check", "--settings", root / "examples" / "ci" / "tilewire.toml")
    assert result.exit_code == 0, result.stdout
    assert "ring_device.h: lock" in result.stdout
    assert "2 pairs equal" in result.stdout
