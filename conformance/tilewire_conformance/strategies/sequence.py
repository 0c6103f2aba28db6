"""The public path of the delta net's state machine, which lives with its op."""

from tilewire_conformance.ops.deltanet.sequence_machine import SequenceMachine

__all__ = ["SequenceMachine"]
