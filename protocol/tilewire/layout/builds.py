"""Parse a build: the values that a compiled kernel fixes and that a block does not state."""

from collections.abc import Mapping
from enum import Enum
from typing import Any, get_args, get_type_hints

from tilewire.errors import InputError, unknown_name
from tilewire.expr.nodes import WORD_MAX
from tilewire.layout.fields import checked


def default_build(build_type: Any) -> Any:
    """The build with every default. A value that has no default is None, meaning "not known"."""
    return build_type(**dict.fromkeys(build_type._fields) | build_type._field_defaults)


def parse_build(family: str, build_type: Any, presets: Mapping[str, Any], text: str) -> Any:
    """A build from text: a preset's name, settings, or both, as in `small,depth=2`."""
    hints = get_type_hints(build_type)
    parts = [part.strip() for part in text.split(",")]
    build = default_build(build_type)
    if "=" not in parts[0]:
        preset = parts.pop(0)
        in_any_case = {name.lower(): value for name, value in presets.items()}
        if preset.lower() not in in_any_case:
            raise unknown_name(f"{family} build", preset, presets)
        build = presets.get(preset, in_any_case[preset.lower()])
    for part in parts:
        name, _, value = (side.strip() for side in part.partition("="))
        if name not in hints:
            raise unknown_name(f"{family} build setting", name, hints)
        build = build._replace(**{name: _value(f"{family} build: {name}", hints[name], value)})
    return build


def _value(label: str, hint: Any, text: str) -> Any:
    """Parse one setting by its type hint: a bool, an enum's member or an integer."""
    kind = (get_args(hint) or (hint,))[0]
    choices: dict[str, Any] = {}
    if kind is bool:
        choices = {"false": False, "true": True, "0": False, "1": True}
    elif isinstance(kind, type) and issubclass(kind, Enum):
        choices = {item.name.lower(): item for item in kind} | {str(i.value): i for i in kind}
    if choices:
        if text.lower() not in choices:
            raise InputError(f"{label} is {text!r}; choose from {', '.join(choices)}")
        return choices[text.lower()]
    try:
        number = int(text, 0)
    except ValueError:
        raise InputError(f"{label} must be an integer, got {text!r}") from None
    return checked(label, number, WORD_MAX)
