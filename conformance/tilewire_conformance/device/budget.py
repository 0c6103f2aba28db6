"""Limits on what the model will do for a descriptor, so that no bytes can make it hang."""

from typing import NamedTuple

from tilewire.errors import CannotCheckError


class BudgetError(CannotCheckError):
    """The bytes ask for more than the budget allows. Raise the budget if they mean it."""


class Budget(NamedTuple):
    """What the model may spend. A card has no such limits."""

    descriptor_bytes: int = 1 << 31
    """The bytes that one descriptor may read and write."""
    descriptor_products: int = 1 << 24
    """The 32 x 32 tile products that one descriptor may compute."""
    stray_bytes: int = 1 << 24
    """The same as `descriptor_bytes`, for a descriptor whose operands leave their allocations."""
    memory_bytes: int = 1 << 33
    """The bytes of DRAM and L1 that may be allocated or written."""
    backlog: int = 1 << 12
    """The descriptors that a core may run for one write of its head by the host."""
    idle_polls: int = 500
    """The polls in a row that find no core able to go on, after which that is a deadlock."""

    def require(self, name: str, amount: int, who: object) -> None:
        """Refuse an amount above the limit of this name."""
        if amount > (limit := getattr(self, name)):
            raise BudgetError(f"{who} asks for {amount:,}, over the budget {name} = {limit:,}")
