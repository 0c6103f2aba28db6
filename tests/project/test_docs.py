"""Each example of the manual runs and prints what the page shows, and each link leads somewhere."""

import re
import sys
from pathlib import Path

import pytest

from tests.project import manual
from tests.project.manual import MANUAL, PAGES, ROOT, code_blocks, shell_examples

RUN = {"console", "python", "pycon"}
# The project's own words, and how to tell a use of each from the everyday word.
OWN_WORDS = {
    "famil": r"famil(y|ies)",
    "block": r"blocks?(?!-)",
    "build": r"(a|the|each|named) \*?builds?",
    "level": r"(rule|rule's|its|and) [*[]?levels?",
    "testee": r"testees?",
    "evidence": r"evidence",
}


def pages(chosen):
    return pytest.mark.parametrize(
        "page", chosen, ids=lambda page: page.relative_to(ROOT).as_posix()
    )


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """The current folder, from which a page's Python can import the files that it saved."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for example in ROOT.glob("examples/*/*.py"):  # an earlier test may have loaded an edited copy
        sys.modules.pop(example.stem, None)
    yield tmp_path
    for saved in tmp_path.glob("*.py"):
        sys.modules.pop(saved.stem, None)


@pages([page for page in PAGES if RUN & {block.language for block in code_blocks(page)}])
def test_following_it_gives_what_it_shows(page, empty_folder, need, request):
    commands = "\n".join(e.command for block in code_blocks(page) for e in shell_examples(block))
    for program in ("bash", "cc") if commands else ():
        need(program)
    for program in set(re.findall(r"\b(?:git|node|clang|rustc|xxd)\b", commands)):
        need(program)
    if re.search(r"\.hpp\b", commands):
        need("c++")
    for header in re.findall(r"/usr/include/[\w/.-]+", commands):
        if not Path(header).exists():
            pytest.skip(f"needs {header}")
    if manual.names_folder(page, "foundry"):
        Path("foundry").symlink_to(request.getfixturevalue("upstream"))
    manual.follow(page)


@pages(PAGES)
def test_no_example_escapes_the_comparison(page):
    blocks = [block for block in code_blocks(page) if not block.saved_as]
    for block in blocks:
        if block.language in ("sh", "bash", "shell"):
            # These build and test the project itself, so CI is what runs them.
            for line in block.text.splitlines():
                assert f"\n{line.partition('#')[0].strip()} " in (ROOT / ".ci/run").read_text()
        assert block.language != "console" or block.text.startswith("$ ")
        for example in shell_examples(block):
            assert example.shown.strip() != "...", f"show some output of: {example.command}"
    python = [block for block in blocks if block.language in ("python", "pycon")]
    assert not any("print(" in block.text for block in python if block.language == "python")
    assert not python or python[-1].language == "pycon" or "assert " in python[-1].text


@pytest.mark.parametrize(
    "block",
    [
        "console\n$ echo 41\n42",
        "console\n$ echo 41; echo 42\n42",
        "console\n$ echo unmentioned",
        "console\n$ false | true",
        "console\n$ true\n$ echo $?\n1",
        "pycon\n>>> 6 * 7\n41",
        "python\ndef test_it():\n    assert 6 * 7 == 41",
    ],
)
def test_a_wrong_example_is_caught(block, empty_folder):
    (empty_folder / "page.md").write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        manual.follow(empty_folder / "page.md")


@pages(PAGES)
def test_its_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{target}#{anchor}"


@pages(PAGES)
def test_the_scripts_that_it_names_exist(page):
    for module in re.findall(r"python -m ((?:tests|benchmarks)[\w.]*\w)", page.read_text()):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").is_file() or (path / "__main__.py").is_file(), module


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    names = [page.relative_to(ROOT / "docs").as_posix() for page in MANUAL]
    assert [name for name in names if f"]({name}" not in index] == []


def test_the_tutorial_holds_the_files_of_its_example():
    blocks = code_blocks(ROOT / "docs/guides/own-protocol.md")
    saved = {block.saved_as: block.text for block in blocks}
    files = {path.name: path.read_text() for path in (ROOT / "examples/dma").glob("*.*")}
    assert files and files.items() <= saved.items()


@pages([ROOT / "README.md", *MANUAL])
def test_our_own_words_are_defined_before_it_relies_on_them(page):
    """The first paragraph with such a word defines it in italics, or links to its meaning."""
    not_prose = r"```.*?```|`[^`]*`|^#.*?$|(?<=\]\()(?![^)]*#glossary)[^)]*"
    prose = re.sub(not_prose, "", page.read_text(), flags=re.M | re.S)
    undefined = []
    for stem, use in OWN_WORDS.items():
        first = re.search(rf"\b{use}\b.*?(\n\n|\Z)", prose, re.I | re.S)
        definition = rf"#glossary\)|[*[]{stem}\w*[*\]]"
        if first and not re.search(definition, prose[: first.end()], re.I):
            undefined.append(first[0][:60])
    assert undefined == []
