"""Executes one descriptor: a basic opcode such as L1_COPY, or a family's rules and kernel."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from tilewire.expr.wrapping import exact
from tilewire.families import descriptor as descriptors
from tilewire.families.opcodes import Opcode, meanings
from tilewire.families.queue import ErrorCode
from tilewire.layout import Family, Level, Problem
from tilewire.layout.rules import BlockExpression
from tilewire.layout.variant import Variant
from tilewire.staging.program import all_rules_of
from tilewire_conformance.device import waits
from tilewire_conformance.device.budget import BudgetError
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.device.job import Job, Kernel, Kernels
from tilewire_conformance.device.sanitizer import BLOCK
from tilewire_conformance.device.waits import Wait

_REFUSING = (Level.HEADER, Level.DEVICE)


def execute(job: Job, kernels: Kernels) -> Iterator[Wait]:
    """Execute a descriptor. This yields a `Wait` each time that it is blocked."""
    program, monitor = job.state.program, job.monitor
    family = program.family_for(job.descriptor.opcode)
    if family is None:
        yield from _execute_basic_opcode(job)
        return
    job.trace.name = family.name
    _apply_descriptor_rules(job)
    kernel = kernels(family.name)
    block = family.decode(monitor.fetch(BLOCK, job.descriptor.a0, family.size_bytes))
    job.family = monitor.family = family
    job.block = job.trace.block = block
    job.build, monitor.exclusive = program.builds[family], kernel.exclusive
    regions = family.regions(block, build=job.build, descriptor=job.descriptor)
    job.regions.update((region.name, region) for region in regions)
    if problems := program.problems(family, block, job.descriptor):
        _apply_rules(job, family, block, problems, kernel)
        _refuse_wrapped_sizes(job, family.variant_of(block))
    try:
        with np.errstate(all="ignore"):  # any bytes may be read as floats, and hardware is silent
            waiting = kernel.run(job)
        if isinstance(waiting, Iterator):
            yield from waiting
    except MemoryError as error:
        raise BudgetError(f"{job.trace} needs more memory than this machine has") from error
    if judge := job.state.chip.judge:
        job.trace.verdict = judge(job.trace, program, monitor.before)


def _apply_descriptor_rules(job: Job) -> None:
    """Apply the rules of the ring entry itself. The loaded program judges the opcode."""
    descriptor = job.descriptor
    if not all_rules_of(descriptors.FAMILY.variants[0]).evaluate(descriptor, None, None):
        problems = [p for p in descriptors.problems(descriptor) if p.fields != ("opcode",)]
        _apply_rules(job, descriptors.FAMILY, descriptor, problems)


def _apply_rules(
    job: Job, family: Family[Any], block: Any, problems: list[Problem], kernel: Kernel | None = None
) -> None:
    """Refuse a block that breaks a header or device rule, and report any other broken rule."""
    writer_only = kernel.writer_only if kernel else ()
    refusals = [problem for problem in problems if problem.level in _REFUSING]
    if refusals:
        first = min(refusals, key=lambda problem: problem.name in writer_only)
        rule = next(r for r in family.variant_of(block).rules if r.name == first.name)
        if kernel and kernel.before_refusal:
            kernel.before_refusal(job, first.name)
        job.refuse(
            str(first),
            error=ErrorCode.BAD_PARAMETERS if rule.error_code is None else rule.error_code,
            field=", ".join(first.fields),
            rule=first.name,
            by_writer=first.name in writer_only,
        )
    for problem in problems:
        job.report(Kind.RULE, str(problem), field=", ".join(problem.fields), rule=problem.name)


def _refuse_wrapped_sizes(job: Job, variant: Variant) -> None:
    """Stop at an operand whose size overflows 32 bits, as the wrapped size may look small."""
    for name, size_is_exact in _exact_sizes(variant):
        context = (job.build, job.descriptor)
        evaluable = name in job.regions and size_is_exact.can_evaluate(*context)
        if evaluable and not size_is_exact.evaluate(job.block, *context):
            raise BudgetError(
                f"{job.trace} asks for 4 GiB or more of {name}, which no bank holds; "
                f"the budget is descriptor_bytes = {job.state.chip.budget.descriptor_bytes:,}"
            )


@lru_cache(maxsize=256)
def _exact_sizes(variant: Variant) -> list[tuple[str, BlockExpression]]:
    """For each operand, the condition that computing its size does not overflow."""
    return [(o.name, BlockExpression(exact(o.parts["size_bytes"].expr))) for o in variant.operands]


def _execute_basic_opcode(job: Job) -> Iterator[Wait]:
    """Execute an opcode that has no parameter block."""
    d, kind = job.descriptor, job.state.program.kind
    known = meanings(d.opcode)
    job.trace.name = known[0].name if known else f"{d.opcode:#x}"
    if d.opcode not in (Opcode.NOP, Opcode.STOP):
        if not meanings(d.opcode, program=kind):
            cause = f"program {kind} has no opcode {d.opcode:#x}"
            job.refuse(cause, error=ErrorCode.BAD_OPCODE, field="opcode")
        if d.opcode > Opcode.STOP:
            job.not_modelled(f"opcode {d.opcode:#x} of program {kind}")
    _apply_descriptor_rules(job)
    if d.opcode == Opcode.WRITE_WORD:
        waits.signal(job, "a0", job.core, d.a0, d.a1)
    elif d.opcode == Opcode.SEM_POST:
        waits.semaphore_post(job)
    elif d.opcode == Opcode.L1_COPY:
        job.port("a2", d.a0, d.a1, d.a2).write(job.local("a3", d.a3).read(d.a4))
    elif d.opcode == Opcode.SEM_WAIT:
        yield from waits.semaphore_wait(job)
