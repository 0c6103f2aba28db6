"""tilewire as users get it: installed outside the checkout, from a wheel and from a git URL."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.project import manual

PACKAGES = ("tilewire", "tilewire_headers", "tilewire_conformance")
BUNDLED = {
    "headers/include": "tilewire_headers/_bundled/include",
    "headers/locks": "tilewire_headers/_bundled/locks",
    "conformance/client": "tilewire_conformance/_bundled/client",
    "conformance/vectors": "tilewire_conformance/_bundled/vectors",
    "conformance/testees": "tilewire_conformance/_bundled/testees",
}
NEEDED = (
    *(f"{package}/py.typed" for package in PACKAGES),
    "tilewire_headers/_bundled/include/tilewire_gdnc.h",
    "tilewire_headers/_bundled/locks/recorded/resident_gdnc_protocol.h.json",
    "tilewire_conformance/_bundled/vectors/gdnc.json",
    "tilewire_conformance/_bundled/testees/c/testee.c",
    "tilewire_conformance/_bundled/testees/rust/main.rs",
    "tilewire_conformance/device/arithmetic/matrix_unit.c",
)
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--quiet")


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, folder):
    """Install into a new environment, and give its site-packages.

    It borrows this environment's dependencies through a .pth file. Python does not follow the
    .pth files of a folder that is added so, which keeps an editable checkout out of sight.
    """
    venv.create(folder / "env", symlinks=True)
    (site,) = (folder / "env").glob("lib/python*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib") + "\n")
    pip = (folder / "env/bin/python", "-m", "pip", "install", "--ignore-installed", "--no-compile")
    run(*pip, *OFFLINE, source, cwd=folder)
    return site


def check_files(site, folder):
    assert [name for name in NEEDED if not (site / name).is_file()] == []
    where = f"for name in {PACKAGES}: print(__import__(name).__path__[0])"
    found = run(folder / "env/bin/python", "-c", where, cwd=folder).splitlines()
    assert [Path(path).resolve() for path in found] == [(site / p).resolve() for p in PACKAGES]


def check_conform(folder):
    quick = ("--family", "matmul", "--jobs", "2", "--format", "json", "--report", "report.html")
    report = json.loads(run(folder / "env/bin/tilewire", "conform", *quick, cwd=folder))
    held = {(c["area"], c["evidence"]) for c in report["claims"] if c["status"] == "holds"}
    assert held >= {
        ("headers", "recorded"),
        ("vectors", "recorded"),
        ("device", "oracle"),
        ("faults", "oracle"),
    }
    assert "<svg" in (folder / "report.html").read_text("utf-8")


def check_the_c_host(root, folder, need, monkeypatch):
    """Follow the page on hosts with the installed programs."""
    need("bash")
    need("cc")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    manual.follow(root / "docs/foundry/hosts.md", programs=folder / "env/bin")
    assert (folder / "vendor/tilewire_client.c").is_file()


def test_from_a_wheel(root, tmp_path, need, monkeypatch):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "-w", tmp_path, root, cwd=tmp_path)
    (wheel,) = tmp_path.glob("tilewire-*.whl")
    site = install(wheel, tmp_path)
    for source, inside in BUNDLED.items():
        files = [p.relative_to(root / source) for p in (root / source).rglob("*") if p.is_file()]
        assert [file for file in files if not (site / inside / file).is_file()] == []
    check_files(site, tmp_path)
    check_conform(tmp_path)
    check_the_c_host(root, tmp_path, need, monkeypatch)


def test_from_a_git_url(root, tmp_path, need):
    need("git")
    if not (root / ".git").exists():
        pytest.skip("needs a git checkout")
    check_files(install(f"git+{root.as_uri()}", tmp_path), tmp_path)
    report = run(tmp_path / "env/bin/tilewire", "vectors", "run", "--family", "rope", cwd=tmp_path)
    assert re.search(r"([1-9]\d*) cases: \1 passed", report)
