"""Foundry's resident queue as a `Protocol`, with the decoding and diagnosis of a queue dump.

Foundry is a runtime for Tenstorrent cards, which this package also calls upstream. Its kernels stay
loaded ("resident") on each core and read descriptors from a ring in that core's memory.
"""

from tilewire.families.glossary import GLOSSARY
from tilewire.families.opcodes import FIRST_EXTENSION, REGISTRY
from tilewire.protocol import Protocol, Revision

# The one table of ops. Each has a package of its name in tilewire.families and in
# tilewire_conformance.ops, and lists here the module of each revision at which it changed.
_OPS: dict[str, dict[str, str]] = {
    "matmul": {},
    "gdnc": {"1f9084f": "later"},
    "gdn": {},
    "gdn-gate": {},
    "eltwise": {},
    "reduce": {},
    "embedding": {},
    "kv-append": {},
    "rope": {},
    "topk": {},
    "sample": {},
    "attention": {},
    "pull": {},
    "row-copy": {},
    "fill": {},
    "copy": {},
}

_families = {"descriptor": "tilewire.families.descriptor:FAMILY"}
_models = {}
for _name, _revisions in _OPS.items():
    _package = _name.replace("-", "_")
    _families[_name] = f"tilewire.families.{_package}:FAMILY"
    for _revision, _module in _revisions.items():
        _families[f"{_name}@{_revision}"] = f"tilewire.families.{_package}.{_module}:FAMILY"
    _models[_name] = f"tilewire_conformance.ops.{_package}.cases:MODEL"
_families["norm-role"] = "tilewire.families.norm_role:FAMILY"  # it has no model

_OLDER = {
    f"{name}@{commit}": f"tilewire.families.{name.replace('-', '_')}.older:AT_{commit.upper()}"
    for name, commits in (
        ("gdn", "c12c377 d1d2baf 56bc343 d9105a9"),
        ("gdnc", "c12c377"),
        ("gdn-gate", "c12c377"),
    )
    for commit in commits.split()
}
_TABLES, _ROUNDS = {"gdnc": "gdnc@c12c377"}, {"gdnc": "gdnc@1f9084f"}
_REVISIONS = {
    "pinned": Revision("gdnc before TABLE, and the newest gdn"),
    "c12c377": Revision(
        "gdnc has TABLE, and the gate op takes 32 heads",
        {**_TABLES, "gdn": "gdn@c12c377", "gdn-gate": "gdn-gate@c12c377"},
    ),
    "d1d2baf": Revision("gdn's CONV reads bf16", {**_TABLES, "gdn": "gdn@d1d2baf"}),
    "56bc343": Revision("gdn's CONV has a row batch", {**_TABLES, "gdn": "gdn@56bc343"}),
    "d9105a9": Revision("gdn has STATE_ROUND", {**_ROUNDS, "gdn": "gdn@d9105a9"}),
    "b914f64": Revision("gdn has DECAY_SWAP", _ROUNDS),
    "1f9084f": Revision("gdnc has STATE_ROUND", _ROUNDS),
    "newest": Revision("the newest known version of every header", _ROUNDS),
}

PROTOCOL = Protocol(
    "foundry",
    families=_families,
    revisions=_REVISIONS,
    older=_OLDER,
    targets={"resident_*": ("rv32",)},
    models=_models,
    workloads={"hybrid": "tilewire_conformance.ops.hybrid.workload:WORKLOAD"},
    opcodes=REGISTRY,
    opcode_note=(
        "Foundry's opcodes, transcribed from its source. Where a number has two meanings, the "
        f"loaded program decides. Numbers from `0x{FIRST_EXTENSION:02X}` to `0xFF` are for "
        "extensions and your own families; no card reads them."
    ),
    glossary=GLOSSARY,
    descriptor="descriptor",
    facts="tilewire_headers.foundry.facts:FACTS",
    remarks="tilewire.foundry.remarks:remarks",
    views={"queue": "tilewire.foundry.decode_queue:decode_queue"},
)
