"""`diff` on two folders, and against a git revision."""

import json
import subprocess

import pytest

from tests.headers.support import named, report, write

FILES = {
    "include/proto.h": '#include "ops.def"\n#include <lib/size.h>\n#define SIZE (WORDS * 4)\n',
    "include/ops.def": "#define OP_COPY 1\n",
    "include/same.h": "#define SAME 1\n",
    "include/old.h": "#define OLD 1\n",
    "vendor/lib/size.h": "#define WORDS 4\n",
    ".gitattributes": "*.def export-ignore\n",
}


@pytest.fixture
def git(need, tmp_path, monkeypatch):
    """Runs git in a repository whose one commit has FILES, and which is the current folder."""
    need("cc")
    folder = tmp_path / "repository"

    def run(*arguments):
        identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
        subprocess.run([need("git"), *identity, *arguments], check=True, capture_output=True)

    for name, text in FILES.items():
        write(folder, text, name)
    monkeypatch.chdir(folder)
    run("init")
    run("add", ".")
    run("commit", "-m", "first")
    run.folder = folder
    return run


def test_the_base_is_read_with_its_own_includes(tilewire, git, monkeypatch):
    arguments = ("diff", "--base", "HEAD", "include/proto.h", "-I", "vendor")
    assert report(tilewire, *arguments) == (0, [])
    write(git.folder, "#define OP_COPY 2\n", "include/ops.def")
    write(git.folder, "#define WORDS 8\n", "vendor/lib/size.h")
    code, findings = report(tilewire, *arguments)
    changes = {f["name"]: (f["expected"], f["found"]) for f in findings}
    assert (code, changes) == (1, {"OP_COPY": (1, 2), "WORDS": (4, 8), "SIZE": (16, 32)})
    assert {f["related"][0]["file"] for f in findings} == {
        f"HEAD:{name}" for name in ("include/proto.h", "include/ops.def", "vendor/lib/size.h")
    }
    monkeypatch.chdir("include")
    result = tilewire("diff", "--base", "HEAD", "proto.h", "--format", "sarif")
    places = [r["locations"][0] for r in json.loads(result.stdout)["runs"][0]["results"]]
    uris = {place["physicalLocation"]["artifactLocation"]["uri"] for place in places}
    assert uris == {"include/proto.h", "include/ops.def", "vendor/lib/size.h"}


def test_headers_that_come_go_and_move(tilewire, git):
    git("mv", "include/same.h", "include/moved.h")
    write(git.folder, "#define NEW 1\n", "include/new.h")
    code, findings = report(tilewire, "diff", "--base", "HEAD", "include")
    assert (code, {rule for rule, _ in named(findings)}) == (0, {"header-added", "header-renamed"})
    git("rm", "include/old.h")
    code, findings = report(tilewire, "diff", "--base", "HEAD", "include/old.h")
    assert (code, named(findings)) == (1, [("header-removed", "include/old.h")])


def test_a_generated_include_serves_both_sides_and_a_link_is_followed(tilewire, git):
    write(git.folder, "build/\n", ".gitignore")
    write(git.folder, "#define CORES 2\n", "build/config.h")
    write(git.folder, '#include "config.h"\n#include "link.h"\n#define N (CORES * WORDS)\n', "n.h")
    (git.folder / "link.h").symlink_to("vendor/lib/size.h")
    git("add", ".")
    git("commit", "-m", "second")
    result = tilewire("diff", "--base", "HEAD", "n.h", "-I", "build")
    assert (result.exit_code, "git ignores build/config.h" in result.stdout) == (0, True)
    write(git.folder, "#define WORDS 8\n", "vendor/lib/size.h")
    _, findings = report(tilewire, "diff", "--base", "HEAD", "n.h", "-I", "build")
    assert {f["name"]: f["found"] for f in findings} == {"WORDS": 8, "N": 16}


