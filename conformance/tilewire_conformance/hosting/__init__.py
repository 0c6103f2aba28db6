"""Runs outside programs over the host protocol: `tilewire host` and `replay --device`.

In the first, a user's host drives the device model (session.py, server.py). In the second, the
model drives a user's device and compares the two (mirror.py, remote.py).
"""

from tilewire_conformance.hosting.session import HostRun, run_host

__all__ = ["HostRun", "run_host"]
