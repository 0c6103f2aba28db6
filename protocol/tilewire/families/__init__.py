"""The families of Foundry's resident queue. Import one as `from tilewire.families import gdnc`.

`Catalog` finds families by name, a user's own among them.

Each op has a package with up to four modules: `blocks` (the fields), `rules`, `addresses` (the
operands and address formulas) and `build` (what a compiled kernel fixes). `glossary` defines the
words of Foundry that they use, such as tile, NoC, page and placed.
"""

from typing import TYPE_CHECKING

__all__ = ["Catalog"]

if TYPE_CHECKING:
    from tilewire.catalog import Catalog
else:

    def __getattr__(name):
        """Import `Catalog` on first use. It is slow to load, and host code has no need of it."""
        if name != "Catalog":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tilewire.catalog import Catalog

        return Catalog
