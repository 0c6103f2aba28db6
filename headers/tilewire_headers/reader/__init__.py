"""Read a C header as the user's own compiler sees it."""

from tilewire_headers.reader.compiler import Options
from tilewire_headers.reader.header import CHeader, read_header

__all__ = ["CHeader", "Options", "read_header"]
