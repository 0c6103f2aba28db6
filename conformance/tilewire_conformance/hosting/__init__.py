"""Outside programs on the host protocol: a user's host on our device, or an image on theirs."""

from tilewire_conformance.hosting.session import HostRun, run_host

__all__ = ["HostRun", "run_host"]
