"""A quick seeded part of the campaign of random edits."""

import subprocess

import pytest

from tests.headers.drift import campaign


def test_no_edit_that_the_compiler_can_tell_apart_exits_0(need, tmp_path):
    need("cc")
    (tmp_path / "main.c").write_text("#include <stdio.h>\nint main(void) { return 0; }\n")
    if subprocess.run("cc -m32 main.c && ./a.out", shell=True, cwd=tmp_path).returncode:
        pytest.skip("cc cannot build and run 32-bit programs; install gcc-multilib")
    trials = list(campaign.trials(campaign.generate(3, 8, 1), tmp_path))
    assert [t.edit.choice for t in trials if t.differs_in and t.status == 0] == []
    assert len({campaign.kind_of(trial) for trial in trials}) == 3
    assert any(trial.status == 0 for trial in trials)
