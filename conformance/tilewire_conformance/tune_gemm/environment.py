"""Where timings were taken, which decides where they may be reused."""

import gc
import os
import platform
import re
import sys
import sysconfig
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path


@dataclass(frozen=True)
class GemmEnvironment:
    """Everything besides the configuration that a timing depends on."""

    target: str
    toolchain: str
    compiler_flags: str
    dtype_abi: str
    runtime: str
    cpu: str
    gc: str
    concurrency: int
    clock: str


def environment_compatible(left: GemmEnvironment, right: GemmEnvironment) -> bool:
    """Whether timings from one environment apply in the other: all nine fields must be equal."""
    return left == right


def environment_differences(saved: GemmEnvironment, here: GemmEnvironment) -> list[str]:
    """One phrase for each field that differs."""
    return [
        f"{name} was {value!r} and is now {getattr(here, name)!r}"
        for name, value in asdict(saved).items()
        if value != getattr(here, name)
    ]


def _cpu_name() -> str:
    # platform.processor() is empty or just the architecture on Linux.
    try:
        text = Path("/proc/cpuinfo").read_text(errors="replace")
    except OSError:
        text = ""
    found = re.search(r"^(?:model name|CPU part|uarch)\s*:\s*(.+)", text, re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def current_environment() -> GemmEnvironment:
    """The environment of this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return GemmEnvironment(
        target=sysconfig.get_platform(),
        toolchain=f"tilewire {version('tilewire')}, numpy {version('numpy')}",
        compiler_flags=f"{platform.python_compiler()} {sysconfig.get_config_var('OPT') or ''}",
        dtype_abi=f"float64, {sys.byteorder}-endian",
        runtime=f"{platform.python_implementation()} {platform.python_version()}",
        cpu=_cpu_name(),
        gc="enabled" if gc.isenabled() else "disabled",
        concurrency=cores or 1,
        clock=time.get_clock_info("perf_counter").implementation,
    )
