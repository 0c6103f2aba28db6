"""The families of Foundry's resident queue. Import one as `from tilewire.families import gdnc`.

`Catalog` finds families by name, a user's own among them.
"""

from tilewire.catalog import Catalog

__all__ = ["Catalog"]
