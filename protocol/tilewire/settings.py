"""A project's settings: `tilewire.toml`, or `[tool.tilewire]` in `pyproject.toml`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tilewire.errors import InputError, unknown_name
from tilewire.files import PathLike, read_toml

_KEYS = ("schemas", "revision", "check")


class ProjectSettings(NamedTuple):
    """One table of settings, and the file that it came from."""

    values: Mapping[str, Any]
    source: Path | None = None
    prefix: str = ""

    def error(self, key: str, cause: str) -> InputError:
        """An error that names the file and the setting."""
        return InputError(f"{self.source}: {self.prefix}{key}: {cause}")

    def only(self, known: Collection[str]) -> "ProjectSettings":
        """Return these settings, but refuse any other key: a typo would silently weaken a check."""
        for key in self.values:
            if key not in known:
                raise self.error(key, str(unknown_name("setting", key, known)))
        return self

    def table(self, key: str) -> "ProjectSettings":
        """A nested table, empty if absent."""
        value = self.values.get(key, {})
        if not isinstance(value, dict):
            raise self.error(key, "expected a table")
        return ProjectSettings(value, self.source, f"{self.prefix}{key}.")

    def strings(self, key: str) -> list[str]:
        """A list of strings, empty if absent."""
        value = self.values.get(key, [])
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise self.error(key, "expected a list of strings")
        return value

    def path(self, relative: str) -> Path:
        """Resolve a path from the settings, which is relative to the settings' own file."""
        return (self.source.parent if self.source else Path()) / relative


def load_settings(path: PathLike | None = None) -> ProjectSettings:
    """The settings in `path`, else the nearest ones from here up to the repository's root."""
    if path is not None:
        return _read(Path(path)) or ProjectSettings({}, Path(path))
    here = Path.cwd()
    for folder in (here, *here.parents):
        for name in ("tilewire.toml", "pyproject.toml"):
            if (folder / name).is_file() and (found := _read(folder / name)):
                return found
        if (folder / ".git").exists():
            break
    return ProjectSettings({})


def _read(path: Path) -> ProjectSettings | None:
    settings = ProjectSettings(read_toml(path), path)
    if "tilewire" in settings.table("tool").values:
        return settings.table("tool").table("tilewire").only(_KEYS)
    return None if path.name == "pyproject.toml" else settings.only(_KEYS)
