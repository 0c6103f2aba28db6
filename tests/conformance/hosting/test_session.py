"""`tilewire host` with programs that break down. They follow the protocol's page, not our code."""

import json
import os
import select
import subprocess
import sys

import pytest

PRELUDE = """
import os, socket, struct, sys, time
link = socket.socket(fileno=int(os.environ["TILEWIRE_FD"]))
def header(verb, address, size, at=(1, 2)):
    return struct.pack("<4sIIIQI", b"TWH1", verb, *at, address, size)
def ask(verb, address, payload=b"", size=None, at=(1, 2)):
    link.sendall(header(verb, address, len(payload) if size is None else size, at) + payload)
    _, status, size = struct.unpack("<4sII", link.recv(12, socket.MSG_WAITALL))
    return link.recv(size, socket.MSG_WAITALL) if size else b""
def words(*values):
    return struct.pack(f"<{len(values)}I", *values)
def launch(program=b"simple", control=0x170000):
    ask(2, 0x170000, words(0x46545131, 4, *[0] * 14))
    return ask(3, 0, words(control, 3, 0x170100, 9, 0x170040, 9, 0, 0, 0, 0) + program)
def nop():
    ask(2, 0x170100, words(1, 77, 0, 0, 0, 0, 0, 0))
    ask(2, 0x170008, words(1))
def poll(count, tries=10**9):
    return any(ask(1, 0x170014, size=4) == words(count) for _ in range(tries))
"""


@pytest.fixture
def host(tilewire):
    def run(code, *options):
        program = (sys.executable, "-ISc", PRELUDE + code)
        result = tilewire("host", "--format", "json", *options, "--", *program)
        report = json.loads(result.stdout)
        lines = [f"{f['kind']}: {f['message']}" for f in report["findings"]]
        return result.exit_code, "\n".join([*lines, report["stopped"] or ""]).strip()

    return run


def test_any_language_can_be_the_host(host):
    assert host("launch(); nop(); assert poll(1); print('not JSON')") == (0, "")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("launch(); nop(); sys.exit(3)", "host-failed: the program exited with status 3 after 4"),
        ("launch(); os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("link.send(b'hello, device')", "bad-request: request 1: it starts with b'hell'"),
        ("link.send(b'TW')", "status 0 in the middle of request 1"),
        ("link.send(header(2, 0, 64) + bytes(10))", "in the middle of request 1"),
        ("link.send(header(9, 0, 0))", "the verb is 9"),
        ("link.send(header(2, 0, 2**32 - 1))", "over the limit"),
        ("ask(1, 2**40, size=4)", "the device has no 4 bytes at 0x10000000000"),
        ("ask(2, 0, b'x', at=(64, 0))", "of (64, 0)"),
        ("assert b'gdnc' in launch(b'gdcn:')", "request 2 (a launch on (1, 2)): unknown family"),
        ("launch(b'gdnc')", "write gdnc:BUILD"),
        ("launch(b'gdnc:taps=4')", "conv_taps"),
        ("launch(b'simple fidelity=9')", "fidelity=1..4"),
        ("ask(3, 0, b'short')", "expected ten words"),
        ("launch(); launch()", "is still running"),
        ("ask(4, 0, b'12 fp33 name')", "unknown tile format 'fp33'"),
        ("ask(4, 0, b'\\xff\\xfe')", "expected a size above 0"),
        ("ask(4, 0, b'9' * 30 + b' bytes huge')", "past any bank's end"),
        ("launch(); sys.exit(not poll(1, 20))", "deadlock: the host polls bytes that can never"),
    ],
)
def test_a_broken_program_gets_a_clear_report(host, code, words):
    status, text = host(code)
    assert status == 1 and words in text


def test_an_endless_poll_is_a_deadlock(host):
    status, text = host("launch(); nop(); poll(2)", "--poll-timeout", 0.01)
    assert status == 1 and text.startswith("deadlock") and "the head is 1" in text


def test_an_idle_poll_may_be_followed_by_work(host):
    assert host("launch(); poll(1, 600); nop(); assert poll(1)", "--poll-timeout", 60) == (0, "")


@pytest.mark.parametrize(
    ("code", "words"),
    [("pass", "ran no descriptor"), ("launch(control=0x160000)", "are not modelled")],
)
def test_what_cannot_be_checked_exits_2(host, code, words):
    status, text = host(code)
    assert status == 2 and words in text


@pytest.mark.parametrize(
    "code", ["time.sleep(600)", "link.close(); time.sleep(600)", "while True: ask(2, 0, b'beat')"]
)
def test_a_program_that_hangs_is_stopped(host, code):
    status, text = host(code, "--timeout", 0.3)
    assert status == 1 and text.startswith("host-hung: the program was stopped after 0.3 s")


@pytest.fixture
def pipe(tmp_path):
    """A named pipe and its reading end. End of file shows that all who held it open are gone."""
    os.mkfifo(path := tmp_path / "pipe")
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    yield str(path), lambda: select.select([reader], [], [], 60)[0] and os.read(reader, 1)
    os.close(reader)


LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans over")


@pytest.mark.parametrize("escape", ["pass", pytest.param("os.setsid(); os.fork()", marks=LINUX)])
def test_no_process_is_left_behind(host, pipe, escape):
    path, next_byte = pipe
    code = f"""
held = open({path!r}, "w"); launch(); nop(); ready, tell = os.pipe()
if not os.fork():
    {escape}; os.write(tell, b"!"); time.sleep(100)
os.read(ready, 1)
"""
    assert host(code) == (0, "") and next_byte() == b""


def test_the_program_ends_when_tilewire_is_killed(pipe):
    path, next_byte = pipe
    program = ["sh", "-c", 'exec >"$0"; echo; sleep 100', path]
    code = "import sys, tilewire_conformance.hosting as h; h.run_host(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", code, *program]) as tilewire:
        assert next_byte() == b"\n"
        tilewire.kill()
    assert next_byte() == b""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "give one of"),
        (("--", "./no-such-program"), "cannot run ./no-such-program"),
        (("--timeout", "nan", "--", "true"), "finite number above 0"),
        (("--save-image", "prog", "--", "./prog"), "prog: is given twice"),
        (("--serve",), "TILEWIRE_FD names no socket"),
    ],
)
def test_bad_usage_exits_2(tilewire, arguments, words):
    result = tilewire("host", *arguments)
    assert result.exit_code == 2 and words in result.stderr


def test_the_client_can_be_copied(tilewire, root, tmp_path):
    assert tilewire("host", "--copy-client", tmp_path / "vendor").exit_code == 0
    for name in ("tilewire_client.c", "tilewire_client.h"):
        assert (tmp_path / "vendor" / name).read_text() == (
            root / "conformance/client" / name
        ).read_text()
