"""Find families by name: built in, from an installed package, or from a user's schema file."""

import importlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from tilewire.errors import InputError, SchemaError, TilewireError, unknown_name
from tilewire.files import PathLike
from tilewire.layout import Family

_ENTRY_POINTS = "tilewire.families"
_BUILT_IN = {
    "descriptor": "descriptor",
    "matmul": "matmul",
    "gdnc": "gdnc",
    "gdnc@1f9084f": "gdnc.later",
    "gdn": "gdn",
    "eltwise": "eltwise",
    "reduce": "reduce",
    "embedding": "embedding",
    "kv-append": "kv_append",
    "rope": "rope",
    "topk": "topk",
    "sample": "sample",
    "attention": "attention",
}


class Catalog:
    """The families that commands know. Each is imported when it is first asked for.

    Args:
        schemas: Python files or module names. Each family in one is added, and replaces a
            built-in family of the same name.
    """

    def __init__(self, schemas: Iterable[PathLike] = ()):
        self.modules = [load_schema(schema) for schema in schemas]
        self.own: dict[str, Family[Any]] = {}
        """The families from `schemas`."""
        for module in self.modules:
            for family in families_in(module):
                if self.own.setdefault(family.name, family) is not family:
                    raise InputError(f"{module.__file__}: a second family is called {family.name}")

    def names(self) -> list[str]:
        """Every family's name. A revision is called `family@revision`."""
        return list(dict.fromkeys([*_BUILT_IN, *self._installed, *self.own]))

    def __iter__(self) -> Iterator[Family[Any]]:
        return map(self.__getitem__, self.names())

    def __getitem__(self, name: str) -> Family[Any]:
        if name in self.own:
            return self.own[name]
        if name in _BUILT_IN:
            target = f"tilewire.families.{_BUILT_IN[name]}:FAMILY"
        elif name in self._installed:
            target = self._installed[name]
        else:
            raise unknown_name("family", name, self.names())
        family = resolve_name(target)
        if not isinstance(family, Family) or family.name != name:
            raise SchemaError(f"the entry point {name} = {target} is not a Family of that name")
        return family

    def for_opcode(self, opcode: int) -> list[Family[Any]]:
        """The families whose blocks a descriptor with this opcode may point at, a user's first."""
        found = [family for family in self if family.opcode == opcode]
        return sorted(found, key=lambda family: family.name not in self.own)

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in sorted(entry_points(group=_ENTRY_POINTS))}


def families_in(module: ModuleType) -> list[Family[Any]]:
    """The families that a schema module holds. One with none is a mistake."""
    found = [value for value in vars(module).values() if isinstance(value, Family)]
    if not found:
        raise InputError(f"{module.__file__}: declares no Family")
    return list(dict.fromkeys(found))


def load_schema(schema: PathLike) -> ModuleType:
    """Run a schema file, or import a schema module. Its errors name their file and line."""
    path = Path(schema)
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not path.is_file():
        raise InputError(f"{path}: no such schema file")
    try:
        return _run_file(path.resolve()) if is_file else importlib.import_module(str(schema))
    except SyntaxError as error:
        raise SchemaError(f"{error.filename or path}:{error.lineno}: {error.msg}") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename) == path.resolve()]
        cause = error if isinstance(error, TilewireError) else f"{type(error).__name__}: {error}"
        raise SchemaError(f"{path}{f':{lines[-1]}' if lines else ''}: {cause}") from error


def _run_file(path: Path) -> ModuleType:
    # Named after the whole path, as two versions of a schema often share a file name.
    module = ModuleType(f"tilewire_schema:{path.as_posix().replace('.', '_')}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))  # for the modules beside it
    try:
        # Compiled afresh: cached bytecode misses an edit of the same size within one second.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module
