"""The errors that tilewire raises on purpose. Anything else is a bug in tilewire."""

from collections.abc import Iterable


class TilewireError(Exception):
    """The base of every deliberate error. Its message names the place and the cause."""


class InputError(TilewireError, ValueError):
    """The caller's value, file or option is wrong. Correct what the message names."""


class SchemaError(TilewireError):
    """A family is declared wrongly. Raised where it is declared, not at first use."""


class CannotCheckError(TilewireError):
    """A check could not be made, for example because there is no compiler. This is never a pass."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for an unknown name. It suggests the nearest known name, or lists them all."""
    import difflib

    names = list(known)
    by_lower = {candidate.lower(): candidate for candidate in names}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return InputError(f"unknown {kind} {name!r}; did you mean {by_lower[nearest[0]]!r}?")
    choices = f"choose from {', '.join(names)}" if names else "there are none"
    return InputError(f"unknown {kind} {name!r}; {choices}")
