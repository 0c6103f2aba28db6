"""The verdict on each pair in pairs.txt, with the old side as it comes back from a lock."""

import json
import re
from pathlib import Path

import pytest

from tests.headers.support import write
from tilewire_headers.drift.equivalence import equivalent
from tilewire_headers.drift.routines import (
    dump_routine,
    function_routine,
    load_routine,
    macro_routine,
)
from tilewire_headers.reader import read_header

PRELUDE = """
#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;
typedef volatile u32 reg;
struct msg { u32 n; u32 w[]; };
struct one { u32 n; u32 w[1]; };
struct bits { u32 op : 8; u32 : 24; u32 len; };
struct pair { u32 a, b; };
struct row { u32 a[2], b; };
struct swapped { u32 b, a; };
struct gap { u8 a; u32 b; };
struct ring { u32 head; u32 *slots; int (*kick)(int); };
struct dev { reg status, bell; u32 plain; volatile struct { u32 inside; }; _Atomic u32 count; };
extern u32 counter, other;
int send(void *, u32);
#define FIELD_PREP(m, v) (((__typeof__(m))(v) << (__builtin_ffsll(m) - 1)) & (m))
#define FIELD_GET(m, r) ((__typeof__(m))(((r) & (m)) >> (__builtin_ffsll(m) - 1)))
"""
LINES = (Path(__file__).parent / "pairs.txt").read_text(encoding="utf-8").splitlines()
PAIRS = {
    f"line{number}": [part.strip() for part in line.split("|", 2)]
    for number, line in enumerate(LINES, 1)
    if line[:1].isalpha()
}


def routine(header, name):
    if name in header.functions:
        return function_routine(header, name)
    return macro_routine(header, header.macros[name], list(header.macros[name].expansion))


@pytest.fixture(scope="module")
def headers(need, tmp_path_factory):
    need("cc")
    code = "\n".join(re.sub(r"\bF(?=[(_])", n, p[2]) for n, p in PAIRS.items())
    folder = tmp_path_factory.mktemp("pairs")
    texts = (re.sub("«(.*?)¦(.*?)»", side, code) for side in (r"\1", r"\2"))
    return [read_header(write(folder, f"{PRELUDE}{t}\n", f"{n}.h")) for n, t in enumerate(texts)]


@pytest.mark.parametrize("name", PAIRS)
def test_each_pair_gets_its_verdict(headers, name):
    verdict, words, code = PAIRS[name]
    old, new = (routine(header, name) for header in headers)
    locked = load_routine(json.loads(json.dumps(dump_routine(old))), old.place)
    outcome = equivalent(locked, new, timeout_seconds=60)
    assert (outcome.verdict, words in outcome.why) == (verdict, True), (code, outcome.why)
