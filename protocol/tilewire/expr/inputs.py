"""The names of the values that an expression reads."""

from typing import Any


class Input(str):
    """The name of an input: a field, a member such as `build.depth`, or an item such as `words[3]`.

    It is the text that reports and files show. Code reads its parts, and never parses the text.
    """

    member: str
    owner: str
    position: int | None
    path: tuple[str | int, ...]
    """The members and indices that lead to it, if `member` is nested."""

    def __new__(
        cls,
        member: str,
        owner: str = "",
        position: int | None = None,
        path: tuple[str | int, ...] = (),
    ) -> "Input":
        text = f"{owner}.{member}" if owner else member
        name = super().__new__(cls, text if position is None else f"{text}[{position}]")
        name.member, name.owner, name.position = member, owner, position
        name.path = path or (member,)
        return name

    def of(self, record: Any) -> Any:
        """Its value in the block, build or descriptor that owns it."""
        for step in self.path:
            record = record[step] if isinstance(step, int) else getattr(record, step)
        return record
