"""Match headers against a protocol's history of upstream commits.

A "version" is one state of one header, and a "revision" is one commit of the whole protocol.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tilewire.layout.binding import field_constants
from tilewire.report import Evidence, Status
from tilewire.revisions import at_revision, revisions
from tilewire_headers.check.constants import same_on_wire
from tilewire_headers.check.contracts import AnyFamily, Contract, contracts_of
from tilewire_headers.check.facts import HeaderVersion, header_facts
from tilewire_headers.findings import HeaderFinding, Section, count
from tilewire_headers.reader.header import HeaderConstant

FoundConstants = Mapping[str, HeaderConstant]
"""The constants of one header, by name."""


class HeaderHistory:
    """What the installed protocols know of each header at each revision."""

    def __init__(self, families: Sequence[AnyFamily], revision: str | None) -> None:
        self._families, self.revision = families, revision
        self.facts = header_facts()
        self._owners = {file: p for p, facts in self.facts.items() for file in facts.versions()}
        self._contracts: dict[str | None, dict[str, Contract]] = {}
        self.pairs = [pair for facts in self.facts.values() for pair in facts.pairs()]

    def contracts(self, revision: str | None) -> dict[str, Contract]:
        """What the schemas ask of each known file at a revision."""
        if revision not in self._contracts:
            empty = {file: Contract(file) for file in self._owners}
            self._contracts[revision] = empty | contracts_of(at_revision(self._families, revision))
        return self._contracts[revision]

    def with_binding(self, contract: Contract) -> Contract:
        """Add to a contract the functions, aliases and build macros that its protocol supplies."""
        protocol = self._owners.get(contract.file_name)
        if protocol is None:
            return contract
        facts = self.facts[protocol]
        contract = replace(contract, build_macros=facts.build_macros(contract.file_name))
        binding = facts.binding(contract.file_name)
        if binding is None:
            return contract
        bindings = [*contract.bindings, (binding.family, binding.header)]
        return replace(
            contract, bindings=bindings, reasons=binding.reasons, aliases=binding.aliases
        )

    def names(self, file: str) -> set[str]:
        """The constants that any version of a header is known to have."""
        return {name for version in self._versions(file) for name in version.constants}

    def version(self, file: str, found: FoundConstants) -> HeaderVersion:
        """Of the versions that the chosen revision allows, the one nearest to a header."""
        allowed = self._allowed(file, self.revision)
        if len(allowed) == 1:
            return allowed[0]
        return min(allowed, key=lambda v: self._distance(file, found, self.revision, v))

    def hint(self, headers: Sequence[tuple[str, FoundConstants]]) -> str:
        """Advice such as `pass --revision X`, if another revision is nearer to these headers."""
        distances = {
            revision: sum(
                min(self._distance(file, found, revision, v) for v in self._allowed(file, revision))
                for file, found in headers
            )
            for revision in (self.revision, None, *revisions(self._families))
        }
        if len(set(distances.values())) == 1:
            return ""
        # Of two that are as near, the one that leaves fewer of these headers' versions open.
        nearest = min(
            distances,
            key=lambda r: (distances[r], sum(len(self._allowed(f, r)) for f, _ in headers)),
        )
        if distances[nearest] == distances[self.revision]:
            return "no other revision is nearer"
        advice = f"pass --revision {nearest}" if nearest else "drop --revision"
        if not distances[nearest]:
            return f"all equal another revision's: {advice}"
        return f"the nearest revision differs in {count(distances[nearest], 'constant')}: {advice}"

    @cached_property
    def optional_names(self) -> set[str]:
        """The host's names for device constants that some revision lacks.

        An older host never sets what it has no name for, so a newer kernel serves it.
        """
        later = {name for file in self._owners for v in self._versions(file) for name in v.later}
        always = {name for file in self._owners for name in self.names(file)}
        always = always.union(*(c.names() for c in self.contracts(None).values() if c.complete))
        return {host for device, host in self.pairs if device in later or device not in always}

    def skew_sections(self, headers: Sequence[tuple[str, FoundConstants]]) -> list[Section]:
        """A row for the fields that a host's header can set and that the kernel's header lacks."""
        findings = tuple(self._skew(headers))
        summary = f"the host has {count(len(findings), 'name')} that the kernel lacks"
        subject = "host and kernel revisions"
        return [Section(subject, Evidence.COMPILED, summary, findings)] if findings else []

    def _skew(self, headers: Sequence[tuple[str, FoundConstants]]) -> Iterator[HeaderFinding]:
        hosts = {name: constant for _, found in headers for name, constant in found.items()}
        pairs = [(d, h) for d, h in self.pairs if h in hosts and h in self.optional_names]
        if not pairs:
            return
        for family in self._families:
            for device, constant in field_constants(family).items():
                homes = {h.file_name for h in family.headers if device.startswith(h.prefixes)}
                lacking = [file for file, found in headers if file in homes and device not in found]
                if not lacking:
                    continue
                for pair in [pair for pair in pairs if pair[0] == device]:
                    pairs.remove(pair)  # several families may have the constant
                    message = (
                        f"the host has {pair[1]} and {lacking[0]} has no {device}, so that kernel "
                        f"would ignore {constant.fields[0]}; build both from one revision"
                    )
                    place = hosts[pair[1]].place
                    yield HeaderFinding("revision-skew", device, Status.FAILS, place, message)

    def _versions(self, file: str) -> Sequence[HeaderVersion]:
        protocol = self._owners.get(file)
        return self.facts[protocol].versions()[file] if protocol else [HeaderVersion({})]

    def _allowed(self, file: str, revision: str | None) -> list[HeaderVersion]:
        """The versions that a header may be in at a revision."""
        known = self._owners[file].revisions if file in self._owners else {}
        name = revision if revision in known else next(iter(known), None)
        return [v for v in self._versions(file) if v.revisions is None or name in v.revisions]

    def _distance(
        self, file: str, found: FoundConstants, revision: str | None, version: HeaderVersion
    ) -> int:
        """How many constants are missing, differ, or have no place at that revision."""
        contract = self.contracts(revision).get(file, Contract(file))
        schema = next(iter(contract.expected.values())).constants
        wanted = {name: c.value for name, c in schema.items() if name not in version.later}
        wanted = {**version.constants, **wanted}
        judged: Collection[str] = found if contract.complete else version.later
        wrong = sum(
            name not in found or not same_on_wire(found[name].value, value)
            for name, value in wanted.items()
            if name in found or name not in self.optional_names
        )
        return wrong + sum(name in found and name not in wanted for name in judged)


def too_new(version: HeaderVersion, found: FoundConstants) -> tuple[HeaderFinding, ...]:
    """A finding for each constant of a header that belongs to a later version than this one."""
    return tuple(
        HeaderFinding(
            "constant-unbound",
            name,
            Status.FAILS,
            found[name].place,
            f"{name} belongs to a later revision than the chosen one",
        )
        for name in sorted(version.later & found.keys() - version.constants.keys())
    )
