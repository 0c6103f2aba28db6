"""Each way in which a user's family becomes known."""

import json
import shutil

import pytest

from tilewire.families import Catalog

BLOCK = "0x40080 0 0x1000 0xc0 0x8000"


def rows(tilewire, *options):
    result = tilewire("decode", "dma", "-", "--format", "json", *options, input=BLOCK)
    return json.loads(result.stdout)[0]["fields"]["rows"]


@pytest.fixture
def folder(root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples/dma", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_by_option(tilewire, folder):
    assert tilewire("decode", "dma", "-", input=BLOCK).exit_code == 2
    assert rows(tilewire, "--schema", "dma.py") == 4


def test_by_settings(tilewire, folder):
    (folder / "pyproject.toml").write_text('[tool.tilewire]\nschemas = ["dma.py"]\n')
    assert rows(tilewire) == 4


def test_by_entry_point(tilewire, folder, monkeypatch):
    (folder / "dma.py").rename(folder / "installed_dma.py")
    (info := folder / "installed_dma-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: installed-dma\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tilewire.families]\ndma = installed_dma:FAMILY\n")
    monkeypatch.syspath_prepend(folder)
    assert rows(tilewire) == 4


@pytest.mark.parametrize("order", [1, -1])
def test_a_model_file_shares_the_family_of_the_schema_that_it_imports(folder, order):
    catalog = Catalog(["dma.py", "dma_model.py"][::order])
    assert {module.FAMILY for module in catalog.modules} == {catalog["dma"]}
