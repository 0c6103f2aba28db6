"""The state machine passes on the real kernels, and fails on faulty ones."""

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tilewire_conformance.ops.gdn import cases as gdn
from tilewire_conformance.ops.gdnc import cases as gdnc
from tilewire_conformance.strategies.sequence import SequenceMachine


def test_any_cut_of_a_sequence_matches_the_oracle():
    quick = settings(max_examples=20, stateful_step_count=8)
    run_state_machine_as_test(SequenceMachine, settings=quick)


@pytest.mark.parametrize(
    ("model", "name"),
    [(gdnc, "whole-y"), (gdnc, "roll-first"), (gdn, "blocked-heads")],
    ids=["y", "roll", "heads"],
)
def test_it_catches_a_seeded_fault(model, name):
    fault = next(fault for fault in model.MODEL.faults if fault.name == name)
    search = settings(
        max_examples=200, stateful_step_count=4, phases=[Phase.generate], report_multiple_bugs=False
    )
    with pytest.raises(AssertionError, match="is off by"), fault.patched():
        run_state_machine_as_test(SequenceMachine, settings=search)
