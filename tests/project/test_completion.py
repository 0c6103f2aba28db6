"""Shell completion, through the scripts that the docs tell users to load."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from tilewire.cli.main import cli

# Each loads the script as documented, and prints what it offers for `tilewire conform --family gd`.
SESSIONS = {
    "bash": """eval "$(_TILEWIRE_COMPLETE=bash_source tilewire)"
        COMP_WORDS=(tilewire conform --family gd); COMP_CWORD=3
        _tilewire_completion tilewire; printf '%s\\n' "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; compadd() { print -l $completions; }
        eval "$(_TILEWIRE_COMPLETE=zsh_source tilewire)"
        words=(tilewire conform --family gd); CURRENT=4; _tilewire_completion""",
    "fish": """_TILEWIRE_COMPLETE=fish_source tilewire | source
        complete --do-complete 'tilewire conform --family gd'""",
}


@pytest.mark.parametrize("shell", SESSIONS)
def test_each_shell_completes_family_names(shell, need, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [need(shell), "-c", SESSIONS[shell]],
        env={**os.environ, "PATH": path, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert sorted(done.stdout.split()) == ["gdn", "gdn-gate", "gdnc", "gdnc@1f9084f"], done.stderr


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("con", ["conform", "constants"]),
        ("conform --sh", ["--shard"]),
        ("conform --format j", ["json", "junit"]),
        ("encode ma", ["matmul"]),
        ("decode q", ["queue"]),
        ("vectors run --family ma", ["matmul"]),
        ("fuzz rope kv", ["kv-append"]),
        ("gen d", ["docs"]),
        ("gen docs rope kv", ["kv-append"]),
        ("nonsense x", []),
    ],
)
def test_what_is_offered(line, offered):
    *words, start = line.split()
    found = ShellComplete(cli, {}, "tilewire", "_TILEWIRE_COMPLETE").get_completions(words, start)
    assert [item.value for item in found] == offered
