"""Fixtures and settings that every test shares."""

import gc
import os
import shutil
from pathlib import Path

# Tests run in several processes, and BLAS threads in each would only fight for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A crash must fail a test, not pass for the clear error with status 2 that it expects.
os.environ["TILEWIRE_TRACEBACK"] = "1"

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from hypothesis.database import DirectoryBasedExampleDatabase

from tilewire.cli.main import cli

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
# For `make fuzz`. Its failures are kept in .hypothesis, and are tried first the next time.
settings.register_profile(
    "fresh",
    settings.get_profile("seeded"),
    derandomize=False,
    database=DirectoryBasedExampleDatabase(ROOT / ".hypothesis" / "examples"),
    print_blob=True,
)
settings.load_profile("seeded")

# Syntax trees and schemas are many small objects that live long. With its usual settings, the
# garbage collector spends a tenth of the tests' time on walking them again and again.
gc.set_threshold(50_000, 10, 10)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is at hand, so a skip there means that a check silently did not run."""
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def golden():
    return ROOT / "tests" / "golden"


@pytest.fixture(scope="session")
def upstream():
    """The folder with the two pinned Foundry headers, which are AGPL and so not kept here."""
    folder = ROOT / os.environ.get("TILEWIRE_HEADERS", "../shared/upstream")
    if not (folder / "resident_gdnc_protocol.h").is_file():
        pytest.skip("needs Foundry's pinned headers: run `make test HEADERS=dir`")
    return folder.resolve()


@pytest.fixture(scope="session")
def need():
    """need("rustc") gives a program's path, or skips the test."""

    def find(program):
        return shutil.which(program) or pytest.skip(f"needs {program} on PATH")

    return find


@pytest.fixture
def tilewire():
    """tilewire("decode", "gdnc", "-", input=...) runs the command line in this process."""

    def run(*arguments, input=None):
        return CliRunner().invoke(
            cli, list(map(str, arguments)), input=input, catch_exceptions=False
        )

    return run
