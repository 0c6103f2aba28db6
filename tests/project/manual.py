"""Follow a page of the manual from top to bottom, as its reader would.

- A code block after the line "Save this as `NAME`:" is written to that file.
- In a `console` block, each `$ command` runs in a shell. It must print what the page shows, where
  `...` stands for any text, and exit with 0 unless `$ echo $?` shows another status.
- `python` and `pycon` blocks run in one namespace. A `pycon` block is a doctest, and a function
  named `test_*` is called.

The folder starts empty. A page whose code names `examples/` gets a copy of ours, and one that names
`foundry/` gets Foundry's pinned headers there.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/*/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "docs/README.md", *MANUAL]

_BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+)\n)?", re.M)


class CodeBlock(NamedTuple):
    saved_as: str
    language: str
    text: str


class ShellExample(NamedTuple):
    command: str
    shown: str
    status: int


def code_blocks(page):
    found = _BLOCK.findall(page.read_text())
    return [CodeBlock(name, language, textwrap.dedent(text)) for name, language, text in found]


def shell_examples(block):
    found = _COMMAND.findall(block.text) if block.language == "console" else []
    return [ShellExample(command, shown, int(status or 0)) for command, shown, status in found]


def matches(shown, printed):
    """`...` stands for any text, and the width of a column does not matter."""
    parts = (re.escape(part.strip()) for part in " ".join(shown.split()).split("..."))
    return bool(re.fullmatch(".*".join(parts), " ".join(printed.split())))


def names_folder(page, folder):
    return any(re.search(rf"(?<![\w/]){folder}/", block.text) for block in code_blocks(page))


def follow(page, programs=Path(sys.executable).parent):
    """Do what `page` says in the current folder, with `tilewire` and `python` from `programs`."""
    if names_folder(page, "examples"):
        shutil.copytree(ROOT / "examples", "examples")
    scope = {"__name__": __name__}
    for block in code_blocks(page):
        if block.saved_as:
            Path(block.saved_as).parent.mkdir(parents=True, exist_ok=True)
            Path(block.saved_as).write_text(block.text)
        elif block.language == "python":
            exec(compile(block.text, page.name, "exec", dont_inherit=True), scope)
            for name in [name for name in scope if name.startswith("test_")]:
                scope.pop(name)()
        elif block.language == "pycon":
            _run_doctest(block.text, scope, page.name)
        for example in shell_examples(block):
            _run_in_shell(example, programs)


def _run_doctest(text, scope, name):
    test = doctest.DocTestParser().get_doctest(text, scope, name, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    failed, attempted = runner.run(test, out=report.append, clear_globs=False)
    assert attempted and not failed, "".join(report)
    scope.update(test.globs)


def _run_in_shell(example, programs):
    environment = {n: v for n, v in os.environ.items() if not n.startswith(("PYTEST", "TILEWIRE"))}
    environment["PATH"] = os.pathsep.join([str(programs), environment["PATH"]])
    for role in ("AUTHOR", "COMMITTER"):
        environment |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.org"}
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", example.command],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    transcript = f"$ {example.command}\n{done.stdout}"
    assert done.returncode == example.status, transcript
    assert matches(example.shown, done.stdout), transcript
