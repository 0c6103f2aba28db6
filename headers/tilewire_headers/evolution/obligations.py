"""Proof obligations: the conditions under which a kernel reads a block as its host meant it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr, Operator
from tilewire.layout import Level
from tilewire.layout.fields import Slot
from tilewire_headers.evolution.side import VersionView

_CONSEQUENCES = {
    Level.HEADER: ("refused", "The kernel refuses it"),
    Level.DEVICE: ("refused", "The kernel refuses it"),
    Level.HOST: ("untried", "The kernel's own host would never send it"),
    Level.HAZARD: ("silent", "The kernel accepts it and goes wrong"),
}


class Obligation(NamedTuple):
    """A condition on the words, and what it means if some block fails it."""

    subject: str
    kind: str
    holds: Expr
    message: str
    values: Mapping[str, Expr] = {}
    """The named expressions whose values are shown with a counterexample."""


def on_fields(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    """The obligations that each field means the same in the host's class and in the kernel's."""
    sent, read = host.variant.name, kernel.variant.name
    if host.family.selector and kernel.family.selector and host.name(sent) != read:
        yield Obligation(sent, "silent", e.FALSE, f"The kernel takes the class {sent} for {read}.")
    else:
        yield from _fields(host, kernel)
        for name in sorted(host.joined.keys() & kernel.joined.keys()):
            if host.joined[name] != kernel.joined[name]:
                message = f"The two sides join {name} from its fields differently."
                yield Obligation(name, "silent", e.FALSE, message)


def on_consequences(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    """The obligations on values computed from the fields, on operands and on the kernel's rules."""
    yield from _values(host, kernel)
    yield from _operands(host, kernel)
    for rule in kernel.variant.rules:
        kind, consequence = _CONSEQUENCES[rule.level]
        yield Obligation(rule.name, kind, kernel.term(rule.expr), f"{consequence}: {rule.meaning}")


def _equal(left: Expr, right: Expr) -> Expr:
    """Equal as integers. In C, an unsigned 0xFFFFFFFF would equal a signed -1."""
    if left is right:
        return e.TRUE
    signs = (e.binary(Operator.GE, x, e.const(0, x.type)) for x in (left, right) if x.type.signed)
    has_mixed_signs = left.type.signed != right.type.signed
    return e.all_of([e.binary(Operator.EQ, left, right), *(signs if has_mixed_signs else ())])


def _same(subject: str, meant: Expr, read: Expr, unless: Expr = e.FALSE) -> Obligation:
    holds = e.either(_equal(meant, read), unless)
    values = {"host": meant, "kernel": read}
    return Obligation(subject, "silent", holds, f"The two sides differ on {subject}.", values)


def _fields(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    for name, slot in host.fields.items():
        if name in kernel.fields:
            yield _same(name, host.meaning(slot), kernel.meaning(kernel.fields[name]))
            yield from _interpretation(host, slot, kernel.fields[name])
        else:
            yield _keeps_default(
                host, slot, "host", f"The host sets {name}, which the kernel lacks."
            )
    for name, slot in kernel.fields.items():
        if name not in host.fields:
            yield _keeps_default(
                kernel, slot, "kernel", f"The kernel finds a {name} that nobody set."
            )


def _keeps_default(side: VersionView, slot: Slot, owner: str, message: str) -> Obligation:
    """The obligation that a field which only one version has keeps the meaning of its default."""
    meaning, default = side.meaning(slot), side.meaning_by_default(slot)
    values = {owner: meaning, "by default": default}
    return Obligation(slot.name, "silent", _equal(meaning, default), message, values)


def _interpretation(host: VersionView, sent: Slot, read: Slot) -> Iterator[Obligation]:
    """The obligations that equal bits mean the same: as a float, as zero, and as an enum member."""
    value, name = host.raw(sent), read.name
    is_zero = _equal(value, e.ZERO)
    floats = [s.width_bits if "float" in (s.kind, s.field.kind) else 0 for s in (sent, read)]
    if floats[0] != floats[1]:
        message = f"Only one side takes {name} for a float of {max(floats)} bits."
        yield Obligation(name, "silent", is_zero, message)
    is_computed = sent.field.effective and read.field.effective
    if sent.field.zero_means != read.field.zero_means and not is_computed:
        before, after = (repr(slot.field.zero_means or "0") for slot in (sent, read))
        message = f"A {name} of 0 means {before} to the host and {after} to the kernel."
        # Where one side computes its zero, comparing the meanings has settled it.
        stated_only = any(s.field.zero_means and not s.field.effective for s in (sent, read))
        yield Obligation(name, "silent", e.negate(is_zero) if stated_only else e.TRUE, message)
    if sent.field.names and read.field.names:
        known = {member.value: member for member in read.field.names}
        for member in sent.field.names:
            if read.field.names.__members__.get(host.name(member.name)) != member.value:
                taken = known[member].name if member in known else "nothing known"
                message = f"The host's {member.name} is {taken} to the kernel."
                is_other = e.negate(_equal(value, e.const(member.value)))
                yield Obligation(f"{name} {member.name}", "silent", is_other, message)


def _values(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    for sent, read in ((host.effective, kernel.effective), (host.formulas, kernel.formulas)):
        yield from (_same(name, sent[name], read[name]) for name in sent if name in read)


def _operands(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    for name in {**host.operands, **kernel.operands}:
        sent, read = host.operands.get(name), kernel.operands.get(name)
        if sent and read and sent[0] == read[0]:
            unused = e.negate(sent[1]["used"])
            for part, meant in sent[1].items():
                unless = e.FALSE if part == "used" else unused
                yield _same(f"{part} of operand {name}", meant, read[1][part], unless)
            continue
        for owner, found in (("host", sent), ("kernel", read)):
            if found:
                message = f"Only the {owner}'s version has {found[0]} access to {name}."
                yield Obligation(f"operand {name}", "silent", e.negate(found[1]["used"]), message)
