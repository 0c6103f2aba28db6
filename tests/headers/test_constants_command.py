"""`constants`, against a program that prints each value."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.headers.support import write

LINUX = Path("/usr/include/linux")


def candidates(header):
    """Every object-like macro of a header, and every word that could be an enumerator of it."""
    text = subprocess.run(["cc", "-E", "-dD", header], capture_output=True, text=True).stdout
    parts = re.split(r'^# \d+ "(.*)".*\n', text, flags=re.M)
    own = "".join(
        body for file, body in zip(parts[1::2], parts[2::2], strict=True) if file == str(header)
    )
    macros = re.findall(r"^#define (\w+) \S", own, flags=re.M)
    bodies = re.findall(
        r"\benum\b[\w\s]*\{(.*?)\}", re.sub(r"^#.*", "", own, flags=re.M), flags=re.S
    )
    return list(
        dict.fromkeys(
            [*macros, *(n for b in bodies for n in re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)", b))]
        )
    )


def printed_values(header, folder):
    """Print each candidate from a running program, leaving out those that are not integers."""
    names = candidates(header)
    while True:
        lines = [
            f"static void f{n}(void) {{ static const long long v = ({name}) | 0; "
            f'__builtin_printf("{name} %d %llu\\n", ({name}) < 0, v); }}'
            for n, name in enumerate(names)
        ]
        calls = "".join(f"f{n}();" for n in range(len(names)))
        source = "\n".join([f'#include "{header}"', *lines, f"int main(void) {{ {calls} }}"])
        main, program = write(folder, source, "main.c"), folder / "main"
        arguments = ["cc", "-w", "-ftrack-macro-expansion=0", main, "-o", program]
        errors = subprocess.run(arguments, capture_output=True, text=True).stderr
        if not errors:
            rows = map(str.split, subprocess.check_output(program, text=True).splitlines())
            return {name: int(value) - (int(negative) << 64) for name, negative, value in rows}
        bad = {int(line) - 2 for line in re.findall(r"main\.c:(\d+):\d+: error", errors)}
        if not bad & set(range(len(names))):
            return None  # the header does not compile alone
        names = [name for n, name in enumerate(names) if n not in bad]


def test_every_integer_constant_of_forty_linux_headers(tilewire, need, tmp_path):
    need("cc")
    if not LINUX.is_dir():
        pytest.skip("needs the Linux headers")
    compared = complete = 0
    for header in sorted(LINUX.glob("*.h"))[::10]:
        if compared < 40 and (expected := printed_values(header, tmp_path)):
            result = tilewire("constants", header, "--format", "json")
            assert json.loads(result.stdout) == expected, header
            # Some count on their includer for _IOR or GENMASK, and so lose constants here.
            assert result.exit_code == 0 or "is undeclared" in result.stderr, header
            complete += result.exit_code == 0
            compared += 1
    assert (compared, complete > 25) == (40, True)


def test_options_and_standard_input(tilewire, need, tmp_path):
    need("cc")
    write(tmp_path, "#define BASE 16\n", "inc/base.h")
    text = '#include "base.h"\n#define TOP (BASE * N)\n#define NAME "x"\n'
    arguments = ["constants", "-", "-I", tmp_path / "inc", "-D", "N=2", "--format", "json"]
    assert json.loads(tilewire(*arguments, input=text).stdout) == {"TOP": 32}
    assert json.loads(tilewire(*arguments, "--included", input=text).stdout) == {
        "TOP": 32,
        "BASE": 16,
        "N": 2,
    }


def test_a_missing_include_is_named_and_costs_the_pass_only_if_a_constant_is_lost(
    tilewire, need, tmp_path
):
    need("cc")
    for more, status in (("", 0), ("#define B VENDOR_B\n", 2)):
        path = write(tmp_path, f"#include <vendor.h>\n#define A 1\n{more}")
        result = tilewire("constants", path, "--format", "json")
        assert (result.exit_code, json.loads(result.stdout)) == (status, {"A": 1})
        assert "t.h:1: vendor.h was not found" in result.stderr


def test_a_const_integer_is_a_constant(tilewire, need):
    need("cc")
    source = "#define A 1\nstatic const unsigned B = A + 2;\nstatic int not_const = 4;\n"
    result = tilewire("constants", "-", "--format", "json", input=source)
    assert json.loads(result.stdout) == {"A": 1, "B": 3}
