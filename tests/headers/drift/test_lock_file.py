"""What a lock records, and that a damaged one is refused."""

import json
from pathlib import Path

import pytest

from tests.headers.drift.test_accounting import BASE, versions
from tests.headers.support import named, report, write
from tilewire.errors import InputError
from tilewire_headers.drift import other_targets
from tilewire_headers.drift.lock_file import read_lock

SAMPLES = Path(__file__).parent.parent / "samples"


@pytest.fixture(autouse=True)
def _compiler(need, tmp_path, monkeypatch):
    need("cc")
    monkeypatch.chdir(tmp_path)


def test_a_lock_guards_unread_arms_byte_orders_and_other_targets(tilewire, tmp_path):
    old, new = versions(
        tmp_path,
        f"{BASE}#define DOOR «(BASE + 4)»4»\ntypedef unsigned le32, be32;\n"
        "struct a { «le32»be32» n; };\nstruct b { «unsigned long long»unsigned long» at; };\n"
        "#include <time.h>\nstruct c { «time_t»long» at; };",
    )
    assert tilewire("lock", old).exit_code == 0
    status, findings = report(tilewire, "lock", new, "-o", f"{old}.lock", "--check")
    assert (status, sorted(named(f for f in findings if "change" in f))) == (
        1,
        [
            ("byte-order-changed", "struct a.n"),
            ("depends-on-target", "struct b"),
            ("depends-on-target", "struct c"),
            ("depends-on-unread-arm", "DOOR"),
        ],
    )


def test_with_no_32_bit_compiler_what_depends_on_the_target_is_undecided(
    tilewire, tmp_path, monkeypatch
):
    pair = versions(tmp_path, "struct s { «unsigned long»long unsigned» n; };")
    monkeypatch.setattr(other_targets, "_options_to_try", lambda *_: [])
    status, findings = report(tilewire, "diff", *pair)
    assert (status, named(findings)) == (2, [("depends-on-target", "struct s")])


def test_a_lock_keeps_its_targets(tilewire, tmp_path, need):
    need("clang")
    old, new = versions(tmp_path, BASE.replace("64", "«64»128»"))
    lock = tmp_path / "x.lock"
    assert tilewire("lock", old, "-o", lock, "--target", "host", "--target", "rv32").exit_code == 0
    status, (found,) = report(tilewire, "lock", new, "-o", lock, "--check")
    assert (status, found["found"], found["configurations"]) == (1, 128, ["rv32"])
    assert tilewire("lock", new, "-o", lock, "-D", "MORE").exit_code == 0
    assert json.loads(lock.read_text())["targets"] == ["host", "rv32"]


def test_every_line_of_a_lock_is_needed(tilewire, tmp_path):
    lock = tmp_path / "x.lock"
    assert tilewire("lock", SAMPLES / "dma.h", "-o", lock).exit_code == 0
    text = lock.read_text()
    assert read_lock(lock).names()
    lines = text.splitlines()
    shortened = ["\n".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines))]
    edits = [('"kDmaTo": 5', '"kDmaTo": 6'), ('"version": 3', '"version": 1')]
    for damaged in [*shortened, *(text.replace(*edit) for edit in edits)]:
        with pytest.raises(InputError, match=r"x\.lock"):
            read_lock(lock, damaged)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("BLSHR @0 @1", "BLSHR @0 @9"),
        ("uint8_t at byte 0", "uint8_t"),
        ('"kDmaTo": 5', '"kDmaTo": "5"'),
        ('"defines": []', '"defines": "A"'),
        ('"unread"', '"unreed"'),
    ],
)
def test_a_damaged_lock_of_version_1_is_refused(tilewire, tmp_path, old, new):
    lock = write(tmp_path, (SAMPLES / "dma-v1.lock").read_text().replace(old, new), "x.lock")
    result = tilewire("lock", SAMPLES / "dma.h", "-o", lock, "--check")
    assert (result.exit_code, "damaged" in result.stderr) == (2, True)
