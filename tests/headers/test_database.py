"""Flags from a compile_commands.json."""

import json

import pytest

from tests.headers.support import named, report, write
from tilewire.errors import InputError
from tilewire_headers.reader import Options
from tilewire_headers.toolchain.database import read_database


def database(folder, *commands):
    entries = [
        {"directory": str(folder), "file": f"{n}.c", "command": command}
        for n, command in enumerate(commands)
    ]
    return write(folder, json.dumps(entries), "compile_commands.json")


def test_each_distinct_configuration_is_named_after_its_first_file(tmp_path):
    database(
        tmp_path,
        "xcc -Iinc -D N=2 -DX -UX -O2 -Wall -MD -MF -Dno.d -o a.o -c a.c",
        "xcc -I inc -DN=2 -g b.c",
        "xcc -DN=4 -fshort-enums -Ulinux c.c",
    )
    found = read_database(tmp_path)
    assert found.configurations == {
        "0.c (entry 1)": Options((str(tmp_path / "inc"),), ("N=2",)),
        "2.c (entry 3)": Options((), ("N=4",), ("-fshort-enums", "-Ulinux")),
    }
    assert found.dropped == {}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cc @outer.rsp", Options(defines=("A=1", "B=two words"))),
        ("cc -Wp,-MD,a.d -Wp,-DA=1,-DB -Xpreprocessor -DC", Options(defines=("A=1", "B", "C"))),
        (
            "clang --target=armv7m-none-eabi -mthumb",
            Options(flags=("-mthumb",), target="armv7m-none-eabi"),
        ),
        (
            "clang -target i386-elf --sysroot=/s",
            Options(flags=("--sysroot", "/s"), target="i386-elf"),
        ),
        ("x86_64-linux-gnux32-gcc", Options(target="x86_64-linux-gnux32")),
        ("ccache /x/arm-none-eabi-gcc", Options(flags=("-fshort-enums",), target="arm-none-eabi")),
        (
            "clang -Xclang -include-pch -Xclang /p.pch -Xclang -include -Xclang /nowhere/p.h",
            Options(flags=("-include", "/nowhere/p.h")),
        ),
    ],
)
def test_wrapped_flags_and_targets_are_kept(tmp_path, command, expected):
    write(tmp_path, "-DA=1 @inner.rsp", "outer.rsp")
    write(tmp_path, '"-DB=two words"\n', "inner.rsp")
    assert list(read_database(database(tmp_path, command)).configurations.values()) == [expected]


@pytest.mark.parametrize(
    ("command", "cause"),
    [("cc -I", "entry 1 needs"), ("cc @gone.rsp", r"gone\.rsp"), ("cc @loop.rsp", "limit of 64")],
)
def test_a_command_that_is_not_whole_is_refused(tmp_path, command, cause):
    write(tmp_path, "@loop.rsp", "loop.rsp")
    with pytest.raises(InputError, match=cause):
        read_database(database(tmp_path, command))


def test_arguments_must_be_a_list(tmp_path):
    path = write(tmp_path, '[{"file": "a.c", "arguments": "cc -DN=2 a.c"}]', "db.json")
    with pytest.raises(InputError, match="entry 1 needs"):
        read_database(path)


def test_a_flag_that_is_not_used_is_named(tilewire, need, tmp_path):
    need("cc")
    header = write(tmp_path, "#define A N\n")
    given = ("--compile-commands", database(tmp_path, "cc -Wp,-DN=3 -fplugin=p.so -c a.c"))
    result = tilewire("constants", header, *given, "--format", "json")
    assert (json.loads(result.stdout), "-fplugin=p.so" in result.stderr) == ({"A": 3}, True)
    code, findings = report(tilewire, "diff", header, header, *given, "--strict")
    assert (code, named(findings)) == (1, [("flag-dropped", "-fplugin=p.so")])
