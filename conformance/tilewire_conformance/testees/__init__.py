"""Testees, the implementations under test: built-in ones, or any command with the protocol."""

import shlex
import shutil
from collections.abc import Sequence
from functools import partial
from typing import Any

from tilewire.catalog import Catalog
from tilewire.errors import CannotCheckError, InputError
from tilewire.files import PathLike
from tilewire.layout import Family
from tilewire_conformance.testees.base import Testee
from tilewire_conformance.testees.build import build_c, build_rust
from tilewire_conformance.testees.process import TIMEOUT_SECONDS, ProcessTestee
from tilewire_conformance.testees.python import PythonTestee
from tilewire_conformance.testees.real import find_headers

__all__ = ["BUILT_IN", "Testee", "open_testee"]

BUILT_IN = ("python", "c", "cpp", "rv32", "rust")


def open_testee(
    name: str,
    *,
    catalog: Catalog | None = None,
    families: Sequence[Family[Any]] | None = None,
    headers: PathLike | None = None,
    include_dirs: Sequence[str] = (),
    timeout_seconds: float = TIMEOUT_SECONDS,
) -> Testee:
    """Open a testee, compiling it if it needs that. Its process starts at the first request.

    Args:
        name: One of `BUILT_IN`, or a command line, which is split as a shell would split it.
        catalog: The families that exist.
        families: Those to build for. By default, all.
        headers: A folder with the real headers of those families.
        include_dirs: Where their own includes are.
        timeout_seconds: How long one answer may take.
    """
    catalog = catalog or Catalog()
    families = list(catalog) if families is None else families
    revised = catalog.revision is not None
    real = [] if headers is None else find_headers(headers, families, revised=revised)
    typed = [family.name for family in families if not family.is_plain]
    start = partial(ProcessTestee, name, timeout_seconds=timeout_seconds, typed_families=typed)
    unused = ("the real headers were not used: only c, cpp and rv32 are built from them",)
    if name in ("c", "cpp", "rv32"):
        command, notes = build_c(name, families, real, include_dirs)
        return start(command, notes=notes)
    testee: Testee
    if name == "python":
        testee = PythonTestee(catalog)
    else:
        command, notes = build_rust(families) if name == "rust" else (_command(name), ())
        testee = start(command, notes=notes)
    testee.notes += unused if real else ()
    return testee


def _command(text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot split the testee's command {text!r}: {error}") from error
    if not words or shutil.which(words[0]) is None:
        raise CannotCheckError(
            f"the testee {text!r} is none of {', '.join(BUILT_IN)}, and no program that can be run"
            "; give a whole command, such as './host' or 'python host.py'"
        )
    return words
