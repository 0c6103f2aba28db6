"""The keys of each command's `--format json`, from one small run that fills its lists."""

import contextlib
import json
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from tilewire.cli.main import cli
from tilewire.families import descriptor, gdnc, queue

EXAMPLES = Path(__file__).parents[2] / "examples"
RUNS = {
    "check": "check drifted/dma_protocol.h --schema dma.py --no-hazards",
    "conform": "conform --family rope -j 1",
    "constants": "constants old.h",
    "decode": "decode gdnc block.bin",
    "decode:compare": "decode gdnc block.bin --compare other.bin",
    "decode:queue": "decode queue queue.bin",
    "diff": "diff old.h new.h",
    "encode": "encode descriptor opcode=1 token=1",
    "evolve": "evolve before.py after.py",
    "fuzz": "fuzz descriptor --testee python --examples 2 --seed 1 -j 1",
    "lock": "lock old.h -o old.lock",
    "run": "run matmul in.npz --save-image run.twi",
    "replay": "replay run.twi --oracles",
    "tune:gemm": "tune gemm 4x4x4 --explore 1 --confirm 1 --finalists 1",
    "tune:matmul": "tune matmul 1x2x2 --tiles",
    "vectors:list": "vectors list --family descriptor",
    "vectors:run": "vectors run --family descriptor --testee python",
}
KEYED_BY_DATA = {"fields", "values", "configurations", "constants", "options", "sizes"}
"""The keys under these are names from the input, and no part of a report's form."""


def _write_inputs():
    for example in ("dma", "evolution"):
        shutil.copytree(EXAMPLES / example, ".", dirs_exist_ok=True)
    Path("drifted").mkdir()
    header = Path("dma_protocol.h").read_text()
    Path("drifted/dma_protocol.h").write_text(header.replace("= 1", "= 7", 1))
    Path("old.h").write_text("enum { kSize = 1 };\n")
    Path("new.h").write_text("enum { kSize = 2 };\n")
    Path("block.bin").write_bytes(bytes(gdnc.FAMILY.size_bytes))
    Path("other.bin").write_bytes(b"\1" * gdnc.FAMILY.size_bytes)
    region = np.zeros(queue.QUEUE_BYTES // 4, "<u4")
    region[queue.ControlWord.HEAD] = 1
    first = (queue.ring_address(0, 64) - queue.QUEUE_BASE) // 4
    region[first : first + descriptor.FAMILY.word_count] = [1, 1, 0, 0, 0, 0, 0, 0]
    region.tofile("queue.bin")
    np.savez("in.npz", a=np.ones((32, 32), "f4"), b=np.ones((32, 32), "f4"))


def _paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, path + "[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}".replace(" ", "%20")
            if key not in KEYED_BY_DATA or isinstance(item, list):
                yield from _paths(item, f"{path}.{key}")


def keys():
    """For each report, the paths of its keys, such as `.claims[].status`."""
    found = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _write_inputs()
        for name, line in RUNS.items():
            result = CliRunner().invoke(cli, [*shlex.split(line), "--format", "json"])
            assert result.exit_code in (0, 1) and result.stdout, (line, result.output)
            found[name] = sorted(set(_paths(json.loads(result.stdout))))
    return found
