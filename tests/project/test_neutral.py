"""A user's own family meets nothing of Foundry's, and a user's package can register a protocol."""

import re
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
import pytest

from tilewire.foundry import PROTOCOL

SCHEMA = '''
from typing import Annotated, NamedTuple
from construct import Int32ul
from tilewire.layout import Family, Field, Getter, Header, Rules, Verdict

class Job(NamedTuple):
    opcode: Annotated[int, Int32ul, Field(0, "What to do")] = 0
    size: Annotated[int, Int32ul, Field(1, "Bytes")] = 0

RULES = Rules()

@RULES.header("Shorten it.")
def short(b: Job) -> bool:
    """At most 4096."""
    return b.size <= 4096

HEADER = Header(
    "job.h",
    constants={"kOpSend": 1},
    struct={"opcode": "opcode", "size": "size"},
    functions={"job_size": Getter("size"), "job_ok": Verdict()},
)
FAMILY = Family("job", Job, opcode=0x0B, rules=RULES, headers=[HEADER])
'''
HEADER = """
#include <stdint.h>
enum { kOpSend = 1 };
struct job { uint32_t opcode; uint32_t size; };
static inline uint32_t job_size(const struct job *j) { return j->size; }
static inline int job_ok(const struct job *j) { return j->size <= 4096; }
"""
PACKAGE = """
from tilewire.protocol import Meaning, Protocol

def remarks(found, catalog, program):
    return [f"a remark for {program}"]

PROTOCOL = Protocol(
    "acme",
    families={"job": "job:FAMILY"},
    opcodes=[Meaning(1, "send", "kOpSend", "job.h", ("radio",), "Send a packet")],
    descriptor="job",
    remarks="acme:remarks",
)
"""
# Three of the ops are named by everyday words.
OPS = sorted(PROTOCOL.models.keys() - {"copy", "fill", "pull"})
FOUNDRY = re.compile(
    rf"foundry|resident_|kOpNop|norm-role|\b({'|'.join(OPS)}|gemm)\b", re.IGNORECASE
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(SCHEMA)
    (tmp_path / "job.h").write_text(HEADER)
    (tmp_path / "dump.txt").write_text("0x4E524C31 0x10")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "check job.h",
        "check . --format json",
        "decode job dump.txt",
        "fuzz --examples 5 --jobs 1",
        "gen c",
        "gen rust",
        "gen docs -o out",
        "vectors run --testee python",
        "vectors make -o out",
        "conform --family job --jobs 1",
    ],
)
def test_no_output_for_an_own_family_mentions_foundry(tilewire, project, need, command):
    need("cc")
    result = tilewire(*command.split(), "--schema", "job.py")
    written = [file.read_text() for file in project.glob("out/*") if file.name != "schema.json"]
    output = "\n".join([result.output, *written]).replace(str(project), "")
    assert result.exit_code == 0, output
    assert "job" in output
    assert not FOUNDRY.search(output), output


def test_a_package_registers_a_protocol_by_entry_point(project):
    (project / "acme.py").write_text(PACKAGE)
    install(project, "acme", "tilewire.protocols", "acme = acme:PROTOCOL")

    def run(command):
        arguments = [sys.executable, "-m", "tilewire", *command.split()]
        return subprocess.run(arguments, capture_output=True, text=True, check=False)

    decoded = run("decode job dump.txt --program radio")
    assert decoded.returncode == 1, decoded.stderr
    assert "opcode-is-in-program" in decoded.stdout
    assert "a remark for radio" in decoded.stdout
    assert run("gen docs job -o out").returncode == 0
    index = (project / "out" / "README.md").read_text()
    assert "Send a packet" in index
    assert not FOUNDRY.search(index)


def install(folder, package, group, entry):
    (info := folder / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{entry}\n")


@pytest.mark.parametrize("name", ["descriptor", "queue"])
@pytest.mark.parametrize("group", ["tilewire.protocols", "tilewire.families"])
def test_a_package_may_use_a_name_that_foundry_uses(project, group, name):
    protocol = f'PROTOCOL = Protocol("acme", families={{"{name}": "acme:FAMILY"}})'
    schema = SCHEMA.replace('Family("job"', f'Family("{name}"')
    (project / "acme.py").write_text(f"{schema}from tilewire.protocol import Protocol\n{protocol}")
    is_protocol = group == "tilewire.protocols"
    install(
        project, "acme", group, "acme = acme:PROTOCOL" if is_protocol else f"{name} = acme:FAMILY"
    )
    (project / "dump.txt").write_text("0x1 0x2000")
    arguments = [sys.executable, "-m", "tilewire", "decode", name, "dump.txt"]
    decoded = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert decoded.returncode == 1, decoded.stderr
    assert "At most 4096" in decoded.stdout


def test_a_name_that_two_packages_give_is_refused(tilewire, project, monkeypatch):
    for package in ("one", "two"):
        install(project, package, "tilewire.families", f"job = {package}:FAMILY")
    monkeypatch.syspath_prepend(project)
    result = tilewire("decode", "job", "dump.txt")
    assert result.exit_code == 2
    assert "both one:FAMILY and two:FAMILY are installed as job" in result.output


@pytest.mark.parametrize("target", ["no_such_module:FAMILY", "json:FAMILY", "job/x.py"])
def test_a_mistyped_entry_point_is_named(tilewire, project, monkeypatch, target):
    install(project, "acme", "tilewire.families", f"job = {target}")
    monkeypatch.syspath_prepend(project)
    result = tilewire("decode", "job", "dump.txt")
    assert result.exit_code == 2
    assert f"the entry point job = {target} fails: " in result.stderr


def test_an_unknown_name_is_answered_with_own_families_first(tilewire, project):
    assert "choose from job, " in tilewire("decode", "zzz", "dump.txt", "--schema", "job.py").output


def test_no_module_is_in_an_import_cycle():
    """The import contract compares siblings, so it misses a cycle through an `__init__.py`."""
    graph = grimp.build_graph(
        "tilewire", "tilewire_headers", "tilewire_conformance", cache_dir=None
    )
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter({n: found - {n} for n, found in imports.items()}).static_order())
    assert order.index("tilewire.layout.family") < order.index("tilewire.catalog")
