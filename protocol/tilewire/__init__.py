"""Encode, decode and stage the blocks of a host-to-accelerator wire protocol.

Host code imports a family, as in `from tilewire.families import gdnc`.
"""

from tilewire.errors import CannotCheckError, InputError, SchemaError, TilewireError

__all__ = ["CannotCheckError", "InputError", "SchemaError", "TilewireError"]
