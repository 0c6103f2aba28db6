"""The runner against testees that misbehave. The `faulty` fixture checks for leftover processes."""

import json
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from tilewire_conformance.vectors import runner


@pytest.fixture
def run(tilewire, five):
    def run(testee, *more):
        done = tilewire("vectors", "run", five, "--testee", testee, "--format", "json", *more)
        return done.exit_code, json.loads(done.stdout)["cases"]

    return run


def results(cases):
    return [case["result"] for case in cases]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("exit", "exited with status 1 before it answered\n    stderr: giving up"),
        ("exit-zero", "exited with status 0"),
        ("crash", "killed by signal 6"),
        ("hang", "no answer within 2 s"),
        ("flood-stderr", "no answer within 2 s"),
        ("flood", "a line without end"),
        ("garbage", "garbage on stdout"),
        ("wrong-id", "an answer starts with '2 ok' or '2 decline'"),
        ("two-lines", "log to stderr"),
        ("twice", "'fields.a0' is given twice"),
        ("empty", "fields.opcode: expected 8, but it is missing"),
        ("float", "integer"),
        ("wrong", "fields.a5: expected 7, got 17"),
    ],
)
def test_a_fault_is_charged_to_one_case_and_the_run_goes_on(run, faulty, fault, message):
    status, cases = run(faulty(fault, 2), "--timeout", 2 if "within" in message else 30)
    assert (status, results(cases)) == (1, ["passed", "failed", "passed", "passed", "passed"])
    assert message in cases[1]["message"]


def test_hex_trailing_spaces_and_crlf_are_fine(run, faulty):
    status, cases = run(faulty("dos", "always"))
    assert (status, set(results(cases))) == (0, {"passed"})


def test_declines_are_counted_and_can_be_forbidden(tilewire, five, run, faulty):
    done = tilewire("vectors", "run", five, "--testee", faulty("decline", 2))
    assert done.exit_code == 0
    assert "declined (no time): 1 decode" in done.stdout
    assert "5 cases: 4 passed, 1 declined" in done.stdout
    status, cases = run(faulty("decline", 2), "--require", "decode")
    assert (status, cases[1]["message"]) == (1, "it is required, but was declined: no time")


def test_declining_everything_is_no_pass(tilewire, five, faulty):
    arguments = ("vectors", "run", five, "--testee", faulty("decline", "always"))
    done = tilewire(*arguments)
    assert done.exit_code == 2
    assert "5 declined; no case passed, so nothing was established" in done.stdout
    suite = ElementTree.fromstring(tilewire(*arguments, "--format", "junit").stdout)[0]
    assert (suite.get("skipped"), suite.get("errors")) == ("5", "1")


def test_a_testee_that_always_breaks_down_is_given_up_on(run, faulty, monkeypatch):
    monkeypatch.setattr(runner, "MOST_BREAKDOWNS", 2)
    status, cases = run(faulty("exit", "always"))
    assert (status, results(cases)) == (1, ["failed"] * 2 + ["not run"] * 3)
    assert results(run(faulty("exit", "always"), "--keep-going")[1]) == ["failed"] * 5
    monkeypatch.setattr(runner, "MOST_BREAKDOWNS", 50)
    status, cases = run(faulty("hang", "always"), "--timeout", 0.2)
    assert (status, results(cases)) == (1, ["failed"] * 3 + ["not run"] * 2)


def test_a_testee_that_does_not_start_is_not_excused_by_known_failures(run, faulty, tmp_path):
    (tmp_path / "known").write_text("d/1\n")
    status, cases = run(faulty("garbage", 0), "--known-failures", tmp_path / "known")
    assert (status, results(cases)) == (1, ["failed"] + ["not run"] * 4)
    assert "at the greeting '0 hello tilewire version=1'" in cases[0]["message"]


def test_another_protocol_version_is_an_error(tilewire, five, faulty):
    done = tilewire("vectors", "run", five, "--testee", faulty("version", 0))
    assert done.exit_code == 2
    assert "speaks version '3'" in done.stderr


def test_known_failures_must_fail_and_must_exist(tilewire, five, run, faulty, tmp_path):
    known = tmp_path / "known.txt"
    known.write_bytes(b"\xef\xbb\xbf# waiting for a fix\r\n\r\n  d/[2]  # the second\r\n")
    status, cases = run(faulty("crash", 2), "--known-failures", known)
    assert (status, results(cases)) == (0, ["passed", "known", "passed", "passed", "passed"])
    status, cases = run("python", "--known-failures", known)
    assert status == 1
    assert f"passes now, but {known}:3 lists it" in cases[1]["message"]
    known.write_text("gdnc/verdict/*\ndescriptor/decode/misspelt\n")
    done = tilewire("vectors", "run", "--family", "descriptor", "--known-failures", known)
    assert done.exit_code == 2
    assert f"{known}:2: no case is called 'descriptor/decode/misspelt'" in done.stderr


def test_garbage_stays_text_in_every_report(tilewire, five, faulty):
    arguments = ("vectors", "run", five, "--testee", faulty("garbage", 2))
    text = tilewire(*arguments).stdout
    assert "\x1b" not in text
    assert "FAILED d/2" in text
    assert "request: 1 decode descriptor words=8," in text
    suite = ElementTree.fromstring(tilewire(*arguments, "--format", "junit").stdout)[0]
    assert (suite.get("tests"), suite.get("failures")) == ("5", "1")
    assert "<&" in suite[1].find("failure").text


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        ("vectors run --family descriptor", signal.SIGINT),
        ("fuzz descriptor --jobs 1", signal.SIGTERM),
        ("fuzz descriptor --jobs 2", signal.SIGTERM),
    ],
)
def test_stopping_the_runner_stops_the_testee(faulty, tmp_path, arguments, number):
    command = [sys.executable, "-m", "tilewire", *arguments.split(), "--timeout", "60"]
    with subprocess.Popen(
        [*command, "--testee", faulty("hang", 1)],
        cwd=tmp_path,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (faulty.log.exists() and faulty.log.read_text()):
            time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == 128 + number


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--testee", "pyhton"], "is none of python, c, cpp, rv32, rust"),
        (["--testee", ""], "is none of"),
        (["--testee", "node 'a"], "cannot split"),
        (["--family", "descriptr"], "did you mean 'descriptor'"),
        (["--select", "nothing"], "matches no id"),
        (["--require", "nothing"], "matches no id"),
        (["--select", "d/1", "--require", "d/2"], "among the selected cases, --require d/2"),
        (["--headers", ""], "--headers is empty"),
        (["-I", "."], "no effect without --headers"),
        (["--timeout", "nan"], "must be a number"),
    ],
)
def test_bad_arguments(tilewire, five, arguments, message):
    done = tilewire("vectors", "run", five, *arguments)
    assert done.exit_code == 2
    assert message in done.stderr
