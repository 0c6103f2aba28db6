"""Whole commands, start-up included."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.codec import ORNITH, RAW
from benchmarks.measure import NotMeasuredError, Row, against, command, within


def decode(_headers: Path | None) -> Iterator[Row]:
    """One block from text, and a million from a binary file."""
    with tempfile.TemporaryDirectory() as folder:
        one, many = Path(folder, "one.txt"), Path(folder, "many.bin")
        one.write_text(" ".join(f"{word:#x}" for word in ORNITH))
        yield within("tilewire decode, one block", command(["decode", "gdnc", one], rounds=10), 0.3)
        many.write_bytes(RAW * 1_000_000)
        yield Row("tilewire decode, a million blocks", command(["decode", "gdnc", many], rounds=3))


def check(headers: Path | None) -> Iterator[Row]:
    """Both pinned headers, with every proof."""
    if headers is None:
        raise NotMeasuredError("check and conform need HEADERS=dir")
    yield within("tilewire check, all proofs", command(["check", headers]), 3)
    yield within(
        "tilewire conform --headers", command(["conform", "--headers", headers], rounds=1), 60
    )


def tensix(_headers: Path | None) -> Iterator[Row]:
    """The native kernel against the NumPy model, which takes minutes."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        given, native, model = (Path(folder, f"{name}.npz") for name in ("in", "native", "model"))
        a, b = (rng.standard_normal((rows, 4096), np.float32) for rows in (256, 4096))
        np.savez(given, a=a, b=b)
        line = ["run", "matmul", given, "--weights", "bfp8", "--precision", "tensix", "-o"]
        ours = command([*line, native], rounds=3)
        peer = command([*line, model], rounds=1, environment={"TILEWIRE_NATIVE": "0"})
        np.testing.assert_array_equal(np.load(native)["c"], np.load(model)["c"])
    yield against("run matmul, tensix, 256x4096x4096", ours, "the NumPy model", peer, 25)
