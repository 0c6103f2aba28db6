"""The manual's Python runs, and its links and commands exist."""

import re
import shlex
import textwrap
from pathlib import Path

import click
import pytest

from tilewire.cli.main import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    pattern = rf"^ *```(?:{'|'.join(languages)})\n(.*?)^ *```"
    return [textwrap.dedent(text) for text in re.findall(pattern, page.read_text(), re.M | re.S)]


def pages(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


# Code that a page says to save as a file is saved and run by the tutorial's test.
@pages(
    [page for page in PAGES if blocks(page, "python") and "Save this as" not in page.read_text()]
)
def test_its_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": __name__}
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec", dont_inherit=True), scope)
    for name, test in list(scope.items()):
        if name.startswith("test_"):
            test()


@pages(PAGES)
def test_its_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pages([page for page in PAGES if blocks(page, "sh", "console")])
def test_its_commands_have_the_options_shown(page):
    text = "\n".join(blocks(page, "sh", "console")).replace("\\\n", " ")
    for line in re.findall(r"^(?:\$ |.*\| )?tilewire ([a-z].*)", text, re.M):
        words = shlex.split(re.split(r" [|>;]| &&| -- ", line)[0], comments=True)
        command = cli
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        if not command.ignore_unknown_options and not command.context_settings.get(
            "ignore_unknown_options"
        ):
            flags = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
            shown = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert shown <= flags | {"--help"}, line


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"{page.name})" not in index] == []
