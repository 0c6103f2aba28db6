"""Pickle the values of classes that tilewire makes from Construct schemas.

`pickle` finds a class by its module and name, but these classes are in no module. We find each by
its name, its members' names, and its position among the classes that share both. A process that has
declared the same schemas in the same order therefore finds the same classes.
"""

from typing import Any

from tilewire.errors import InputError

_Names = tuple[str, tuple[str, ...]]
_classes: dict[_Names, list[type]] = {}


def picklable(kind: Any, members: tuple[str, ...]) -> type:
    """Make the instances of a tuple class or an integer class picklable, and return the class."""
    names = kind.__name__, members
    namesakes = _classes.setdefault(names, [])
    rank = len(namesakes)
    plain = tuple if issubclass(kind, tuple) else int
    kind.__reduce_ex__ = lambda value, _protocol: (restore, (names, rank, plain(value)))
    namesakes.append(kind)
    return namesakes[-1]


def restore(names: _Names, rank: int, value: Any) -> Any:
    """Rebuild a pickled value. Pickles refer to this function by name."""
    namesakes = _classes.get(names, [])
    if rank >= len(namesakes):
        raise InputError(f"a pickled {names[0]} cannot be read until its schema has been imported")
    kind: Any = namesakes[rank]
    return tuple.__new__(kind, value) if isinstance(value, tuple) else kind(value)
