"""Random edits to random headers: `python -m tests.headers.drift.campaign EDITS [SEED]`.

Whether an edit changes anything is decided by compiling and running both versions, for the host
and for two 32-bit targets. An edit that does must never exit 0.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.headers.drift.random_headers import Edit, Header, edited_headers
from tilewire.report import exit_code
from tilewire_headers.drift.compare import compare_versions
from tilewire_headers.drift.lock_file import read_lock, write_lock
from tilewire_headers.drift.version import read_version
from tilewire_headers.toolchain.compiler import Options

BUILDS = {
    "host": (),
    "i386": ("-m32",),
    "like rv32": ("-m32", "-malign-double", "-funsigned-char", "-U__i386__", "-D__riscv"),
}
PRELUDE = r"""
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
struct row { const char *label; unsigned long long value; int is_negative; };
#define ROW(label, e) { label, (unsigned long long)(e), (e) < 0 },
#define BITS(label, T, m) { static T t = { .m = -1 }; dump(label, &t, sizeof t); show(label, t.m); }
#define EACH for (n = 0; next(n); n++)
static const uint64_t edges[] = { 0, 1, 255, 256, 0x12345, 0xFEDCBA98, 0xFEDCBA9876543211 };
static uint64_t a, b, room[4];
static int n;
static int next(int n) { a = edges[n % 7]; b = edges[n / 7 % 7]; return n < 49; }
static void fill(void) { memset(room, 0xAA, sizeof room); }
static void show(const char *label, unsigned long long v) { printf("%s\t%llx\n", label, v); }
static void dump(const char *label, const void *p, size_t size) {
    printf("%s\t", label);
    for (size_t i = 0; i < size; i++) printf("%02x", ((const unsigned char *)p)[i]);
    puts("");
}
static void rows(const struct row *r, size_t count) {
    puts("next header");
    for (; count--; r++) printf("%s\t%llx %d\n", r->label, r->value, r->is_negative);
}
"""
# Freestanding, the standard headers are a tenth as long, which halves the cost of an edit.
CONFIGURATIONS = {"default": Options(flags=("-ffreestanding",))}


class Trial(NamedTuple):
    old: Header
    edit: Edit
    differs_in: tuple[str, ...]
    status: int


def generate(header_count, edit_count, number):
    found = []

    @seed(number)
    @settings(
        max_examples=header_count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(edited_headers(edit_count))
    def collect(example):
        found.append(example)

    collect()
    return found


def observe(headers, overridden, folder):
    """For each build, and then each header, all that the compiled code prints, by label.

    One build gives `W_DEPTH` another value in the headers that are marked in `overridden`.
    """
    parts = [PRELUDE]
    for n, (main, included, values, calls) in enumerate(headers):
        code = (
            main.replace('#include "part.h"\n', included)
            + f"static const struct row w_rows[] = {{\n{values}}};\n#pragma pack()\n"
            + "static void w_run(void) { rows(w_rows, sizeof w_rows / sizeof *w_rows);\n"
            + f"{calls}}}\n"
        )
        if overridden[n]:
            code = "#ifdef __riscv\n#define W_DEPTH 4\n#endif\n" + code
        parts.append(
            re.sub(r'"[^"]*"|\b([wW]_\w+)', lambda m, n=n: f"{m[0]}_{n}" if m[1] else m[0], code)
        )
    runs = "".join(f"w_run_{n}();" for n in range(len(headers)))
    (folder / "judge.c").write_text("".join(parts) + f"int main(void) {{ {runs} }}\n")
    seen = {}
    for build, flags in BUILDS.items():
        command = ["cc", "-w", *flags, "judge.c", "-o", "judge"]
        subprocess.run(command, cwd=folder, check=True)
        output = subprocess.run([folder / "judge"], check=True, capture_output=True, text=True)
        seen[build] = [_by_label(text) for text in output.stdout.split("next header\n")[1:]]
    return seen


def _by_label(text):
    values = {}
    for line in text.splitlines():
        label, value = line.split("\t")
        values.setdefault(label, []).append(value)
    return values


def _read(header, folder):
    folder.mkdir(exist_ok=True)
    (folder / "part.h").write_text(header.included)
    (folder / "main.h").write_text(header.main)
    return read_version(folder / "main.h", CONFIGURATIONS)


def trials(examples, folder, *, locked_every=10):
    """Judge each edit, and run `diff` on it. Some old versions go through a lock."""
    pairs = [(old, h) for old, edits in examples for h in (old, *(e.header for e in edits))]
    overridden = ["#ifndef W_DEPTH" in old.main for old, _ in pairs]
    seen = observe([header for _, header in pairs], overridden, folder)
    index = 0
    for number, (old, edits) in enumerate(examples):
        before, first = _read(old, folder / "old"), index
        if number % locked_every == 1:
            write_lock(folder / "old.lock", before)
            before = read_lock(folder / "old.lock")
        for index, edit in enumerate(edits, first + 1):
            differs_in = tuple(
                build
                for build, rows in seen.items()
                if any(rows[index].get(label) != value for label, value in rows[first].items())
            )
            after = _read(edit.header, folder / "new")
            section = compare_versions(before, after, timeout_seconds=2)
            yield Trial(old, edit, differs_in, exit_code([section.status]))
        index = first + len(edits) + 1


def kind_of(trial):
    if "host" in trial.differs_in:
        return "differs on the host"
    return "differs on a 32-bit target only" if trial.differs_in else "no difference seen"


def main(edit_count, number=0):
    tally = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        while tally.total() < edit_count:
            number += 1
            for trial in trials(generate(20, 12, number), Path(scratch)):
                tally[kind_of(trial), trial.status] += 1
                if trial.differs_in and trial.status == 0:
                    print("FALSE PASS", trial.edit.choice, *trial.old[:2], *trial.edit.header[:2])
                if tally.total() == edit_count:
                    break
            print(tally.total(), dict(tally), file=sys.stderr, flush=True)
    for (kind, status), found in sorted(tally.items()):
        print(f"{kind}\texit {status}\t{found}")
    return any(status == 0 and kind != "no difference seen" for kind, status in tally)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
