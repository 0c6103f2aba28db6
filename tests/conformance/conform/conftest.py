from pathlib import Path

import pytest


@pytest.fixture
def toy(tmp_path):
    """toy(old, new) gives the options that choose a copy of the toy protocol with that edit."""

    def copy(old="", new=""):
        text = Path(__file__).with_name("toy.py").read_text()
        assert old in text
        path = tmp_path / "toy.py"
        path.write_text(text.replace(old, new, 1))
        return "--schema", path, "--family", "toy"

    return copy


@pytest.fixture
def conform(tilewire):
    """The command, in this process unless the arguments ask for more."""
    return lambda *arguments: tilewire("conform", "--jobs", 1, *arguments)
