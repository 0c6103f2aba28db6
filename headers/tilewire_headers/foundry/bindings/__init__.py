"""What each function of Foundry's headers must compute, but for those that a schema binds itself.

Each module has `BINDINGS`, and is imported only when one of its headers is checked. Where a family
has a rule, a field or a formula for the same thing, the counterpart is made of that.
"""

from importlib import import_module

from tilewire_headers.check.facts import ProtocolBinding

_SHARED = {
    "vector": "reduce",
    "matmul_swiglu": "matmul",
    "matmul_resadd": "matmul",
    "matmul_multicast": "matmul",
    "matmul_moe": "matmul",
    "precondition": "queue",
}
_OWN = ("attention", "gdn", "gdngate", "memory", "norm_role", "queue", "reduce", "rope", "topk")
MODULES = {
    **{f"resident_{name}_protocol.h": name for name in _OWN},
    **{f"resident_{name}_protocol.h": module for name, module in _SHARED.items()},
    "ft_tt_queue.h": "queue",
}
"""By a header's file name, the module that binds it."""


def binding_of(file_name: str) -> ProtocolBinding | None:
    """The binding of one header, if it has one."""
    if file_name not in MODULES:
        return None
    bindings: list[ProtocolBinding] = import_module(f"{__name__}.{MODULES[file_name]}").BINDINGS
    return next(binding for binding in bindings if binding.header.file_name == file_name)
