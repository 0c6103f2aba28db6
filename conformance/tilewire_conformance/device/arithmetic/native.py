"""Builds, caches and loads the C version of the arithmetic units, here called the C kernel.

If there is no compiler, or its build gives wrong bits, the NumPy model takes over with a warning.
"""

import ctypes
import hashlib
import logging
import os
import stat
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from tilewire.errors import CannotCheckError, InputError
from tilewire_conformance.device.arithmetic.engines import Engine, Mode, NativeEngine, NumpyEngine
from tilewire_headers.toolchain.driver import build, find_compiler, run_limited

SOURCE_FOLDER = Path(__file__).parent

_FLAGS = ("-std=c11", "-O3", "-fno-fast-math", "-ffp-contract=fast", "-shared", "-fPIC")
_TARGETS = (("-march=native",), ("-mcpu=native",), ())
_first_use = threading.Lock()


def default_engine() -> Engine:
    """The C kernel, unless TILEWIRE_NATIVE is 0 or the kernel cannot be had."""
    setting = os.environ.get("TILEWIRE_NATIVE") or "1"
    if setting not in ("0", "1"):
        raise InputError(f"TILEWIRE_NATIVE={setting!r} is neither 0 nor 1")
    if setting == "0":
        return NumpyEngine()
    with _first_use:
        return _engine_from(os.environ.get("CC", "").strip() or "cc")


@cache
def _engine_from(compiler: str) -> Engine:
    try:
        return load_native(compiler)
    except CannotCheckError as error:
        logging.getLogger(__name__).warning(
            "tilewire: using the NumPy model of the arithmetic, which gives the same bits but is "
            "far slower: %s. TILEWIRE_NATIVE=0 chooses that model without this message.",
            error,
        )
        return NumpyEngine()


def load_native(compiler: str) -> NativeEngine:
    """The kernel as this compiler builds it for this CPU, once it has agreed with the model."""
    try:
        command, key = _build_command(find_compiler("CC", "cc", compiler))
        folder = _private_cache()
        if folder:
            engine = _load(_cached(folder, key) or _build(command, folder, key))
        else:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                engine = _load(_build(command, Path(scratch), key))
    except (OSError, AttributeError, InputError) as error:
        raise CannotCheckError(f"cannot build the C kernel with {compiler!r}: {error}") from error
    if not _agrees_with_model(engine):
        raise CannotCheckError(f"the C kernel as {compiler!r} builds it gives wrong bits")
    return engine


def _build_command(compiler: list[str]) -> tuple[list[str], str]:
    """The command for the best target that the compiler knows, and the cache key of its output."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "macros")
        for target in _TARGETS:
            command = [*compiler, *_FLAGS, *target]
            # The predefined macros spell out the compiler's version and every CPU feature in use.
            probe = run_limited([*command, "-dM", "-E", "-x", "c", os.devnull], output=output)
            if probe.status == 0:
                macros = sorted(output.read_text(errors="replace").splitlines())
                sources = [path.read_bytes() for path in sorted(SOURCE_FOLDER.glob("*.[ch]"))]
                return command, _digest(repr((command, macros, sources)).encode())
    raise CannotCheckError(f"{compiler[0]!r} cannot build the C kernel: {probe.errors()[0]!r}")


def _private_cache() -> Path | None:
    """The cache folder, if it is ours and nobody else can write code into it."""
    try:
        base = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (base if base.is_absolute() else Path.home() / ".cache") / "tilewire" / "kernels"
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        private = _is_private(folder.parent.stat()) and _is_private(folder.stat())
    except (OSError, RuntimeError, AttributeError):  # no home folder, or no notion of an owner
        return None
    return folder if private and os.access(folder, os.W_OK) else None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _cached(folder: Path, key: str) -> Path | None:
    """Find an intact library. Its name ends in its digest, as loading a damaged one crashes."""
    for path in folder.glob(f"{key}-*.so"):
        if _is_private(path.lstat()) and path.stem == f"{key}-{_digest(path.read_bytes())}":
            return path
    return None


def _build(command: list[str], folder: Path, key: str) -> Path:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch) / "kernel.so"
        build([*command, *sorted(SOURCE_FOLDER.glob("*.c")), "-o", draft], "the C kernel")
        draft.chmod(0o700)
        return draft.replace(folder / f"{key}-{_digest(draft.read_bytes())}.so")


def _load(library: Path) -> NativeEngine:
    return NativeEngine(ctypes.CDLL(str(library)))


def _agrees_with_model(engine: Engine) -> bool:
    """Guard against a miscompilation, by a quick comparison on ordinary values and random bits."""
    random = np.random.default_rng(0)
    words = random.integers(0, 2**32, (3, 2, 32, 32), np.uint32)
    words[:, 0] = random.standard_normal((3, 32, 32), np.float32).view(np.uint32)
    left, right, before = words[0, :, :4].copy(), words[1], words[2, :, :4]
    pairs = np.array([[0, 0], [1, 1]], np.int64)

    def results(candidate: Engine, mode: Mode) -> bytes:
        dst = np.stack([before] * 3)
        flat = left.reshape(-1), right.reshape(-1)[: left.size]
        candidate.matmul(left, right, dst[0], pairs, mode)
        candidate.multiply(*flat, dst[1].reshape(-1), mode)
        candidate.add(*flat, dst[2].reshape(-1), mode)
        return dst.tobytes()

    def function(candidate: Engine, name: str) -> bytes:
        dst = left.flatten()
        candidate.function(name, dst)
        return dst.tobytes()

    model, modes = NumpyEngine(), (Mode(phases=4, bf16_dst=False), Mode(phases=1, bf16_dst=True))
    # SiLU is built on the exponential and the sigmoid.
    return all(results(engine, mode) == results(model, mode) for mode in modes) and all(
        function(engine, name) == function(model, name)
        for name in ("silu", "recip", "rsqrt", "copy")
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
