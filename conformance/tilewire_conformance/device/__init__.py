"""A model of Foundry's card, which executes descriptors from the bytes in L1 and DRAM.

`Device` (device.py) is what users open. It extends `Machine` (machine.py), the host's reads, writes
and launches, which extends `Chip` (chip.py), the state that the cores share. Each launch is a
`Core` (core.py), which gives each descriptor to its family's kernel as a `Job` (job.py). Every
access passes through the `Sanitizer` (sanitizer.py). No op is named in this package.
"""

from tilewire_conformance.device.budget import Budget, BudgetError
from tilewire_conformance.device.chip import Launch
from tilewire_conformance.device.core import Progress
from tilewire_conformance.device.device import Device
from tilewire_conformance.device.findings import DeviceError, Finding, Kind, NotModelledError
from tilewire_conformance.device.host_queue import Queue
from tilewire_conformance.device.job import Job, Kernel
from tilewire_conformance.device.port import Port
from tilewire_conformance.device.trace import Access, Trace

__all__ = [
    "Access",
    "Budget",
    "BudgetError",
    "Device",
    "DeviceError",
    "Finding",
    "Job",
    "Kernel",
    "Kind",
    "Launch",
    "NotModelledError",
    "Port",
    "Progress",
    "Queue",
    "Trace",
]
