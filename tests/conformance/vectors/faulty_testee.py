"""A testee for the descriptor family's decode cases, which misbehaves as its arguments say.

    faulty_testee.py FAULT WHEN PID_FILE

WHEN is a request's id, or `always`. It starts a child, and logs the ids of both processes.
"""

import os
import signal
import subprocess
import sys
import time

FAULT, WHEN, PID_FILE = sys.argv[1:]
NAMES = ["opcode", "token", "a0", "a1", "a2", "a3", "a4", "a5"]

child = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
with open(PID_FILE, "a") as log:  # noqa: PTH123
    print(os.getpid(), child.pid, file=log)


def misbehave(number, right):
    if FAULT == "exit":
        sys.exit("giving up")
    if FAULT == "exit-zero":
        sys.exit(0)
    if FAULT == "crash":
        os.kill(os.getpid(), signal.SIGABRT)
    if FAULT == "hang":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
    while FAULT in ("flood", "flood-stderr"):
        (sys.stdout if FAULT == "flood" else sys.stderr).write("x" * 65536)
    return {
        "garbage": "\x1b[2J<&\x00\udcff garbage",
        "wrong-id": f"999 ok {right}",
        "two-lines": f"{number} ok {right}\ndebug",
        "twice": f"{number} ok fields.a0=1 {right}",
        "empty": f"{number} ok",
        "float": f"{number} ok {right.replace('a5=', 'a5=0.')}",
        "wrong": f"{number} ok {right.replace('a5=', 'a5=1')}",
        "decline": f"{number} decline no time",
        "version": f"{number} ok version=3",
        "dos": f"{number} ok {right.replace('a5=0', 'a5=0x0')} \r",
    }[FAULT]


for line in sys.stdin:
    number, kind, _, *pairs = line.split()
    right = ""
    if kind == "decode":
        words = dict(pair.split("=") for pair in pairs)["words"].split(",")
        values = {**dict(zip(NAMES, words, strict=True)), "has_block": int(int(words[0]) >= 8)}
        right = " ".join(f"fields.{name}={value}" for name, value in values.items())
    faulty = number == WHEN or (WHEN == "always" and kind != "hello")
    reply = misbehave(number, right) if faulty else f"{number} ok {right}"
    os.write(1, f"{reply}\n".encode(errors="surrogateescape"))
