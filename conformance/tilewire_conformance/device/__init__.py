"""The device model. It sees bytes only: L1, DRAM banks and the ring."""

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
