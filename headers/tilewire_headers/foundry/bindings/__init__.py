"""What each function of Foundry's headers must compute, unless a schema binds it itself.

Each module has `BINDINGS`, and is imported only when one of its headers is checked. Where the
encoder, the stagers or the device model have a rule, a field or a function for the same thing, the
counterpart calls it, so that the proof is about the code that runs. If that is too slow for the
solver, tests/headers/test_bindings.py compares the two instead.
"""

from importlib import import_module

from tilewire_headers.check.facts import ProtocolBinding

_BOUND_ELSEWHERE = {
    "vector": "reduce",
    "matmul_swiglu": "matmul",
    "matmul_resadd": "matmul",
    "matmul_multicast": "matmul",
    "matmul_moe": "matmul",
    "precondition": "queue",
}
_WITH_OWN_MODULE = (
    "attention",
    "gdn",
    "gdngate",
    "memory",
    "norm_role",
    "queue",
    "reduce",
    "rope",
    "topk",
)
MODULES = {
    **{f"resident_{name}_protocol.h": name for name in _WITH_OWN_MODULE},
    **{f"resident_{name}_protocol.h": module for name, module in _BOUND_ELSEWHERE.items()},
    "ft_tt_queue.h": "queue",
}
"""By a header's file name, the module that binds it."""


def binding_of(file_name: str) -> ProtocolBinding | None:
    """The binding of one header, if it has one."""
    if file_name not in MODULES:
        return None
    bindings: list[ProtocolBinding] = import_module(f"{__name__}.{MODULES[file_name]}").BINDINGS
    return next(binding for binding in bindings if binding.header.file_name == file_name)
