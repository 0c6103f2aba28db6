"""Foundry's resident queue as a `Protocol`, with its ring decoding and hang diagnosis."""

from tilewire.families.opcodes import FIRST_EXTENSION, REGISTRY
from tilewire.protocol import Protocol

# The one table of ops. Each has a package of its name in tilewire.families and in
# tilewire_conformance.ops, and lists here the module of each revision at which it changed.
_OPS: dict[str, dict[str, str]] = {
    "matmul": {},
    "gdnc": {"1f9084f": "later"},
    "gdn": {},
    "eltwise": {},
    "reduce": {},
    "embedding": {},
    "kv-append": {},
    "rope": {},
    "topk": {},
    "sample": {},
    "attention": {},
}

_families = {"descriptor": "tilewire.families.descriptor:FAMILY"}
_models = {}
for _name, _revisions in _OPS.items():
    _package = _name.replace("-", "_")
    _families[_name] = f"tilewire.families.{_package}:FAMILY"
    for _revision, _module in _revisions.items():
        _families[f"{_name}@{_revision}"] = f"tilewire.families.{_package}.{_module}:FAMILY"
    _models[_name] = f"tilewire_conformance.ops.{_package}.cases:MODEL"

PROTOCOL = Protocol(
    "foundry",
    families=_families,
    models=_models,
    workloads={"hybrid": "tilewire_conformance.ops.hybrid.workload:WORKLOAD"},
    opcodes=REGISTRY,
    opcode_note=(
        "Foundry's opcodes, transcribed from its source. Where a number has two meanings, the "
        f"loaded program decides. Numbers from `0x{FIRST_EXTENSION:02X}` to `0xFF` are for "
        "extensions and your own families; no card reads them."
    ),
    descriptor="descriptor",
    facts="tilewire_headers.foundry.facts:FACTS",
    remarks="tilewire.foundry.remarks:remarks",
    views={"queue": "tilewire.foundry.decode_queue:decode_queue"},
)
