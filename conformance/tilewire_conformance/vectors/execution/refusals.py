"""A scenario for each device rule: a block from a tiny case, with one field just out of bounds."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tilewire.families.descriptor import Descriptor
from tilewire.families.opcodes import Opcode
from tilewire.families.queue import ErrorCode
from tilewire.layout import Family, Level
from tilewire.layout.rules import Rule
from tilewire.layout.variant import Variant
from tilewire.staging import Buffer, Endpoint, Image, Program
from tilewire.staging.image import Enqueue
from tilewire_conformance import models
from tilewire_conformance.device.findings import Kind
from tilewire_conformance.models.inputs import checked_arrays, checked_options
from tilewire_conformance.models.scenario import Expected, Scenario, ended, guarded
from tilewire_conformance.precision import Precision

_GUARD_BYTES = 64


class _Sent(NamedTuple):
    """One descriptor, with its block and the core that gets it."""

    family: Family[Any]
    core: Endpoint
    program: Program
    descriptor: Descriptor
    block: Any
    extension: bytes

    def with_field(self, name: str, value: int) -> "_Sent":
        raw = bytearray(self.family.encode(self.block, strict=False))
        self.family.variant_of(self.block).slots[name].insert(raw, value)
        return self._replace(block=self.family.decode(bytes(raw)))

    def broken_rules(self) -> list[Rule]:
        """The rules for which the device refuses it."""
        context = self.block, self.program.builds[self.family], self.descriptor
        rules = _device_rules([self.family.variant_of(self.block)])
        return [rule for rule in rules if not rule.evaluate(*context)]


def _device_rules(variants: Iterable[Variant]) -> list[Rule]:
    rules = (rule for variant in variants for rule in variant.rules)
    return [rule for rule in rules if rule.level in (Level.HEADER, Level.DEVICE)]


def rule_scenarios(model: models.Model) -> Iterator[Scenario]:
    """One for each rule that a change of one field breaks, with no other rule of the device's."""
    done: set[str] = set()
    for good in _tiny_descriptors(model):
        for rule in _device_rules(model.family.variants):
            if rule.name not in done and (bad := _breaking(good, rule)):
                done.add(rule.name)
                yield Scenario(rule.name, partial(_stage, model, good, bad, rule), [Kind.REFUSED])


def _tiny_descriptors(model: models.Model) -> Iterator[_Sent]:
    """The first descriptor that each tiny case sends to each of its programs."""
    family = model.family
    for case in (case for case in model.cases if case.tiny):
        op, image = case.adapted(model.op(case.op), Precision.FP32), Image()
        op.stage(image, checked_arrays(op, case.arrays()), checked_options(op, case.options))
        seen: list[Program] = []
        for step in (step for step in image.steps if isinstance(step, Enqueue)):
            program, size = image.programs[step.core], family.size_bytes
            if program.family_for(step.descriptor.opcode) is family and program not in seen:
                seen.append(program)
                block = family.decode(step.block[:size])
                sent = _Sent(family, step.core, program, step.descriptor, block, step.block[size:])
                if not sent.broken_rules():
                    yield sent


def _breaking(good: _Sent, rule: Rule) -> _Sent | None:
    """The descriptor with one field moved just far enough to break this rule and no other."""
    slots = good.family.variant_of(good.block).slots
    for name in (name for name in rule.fields if name in slots):
        kept = slots[name].get(good.block)
        steps = (sign << bit for bit in range(32) for sign in (1, -1))
        for value in (*(kept + step for step in steps), 0, slots[name].maximum):
            fits = 0 <= value <= slots[name].maximum
            if fits and good.with_field(name, value).broken_rules() == [rule]:
                while abs(value - kept) > 1:
                    middle = (value + kept) // 2
                    if good.with_field(name, middle).broken_rules() == [rule]:
                        value = middle
                    else:
                        kept = middle
                return good.with_field(name, value)
    return None


def _stage(
    model: models.Model, good: _Sent, bad: _Sent, rule: Rule, image: Image
) -> list[Expected]:
    """Send the block and a NOP behind it. Neither may complete, and no output may change."""
    kernel, core = model.kernel, image.load(bad.program, core=bad.core)
    error = ErrorCode.BAD_PARAMETERS if rule.error_code is None else rule.error_code
    expected = ended(core, error, by_writer=rule.name in kernel.writer_only)
    # Where the reader and the writer do not make the same checks, one may have begun its work.
    if not (kernel.only_reader_validates or kernel.writer_only):
        expected += [guarded(image, start) for start in _output_starts(good)]
    image.send(
        core, bad.descriptor, block=bad.family.encode(bad.block, strict=False) + bad.extension
    )
    if not kernel.only_reader_validates:  # work behind a refused matmul has wedged a card's core
        image.send(core, Descriptor(Opcode.NOP))
    image.wait()
    return expected


def _output_starts(sent: _Sent) -> Iterator[Buffer]:
    build = sent.program.builds[sent.family]
    regions = sent.family.regions(sent.block, build=build, descriptor=sent.descriptor)
    for name, access, x, y, address, size_bytes in regions:
        if access != "read" and (size_bytes or 0) >= _GUARD_BYTES:
            assert x is not None and y is not None and address is not None
            yield Buffer(f"unwritten {name}", x, y, address, _GUARD_BYTES)
