"""What each function of Foundry's headers must compute, but for those that a schema binds itself.

Each module has `BINDINGS`. It is imported only when one of its headers is checked.
"""

from importlib import import_module

from tilewire_headers.check.facts import Binding

MODULES: dict[str, str] = {}
"""By a header's file name, the module that binds it."""


def binding_of(file_name: str) -> Binding | None:
    """The binding of one header, if it has one."""
    if file_name not in MODULES:
        return None
    bindings: list[Binding] = import_module(f"{__name__}.{MODULES[file_name]}").BINDINGS
    return next(binding for binding in bindings if binding.header.file_name == file_name)
