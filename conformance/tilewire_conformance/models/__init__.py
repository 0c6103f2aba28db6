"""Models: each ties a family to its kernel, its ops, its conformance cases and seeded faults."""

from tilewire_conformance.models.comparison import Comparison, Output, Tolerance
from tilewire_conformance.models.execution import Execution
from tilewire_conformance.models.faults import Fault, edit_blocks, edit_uploads
from tilewire_conformance.models.model import (
    Arrays,
    Case,
    Choose,
    Input,
    Model,
    Op,
    Option,
    Options,
    Staged,
    Trial,
)
from tilewire_conformance.models.registry import Models, open_device
from tilewire_conformance.models.running import Result, run_op

__all__ = [
    "Arrays",
    "Case",
    "Choose",
    "Comparison",
    "Execution",
    "Fault",
    "Input",
    "Model",
    "Models",
    "Op",
    "Option",
    "Options",
    "Output",
    "Result",
    "Staged",
    "Tolerance",
    "Trial",
    "edit_blocks",
    "edit_uploads",
    "open_device",
    "run_op",
]
