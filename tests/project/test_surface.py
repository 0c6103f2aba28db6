"""What is public stays, and what is added is added on purpose."""

import subprocess
import sys

import pytest

from tests.project import surface


def pairs(side):
    return {(name, part) for name, parts in side.items() for part in ("", *parts)}


def test_the_surface_is_as_recorded(need):
    need("cc")
    recorded, current = surface.recorded(), surface.current()
    assert pairs(recorded) - pairs(current) == set(), "these are gone, or have moved"
    added = pairs(current) - pairs(recorded)
    required = {
        (name, part)
        for name, part in added
        if name in recorded and "@" in part and f"{part.split('@')[0]}?" not in current[name]
    }
    assert required == set(), "a new parameter needs a default"
    assert added == set(), "to keep these for good: python -m tests.project.surface"


def test_mypy_finds_every_public_name(root, tmp_path):
    pytest.importorskip("mypy", reason="needs mypy")
    modules = surface.documented()
    imports = [
        f"from {m} import {name} as _{i}_{name}"
        for i, m in enumerate(modules)
        for name in modules[m]
    ]
    (tmp_path / "user.py").write_text("\n".join(imports))
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    checked = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
