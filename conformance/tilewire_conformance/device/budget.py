"""Limits on the model's work, so that no descriptor can make it hang or run out of memory."""

from typing import NamedTuple

from tilewire.errors import CannotCheckError


class BudgetError(CannotCheckError):
    """A run asks for more than its `Budget` allows. Raise the limit if the run is meant."""


class Budget(NamedTuple):
    """The limits on the model's work and memory. A card has no such limits."""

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
        """Raise a `BudgetError` that names `who` if an amount is above the named limit."""
        if amount > (limit := getattr(self, name)):
            raise BudgetError(f"{who} asks for {amount:,}, over the budget {name} = {limit:,}")
