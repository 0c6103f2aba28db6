"""Locks of versions 1 and 2, which were written with the installed <sys/param.h> and <ar.h>."""

from pathlib import Path

import pytest

from tests.headers.support import named, report, write

SAMPLES = Path(__file__).parent.parent / "samples"
RING = """\
#ifndef RING_H
#define RING_H
#include <ar.h>
#include <sys/param.h>
struct ring { unsigned char links[MAXSYMLINKS]; };
#endif
#define RING_OP 3
"""
PARAM = "#define MAXSYMLINKS 20\n#define RING_WORDS 4\n"


@pytest.fixture(params=["ring-v1.lock", "ring-v2.lock"])
def header(request, need, tmp_path):
    need("cc")
    write(tmp_path, PARAM, "include/sys/param.h")
    write(tmp_path, (SAMPLES / request.param).read_text(), "include/sys/ring.h.lock")
    return write(tmp_path, RING, "include/sys/ring.h")


def test_unchanged_files_pass_with_a_note_until_they_are_locked_again(tilewire, header):
    result = tilewire("check", header, "--strict")
    assert (result.exit_code, "lock the header again" in result.stdout) == (0, True)
    assert report(tilewire, "diff", f"{header}.lock", header) == (0, [])
    assert tilewire("lock", header).exit_code == 0
    write(header.parent, PARAM.replace("4", "8"), "param.h")
    status, findings = report(tilewire, "lock", "--check", header)
    assert (status, named(findings)) == (1, [("constant-changed", "RING_WORDS")])


def test_edits_to_the_header_and_to_what_it_uses_are_caught(tilewire, header):
    write(header.parent, PARAM.replace("20", "24"), "param.h")
    write(header.parent, RING.replace("OP 3", "OP 4"), "ring.h")
    status, findings = report(tilewire, "lock", "--check", header)
    names = {finding["name"] for finding in findings}
    assert (status, names) == (1, {"RING_OP", "struct ring", "struct ring.links"})


def test_a_hidden_file_that_the_lock_never_held_is_a_note(tilewire, header, tmp_path):
    (header.parent / "param.h").unlink()
    write(tmp_path, "#define AR 1\n", "include/ar.h")
    result = tilewire("lock", "--check", header)
    assert (result.exit_code, "not your own ar.h" in result.stdout) == (0, True)
