"""How the command ends when something outside it goes wrong."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "tilewire"]
ENCODE = ["encode", "descriptor", "opcode=1", "token=1"]


@pytest.mark.parametrize("arguments", [ENCODE, ["--version"]])
def test_a_closed_pipe_is_not_a_finding(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*COMMAND, *ENCODE], stdout=full, stderr=subprocess.PIPE, text=True)
        assert subprocess.run([*COMMAND, *ENCODE], stdout=full, stderr=full).returncode == 2
    assert done.returncode == 2
    assert done.stderr.endswith("No space left on device\n")
    assert done.stderr.count("\n") == 1


PLACES = {
    "plain code": "signal.raise_signal({number})",
    "a finalizer": "type('T', (), {{'__del__': lambda _: signal.raise_signal({number})}})()",
    "a library that wraps it": "try: signal.raise_signal({number})\n"
    "except BaseException: raise RuntimeError",
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_quietly_wherever_it_lands(tmp_path, place, number):
    schema = tmp_path / "schema.py"
    raising = place.format(number=int(number))
    schema.write_text(f"import signal, time\n{raising}\ntime.sleep(20)\nprint(1)\n")
    done = subprocess.run(
        [*COMMAND, *ENCODE, "--schema", schema],
        capture_output=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert (done.returncode, done.stdout, done.stderr) == (128 + number, b"", b"")


def test_encode_does_not_write_over_its_own_input(tilewire, tmp_path):
    source, link = tmp_path / "fields.json", tmp_path / "link"
    source.write_text(text := '{"opcode": 1, "token": 1}')
    link.symlink_to(source)
    result = tilewire("encode", "descriptor", "--from", source, "-o", link)
    assert (result.exit_code, source.read_text()) == (2, text)
