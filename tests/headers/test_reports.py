"""What the header commands print, in each format."""

import json
from xml.etree import ElementTree

import pytest

from tests.headers.support import write


@pytest.fixture(autouse=True)
def _compiler(need):
    need("cc")


def test_a_green_run_fits_on_a_screen_and_an_error_is_never_shortened(tilewire, tmp_path):
    old = write(tmp_path, "#define A 1\n", "old.h")
    added = "".join(f"#define ADDED_{n} {n + 2}\n" for n in range(200))
    green = tilewire("diff", old, write(tmp_path, "#define A 1\n" + added))
    assert (green.exit_code, len(green.stdout.splitlines()) < 10) == (0, True)
    assert "200 found: ADDED_0, " in green.stdout
    red = tilewire("diff", old, write(tmp_path, "#define A 0\n" + added))
    assert "1 | #define A 0" in red.stdout
    assert tilewire("diff", old, tmp_path / "t.h", "-v").stdout.count("[constant-added]") == 200


def test_sarif_describes_its_rules_and_an_alert_keeps_its_identity(tilewire, tmp_path):
    old, runs = write(tmp_path, "#define A 1\n", "old.h"), []
    for text in ("#define A 2\n", "\n\n#define A 3\n"):
        result = tilewire("diff", old, write(tmp_path, text), "--format", "sarif")
        runs += json.loads(result.stdout)["runs"]
    (rule,) = runs[0]["tool"]["driver"]["rules"]
    assert rule["shortDescription"]["text"] == "A constant changed."
    assert "undo it" in rule["help"]["text"]
    first, second = (run["results"][0]["partialFingerprints"] for run in runs)
    assert first == second


def test_ci_gets_a_report_even_if_a_header_is_missing(tilewire):
    for command in (("check", "gone.h"), ("lock", "gone.h", "--check"), ("diff", "gone.h", "b.h")):
        result = tilewire(*command, "--format", "sarif")
        (run,) = json.loads(result.stdout)["runs"]
        assert (result.exit_code, run["invocations"][0]["executionSuccessful"]) == (2, False)
        assert "gone.h" in run["results"][0]["message"]["text"]
    error = ElementTree.fromstring(tilewire(*command, "--format", "junit").stdout).find(".//error")
    assert "gone.h" in error.get("message")


def test_a_failing_junit_case_says_what_failed(tilewire, tmp_path):
    old, new = write(tmp_path, "#define A 1\n", "old.h"), write(tmp_path, "#define A 2\n")
    suite = ElementTree.fromstring(tilewire("diff", old, new, "--format", "junit").stdout)
    assert "t.h:1: wire break: A was 1 and is now 2" in suite.find(".//failure").get("message")
