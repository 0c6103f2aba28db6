"""The host in plain C, as it is and with mistakes seeded into it."""

import json
import shutil
import subprocess

import pytest

from tilewire_conformance.hosting import run_host

SMALL = ("320", "1", "2", "32")
HEAD = "put(in_l1(q, CONTROL), 4 * HEAD, &q->head, sizeof q->head);"
# For each mistake: text of the example, and what replaces it. IS(name) is true in that run only.
SEEDED = {
    "band": ("row, row + tap) = 1;", 'row, row + tap - (IS("band") && tap == 2)) = 1;'),
    "decay": (
        "upload_constants(&tables, s, decays + chunk * gate_count)",
        'upload_constants(&tables, s, decays + (chunk - (IS("decay") && chunk == 3)) * gate_count)',
    ),
    "head": ("    put(in_l1(q, RING),", f'    if (IS("head")) {HEAD}\n    put(in_l1(q, RING),'),
    "slot": ("TW_GDNC_SIZE_BYTES * entry;", 'TW_GDNC_SIZE_BYTES * (IS("slot") ? 0 : entry);'),
    "bank": ("y = allocate(&activations,", 'y = allocate(IS("bank") ? &elsewhere : &activations,'),
    "early": ("wait_for(delta, s->chunks);", 'wait_for(delta, s->chunks - IS("early"));'),
    "unawaited": ("wait_for(conv, chunk + 1);", 'wait_for(conv, chunk + !IS("unawaited"));'),
    "endless": (
        "    double squares",
        '    wait_for(conv, IS("endless") * 99);\n    double squares',
    ),
    "undeclared": (
        "require(!tilewire_declare(",
        'require(getenv("UNDECLARED") || !tilewire_declare(',
    ),
}
PRELUDE = """
#define IS(name) (getenv("MISTAKE") && !strcmp(getenv("MISTAKE"), name))
static place elsewhere = {18, 21, 0x4000000};
static tilewire_client client;
"""


@pytest.fixture(scope="module")
def program(root, tmp_path_factory, need):
    """One build has every mistake, and the environment picks which is made."""
    folder, text = (
        tmp_path_factory.mktemp("host"),
        (root / "examples/host/gated_delta_host.c").read_text(),
    )
    for old, new in [*SEEDED.values(), ("static tilewire_client client;\n", PRELUDE)]:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    (folder / "host.c").write_text(text)
    shutil.copytree(root / "conformance/client", folder, dirs_exist_ok=True)
    strict = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wno-misleading-indentation")
    sources = ("-I", root / "headers/include", "host.c", "tilewire_client.c", "-lm")
    subprocess.run([need("cc"), *strict, *sources, "-o", "host"], cwd=folder, check=True)
    return folder / "host"


def report(tilewire, *arguments):
    result = tilewire(arguments[0], "--format", "json", *arguments[1:])
    return result.exit_code, json.loads(result.stdout)


def kinds(found):
    return {finding["kind"] for finding in found["findings"]}


@pytest.mark.parametrize("declares", [True, False])
def test_it_holds_and_so_does_its_recording(tilewire, program, tmp_path, monkeypatch, declares):
    if not declares:
        monkeypatch.setenv("UNDECLARED", "1")
    image = tmp_path / "run.twi"
    status, live = report(
        tilewire, "host", "--runs", 3, "--save-image", image, "--", program, *SMALL
    )
    assert (status, live["seed"], live["findings"]) == (0, 2, [])
    assert [verdict["status"] for verdict in live["oracles"]].count("holds") == 20
    status, again = report(tilewire, "replay", image, "--oracles")
    assert (status, again["trace"], again["oracles"]) == (0, live["trace"], live["oracles"])


def test_seeds_change_the_order_and_not_the_result(program, capfd):
    runs = [run_host([program, *SMALL], seed=seed, oracles=False) for seed in (0, 2, 2)]
    orders = [tuple(trace.core for trace in run.device.check().traces) for run in runs]
    assert orders[0] != orders[1] == orders[2]
    (line,) = set(capfd.readouterr().out.splitlines())
    assert line.startswith("320 positions, root mean square of y: 0.00")


@pytest.mark.parametrize(
    ("mistake", "kind", "words", "undeclared_kind"),
    [
        ("band", "wrong-operand", "band tile that selects tap 2 from the window", "wrong-operand"),
        ("decay", "wrong-operand", "the decay tile of head 0", "wrong-operand"),
        ("head", "head-before-descriptor", "before this descriptor is in the ring", None),
        ("slot", "slot-overwritten", "the parameter block of descriptor", "slot-overwritten"),
        ("bank", "wrong-bank", "y has this address in (18, 21)", "never-written"),
        (
            "early",
            "read-before-completion",
            "descriptor 9 of core (2, 2)",
            "read-before-completion",
        ),
        ("unawaited", "unordered-read", "of core (1, 2) writes as output", "unordered-read"),
        ("endless", "deadlock", "the head is 10", None),
    ],
)
def test_a_mistake_is_named(
    tilewire, program, tmp_path, monkeypatch, mistake, kind, words, undeclared_kind
):
    monkeypatch.setenv("MISTAKE", mistake)
    options = ("--save-image", tmp_path / "run.twi", "--poll-timeout", 0.01)
    status, live = report(tilewire, "host", *options, "--", program, *SMALL)
    assert status == 1 and kind in kinds(live)
    assert words in next(f["message"] for f in live["findings"] if f["kind"] == kind)
    status, again = report(tilewire, "replay", tmp_path / "run.twi", "--oracles")
    assert (status, again["findings"]) == (1, live["findings"])
    if undeclared_kind:
        monkeypatch.setenv("UNDECLARED", "1")
        assert undeclared_kind in kinds(report(tilewire, "host", "--", program, *SMALL)[1])


def test_alone_it_says_how_to_run_it(program):
    done = subprocess.run([program], capture_output=True, text=True)
    assert done.returncode == 1 and "run this under `tilewire host --`" in done.stderr


def test_the_client_fits_callbacks_with_16_bit_coordinates(root, need):
    source = """#include "tilewire_client.h"
    int (*put)(void *, uint16_t, uint16_t, uint64_t, const void *, size_t) = tilewire_write;
    int (*get)(void *, uint16_t, uint16_t, uint64_t, void *, size_t) = tilewire_read;
    """
    flags = ("-Werror", "-fsyntax-only", "-I", root / "conformance/client", "-xc", "-")
    assert subprocess.run([need("cc"), *flags], input=source, text=True).returncode == 0
