"""Files, settings, claims and the command group."""

from xml.etree import ElementTree

import pytest

from tilewire import InputError
from tilewire.cli.junit import junit_xml
from tilewire.files import read_json, write_text, writing
from tilewire.report import Claim, Evidence, Status, exit_code
from tilewire.settings import load_settings


def test_a_failed_write_loses_nothing(tmp_path):
    target = tmp_path / "kept.txt"
    write_text(target, "old")
    target.chmod(0o640)
    with pytest.raises(KeyboardInterrupt), writing(target) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (target.read_text(), list(tmp_path.iterdir())) == ("old", [target])
    write_text(target, "new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o640)
    with pytest.raises(InputError, match="cannot write"):
        write_text(target / "below", "x")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"a": 1,\n"a": 2}', "'a' is given twice"),
        (b"{\n]", "in.json:2:1: not JSON"),
        (b"\n\xff", "in.json:2: not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
)
def test_bad_json_is_named(tmp_path, data, cause):
    (tmp_path / "in.json").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_json(tmp_path / "in.json")


def test_settings_come_from_the_nearest_file_that_has_any(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (inner := tmp_path / "inner").mkdir()
    monkeypatch.chdir(inner)
    (inner / "pyproject.toml").write_text("[project]\n")
    assert load_settings().values == {}
    (tmp_path / "pyproject.toml").write_text('[tool.tilewire]\nschemas = ["a.py"]\n', "utf-16")
    settings = load_settings()
    assert [settings.path(name) for name in settings.strings("schemas")] == [tmp_path / "a.py"]
    (inner / "tilewire.toml").write_text("schema = []\n")
    with pytest.raises(InputError, match=r"tilewire\.toml: schema: .*did you mean 'schemas'"):
        load_settings()


@pytest.mark.parametrize(
    ("statuses", "code"),
    [
        ("", 2),
        ("skipped", 2),
        ("holds skipped warning", 0),
        ("holds unchecked", 2),
        ("holds unchecked fails", 1),
    ],
)
def test_only_something_checked_and_nothing_amiss_is_a_pass(statuses, code):
    assert exit_code(map(Status, statuses.split())) == code


def test_junit_keeps_text_as_text():
    text = '</testcase><b a="1">&\x1b[0m'
    claims = [Claim("area", text, status, Evidence.PROVED, text, (text,)) for status in Status]
    suite = ElementTree.fromstring(junit_xml("suite", claims))[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("5111")
    assert {case.get("name") for case in suite} == {text.replace("\x1b", "\\x1b")}


def test_a_misspelt_command_gets_the_nearest(tilewire):
    result = tilewire("decod")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "did you mean 'decode'" in result.stderr


def test_a_crash_is_neither_a_pass_nor_a_finding(tilewire, monkeypatch):
    monkeypatch.delenv("TILEWIRE_TRACEBACK")
    monkeypatch.setattr("tilewire.cli.main.entry_points", lambda **_: 1 / 0)
    result = tilewire("decode")
    assert result.exit_code == 2
    assert "internal error, so nothing was established: ZeroDivisionError" in result.stderr
