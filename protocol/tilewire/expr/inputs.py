"""The names of an expression's inputs, which are the values that it reads."""

from typing import Any


class InputName(str):
    """The name of an input, such as the field `rows`, `build.depth` or `words[3]`.

    It is a string, which reports and files show as it is. Code reads the attributes below and never
    parses the string.
    """

    member: str
    """The name without its owner or position: `depth` in `build.depth`."""
    owner: str
    """The record that it belongs to, such as `build`. Empty for a field of the block."""
    position: int | None
    """The index, as in `words[3]`."""
    path: tuple[str | int, ...]
    """The attributes and indices that lead from the owner to the value: `("slots", 2, "size")`."""

    def __new__(
        cls,
        member: str,
        owner: str = "",
        position: int | None = None,
        path: tuple[str | int, ...] = (),
    ) -> "InputName":
        text = f"{owner}.{member}" if owner else member
        name = super().__new__(cls, text if position is None else f"{text}[{position}]")
        name.member, name.owner, name.position = member, owner, position
        name.path = path or (member,)
        return name

    def of(self, record: Any) -> Any:
        """Read this input's value from the block, build or descriptor that owns it."""
        for step in self.path:
            record = record[step] if isinstance(step, int) else getattr(record, step)
        return record
