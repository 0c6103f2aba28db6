"""Pair each class that the host may send with each that the kernel may take it for."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tilewire.errors import CannotCheckError
from tilewire.expr import nodes as e
from tilewire.expr.nodes import Expr
from tilewire.layout import Family
from tilewire.layout.rules import context_value
from tilewire_headers.evolution.obligations import Obligation, on_consequences, on_fields
from tilewire_headers.evolution.search import BreakSearch, Compatibility
from tilewire_headers.evolution.side import VersionView
from tilewire_headers.evolution.statements import (
    changed_statements,
    lone_names,
    lone_values,
    reworded,
)
from tilewire_headers.evolution.tails import on_tails, tail_doubts
from tilewire_headers.proof.solver import DEFAULT_TIMEOUT_SECONDS

_MOST_CONSEQUENCES = 3


def compatibility(
    *,
    host: Family[Any],
    kernel: Family[Any],
    host_build: object = None,
    kernel_build: object = None,
    renames: Mapping[str, str] = {},
    ignore: Collection[str] = (),
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
) -> Compatibility:
    """Whether every block that passes all of `host`'s rules means the same to `kernel`.

    Args:
        host: The sender's version.
        kernel: The receiver's version.
        host_build: The program that the host believes in. What a build leaves open may be
            anything, and is the same on both sides.
        kernel_build: The program that runs.
        renames: The kernel's names for the host's fields, classes, operands, enum members,
            formulas and constants.
        ignore: The constants, formulas, named builds and descriptions whose change is harmless.
        timeout_seconds: For each question to the solver.
    """
    search = BreakSearch(host.word_count, timeout_seconds)
    builds = host.resolve_build(host_build), kernel.resolve_build(kernel_build)
    can_send = False
    later: list[tuple[VersionView, list[Expr], Obligation]] = []
    for sent in (VersionView(host, variant, builds[0], renames) for variant in host.variants):
        conditions = [sent.variant.selected, *(rule.expr for rule in sent.variant.rules)]
        legal = e.conjuncts(e.all_of(map(sent.term, conditions)))
        search.small_masks = sent.small_masks
        if not search.is_possible(legal, f"whether the host can send a {sent.variant.name}"):
            continue
        can_send = True
        for obligation in _framing(host, kernel):
            search.require(legal, obligation)
        if host.opcode != kernel.opcode:
            continue  # the kernel never reads the block
        for read in (VersionView(kernel, variant, builds[1], {}) for variant in kernel.variants):
            selected = read.term(read.variant.selected)
            if search.is_excluded(legal, selected):
                continue
            search.result.assumptions += _assumptions(sent, read)
            search.result.undecided += _undecided_changes(sent, read, ignore)
            for obligation in (*_sizes(sent, read), *on_fields(sent, read), *on_tails(sent, read)):
                search.require([*legal, selected], obligation)
            later += [(sent, [*legal, selected], item) for item in on_consequences(sent, read)]
    if not can_send:
        raise CannotCheckError(f"{host.name}: its rules leave no block to send, so nothing follows")
    result = search.result
    # One misread field fails many rules and operands, and those examples would add nothing.
    most_breaks = 0 if result.breaks else _MOST_CONSEQUENCES
    for sent, given, obligation in later:
        search.small_masks = sent.small_masks
        if len(result.breaks) < most_breaks:
            search.require(given, obligation)
    result.undecided = list(dict.fromkeys(result.undecided))
    result.undecided += dict.fromkeys(changed_statements(host, kernel, renames, ignore))
    if builds == (None, None):
        result.undecided += _changed_builds(host, kernel, ignore)
    result.assumptions += _open_builds(host, kernel, *builds)
    result.assumptions = list(dict.fromkeys(result.assumptions))
    result.breaks.sort(key=lambda found: found.kind != "silent")
    return result


def _framing(host: Family[Any], kernel: Family[Any]) -> Iterator[Obligation]:
    is_fixed = host.is_fixed_size and kernel.is_fixed_size
    if is_fixed and host.word_count != kernel.word_count:
        message = f"The host writes {host.word_count} words; the kernel reads {kernel.word_count}."
        yield Obligation("size", "silent", e.FALSE, message)
    if host.opcode != kernel.opcode:
        sent, read = ("none" if f.opcode is None else hex(f.opcode) for f in (host, kernel))
        message = f"The host's opcode is {sent}; the kernel's is {read}."
        yield Obligation("opcode", "refused", e.FALSE, message)


def _sizes(host: VersionView, kernel: VersionView) -> Iterator[Obligation]:
    """Compare two classes' sizes in bytes, which may differ even if their word counts agree."""
    sent, read = host.variant.size_bytes, kernel.variant.size_bytes
    if sent != read:
        message = f"The host writes {sent} bytes; the kernel reads {read}."
        yield Obligation("size", "silent", e.FALSE, message)


def _undecided_changes(
    host: VersionView, kernel: VersionView, ignore: Collection[str]
) -> Iterator[str]:
    """The differences between two classes that no obligation settles."""
    yield from reworded(host, kernel, ignore)
    yield from tail_doubts(host, kernel, ignore)
    lone = [[name for name in names if name not in ignore] for names in lone_values(host, kernel)]
    if all(lone):
        yield lone_names(*lone)


def _assumptions(host: VersionView, kernel: VersionView) -> Iterator[str]:
    """What the proof must assume about fields and values that only one of two classes has."""
    for own, other, lacking in ((host, kernel, "kernel"), (kernel, host, "host")):
        for name, slot in own.fields.items():
            if name not in other.fields:
                means = slot.field.zero_means if slot.default == 0 else ""
                yield (
                    f"{slot.name} = {slot.default}{f' (meaning {means})' if means else ''} "
                    f"asks for what the {lacking}'s version, which lacks the field, always does."
                )
        linked = {own.name(slot.field.effective) for slot in own.fields.values()}
        alone = [name for name in own.effective if name not in {*other.effective, *linked}]
        for name in alone + [name for name in own.formulas if name not in other.formulas]:
            yield f"The {lacking}'s version has no {name}; it describes nothing that changed."


def _open_builds(
    host: Family[Any], kernel: Family[Any], host_build: object, kernel_build: object
) -> Iterator[str]:
    """State the assumption that both sides share each build value that neither build fixes."""
    sent, read = (
        {n for rule in family.rules for n in rule.needs if context_value(n, build, None) is None}
        for family, build in ((host, host_build), (kernel, kernel_build))
    )
    if shared := sorted(name for name in sent & read if name.owner == "build"):
        yield f"Both sides have the same {', '.join(shared)}."


def _changed_builds(
    host: Family[Any], kernel: Family[Any], ignore: Collection[str]
) -> Iterator[str]:
    """Report each named build that changed, as the proof assumes that both sides share a build."""
    needs = sorted(e.inputs_of("build", *(rule.expr for rule in kernel.rules)))
    for name in sorted(host.builds.keys() & kernel.builds.keys() - set(ignore)):
        for need in (need for need in needs if hasattr(host.build_type, need.member)):
            sent, read = (context_value(need, side.builds[name], None) for side in (host, kernel))
            if sent != read:
                yield (
                    f"In the build {name}, {need.member} is {sent} to the host and {read} to the "
                    f"kernel. Pass --old-build {name} to judge it, or --ignore {name}."
                )
