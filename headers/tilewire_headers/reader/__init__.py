"""Read a C header as the user's own compiler sees it."""

from tilewire_headers.reader.header import CHeader, read_header
from tilewire_headers.toolchain.compiler import Options

__all__ = ["CHeader", "Options", "read_header"]