def test_a_header_is_passed_over_only_if_nothing_that_it_includes_changed(tilewire, git):
    for name, text in {
        "a/regs.h": "#define R 1",
        "b/regs.h": "#define R 2",
        "é.x": "#define E 1",
    }.items():
        write(git.folder, text + "\n", name)
    write(git.folder, '#include "chip/regs.h"\n#include "é.x"\n', "top.h")
    (git.folder / "chip").symlink_to("a")
    git("add", ".")
    git("commit", "-m", "second")
    arguments = ("diff", "--base", "HEAD", "top.h")
    assert "1 header the same" in tilewire(*arguments).stdout
    write(git.folder, "#define E 2\n", "é.x")
    assert named(report(tilewire, *arguments)[1]) == [("constant-changed", "E")]
    git("checkout", "é.x")
    (git.folder / "chip").unlink()
    (git.folder / "chip").symlink_to("b")
    assert named(report(tilewire, *arguments)[1]) == [("constant-changed", "R")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--base", "nowhere", "include"), "no such revision"),
        (("--base=--all", "include"), "no such revision"),
        (("--base", "HEAD", "include/typo.h"), "git has no header there"),
        (("--base", "HEAD", "include", ".."), "outside the repository"),
        (("include/proto.h",), "expected OLD and NEW"),
    ],
)
def test_bad_arguments_are_named(tilewire, git, arguments, cause):
    result = tilewire("diff", *arguments)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.output


def test_each_of_two_folders_has_its_own_includes(tilewire, need, tmp_path):
    need("cc")
    for side, words in (("old", 4), ("new", 8)):
        for name, text in (FILES | {"vendor/lib/size.h": f"#define WORDS {words}\n"}).items():
            write(tmp_path / side, text, name)
    for more in ((), ("-I", tmp_path / "new" / "vendor")):
        code, findings = report(tilewire, "diff", tmp_path / "old", tmp_path / "new", *more)
        assert (code, sorted(f["name"] for f in findings)) == (1, ["SIZE", "WORDS"])


@pytest.mark.parametrize(
    ("include", "file", "arguments"),
    [
        ('"../common/n.h"', "common/n.h", "old/inc new/inc"),
        ('".made/n.h"', "inc/.made/n.h", "old/inc new/inc"),
        ("<n.h>", "common/n.h", "old/inc new/inc -I new/common"),
        ("<n.h>", "common/n.h", "old/inc/p.h new/inc/p.h -I new/common"),
        ("<n.h>", "common/n.h", "old/inc/p.h new/inc/p.h -I old/common -I new/common"),
        ('"quiet.h"', "inc/n.h", "old/inc/p.h new/inc/p.h"),
    ],
)
def test_each_side_has_its_own_includes(
    tilewire, need, tmp_path, monkeypatch, include, file, arguments
):
    need("cc")
    monkeypatch.chdir(tmp_path)
    for side, value in (("old", 1), ("new", 2)):
        write(tmp_path / side, f"#include {include}\n#define A 1\n", "inc/p.h")
        write(tmp_path / side, f"#define N {value}\n", file)
        if "quiet" in include:
            write(tmp_path / side, '#pragma GCC system_header\n#include "n.h"\n', "inc/quiet.h")
    status, findings = report(tilewire, "diff", *arguments.split())
    assert (status, named(findings)) == (1, [("constant-changed", "N")])


def test_a_sibling_that_is_also_installed_comes_from_the_repository(tilewire, git):
    write(git.folder, "#include <sys/param.h>\n#define A 1\n", "include/sys/ring.h")
    write(git.folder, "#define RING_WORDS 4\n", "include/sys/param.h")
    git("add", ".")
    git("commit", "-m", "second")
    write(git.folder, "#define RING_WORDS 8\n", "include/sys/param.h")
    status, findings = report(tilewire, "diff", "--base", "HEAD", "include/sys/ring.h")
    assert (status, named(findings)) == (1, [("constant-changed", "RING_WORDS")])


def test_every_command_reads_the_repositorys_copy_of_an_installed_sibling(tilewire, git):
    ring = "#include <stdint.h>\n#include <sys/param.h>\nstruct ring { ring_size size; };\n"
    header, schema = "include/sys/ring.h", ("--schema", "ring.py")
    write(git.folder, ring, header)
    write(git.folder, "typedef uint32_t ring_size;\n", "include/sys/param.h")
    assert tilewire("lock", header).exit_code == 0
    assert tilewire("init", header, "--struct", "ring", "-o", "ring.py").exit_code == 0
    write(git.folder, "typedef int32_t ring_size;\n", "include/sys/param.h")
    status, findings = report(tilewire, "lock", "--check", header)
    assert (status, "struct ring.size" in dict(map(reversed, named(findings)))) == (1, True)
    (git.folder / f"{header}.lock").unlink()
    status, findings = report(tilewire, "check", header, *schema)
    assert (status, [rule for rule, _ in named(findings)]) == (1, ["member-type"])
    result = tilewire("vectors", "run", *schema, "--testee", "c", "--headers", "include")
    assert (result.exit_code, "expected 0xffffffff, got -1" in result.stdout) == (1, True)


