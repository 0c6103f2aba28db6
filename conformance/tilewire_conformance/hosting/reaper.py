"""Runs a user's program, kills any processes that it leaves behind, and exits with its status.

It is run as a script, `reaper.py LIFELINE_FD SOCKET_FD COMMAND...`, with the standard library only.
It writes one byte to the lifeline: 0 once the program runs, or else the error number. When the
lifeline closes, as it does even if tilewire is killed, the program is killed.
"""

import ctypes
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

_PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int, connection: int, command: list[str]) -> None:
    """Run the command, kill what it leaves, and exit with its status or by its signal."""
    if sys.platform == "linux":  # orphans come to us, even from a session of their own
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    try:
        program = subprocess.Popen(command, pass_fds=[connection], start_new_session=True)
    except OSError as error:
        os.write(lifeline, bytes([error.errno or 1]))
        return
    os.close(connection)
    with suppress(ConnectionError):
        os.write(lifeline, b"\0")
    Thread(target=_kill_on_hang_up, args=(lifeline, program.pid), daemon=True).start()
    status = program.wait()
    _kill_group(program.pid)
    _kill_orphans()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _kill_on_hang_up(lifeline: int, group: int) -> None:
    with suppress(ConnectionError):
        os.read(lifeline, 1)
    _kill_group(group)


def _kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _kill_orphans() -> None:
    """Kill our own children until none is left. Each that dies hands its children to us."""
    with suppress(ChildProcessError, PermissionError):
        os.waitpid(-1, os.WNOHANG)  # raises at once if there is none
        while children := _children():
            for child in children:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            # The parent's number is the second field after the name, which may hold anything.
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(path.name))
    return found


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
