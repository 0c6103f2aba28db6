"""The pytest plugin, in a project of a user's."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run_pytest(tmp_path):
    def run(*arguments):
        quick = ("-q", "-p", "no:hypothesispytest", "--assert=plain")
        command = [sys.executable, "-m", "pytest", *quick, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_it_is_inert_unless_asked(run_pytest, tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import sys\n"
        "def test_light(pytestconfig):\n"
        "    assert pytestconfig.pluginmanager.has_plugin('tilewire')\n"
        "    assert not {'numpy', 'construct', 'click', 'tilewire'} & set(sys.modules)\n"
    )
    assert "1 passed in" in run_pytest().stdout
    assert run_pytest("--tilewire-family", "gdnc").returncode == pytest.ExitCode.USAGE_ERROR


def test_an_unset_variable_does_not_drop_the_headers(run_pytest):
    done = run_pytest("--tilewire-testee=c", "--tilewire-headers=")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "--tilewire-headers is empty" in done.stderr


def test_headers_find_their_includes(run_pytest, need, tmp_path):
    need("cc")
    own = Path(__file__).with_name("own")
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers" / "dma.h").write_text(
        "#include <limit.h>\n" + (own / "dma.h").read_text()
    )
    (tmp_path / "limit.h").write_text("\n")
    # Only the user's own families run, so an entry for another family is not stale.
    (tmp_path / "known.txt").write_text("gdnc/verdict/*\n")
    options = ["testee=c", "headers=headers", "include=.", "known-failures=known.txt"]
    options.append(f"schema={own / 'dma.py'}")
    done = run_pytest(*(f"--tilewire-{option}" for option in options), "-k", "verdict")
    assert done.returncode == 0, done.stdout


def test_one_test_a_case_beside_the_users_own(run_pytest, five, faulty, tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_mine(): pass\n")
    done = run_pytest("--tilewire-testee", faulty("crash", 2), f"--tilewire-vectors={five}")
    assert done.returncode == 1
    assert "1 failed, 5 passed" in done.stdout
    assert "FAILED tilewire::d/2" in done.stdout


def test_k_selects_by_id_and_tag_under_xdist(run_pytest, shipped):
    wanted = [c for c in shipped if c.id.startswith("gdnc/verdict/") and "zero-means" in c.tags]
    options = ("--tilewire-testee", "python", "--tilewire-family", "gdnc")
    done = run_pytest(*options, "-n", 2, "-k", "gdnc/verdict and zero-means")
    assert (done.returncode, f"{len(wanted)} passed" in done.stdout) == (0, True)


def test_known_failures_from_the_configuration_file(run_pytest, five, faulty, tmp_path):
    (tmp_path / "known.txt").write_text("d/2\nd/3\n")
    (tmp_path / "pytest.ini").write_text(
        f"[pytest]\ntilewire_testee = {faulty('wrong', 2)}\n"
        f"tilewire_vectors = {five}\ntilewire_known_failures = known.txt\n"
    )
    done = run_pytest()
    assert "1 failed, 3 passed, 1 xfailed" in done.stdout
    assert "it passes now" in done.stdout


@pytest.mark.parametrize("workers", [0, 1])
def test_declining_everything_fails_the_session(run_pytest, five, faulty, workers):
    testee = faulty("decline", "always")
    done = run_pytest("--tilewire-testee", testee, f"--tilewire-vectors={five}", "-n", workers)
    assert done.returncode == 1
    assert "5 skipped" in done.stdout
    assert "nothing was established" in done.stdout


def test_a_testee_that_cannot_run_fails_once(run_pytest, five):
    done = run_pytest("--tilewire-testee", "no-such-program", f"--tilewire-vectors={five}")
    assert done.returncode == 1
    assert "1 failed" in done.stdout
    assert "no program that can be run" in done.stdout