def test_the_repositorys_linux_headers_are_preferred_for_another_target(tilewire, git, need):
    need("clang")
    write(git.folder, "#include <linux/limits.h>\n#define A NAME_MAX\n", "include/linux/ring.h")
    write(git.folder, "#define NAME_MAX 4\n", "include/linux/limits.h")
    result = tilewire("constants", "include/linux/ring.h", "--target", "rv32", "--format", "json")
    assert json.loads(result.stdout)["A"] == 4


def test_an_installed_header_that_hides_the_projects_own_is_undecided(tilewire, git):
    write(git.folder, "#include <ar.h>\n#define A 1\n", "include/ring.h")
    assert report(tilewire, "lock", "include/ring.h") == (0, [])
    write(git.folder, "#define RING_WORDS 4\n", "include/ar.h")
    status, findings = report(tilewire, "lock", "--check", "include/ring.h")
    assert (status, named(findings)) == (2, [("installed-copy", "ar.h")])
    assert tilewire("constants", "include/ring.h").exit_code == 2
    assert report(tilewire, "lock", "include/ring.h", "-I", "include") == (0, [])


@pytest.mark.parametrize(
    ("header", "include", "copy"),
    [
        ("include/ring.h", "sys/param.h", "include/sys/param.h"),
        ("src/ring.h", "sys/param.h", "include/sys/param.h"),
        ("api/ring.h", "ar.h", "api/ar.h"),
        ("uapi/linux/usb/ring.h", "linux/usb/ch9.h", "uapi/linux/usb/ch9.h"),
    ],
)
def test_a_plain_copy_of_an_installed_header_is_read(tilewire, git, header, include, copy):
    text = "#ifndef _AR_H\n#define _AR_H\n#define RING_WORDS 4\n#endif\n"
    write(git.folder, f"#include <{include}>\n#define A 1\n", header)
    write(git.folder, text, copy)
    git("add", ".")
    git("commit", "-m", "second")
    write(git.folder, text.replace("4", "8"), copy)
    status, findings = report(tilewire, "diff", "--base", "HEAD", header)
    assert (status, named(findings)) == (1, [("constant-changed", "RING_WORDS")])


def test_files_that_only_share_a_name_with_installed_ones_are_left_alone(tilewire, git):
    text = "#include <stdint.h>\n#include <time.h>\nstruct s { uint32_t a; clockid_t b; };\n"
    for name in ("features.h", "types.h", "ring/time.h", "ring/types.h"):
        write(git.folder, "#define OWN 1\n", f"include/{name}")
    assert report(tilewire, "lock", write(git.folder, text, "include/ring/ring.h")) == (0, [])


def test_a_copy_that_needs_more_than_its_folder_is_undecided(tilewire, git):
    write(git.folder, "#include <sys/param.h>\n#define A NBBY\n", "src/ring.h")
    write(git.folder, "#include <generated/config.h>\n", "include/sys/param.h")
    status, findings = report(tilewire, "lock", "src/ring.h")
    assert (status, named(findings)) == (2, [("installed-copy", "sys/param.h")])


def test_a_header_that_moves_is_still_compared_with_its_includes(tilewire, git):
    git("mv", "include/proto.h", "include/wire.h")
    write(git.folder, "#define OP_COPY 2\n", "include/ops.def")
    status, findings = report(tilewire, "diff", "--base", "HEAD", "include", "-I", "vendor")
    assert (status, ("constant-changed", "OP_COPY") in named(findings)) == (1, True)


def test_a_changed_system_header_in_the_repository_is_undecided(tilewire, git):
    arguments = ("diff", "--base", "HEAD", "include/proto.h", "--cflag=-isystemvendor")
    write(git.folder, "#define WORDS 4 /* a remark */\n", "vendor/lib/size.h")
    result = tilewire(*arguments)
    assert (result.exit_code, "such as lib/size.h, counted only" in result.stdout) == (0, True)
    write(git.folder, "#define WORDS 4\n#define UNUSED 1\n", "vendor/lib/size.h")
    status, findings = report(tilewire, *arguments)
    assert (status, named(findings)) == (2, [("include-not-compared", "lib/size.h")])
