"""Run the compiled C functions and compare them with the schema, independently of the prover."""

from collections.abc import Mapping

import numpy as np

from tilewire.expr.arrays import Array
from tilewire.number_text import show_number
from tilewire.report import Status
from tilewire_headers.check.domain import inputs_of, outputs_of
from tilewire_headers.check.proofs import Counterexample, difference
from tilewire_headers.check.samples import evaluate, results, sample
from tilewire_headers.check.signature import Match
from tilewire_headers.findings import HeaderFinding
from tilewire_headers.reader.compiled import CompiledFunctions, CrashError
from tilewire_headers.reader.interface import CallSlot

SAMPLES = 2000


def run_rows(
    program: CompiledFunctions, batches: Mapping[str, tuple[Match, Array]]
) -> dict[str, dict[CallSlot, Array]]:
    """Call each function on its rows of inputs, and return an int64 column for each output."""
    jobs = {}
    for name, (match, rows) in batches.items():
        order = list(match.interface.inputs)
        wide = np.zeros((len(rows), len(order)), np.uint64)
        for slot, values in _arguments(match, rows).items():
            wide[:, order.index(slot)] = values.astype(np.uint64)
        jobs[name] = len(rows), wide.tobytes()
    found = {}
    for name, data in program.run(jobs).items():
        match, rows = batches[name]
        table = np.asarray(data).view(np.int64).reshape(len(rows), len(match.interface.outputs))
        found[name] = dict(zip(match.interface.outputs, table.T, strict=True))
    return found


def _arguments(match: Match, rows: Array) -> dict[CallSlot, Array]:
    """The value that each of the C function's inputs gets in each row."""
    names = inputs_of(match.counterpart)
    return {slot: evaluate(value, names, rows) for slot, value in match.given.items()}


def compare_compiled(
    program: CompiledFunctions, matches: Mapping[str, Match]
) -> tuple[int, list[HeaderFinding]]:
    """Compare the compiled functions with the schema on sample inputs.

    Gives the number of calls, and a finding for each function that disagrees or crashes.
    """
    batches = {name: (match, sample(match.counterpart, SAMPLES)) for name, match in matches.items()}
    try:
        outputs = run_rows(program, batches)
    except CrashError as error:
        if len(matches) > 1:  # one at a time, to learn which
            parts = [compare_compiled(program, {name: match}) for name, match in matches.items()]
            return sum(calls for calls, _ in parts), [f for _, found in parts for f in found]
        function = next(iter(matches.values())).interface.function
        message = f"{function.name} was called on inputs that the schema allows, and {error}"
        return 0, [
            HeaderFinding("function-crashes", function.name, Status.FAILS, function.place, message)
        ]
    found = (_first_difference(*batch, outputs[name]) for name, batch in batches.items())
    return sum(len(rows) for _, rows in batches.values()), [finding for finding in found if finding]


def replayed(program: CompiledFunctions, counterexample: Counterexample) -> HeaderFinding:
    """Replay the solver's counterexample in the compiled C, and add the result to its finding."""
    finding, inputs, output, predicted = counterexample
    try:
        got = program.call(finding.name, inputs)[output]
    except CrashError as error:
        return finding._replace(message=f"{finding.message} (in a replay, {error})")
    if got == predicted:
        facts = {**(finding.facts or {}), "replayed": True}
        return finding._replace(
            message=f"{finding.message} (replayed through the compiled C)", facts=facts
        )
    message = (
        f"{finding.message}; but the compiled C gives {show_number(got)}, so tilewire misreads it"
    )
    return finding._replace(rule="misread", status=Status.UNCHECKED, message=message)


def _first_difference(
    match: Match, rows: Array, outputs: Mapping[CallSlot, Array]
) -> HeaderFinding | None:
    """The finding for the smallest row on which the first wrong output differs, if any."""
    for name, expected in results(match.counterpart, rows).items():
        slot = match.outputs[name]
        wrong = np.flatnonzero(outputs[slot] != expected)
        if len(wrong):
            at = wrong[rows[wrong].sum(axis=1, dtype=np.uint64).argmin()]
            given = _arguments(match, rows[at : at + 1])
            inputs = {match.interface.label(s): int(values[0]) for s, values in given.items()}
            found = match.interface.outputs[slot].wrap(int(outputs[slot][at]))
            wanted = outputs_of(match.counterpart)[name].type.wrap(int(expected[at]))
            finding = difference(match, inputs, slot, found, wanted)
            return finding._replace(message=f"{finding.message} (from the compiled C)")
    return None
