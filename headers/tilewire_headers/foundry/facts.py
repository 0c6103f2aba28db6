"""What `check` and `conform` know of Foundry's headers beyond the schemas."""

from collections.abc import Collection, Mapping, Sequence

from tilewire.files import bundled
from tilewire_headers.check.contracts import AnyFamily
from tilewire_headers.check.facts import HeaderFacts, HeaderVersion, ProtocolBinding
from tilewire_headers.findings import Assignment, Section
from tilewire_headers.foundry.bindings import binding_of
from tilewire_headers.foundry.registry import opcodes_among, registry_section
from tilewire_headers.foundry.transcribed import schemas_section, transcription
from tilewire_headers.foundry.versions import header_versions

# These files include the register map, which stops the compiler unless a processor is named.
_NEED_A_PROCESSOR = (
    "resident_queue_protocol.h",
    "ft_tensix_noc.h",
    "ft_tensix_transfer_guard.h",
    "resident_matmul_writer.c",
    "resident_puller.c",
)
_FIRST_DATA_MOVER = {
    "COMPILE_FOR_*": "COMPILE_FOR_BRISC",
    "NOC_INDEX": "NOC_INDEX=0",
    "NUM_NOCS": "NUM_NOCS=2",
}


class _FoundryFacts(HeaderFacts):
    def versions(self) -> Mapping[str, Sequence[HeaderVersion]]:
        return header_versions()

    def binding(self, file_name: str) -> ProtocolBinding | None:
        return binding_of(file_name)

    def build_macros(self, file_name: str) -> Mapping[str, str]:
        return _FIRST_DATA_MOVER if file_name in _NEED_A_PROCESSOR else {}

    def pairs(self) -> Sequence[tuple[str, str]]:
        return transcription().pairs

    def check_headers(
        self, families: Collection[AnyFamily], declared: Collection[Assignment]
    ) -> list[Section]:
        opcodes = opcodes_among(declared)
        return [registry_section(families, opcodes)] if opcodes else []

    def check_schemas(
        self, families: Collection[AnyFamily], recorded: Mapping[str, int]
    ) -> list[Section]:
        known = transcription()
        declared = [Assignment(name, *where) for name, where in known.values().items()]
        return [schemas_section(families, known, recorded), *self.check_headers(families, declared)]


FACTS = _FoundryFacts(bundled("tilewire_headers", "locks") / "recorded")
