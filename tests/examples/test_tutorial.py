"""Follow the README and the tutorial in an empty folder, as their reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

STEP = re.compile(r"^(?:Save this as `(\S+)`:\n\n```\w+|```console)\n(.*?)^```$", re.M | re.S)


def steps(root, page="docs/own-protocol.md"):
    return STEP.findall((root / page).read_text())


def matches(shown, printed):
    """`...` stands for anything, and the width of a column does not matter."""
    parts = (re.escape(part.strip()) for part in " ".join(shown.split()).split("..."))
    return re.fullmatch(".*".join(parts), " ".join(printed.split()))


def test_the_page_holds_the_examples_files(root):
    on_page = {name: text for name, text in steps(root) if name not in ("", "job.h")}
    folder = root / "examples/dma"
    assert on_page == {path.name: path.read_text() for path in folder.glob("*.*")}


def follow(page_steps, tmp_path):
    """Save each file and run each command. Gives the commands with their exit statuses."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {n: v for n, v in os.environ.items() if not n.startswith("PYTEST")}
    statuses = []
    for name, text in page_steps:
        if name:
            (tmp_path / name).write_text(text)
            continue
        commands = re.findall(
            r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text.replace("$ echo $?\n", "\0"), re.M
        )
        for command, shown in commands:
            shown, _, status = shown.partition("\0")
            done = subprocess.run(
                ["sh", "-c", command],
                cwd=tmp_path,
                env=environment | {"PATH": path},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            assert done.returncode == int(status or 0), f"{command}\n{done.stdout}"
            assert matches(shown, done.stdout), f"{command}\n{done.stdout}"
            statuses.append((command, done.returncode))
    return statuses


def test_the_readmes_routes(root, tmp_path, need):
    need("cc")
    if not Path("/usr/include/linux/virtio_ring.h").is_file():
        pytest.skip("needs Linux's headers")
    statuses = follow(steps(root, "README.md"), tmp_path)
    assert [command.split()[1] for command, status in statuses if status] == [
        "lock",
        "check",
        "vectors",
    ]


def test_every_command_prints_what_the_page_shows(root, tmp_path, need):
    need("cc")
    statuses = follow(steps(root), tmp_path)
    checks = [status for command, status in statuses if command == "tilewire check dma_protocol.h"]
    assert checks == [0, 1, 1]
