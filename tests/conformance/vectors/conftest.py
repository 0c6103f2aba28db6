import shlex
import sys
import time
from pathlib import Path

import pytest

from tilewire.families import Catalog
from tilewire_conformance.vectors import load_suite, save_vectors


@pytest.fixture(scope="session")
def shipped():
    return load_suite(Catalog())


@pytest.fixture(scope="session")
def five(tmp_path_factory):
    """A file of five decode cases, which faulty_testee.py can answer."""
    cases = [c for c in load_suite(Catalog(), families=["descriptor"]) if c.kind == "decode"]
    path = tmp_path_factory.mktemp("vectors") / "five.json"
    save_vectors(path, [c._replace(id=f"d/{n}") for n, c in enumerate(cases[:5], 1)])
    return path


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.fixture
def faulty(tmp_path):
    """faulty("hang", 2) is a testee's command. Afterwards, none of its processes may be left."""
    script, log = Path(__file__).with_name("faulty_testee.py"), tmp_path / "pids"

    def command(fault, when):
        return shlex.join([sys.executable, "-S", str(script), fault, str(when), str(log)])

    command.log = log
    yield command
    pids = log.read_text().split()
    for _ in range(100):  # a signal takes a moment to land
        if any(map(is_running, pids)):
            time.sleep(0.05)
    assert pids
    assert not [pid for pid in pids if is_running(pid)]
