"""Typed access to parsed JSON, with errors that give the path to the wrong value."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tilewire.errors import InputError, unknown_name

T = TypeVar("T")

_KINDS = {
    dict: "an object",
    list: "an array",
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
}


class Node(NamedTuple):
    """A JSON value and where it was found."""

    value: Any
    source: str
    path: str = ""

    def error(self, cause: str) -> InputError:
        """An error about this value."""
        return InputError(": ".join(filter(None, (self.source, self.path, cause))))

    def read(self, kind: type[T]) -> T:
        """The value, which must have this type. An integer will do for a float."""
        value = self.value
        if kind is float and type(value) is int and abs(value) < 2**1023:
            value = float(value)
        if type(value) is not kind:
            raise self.error(f"expected {_KINDS[kind]}, found {reprlib.repr(value)}")
        return value

    def at(self, key: str) -> "Node":
        """A required member of an object."""
        if key not in self.read(dict):
            raise self.error(f"{key!r} is missing")
        return Node(self.value[key], self.source, f"{self.path}.{key}".lstrip("."))

    def only(self, *keys: str) -> "Node":
        """This object, which must have no other members: a misspelt one would be ignored."""
        for key in self.read(dict):
            if key not in keys:
                raise self.error(str(unknown_name("key", key, keys)))
        return self

    def items(self) -> list["Node"]:
        """The elements of an array."""
        return [
            Node(item, self.source, f"{self.path}[{index}]")
            for index, item in enumerate(self.read(list))
        ]

    def parsed(self, parse: Callable[[str], T]) -> T:
        """A string, converted by a function that raises `InputError`."""
        text = self.read(str)
        try:
            return parse(text)
        except InputError as error:
            raise self.error(str(error)) from error

    def one_of(self, choices: list[T]) -> T:
        """The choice whose `str` equals this string."""
        by_name = {str(choice): choice for choice in choices}
        if self.read(str) not in by_name:
            raise self.error(str(unknown_name("value", self.value, by_name)))
        return by_name[self.value]
