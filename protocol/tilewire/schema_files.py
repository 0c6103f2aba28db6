"""Load the Python files and modules in which users declare their families."""

import importlib
import sys
import traceback
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from tilewire.errors import InputError, SchemaError, TilewireError
from tilewire.files import PathLike
from tilewire.layout import Family

_neighbours: set[str] = set()
"""The names of the modules that the last `load_schemas` call imported from beside its files."""


def families_in(module: ModuleType) -> list[Family[Any]]:
    """The families at the top level of a schema module. It is an error if there are none."""
    found = [value for value in vars(module).values() if isinstance(value, Family)]
    if not found:
        raise InputError(f"{module.__file__}: declares no Family")
    return list(dict.fromkeys(found))


def load_schemas(schemas: Iterable[PathLike]) -> list[ModuleType]:
    """Run schema files, or import schema modules. An error in one names its file and line.

    A file may import the modules beside it, including other schema files. Each such module runs
    once in this call and again in the next call, because two versions of a schema use the same
    module names.
    """
    listed = list(schemas)
    if listed:
        for name in _neighbours:
            sys.modules.pop(name, None)
        _neighbours.clear()
    return [_load(schema) for schema in listed]


def _load(schema: PathLike) -> ModuleType:
    path = Path(schema)
    is_file = path.suffix == ".py" or len(path.parts) > 1
    if is_file and not path.is_file():
        raise InputError(f"{path}: no such schema file")
    try:
        return _run_file(path.resolve()) if is_file else importlib.import_module(str(schema))
    except SyntaxError as error:
        raise SchemaError(f"{error.filename or path}:{error.lineno}: {error.msg}") from error
    except (Exception, SystemExit) as error:  # `sys.exit(0)` in a schema must not pass a check
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and not is_file and f"{schema}.".startswith(f"{missing}."):
            advice = "a schema file ends in .py, and `tilewire init` drafts one from a header"
            raise SchemaError(f"{schema}: no such module; {advice}") from error
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename) == path.resolve()]
        cause = error if isinstance(error, TilewireError) else f"{type(error).__name__}: {error}"
        place = f"{path}:{lines[-1]}" if lines else path
        raise SchemaError(f"{place}: {cause}") from error


def _run_file(path: Path) -> ModuleType:
    if path.stem in _neighbours and sys.modules[path.stem].__file__ == str(path):
        return sys.modules[path.stem]
    module = ModuleType(f"tilewire_schema:{path.as_posix().replace('.', '_')}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    before = set(sys.modules)
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    try:
        # Compiled afresh: cached bytecode misses an edit of the same size within one second.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
        _neighbours.update(name for name in sys.modules.keys() - before if _lies_beside(name, path))
    # Under its plain name too, for a later file that imports it, unless that would hide a module.
    is_free = path.stem.isidentifier() and path.stem not in sys.modules
    if is_free and ((spec := find_spec(path.stem)) is None or spec.origin == str(path)):
        sys.modules[path.stem] = module
        _neighbours.add(path.stem)
    return module


def _lies_beside(module_name: str, path: Path) -> bool:
    """Whether an imported module comes from the folder of the schema file `path`."""
    beside = path.parent / module_name.partition(".")[0]
    file = getattr(sys.modules[module_name], "__file__", None)
    if file is None:  # a package with no __init__.py
        return beside.is_dir()
    return Path(file) == beside.with_suffix(".py") or Path(file).is_relative_to(beside)
