"""Functions against older-v1.lock, which the first release made from older.h."""

from pathlib import Path

import pytest

from tests.headers.proof.test_equivalence import routine
from tests.headers.support import edited
from tilewire_headers.drift.equivalence import equivalent
from tilewire_headers.drift.lock import read_lock
from tilewire_headers.reader import read_header

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("name", "old", "new", "verdict"),
    [
        ("fill", "x * 2", "x << 1", "equal"),
        ("fill", "x * 2", "x * 3", "differs"),
        (
            "make",
            "pair make(unsigned x) { struct pair",
            "swapped make(unsigned x) { struct swapped",
            "undecided",
        ),
        ("put", "<< 24", "<< 16", "undecided"),
        ("pop", "lo = *f, hi", "hi = *f, lo", "undecided"),
        ("HIGH", ">> 32", ">> 33", "differs"),
    ],
)
def test_an_edit_gets_its_verdict(need, tmp_path, name, old, new, verdict):
    need("cc")
    (snapshot,) = read_lock(HERE / "older-v1.lock").snapshots.values()
    header = read_header(edited(HERE / "older.h", tmp_path, (old, new)))
    outcome = equivalent(snapshot.routines[name], routine(header, name), timeout_seconds=60)
    assert outcome.verdict == verdict, outcome.why
    assert bool(outcome.assumes) == (verdict == "equal")
