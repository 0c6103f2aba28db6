"""Generated C and Rust, pages and testees for families with typed fields."""

import itertools
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.headers.support import report, write
from tilewire.catalog import Catalog
from tilewire.expr import nodes as e
from tilewire_conformance.testees import open_testee
from tilewire_conformance.vectors.derive import derive_cases
from tilewire_headers.generate.formulas import computations

SCHEMA = Path(__file__).with_name("typed_schema.py")
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Werror", "-fsyntax-only"]


@pytest.fixture(scope="module")
def catalog():
    return Catalog([SCHEMA])


@pytest.mark.parametrize(("name", "program"), [("c", "cc"), ("rust", "rustc")])
def test_a_compiled_testee_agrees_with_python(catalog, need, name, program):
    need(program)
    families = list(catalog.own.values())
    with (
        open_testee(name, catalog=catalog, families=families) as testee,
        open_testee("python", catalog=catalog) as python,
    ):
        for case in (case for family in families for case in derive_cases(family)):
            ours, theirs = (
                t.ask(case.kind, case.family, case.request).values for t in (python, testee)
            )
            assert {**theirs, "by": "python"} == ours, case.id
        # The vectors avoid what C leaves undefined, and generated code must not.
        for item in computations(catalog["mixed"]):
            inputs = {v.name.member: v for v in e.variables(item.value)}
            kinds = [inputs[argument].type for argument in item.arguments]
            edges = [{0, 1, 33, 64, k.wrap(-1), k.minimum, k.maximum} for k in kinds]
            for row in itertools.product(*edges):
                values = {inputs[n].name: v for n, v in zip(item.arguments, row, strict=True)}
                answer = testee.ask("formula", "mixed", {"name": item.name, "arguments": list(row)})
                assert int(answer.values["value"]) == e.evaluate(item.value, values), (
                    item.name,
                    row,
                )
        for fields in (
            {"addr": 1 << 64},
            {"addr": -1},
            {"delta": 1 << 63},
            {"port": 1 << 32},
            {"view.raw": 1, "view.gain": 2},
        ):
            assert testee.ask("encode", "mixed", {"fields": fields}).values["refused"] == "1", (
                fields
            )


def test_64_bit_division_on_rv32(tilewire):
    pytest.importorskip("ziglang")
    pytest.importorskip("unicorn")
    run = ("vectors", "run", "--schema", SCHEMA, "--family", "mixed", "--testee", "rv32")
    result = tilewire(*run)
    assert (result.exit_code, "declined" in result.stdout) == (0, False), result.output


def test_the_c_has_no_warnings_and_is_proved(tilewire, need, tmp_path):
    assert tilewire("gen", "c", "--schema", SCHEMA, "-o", tmp_path).exit_code == 0
    unit = write(tmp_path, "".join(f'#include "{p.name}"\n' for p in tmp_path.glob("*.h")), "all.c")
    subprocess.run([need("cc"), "-std=c99", *STRICT, unit], check=True)
    subprocess.run([need("c++"), "-std=c++11", "-x", "c++", *STRICT, unit], check=True)
    assert report(tilewire, "check", tmp_path, "--schema", SCHEMA) == (0, [])


@pytest.mark.parametrize(
    ("members", "builds"),
    [
        ("uint16_t kind; uint8_t lanes[2]; uint32_t key;", True),
        ("uint8_t lanes[2]; uint16_t kind; uint32_t key;", False),
        ("uint16_t kind; uint8_t lanes[2]; uint16_t key, pad;", False),
    ],
)
def test_the_c_asserts_a_bound_structs_offsets(tilewire, need, members, builds):
    code = tilewire("gen", "c", "segment", "--schema", SCHEMA).stdout
    code += f"struct segment {{ {members} }};\nTW_SEGMENT_ASSERT_LAYOUT;\n"
    done = subprocess.run(
        [need("cc"), *STRICT, "-xc", "-"], input=code.encode(), capture_output=True
    )
    assert (done.returncode == 0) == builds


def test_a_picture_has_each_piece_of_a_field_and_a_row_for_each_arm(tilewire, tmp_path):
    assert tilewire("gen", "docs", "--schema", SCHEMA, "-o", tmp_path).exit_code == 0
    (picture,) = tmp_path.glob("mixed.*.svg")
    boxes = {
        group[0].text.partition(",")[0]: group[1].attrib
        for group in ElementTree.parse(picture).findall(".//{*}g")
    }
    assert float(boxes["port[7:0]"]["x"]) < float(boxes["port[15:8]"]["x"])  # big-endian
    assert len({boxes[name]["y"] for name in ("view.raw[15:0]", "view.gain[15:0]")}) == 2
    assert "| 64-bit signed, big-endian | `delta` |" in (tmp_path / "mixed.md").read_text()


def test_a_testee_of_version_1_is_not_asked_about_a_typed_family(catalog, tmp_path):
    script = "import sys\nfor line in sys.stdin: print(line.split()[0], 'ok version=1', flush=True)"
    command = f"{sys.executable} {write(tmp_path, script, 'old.py')}"
    with open_testee(command, catalog=catalog) as testee:
        assert "version 2" in testee.ask("decode", "mixed", {}).declined
        assert testee.ask("decode", "gdnc", {}).declined is None
