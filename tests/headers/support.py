"""What the header tests share."""

import json
import subprocess

GDNC = "resident_gdnc_protocol.h"
MATMUL = "resident_matmul_block_protocol.h"


def write(folder, text, name="t.h"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def edited(source, folder, *replacements):
    """A copy of a file in `folder`, in which each (old, new) is applied."""
    text = source.read_text()
    for old, new in replacements:
        assert old in text, old
        text = text.replace(old, new, 1)
    return write(folder, text, source.name)


def line_of(path, needle):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if needle in line)


def report(tilewire, *arguments, **options):
    """A command's exit status, and its findings that are more than notes."""
    result = tilewire(*arguments, "--format", "json", **options)
    assert result.stdout, result.output
    content = json.loads(result.stdout)
    assert content["exit_code"] == result.exit_code
    return result.exit_code, [
        f for f in content["findings"] if f["status"] not in ("holds", "skipped")
    ]


def named(findings):
    return [(finding["rule"], finding["name"]) for finding in findings]


def compile_and_run(folder, source):
    """The output of a C program, built without any of tilewire's code."""
    subprocess.run(["cc", "-w", write(folder, source, "main.c"), "-o", folder / "main"], check=True)
    return subprocess.run([folder / "main"], check=True, capture_output=True, text=True).stdout
